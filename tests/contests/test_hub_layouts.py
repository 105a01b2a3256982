"""Hubs laid out unlike CDC's give the same forecast, in their own terms."""

import json
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from scipy.stats import norm

from pipeline import UserError, check, leaderboard, submit
from pipeline.contests.hub.distributions import chance_below, mean_of
from pipeline.settings import HUB_LEVELS

ROUND = "2024-04-10"
DATA = "target-data/time-series.csv"


@contextmanager
def blocks_of(hub):
    """The config's model tasks, saved after the change."""
    path = hub / "hub-config" / "tasks.json"
    config = json.loads(path.read_text())
    yield config["rounds"][0]["model_tasks"]
    path.write_text(json.dumps(config))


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
    def with_children(rows):
        children = rows.assign(**dict.fromkeys({"value", "observation"} & set(rows), 1))
        return pd.concat([children.assign(age="0-4"), rows.assign(age="all")])

    block["task_ids"]["age"] = {"required": ["all"], "optional": ["0-4"]}
    rewrite_all(hub, rewrite, with_children)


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
        partitioned_data,
        ids_without_their_zeros,
    ],
)
def test_a_layout_changes_neither_the_forecast_nor_the_ranking(alter, hub, rewrite):
    def outcome():
        rows = enter(hub)[["location", "horizon", "output_type_id", "value"]]
        return rows.to_numpy().tolist(), leaderboard(hub, (), ROUND, ROUND)["wis"].tolist()

    rewrite(hub / DATA, lambda data: data.query("target == 'pox beds'"))
    with blocks_of(hub) as blocks:
        del blocks[1:]
    expected = outcome()
    with blocks_of(hub) as (block,):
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
def test_whatever_a_hub_asks_for_check_accepts_what_submit_writes(hub, horizons, levels, most, number, compound):
    with blocks_of(hub) as (beds, *_):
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


def test_required_means_medians_and_cdfs_agree_with_the_quantiles(hub):
    with blocks_of(hub) as (beds, *_):
        for kind, ids in {"mean": None, "median": None, "cdf": [1, 100, 5000]}.items():
            beds["output_type"][kind] = beds["output_type"]["quantile"] | {"output_type_id": {"required": ids}}
    rows = enter(hub).query("target == 'pox beds' and location == '02' and horizon == 0")
    value = rows.set_index(["output_type", "output_type_id"])["value"]
    assert value["median", ""] == value["quantile", "0.5"]
    assert value["quantile", "0.25"] < value["mean", ""] < value["quantile", "0.75"]
    assert value["cdf", "1"] < 0.1 < 0.9 < value["cdf", "5000"] <= 1


def test_the_mean_and_cdf_of_a_normal_are_recovered():
    levels, edges, outcome = np.array(HUB_LEVELS), np.array([800, 990, 1100]), norm(1020, 70)
    assert mean_of(outcome.ppf(levels), levels) == pytest.approx(1020)
    np.testing.assert_allclose(chance_below(outcome.ppf(levels), levels, edges), outcome.cdf(edges), atol=1e-6)


def test_no_horizon_goes_past_the_last_target_date(hub):
    with blocks_of(hub) as (beds, *_):
        beds["task_ids"]["target_date"]["optional"] = [ROUND, "2024-04-17"]
    assert set(enter(hub).query("target == 'pox beds'")["horizon"]) == {0, 1}


def test_rate_changes_follow_the_count_that_they_are_named_after(hub, rewrite):
    expected = enter(hub).query("output_type == 'pmf'")["value"].tolist()
    rewrite(hub / DATA, lambda data: pd.concat([data, data.assign(target="pox deaths", observation=1)]))
    with blocks_of(hub) as blocks:
        deaths = json.loads(json.dumps(blocks[0]).replace("pox beds", "pox deaths"))
        blocks[:] = [deaths, *json.loads(json.dumps(blocks).replace("pox trend", "pox beds trend"))]
    assert enter(hub).query("output_type == 'pmf'")["value"].tolist() == expected


def test_a_hub_of_the_nation_alone_scores_it(hub):
    with blocks_of(hub) as blocks:
        for block in blocks:
            block["task_ids"]["location"]["optional"] = ["US"]
    assert set(leaderboard(hub, by="region")["region"]) == {"US"}


def test_namibia_is_a_location(hub, rewrite):
    rewrite(hub / DATA, lambda data: data.replace({"location": {"01": "NA"}}))
    with blocks_of(hub) as (beds, *_):
        beds["task_ids"]["location"] = {"required": ["NA", "02"], "optional": None}
    assert set(enter(hub).query("target == 'pox beds'")["location"]) == {"NA", "02"}


def test_a_choice_of_scenarios_is_refused(hub):
    with blocks_of(hub) as (beds, *_):
        beds["task_ids"]["scenario"] = {"required": ["A", "B"], "optional": None}
    with pytest.raises(UserError, match="cannot fill in: scenario"):
        enter(hub)
