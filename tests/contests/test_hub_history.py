"""Releases that only a clone's git history has."""

import os
import subprocess

import pytest

from pipeline.contests.hub.git_history import daily_versions, with_contents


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
    versions = with_contents(folder, daily_versions(folder, "data/é @1.csv", "America/New_York"))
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
    assert daily_versions(origin / "data", "*.csv", None) == []
    monkeypatch.setenv("PATH", "")
    assert history(origin) == []
