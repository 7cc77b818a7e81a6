from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from harness.solver import solver

NOTEBOOKS = sorted(Path(__file__).parents[2].glob("notebooks/*.ipynb"))


def test_there_is_one_for_each_pattern_and_one_on_choosing():
    assert len(NOTEBOOKS) == 9


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_runs(path, serve, monkeypatch, tmp_path):
    server = serve(solver)
    monkeypatch.setenv("MULLOVER_MODEL", "openai:x")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells), "clear the outputs"

    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()

    shown = [out.get("data", {}) for cell in notebook.cells for out in cell.get("outputs", ())]
    assert any(data.get("text/markdown", "").startswith("```mermaid") for data in shown)
    assert any("<iframe" in data.get("text/html", "") for data in shown)
    assert server.answered
