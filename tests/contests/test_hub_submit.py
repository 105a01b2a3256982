import json
import shutil
from contextlib import nullcontext

import hubdata
import numpy as np
import pandas as pd
import pytest
import yaml

from pipeline import UserError, check, init, leaderboard, submit
from pipeline.contests.hub.config import HubConfig
from pipeline.contests.hub.derived import rate_changes

ROUND = "2024-04-10"
OURS = f"model-output/weekahead-baseline/{ROUND}-weekahead-baseline.csv"
TEAM = {"team_abbr": "Lab", "model_abbr": "one", "license": "CC0-1.0"}


def enter(hub, round=ROUND, **options):
    return submit(hub, hub.parent / "out", round, **{"model": "baseline", "replace": True} | options)


def reconfigure(hub, name, change):
    path = hub / "hub-config" / name
    change(config := json.loads(path.read_text()))
    path.write_text(json.dumps(config))


def test_everything_comes_from_the_hubs_config(hub, caplog):
    rows = enter(hub, samples=True)
    (path,) = hub.parent.glob("out/model-output/*/*")
    assert path.name == f"{ROUND}-weekahead-baseline.csv"
    assert check(hub, path).empty
    assert rows.groupby(["target", "output_type"]).size().to_dict() == {
        ("pox beds", "quantile"): 3 * 3 * 5,
        ("pox beds", "sample"): 3 * 3 * 40,
        ("pox peak", "quantile"): 3 * 5,
        ("pox share", "quantile"): 3 * 2 * 3,
        ("pox trend", "pmf"): 3 * 2 * 5,
    }
    assert (rows.loc[rows["target"] == "pox beds", "value"] % 1 == 0).all()
    assert rows.loc[rows["target"] == "pox share", "value"].between(0.005, 0.05).all()
    for notice in (
        "newer data than round 2024-04-10 may see",
        "passed on 2024-04-09",
        "lacks team_abbr, model_abbr, license",
    ):
        assert notice in caplog.text


def test_the_default_round_follows_the_newest_data(hub):
    assert set(enter(hub, None)["origin_date"].astype(str)) == {"2024-05-22"}


def test_a_day_with_no_round_names_the_nearest(hub):
    with pytest.raises(UserError, match="Nearest rounds: 2024-04-10 and 2024-04-17"):
        enter(hub, "2024-04-11")


def test_parquet_target_data_and_a_parquet_only_hub(hub):
    from_csv, path = enter(hub), hub / "target-data" / "time-series.csv"
    data = pd.read_csv(path, dtype={"location": str}, parse_dates=["as_of", "target_date"])
    data.rename(columns={"target_date": "date"}).assign(rate=1.5).to_parquet(path.with_suffix(".parquet"))
    path.unlink()
    reconfigure(hub, "admin.json", lambda admin: admin.update(file_format=["parquet"]))
    pd.testing.assert_frame_equal(submit(hub, hub.parent / "other", ROUND, model="baseline"), from_csv)
    assert check(hub, (hub.parent / "other" / OURS).with_suffix(".parquet")).empty


def test_the_newest_release_alone_is_enough(hub):
    data = pd.read_csv(path := hub / "target-data" / "time-series.csv", dtype=str)
    data = data.query("as_of == '2024-04-07' and target == 'pox beds'").drop(columns=["as_of", "target"])
    expected = enter(hub).query("target == 'pox beds' and output_type_id == '0.5'")["value"].tolist()
    data.rename(columns={"observation": "value"}).assign(weekly_rate=1).to_csv(
        path.with_name("target-hospital-admissions.csv")
    )
    path.unlink()
    assert enter(hub, None).query("target == 'pox beds' and output_type_id == '0.5'")["value"].tolist() == expected


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data.query("as_of != '2024-04-07'"),
        lambda data: data.assign(
            observation=data["observation"].mask(data.eval("location == '01' and target_date > '2024-03-25'"))
        ),
        lambda data: data.query("target_date >= '2024-03-27'"),
    ],
    ids=["missed release", "missing values", "two weeks of history"],
)
def test_thin_data_still_gives_a_whole_submission(change, hub, rewrite):
    def medians(model):
        rows = enter(hub, model=model, target="pox beds").query("output_type_id == '0.5'")
        return rows.set_index(["location", "target_date"])["value"]

    full = medians("baseline")
    rewrite(hub / "target-data" / "time-series.csv", change)
    thin = medians("ensemble")
    assert thin.index.equals(full.index)
    assert (thin / full).between(0.5, 2).all()


