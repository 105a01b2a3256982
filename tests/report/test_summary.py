"""What the workbook's summary says, and how `score` finds that it came out. The models are simple stand-ins."""

import logging
import shutil

import numpy as np
import openpyxl
import pandas as pd
import pytest

import pipeline
from pipeline.cli import app
from pipeline.storage.runs import save_run

WHY, WHEN, USUAL = "Why it needs a look", "When is the peak?", "Usual for the time of year"


def weekly(**values):
    wide = pd.DataFrame(values)
    wide.index = pd.date_range(end="2025-01-18", periods=len(wide), freq="7D", name="date")
    return wide.rename_axis(columns="region").stack().dropna().reset_index(name="cases")


def sheets(path, key="Region"):
    book = pd.read_excel(path, None)
    return book["Summary"].set_index(key), book["Details"].set_index(key)


@pytest.fixture
def written(compound, tmp_path):
    def write(data, horizon=4, growth=1, key="Region", **options):
        defaults = {"model": compound(growth), "kind": "new", "absent": "missing", "run": tmp_path, "jobs": 1}
        pipeline.forecast(data, horizon, out=tmp_path / "f.xlsx", **defaults | options)
        return sheets(tmp_path / "f.xlsx", key)

    return write


def test_the_unusual_come_first_and_worst_first_in_the_workbook_and_the_terminal(written, caplog):
    def ending(usual, *last):
        return [usual] * (210 - len(last)) + list(last)

    caplog.set_level(logging.INFO, "weekahead")
    data = weekly(
        big=ending(9000),
        above=ending(2000, *[2400] * 9),
        far=ending(50, *[400] * 9),
        new=ending(0, *[12] * 9),
        one=ending(0, 1),
    )
    summary, _ = written(data)
    assert summary[WHY].dropna().to_dict() == {
        "far": "400 in the latest week, 8.0 times the usual 50.",
        "new": "12 in the latest week, where 0 is usual.",
        "above": "2,400 in the latest week, 20% above the usual 2,000.",
    }
    assert list(summary["Needs a look"].items())[:4] == [
        ("far", "Yes"),
        ("new", "Yes"),
        ("above", "Yes"),
        ("big", "No"),
    ]
    assert "far, cases: 400 in the latest week" in caplog.text
    assert "nothing stands out" not in caplog.text


def test_an_outbreak_among_diseases_is_first_and_marked(written, shared):
    summary, _ = written(shared.parent / "cases" / "outbreak-among-diseases.csv", key="Group", totals=True)
    assert (summary.index[0], summary["Needs a look"]["Dengue"], summary["Needs a look"]["Mumps"]) == (
        "Dengue",
        "Yes",
        "No",
    )


def test_two_pandemic_winters_in_five_do_not_set_the_usual(written, shared):
    summary, details = written(shared.parent / "cases" / "pandemic-baseline.csv")
    assert (summary["Needs a look"]["A"], details["Years left out of the usual"]["A"]) == ("Yes", "2021, 2022")
    assert summary[USUAL]["A"] == pytest.approx(110, abs=15)


@pytest.mark.parametrize(
    ("years", "named", "usual", "left_out"),
    [
        ([100, 1000, 1000, 100, 100], [], 100, "2021, 2022"),
        ([30, 30, 30, 900], [], 30, "2024"),
        ([4, 6, 80], [], 43, None),
        ([100, 200, 200, 100, 100], [], 200, None),
        ([100, 200, 200, 100, 100], [2021, 2022], 100, None),
        ([20, 900, 100, 300, 2000], [], 900, None),
    ],
)
def test_years_far_from_the_others_or_named_are_left_out_of_the_usual(written, years, named, usual, left_out):
    months = pd.DataFrame({"date": pd.date_range(end="2024-12-31", periods=12 * len(years), freq="ME")})
    summary, details = written(months.assign(cases=np.repeat(years, 12)), exceeds="seasonal", unusual_years=named)
    assert summary[USUAL].item() == details["Threshold"].item() == usual
    assert str(details.iloc[0].get("Years left out of the usual")) == str(left_out)


