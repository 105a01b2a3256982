"""Each of a hub's rules, broken in turn."""

import pandas as pd
import pytest

from pipeline import check, submit

NAME = "2024-04-10-Lab-one.csv"
QUANTILE = "target == 'pox beds' and location == '01' and horizon == '1' and output_type_id == '{}'"
MEDIAN, TOP = QUANTILE.format(0.5), QUANTILE.format(0.9)
STABLE = "location == '01' and horizon == '1' and output_type_id == 'stable'"
SAMPLE = "location == '01' and horizon == '1' and output_type_id == '1'"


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
        (lambda rows: rows[~rows["output_type_id"].isin(["1", "41", "81"])], "samples", "40 samples are needed"),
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


def test_required_values_come_with_every_optional_one(hub, valid, model_tasks):
    with model_tasks() as (beds, *_):
        beds["task_ids"]["location"] = {"required": ["US"], "optional": ["01", "02"]}
        beds["task_ids"]["horizon"] = {"required": [0], "optional": [1, 2]}
    assert faults_of(hub, valid.query("location != '01' and horizon != '2'")).empty
    assert "location 'US' is required" in faults_of(hub, valid.query("location != 'US'"))["message"].item()
    quantiles = valid.query("output_type == 'quantile'")
    assert "horizon '0' is" in faults_of(hub, quantiles.query("location != '01' or horizon != '0'"))["message"].item()


def test_dates_and_populations_are_checked_only_where_the_hub_asks(hub, valid):
    valid.loc[valid.eval("target == 'pox peak' and output_type_id == '0.9'"), "value"] = "9000000"
    assert faults_of(hub, valid).empty
    valid.loc[valid.eval(TOP), "value"] = "9000000"
    valid.loc[valid.eval("horizon == '1'"), "target_date"] = "2024-04-24"
    assert list(faults_of(hub, valid)["rule"]) == ["target date", "population"]
    (hub / "hub-config" / "validations.yml").unlink()
    assert faults_of(hub, valid).empty


def test_samples_may_be_joint_over_more_than_the_hub_asks_but_not_across_its_model_tasks(hub, valid, model_tasks):
    def ids_by(columns):
        samples = valid.query("output_type == 'sample'")
        ids = samples.groupby(["location", "horizon"]).cumcount().astype(str) + samples[columns].sum(axis=1).astype(str)
        return valid.assign(output_type_id=ids.reindex(valid.index).fillna(valid["output_type_id"]))

    assert faults_of(hub, ids_by([])).empty
    assert "same horizons" in faults_of(hub, ids_by(["location", "horizon"]))["message"].item()
    with model_tasks() as (beds, share, *_):
        share["output_type"]["sample"] = beds["output_type"]["sample"]
    twins = valid.query("output_type == 'sample' and horizon != '2'").assign(target="pox share")
    assert "one model task" in faults_of(hub, pd.concat([valid, twins]))["message"].item()


def test_model_tasks_need_the_same_number_of_samples(hub, valid, model_tasks):
    with model_tasks() as (beds, share, *_):
        share["output_type"]["sample"] = beds["output_type"]["sample"]
        share["output_type"]["sample"]["output_type_id_params"]["min_samples_per_task"] = 30
    shares = valid.query("output_type == 'sample' and horizon != '2'")
    shares = shares.assign(target="pox share", output_type_id="s" + shares["output_type_id"])
    assert faults_of(hub, pd.concat([valid, shares])).empty
    fewer = shares[~shares["output_type_id"].isin(["s1", "s41", "s81"])]
    assert "across model tasks" in faults_of(hub, pd.concat([valid, fewer]))["message"].item()


def test_comments_in_the_config(hub, valid):
    path = hub / "hub-config" / "tasks.json"
    path.write_text(path.read_text().replace("[{", '[{ // "flu"\n /* a */').replace("hubverse/", "https://x/"))
    assert faults_of(hub, valid).empty


