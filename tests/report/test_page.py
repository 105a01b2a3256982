import html
import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline import UserError
from pipeline.report import packing, score_charts, worst_regions

LAST_ORIGINS = "2024-12-16"


def text_of(report, section):
    inside = re.search(rf'<section id="{section}"[^>]*>(.*?)</section>', report.read_text("utf-8"), re.S)[1]
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", inside)).split())


def fans_of(report):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', report.read_text("utf-8"))[1])


@pytest.fixture
def blank_pictures(monkeypatch):
    """The score charts are built but not rendered, which is most of the time that a scored run's page takes."""
    monkeypatch.setattr(score_charts, "image_bytes", lambda figure, kind: b"<svg></svg>")


@pytest.fixture
def copied(replayed, tmp_path):
    return shutil.copytree(replayed, tmp_path / "copy")


def test_the_five_parts_come_in_order(replayed):
    sections = re.findall(r'<section id="(\w+)"', (replayed / "report.html").read_text("utf-8"))
    assert sections == ["verdict", "leaderboard", "forecasts", "errors", "review"]


def test_verdict_matches_a_hand_calculation(replayed):
    # We miss by 7 and 9 in three regions, and by 3 and 11 in the fourth: 7.75 in the mean.
    # The baseline misses by 15 and 25, and by 5 and 5: 16.25. Beside the team that skipped a region it is 7.67 to 15,
    # so the pairwise ratio is ((7.75 / 16.25) ** 3 * 7.67 / 15) ** (1 / 4) = 0.485.
    verdict = text_of(replayed / "report.html", "verdict")
    assert "climb <b> beats the baseline by 51%, doing better in 75% of regions, and would place 2nd of 3." in verdict
    assert "7.75 mean absolute error, against the baseline's 16.25" in verdict
    assert "24 values scored, in 4 regions, over 3 rounds" in verdict
    assert "hindsight" in verdict


@pytest.mark.usefixtures("blank_pictures")
def test_verdict_admits_a_loss_and_an_edit(contest, climb, tmp_path):
    edits = pd.DataFrame({"region": ["01"], "action": ["scale"], "value": [2], "note": ["<u>a hunch</u>"]})
    pipeline.backtest(contest, start=LAST_ORIGINS, model=climb, overrides=edits, out=tmp_path, jobs=1)
    report = pipeline.write_report(tmp_path)
    assert re.search(r"loses to the baseline .* comes 2nd of the 2 models compared", text_of(report, "verdict"))
    assert "best rival" not in text_of(report, "verdict")
    assert "edited by hand" in text_of(report, "leaderboard")
    assert "Île-de-France Scaled by 2 <u>a hunch</u>" in text_of(report, "review")


def worst_miss(truth, forecast):
    return abs(truth - forecast).max()


@pytest.mark.parametrize(
    ("metric", "name", "heading"),
    [("rmse", "RMSE", "RMSE"), (worst_miss, "the metric “worst_miss”", "worst_miss")],
)
@pytest.mark.usefixtures("blank_pictures")
def test_a_metric_goes_by_its_name_and_has_the_standings_value(contest, climb, tmp_path, metric, name, heading):
    standings = pipeline.replay(contest, model=climb, metric=metric, out=tmp_path, jobs=1).set_index("model")
    report, ours = pipeline.write_report(tmp_path), standings.loc[climb.name, heading.lower()]
    assert f"{ours:.2f} {name}, against" in text_of(report, "verdict")
    assert re.search(f"Ranked on {name},.* Relative {heading} ", text_of(report, "leaderboard"))
    assert ("are mean absolute errors" in text_of(report, "errors")) == callable(metric)


@pytest.mark.usefixtures("blank_pictures")
def test_a_submission_is_ranked_only_once_its_outcome_is_in(contest, climb, tmp_path):
    folder, run = shutil.copytree(contest, tmp_path / "contest"), tmp_path / "run"
    truth = pd.read_parquet(folder / "truth.parquet")
    truth.assign(value=float("nan")).to_parquet(folder / "truth.parquet")
    pipeline.submit(folder, model=climb, run=run)
    assert "4 regions up to 4 January 2025, and has not been scored" in text_of(pipeline.write_report(run), "verdict")
    truth.to_parquet(folder / "truth.parquet")
    assert "would place 2nd of 3" in text_of(pipeline.write_report(run), "verdict")
    shutil.rmtree(folder)
    assert "has not been scored" in text_of(pipeline.write_report(run), "verdict")


def test_an_outlook_counts_the_regions_trends_and_states_its_rule(compound, tmp_path):
    growth = pd.DataFrame({"region": ["up", "up too", "level", "down"], "growth": [1.3, 1.25, 0.96, 0.75]})
    table = growth.merge(pd.DataFrame({"week": range(10)}), how="cross")
    table["date"] = pd.Timestamp("2024-10-05") + pd.to_timedelta(7 * table["week"], "D")
    table["new"] = (50_000 * table.pop("growth") ** table.pop("week")).round()
    pipeline.forecast(table, 3, model=compound(), totals=True, steady_percent=15, run=tmp_path, jobs=1)
    report = pipeline.write_report(tmp_path)
    verdict, outlook = text_of(report, "verdict"), text_of(report, "outlook")
    assert "New to 21 December 2024: rising in 2 of 4 regions, steady in 1, falling in 1." in verdict
    assert "2 of 4 regions may still be rising by 28 December 2024" in verdict
    assert re.search(
        r" up too .*? Probably beyond the horizon .* level .* No clear peak down .* Peaked in .* 5 Oct", outlook
    )
    assert "more than 15% above or below" in outlook
    assert "too few past years" in outlook


