"""Hubs laid out unlike CDC's give the same forecast, in their own terms."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from pipeline import UserError, check, leaderboard, submit
from pipeline.settings import HUB_LEVELS

ROUND = "2024-04-10"
DATA = "target-data/time-series.csv"


def enter(hub, **options):
    rows = submit(hub, hub.parent / "out", ROUND, model="baseline", replace=True, **options)
    assert check(hub, next(hub.parent.glob("out/model-output/*/*"))).empty
    return rows


def rewrite_all(hub, rewrite, change):
    for path in (hub / DATA, *hub.glob("model-output/*/*")):
        rewrite(path, change)


def no_target_column(hub, block, rewrite):
    del block["task_ids"]["target"], block["output_type"]["sample"]
    block["target_metadata"][0]["target_keys"] = None
    rewrite_all(hub, rewrite, lambda rows: rows.drop(columns="target"))


def another_name_for_the_target(hub, block, rewrite):
    block["task_ids"]["outcome"] = block["task_ids"].pop("target")
    block["target_metadata"][0]["target_keys"] = {"outcome": "pox beds"}
    rewrite_all(hub, rewrite, lambda rows: rows.rename(columns={"target": "outcome"}))


def no_target_date(hub, block, rewrite):
    del block["task_ids"]["target_date"]
    for path in hub.glob("model-output/*/*"):
        rewrite(path, lambda rows: rows.drop(columns="target_date"))


def one_required_age_group(hub, block, rewrite):
    block["task_ids"]["age"] = {"required": ["all"], "optional": ["0-4"]}
    for path in hub.glob("model-output/*/*"):
        rewrite(path, lambda rows: pd.concat([rows.assign(age="0-4", value=1), rows.assign(age="all")]))


def dated_snapshots(hub, block, rewrite):
    data = pd.read_csv(hub / DATA, dtype={"location": str}).rename(columns={"target_date": "truth_date"})
    (folder := hub / "target-data" / "agency" / "snapshots").mkdir(parents=True)
    for day, rows in data.groupby("as_of"):
        rows.drop(columns="as_of").to_csv(folder / f"{day}-beds.csv", index=False)
    rows.drop(columns="as_of").to_csv(hub / "target-data" / "latest-beds.csv", index=False)
    rows[:0].to_csv(folder / "2024-03-01-beds.csv", index=False)
    (hub / DATA).unlink()


def older_weeks_in_a_second_file(hub, block, rewrite):
    data = pd.read_csv(hub / DATA, dtype={"location": str})
    newest = data[data["as_of"] == data["as_of"].max()].drop(columns="as_of")
    newest.to_csv(hub / "target-data" / "latest-data.csv", index=False)
    data.query("target_date > '2024-01-03'").to_csv(hub / DATA, index=False)


def an_old_clash_and_a_week_that_had_not_ended(hub, block, rewrite):
    def spoilt(data):
        last = data.query("as_of == '2024-03-31' and target_date == '2024-03-27'").assign(observation=9999)
        return pd.concat([last, last.assign(target_date="2024-04-03"), data])

    rewrite(hub / DATA, spoilt)


def a_date_column_that_only_the_hubs_layout_names(hub, block, rewrite):
    (hub / "hub-config" / "target-data.json").write_text('{"date_col": "week_end"}')
    rewrite(hub / DATA, lambda data: data.rename(columns={"target_date": "week_end"}).assign(date="2020-01-01"))


def partitioned_data(hub, block, rewrite):
    data = pd.read_csv(hub / DATA, dtype={"location": str})
    data.to_parquet((hub / DATA).with_suffix(""), partition_cols=["target", "location"])
    (hub / DATA).unlink()


def ids_without_their_zeros(hub, block, rewrite):
    for name in (DATA, "auxiliary-data/locations.csv"):
        rewrite(hub / name, lambda rows: rows.assign(location=rows["location"].str.lstrip("0")))


@pytest.mark.parametrize(
    "alter",
    [
        no_target_column,
        another_name_for_the_target,
        no_target_date,
        one_required_age_group,
        dated_snapshots,
        older_weeks_in_a_second_file,
        an_old_clash_and_a_week_that_had_not_ended,
        a_date_column_that_only_the_hubs_layout_names,
        partitioned_data,
        ids_without_their_zeros,
    ],
)
def test_a_layout_changes_neither_the_forecast_nor_the_ranking(alter, hub, rewrite, model_tasks, made):
    def outcome():
        rows = enter(hub)[["location", "horizon", "output_type_id", "value"]]
        return rows.to_numpy().tolist(), leaderboard(hub, (), ROUND, ROUND)["wis"].tolist()

    rewrite(hub / DATA, lambda data: data.query("target == 'pox beds'"))
    with model_tasks() as blocks:
        del blocks[1:]
    made["usual layout"] = expected = made.get("usual layout") or outcome()
    with model_tasks() as (block,):
        alter(hub, block, rewrite)
    assert outcome() == expected


@settings(max_examples=6, phases=[Phase.generate], suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    horizons=st.sets(st.integers(-2, 5), min_size=1),
    levels=st.sets(st.sampled_from([0.001, 1 / 3, *HUB_LEVELS]), min_size=1),
    most=st.sampled_from([40, 10**6]),
    number=st.sampled_from(["integer", "double"]),
    compound=st.sets(st.sampled_from(["location", "horizon", "target"])),
)
def test_whatever_a_hub_asks_for_check_accepts_what_submit_writes(
    hub, horizons, levels, most, number, compound, model_tasks
):
    with model_tasks() as (beds, *_):
        beds["task_ids"]["horizon"] = {"required": sorted(horizons), "optional": None}
        beds["output_type"]["quantile"]["output_type_id"]["required"] = sorted(levels)
        beds["output_type"]["quantile"]["value"].update(type=number, maximum=most)
        sampling = beds["output_type"]["sample"]["output_type_id_params"]
        sampling.update(compound_taskid_set=["origin_date", *sorted(compound)], max_length=4)
    rows = enter(hub, samples=True, target="pox beds").query("target == 'pox beds'")
    assert rows["output_type"].value_counts().to_dict() == {
        "quantile": 3 * len(horizons) * len(levels),
        "sample": 3 * len(horizons) * 40,
    }


def test_required_means_medians_and_cdfs_agree_with_the_quantiles(hub, model_tasks):
    with model_tasks() as (beds, *_):
        for kind, ids in {"mean": None, "median": None, "cdf": [1, 100, 5000]}.items():
            beds["output_type"][kind] = beds["output_type"]["quantile"] | {"output_type_id": {"required": ids}}
    rows = enter(hub).query("target == 'pox beds' and location == '02' and horizon == 0")
    value = rows.set_index(["output_type", "output_type_id"])["value"]
    assert value["median", ""] == value["quantile", "0.5"]
    assert value["quantile", "0.25"] < value["mean", ""] < value["quantile", "0.75"]
    assert value["cdf", "1"] < 0.1 < 0.9 < value["cdf", "5000"] <= 1


def test_no_horizon_goes_past_the_last_target_date(hub, model_tasks):
    with model_tasks() as (beds, *_):
        beds["task_ids"]["target_date"]["optional"] = [ROUND, "2024-04-17"]
    assert set(enter(hub).query("target == 'pox beds'")["horizon"]) == {0, 1}


def test_rate_changes_follow_the_count_that_they_are_named_after(hub, rewrite, model_tasks):
    expected = enter(hub).query("output_type == 'pmf'")["value"].tolist()
    rewrite(hub / DATA, lambda data: pd.concat([data, data.assign(target="pox deaths", observation=1)]))
    with model_tasks() as blocks:
        deaths = json.loads(json.dumps(blocks[0]).replace("pox beds", "pox deaths"))
        blocks[:] = [deaths, *json.loads(json.dumps(blocks).replace("pox trend", "pox beds trend"))]
    assert enter(hub).query("output_type == 'pmf'")["value"].tolist() == expected


def test_a_hub_of_the_nation_alone_scores_it(hub, model_tasks):
    with model_tasks() as blocks:
        for block in blocks:
            block["task_ids"]["location"]["optional"] = ["US"]
    assert set(leaderboard(hub, by="region")["region"]) == {"US"}


def test_the_sum_of_the_other_locations_is_not_scored_whatever_its_name(hub, rewrite):
    def summed(data):
        parts = data.query("location != 'US'")
        total = parts.groupby(["as_of", "target", "target_date"], as_index=False)["observation"].sum()
        return pd.concat([parts, total.assign(location="Erewhon")])

    rewrite(hub / DATA, summed)
    for path in (hub / "hub-config" / "tasks.json", *hub.glob("aux*/*"), *hub.glob("model-output/*/*")):
        path.write_text(path.read_text().replace("US", "Erewhon"))
    assert set(leaderboard(hub, by="region")["region"]) == {"01", "02"}


def test_another_teams_faulty_file_is_named_and_stops_nothing(hub, rewrite, caplog):
    first, second, *_ = sorted(hub.glob("model-output/Uni-model/*"))
    rewrite(first, lambda rows: rows.replace({"target_date": {"2024-04-10": "2024-04-03"}}))
    second.write_text("location,value\n01,3\n")
    scored = leaderboard(hub, by="round").query("model == 'Uni-model'")
    assert scored["origin"].dt.day.tolist() == [3, 17, 24]
    assert f"{first.stem}: left out 3 cells that it forecasts twice" in caplog.text
    assert second.name in caplog.text


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda block: block["task_ids"].pop("horizon"), "its tasks have no 'horizon'"),
        (lambda block: block["target_metadata"][0].update(time_unit="month"), "its targets are monthly"),
        (lambda block: block["task_ids"]["location"].update(optional=["X", "Y"]), "no data for its locations"),
    ],
)
def test_a_hub_that_is_beyond_us_gets_the_true_cause(change, cause, hub, model_tasks):
    with model_tasks() as blocks:
        for block in blocks:
            change(block)
    with pytest.raises(UserError, match=cause):
        enter(hub)


def test_a_column_is_not_offered_for_a_target_that_it_merely_resembles(hub, rewrite):
    rewrite(hub / DATA, lambda data: data.replace({"target": {"pox beds": "pox tests", "pox share": "share"}}))
    with pytest.raises(UserError, match='"pox beds" = "COLUMN"\n"pox share" = "share"'):
        enter(hub)


def test_the_bounds_in_validations_are_kept_and_checked(hub, caplog):
    free = enter(hub).set_index(["target", "output_type", "location"]).sort_index()["value"]
    (path,) = hub.parent.glob("out/model-output/*/*")
    with (hub / "hub-config" / "validations.yml").open("a") as file:
        file.write(
            "    shares: {fn: cstm_check_tbl_value_max, args: {max_value: 0.011, targets: {target: pox share}}}\n"
            "    beds:\n      fn: cstm_check_tbl_value_max_popn_frac\n      args:\n        popn_frac: 1.015e-4\n"
            "        targets: !expr list(target = c('pox beds'))\n"
        )
    assert check(hub, path)["message"].tolist() == [
        "values of 'pox share' must stay at most 0.011",
        "values of 'pox beds' must stay at most 0.0001015 of the location's population",
    ]
    held = enter(hub).set_index(["target", "output_type", "location"]).sort_index()["value"]
    assert held["pox share"].tolist() == free["pox share"].clip(upper=0.011).tolist()
    assert held["pox beds", "quantile", "01"].max() == 50  # the limit is 50.75
    assert held["pox peak"].equals(free["pox peak"])
    assert "Not applied" not in caplog.text


def test_a_round_may_take_only_arrow_files(hub):
    expected, path = enter(hub), hub / "hub-config" / "tasks.json"
    (as_csv,) = hub.parent.glob("out/model-output/*/*")
    path.write_text(path.read_text().replace('"round_id":', '"file_format": ["arrow"], "round_id":'))
    assert check(hub, as_csv)["rule"].tolist() == ["file name"]
    submit(hub, hub, ROUND, model="baseline")
    assert pd.read_feather(next(hub.glob("model-output/*/*.arrow")))["value"].equals(expected["value"])
    assert "weekahead-baseline" in set(leaderboard(hub, (), ROUND, ROUND)["model"])


def test_namibia_is_a_location(hub, rewrite, model_tasks):
    rewrite(hub / DATA, lambda data: data.replace({"location": {"01": "NA"}}))
    with model_tasks() as (beds, *_):
        beds["task_ids"]["location"] = {"required": ["NA", "02"], "optional": None}
    assert set(enter(hub).query("target == 'pox beds'")["location"]) == {"NA", "02"}


def test_a_choice_of_scenarios_is_refused(hub, model_tasks):
    with model_tasks() as (beds, *_):
        beds["task_ids"]["scenario"] = {"required": ["A", "B"], "optional": None}
    with pytest.raises(UserError, match="cannot fill in: scenario"):
        enter(hub)


@pytest.mark.parametrize(
    ("days_later", "day"),
    [(3, "2024-04-13"), (-7, "2024-04-03"), (-2, "2024-04-08")],
    ids=["after the first week to forecast", "on the last week observed", "midweek"],
)
def test_another_calendar_gives_the_same_forecast_of_the_same_weeks(days_later, day, hub, rewrite, model_tasks):
    def outcome(day):
        rows = submit(hub, None, day, model="baseline").query("target == 'pox beds'")
        return rows[["location", "target_date", "value"]].to_numpy().tolist(), set(rows["horizon"])

    def moved(dates):
        return (pd.to_datetime(pd.Series(dates)) + pd.Timedelta(days=days_later)).astype(str).tolist()

    (expected, _), scores = outcome(ROUND), leaderboard(hub, (), ROUND, ROUND)["wis"].tolist()
    (hub / "hub-config" / "validations.yml").unlink()
    with model_tasks() as tasks:
        del tasks[1:]
        tasks[0]["task_ids"]["horizon"]["optional"] = [1, 2, 3]
        tasks[0]["task_ids"]["origin_date"]["optional"] = moved(tasks[0]["task_ids"]["origin_date"]["optional"])
    path = hub / "hub-config" / "tasks.json"
    path.write_text(path.read_text().replace('"end": -1', '"end": 6'))
    for path in sorted(hub.glob("model-output/*/*"), reverse=days_later > 0):
        rewrite(path, lambda rows: rows.assign(origin_date=moved(rows["origin_date"]), horizon=rows["horizon"] + 1))
        path.rename(path.with_name(moved([path.name[:10]])[0] + path.name[10:]))
    assert outcome(day) == (expected, {1, 2, 3})
    assert leaderboard(hub, (), day, day)["wis"].tolist() == scores


def test_wide_files_need_the_lines_that_the_message_shows(hub, tmp_path):
    expected = submit(hub, model="baseline").query("output_type == 'quantile' and target != 'pox peak'")
    data = pd.read_csv(hub / DATA, dtype={"location": str}).query("as_of == '2024-05-19'")
    wide = data.pivot(index=["target_date", "location"], columns="target", values="observation")
    wide = wide.set_axis(["beds", "share"], axis=1).rename_axis(["time", "geo"])
    (hub / DATA).unlink()
    for folder, rows in {"auxiliary-data/target-data-archive/a": wide[:30], "target-data/b": wide[30:]}.items():
        (hub / folder).mkdir(parents=True)
        rows.to_csv(hub / folder / "data.csv")
    with pytest.raises(UserError, match="which values belong to which target") as caught:
        submit(hub, model="baseline")
    (tmp_path / "hub.toml").write_text(str(caught.value).partition("\n\n")[2])
    found = submit(hub, model="baseline", config=tmp_path / "hub.toml").loc[expected.index]
    np.testing.assert_allclose(*(rows.query("output_type_id == '0.5'")["value"] for rows in (found, expected)), 0.11)


def test_each_age_group_is_forecast_and_the_required_one_is_scored(hub, rewrite, model_tasks):
    def with_children(rows):
        values = {name: rows[name] // 10 for name in {"value", "observation"} & set(rows)}
        return pd.concat([rows.assign(age="0-4", **values), rows.assign(age="all")]).query("target == 'pox beds'")

    scores = leaderboard(hub)["wis"].tolist()
    rewrite_all(hub, rewrite, with_children)
    with model_tasks() as tasks:
        del tasks[1:]
        tasks[0]["task_ids"]["age"] = {"required": ["all"], "optional": ["0-4", "65+"]}
        tasks[0]["target_metadata"][0]["target_keys"] = {"target": ["pox beds"]}
        del tasks[0]["task_ids"]["target_date"]
        del tasks[0]["output_type"]["sample"]["output_type_id_params"]["compound_taskid_set"]
    (hub / "hub-config" / "validations.yml").unlink()
    medians = enter(hub, samples=True).query("output_type_id == '0.5'").groupby("age")["value"].sum()
    assert list(medians.index) == ["0-4", "all"]
    assert medians["0-4"] / medians["all"] == pytest.approx(0.1, abs=0.01)
    assert leaderboard(hub)["wis"].tolist() == scores


def test_only_a_stated_bound_is_applied_and_it_is_told(hub, rewrite, model_tasks, caplog):
    def medians():
        return enter(hub, target="pox share").query("output_type_id == '0.5'")["value"]

    rewrite(hub / DATA, lambda data: data.assign(observation=data["observation"] * 100))
    assert set(medians()) == {0.05}
    assert caplog.text.count("bounds moved 6 medians of 'pox share'") == 1
    with model_tasks() as (_, share, *_):
        del share["output_type"]["quantile"]["value"]["maximum"]
    assert medians().min() > 1


def test_a_location_that_has_long_been_silent_is_left_out(hub, rewrite, caplog):
    rewrite(hub / DATA, lambda data: data.query("location != '01' or target_date < '2024-02-01'"))
    assert set(enter(hub)["location"]) == {"02", "US"}
    assert "No recent 'pox beds' data, and so no forecast, for 01." in caplog.text


def test_data_that_clashes_throughout_is_refused(hub, rewrite):
    rewrite(hub / DATA, lambda data: pd.concat([data.assign(sex="f"), data.assign(sex="m", observation=1)]))
    with pytest.raises(UserError, match="two values for"):
        enter(hub)


@pytest.mark.parametrize(
    ("name", "day", "first", "horizons"),
    [
        ("china", "2026-03-30", "2026-03-30", range(7)),
        ("sismid", "2020-02-29", "2020-03-07", range(1, 5)),
        ("metrocast", "2026-02-21", "2026-02-21", range(4)),
        ("respicast", "2025-07-02", "2025-06-29", range(1, 5)),
    ],
)
def test_real_hubs_are_entered_with_no_options(name, day, first, horizons, shared, tmp_path):
    rows = submit(shared / "hubs" / name, tmp_path, model="baseline")
    assert next(tmp_path.glob("model-output/*/*")).name.startswith(day)
    assert (str(rows["target_end_date"].min()), set(rows["horizon"])) == (first, set(horizons))
    assert rows.query("output_type_id == '0.5'")["value"].max() > 1
