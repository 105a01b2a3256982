"""Fetching boards, from small local repositories that git takes for the public ones."""

import os
import socket
import subprocess
import sys
from dataclasses import replace
from functools import partial
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

from pipeline import UserError, fetch, leaderboard
from pipeline.boards import RECIPES, build_board, hubs, tables, templates
from pipeline.boards.archives import Archive
from pipeline.boards.git import HOST, Git, Source
from pipeline.boards.jhu import SERIES


@pytest.fixture
def publish(local_git, tmp_path):
    """Commits files to a repository under the address of a public one."""

    def commit(files, repository="some/data", time="2020-01-01T00:00:00Z"):
        for name, content in files.items():
            (path := tmp_path / "host" / repository / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        for arguments in ("init", "add .", "commit -m data", "rev-parse HEAD"):
            command = ["git", "-C", tmp_path / "host" / repository, *arguments.split()]
            said = subprocess.run(command, env=os.environ | {"GIT_COMMITTER_DATE": time}, capture_output=True)
        return Source(repository, said.stdout.decode().strip(), "Some counts")

    return commit


def copying(source):
    return lambda git: git.files(source, r".*\.csv")


def wide(keys, rows, days):
    return "\n".join(",".join(map(str, row)) for row in [(*keys, *days), *rows])


def test_only_the_pinned_files_are_downloaded(publish, tmp_path):
    many = {f"días/{number} a.csv": f"{number}\r\n\n".encode() for number in range(120)} | {"empty.csv": b""}
    source = publish(many | {"large.bin": "not needed"})
    publish({"empty.csv": "later"})
    git = Git(tmp_path / "clones", 60)
    assert dict(git.files(source, r".*\.csv")) == many
    assert git.run(source, "rev-list", "--objects", "--missing=print", source.commit).count(b"?") == 1


def test_a_kaggle_board_has_its_truth_and_places_an_entry(publish, tmp_path, monkeypatch):
    places = ["Ohio,US", ",Peru"]
    train = [f"0,{place},2020-04-{day:02},{day},0" for place in places for day in range(1, 11)]
    asked = enumerate((f"{place},2020-04-{day}" for place in places for day in (10, 11)), 1)
    with ZipFile(tmp_path / "week.zip", "w") as archive:
        archive.writestr(
            "train.csv", "\n".join(["Id,Province_State,Country_Region,Date,ConfirmedCases,Fatalities", *train])
        )
        archive.writestr("test.csv", wide(["ForecastId,Province_State,Country_Region,Date"], asked, []))
        archive.writestr("submission.csv", "ForecastId,ConfirmedCases,Fatalities\n1,1,1\n2,99,3\n3,1,1\n4,30,2\n")
    keys, days = ["Province/State", "Country/Region"], ["4/10/20", "4/11/20"]
    source = publish(
        {
            "week.zip": (tmp_path / "week.zip").read_bytes(),
            "mledojo/competitions/covid19-global-forecasting-week-4/info/private_leaderboard.csv": "score\n0.3\n0.5\n",
            f"{SERIES}/time_series_covid19_confirmed_global.csv": wide(keys, [("", "Peru", 10, 30)], days),
            f"{SERIES}/time_series_covid19_deaths_global.csv": wide(keys, [("", "Peru", 0, 2)], days),
            "csse_covid_19_data/csse_covid_19_daily_reports/04-11-2020.csv": (
                "Province_State,Country_Region,Confirmed,Deaths\nOhio,US,90,1\nOhio,US,9,2\n"
            ),
        }
    )
    monkeypatch.setattr(templates, "FINAL_SCORES", source)
    monkeypatch.setitem(RECIPES, "kaggle-week-4", templates.Kaggle(4, source, "week.zip", source, "2020-04-11"))
    board = fetch("kaggle-week-4", tmp_path / "boards" / "week 4")
    assert pd.read_csv(board / "truth.csv").iloc[:, [0, 4, 5]].to_numpy().tolist() == [[2, 99, 3], [4, 30, 2]]
    assert f"Some counts: {HOST}some/data/tree/{source.commit}" in (board / "SOURCES.md").read_text()
    (entry := tmp_path / "exact.csv").write_bytes((board / "submission.csv").read_bytes())
    assert leaderboard(board, entry).set_index("model").loc["exact", ["place", "rmsle"]].tolist() == [1, 0]


def test_a_2020_board_sees_what_was_out_by_monday_evening(publish, tmp_path, monkeypatch):
    def counts(saturday, time):
        text = wide(["FIPS"], [(1001.0, saturday, 70), (80001.0, 5, 5), ("", 5, 5)], ["7/4/20", "7/5/20"])
        files = {f"{SERIES}/time_series_covid19_{name}_US.csv": text for name in ("confirmed", "deaths")}
        return publish(files, "grwlf/COVID-19_plus_Russia", time)

    counts(50, "2020-07-06T17:00:00Z")
    monkeypatch.setattr(tables, "JHU_HISTORY", counts(60, "2020-07-06T19:00:00Z"))
    teams = ",actual_cases,Flat,Team,Absent,error-Flat,beat_baseline-Team\n01001,1,20,35,,-10,True\nUS,1,1,1,1,1,True\n"
    source = publish({"2020-07-06_2020-07-11.csv": teams, "data/reference.csv": "FIPS,Population\n1001,900\n,5\n"})
    for name in ("EVALUATIONS", "POPULATIONS"):
        monkeypatch.setattr(tables, name, source)
    recipe = tables.Covid2020("counties", "cases", "Flat", "2020-07-06", "2020-07-06", "{origin}_{date}.csv")
    files = dict(recipe(Git(tmp_path / "clones", 60)))
    saturday = files["observations.parquet"].query("date < '2020-07-05'").astype({"as_of": str})
    assert saturday[["as_of", "cases"]].to_numpy().tolist() == [["2020-07-06", 50], ["2020-10-14", 60]]
    assert files["entries.parquet"].set_index("model")["value"].to_dict() == {"Flat": 70, "Team": 85}
    assert files["truth.parquet"][["region", "value"]].to_numpy().tolist() == [["01001", 80]]
    assert files["regions.csv"].to_numpy().tolist() == [["01001", 900]]


def test_a_hub_is_cut_to_its_rounds_and_a_release_is_a_new_week(publish, tmp_path, monkeypatch):
    header, entry = "date,location,value\n", "model-output/a-b/{}-a-b.csv".format
    publish({"hub-config/tasks.json": "{}", entry("2024-01-13"): "kept", entry("2024-01-20"): "later", "a.R": ""})
    for time, rows in {
        "2024-01-10T18:00:00Z": "2024-01-06,01,1",
        "2024-01-11T02:00:00Z": "2024-01-06,01,2",  # still Wednesday in the US
        "2024-01-12T18:00:00Z": "2024-01-06,01,3",
        "2024-01-17T18:00:00Z": "2024-01-06,01,4\n2024-01-13,01,5",
    }.items():
        source = publish({"admissions.csv": header + rows}, time=time)
    monkeypatch.setattr(hubs, "FLUSIGHT_FILES", {"flu": "admissions.csv"})
    files = dict(
        hubs.Hub(source, "2024-01-06", "2024-01-13", extras=(partial(hubs.flusight_releases, source=source),))(
            Git(tmp_path / "c", 60)
        )
    )
    series = files.pop("target-data/time-series.parquet").astype({"as_of": str})
    assert series.groupby("as_of")["observation"].agg(list).to_dict() == {"2024-01-10": [2], "2024-01-17": [4, 5]}
    assert set(files) == {"hub-config/tasks.json", entry("2024-01-13")}


def test_the_baselines_see_nothing_after_their_origin():
    weeks = pd.date_range("2020-01-04", periods=160, freq="7D", name="date")
    origin = weeks[103] + pd.Timedelta(days=1)
    counts = np.where(weeks < origin, 100 + 10 * (np.arange(160) % 2), 9999)
    rows = pd.DataFrame({"date": weeks, "region": "A", "new_cases": counts})
    files = dict(Archive(lambda git: rows, str(origin), str(origin), "7D")(None))
    assert files["truth.parquet"]["value"].tolist() == [9999] * 4
    flat = files["entries.parquet"].pivot(index="quantile", columns="date", values="value")
    assert flat.loc[[0.01, 0.5, 0.99]].to_numpy().tolist() == [[100, 90, 80, 70], [110] * 4, [120, 130, 140, 150]]
    cell = pd.DataFrame({"origin": [origin], "region": "A", "target": "new_cases", "date": weeks[-1]})
    seasonal = tables.seasonal_baseline(cell, rows.set_index(["region", "date"])["new_cases"])
    assert seasonal["value"].agg(["min", "max"]).tolist() == [100, 110]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"repository": "some/other"}, "Could not fetch"),
        ({"commit": "1" * 40}, "Could not fetch"),
        ({}, "no file like"),
    ],
)
def test_a_failure_leaves_nothing(change, message, publish, tmp_path):
    source = publish({"a.csv": "1"})

    def recipe(git):
        yield from copying(source)(git)
        yield from git.files(replace(source, **change), "b.csv")

    with pytest.raises(UserError, match=message):
        build_board(recipe, tmp_path / "boards" / "board", 60)
    assert not list((tmp_path / "boards").iterdir())


