import nbformat
import pytest
from notebook_runner import NOTEBOOKS, execute_notebook


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_runs_without_an_api_key_and_has_saved_outputs(path, tmp_path):
    for notebook in (nbformat.read(path, as_version=4), execute_notebook(path, tmp_path)):
        code_cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
        outputs = [output for cell in code_cells for output in cell.outputs]
        assert all(cell.execution_count and len(cell.source.splitlines()) <= 20 for cell in code_cells)
        assert any("image/png" in output.get("data", {}) for output in outputs)
        assert not [output for output in outputs if output.get("name") == "stderr" or output.output_type == "error"]
