"""A round sees only its own past, however it is entered."""

import numpy as np
import pandas as pd
import pytest

from pipeline import UserError, check, leaderboard, open_run, replay, submit
from pipeline.forecasting import driver

ROUNDS = {"hub": "2024-04-10", "table": "2021-02-15", "template": "2021-02-12"}


def replayed(contest, out, start=None, end=None, **options):
    replay(contest, start, end, out=out, **{"model": "baseline", "jobs": 1} | options)
    return open_run(out).tables["forecasts"]


def scrambled(rows, where=None):
    """Every value tripled, or those in the rows of a query."""
    values = rows.columns.intersection(["observation", "value", "cases", "deaths"])
    rows.loc[rows.query(where).index if where else rows.index, values] *= 3
    return rows


@pytest.mark.parametrize("kind", ROUNDS)
def test_later_releases_truth_and_rivals_change_nothing_and_submit_agrees(kind, request, rewrite, tmp_path):
    contest, day = request.getfixturevalue(kind), ROUNDS[kind]
    first = replayed(contest, tmp_path / "first", day, day, model="ensemble")
    later = {"time-series.csv": f"as_of >= '{day}'", "observations.csv": f"as_of > '{day}'"}
    for path in contest.rglob("*.csv"):
        if path.name != "train.csv":
            rewrite(path, lambda rows, path=path: scrambled(rows, later.get(path.name)))
    pd.testing.assert_frame_equal(replayed(contest, tmp_path / "second", day, day, model="ensemble"), first)
    out = tmp_path / ("out" if kind == "hub" else "out.csv")
    submit(contest, out, day, run=tmp_path / "submitted")
    pd.testing.assert_frame_equal(open_run(tmp_path / "submitted").tables["forecasts"], first)

    # The file that is handed in scores just as the replay did.
    board, ranked = leaderboard(contest, out, day, day), open_run(tmp_path / "second").tables["standings"]
    assert board.query("ours")["relative"].item() == pytest.approx(ranked.query("ours")["relative"].item())
    assert check(contest, next(out.rglob("*.csv")) if kind == "hub" else out).empty


def test_a_hub_round_does_not_see_a_release_of_its_own_day(hub, rewrite, tmp_path):
    path, days = hub / "target-data" / "time-series.csv", (ROUNDS["hub"],) * 2
    rewrite(path, lambda rows: rows.replace({"as_of": {"2024-04-07": "2024-04-10"}}))
    late = replayed(hub, tmp_path / "late", *days)
    rewrite(path, lambda rows: rows.query("as_of != '2024-04-10'"))
    pd.testing.assert_frame_equal(replayed(hub, tmp_path / "never", *days), late)


def test_a_stopped_replay_resumes(table, tmp_path, monkeypatch, caplog):
    whole, real, begun = replayed(table, tmp_path / "whole"), driver.forecast_round, []

    def stopped_in_the_third(panel, *rest, **more):
        begun.append(panel.origin.day)
        if len(begun) == 3:
            raise KeyboardInterrupt
        return real(panel, *rest, **more)

    monkeypatch.setattr(driver, "forecast_round", stopped_in_the_third)
    with pytest.raises(KeyboardInterrupt):
        replayed(table, tmp_path / "run")
    pd.testing.assert_frame_equal(replayed(table, tmp_path / "run"), whole)
    assert begun == [8, 15, 22, 22]


def test_a_round_is_reused_only_with_the_same_data_settings_and_code(table, rewrite, tmp_path, monkeypatch, caplog):
    def reused(**options):
        caplog.clear()
        replayed(table, tmp_path / "run", **options)
        return "".join(message.split()[1] for message in caplog.messages if message.startswith("Reused"))

    assert [reused(), reused(jobs=2)] == ["", "3"]
    rewrite(table / "observations.csv", lambda rows: scrambled(rows, "as_of == '2021-02-22'"))
    assert reused() == "2"
    min((tmp_path / "run" / "rounds").iterdir()).write_bytes(b"damaged")
    assert reused() == "2"
    assert reused(seed=1) == ""
    monkeypatch.setattr("pipeline.storage.fingerprint.code_fingerprint", lambda: "a newer release")
    assert reused(seed=1) == ""


def test_rounds_in_parallel_give_the_same_forecasts_and_scores(hub, tmp_path):
    together = replayed(hub, tmp_path / "two", jobs=2)
    assert list(together["origin"].dt.day.unique()) == [3, 10, 17, 24]
    pd.testing.assert_frame_equal(replayed(hub, tmp_path / "one"), together)
    pd.testing.assert_frame_equal(*(open_run(tmp_path / name).tables["scores"] for name in ("one", "two")))


def test_target_narrows_a_table_contest(table, tmp_path):
    assert set(replayed(table, tmp_path / "run", target="deaths")["target"]) == {"deaths"}
    assert set(open_run(tmp_path / "run").tables["scores"]["target"]) == {"deaths"}


def test_entries_give_the_rounds_where_the_truth_does_not(table, rewrite):
    board, rows = leaderboard(table), submit(table, model="baseline")
    rewrite(table / "truth.csv", lambda truth: truth.drop(columns="origin"))
    pd.testing.assert_frame_equal(leaderboard(table), board)
    (table / "truth.csv").unlink()
    pd.testing.assert_frame_equal(submit(table, model="baseline"), rows)


def test_weekly_sums_are_forecast_from_daily_counts(table, rewrite):
    rewrite(table / "observations.csv", lambda counts: counts.assign(cases=100, deaths=10))
    medians = submit(table, model="baseline", weekly=True, kind="new").query("quantile == 0.5")
    assert medians.groupby("target")["value"].mean().to_dict() == pytest.approx({"cases": 700, "deaths": 70}, rel=0.01)


def test_dates_with_no_round_are_refused(table):
    with pytest.raises(UserError, match="run from 2021-02-08 to 2021-02-22"):
        replay(table, "2022-01-01")


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        (lambda rows: rows[1:], "rows"),
        (lambda rows: pd.concat([rows, rows[:1]]), "repeat"),
        (lambda rows: rows.assign(value=np.nan), "value"),
        (lambda rows: rows[:1].assign(origin="2021-02-09"), "round"),
        (lambda rows: rows.assign(quantile=0.4), "level"),
    ],
)
def test_check_of_a_table_contest(change, rule, table, tmp_path):
    change(pd.read_csv(table / "entries.csv").query("model == 'near'")).to_csv(tmp_path / "entry.csv")
    assert list(check(table, tmp_path / "entry.csv")["rule"]) == [rule]
