"""Each notebook, run in a real kernel on a smaller contest and budget."""

from pathlib import Path

import pytest

from pipeline import write_simulated_contest, write_simulated_league
from pipeline.boards.git import HOST

nbclient = pytest.importorskip("nbclient")
nbformat = pytest.importorskip("nbformat")

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))
SMALL_BUDGETS = {
    "1-entering-a-contest": "CONTEST, HORIZON, WEEKS, TRIALS, SIZE = Path('template'), 14, 2, 2, {'trees': 10}",
    "2-a-hubs-week": "HUB, OPTIONS = 'league/contest', {'model': 'seir'}",
    "3-an-analysts-spreadsheet": "COUNTS, LIMIT = simulate_outbreak(regions=2, days=63), 50_000",
    "4-surges-and-scenarios": "COUNTS, FOLDER = 'league/contest', Path('league')",
    "5-training-the-trees": "EXAMPLES, ORIGINS = 100, 3",
}
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def charts(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


def warned(notebook):
    return [output.text for output in outputs(notebook) if "Warning" in output.get("text", "")]


def test_every_notebook_has_a_small_budget():
    assert [path.stem for path in NOTEBOOKS] == list(SMALL_BUDGETS)


@each_notebook
def test_a_notebook_runs_on_a_simulation_and_draws_its_charts(path, tmp_path, monkeypatch):
    """Its parameters are first set as in a fresh clone, with no data and nothing to fetch."""
    (tmp_path / "gitconfig").write_text(f'[url "{tmp_path.as_uri()}/"]\ninsteadOf = {HOST}\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    write_simulated_contest(tmp_path / "template", regions=2, days=63)
    write_simulated_league(tmp_path / "league", counties=4, rounds=2)
    notebook = nbformat.read(path, as_version=4)
    stored = charts(notebook)
    (parameters,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", []))
    parameters.source += "\n" + SMALL_BUDGETS[path.stem]
    # A "repeated" cell makes an earlier cell's calls with other settings.
    assert charts(nbclient.execute(notebook, cwd=str(tmp_path), skip_cells_with_tag="repeated")) == stored >= 3
    assert not warned(notebook)


@each_notebook
def test_a_notebook_is_stored_as_one_clean_run(path):
    notebook = nbformat.read(path, as_version=4)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert not warned(notebook)
