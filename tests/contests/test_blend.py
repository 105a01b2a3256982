"""Blends of entries, against hand calculations."""

import numpy as np
import pandas as pd
import pytest

from pipeline import UserError, backtest, blend, check, leaderboard, load_panel, score, submit
from pipeline.cli import app
from pipeline.contests import open_contest
from pipeline.forecasting.tables import observed

DAY = "2024-04-10"


def team(hub, name, day=DAY):
    return hub / "model-output" / name / f"{day}-{name}.csv"


def quantiles(rows):
    rows = rows.query("output_type == 'quantile' and horizon >= 0").astype({"output_type_id": float})
    return rows.pivot(index=["location", "horizon"], columns="output_type_id", values="value")


@pytest.fixture
def pair(hub):
    """In location 02 their quantiles are 600 and 800 times the level."""
    return [team(hub, "Pox-baseline"), team(hub, "Uni-model")]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, (2 + 80 + 20) / 3),
        ({"method": "median"}, 20),
        ({"weights": [2, 1, 1]}, (4 + 80 + 20) / 4),
        ({"weights": [0, 1, 0]}, 80),
    ],
)
def test_every_shared_round_of_a_table_is_blended_and_placed(table, tmp_path, options, expected):
    truth = pd.read_csv(table / "truth.csv")
    entries = [truth.assign(model="same name", value=truth["value"] + miss) for miss in (2, 80, 20)]
    blend(table, entries, out := tmp_path / "mix.csv", **options)
    assert check(table, out).empty
    assert leaderboard(table, out).set_index("model").loc["blend", "mae"] == pytest.approx(expected)


def test_the_models_of_one_entry_share_its_weight(table):
    truth = pd.read_csv(table / "truth.csv").query("origin == '2021-02-15'")
    rows = blend(table, [table / "entries.csv", truth.assign(model="exact")], round="2021-02-15", weights=[1, 1])
    assert rows["value"].mean() - truth["value"].mean() == pytest.approx((2 + 80) / 4)


def test_a_run_and_a_file_fill_a_template(template, tmp_path):
    ours = submit(template, model="baseline", run=tmp_path / "run", jobs=1)
    oracle, out = template / "entries" / "oracle.csv", tmp_path / "mix.csv"
    app(
        ["blend", *map(str, [template, tmp_path / "run", oracle, "--out", out]), "--method", "geometric"],
        standalone_mode=False,
    )
    expected = np.sqrt((ours["cases"] + 1) * (pd.read_csv(oracle)["cases"] + 1)) - 1
    ahead = pd.read_csv(template / "test.csv")["date"] >= "2021-02-12"
    np.testing.assert_allclose(pd.read_csv(out)["cases"][ahead], expected[ahead])
    assert check(template, out).empty


def test_a_hub_gets_the_newest_shared_round(hub, tmp_path):
    rows = blend(hub, [hub / "model-output" / "Pox-baseline", team(hub, "Uni-model")], tmp_path / "out")
    (file,) = (tmp_path / "out" / "model-output").glob(f"*-blend/{DAY}-*")
    assert check(hub, file).empty
    assert quantiles(rows).loc["02", 1].tolist() == [70, 175, 350, 525, 630]


def test_samples_and_rate_changes_follow_the_blend_and_only_where_it_has_cells(hub, pair, rewrite, tmp_path):
    for file in pair:
        rewrite(file, lambda rows: rows[rows["location"] != "01"])
    rows = blend(hub, pair, tmp_path / "out", samples=True).query("horizon >= 0")
    samples = rows.query("output_type == 'sample' and location == '02' and horizon == 1")["value"]
    np.testing.assert_allclose(np.quantile(samples, [0.25, 0.5, 0.75]), [175, 350, 525], rtol=0.05)
    assert set(rows["location"]) == {"02", "US"} and set(rows["output_type"]) == {"quantile", "sample", "pmf"}


def test_only_the_rounds_files_are_read_from_a_whole_hub(hub):
    team(hub, "Uni-model", "2024-04-17").write_text("not a forecast")
    assert quantiles(blend(hub, hub / "model-output", round=DAY, method="median")).loc[("02", 0), 0.5] == 350


