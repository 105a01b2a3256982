"""The model for DHIS2 CHAP, run as its MLproject says, on files as CHAP writes them."""

import os
import runpy
import shlex
import subprocess
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

FOLDER = Path(__file__).parents[1]
each_cadence = pytest.mark.parametrize(
    ("frequency", "columns"), [("M", ["population", "rainfall"]), ("W-SUN", []), ("D", [])]
)


def dataset(levels, frequency, columns, length):
    random = np.random.default_rng(3)
    periods = pd.period_range("2019-01-07", periods=length, freq=frequency).astype(str)
    rows = pd.MultiIndex.from_product([levels, periods], names=["location", "time_period"]).to_frame(index=False)
    rows = rows.assign(population=50_000, rainfall=random.gamma(2, 30, len(rows)))[[*rows.columns, *columns]]
    return rows.assign(disease_cases=(rows["location"].map(levels) * random.uniform(0.9, 1.1, len(rows))).round())


def run(entry_point, monkeypatch):
    command = yaml.safe_load((FOLDER / "MLproject").read_text())["entry_points"][entry_point]["command"]
    files = {"train_data": "past.csv", "historic_data": "past.csv", "future_data": "future.csv", "out_file": "out.csv"}
    _, *arguments = shlex.split(command.format(model="model", **files))
    monkeypatch.setattr("sys.argv", arguments)
    runpy.run_path(str(FOLDER / arguments[0]), run_name="__main__")


@each_cadence
def test_every_location_and_period_gets_samples_at_its_own_level(frequency, columns, tmp_path, monkeypatch):
    rows = dataset({"007": 400, "Cà Mau": 40, "Silent": np.nan}, frequency, columns, 33)
    future = rows.groupby("location").tail(3).drop(columns="disease_cases")
    rows.drop(future.index).to_csv(tmp_path / "past.csv")
    future.to_csv(tmp_path / "future.csv")

    monkeypatch.chdir(tmp_path)
    run("train", monkeypatch)
    assert Path("model").exists()
    run("predict", monkeypatch)

    answer = pd.read_csv("out.csv", converters={"location": str}, index_col=["location", "time_period"])
    assert list(answer.index) == list(zip(future["location"], future["time_period"], strict=True))
    assert list(answer) == [f"sample_{number}" for number in range(1000)]
    assert np.isfinite(answer).all(axis=None)
    medians = answer.median(axis=1).groupby("location").mean().to_dict()
    assert medians == pytest.approx({"007": 400, "Cà Mau": 40, "Silent": 220}, rel=0.2)


@pytest.mark.parametrize("entry_point", ["train", "predict"])
def test_yearly_data_is_refused(entry_point, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("past.csv", "future.csv"):
        dataset({"North": 400}, "Y", [], 8).to_csv(name)
    with pytest.raises(SystemExit, match="holds years, and weekahead forecasts days, weeks or months"):
        run(entry_point, monkeypatch)


def test_the_model_needs_no_symbolic_link():
    """A checkout on Windows turns them into text files."""
    project = FOLDER / yaml.safe_load((FOLDER / "MLproject").read_text())["uv_env"]
    assert tomllib.loads(project.read_text())["project"]["name"] == "weekahead"
    assert not [path for path in (project, *FOLDER.glob("chap/**/*")) if path.is_symlink()]


@pytest.mark.skipif("CHAP" not in os.environ, reason="needs CHAP itself: make test-chap")
@each_cadence
def test_chap_evaluates_the_folder(frequency, columns, tmp_path):
    dataset({"North": 400, "South": 40}, frequency, columns, 72).to_csv(tmp_path / "cases.csv", index=False)
    chap = Path(os.environ["CHAP"]).absolute()
    options = "--dataset-csv cases.csv --output-file eval.nc --backtest-params.n-periods 3 --backtest-params.n-splits 2"
    options += " --backtest-params.future-weather-provider observed" * (frequency == "D")
    with_uv = os.environ | {"PATH": f"{chap.parent}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run([chap, "eval", "--model-name", FOLDER, *options.split()], cwd=tmp_path, env=with_uv, check=True)
    script = "import xarray; print(*xarray.load_dataset('eval.nc')['forecast'].groupby('location').median(...).values)"
    medians = subprocess.check_output([chap.with_name("python"), "-c", script], cwd=tmp_path).split()
    assert list(map(float, medians)) == pytest.approx([400, 40], rel=0.2)
