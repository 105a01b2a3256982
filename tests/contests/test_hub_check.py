"""Each of a hub's rules, broken in turn."""

import json

import pandas as pd
import pytest

from pipeline import check, submit

NAME = "2024-04-10-Lab-one.csv"
QUANTILE = "target == 'pox beds' and location == '01' and horizon == '1' and output_type_id == '{}'"
MEDIAN, TOP = QUANTILE.format(0.5), QUANTILE.format(0.9)
STABLE = "location == '01' and horizon == '1' and output_type_id == 'stable'"
SAMPLE = "location == '01' and horizon == '1' and output_type_id == '1'"


@pytest.fixture(scope="module")
def made():
    return {}


@pytest.fixture
def valid(hub, made):
    """A submission as text, made once."""
    if not made:
        submit(hub, hub.parent / "out", "2024-04-10", model="baseline", samples=True)
        made["rows"] = pd.read_csv(next(hub.parent.glob("out/*/*/*.csv")), dtype=str)
    return made["rows"].copy()


def faults_of(hub, rows, path=None):
    path = path or hub.parent / NAME
    path.parent.mkdir(parents=True, exist_ok=True)
    rows.to_parquet(path) if path.suffix == ".parquet" else rows.to_csv(path, index=False)
    return check(hub, path)


def test_any_order_ties_and_fractions_are_accepted(hub, valid):
    valid.loc[valid.eval("target == 'pox beds' and output_type == 'quantile'"), "value"] = "10.5"
    assert faults_of(hub, valid.iloc[::-1, ::-1]).empty


@pytest.mark.parametrize(
    ("where", "change", "rule", "message"),
    [
        (MEDIAN, {"origin_date": "2024-04-17", "target_date": "2024-04-24"}, "round", "must be 2024-04-10"),
        (MEDIAN, {"output_type_id": "0.50"}, "not allowed", "output_type_id cannot be '0.50'"),
        (MEDIAN, {"output_type_id": "0.5000000000000001"}, "not allowed", "output_type_id"),
        (MEDIAN, {"location": "1"}, "not allowed", "location cannot be '1'"),
        (MEDIAN, {"horizon": "1.0"}, "not allowed", "horizon cannot be '1.0'"),
        (MEDIAN, {"target": "pox"}, "not allowed", "target cannot be 'pox'"),
        (MEDIAN, {"output_type": "mean"}, "not allowed", "output_type cannot be 'mean'"),
        (MEDIAN, {"value": "NA"}, "value", "must be a number"),
        (MEDIAN, {"value": "inf"}, "value", "must be a number"),
        (QUANTILE.format(0.1), {"value": "-1"}, "value", "at least 0"),
        ("output_type_id == '0.8'", {"value": "0.06"}, "value", "at most 0.05"),
        (SAMPLE, {"value": "7.5"}, "value", "whole numbers"),
        (TOP, {"value": "0"}, "quantile order", "(2024-04-10, pox beds, 1, 01, 2024-04-17)"),
        (MEDIAN, {"target_date": "2024-04-24"}, "target date", "7 x horizon"),
        (TOP, {"value": "500000"}, "population", "below the location's population"),
        ("output_type_id == '1'", {"output_type_id": "far too long"}, "samples", "1 to 9 characters"),
    ],
)
def test_a_wrong_cell_is_reported_with_its_row(where, change, rule, message, hub, valid):
    wrong = valid.query(where).index
    valid.loc[wrong, list(change)] = list(change.values())
    faults = faults_of(hub, valid)
    found = faults[faults["rule"].eq(rule) & faults["message"].str.contains(message, regex=False)]
    assert list(found["rows"]) == [tuple(wrong + 2)]


def nudged(rows):
    rows.loc[rows.eval(STABLE), "value"] = str(float(rows.query(STABLE)["value"].item()) + 1e-7)
    return rows