def test_the_others_stand_in_for_missing_cells(hub, pair, rewrite, caplog):
    rewrite(pair[0], lambda rows: rows[rows["location"] != "02"])
    medians = quantiles(blend(hub, pair, weights=[3, 1]))[0.5]
    assert (medians["02", 0], medians["US", 0]) == (400, round((3 * 375 + 500) / 4))
    assert "'Pox-baseline' lacks 3 cells" in caplog.text


def test_missing_levels_are_read_off_the_others_in_order(hub, pair, rewrite, caplog):
    crossed = {0.1: 428.2, 0.5: 300, 0.9: 171.8}  # a normal with a deviation of 100, the wrong way round
    rewrite(pair[0], lambda rows: rows.assign(value=rows["output_type_id"].map(crossed)).dropna())
    assert quantiles(blend(hub, pair, weights=[1, 0])).loc["02", 0].tolist() == [172, 233, 300, 367, 428]
    assert "lacks the levels 0.25, 0.75" in caplog.text


def test_a_lone_median_moves_the_whole_distribution(hub, pair, rewrite, caplog):
    rewrite(pair[0], lambda rows: rows[rows["output_type_id"] == 0.5].assign(value=1200))
    np.testing.assert_allclose(quantiles(blend(hub, pair)).loc["02", 0], [160, 400, 800, 1200, 1440], atol=1)
    assert "has only a median" in caplog.text
    rewrite(pair[1], lambda rows: rows[rows["output_type_id"] == 0.5])
    with pytest.raises(UserError, match="No entry gives quantiles"):
        blend(hub, pair)


def test_no_entry_is_overwritten(table, tmp_path):
    (mine := tmp_path / "mine.csv").write_text(text := (table / "entries.csv").read_text())
    with pytest.raises(UserError, match="would be lost"):
        blend(table, mine, mine)
    assert mine.read_text() == text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1]}, "give 2 weights"),
        ({"weights": [1, -1]}, "zero or more"),
        ({"weights": [1, float("nan")]}, "zero or more"),
        ({"weights": [1, 1], "method": "median"}, "takes no weights"),
        ({"method": "mode"}, "choose from"),
        ({"round": "2024-04-17"}, "Entry 1 has no forecast for this round"),
    ],
)
def test_mistakes_are_named(hub, pair, options, message):
    with pytest.raises(UserError, match=message):
        blend(hub, pair, **options)


def test_entries_that_cannot_be_blended_are_named(hub, pair):
    with pytest.raises(UserError, match="share no round"):
        blend(hub, [pair[0], team(hub, "Uni-model", "2024-04-17")])
    with pytest.raises(UserError, match="the only one given"):
        blend(hub, pair[0])


def past_forecasts(contest, model, scale, origins=("2021-01-22", "2021-01-29", "2021-02-05"), days=14):
    """What came, times `scale`, or times what a function gives for each date."""
    panel = load_panel(contest)
    came = observed(panel, panel.targets)
    parts = [came[(came["date"] - at).dt.days.between(0, days - 1)].assign(origin=at) for at in pd.to_datetime(origins)]
    rows = pd.concat(parts, ignore_index=True)
    return rows.assign(model=model, value=rows["value"] * (scale(rows["date"]) if callable(scale) else scale))


@pytest.mark.parametrize("metric", ["mae", "rmse", lambda truth, point: np.abs(truth - point).max()])
def test_weights_are_learnt_from_backtests_and_applied_to_the_entries_of_the_same_name(template, metric):
    past = [past_forecasts(template, "high", 1.3), past_forecasts(template, "low", 0.9)]
    oracle = pd.read_csv(template / "entries" / "oracle.csv")
    exact = open_contest(template).read_entry(oracle)
    entries = [exact.assign(model="low"), exact.assign(model="high", value=exact["value"] + 100)]
    rows = blend(template, entries, backtests=past, metric=metric)
    assert rows.attrs["weights"] == pytest.approx({"high": 0.25, "low": 0.75})
    assert (rows["cases"] - oracle["cases"]).max() == pytest.approx(25)
    assert list(rows.attrs["unseen"][0].values())[:2] == ["learnt weights", pytest.approx(0, abs=1e-6)]