def test_a_silent_server_is_given_up_on(publish, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "http")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as server:
        (tmp_path / "gitconfig").write_text(
            f'[url "http://127.0.0.1:{server.getsockname()[1]}/"]\ninsteadOf = {HOST}\n'
        )
        with pytest.raises(UserError, match=r"took over 0\.3 seconds"):
            fetch("kaggle-week-2", tmp_path / "board", timeout=0.3)


def test_a_killed_fetch_leaves_no_board_and_the_next_one_clears_up(publish, tmp_path):
    out = tmp_path / "boards" / "board"
    script = (
        "import os, pathlib, sys; from pipeline.boards import build_board\n"
        "def recipe(git): yield 'a.csv', 'half'; os._exit(9)\n"
        "build_board(recipe, pathlib.Path(sys.argv[1]), 60)"
    )
    assert subprocess.run([sys.executable, "-c", script, out]).returncode == 9
    assert not out.exists()
    build_board(copying(publish({"a.csv": "whole"})), out, 60)
    assert list(out.parent.iterdir()) == [out]
    assert (out / "a.csv").read_text() == "whole"


def test_nothing_of_the_users_is_replaced(publish, tmp_path):
    source, out = publish({"a.csv": "theirs"}), tmp_path / "board"
    out.mkdir()

    def written_to_meanwhile(git):
        (out / "a.csv").write_text("mine")
        return copying(source)(git)

    for recipe, place in [(written_to_meanwhile, out), (copying(source), out), (copying(source), out / "a.csv")]:
        with pytest.raises(UserError, match=r"in use|not empty"):
            build_board(recipe, place, 60)
        assert (out / "a.csv").read_text() == "mine"


def test_mistakes_are_named(publish, tmp_path):
    with pytest.raises(UserError, match="Did you mean 'kaggle-week-4'"):
        fetch("kagle-week4", tmp_path / "board")
    with pytest.raises(UserError, match="fetched whole"):
        fetch("respicast", tmp_path / "board", target="flu")
    with pytest.raises(UserError, match="Name a new folder"):
        fetch("hubs/respicast")
