"""Scores of earlier forecasts, against hand calculations."""

import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import stats

from pipeline import (
    UserError,
    backtest,
    forecast,
    leaderboard,
    score,
    simulate_outbreak,
    submit,
    write_simulated_contest,
)
from pipeline.cli import app
from pipeline.contests.entries import Entry, named_apart
from pipeline.contests.workbook import read_workbook
from pipeline.evaluation.ranking import differences

WEEKS = pd.date_range("2024-01-06", periods=20, freq="7D")
COUNTS = pd.concat(
    [
        pd.DataFrame({"date": WEEKS, "region": name, "cases": 100 + 10 * (np.arange(20) % 3)})
        for name in ("-99", "NA", "007")
    ]
)
QUICK = {"model": "baseline", "jobs": 1}


def missing_by(miss, model, origins=(15, 16, 17), horizon=2):
    """Medians that are off by `miss`, times the horizon."""
    parts = [
        COUNTS[COUNTS["date"] == WEEKS[at + step]].assign(origin=WEEKS[at], miss=miss * (step + 1))
        for at in origins
        for step in range(horizon)
    ]
    rows = pd.concat(parts, ignore_index=True)
    return rows.assign(model=model, target="cases", value=rows.pop("cases") + rows.pop("miss"))


def test_models_are_compared_on_the_cells_that_they_share(caplog):
    caplog.set_level("INFO", "weekahead")
    wild_alone = pd.concat([missing_by(1, "near"), missing_by(1000, "near", [10])])
    table = score(COUNTS, [wild_alone, missing_by(-3, "far")], by="horizon", jobs=1).set_index(["horizon", "model"])
    assert table.loc[1, "mae"].to_dict() == pytest.approx({"near": 1, "far": 3, "baseline": 40 / 3})
    assert table.loc[(2, "far"), ["mae", "difference", "low", "high", "scored"]].tolist() == pytest.approx(
        [6, 4, 4, 4, 9]
    )
    assert table.loc[(1, "near"), "relative"] == pytest.approx(3 / 40)
    assert "Left out 6 cells" in caplog.text


def losses(by_origin, dates):
    cells = pd.DataFrame({"origin": range(len(by_origin)), "date": dates, "region": "a", "target": "cases"})
    return pd.concat(
        [cells.assign(model="one", mae=by_origin), cells.assign(model="other", mae=0.0)], ignore_index=True
    )


