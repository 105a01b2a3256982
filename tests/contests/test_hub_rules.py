"""Hubs that list no rounds, and the finer points of `validations.yml`."""

import pandas as pd
import pytest

from pipeline import UserError, check, leaderboard, submit
from pipeline.contests.hub.config import HubConfig

ROUND = "2024-04-10"
CAP = "    cap: {fn: cstm_check_tbl_value_max, args: {max_value: 20, targets: %s}}\n"


def enter(hub, round=ROUND, **options):
    rows = submit(hub, hub.parent / "out", round, model="baseline", replace=True, **options)
    return rows, max(hub.parent.glob("out/model-output/*/*"))


def add_validations(hub, text):
    with (hub / "hub-config" / "validations.yml").open("a") as file:
        file.write(text)


def test_a_hub_that_lists_no_rounds_has_one_every_week(hub, model_tasks, monkeypatch):
    listed, scores = enter(hub, target="pox beds")[0], leaderboard(hub)
    with model_tasks() as tasks:
        for task in tasks:
            task["task_ids"]["origin_date"]["optional"] = None
    rows, path = enter(hub, target="pox beds")
    pd.testing.assert_frame_equal(rows, listed)
    pd.testing.assert_frame_equal(leaderboard(hub), scores)
    assert check(hub, path).empty
    assert "round" in set(check(hub, path.rename(path.with_name(f"2024-04-17{path.name[10:]}")))["rule"])
    monkeypatch.setattr(HubConfig, "today", pd.Timestamp("2024-05-20"))
    assert set(enter(hub, None, live=True)[0]["origin_date"].astype(str)) == {"2024-05-22"}


@pytest.mark.parametrize("round", ["2026-09-20", None])
def test_swedens_hub(round, shared, tmp_path):
    hub = shared.parent / "cases" / "hub-without-rounds"
    rows = submit(hub, tmp_path, round, model="baseline")
    (path,) = tmp_path.glob("model-output/*/2026-09-20-*")
    assert check(hub, path).empty
    horizons = rows.groupby("location")["horizon"].agg(tuple).to_dict()
    assert horizons == dict.fromkeys(["SE", "SE-M", "SE-O"], (0, 1, 2, 3))


def test_a_rounds_own_section_is_merged_into_the_default(hub):
    section = f"{ROUND}:\n  validate_model_data:\n    cap: {{args: {{max_value: 30}}}}\n"
    add_validations(hub, CAP % "{target: pox beds}" + section)
    for day, most in {"2024-04-03": 20, ROUND: 30}.items():
        rows = enter(hub, day)[0].query("output_type == 'quantile'")
        assert rows.loc[rows["target"] == "pox beds", "value"].max() == most
        assert rows.loc[rows["target"] == "pox peak", "value"].max() > most


@pytest.mark.parametrize(
    ("targets", "held"),
    [
        ("{target: pox beds, horizon: [0, 1]}", "horizon < 2"),
        ("!expr \"list(target = 'pox beds', horizon = 1:2)\"", "horizon > 0"),
        (
            "!expr \"list(location = c('02', 'US'), target = 'pox beds', horizon = 0L)\"",
            "location != '01' & horizon == 0",
        ),
        ("[{target: pox beds, location: '01'}, {horizon: 2}]", "location == '01' | horizon == 2"),
        ('!expr "list(list(horizon = 0), list(horizon = 2L))"', "horizon != 1"),
    ],
)
def test_a_bound_applies_where_every_task_id_of_a_target_matches(targets, held, hub):
    free, path = enter(hub, target="pox beds")
    add_validations(hub, CAP % targets)
    above = free.eval(f"({held}) & value > 20 & output_type == 'quantile'").astype(bool)
    assert above.any() and check(hub, path)["rows"].item() == tuple(free.index[above] + 2)
    assert enter(hub, target="pox beds")[0]["value"].tolist() == free["value"].mask(above, 20).tolist()


def test_targets_that_cannot_be_read_are_named(hub):
    add_validations(hub, CAP % "!expr 'readRDS(\"targets.rds\")'")
    with pytest.raises(UserError, match="needs task ids and their values"):
        enter(hub)
