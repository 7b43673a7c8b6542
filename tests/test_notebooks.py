from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
NEED_DATA = ("fossils", "newsgroups", "birds")

pytestmark = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def figures(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return sum("image/png" in output.get("data", {}) for output in outputs)


def test_a_notebook_is_committed_as_run_from_top_to_bottom(path):
    notebook = nbformat.read(path, 4)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert figures(notebook) > 0


@pytest.mark.long
@pytest.mark.notebook
def test_a_notebook_runs_and_draws_its_figures(path, request, tmp_path, monkeypatch):
    if path.stem.endswith(NEED_DATA):
        monkeypatch.setenv("PPL_MODELS_DATA", str(request.getfixturevalue("shared_data").resolve()))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(path, 4)
    committed = figures(notebook)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    assert figures(notebook) == committed
