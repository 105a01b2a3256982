import gc
import io
import logging
import os
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

import pytest
from hypothesis import settings

import pipeline.cli
from pipeline import simulate_outbreak
from pipeline.messages import log

ROOT = Path(__file__).parents[1]
SHARED_DATA = ROOT.parent / "shared" / "data"

# pytest already has a process on each core, so more processes or threads only add cost. `jobs=2` still gets two.
os.environ.update(LOKY_MAX_CPU_COUNT="1", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "shared" in getattr(item, "fixturenames", ()):
            item.add_marker("real")


def pytest_collection_finish():
    """Spares the garbage collector the libraries' objects, which it would otherwise go through again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def private_state(tmp_path_factory, monkeypatch):
    """No test writes in the user's ledger of outputs."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))


@pytest.fixture(scope="session")
def shared():
    """The folder of real contests."""
    if not SHARED_DATA.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs the real contests in ../shared/data")
    return SHARED_DATA


@pytest.fixture
def outbreak():
    return simulate_outbreak(regions=6, days=84)


@pytest.fixture
def cli(tmp_path):
    """Runs a command in a scratch folder, in this process."""

    def run(*arguments):
        out, err = io.StringIO(), io.StringIO()
        with chdir(tmp_path), redirect_stdout(out), redirect_stderr(err), pytest.MonkeyPatch.context() as patch:
            for name, value in {"handlers": [logging.StreamHandler(err)], "filters": [], "propagate": False}.items():
                patch.setattr(log, name, value)
            level = log.level
            log.setLevel(logging.INFO)
            try:
                pipeline.cli.run([*map(str, arguments)])
            except SystemExit as stop:
                code = stop.code
            finally:
                log.setLevel(level)
        return subprocess.CompletedProcess(arguments, code, out.getvalue(), err.getvalue())

    return run


@pytest.fixture
def cli_process(tmp_path):
    """The same in a process of its own, for tests of its start, environment and streams."""

    def run(*arguments):
        command = [sys.executable, "-m", "pipeline", *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    return run


@pytest.fixture
def own_code(tmp_path, monkeypatch):
    """A user's folder, made the current one. Its model `mine:Scaled` triples the baseline, with a second module."""
    (folder := tmp_path / "team").mkdir()
    (folder / "my_numbers.py").write_text("def scale(values):\n    return 3 * values\n")
    (folder / "mine.py").write_text(
        "import my_numbers\n"
        "from pipeline.models.base import PointForecast\n"
        "from pipeline.models.baseline import Baseline\n\n"
        "class Scaled(Baseline):\n"
        "    def point_forecast(self, panel, task):\n"
        "        return PointForecast(my_numbers.scale(super().point_forecast(panel, task).median))\n"
    )
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield folder
    for module in folder.glob("*.py"):
        sys.modules.pop(module.stem, None)