@pytest.mark.parametrize(
    ("change", "rule", "message"),
    [
        (lambda rows: rows.assign(model="x"), "columns", "must be origin_date"),
        (lambda rows: rows.drop(columns="horizon"), "columns", "must be origin_date"),
        (lambda rows: rows[:0], "rows", "no rows"),
        (lambda rows: pd.concat([rows, rows.query(MEDIAN)]), "repeat", "same key"),
        (lambda rows: rows[~rows.eval(MEDIAN)], "incomplete", "not all 5 quantile ids"),
        (lambda rows: rows[rows["output_type"] != "quantile"], "incomplete", "quantile rows are required"),
        (nudged, "pmf sum", "sum to 1"),
        (lambda rows: rows[rows["output_type_id"] != "1"], "samples", "40 samples are needed"),
        (
            lambda rows: rows.assign(output_type_id=rows["output_type_id"].mask(rows.eval(SAMPLE), "x")),
            "samples",
            "same horizons",
        ),
    ],
)
def test_a_wrong_shape_is_the_only_fault(change, rule, message, hub, valid):
    (fault,) = faults_of(hub, change(valid)).itertuples()
    assert fault.rule == rule
    assert message in fault.message


def test_a_required_location_must_be_there(hub, valid):
    tasks = json.loads((path := hub / "hub-config" / "tasks.json").read_text())
    tasks["rounds"][0]["model_tasks"][0]["task_ids"]["location"] = {"required": ["US"], "optional": ["01", "02"]}
    path.write_text(json.dumps(tasks))
    assert faults_of(hub, valid).empty
    assert "required tasks are missing" in faults_of(hub, valid.query("location != 'US'"))["message"].item()


@pytest.mark.parametrize(
    ("place", "metadata", "rules"),
    [
        (f"Lab-one/{NAME}", "{team_abbr: Lab, model_abbr: one, license: CC0-1.0}", []),
        (f"Lab-two/{NAME}", "{team_abbr: Lab, model_abbr: one, license: CC0-1.0}", ["folder"]),
        (f"Lab-one/{NAME}", "{team_abbr: Lab, model_abbr: two, license: CC0-1.0}", ["metadata"]),
        (f"Lab-one/{NAME}", "{team_abbr: Lab, model_abbr: one}", ["metadata"]),
        (f"Lab-one/{NAME}", None, ["metadata"]),
        ("Lab-one/2024-04-10-Lab-one-b.csv", None, ["file name"]),
        ("../../2024-04-11-Lab-one.csv", None, ["round", "round"]),
    ],
)
def test_name_folder_and_metadata(place, metadata, rules, hub, valid):
    if metadata:
        (hub / "model-metadata").mkdir()
        (hub / "model-metadata" / "Lab-one.yml").write_text(metadata)
    assert list(faults_of(hub, valid, hub / "model-output" / place)["rule"]) == rules


@pytest.mark.parametrize("wrong", [{}, {"horizon": float}, {"value": "float32"}, {"origin_date": str}])
def test_parquet_types(wrong, hub, valid):
    rows = valid.query("target == 'pox beds'").astype({"horizon": int, "value": float}).reset_index(drop=True)
    rows = rows.assign(**{name: pd.to_datetime(rows[name]).dt.date for name in ("origin_date", "target_date")})
    faults = faults_of(hub, rows.astype(wrong), (hub.parent / NAME).with_suffix(".parquet"))
    assert [message.split()[0] for message in faults["message"]] == list(wrong)


def test_the_only_fault_in_two_real_submissions_is_an_old_seasons_peak_weeks(shared):
    baseline, ensemble = sorted((shared / "formats").glob("2025-01-11-*.csv"))
    assert check(shared / "flusight", baseline).empty
    (fault,) = check(shared / "flusight", ensemble).itertuples()
    rows = pd.read_csv(ensemble, dtype=str)
    assert list(fault.rows) == list(rows.index[rows["target"] == "peak week inc flu hosp"] + 2)