@pytest.mark.parametrize(
    ("column", "heading"),
    [("rolling_7_day_sum", " 7 days to 18 jan"), ("beds occupied", " mean of the 7 days to 18 jan")],
)
def test_an_outlook_calls_a_week_a_mean_only_where_it_is_one(tmp_path, column, heading):
    days = pd.date_range(end="2025-01-11", periods=70)
    table = pd.DataFrame({"region": "north", "date": days, column: np.random.default_rng(0).poisson(700, 70)})
    pipeline.forecast(table, 7, model="baseline", run=tmp_path, jobs=1)
    outlook = text_of(pipeline.write_report(tmp_path), "outlook").lower()
    assert re.search("( mean of the| new in the)? 7 days to 18 jan", outlook)[0] == heading


def test_a_backtests_sums_are_not_among_its_worst_regions(contest, climb, tmp_path):
    pipeline.backtest(contest, start=LAST_ORIGINS, model=climb, totals=True, out=tmp_path, jobs=1)
    assert "Total" in set(pipeline.open_run(tmp_path).tables["scores"]["region"])
    assert sorted(worst_regions(tmp_path)["region"]) == ["01", "02", "03", "04"]


def test_review_repairs_and_settings_are_listed(outbreak, tmp_path):
    last = outbreak["date"].max()
    outbreak.loc[(outbreak["region"] == "Region 02") & (outbreak["date"] == last), "cases"] += 90_000
    pipeline.forecast(outbreak, 7, model="baseline", seed=17, run=tmp_path)
    review = text_of(pipeline.write_report(tmp_path), "review")
    assert re.search(r"Region 02 cases .*uspected backlog: \+9\d,\d{3} on 27 March", review)
    assert "Backlog , 1 time. Repair: kept in the total" in review
    assert "seed 17" in review.partition("left at their defaults")[0]


@pytest.mark.parametrize("value", [0, 5, 0.002])
def test_one_constant_region_gets_a_report(value, tmp_path):
    counts = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=22), "region": "only", "new": value})
    pipeline.backtest(counts, 7, model="baseline", quantiles=[0.5], out=tmp_path, jobs=1)
    verdict = text_of(pipeline.write_report(tmp_path), "verdict")
    assert verdict.startswith("baseline is the baseline that other models are compared with.")
    assert "nan" not in verdict


def test_the_same_run_gives_the_same_page(replayed, copied):
    assert pipeline.write_report(copied).read_bytes() == (replayed / "report.html").read_bytes()


@pytest.mark.usefixtures("blank_pictures")
def test_rounds_are_thinned_to_fit_the_budget(replayed, copied, monkeypatch):
    whole = fans_of(replayed / "report.html")["targets"][0]
    monkeypatch.setattr(packing, "BUDGET_BYTES", len(whole["chunks"][0]) - 1)
    report = pipeline.write_report(copied)
    assert fans_of(report)["targets"][0]["rounds"] == whole["rounds"][::2]
    assert "one round in 2" in text_of(report, "forecasts")


@pytest.mark.usefixtures("blank_pictures")
def test_names_come_from_a_table_whose_ids_lost_their_zeros(copied):
    table = pd.DataFrame({"state": ["AL", "AK"], "county": ["Autauga", "Nome"], "fips": [1, 3]})
    names = fans_of(pipeline.write_report(copied, names=table))["names"]
    assert (names[0], names[2]) == ("Autauga, AL", "Nome, AK")
    with pytest.raises(UserError, match="no column holds the run's region ids"):
        pipeline.write_report(copied, names=table.assign(fips=[7, 8]))


@pytest.mark.usefixtures("blank_pictures")
def test_numbered_regions_bring_a_hint_about_names(copied, caplog):
    caplog.set_level("INFO")
    pipeline.write_report(copied, names=pd.DataFrame({"id": [1, 2, 3, 4], "name": [11, 12, 13, 14]}))
    assert "`names` takes a table" in caplog.text


def test_a_folder_of_runs_names_them(copied):
    with pytest.raises(UserError, match=r"It holds these runs: .*copy"):
        pipeline.write_report(copied.parent)


def test_a_changed_table_is_refused_and_the_report_kept(copied):
    before = (copied / "report.html").read_bytes()
    (copied / "scores.parquet").write_bytes(b"")
    with pytest.raises(UserError, match=r"scores\.parquet is missing or has changed"):
        pipeline.write_report(copied)
    assert (copied / "report.html").read_bytes() == before


@pytest.mark.usefixtures("blank_pictures")
def test_report_command_prints_the_path(cli, copied):
    (copied / "report.html").unlink()
    done = cli("report", "copy")
    assert (done.returncode, done.stdout, done.stderr) == (0, "copy/report.html\n", "")
    assert (copied / "report.html").exists()


def test_demo_ends_by_naming_its_report(cli, tmp_path):
    done = cli("demo")
    assert done.stdout.splitlines()[-1] == "Report: demo/backtest/report.html"
    assert "ensemble beats the baseline" in text_of(tmp_path / "demo/backtest/report.html", "verdict")
    assert "Backtest of a simulated outbreak" in (tmp_path / "demo/backtest/report.html").read_text("utf-8")
    assert pipeline.check(tmp_path / "demo/contest", tmp_path / "demo/submission.csv").empty


@pytest.mark.usefixtures("blank_pictures")
def test_a_backtest_shows_how_its_chances_came_out(contest, climb, tmp_path):
    # Our intervals reach 50 either way, so 2,500 is out of reach for two regions and certain for the other two.
    pipeline.backtest(contest, start=LAST_ORIGINS, model=climb, exceeds=2500, out=tmp_path, jobs=1)
    table = text_of(pipeline.write_report(tmp_path), "errors").partition("Mean chance Came true")[2]
    assert re.findall(r"(\d+%) (\d+%)", table) == [("0%", "0%"), ("100%", "100%")]
