import shutil

import numpy as np
import pandas as pd
import pytest
import scoringrules
from scipy.stats import ttest_rel

from pipeline import UserError, leaderboard, replay, score, submit
from pipeline.evaluation import scores as metrics
from pipeline.evaluation.ranking import gap_to_rival, relative_skill, standings
from pipeline.settings import HUB_LEVELS


def scored(**losses):
    """Scores with a round for each loss."""
    cells = pd.DataFrame(losses).rename_axis("origin").melt(var_name="model", value_name="mae", ignore_index=False)
    return cells.reset_index().assign(region="A", target="cases", date=0, cover_50=np.nan, cover_95=np.nan)


def test_wis_agrees_with_scoringrules():
    random, levels = np.random.default_rng(0), np.array(HUB_LEVELS)
    quantiles, truth = np.sort(random.gamma(2, 50, (200, 23))), random.gamma(2, 50, 200)
    ours = metrics.wis(quantiles, truth, levels)
    np.testing.assert_allclose(ours, scoringrules.crps_quantile(truth, quantiles, levels))
    intervals = scoringrules.interval_score(truth, quantiles[:, :11], quantiles[:, :11:-1][:, :11], 2 * levels[:11])
    np.testing.assert_allclose(ours, (np.abs(truth - quantiles[:, 11]) / 2 + intervals @ levels[:11]) / 11.5)


def test_coverage_includes_the_ends():
    covered = metrics.coverage(0.5)(np.tile([8, 10, 14], (4, 1)), np.array([7, 8, 14, 15]), np.array([0.25, 0.5, 0.75]))
    assert covered.tolist() == [0, 1, 1, 0]


def test_pairwise_skill_and_the_rule_of_three_quarters():
    losses = {"baseline": [4, 100], "B": [2, 100], "A": [1, np.nan]}
    assert relative_skill(pd.DataFrame(losses), "baseline").round(3).tolist() == [1, 0.783, 0.313]
    board = standings(scored(**losses), "mae", "baseline").set_index("model")
    assert board.loc["B", ["place", "relative", "cells_beating"]].tolist() == [1, pytest.approx(0.981, abs=5e-4), 0.5]
    assert board.loc["A", ["place", "relative"]].isna().all()


def test_the_gap_has_the_interval_of_a_paired_t_test_on_rounds():
    ours, rival = [1, 3, 2.5, 4], [2, 2, 3, 3]
    scores = scored(ours=ours, rival=rival)
    gap = gap_to_rival(scores.assign(date=scores["origin"]), "mae", "ours", "rival")
    low, high = np.array(ttest_rel(ours, rival).confidence_interval(0.9)) / np.mean(rival)
    assert gap == pytest.approx({"gap": 0.05, "gap_low": low, "gap_high": high})


def test_a_hub_is_scored_on_the_newest_release_without_the_nation(hub):
    data = pd.read_csv(hub / "target-data" / "time-series.csv", dtype={"location": str})
    truth = data[data["as_of"] == data["as_of"].max()].query("location != 'US'")
    rows = pd.concat(pd.read_csv(path, dtype={"location": str}) for path in hub.glob("model-output/Uni-model/*"))
    rows = rows.merge(truth, on=["location", "target", "target_date"])
    loss = 2 * scoringrules.quantile_score(
        *(rows[name].to_numpy() for name in ("observation", "value", "output_type_id"))
    )
    (hub / "model-output" / "Uni-model" / "2024-02-07-Uni-model.parquet").write_text("another season's, never opened")
    board = leaderboard(hub, start="2024-04-01", end="2024-04-30").set_index("model")
    assert board.loc["Uni-model", "wis"] == pytest.approx(loss.mean())
    assert board.loc["Pox-baseline", "relative"] == 1


def test_a_hub_has_a_board_for_each_target_on_its_own_levels(hub, tmp_path):
    shutil.rmtree(hub / "model-output")
    submit(hub, hub, "2024-04-10", model="baseline")
    assert list(leaderboard(hub)["target"].unique()) == ["pox beds", "pox share", "pox trend"]
    assert list(leaderboard(hub, target="pox share")["target"].unique()) == ["pox share"]


def test_score_takes_each_target_on_its_own_levels_and_does_not_wait_for_the_peak(hub, tmp_path):
    submit(hub, tmp_path / "out", "2024-04-10", model="baseline", samples=True)
    scores, board = score(hub, tmp_path / "out"), leaderboard(hub, tmp_path / "out", target=["pox beds", "pox share"])
    found, expected = (
        rows.query("model == 'weekahead-baseline'").set_index("target")["wis"] for rows in (scores, board)
    )
    assert len(found) == 2 and found.to_dict() == pytest.approx(expected.to_dict())
    assert scores.attrs["pending"] == ""


def test_a_proportion_is_ranked_on_its_plain_score(hub):
    submit(hub, hub, "2024-04-10", model="baseline", seed=1)
    board = leaderboard(hub, target="pox share")
    assert board["relative_log"].equals(board["relative"])


