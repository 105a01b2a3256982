"""The model folder for DHIS2 CHAP, run as its MLproject says, on files as CHAP writes them."""

import os
import runpy
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

FOLDER = Path(__file__).parents[1] / "chap"
each_cadence = pytest.mark.parametrize(("frequency", "columns"), [("M", ["population", "rainfall"]), ("W-SUN", [])])


def dataset(levels, frequency, columns, length):
    random = np.random.default_rng(3)
    periods = pd.period_range("2019-01-07", periods=length, freq=frequency).astype(str)
    rows = pd.MultiIndex.from_product([levels, periods], names=["location", "time_period"]).to_frame(index=False)
    rows = rows.assign(population=50_000, rainfall=random.gamma(2, 30, len(rows)))[[*rows.columns, *columns]]
    return rows.assign(disease_cases=(rows["location"].map(levels) * random.uniform(0.9, 1.1, len(rows))).round())


@each_cadence
def test_every_location_and_period_gets_samples_at_its_own_level(frequency, columns, tmp_path, monkeypatch):
    rows = dataset({"007": 400, "Cà Mau": 40, "Silent": np.nan}, frequency, columns, 33)
    future = rows.groupby("location").tail(3).drop(columns="disease_cases")
    rows.drop(future.index).to_csv(tmp_path / "past.csv")
    future.to_csv(tmp_path / "future.csv")

    command = yaml.safe_load((FOLDER / "MLproject").read_text())["entry_points"]["predict"]["command"]
    _, *arguments = shlex.split(command.format(historic_data="past.csv", future_data="future.csv", out_file="out.csv"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", arguments)
    runpy.run_path(str(FOLDER / arguments[0]), run_name="__main__")

    answer = pd.read_csv("out.csv", converters={"location": str}, index_col=["location", "time_period"])
    assert list(answer.index) == list(zip(future["location"], future["time_period"], strict=True))
    assert list(answer) == [f"sample_{number}" for number in range(1000)]
    assert np.isfinite(answer).all(axis=None)
    medians = answer.median(axis=1).groupby("location").mean().to_dict()
    assert medians == pytest.approx({"007": 400, "Cà Mau": 40, "Silent": 220}, rel=0.2)


def test_chaps_copy_of_the_folder_holds_the_library(tmp_path):
    copy = shutil.copytree(FOLDER, tmp_path / "copy", ignore=shutil.ignore_patterns("__pycache__", ".venv"))
    for name in ("pyproject.toml", "README.md", "pipeline/__init__.py", "features/__init__.py"):
        assert (copy / "weekahead" / name).read_bytes() == (FOLDER.parent / name).read_bytes()


@pytest.mark.skipif("CHAP" not in os.environ, reason="needs CHAP itself: make test-chap")
@each_cadence
def test_chap_evaluates_the_folder(frequency, columns, tmp_path):
    dataset({"North": 400, "South": 40}, frequency, columns, 72).to_csv(tmp_path / "cases.csv", index=False)
    chap = Path(os.environ["CHAP"]).absolute()
    options = "--dataset-csv cases.csv --output-file eval.nc --backtest-params.n-periods 3 --backtest-params.n-splits 2"
    with_uv = os.environ | {"PATH": f"{chap.parent}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run([chap, "eval", "--model-name", FOLDER, *options.split()], cwd=tmp_path, env=with_uv, check=True)
    script = "import xarray; print(*xarray.load_dataset('eval.nc')['forecast'].groupby('location').median(...).values)"
    medians = subprocess.check_output([chap.with_name("python"), "-c", script], cwd=tmp_path).split()
    assert list(map(float, medians)) == pytest.approx([400, 40], rel=0.2)