def test_vietnam_has_peaked_and_its_provinces_without_cases_have_no_peak(written, shared):
    data = shared / "archives" / "dengue-vietnam" / "observations.csv"
    summary, details = written(data, growth=0.7, totals=True, exceeds="seasonal")
    assert "Peak" not in details
    assert summary[WHEN]["Total"] == "Peaked in September 2010 at 19,884"
    assert not summary.query("Trend == 'Falling'")[WHEN].str.contains("beyond").any()
    assert len(without := summary.query("Latest == 0")) > 12
    assert set(without[WHEN]) == {"No clear peak"}
    assert (without["Chance above it at any time"] == 0).all()


def test_a_few_cases_do_not_pass_a_usual_of_none(written):
    summary, details = written(weekly(few=[0] * 200 + [3] * 9, more=[0] * 200 + [6] * 9), exceeds="seasonal")
    assert summary["Chance above it at any time"].to_dict() == {"few": 0, "more": 1}
    assert details["Chance above usual"].to_dict() == {"few": 0, "more": 1}


@pytest.mark.parametrize(
    ("values", "growth", "words"),
    [
        ([20] * 20 + [90, 400, 900, 700, 500], 0.8, "Peaked in the week of 4 January 2025 at 900"),
        ([20] * 20 + [900, 700, 50, 500, 400], 0.8, "Peaked in the week of 21 December 2024 at 900"),
        ([5000] + [20] * 20 + [90, 400, 300, 200], 0.8, "Peaked in the week of 4 January 2025 at 400"),
        ([20] * 20 + [90, 400, 900], 0.8, "May have peaked in the week of 18 January 2025 at 900"),
        ([5000] + [20] * 20 + [40, 90], 1.5, "Probably beyond the horizon, highest by 15 Feb 2025: 45"),
        ([900, 990, 870, 940] * 6, 1, "No clear peak"),
        ([5, 80, 9] + [0] * 20, 1, "No clear peak"),
    ],
)
def test_the_peak_is_that_of_the_latest_wave(written, values, growth, words):
    assert written(weekly(a=values), growth=growth)[0][WHEN].item().startswith(words)


def test_a_series_that_has_ended_is_marked_and_leaves_the_totals_usual(monthly):
    summary, details = sheets(monthly / "f.xlsx")
    assert (summary.index[-1], *summary.loc["Gone", ["Trend", "Needs a look"]]) == ("Gone", "Ended", "No")
    assert summary.loc["Gone", ["Next", USUAL, WHEN]].isna().all()
    assert summary[USUAL]["Total"] == details["Threshold"]["Total"] == 2 * (1000 + 20)


def test_a_renamed_series_stays_in_the_totals_usual(written):
    data = weekly(same=[300] * 210, old=[100] * 200 + [None] * 10, new=[None] * 200 + [100] * 10)
    assert written(data, totals=True)[0][USUAL]["Total"] == 400


def test_what_ended_years_ago_takes_no_place_in_the_review_or_the_notices(written, caplog, tmp_path):
    caplog.set_level(logging.INFO, "weekahead")
    ended = {f"old {number}": [9000 + number] * 50 + [None] * 110 for number in range(5)}
    summary, _ = written(weekly(**ended, live=[50] * 160, late=[60] * 159 + [None]))
    assert summary.query("`Needs a look` == 'Yes'").index.tolist() == ["late"]
    assert "Series stops: late cases 2025-01-11. " in caplog.text
    assert pipeline.open_run(tmp_path).tables["repairs"]["fault"].tolist() == ["series stops"] * 6


