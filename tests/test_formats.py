"""What users stored with the first release still opens. That release wrote `format-1/`, from simulated counts."""

import shutil
from pathlib import Path

import pytest

from pipeline import backtest, load_settings, open_run, residuals, simulate_outbreak, write_report

STORED = Path(__file__).parent / "format-1"


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(STORED / "run", tmp_path / "run")


def test_a_config_opens():
    assert not load_settings(STORED / "starter.toml").changed


def test_a_run_opens_whole_and_can_be_reported(run):
    assert open_run(run).tables.keys() == {path.stem for path in run.glob("*.parquet")}
    assert list(residuals(run)["region"].sort_values()) == ["Region 01", "Region 02"]
    assert "Region 02" in write_report(run).read_text("utf-8")


def test_a_run_is_given_what_its_release_did_not_record_and_its_folder_is_left_alone(run):
    before = {path: path.read_bytes() for path in run.iterdir()}
    opened = open_run(run)
    assert opened.record["targets"] == {"cases": {"kind": "total", "is_count": True, "is_rolling": False}}
    assert opened.record["model_settings"] == {} and not opened.tables["regions"]["is_sum"].any()
    assert before == {path: path.read_bytes() for path in run.iterdir()}


def test_a_run_can_be_run_again_in_its_folder(run):
    backtest(simulate_outbreak(regions=3, days=35), 2, "2021-01-31", out=run, model="baseline", jobs=1)
    assert open_run(run).tables["forecasts"]["region"].nunique() == 3


def test_a_config_with_retired_keys_opens_and_they_are_named(tmp_path, caplog):
    text = (STORED / "starter.toml").read_text().split("[ensemble]")[0]
    (tmp_path / "old.toml").write_text(f"{text}\n[ensemble]\nweekly_reversion = 0.1\nrules = false\nweekly_trees = 9\n")
    assert load_settings(tmp_path / "old.toml").ensemble.weekly_trees == 9
    assert "retired, and have no effect: weekly_reversion, rules." in caplog.text