def test_data_on_another_weekday_is_refused(hub, rewrite):
    def earlier(data):
        return data.assign(target_date=pd.to_datetime(data["target_date"]) - pd.Timedelta(days=1))

    rewrite(hub / "target-data" / "time-series.csv", earlier)
    with pytest.raises(UserError, match="the target data has other dates"):
        enter(hub)


def test_a_required_past_week_is_its_nowcast(hub, model_tasks):
    with model_tasks() as (beds, *_):
        beds["task_ids"]["horizon"] = {"required": [-1, 0], "optional": None}
    data = pd.read_csv(hub / "target-data" / "time-series.csv", dtype={"location": str})
    final = data.query("as_of == '2024-05-19' and target_date == '2024-04-03' and target == 'pox beds'")
    medians = enter(hub).query("horizon == -1 and output_type_id == '0.5'")["value"]
    np.testing.assert_allclose(medians, final["observation"], rtol=0.02)  # the round saw them a tenth short


def test_samples_are_paths_that_agree_with_the_quantiles(hub):
    everywhere = enter(hub, samples=True).query("target == 'pox beds'")
    rows = everywhere.query("location == '02'")
    paths, quantiles = (
        rows[rows["output_type"] == kind].pivot(index="output_type_id", columns="horizon", values="value")
        for kind in ("sample", "quantile")
    )
    np.testing.assert_allclose(paths.quantile([0.25, 0.5, 0.75]), quantiles.loc[["0.25", "0.5", "0.75"]], rtol=0.03)
    samples = everywhere.query("output_type == 'sample'")
    ranks = (
        samples.pivot(index=["location", "output_type_id"], columns="horizon", values="value").groupby(level=0).rank()
    )
    # Over all locations, independent draws would lie over three standard errors below this.
    assert ranks[1].corr(ranks[2]) > 3.5 / np.sqrt(len(ranks))


@pytest.mark.parametrize(
    ("population", "horizon", "stable", "large"), [(5e6, 0, 15, 85), (5e6, 3, 50, 250), (7e5, 0, 10, 12)]
)
def test_the_limits_of_rate_changes(population, horizon, stable, large):
    changes = np.array([-large, 1 - large, -stable, 1 - stable, stable - 1, stable, large - 1, large])
    paths = np.array([[1000 + 0 * changes, *[1000 + changes] * 4]])
    assert rate_changes(paths, np.array([population]))[0, horizon].tolist() == [0, 1, 1, 2, 2, 3, 3, 4]


def test_a_submissions_rate_changes_agree_with_its_quantiles(hub, rewrite):
    def never_revised(data):
        data = data.query("as_of == '2024-04-07'")
        return data.assign(observation=data["target_date"].rank(method="dense").mod(2) * 30 + 400)

    rewrite(hub / "target-data" / "time-series.csv", never_revised)
    rows = enter(hub).query("location == '02' and horizon == 1").set_index("output_type_id")
    quantiles, chances = (rows.loc[rows["target"] == name, "value"] for name in ("pox beds", "pox trend"))
    # Two million people at horizon 1: stable under 10 admissions, large from 60.
    edges = 400 + np.array([-59.5, -9.5, 9.5, 59.5])
    for edge, below in zip(edges, chances.cumsum()[:4], strict=True):
        assert all((value < edge) == (float(level) < below) for level, value in quantiles.items())


@pytest.fixture
def with_peak_week(model_tasks):
    with model_tasks() as tasks:
        tasks.append(json.loads(json.dumps(tasks[3]).replace("pox peak", "pox peak week")))
        weeks = pd.date_range("2024-01-03", "2024-05-15", freq="7D").astype(str).tolist()
        tasks[-1]["output_type"] = {"pmf": tasks[2]["output_type"]["pmf"] | {"output_type_id": {"required": weeks}}}


def test_a_peak_that_has_passed_is_found_and_scored(hub, rewrite, with_peak_week):
    def with_a_wave(data):
        weeks = (pd.to_datetime(data["target_date"]) - pd.Timestamp("2024-02-07")).dt.days / 7
        return data.assign(observation=(20 + 980 * np.exp(-(weeks**2) / 4)).round())

    rewrite(hub / "target-data" / "time-series.csv", with_a_wave)
    rows = enter(hub).query("location == '02'").set_index(["target", "output_type_id"])["value"].sort_index()
    assert rows["pox peak", "0.5"].item() == pytest.approx(1000, rel=0.01)
    assert rows["pox peak week", "2024-02-07"].item() > 0.85
    board = leaderboard(hub, hub.parent / "out" / OURS, target=["pox peak", "pox peak week"]).query("ours")
    assert list(board["target"]) == ["pox peak", "pox peak week"]
    assert board["wis"].iloc[0] < 20
    assert board["rps"].iloc[1] < 0.3  # even chances score about 2.7