def test_rate_changes_are_scored_by_hand(hub):
    """Both regions rise by exactly 15: large for 500,000 people, and a plain increase for two million."""
    data = pd.read_csv(path := hub / "target-data" / "time-series.csv", dtype={"location": str})
    data.assign(observation=np.where(data["target_date"] < "2024-04-10", 100, 115)).to_csv(path, index=False)
    chances = {"large_increase": 0.5, "large_decrease": 0, "decrease": 0, "stable": 0.2, "increase": 0.3}
    keys = {"origin_date": "2024-04-10", "target_date": "2024-04-10", "target": "pox trend", "horizon": 0}
    rows = [
        keys | {"location": place, "output_type": "pmf", "output_type_id": name, "value": chance}
        for place in ("01", "02")
        for name, chance in chances.items()
    ]
    (folder := hub / "model-output" / "Pox-ensemble").mkdir()
    pd.DataFrame(rows).to_csv(folder / "2024-04-10-Pox-ensemble.csv", index=False)
    board = leaderboard(hub, (), "2024-04-10", "2024-04-10").query("target == 'pox trend'").squeeze()
    assert board[["rps", "relative"]].tolist() == [pytest.approx(0.2**2 + 0.5**2), 1]


def test_a_teams_own_files_are_never_its_rival(hub, tmp_path, caplog):
    team = {"team_abbr": "Lab", "model_abbr": "one"}
    submit(hub, hub, "2024-04-24", model="baseline", team=team, target="pox beds", run=tmp_path / "run")
    (path,) = hub.glob("model-output/Lab-one/*")
    copy = shutil.copy(path, tmp_path / "draft.csv")
    for entry, name in ((path, "Lab-one"), ((), "Lab-one"), (copy, "draft"), (tmp_path / "run", "baseline")):
        board = leaderboard(hub, entry, team=team if entry == () else None).set_index("model")
        assert board["ours"].to_dict() == {name: True, "Pox-baseline": False, "Uni-model": False}
        assert board.loc[name, "cells"] == 1
    assert "hindsight" not in caplog.text


def test_a_file_in_the_clone_with_output_types_in_capitals_scores_the_same(hub, rewrite):
    folder = hub / "model-output" / "Uni-model"
    expected = leaderboard(hub, folder)
    rewrite(min(folder.iterdir()), lambda rows: rows.assign(output_type="Quantile"))
    pd.testing.assert_frame_equal(leaderboard(hub, folder), expected)


def test_the_horizons_that_have_truth_are_told(hub, rewrite, caplog):
    rewrite(hub / "target-data" / "time-series.csv", lambda data: data.query("as_of < '2024-04-29'"))
    leaderboard(hub, hub / "model-output" / "Uni-model")
    assert "Horizons with truth so far: 2024-04-17 has 2 of 3, 2024-04-24 has 1 of 3." in caplog.text


def test_our_default_is_weekahead_on_a_hubs_board(hub, caplog):
    board = replay(hub, "2024-04-10", "2024-04-10", target="pox beds", jobs=1)
    assert board.query("ours")["model"].item() == "weekahead"
    assert caplog.text.count("hindsight") == 1


def test_an_entry_to_other_rounds_changes_no_score(table):
    expected = leaderboard(table, round="2021-02-15")
    (table / "entries").mkdir()
    pd.read_csv(table / "truth.csv").query("origin == '2021-02-08'").to_csv(table / "entries" / "early.csv")
    pd.testing.assert_frame_equal(leaderboard(table, round="2021-02-15"), expected)


def test_a_table_contest_with_groups(table, rewrite, tmp_path):
    before = leaderboard(table)["mae"].tolist()
    for name in ("observations", "truth", "entries"):
        rewrite(table / f"{name}.csv", lambda rows: pd.concat([rows.assign(group="old"), rows.assign(group="young")]))
    rows = submit(table, tmp_path / "entry.csv", model="baseline", group_column="group")
    assert set(rows["group"]) == {"old", "young"}
    assert leaderboard(table, group_column="group")["mae"].tolist() == before


@pytest.mark.parametrize(
    ("name", "dates", "figures"),
    [
        ("metrocast", ("2025-11-22", "2026-01-24"), {"Flu ED visits pct": (6, "UT-GBQR", 0.529)}),
        (
            "respicast",
            ("2024-10-23", "2025-04-16"),
            {
                "ILI incidence": (9, "respicast-hubEnsemble", 0.675),
                "ARI incidence": (5, "respicast-hubEnsemble", 0.965),
            },
        ),
        (
            "flusight-peaks",
            ("2024-11-23", "2025-05-31"),
            {"peak inc flu hosp": (5, "PSI-PROF_beta", 0.865), "peak week inc flu hosp": (4, "PSI-PROF_beta", 0.752)},
        ),
    ],
)
def test_other_real_hubs_leaderboards(name, dates, figures, shared):
    boards = leaderboard(shared / "hubs" / name, (), *dates, target=list(figures))
    for target, expected in figures.items():
        board = boards[boards["target"] == target]
        best = board["relative_log"].fillna(board["relative"]).iloc[0]
        assert (board["place"].count(), board["model"].iloc[0], round(best, 3)) == expected


