"""Each notebook, run in a real kernel on a smaller contest and budget."""

import os
from pathlib import Path

import pytest

from pipeline import write_simulated_contest, write_simulated_league
from pipeline.boards.git import HOST

jupyter_client = pytest.importorskip("jupyter_client")
nbclient = pytest.importorskip("nbclient")
nbformat = pytest.importorskip("nbformat")

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))
SMALL_BUDGETS = {
    "1-entering-a-contest": "CONTEST, HORIZON, WEEKS, TRIALS, SIZE = Path('template'), 7, 2, 2, {'trees': 10}",
    "2-a-hubs-week": "HUB, OPTIONS = 'league/contest', {'model': 'seir'}",
    "3-an-analysts-spreadsheet": "COUNTS, LIMIT = simulate_outbreak(regions=2, days=63), 50_000",
    "4-surges-and-scenarios": "COUNTS, FOLDER = 'league/contest', Path('league')",
    "5-training-the-trees": (
        "import pipeline.api.pretrain as training_api\n"
        "training_api.FEWEST_EXAMPLES, EXAMPLES, ORIGINS, plain_trees = 20, 20, 1, None"
    ),
}
AFTER_THE_FIRST = """
assert {"untouched lightgbm", "the default"} <= {label.get_text() for label in axes.get_yticklabels()}
validated = pd.read_parquet(run / "forecasts.parquet")
assert validated.groupby("origin")["date"].nunique().max() == HORIZON
assert earlier_weeks["round"] <= validated["origin"].min(), "tuning sees weeks that chose the features"
"""
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def charts(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


def warned(notebook):
    return [output.text for output in outputs(notebook) if "Warning" in output.get("text", "")]


def test_every_notebook_has_a_small_budget():
    assert [path.stem for path in NOTEBOOKS] == list(SMALL_BUDGETS)


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    """One kernel for all, as its imports take longer than most notebooks. It can fetch nothing."""
    home = tmp_path_factory.mktemp("kernel")
    (home / "gitconfig").write_text(f'[url "{home.as_uri()}/"]\ninsteadOf = {HOST}\n')
    private = {"GIT_CONFIG_GLOBAL": home / "gitconfig", "IPYTHONDIR": home / "ipython", "XDG_STATE_HOME": home}
    manager = jupyter_client.KernelManager(client_class="jupyter_client.asynchronous.AsyncKernelClient")
    manager.start_kernel(env=os.environ | {name: str(path) for name, path in private.items()})
    yield manager
    manager.shutdown_kernel(now=True)


@each_notebook
def test_a_notebook_runs_on_a_simulation_and_draws_its_charts(path, kernel, tmp_path):
    """Its parameters are first set as in a fresh clone, with no data."""
    write_simulated_contest(tmp_path / "template", regions=2, days=63)
    write_simulated_league(tmp_path / "league", counties=4, rounds=2)
    notebook = nbformat.read(path, as_version=4)
    stored = charts(notebook)
    (parameters,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", []))
    parameters.source += "\n" + SMALL_BUDGETS[path.stem]
    notebook.cells.insert(0, nbformat.v4.new_code_cell(f"%reset -f\n__import__('os').chdir({str(tmp_path)!r})"))
    if path == NOTEBOOKS[0]:
        notebook.cells.append(nbformat.v4.new_code_cell(AFTER_THE_FIRST))
    # A "repeated" cell makes an earlier cell's calls with other settings.
    client = nbclient.NotebookClient(notebook, kernel, skip_cells_with_tag="repeated")
    try:
        client.execute()
    finally:
        client.kc.stop_channels()
    assert charts(notebook) == stored >= 3
    assert not warned(notebook)


@each_notebook
def test_a_notebook_is_stored_as_one_clean_run(path):
    notebook = nbformat.read(path, as_version=4)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert not warned(notebook)


def test_the_first_notebook_has_the_contests_horizon_and_shows_its_features():
    notebook = nbformat.read(NOTEBOOKS[0], as_version=4)
    (parameters,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", []))
    assert 'CONTEST, HORIZON = Path("data/kaggle-week-4"), 30' in parameters.source
    shown = "".join(output.get("data", {}).get("text/markdown", "") for output in outputs(notebook))
    for feature in ("def growth", "class Lags", "class Milestones", "def relative", "def shape", "def pooled"):
        assert feature in shown
