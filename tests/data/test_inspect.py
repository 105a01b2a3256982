"""`inspect` shows how data is read, and all that it can of data that cannot be."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from pipeline import UserError, inspect

WEEKS = pd.date_range("2023-01-07", periods=30, freq="7D")


def findings(data, **options):
    return inspect(data, **options).groupby("subject")["finding"].agg(" ".join)


def test_it_shows_the_dates_the_hierarchy_the_spec_and_the_repairs(caplog):
    parts = pd.DataFrame(np.random.default_rng(4).poisson(200, (30, 2)), WEEKS.rename("date"), ["East", "West"])
    parts.iloc[10, 0] = -7
    rows = parts.assign(Land=parts.sum(axis=1)).rename_axis(columns="region").stack().rename("beds").reset_index()
    found = findings(rows, kind="level")
    assert "regions in 'region'" in found["reading"]
    assert "first week forecast is 2023-08-05" in found["dates"]
    for said in ("Levels: as declared", "2023-01-07 to 2023-07-29", "Land (2 parts)", "Negative count: East"):
        assert said in found["target 'beds'"]
    assert "stops" not in found
    assert not caplog.text


def test_an_open_question_comes_with_its_evidence():
    found = findings(pd.DataFrame({"date": WEEKS[:12], "cases": np.geomspace(900, 9000, 12).round()}))
    assert "rise 11 times and fall 0" in found["target 'cases'"]
    assert "--kind total" in found["stops"]


def test_a_refused_file_still_shows_its_columns():
    found = findings(pd.DataFrame({"date": WEEKS[[0, 0, 1]], "place": "Kent", "cases": [3, 4, 9]}))
    for said in ("2 dates, 2023-01-07 to 2023-01-14", "1 label: Kent", "numbers from 3 to 9"):
        assert said in found["columns"]
    assert "--repeats sum" in found["stops"]


def test_a_file_that_cannot_be_opened_is_an_error(tmp_path):
    with pytest.raises(UserError, match="no such file"):
        inspect(tmp_path / "absent.csv")


@pytest.mark.skipif(sys.platform != "linux", reason="needs ulimit -v")
def test_the_command_reads_a_tiny_file_in_little_memory(saved):
    path = saved("date,cases\n2023-01-01,5\n2023-01-02,3\n2023-01-03,4\n")
    command = ["sh", "-c", 'ulimit -v 3000000; exec "$@"', "sh", sys.executable, "-m", "pipeline", "inspect", path]
    assert "New counts: " in subprocess.run(command, capture_output=True, text=True, check=True).stdout