def test_the_interval_is_the_paired_t_interval_widened_where_origins_score_the_same_dates():
    gaps = np.random.default_rng(0).normal(1, 1, 8)
    expected = stats.ttest_1samp(gaps, 0).confidence_interval(0.9)
    apart, overlapping = (differences(losses(gaps, np.arange(8) // each), "mae").iloc[0] for each in (1, 4))
    assert (apart["low"], apart["high"]) == pytest.approx(expected)
    assert overlapping["high"] - overlapping["low"] == pytest.approx(2 * (expected.high - expected.low))


def test_two_backtests_of_one_model_keep_their_own_names_and_scores(tmp_path):
    counts, boards = simulate_outbreak(regions=3, days=56), {}
    for name, trees in (("few", 2), ("many", 20)):
        options = {"model": "lightgbm", "booster": {"trees": trees}, "target": "cases", "quantiles": [0.5], "jobs": 1}
        board = backtest(counts, 7, "2021-02-14", out=tmp_path / name, metric="male", **options).set_index("model")
        boards |= {f"lightgbm ({name})": board["male"]["lightgbm"], "baseline": board["male"]["baseline"]}
    table = score(counts, tmp_path, jobs=1)
    assert table.set_index("model")["male"].to_dict() == pytest.approx(boards) and len(set(boards.values())) == 3
    assert len(table.attrs["differences"]) == 6


def test_one_models_forecasts_from_different_days_go_together():
    def entries(*origins):
        return [Entry("ours", (str(n), "f"), missing_by(1, "ours", [at])) for n, at in enumerate(origins)]

    assert list(named_apart(entries(15, 16))) == ["ours"]
    assert list(named_apart(entries(15, 15))) == ["ours (0/f)", "ours (1/f)"]


def test_a_submission_is_scored_as_its_contest_would(tmp_path):
    contest = write_simulated_contest(tmp_path / "contest", regions=2, days=50)
    submit(contest, tmp_path / "flat.csv", **QUICK)
    expected = leaderboard(contest, tmp_path / "flat.csv", jobs=1).set_index("model")["rmsle"]["flat"]
    assert score(contest, tmp_path / "flat.csv", jobs=1).set_index("model")["rmsle"]["flat"] == pytest.approx(expected)


def test_a_workbook_is_scored_as_it_was_sent_with_its_sums_and_what_is_not_in_yet(tmp_path, capsys):
    grouped = pd.concat([COUNTS.assign(age="young"), COUNTS.assign(age="old")])
    grouped.to_csv(data := tmp_path / "counts.csv", index=False)
    made = forecast(data, 4, WEEKS[18], out=(sent := tmp_path / "sent.xlsx"), totals=True, group_column="age", **QUICK)
    both = read_workbook(sent).merge(made, on=["origin", "region", "group", "target", "date", "quantile"])
    assert len(both) == 12 * 4 * 5 and np.allclose(both["value_x"], both["value_y"], atol=0.5)

    book = openpyxl.load_workbook(sent)
    book["Notes"].cell([row[0] for row in book["Notes"].values].index("Model") + 1, 2, "ours")
    headings, *rows = book["Forecast"].values
    edited = next(at for at, row in enumerate(rows) if "007" in row and "old" in row)
    for heading in ("Median", "95% low"):
        book["Forecast"].cell(edited + 2, headings.index(heading) + 1, 5000)
    book["Forecast"].append(["Checked on Monday"])
    book["Forecast"].insert_rows(1, 2)
    book["Forecast"]["A1"], book["Forecast"]["Z5"] = "Weekly outlook", "Ask the lab"
    book.save(sent)
    app(["score", str(data), str(sent), "--jobs", "1"], standalone_mode=False)
    shown = capsys.readouterr().out
    assert "2 of the 4 weeks forecast are not in yet (2024-05-25 to 2024-06-01)" in shown
    assert re.search(r"worst misses of ours.* 007 +old +cases +2024-05-11 +100 +5,000 ", shown, re.DOTALL)
    assert "|" not in shown
    table = score(data, sent, jobs=1).set_index("model")
    assert list(table["scored"]) == [24, 24]
    assert table["mae"]["ours"] - table["mae"]["baseline"] == pytest.approx((4900 - 20) / 24, abs=0.5)
    with pytest.raises(UserError, match="Nothing can be scored yet"):
        score(grouped[grouped["date"] < WEEKS[18]], sent)


def test_weeks_are_scored_against_weeks_and_days_against_days():
    days = pd.DataFrame({"date": pd.date_range("2024-01-07", periods=70), "cases": 10})
    weekly, daily = (forecast(days, 2, "2024-03-03", weekly=weekly, kind="new", **QUICK) for weekly in (True, False))
    assert score(days, weekly, kind="new", jobs=1)["mae"].tolist() == [0]
    with pytest.raises(UserError, match="not a weekly forecast"):
        score(days, daily, kind="new", weekly=True)
    with pytest.raises(UserError, match="not a daily forecast"):
        score(days, [daily, weekly.assign(model="weeks")], kind="new")


def test_periods_that_are_still_being_reported_are_not_scored():
    table = score(COUNTS, missing_by(1, "ours", [16], 4), incomplete=1, jobs=1)
    assert set(table["scored"]) == {9} and table.attrs["pending"].startswith("1 of the 4 weeks forecast is not in")


@pytest.mark.parametrize(
    ("forecasts", "options", "message"),
    [
        (COUNTS, {}, "is not a forecast"),
        ([], {}, "then the forecasts"),
        (missing_by(1, "a"), {"by": "week"}, "choose from"),
        (missing_by(1, "a"), {"metric": "wis"}, "share only the median"),
        (missing_by(1, "a").assign(target="beds"), {}, "are of beds, and the data of cases"),
        ([missing_by(1, "a", [15]), missing_by(1, "b", [17])], {}, "share no forecast"),
    ],
)
def test_mistakes_are_named(forecasts, options, message):
    with pytest.raises(UserError, match=message):
        score(COUNTS, forecasts, jobs=1, **options)
