"""Kills, full disks, clashes and damage: nothing is half written, and nothing earlier is lost."""

import inspect
import json
import resource
import signal
import subprocess
import sys
from contextlib import contextmanager
from functools import partial

import pandas as pd
import pytest

import features
import pipeline
from pipeline import (
    UserError,
    backtest,
    forecast,
    leaderboard,
    open_run,
    project_r,
    replay,
    submit,
    surges,
    write_simulated_contest,
)
from pipeline.storage.cache import cache_folder, source_files
from pipeline.storage.runs import locked_folder

KILLED_AT_A_RENAME = """
import itertools, os, signal, sys
from pipeline.cli import main

def kill(event, arguments, moment=int(sys.argv.pop(1)), renames=itertools.count()):
    if event == "os.rename" and not str(arguments[1]).endswith(".arrays") and next(renames) == moment:
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(kill)
main()
"""


@pytest.fixture
def contest(tmp_path):
    return write_simulated_contest(tmp_path / "contest", regions=2, days=50)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def places(command, folder):
    return {"out": folder / "s.csv", "run": folder / "run"} if command is submit else {"out": folder / "run"}


@contextmanager
def disk_full_after(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(("command", "moment"), [(submit, 2), (submit, 5), (backtest, 5), (replay, 3)])
def test_a_killed_run_leaves_whole_files_and_a_rerun_gives_the_same(command, moment, contest, tmp_path):
    command(contest, **places(command, tmp_path / "whole"), model="baseline", jobs=1)
    whole = contents(tmp_path / "whole")
    options = [f"--{name}={path}" for name, path in places(command, tmp_path / "killed").items()]
    arguments = [str(moment), command.__name__, contest, *options, "--model=baseline", "--jobs=1"]
    assert subprocess.run([sys.executable, "-c", KILLED_AT_A_RENAME, *arguments]).returncode == -signal.SIGKILL
    left = contents(tmp_path / "killed")
    assert len(left) < len(whole)
    assert all(content == whole[name] for name, content in left.items() if not name.endswith(".round"))
    with pytest.raises(UserError, match="not a finished run"):
        open_run(tmp_path / "killed" / "run")
    command(contest, **places(command, tmp_path / "killed"), model="baseline", jobs=1)
    assert contents(tmp_path / "killed").keys() == whole.keys()
    assert all(
        whole[name] == content for name, content in contents(tmp_path / "killed").items() if "rounds" not in name
    )
    assert not list(tmp_path.rglob("*.part"))


@pytest.mark.parametrize("command", [submit, backtest, replay])
def test_a_full_disk_keeps_the_earlier_results(command, contest, tmp_path):
    run = partial(command, contest, **places(command, tmp_path / "out"), model="baseline", jobs=1)
    run()
    before = contents(tmp_path / "out")
    with disk_full_after(4000), pytest.raises(UserError, match="could not be written"):
        run(kind="new")
    assert contents(tmp_path / "out") == before
    assert not list(tmp_path.rglob("*.part"))


def test_a_second_run_cannot_enter_a_folder_in_use(contest, tmp_path):
    with locked_folder(tmp_path / "run"), pytest.raises(UserError, match="in use by another run"):
        backtest(contest, out=tmp_path / "run", model="baseline")
    assert not contents(tmp_path / "run")


@pytest.mark.parametrize(
    "name", ["train.csv", "sample_submission.csv", "truth.csv", "entries/rival.csv", "../link.csv"]
)
def test_no_output_replaces_a_contests_file(name, contest, outbreak):
    (contest / "entries").mkdir()
    (contest / "entries" / "rival.csv").write_bytes((contest / "truth.csv").read_bytes())
    (contest.parent / "link.csv").symlink_to(contest / "train.csv")
    before, out = contents(contest), contest / name
    for write in (
        lambda: submit(contest, out),
        lambda: leaderboard(contest, out=out),
        lambda: forecast(outbreak, 1, out=out),
    ):
        with pytest.raises(UserError, match="would be lost"):
            write()
    assert contents(contest) == before


def test_no_output_replaces_counts_or_covariates(outbreak, tmp_path):
    counts, beds = tmp_path / "observations.parquet", tmp_path / "beds.csv"
    outbreak.to_parquet(counts)
    beds.write_text("region,beds\nRegion 01,5")
    for places in ({"out": counts}, {"out": beds}, {"run": tmp_path}):
        with pytest.raises(UserError, match="would be lost"):
            forecast(counts, 1, covariates=beds, **places)


def test_a_damaged_or_unwritable_cache_changes_nothing(outbreak, monkeypatch, tmp_path):
    first = forecast(outbreak, 2, model="baseline", target="cases")
    kept = contents(cache_folder())
    assert kept
    for name, content in kept.items():
        (cache_folder() / name).write_bytes(content[:200] + bytes(len(content) - 200))
    pd.testing.assert_frame_equal(forecast(outbreak, 2, model="baseline", target="cases"), first)
    assert all(any(content[200:]) for content in contents(cache_folder()).values())
    (tmp_path / "file").touch()
    monkeypatch.setenv("WEEKAHEAD_CACHE", str(tmp_path / "file"))
    pd.testing.assert_frame_equal(forecast(outbreak, 2, model="baseline", target="cases"), first)


def test_names_in_a_file_steer_no_write(outbreak, tmp_path):
    counts = outbreak.replace("Region 01", "../../region").rename(columns={"cases": "../../target"})
    backtest(counts, 7, "2021-03-14", "2021-03-14", out=tmp_path / "a" / "b" / "run", model="baseline")
    assert all(name.startswith("a/b/run/") for name in contents(tmp_path))


def test_a_run_folder_is_checked_and_never_unpickled(contest, tmp_path):
    replay(contest, out=(run := tmp_path / "run"), model="baseline")
    record = json.loads((run / "run.json").read_text())
    assert str(contest / "train.csv") in record["inputs"]
    open_run(run).tables["scores"].to_pickle(run / "scores.parquet")
    with pytest.raises(UserError, match=r"scores.parquet is missing or has changed"):
        open_run(run)
    (run / "run.json").write_text(json.dumps(record | {"format": 2}))
    with pytest.raises(UserError, match="has format 2"):
        open_run(run)


@pytest.mark.parametrize("name", ["run.json", "standings.csv"])
def test_a_users_files_are_never_taken_for_a_run(name, contest, tmp_path):
    (folder := tmp_path / "mine").mkdir()
    (folder / "run.json").write_text('{"format": 1, "tables": {}}')
    (folder / "report.html").write_text("my page")
    (folder / name).write_text("my own")
    before = contents(folder)
    backtest(contest, out=folder, model="baseline", jobs=1)
    assert set(before.values()) <= set(contents(folder).values())


@pytest.mark.parametrize(("command", "name"), [(surges, "surges.csv"), (project_r, "projection.csv")])
def test_other_commands_keep_a_users_file_of_the_same_name(command, name, outbreak, tmp_path):
    (tmp_path / name).write_text("my own")
    command(outbreak[outbreak["region"] == "Region 01"], out=tmp_path, target="cases")
    assert (tmp_path / name.replace(".", ".kept-1.")).read_text() == "my own"


def test_a_forecast_table_in_csv_holds_no_formula(outbreak, tmp_path):
    counts = outbreak.replace("Region 01", "=1+1")
    assert "=1+1" in set(forecast(counts, 1, model="baseline", out=tmp_path / "f.csv")["region"])
    assert "'=1+1" in set(pd.read_csv(tmp_path / "f.csv")["region"])


def test_an_edit_to_any_model_or_feature_would_outdate_the_cache():
    assert {inspect.getfile(code) for code in (pipeline.Ensemble, features.Signals)} <= set(map(str, source_files()))
