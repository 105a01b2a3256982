import subprocess
import sys
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from openpyxl import load_workbook

import pipeline
from pipeline import UserError

QUICK = {"model": "baseline", "kind": "new", "jobs": 1}
WEEKS = pd.date_range("2024-01-06", periods=12, freq="7D")


@pytest.fixture
def ages():
    keys = pd.DataFrame(
        {"region": ["09", "09", "11", "11"], "age_group": ["0-59", "60+"] * 2, "mean": [700, 90, 300, 40]}
    )
    rows = keys.merge(pd.DataFrame({"date": WEEKS}), how="cross")
    return rows.drop(columns="mean").assign(cases=np.random.default_rng(0).poisson(rows["mean"]))


def written(data, folder, horizon=2, **options):
    table = pipeline.forecast(data, horizon, out=folder / "f.xlsx", **QUICK | options)
    return table, load_workbook(folder / "f.xlsx")


def rows_of(page):
    heading, *rows = page.values
    return [dict(zip(heading, row, strict=True)) for row in rows]


def test_each_row_has_its_own_region_group_and_figures(ages, tmp_path):
    facts = pd.DataFrame({"region": ["09", "11"], "name": ["Bayern", "Berlin"], "population": [200_000, 10_000]})
    limits = pd.DataFrame({"region": ["Berlin"], "group": ["60+"], "limit": [45]})
    table, book = written(ages, tmp_path, covariates=[facts], exceeds=limits, totals=True, incomplete=1, per=1000)
    assert book.sheetnames == ["Summary", "Forecast", "Review", "Nowcast", "Details", "Notes"]
    rows = rows_of(book["Forecast"])
    assert len(rows) == 3 * 3 * 2
    wanted = table.query("region == '11' and group == '60+'").set_index(["date", "quantile"])
    first, last = wanted.loc["2024-03-30"], wanted.loc["2024-04-06"]
    levels = {"Median": 0.5, "50% low": 0.25, "50% high": 0.75, "95% low": 0.025, "95% high": 0.975}
    names = {"Region": "Berlin", "Region id": "11", "Group": "60+", "Target": "cases"}
    assert rows[7] == names | {name: round(last["value"][level]) for name, level in levels.items()} | {
        "Date": datetime(2024, 4, 6),
        "Mean": last["mean"][0.5],
        "Threshold": 45,
        "Chance above it on this date": last["chance"][0.5],
        "Chance above it by this date": last["chance_by"][0.5],
        "Median per 1,000": None,
    }
    both = zip(rows_of(book["Summary"]), rows_of(book["Details"]), strict=True)
    summary = {(more["Region"], more["Group"]): row | more for row, more in both}
    assert len(summary) == 9
    assert next(iter(summary)) == ("Total", "Total")
    assert summary["Total", "Total"]["Latest"] == ages.loc[ages["date"] == WEEKS[-2], "cases"].sum()
    expected = {
        "Latest": ages["cases"].iloc[-2],
        "Next": round(first["value"][0.5]),
        "95% high": round(first["value"][0.975]),
        "Chance above it at any time": last["chance_by"][0.5],
        "Rank": None,
        "Usual for the time of year": "Too few years",
    }
    assert expected.items() <= summary["Berlin", "60+"].items()
    whole = next(row for row in rows if (row["Region"], row["Group"]) == ("Berlin", "Total"))
    assert whole["Median per 1,000"] == pytest.approx(whole["Median"] / 10, abs=0.05)
    assert summary["Bayern", "60+"]["Threshold"] is None


def test_with_no_options_the_summary_answers_and_the_notes_state_the_rule(tmp_path):
    weeks, wave = pd.date_range("2020-01-04", periods=200, freq="7D"), 1.35 ** np.arange(-191, 9).clip(0)
    means = {"Calm": np.full(200, 5000), "Surge": 400 * wave, "Fault": np.r_[np.full(199, 800), 0]}
    wide = pd.DataFrame({name: np.random.default_rng(1).poisson(mean) for name, mean in means.items()}, weeks)
    data = wide.rename_axis(index="date", columns="region").stack().reset_index(name="cases")
    _, book = written(data, tmp_path, model="ensemble")
    rows = {row["Region"]: row for row in rows_of(book.active)}
    assert rows["Surge"]["Trend"] == "Rising"
    assert "beyond the horizon" in rows["Surge"]["When is the peak?"]
    chances = {row["Region"]: row["Chance above usual"] for row in rows_of(book["Details"])}
    assert chances["Surge"] > 0.95 > chances["Calm"]
    assert (rows["Fault"]["Latest"], rows["Fault"]["Needs a look"], rows["Calm"]["Needs a look"]) == (0, "Yes", "No")
    assert "more than 10% above or below the latest week" in dict(book["Notes"].values)["Trend"]


def test_users_text_stays_text(tmp_path):
    names = ["=1+1", "{=1+1}", "#N/A", "+44", "007", "bell\a", "<r>&</r>", "mailto:x"]
    _, book = written(
        pd.DataFrame({"region": names}).merge(pd.DataFrame({"date": WEEKS, "cases": 9}), "cross"), tmp_path, 1
    )
    for sheet in ("Summary", "Forecast"):
        cells = {(cell.value, cell.data_type, cell.hyperlink) for cell in book[sheet]["A"][1:]}
        assert cells == {(name.replace("\a", " "), "s", None) for name in names}


def test_a_rate_keeps_its_decimals_and_a_range_is_named_for_its_width(tmp_path):
    weeks = pd.DataFrame({"date": WEEKS, "share": 0.01234, "cases": 7})
    _, book = written(weeks, tmp_path, 1, value_column=["cases", "share"], quantiles=[0.1, 0.5, 0.9])
    assert [cell.value for cell in book["Forecast"][1]] == ["Region", "Target", "Date", "Median", "80% low", "80% high"]
    medians = [(cell.value, cell.number_format) for cell in book["Forecast"]["D"][1:]]
    assert medians == [(7, "#,##0"), (pytest.approx(0.01234), "#,##0.0000")]
    assert book["Review"]["A2"].value == "Nothing stands out."


def test_more_rows_than_excel_holds_are_refused_before_forecasting(tmp_path):
    days = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=15), "cases": 5})
    data = days.merge(pd.DataFrame({"region": [f"r{at}" for at in range(600)]}), how="cross")
    with pytest.raises(UserError, match="Rows of the workbook: 1,200,000"):
        written(data, tmp_path, 2000)


def test_the_workbook_and_a_forecasts_page_do_not_load_matplotlib():
    code = "import sys, pipeline.report.sheet, pipeline.report.page; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