def test_a_peak_still_to_come_is_above_every_weeks_forecast(hub, rewrite, with_peak_week):
    def rising(data):
        return data.assign(observation=(100 * 1.1 ** (pd.to_datetime(data["target_date"]).dt.day_of_year / 7)).round())

    rewrite(hub / "target-data" / "time-series.csv", rising)
    rows = enter(hub).query("location == '02'")
    medians = rows.query("output_type_id == '0.5'").groupby("target")["value"].max()
    assert medians["pox peak"] > medians["pox beds"]
    assert rows.query("target == 'pox peak week' and output_type_id < '2024-03-20'")["value"].sum() < 0.01


def test_each_target_that_is_left_out_has_its_own_reason(hub, rewrite, with_peak_week, caplog):
    rewrite(hub / "target-data" / "time-series.csv", lambda data: data.query("target == 'pox beds'"))
    (hub / "auxiliary-data" / "locations.csv").unlink()
    (path := hub / "hub-config" / "tasks.json").write_text(path.read_text().replace("pox peak week", "pox onset"))
    enter(hub)
    assert [message for message in caplog.messages if message.startswith("Left out")] == [
        "Left out 'pox share': no recent data.",
        "Left out 'pox trend': no populations.",
        "Left out 'pox onset': weekahead does not forecast this kind of target.",
    ]


def test_a_moved_cutoff_lets_a_round_see_a_late_release(hub, rewrite, caplog):
    on_time = enter(hub)
    rewrite(hub / "target-data" / "time-series.csv", lambda data: data.replace({"as_of": {"2024-04-07": "2024-04-12"}}))
    late = enter(hub)
    assert "give `cutoff`" in caplog.text
    assert not late.equals(on_time)
    pd.testing.assert_frame_equal(enter(hub, cutoff="2024-04-11"), late)
    pd.testing.assert_frame_equal(enter(hub, cutoff="2024-04-12"), on_time)
    with pytest.raises(UserError, match="a week at most"):
        enter(hub, cutoff="2024-05-01")


@pytest.mark.parametrize(
    ("today", "released", "options", "code"),
    [
        ("2024-04-08", "2024-04-07", {}, 0),
        ("2024-04-08", "2024-03-31", {}, 3),
        ("2024-04-08", "2024-01-14", {}, 3),
        ("2024-04-10", "2024-04-07", {}, 4),
        ("2024-04-10", "2024-04-07", {"cutoff": "2024-04-10"}, 0),
        ("2024-04-15", "2024-04-14", {"round": ROUND}, 4),
        ("2024-08-01", "2024-05-19", {}, 4),
    ],
)
def test_a_live_submissions_exit_codes(today, released, options, code, hub, rewrite, monkeypatch):
    monkeypatch.setattr(HubConfig, "today", pd.Timestamp(today))
    rewrite(hub / "target-data" / "time-series.csv", lambda data: data[data["as_of"] <= released])
    with pytest.raises(UserError, check=lambda error: error.exit_code == code) if code else nullcontext():
        submit(hub, hub, live=True, model="baseline", **options)
    assert (hub / OURS).exists() == (code == 0)


def test_a_backfill_of_years_does_not_move_the_round(hub, rewrite):
    def backfilled(data):
        weeks = pd.date_range(end="2023-12-27", periods=300, freq="7D").astype(str)
        old = data.query("target == 'pox share'").tail(3).drop(columns="target_date")
        return pd.concat([data, old.merge(pd.DataFrame({"target_date": weeks}), how="cross")])

    rewrite(hub / "target-data" / "time-series.csv", backfilled)
    assert set(enter(hub, None, target="pox beds")["origin_date"].astype(str)) == {"2024-05-22"}


def test_live_enters_the_targets_that_are_out_and_names_the_rest(hub, rewrite, model_tasks, monkeypatch, caplog):
    def shares_a_week_later(data):
        days = pd.to_datetime(data["as_of"]) + data["target"].eq("pox share").astype(int) * pd.Timedelta(weeks=1)
        return data.assign(as_of=days)[days <= "2024-04-07"]

    monkeypatch.setattr(HubConfig, "today", pd.Timestamp("2024-04-08"))
    rewrite(path := hub / "target-data" / "time-series.csv", shares_a_week_later)
    assert "pox share" in set(enter(hub, live=True)["target"])
    rewrite(path, lambda data: data.query("target == 'pox share' or as_of < '2024-04-07'"))
    assert set(enter(hub, live=True)["target"]) == {"pox share"}
    for target in ("pox beds", "pox trend", "pox peak"):
        assert f"Left out '{target}': its data is not out yet" in caplog.text
    with model_tasks() as tasks:
        tasks[0]["task_ids"]["target"] = {"required": ["pox beds"], "optional": None}
    with pytest.raises(UserError, match="'pox beds' for 2024-04-03 is not out yet"):
        enter(hub, live=True)


