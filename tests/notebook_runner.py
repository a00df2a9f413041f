"""Run notebooks in a temporary copy of the project. As a script, save their outputs."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import nbformat
from helpers import ROOT
from nbclient import NotebookClient

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def execute_notebook(path, working_directory):
    shutil.copytree(ROOT / "data", working_directory / "data")
    (working_directory / "notebooks").mkdir()
    notebook = nbformat.read(path, as_version=4)
    environment = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
    client = NotebookClient(notebook, timeout=300, record_timing=False, store_widget_state=False)
    return client.execute(cwd=working_directory / "notebooks", env=environment)


if __name__ == "__main__":
    for path in [Path(name) for name in sys.argv[1:]] or NOTEBOOKS:
        with tempfile.TemporaryDirectory() as working_directory:
            notebook = execute_notebook(path, Path(working_directory))
        for cell in notebook.cells:  # a saved widget has no kernel, and would render as an error
            outputs = cell.get("outputs", [])
            outputs[:] = [
                output
                for output in outputs
                if "application/vnd.jupyter.widget-view+json" not in output.get("data", {})
                or "text/html" in output.data
                or "image/png" in output.data
            ]
            for output in outputs:
                output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)
        nbformat.write(notebook, path)
