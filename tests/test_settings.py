"""Configs and limits."""

import inspect
import re
import runpy
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline import UserError, forecast, init, limits, load_panel, load_settings
from pipeline.settings import MODEL_TABLES, OUTLOOK, READING, Settings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('modle = "arima"', "unknown setting 'modle'. Did you mean 'model'"),
        ("[booster]\ntress = 5", "unknown setting 'booster.tress'. Did you mean 'trees'"),
        ("[tuned_on]\nstart = 2020-01-01\nend = 2020-02-01\nstrat = 1", "Did you mean 'start'"),
        ("jobs = 0", "jobs = 0"),
        ("format = 2\nnovelty = 1", "upgrade weekahead"),
        ("model = arima", "not valid UTF-8 TOML.*line 1"),
    ],
)
def test_a_wrong_config_names_its_fault(text, message, tmp_path):
    (tmp_path / "my.toml").write_text(text)
    with pytest.raises(UserError, match=f"my.toml: .*{message}"):
        load_settings(tmp_path / "my.toml")


def test_options_win_and_files_are_relative_to_the_config(tmp_path):
    (tmp_path / "my.toml").write_text('seed = 1\njobs = 1\ncovariates = "beds.csv"', encoding="utf-8-sig")
    settings = load_settings(tmp_path / "my.toml", seed=2, jobs=None)
    assert (settings.seed, settings.jobs, settings.covariates) == (2, 1, [tmp_path / "beds.csv"])


def test_the_starter_config_lists_every_setting_and_each_default_that_it_shows_is_the_true_one(tmp_path):
    text = init(out=(path := tmp_path / "my.toml"))
    assert not load_settings(path).changed
    with pytest.raises(UserError, match="already exists"):
        init(out=path)
    path.write_text(re.sub(r"(?m)^# (?=\w+ = (?!<))", "", text))
    assert load_settings(path).model_dump() == Settings().model_dump()
    assert {"model", "weekly", "quantiles"} < load_settings(path).model_fields_set
    for table in MODEL_TABLES:
        listed = re.findall(r"(?m)^# (\w+) = ", text.split(f"\n[{table}]")[1].split("\n[")[0])
        assert listed == list(type(getattr(Settings(), table)).model_fields)
    assert {*READING, *OUTLOOK} < set(re.findall(r"(?m)^# (\w+) = ", text.split("\n[")[0]))


def test_the_reference_is_the_one_that_the_commands_and_settings_give():
    docs = Path(__file__).parents[1] / "docs"
    text = runpy.run_path(str(docs / "write_reference.py"))["reference"]()
    assert (docs / "reference.md").read_text("utf-8") == text, "run: python docs/write_reference.py"
    assert len(text.split()) <= 2000


@pytest.mark.parametrize(
    "options", [{"horizon": 2197}, {"horizon": 320, "weekly": True}, {"horizon": 1, "as_of": "2201-01-01"}]
)
def test_a_far_horizon_is_refused(options, outbreak):
    with pytest.raises(UserError, match="over the limit of 2,196"):
        forecast(outbreak, **options)


def diagonal(regions, days):
    rows = np.arange(max(regions, days))
    dates = pd.Timestamp("1990-01-01") + pd.to_timedelta(rows % days, "D")
    return pd.DataFrame({"date": dates, "region": rows % regions, "cases": 1})


@pytest.mark.parametrize(("regions", "days", "message"), [(100_001, 2, "regions: 100,001"), (1, 19_000, "18,300 days")])
def test_too_many_regions_or_days_are_refused(regions, days, message):
    with pytest.raises(UserError, match=message):
        load_panel(diagonal(regions, days))


def test_a_huge_grid_is_refused_before_it_is_built():
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match="regions x dates"):
            load_panel(diagonal(9000, 9000))
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    with pytest.raises(UserError, match=r"huge.csv: bytes"):
        load_panel(tmp_path / "huge.csv")


@pytest.mark.parametrize(
    ("options", "notice"),
    [
        ({"booster": {"trees": 5}, "model": "arima"}, "Not used by arima, and so ignored: booster."),
        ({"samples": True, "model": "baseline"}, "Not used by forecast, and so ignored: samples."),
        ({"booster": {"trees": 5}, "model": ["baseline", "lightgbm"]}, None),
        ({"booster": {}, "model": "baseline"}, None),
    ],
)
def test_a_setting_that_does_nothing_is_named(options, notice, outbreak, caplog):
    forecast(outbreak, 1, target="cases", quantiles=[0.5], **options)
    assert [message for message in caplog.messages if "ignored" in message] == ([notice] if notice else [])


def test_every_setting_is_a_keyword_that_an_editor_can_offer():
    functions = [getattr(pipeline, name) for name in ("forecast", "backtest", "submit", "tune")]
    keywords = {name for function in functions for name in inspect.signature(function).parameters}
    assert Settings.model_fields.keys() - keywords == {"format", "source", "tuned_on"}


def test_a_computed_level_is_written_as_people_write_it():
    assert load_settings(quantiles=[3 * 0.05]).quantiles == (0.15, 0.5)


def test_a_second_config_is_laid_over_the_first(tmp_path):
    (team := tmp_path / "team.toml").write_text('seed = 3\n[team]\nteam_abbr = "us"\n[booster]\ntrees = 7\nlags = 2')
    (tuned := tmp_path / "tuned.toml").write_text("[booster]\ntrees = 9")
    settings = load_settings([team, tuned])
    assert (settings.seed, settings.team, settings.source) == (3, {"team_abbr": "us"}, (team, tuned))
    assert (settings.booster.trees, settings.booster.lags) == (9, 2)


@pytest.mark.skipif(sys.platform != "linux", reason="control groups are Linux's")
@pytest.mark.parametrize(("controller", "line"), [("", "0::/job/step"), ("memory", "4:memory:/job/step")])
def test_a_containers_limit_counts_against_free_memory(controller, line, tmp_path, monkeypatch):
    limit, use, cached = limits.CGROUP_FILES[controller]
    for group, size in {"job": "9000", "job/step": "max"}.items():
        (folder := tmp_path / controller / group).mkdir(parents=True)
        for name, text in {limit: size, use: "5000", "memory.stat": f"anon 4000\n{cached} 1000\n"}.items():
            (folder / name).write_text(text)
    (tmp_path / "own").write_text(f"1:cpu:/\n{line}\n")
    monkeypatch.setattr(limits, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(limits, "CGROUPS", tmp_path)
    assert limits.memory_left() == 5000