def test_team_details_give_metadata_and_a_file_that_passes_inside_the_clone(hub, tmp_path):
    text = init(hub)
    assert "Required. Terms of use. One of: CC0-1.0." in text
    for key, value in TEAM.items():
        text = text.replace(f'# {key} = ""', f'{key} = "{value}"')
    (tmp_path / "team.toml").write_text(text)
    for _ in range(2):
        submit(hub, hub, ROUND, config=tmp_path / "team.toml", model="baseline")
    assert yaml.safe_load((hub / "model-metadata" / "Lab-one.yml").read_text()) == TEAM
    assert check(hub, hub / "model-output" / "Lab-one" / f"{ROUND}-Lab-one.csv").empty


@pytest.mark.parametrize(
    ("team", "message"),
    [
        (TEAM | {"license": "mine"}, "does not fit the hub's schema"),
        ({"team_abr": "Lab"}, "Did you mean 'team_abbr'"),
        (TEAM | {"team_abbr": "../../Lab"}, "only letters, digits and underscores"),
        (TEAM | {"team_abbr": "Uni", "model_abbr": "model"}, "someone's entry"),
    ],
)
def test_bad_team_details_write_nothing(team, message, hub):
    before = {path: path.read_bytes() for path in hub.parent.rglob("*.*") if path.is_file()}
    with pytest.raises(UserError, match=message):
        submit(hub, hub, ROUND, team=team, model="baseline")
    assert {path: path.read_bytes() for path in hub.parent.rglob("*.*") if path.is_file()} == before


@pytest.mark.parametrize("team", [{"team_abr": "Lab"}, TEAM | {"license": "mine"}, TEAM | {"team_abbr": "a b"}])
def test_bad_team_details_are_refused_before_the_data_is_read(team, hub):
    shutil.rmtree(hub / "target-data")
    with pytest.raises(UserError, match=r"\[team\]"):
        submit(hub, hub, ROUND, team=team)


def test_a_link_in_the_clone_cannot_steer_the_write(hub, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (hub / OURS).parent.symlink_to(tmp_path / "elsewhere")
    with pytest.raises(UserError, match="leads outside"):
        submit(hub, hub, ROUND, model="baseline")
    assert not list((tmp_path / "elsewhere").iterdir())


def test_yaml_in_a_hub_is_never_executed(hub, tmp_path):
    code = f"!!python/object/apply:os.mkdir [{tmp_path / 'ran'}]"
    (hub / "hub-config" / "validations.yml").write_text(code)
    submit(hub, hub, ROUND, model="baseline")
    (hub / "model-metadata").mkdir()
    (hub / "model-metadata" / "weekahead-baseline.yml").write_text(code)
    assert "not valid YAML" in check(hub, hub / "model-metadata" / "weekahead-baseline.yml")["message"].item()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("name", "round"), [("flusight", "2025-01-11"), ("covid-hub", "2025-08-30")])
def test_hubdata_reads_our_submission_to_a_real_hub(name, round, shared, tmp_path):
    rows = submit(shared / name, tmp_path, round, model="baseline", samples=True)
    shutil.copytree(shared / name / "hub-config", tmp_path / "hub-config", copy_function=shutil.copyfile)
    read = hubdata.connect_hub(tmp_path).get_dataset().to_table().to_pandas()
    assert set(read["model_id"]) == {"weekahead-baseline"}
    assert {"US", "01"} < set(read["location"])
    assert read[rows.columns].astype({"horizon": "Int32"}).to_csv() == rows.to_csv()


def test_flusight_is_off_season(shared):
    with pytest.raises(UserError, match="Nearest rounds: 2025-05-31 and 2025-11-"):
        submit(shared / "flusight")


def test_a_closed_rounds_file_is_kept_unless_it_is_to_be_replaced(hub):
    enter(hub)
    record = (path := hub.parent / "out" / OURS).read_bytes()
    enter(hub, replace=False)  # the same forecast again loses nothing
    with pytest.raises(UserError, match="has closed"):
        enter(hub, samples=True, replace=False)
    assert path.read_bytes() == record
    enter(hub, samples=True, replace=True)
    assert path.read_bytes() != record