@pytest.mark.parametrize(
    ("by", "column", "groups"), [("horizon", "horizon", 2), ("region", "region", 3), ("round", "origin", 3)]
)
def test_breakdowns(by, column, groups, table):
    near = leaderboard(table, by=by).query("model == 'near'")
    assert near[column].nunique() == groups
    assert near[["mae", "relative"]].drop_duplicates().to_numpy().tolist() == [[2, 2 / 80]]


def test_another_tools_entry_is_ranked_and_its_gaps_are_told(table, tmp_path, caplog):
    truth = pd.read_csv(table / "truth.csv")
    entry = truth.assign(value=truth["value"] - 3, model="=1+1", region=truth["region"].str.upper())[1:]
    ours = leaderboard(table, entry, out=tmp_path / "board.csv").query("ours").squeeze()
    assert ours[["place", "mae", "gap"]].tolist() == [2, 3, 0.5]
    assert "lacks 1 scored cell" in caplog.text
    assert list(pd.read_csv(tmp_path / "board.csv")["model"]) == ["near", "'=1+1", "far"]
    with pytest.raises(UserError, match="forecasts none of the cells"):
        leaderboard(table, entry.assign(origin="2021-02-09"))


@pytest.mark.parametrize("slip", ["case", "Deahts", "daeths"])
def test_a_misspelt_target_in_an_entry_is_refused_and_a_further_one_is_passed_over(slip, table):
    board, entries = leaderboard(table), pd.read_csv(table / "entries.csv")
    pd.concat([entries, entries[:1].assign(target="admissions")]).to_csv(table / "entries.csv", index=False)
    pd.testing.assert_frame_equal(leaderboard(table), board)
    entries.loc[3, "target"] = slip
    entries.to_csv(table / "entries.csv", index=False)
    with pytest.raises(UserError, match=f"entries.csv, row 5: the data has no target '{slip}'. Did you mean"):
        leaderboard(table)


@pytest.mark.parametrize(("kind", "day"), [("table", "2021-02-15"), ("hub", "2024-04-10")])
def test_two_runs_of_one_model_are_ranked_under_their_folders_names(kind, day, request, tmp_path):
    contest, runs = request.getfixturevalue(kind), [tmp_path / "first", tmp_path / "second"]
    replay(contest, day, day, model="seir", out=runs[0])
    shutil.copytree(*runs)
    assert set(leaderboard(contest, runs, day, day).query("ours")["model"]) == {"seir (first)", "seir (second)"}


@pytest.mark.parametrize(
    ("name", "dates", "ranked", "figures"),
    [
        (
            "sberbank-2020",
            (),
            12,
            {"topspin26 male": "0.0405", "solemn_leader male": "0.0482", "zfturbo male": "0.0486"},
        ),
        (
            "us-deaths-2020",
            (),
            20,
            {"Baseline mae": "96.07", "COVIDhub-ensemble mae": "61.72", "COVIDhub-ensemble relative": "0.653"},
        ),
        (
            "world-deaths-2020",
            (),
            3,
            {"Baseline mae": "299.13", "YYG-ParamSearch mae": "230.64", "YYG-ParamSearch relative": "0.771"},
        ),
        (
            "county-cases-2020",
            (),
            8,
            {"COVIDhub-baseline mae": "105.40", "LNQ-ens1 mae": "95.86", "LNQ-ens1 relative": "0.900"},
        ),
        (
            "flusight",
            ("2023-10-14", "2024-05-04"),
            28,
            {
                "FluSight-baseline wis": "47.21",
                "FluSight-ensemble wis": "34.92",
                "FluSight-ensemble relative": "0.739",
                "FluSight-ensemble relative_log": "0.732",
                "UMass-flusion relative": "0.601",
                "UMass-flusion relative_log": "0.638",
            },
        ),
        (
            "flusight",
            ("2024-11-23", "2025-05-31"),
            40,
            {
                "FluSight-baseline wis": "142.01",
                "FluSight-ensemble wis": "95.14",
                "FluSight-ensemble relative": "0.665",
                "FluSight-ensemble relative_log": "0.626",
                "PSI-PROF relative": "0.618",
                "FluSight-trained_mean relative_log": "0.6045",
            },
        ),
        (
            "covid-hub",
            ("2024-11-30", "2025-08-30"),
            8,
            {
                "CovidHub-baseline wis": "31.46",
                "CovidHub-ensemble wis": "24.09",
                "CovidHub-ensemble relative": "0.772",
                "CovidHub-ensemble relative_log": "0.629",
            },
        ),
    ],
)
def test_real_leaderboards(name, dates, ranked, figures, shared):
    board = leaderboard(shared / name, (), *dates).set_index("model")
    if "target" in board:  # the published figures are for admissions, and visits have a board of their own
        board = board[board["target"].str.endswith("hosp")]
    assert board["place"].count() == ranked
    found = {key: f"{board.loc[*key.split()]:.{len(text.split('.')[1])}f}" for key, text in figures.items()}
    assert found == figures
