import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from features.windows import shift
from pipeline import (
    Blend,
    Ensemble,
    Regressor,
    UserError,
    backtest,
    check,
    forecast,
    leaderboard,
    load_settings,
    replay,
    submit,
    tune,
    write_simulated_contest,
)
from pipeline.evaluation.tuning.files import write_config

QUICK = {"model": "lightgbm", "metric": "male", "splits": 2, "held_out": 1, "target": "cases", "jobs": 1}


def quickly(data, trials, out=None, **options):
    return tune(data, trials, out, **{"horizon": 7} | QUICK | options)


def test_the_search_finds_the_feature_group_that_drives_the_counts(steered):
    counts, push = steered
    options = {"horizon": 1, "target": "admissions", "held_out": 3, "covariates": push}
    table = quickly(counts, 12, booster={"features": ["lags"]}, **options)
    assert table.attrs["verdict"].startswith("Tuning helped.")
    chosen = table.attrs["settings"]
    assert chosen.model == ["lightgbm"] and "covariates" in chosen.booster.features
    scores = table.set_index("settings")["male"]
    assert scores["tuned"] < 0.7 * scores["untuned"]


def test_the_default_is_searched_by_default_and_its_config_gives_the_held_out_score(steered, tmp_path):
    counts, push = steered
    start, out = {"features": ["recent"]}, tmp_path / "tuned.toml"
    options = {"horizon": 1, "metric": "male", "covariates": push, "jobs": 1}
    table = tune(counts, 4, out, space={"use_covariates": [True, False]}, ensemble=start, splits=3, **options)
    assert list(table["settings"]) == ["default", "tuned", "baseline"] and table["chosen"].tolist() == [0, 1, 0]
    assert load_settings(out).ensemble.features == ("recent", "covariates")
    day = table.columns[-1]
    again = backtest(counts, start=day, end=day, config=out, **options).set_index("model")
    assert again.loc["ensemble", "male"] == pytest.approx(table[day][1])


def test_a_blends_weight_goes_to_its_better_member(steered, tmp_path):
    growing = steered[0].assign(admissions=np.tile(100 * 1.2 ** np.arange(30), 16).round())
    options = {"model": "blend", "blend": {"models": ["baseline", "ensemble"]}, "metric": "male", "jobs": 1}
    tune(growing, 5, out := tmp_path / "tuned.toml", horizon=1, splits=2, kind="new", **options)
    stored = load_settings(out)
    assert stored.model == ["blend"] and stored.blend.weights[1] > 0.6


def test_a_blend_of_model_objects_comes_back_as_a_model(steered):
    mixed = Blend(["baseline", Regressor(Ridge())])
    table = quickly(steered[0], 1, model=mixed, horizon=1, target=None)
    assert table.attrs["settings"].model[0].shares == {"baseline": 0.5, "ridge": 0.5}


def test_a_function_of_ones_own_is_searched_and_never_resumed(steered, tmp_path):
    def make(lag=3):
        def pushed(signals):
            return {"pushed": shift(signals.covariates["push"], lag)}

        return Regressor(Ridge(), extra_features=[pushed], settings=load_settings(booster={"features": []}))

    options = {"covariates": steered[1], "target": None, "horizon": 1, "held_out": 3, "storage": tmp_path / "study.db"}
    table = quickly(steered[0], 5, model=make, space={"lag": [0, 3]}, **options)
    assert "ridge was" in table.attrs["verdict"] and table.set_index("settings")["chosen"]["tuned"]
    day = table.columns[-1]
    again = backtest(steered[0], 1, day, day, config=table.attrs["settings"], metric="male").set_index("model")
    assert again.loc["ridge", "male"] == pytest.approx(table[day][1]) and "tuned on" in again.loc["ridge", "note"]
    assert len(quickly(steered[0], 1, model=make, space={"lag": [0, 3]}, **options).attrs["trials"]) == 1


def test_a_config_says_that_it_lacks_ones_own_features(outbreak, tmp_path, caplog):
    model = Ensemble(extra_features=[lambda signals: {"mine": signals.level}])
    table = quickly(outbreak, 1, tmp_path / "tuned.toml", model=model)
    assert "holds only settings" in caplog.text and table.attrs["model"].extra_features == model.extra_features
    assert list(table["settings"]) == ["default", "tuned", "untuned", "baseline"]


def test_weekly_splits_are_spread_over_the_seasons(steered, caplog):
    caplog.set_level("INFO", "weekahead")
    table = quickly(steered[0], 1, horizon=1, target=None, splits=3, held_out=2, metric=None)
    assert np.diff(pd.to_datetime(table.columns[-2:])) == pd.Timedelta(weeks=4)
    assert "Searching on wis_log of 3 splits" in caplog.text and "wis_log" in table


@pytest.mark.parametrize(("metric", "column"), [("male", "male"), ("wis", "wis_log")])
def test_held_out_scores_are_those_of_a_backtest(outbreak, tmp_path, metric, column):
    table = quickly(outbreak, 1, metric=metric).set_index("settings")
    day, models = table.columns[-1], ["ensemble", "lightgbm"]
    backtest(outbreak, 7, day, day, model=models, target="cases", jobs=1, out=tmp_path)
    expected = pd.read_parquet(tmp_path / "scores.parquet").groupby("model")[column].mean()
    assert list(table["model"]) == ["ensemble", "lightgbm", "lightgbm", "baseline"]
    assert list(table[column]) == pytest.approx(list(expected[table["model"]]))
    assert table.attrs["verdict"].startswith("Tuning did not help.")


