"""Training the default's trees, on simulated series whose rule is known."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest

from pipeline import Ensemble, UserError, backtest, forecast, load_panel, load_settings, open_run, pretrain
from pipeline.models import Task
from pipeline.models.pretrained import SHIPPED, read_pretrained


def alternating(seed, weeks=120, start="2015-01-03"):
    """Five high weeks and then five low ones, which no trend or season describes."""
    random = np.random.default_rng(seed)
    high = (np.arange(weeks) + random.integers(10, size=(6, 1))) % 10 < 5
    dates = pd.date_range(start, periods=weeks, freq="7D", name="date")
    wide = pd.DataFrame(random.poisson(np.where(high, 300, 150)), pd.Index(list("ABCDEF"), name="region"), dates)
    return wide.stack().rename("cases").reset_index()


def five_weeks_ago(signals):
    logs = np.log1p(signals.new)
    return {"five_weeks_ago": np.pad(logs, [(0, 0), (4, 0)], constant_values=np.nan)[:, :-4] - logs}


@pytest.fixture(scope="module")
def trees(tmp_path_factory):
    path = tmp_path_factory.mktemp("trees") / "own.json.gz"
    return pretrain(alternating(0), path, examples=100, as_of="2017-01-01", extra_features=[five_weeks_ago], jobs=1)


def test_trees_learn_a_rule_that_the_shipped_ones_do_not_know(trees):
    data = alternating(1, weeks=24)
    panel, truth = load_panel(data.groupby("region").head(20)), data.groupby("region").tail(4)["cases"].to_numpy()

    def error(**chosen):
        model = Ensemble(ensemble={"weekly_booster_share": 0} | chosen, extra_features=[five_weeks_ago])
        return np.abs(np.log(model.point_forecast(panel, Task("cases", 4, (0.5,))).median.ravel() / truth)).mean()

    assert error(pretrained=trees) < 0.6 * error()


def test_trees_see_nothing_after_their_day(trees):
    assert read_pretrained(trees).trained_until == pd.Timestamp("2016-12-31")


def test_a_config_names_its_trees_from_its_own_folder_and_a_missing_feature_is_named(trees):
    (config := trees.with_name("own.toml")).write_text(f'[ensemble]\npretrained = "{trees.name}"')
    assert load_settings(config).ensemble.pretrained == trees
    with pytest.raises(UserError, match="five_weeks_ago"):
        forecast(alternating(1, weeks=20), 1, config=config)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "can't be read"), (b"date,cases", "is not a file"), (gzip.compress(b'{"format": 1}', mtime=0), "again")],
)
def test_a_file_that_holds_no_trees_is_refused(tmp_path, content, cause):
    if content:
        (tmp_path / "trees").write_bytes(content)
    with pytest.raises(UserError, match=cause):
        forecast(alternating(1, weeks=20), 1, ensemble={"pretrained": tmp_path / "trees"})


def test_data_that_trees_cannot_learn_from_is_refused(tmp_path, outbreak):
    with pytest.raises(UserError, match="daily"):
        pretrain(outbreak, tmp_path / "trees")
    with pytest.raises(UserError, match="12 or more"):
        pretrain(alternating(0, weeks=8), tmp_path / "trees")
    alternating(0).to_csv(tmp_path / "counts.csv", index=False)
    with pytest.raises(UserError, match="is an input"):
        pretrain(tmp_path / "counts.csv", tmp_path / "counts.csv")


def test_the_shipped_trees_are_small_and_end_before_the_validation_dates():
    assert SHIPPED.stat().st_size < 5e6
    assert json.loads(gzip.decompress(SHIPPED.read_bytes()))["trained_until"] < "2023-09-01"


@pytest.mark.parametrize(("start", "seen"), [("2023-01-07", True), ("2023-09-02", False)])
def test_standings_say_when_the_trees_saw_their_dates(tmp_path, start, seen):
    backtest(alternating(1, 14, start), 1, pd.Timestamp(start) + pd.Timedelta(weeks=12), out=tmp_path, jobs=1)
    assert ("saw some of these dates" in open_run(tmp_path).record["caveats"]["ensemble"]) == seen
