"""Releases that only a clone's git history has."""

import os
import subprocess
from functools import partial

import pandas as pd
import pytest

from pipeline import replay, submit
from pipeline.contests.hub.config import HubConfig
from pipeline.contests.hub.git_history import daily_versions, run_offline, with_contents


def git(folder, *arguments, when="2024-01-01T12:00Z"):
    env = os.environ | {"GIT_COMMITTER_DATE": when.replace("Z", ":00Z"), "GIT_CONFIG_GLOBAL": os.devnull}
    who = ["-c", "user.name=hub", "-c", "user.email=hub@example.org"]
    subprocess.run(["git", *who, *map(str, arguments)], cwd=folder, env=env, check=True, capture_output=True)


def commit(folder, when, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git(folder, "add", "--all")
    git(folder, "commit", "--message=Update", when=when)


def history(folder):
    run = partial(run_offline, folder)
    versions = with_contents(run, daily_versions(run, "data/é @1.csv", "America/New_York"))
    return [(str(version.day.date()), content.decode()) for version, content in versions]


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    folder, name = tmp_path_factory.mktemp("origin"), "data/é @1.csv"
    git(folder, "init", "--initial-branch=main")
    git(folder, "config", "uploadpack.allowFilter", "true")
    commit(folder, "2024-03-06T15:00Z", {name: "draft"})
    commit(folder, "2024-03-07T03:00Z", {name: "first\n\n"})
    git(folder, "switch", "--create", "update")
    commit(folder, "2024-03-11T15:00Z", {name: "second"})
    git(folder, "switch", "main")
    git(folder, "merge", "--no-ff", "--no-edit", "update", when="2024-03-13T15:00Z")
    commit(folder, "2024-03-20T15:00Z", {name: "third", "other.csv": "other"})
    return folder


def test_a_version_is_the_last_of_its_day_in_the_hubs_time_zone_and_dates_from_its_merge(origin):
    assert history(origin) == [("2024-03-06", "first\n\n"), ("2024-03-13", "second"), ("2024-03-20", "third")]


@pytest.mark.parametrize(
    ("option", "kept"), [("--depth=2", ["second", "third"]), ("--filter=blob:none", ["third"]), ("--filter=tree:0", [])]
)
def test_a_cut_down_clone_gives_what_it_holds_and_downloads_nothing(option, kept, origin, tmp_path):
    git(tmp_path, "clone", option, origin.as_uri(), ".")
    objects = sorted(tmp_path.glob(".git/objects/*/*"))
    assert [content for _, content in history(tmp_path)] == kept
    assert sorted(tmp_path.glob(".git/objects/*/*")) == objects


def test_there_is_no_history_below_a_repositorys_root_or_without_git(origin, monkeypatch):
    assert daily_versions(partial(run_offline, origin / "data"), "*.csv", None) == []
    monkeypatch.setenv("PATH", "")
    assert history(origin) == []


SERIES, WEEKLY_FILE = "target-data/time-series.csv", "target-data/admissions.csv"


def entry(hub, day, **options):
    return submit(hub, None, day, model="baseline", target="pox beds", **options)["value"].tolist()


def weekly_file(releases, day):
    """As FluSight keeps it: the newest release alone, with no word of its target."""
    rows = releases.query("as_of == @day and target == 'pox beds'")
    return rows[["target_date", "location", "observation"]].to_csv(index=False, header=["date", "location", "value"])


def test_a_weekly_file_that_is_ahead_of_the_time_series_is_the_newest_release(hub, monkeypatch):
    expected, releases = entry(hub, "2024-04-10"), pd.read_csv(hub / SERIES, dtype={"location": str})
    releases.query("as_of < '2024-04-07'").to_csv(hub / SERIES, index=False)
    (hub / WEEKLY_FILE).write_text(weekly_file(releases, "2024-04-07"))
    monkeypatch.setattr(HubConfig, "today", pd.Timestamp("2024-04-08"))
    assert entry(hub, None, live=True) == expected


def test_a_missing_release_is_named_until_the_git_history_supplies_it(hub, caplog):
    def replayed():
        caplog.clear()
        return replay(hub, "2024-04-03", "2024-04-17", model="baseline", target="pox beds").query("ours")["wis"].item()

    expected, releases = replayed(), pd.read_csv(hub / SERIES, dtype={"location": str})
    releases.query("as_of != '2024-04-07'").to_csv(hub / SERIES, index=False)
    assert replayed() != expected
    assert "release of 'pox beds' for 1 round, and so a forecast starts from older data: 2024-04-10." in caplog.text
    git(hub, "init")
    for day in ("2024-03-31", "2024-04-07", "2024-04-14", "2024-05-19"):
        commit(hub, f"{day}T15:00Z", {WEEKLY_FILE: weekly_file(releases, day)})
    assert replayed() == expected
    assert "release of 'pox beds'" not in caplog.text


def test_a_round_sees_no_version_that_was_committed_after_it(hub):
    expected, releases = entry(hub, "2024-04-10"), pd.read_csv(hub / SERIES, dtype={"location": str})
    (hub / SERIES).unlink()
    git(hub, "init")
    for day in releases["as_of"].unique()[:16]:
        commit(hub, f"{day}T15:00Z", {WEEKLY_FILE: weekly_file(releases, day)})
    assert entry(hub, "2024-04-10") == expected