def test_the_search_sees_neither_held_out_dates_nor_later_revisions(outbreak):
    released = outbreak.assign(as_of=outbreak["date"] + pd.Timedelta(days=1))
    rewritten = released.assign(as_of=released["as_of"].max(), cases=released["cases"] * 2)
    plain, revised = (
        quickly(released, 2),
        quickly(pd.concat([released[released["as_of"] < "2021-03-28"], rewritten]), 2),
    )
    assert plain.attrs["trials"] == revised.attrs["trials"]
    assert (plain["male"] < revised["male"]).all()


def test_the_config_serves_every_command_and_standings_own_up_to_overlap(tmp_path, monkeypatch):
    contest, config = write_simulated_contest(tmp_path / "contest", 5, 84), tmp_path / "configs" / "tuned.toml"
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"region": ["Region 01", "Region 02"], "beds": [3, 4]}).to_csv("beds.csv", index=False)
    table = quickly(contest, 2, config, covariates="beds.csv", seed=5, target=None)
    monkeypatch.chdir(contest)

    stored = load_settings(config)
    assert (stored.booster, stored.seed, stored.jobs) == (table.attrs["settings"].booster, 5, None)
    assert load_settings([load_settings(target="deaths"), config]).target == ["deaths"]
    assert stored.covariates[0].samefile(tmp_path / "beds.csv")
    assert (str(stored.tuned_on.start), str(stored.tuned_on.end)) == ("2021-02-21", "2021-03-13")

    shared = {"config": config, "jobs": 1}
    assert set(forecast(contest, 3, **shared)["model"]) == set(stored.model)
    submit(contest, tmp_path / "entry.csv", **shared)
    assert check(contest, tmp_path / "entry.csv", **shared).empty
    assert "entry" in set(leaderboard(contest, tmp_path / "entry.csv", **shared)["model"])
    assert not replay(contest, **shared)["note"].str.contains("tuned on").any()
    notes = backtest(contest, 7, "2021-03-07", **shared).set_index("model")["note"]
    assert "tuned on 2021-02-21 to 2021-03-13" in notes[stored.model[0]]


def test_a_killed_search_resumes_as_if_it_had_never_stopped(outbreak, tmp_path, caplog):
    data, out = tmp_path / "counts.csv", tmp_path / "tuned.toml"
    outbreak.to_csv(data, index=False)
    options = [f"--{name.replace('_', '-')}={value}" for name, value in QUICK.items()]
    command = [sys.executable, "-m", "pipeline", "tune", data, "--horizon=7", "--trials=500", "--out", out, *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as search:
        reported = next((line for line in search.stderr if line.startswith("Trial 3,")), None)
        search.kill()
    assert reported and not out.exists()

    caplog.set_level("INFO", "weekahead")
    resumed = quickly(data, 7, out).attrs["trials"]
    assert "Resuming after" in caplog.text and "Trial 3," not in caplog.text
    assert resumed[:7] == quickly(data, 7).attrs["trials"]


def test_the_number_of_workers_changes_no_trial(outbreak):
    alone, together = (quickly(outbreak, 5, splits=3, jobs=jobs).attrs["trials"] for jobs in (1, 2))
    assert alone == together and len(alone) == 5


def test_other_data_starts_a_new_study(outbreak, tmp_path):
    first = quickly(outbreak, 2, storage=tmp_path / "study.db").attrs["trials"]
    other = quickly(outbreak.assign(cases=outbreak["cases"] // 3), 1, storage=tmp_path / "study.db").attrs["trials"]
    assert len(other) == 1 and other[0]["score"] != first[0]["score"]


def test_a_spent_time_budget_still_gives_a_result(outbreak):
    assert len(quickly(outbreak, None, minutes=1e-9).attrs["trials"]) == 1


def test_a_config_keeps_a_limit_that_is_a_number(tmp_path):
    write_config(load_settings(exceeds=150), [], out := tmp_path / "tuned.toml")
    assert load_settings(out).exceeds == 150


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trials": 0}, "above zero"),
        ({"minutes": float("nan")}, "above zero"),
        ({"model": Regressor(Ridge()), "out": "mine.toml"}, "A config cannot hold 'ridge'"),
        ({"splits": 1}, "`splits` 2 or more"),
        ({"metric": "mape"}, "metric.*choose from"),
        ({"horizon": None}, "Give `horizon`"),
        ({"start": "2021-03-14"}, "needs 3 weekly splits or more, and the data gives 2"),
        ({"future_covariates": "observed"}, "covariates that came true"),
        ({"out": "both", "storage": "both"}, "cannot hold both"),
    ],
)
def test_mistakes_are_named(outbreak, options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=message):
        quickly(outbreak, **{"trials": 1} | options)
    assert not list(tmp_path.iterdir())


def test_a_function_is_a_metric_like_any_other(steered):
    def largest_miss(truth, point):
        return np.abs(truth - point).max()

    one_series = steered[0].query("region == 'R00'")
    mine, usual = (quickly(one_series, 2, horizon=1, target=None, metric=one) for one in (largest_miss, "rmse"))
    assert "largest_miss" in mine and "rmse" in usual and len(mine.attrs["trials"]) == 2
    day = mine.columns[-1]
    again = backtest(one_series, 1, day, day, model="lightgbm", metric=largest_miss, jobs=1).set_index("model")
    assert mine.set_index("settings")["largest_miss"]["untuned"] == pytest.approx(again["largest_miss"]["lightgbm"])