def test_the_blend_is_tested_on_outcomes_that_its_weights_never_saw(template):
    """Each model is exact on one side of the second origin, and the first origin's horizon reaches across it."""
    origins, turn = ("2021-01-25", "2021-01-29"), pd.Timestamp("2021-01-29")
    early = past_forecasts(template, "early", lambda dates: np.where(dates < turn, 1, 2), origins)
    late = past_forecasts(template, "late", lambda dates: np.where(dates < turn, 2, 1), origins)
    rows = blend(template, [template / "entries" / "oracle.csv"] * 2, backtests=[early, late], metric="mae")
    unseen = pd.DataFrame(rows.attrs["unseen"]).set_index("model")["mae"]
    assert unseen["learnt weights"] == unseen["early"] > unseen["equal weights"] > unseen["late"] == 0
    assert rows.attrs["weights"]["late"] == 1


def test_backtests_and_submissions_are_matched_by_their_settings_in_any_order(template, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, trees in (("few", 1), ("many", 30)):
        options = {"model": "lightgbm", "booster": {"trees": trees}, "quantiles": [0.5], "jobs": 1}
        backtest(template, start="2021-01-29", out=name, **options)
        submit(template, f"{name}.csv", run=f"run-{name}", **options)
    app(["blend", str(template), "few", "many", "many.csv", "few.csv", "--out", "mix.csv"], standalone_mode=False)
    assert "weights didn't see" in capsys.readouterr().out
    weights = blend(template, ["few.csv", "many.csv"], backtests=["few", "many"]).attrs["weights"]
    few, many, mix = (pd.read_csv(f"{name}.csv")["cases"] for name in ("few", "many", "mix"))
    assert weights["lightgbm (few)"] != 0.5 and not few.equals(many)
    np.testing.assert_allclose(mix, weights["lightgbm (few)"] * few + weights["lightgbm (many)"] * many, atol=0.51)


def test_outcomes_after_the_round_teach_the_weights_nothing(table):
    truth = pd.read_csv(table / "truth.csv")
    entries = [truth.assign(model=name) for name in "ab"]
    with pytest.raises(UserError, match="nothing to learn from"):
        blend(table, entries, backtests=entries)


def test_a_point_is_blended_in_place_of_its_median(template):
    exact = open_contest(template).read_entry(template / "entries" / "oracle.csv")
    spread = pd.concat(exact.assign(quantile=level, point=exact["value"] + 10) for level in (0.4, 0.5, 0.6))
    rows = blend(template, [spread, exact.assign(model="other")], metric="rmse")
    assert (rows["cases"] - pd.read_csv(template / "entries" / "oracle.csv")["cases"]).max() == pytest.approx(5)


def test_a_target_that_can_be_negative_is_blended_and_ranked_as_it_is(table):
    weeks = pd.date_range("2024-01-06", periods=30, freq="7D")
    excess = pd.DataFrame({"region": "North", "date": weeks, "excess_deaths": np.resize([-40, -25, 10, -30], 30)})
    truth = excess[28:].melt(["region", "date"], var_name="target").assign(origin=weeks[28])
    near, far = (
        pd.concat(
            truth.assign(model=name, quantile=q, value=truth["value"] + miss + q - 0.5) for q in (0.25, 0.5, 0.75)
        )
        for name, miss in (("near", 2), ("far", -20))
    )
    for name, rows in {"observations": excess, "truth": truth, "entries": far}.items():
        rows.to_csv(table / f"{name}.csv", index=False)
    mixed = blend(table, [near, far.query("quantile == 0.5")])
    assert mixed.query("quantile == 0.75")["value"].tolist() == [-48.75, -33.75]
    scores = score(table, [near, far], jobs=1).set_index("model")
    assert scores["wis_log"].equals(scores["wis"]) and scores.index[0] == "near"
    with pytest.raises(UserError, match="no geometric mean"):
        blend(table, [near, far], method="geometric")
