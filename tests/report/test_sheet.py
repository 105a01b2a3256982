import io
import subprocess
import sys
from datetime import datetime

import pandas as pd
import pytest
from openpyxl import load_workbook

import pipeline
from pipeline import UserError
from pipeline.report import sheet
from pipeline.report.sheet import workbook_bytes


def opened(run):
    return load_workbook(io.BytesIO(workbook_bytes(run)))


def rows_of(page):
    heading, *rows = page.values
    return [dict(zip(heading, row, strict=True)) for row in rows]


def test_a_row_for_each_region_group_and_date(grouped):
    book = opened(grouped)
    assert book.sheetnames == ["Forecast", "Review", "Nowcast", "Notes"]
    rows = rows_of(book["Forecast"])
    assert len(rows) == 2 * 2 * 2
    assert rows[3] == {
        "Region": "Texas",
        "Region id": "048",
        "Group": "65+",
        "Target": "cases",
        "Date": datetime(2025, 1, 18),
        "Median": 220,
        "50% low": 195,
        "50% high": 245,
        "95% low": 173,
        "95% high": 268,
        "Threshold": 230,
        "Chance above it on this date": 0.4,
        "Chance above it by this date": 0.45,
    }
    assert rows[0]["Threshold"] is None
    assert list(rows_of(book["Review"])[0].values()) == ["Texas", "048", "65+", "cases", "Members disagree."]
    assert [(row["Date"], row["Median"]) for row in rows_of(book["Nowcast"])][1] == (datetime(2025, 1, 4), 200)


@pytest.mark.parametrize("name", ["=1+1", "#N/A", "+44", "007", "bell\a"])
def test_users_text_stays_text(grouped, name):
    grouped.tables["regions"]["name"] = grouped.tables["regions"]["name"].replace("Texas", name)
    book = opened(grouped)
    for cell in (book["Forecast"]["A2"], book["Review"]["A2"]):
        assert (cell.value, cell.data_type) == (name.replace("\a", " "), "s")


def test_a_rate_keeps_its_decimals_and_a_range_is_named_for_its_width(tmp_path):
    weeks = pd.DataFrame({"date": pd.date_range("2024-01-06", periods=9, freq="7D"), "share": 0.01234, "cases": 7})
    options = {"kind": "new", "value_column": ["cases", "share"], "quantiles": [0.1, 0.5, 0.9]}
    pipeline.forecast(weeks, 1, model="baseline", run=tmp_path, jobs=1, **options)
    book = opened(pipeline.open_run(tmp_path))
    assert [cell.value for cell in book["Forecast"][1]] == ["Region", "Target", "Date", "Median", "80% low", "80% high"]
    medians = [(cell.value, cell.number_format) for cell in book["Forecast"]["D"][1:]]
    assert medians == [(7, "#,##0"), (pytest.approx(0.01234), "#,##0.0000")]
    assert book["Review"]["A2"].value == "Nothing stands out."


def test_more_rows_than_excel_holds_are_refused(grouped, monkeypatch):
    monkeypatch.setattr(sheet, "MOST_ROWS", 7)
    with pytest.raises(UserError, match="8 is over the limit of 7"):
        workbook_bytes(grouped)


def test_the_workbook_does_not_load_matplotlib():
    code = "import sys, pipeline.report.sheet; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