def test_the_summary_has_a_dozen_columns_and_none_of_the_models_own_words(written, compound, tmp_path):
    class Torn(compound):
        def predict(self, panel, task):
            made = super().predict(panel, task)
            made.members.update(booster=made.quantiles[..., 0] * 9, leader=made.quantiles[..., 0])
            return made

    summary, _ = written(weekly(a=[500] * 20), model=Torn(1))
    assert summary.reset_index().shape == (1, 12)
    assert summary[WHY]["a"] == "The model's methods disagree."
    cells = [str(cell) for sheet in openpyxl.load_workbook(tmp_path / "f.xlsx") for row in sheet.values for cell in row]
    assert [cell for cell in cells if "booster" in cell or "leader" in cell] == []


def test_a_workbook_shows_months_as_months(monthly):
    book = openpyxl.load_workbook(monthly / "f.xlsx")
    assert {cell.number_format for sheet in book for cell in sheet[2] if cell.is_date} == {"mmm yyyy"}


def test_a_run_stored_with_fewer_outlook_columns_still_gets_its_page(monthly, tmp_path):
    run = pipeline.open_run(monthly)
    later = ["latest_week", "unusual", "times_usual", "years_left_out", "peak_so_far", "peak_so_far_date"]
    run.tables["outlook"] = run.tables["outlook"].drop(columns=later).query("region != 'Gone'")
    run.tables["trends"] = run.tables["trends"].drop(columns="usual")
    del run.record["settings"]["unusual_years"], run.record["targets"]
    run.record.update(format=1, cumulative={"count_of_cases": False})
    save_run(tmp_path, run)
    assert "Probably past" in pipeline.write_report(tmp_path).read_text("utf-8")
    assert pipeline.report.chart(tmp_path, region="Calm").axes


def test_a_week_of_days_is_verified_only_once_it_is_whole(written, tmp_path):
    days = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=42), "cases": 100})
    written(days, 14, as_of="2024-01-29")
    verified = [pipeline.score(days[:last], tmp_path / "f.xlsx", jobs=1).attrs["outlook"] for last in (41, 42)]
    assert verified == [[], [{"said": "steady", "series": 1, "happened": 1}]]


def test_score_says_whether_trends_peaks_and_alerts_came_true(written, tmp_path, capsys):
    calm, up, down = [100] * 200, [200, 300], [900, 600, 400]
    past = {"rose": [100, *up], "turned": [100, *up], "fell": down, "rebounded": down}
    came = {"rose": [450, 675], "turned": [90, 60], "fell": [250, 90], "rebounded": [400, 2000]}
    data = weekly(**{name: calm + past[name] + came[name] for name in past})
    written(data, 2, growth=None, as_of="2025-01-05", exceeds=500)
    sent = shutil.copy(tmp_path / "f.xlsx", tmp_path / "sent.xlsx")

    def outcomes(rows):
        found = pipeline.score(rows, sent, jobs=1).attrs["outlook"]
        return {row["said"]: (row["series"], row["happened"]) for row in found}

    assert outcomes(data) == {
        "rising": (2, 0.5),
        "falling": (2, 0.5),
        "the peak is past": (2, 0.5),
        "still rising at the horizon": (2, 0.5),
        "the peak's size, in its 80% range": (2, 0.5),
        "the peak's date, in its 80% range": (2, 0.5),
        "above usual": (4, 0.75),
        "above the threshold": (2, 0.5),
        "not above the threshold": (2, 0.5),
    }
    assert outcomes(data[data["date"] < "2025-01-18"]) == {"above usual": (4, 0.75)}

    book = openpyxl.load_workbook(sent)
    trend = [cell.value for cell in book["Summary"][1]].index("Trend")
    next(row for row in book["Summary"] if row[0].value == "turned")[trend].value = "Falling"
    book["Summary"].insert_rows(1, 2)
    book.save(sent)
    data.to_csv(tmp_path / "counts.csv", index=False)
    app(["score", str(tmp_path / "counts.csv"), str(sent), "--jobs", "1"], standalone_mode=False)
    shown = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["rising", "1", "100%"] in shown
    assert ["falling", "3", "67%"] in shown
