# conda env create -f environment.yml && conda activate promptreg && make demo BIN=
name: promptreg
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.15
  - click
  - cloudpickle
  - ipywidgets
  - jinja2
  - jsonschema
  - jupyterlab
  - make
  - matplotlib-base
  - numpy
  - openai
  - openpyxl
  - pandas
  - pydantic
  - pyyaml
  - scipy
  - statsmodels
  - tqdm
  - pip
  - pip:
      - -e .[dev]