@pytest.mark.parametrize(
    ("place", "described", "rules"),
    [
        (f"Lab-one/{NAME}", True, []),
        (f"Lab-two/{NAME}", True, ["folder"]),
        (f"Lab-one/{NAME}", False, ["metadata"]),
        ("Lab-one/2024-04-10-Lab-one-b.csv", False, ["file name"]),
        ("../../2024-04-11-Lab-one.csv", False, ["round", "round"]),
    ],
)
def test_name_folder_and_that_metadata_exists(place, described, rules, hub, valid):
    if described:
        (hub / "model-metadata").mkdir()
        (hub / "model-metadata" / "Lab-one.yml").write_text("judged only when it is itself submitted")
    assert list(faults_of(hub, valid, hub / "model-output" / place)["rule"]) == rules


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{team_abbr: Lab, model_abbr: one, license: CC0-1.0, version: 2025-12-08}", ""),
        ("{team_abbr: Lab, model_abbr: two, license: CC0-1.0}", "team_abbr and model_abbr must spell Lab-one"),
        ("{model_id: Lab-two, team_abbr: Lab, model_abbr: one, license: CC0-1.0}", "model_id must spell Lab-one"),
        ("{team_abbr: Lab, model_abbr: one}", "metadata: 'license' is a required property"),
    ],
)
def test_metadata_is_checked_when_it_is_the_file_given(text, message, hub, tmp_path):
    (tmp_path / "Lab-one.yml").write_text(text)
    assert "".join(check(hub, tmp_path / "Lab-one.yml")["message"]) == message


@pytest.mark.parametrize(
    ("kind", "right", "wrong"),
    [("uri", "https://example.org/a?b=%20", "www.example.org"), ("email", "a.b+c@lab.example.org", "a b@example")],
)
def test_metadata_formats_are_enforced(kind, right, wrong, hub, tmp_path):
    (hub / "hub-config" / "model-metadata-schema.json").write_text(
        f'{{"properties": {{"at": {{"format": "{kind}"}}}}}}'
    )
    for value, faults in {right: [], wrong: [f"at: '{wrong}' is not a '{kind}'"]}.items():
        (tmp_path / "Lab-one.yml").write_text(f"model_id: Lab-one\nat: {value}")
        assert check(hub, tmp_path / "Lab-one.yml")["message"].tolist() == faults


@pytest.mark.parametrize(
    ("types", "wrong"),
    [({"value": "float32"}, []), ({"horizon": float}, ["horizon"]), ({"origin_date": str}, ["origin_date"])],
)
def test_parquet_types(types, wrong, hub, valid):
    faults = faults_of(hub, typed(valid).astype(types), (hub.parent / NAME).with_suffix(".snappy.parquet"))
    assert [message.split()[0] for message in faults["message"]] == wrong


def typed(valid):
    rows = valid.query("target == 'pox beds'").astype({"horizon": int, "value": float}).reset_index(drop=True)
    return rows.assign(**{name: pd.to_datetime(rows[name]).dt.date for name in ("origin_date", "target_date")})


def test_ids_are_doubles_in_parquet_where_all_are_numbers(hub, valid, model_tasks):
    with model_tasks() as tasks:
        del tasks[1:], tasks[0]["output_type"]["sample"]
    rows, path = typed(valid).query("output_type == 'quantile'"), (hub.parent / NAME).with_suffix(".parquet")
    assert faults_of(hub, rows.astype({"output_type_id": float}).reset_index(drop=True), path).empty
    assert "output_type_id must be a float" in faults_of(hub, rows.reset_index(drop=True), path)["message"].item()


@pytest.mark.parametrize(
    ("name", "broken"),
    [
        ("china", {"GZNL-SimpleTrend": {"quantile order"}}),
        ("ontario", {"AI4Casting_Hub-Ensemble_v1": {"value"}}),  # fractions, where the hub states whole numbers
        ("respicast", {"respicast-quantileBaseline": {"not allowed"}}),  # 0.010 for 0.01
        ("hopkins-rsv", {"hub-ensemble": {"metadata", "columns"}}),
        ("sismid", {}),
    ],
)
def test_what_real_hubs_merged_is_accepted_unless_it_breaks_a_rule(name, broken, shared):
    hub = shared / "hubs" / name
    files = [*hub.glob("model-output/*/*.csv"), *hub.glob("model-output/*/*.parquet" if "rsv" in name else "none")]
    found = {path.parent.name: set(check(hub, path)["rule"]) for path in files}
    assert {model: rules for model, rules in found.items() if rules} == broken


def test_the_only_fault_in_two_real_submissions_is_an_old_seasons_peak_weeks(shared):
    baseline, ensemble = sorted((shared / "formats").glob("2025-01-11-*.csv"))
    assert check(shared / "flusight", baseline).empty
    (fault,) = check(shared / "flusight", ensemble).itertuples()
    rows = pd.read_csv(ensemble, dtype=str)
    assert list(fault.rows) == list(rows.index[rows["target"] == "peak week inc flu hosp"] + 2)
