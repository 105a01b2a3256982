"""Kills, full disks, clashes and damage: nothing is half written, and nothing earlier is lost."""

import json
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from datetime import date
from functools import partial

import openpyxl
import pandas as pd
import psutil
import pytest

from pipeline import (
    UserError,
    backtest,
    forecast,
    leaderboard,
    load_settings,
    open_run,
    project_r,
    replay,
    submit,
    surges,
    write_simulated_contest,
)
from pipeline.cli import app
from pipeline.storage.fingerprint import code_fingerprint
from pipeline.storage.runs import locked_folder

KILLED_AT_A_RENAME = """
import itertools, os, signal, sys
from pipeline.cli import main

def kill(event, arguments, moment=int(sys.argv.pop(1)), renames=itertools.count()):
    if event == "os.rename" and next(renames) == moment:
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
def limited(what, size):
    before = resource.getrlimit(what)
    resource.setrlimit(what, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(what, before)


@pytest.mark.parametrize(("command", "moment"), [(submit, 2), (submit, 4), (backtest, 5), (replay, 3)])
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
    with limited(resource.RLIMIT_FSIZE, 4000), pytest.raises(UserError, match="could not be written"):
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


def test_a_damaged_round_is_forecast_again(contest, tmp_path, caplog):
    caplog.set_level("INFO", "weekahead")
    run = partial(backtest, contest, out=tmp_path / "run", model="baseline", jobs=1)
    first = run()
    flipped, *whole = sorted(tmp_path.glob("run/rounds/*.round"))
    flipped.write_bytes((content := flipped.read_bytes())[:200] + bytes([content[200] ^ 1]) + content[201:])
    pd.testing.assert_frame_equal(run(), first)
    assert caplog.text.count(f"Reused {len(whole)} finished round") == 1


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
    (run / "run.json").write_text(json.dumps(record | {"format": 3}))
    with pytest.raises(UserError, match="has format 3"):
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


@pytest.mark.parametrize("name", ["features/lags.py", "pipeline/models/base.py", "pipeline/models/pretrained.json.gz"])
def test_an_edit_to_a_feature_a_model_or_the_trees_changes_the_fingerprint(name, tmp_path):
    for copy in ("first", "same", "edited"):
        (tmp_path / copy / name).parent.mkdir(parents=True)
        (tmp_path / copy / name).write_text("edited" if copy == "edited" else "as shipped")
    first, same, edited = (code_fingerprint(tmp_path / copy) for copy in ("first", "same", "edited"))
    assert first == same != edited


def run_command(*arguments):
    app([*map(str, arguments), "--jobs=1"] if arguments[0] != "chart" else list(arguments), standalone_mode=False)


@pytest.fixture
def weeks(tmp_path, monkeypatch):
    """Writes a file of weekly counts at about some level, in the working folder."""
    monkeypatch.chdir(tmp_path)

    def write(level, regions=("North",)):
        dates = pd.date_range("2024-01-06", periods=30, freq="7D")
        rows = [(day, region, level + at % 3) for region in regions for at, day in enumerate(dates)]
        pd.DataFrame(rows, columns=["date", "region", "cases"]).to_csv("counts.csv", index=False)
        return ["counts.csv", "--horizon=2", "--model=baseline"]

    return write


def test_a_users_file_and_an_edited_workbook_at_out_are_kept(weeks, tmp_path, caplog):
    (tmp_path / "mine.csv").write_text("my own")
    for level in (10, 20):
        run_command("forecast", *weeks(level), "--out=mine.csv")
    run_command("forecast", *weeks(10), "--out=sent.xlsx")
    book = openpyxl.load_workbook("sent.xlsx")
    book["Forecast"]["A1"] = "Checked"
    book.save("sent.xlsx")
    run_command("forecast", *weeks(20), "--out=sent.xlsx")
    assert {path.name for path in tmp_path.glob("*.kept-*")} == {"mine.kept-1.csv", "sent.kept-1.xlsx"}
    assert (tmp_path / "mine.kept-1.csv").read_text() == "my own"
    assert openpyxl.load_workbook("sent.kept-1.xlsx")["Forecast"]["A1"].value == "Checked"
    assert "kept as mine.kept-1.csv" in caplog.text and "kept as sent.kept-1.xlsx" in caplog.text


def test_a_chart_is_of_the_run_that_wrote_the_workbook_as_it_stands(weeks, tmp_path):
    run_command("forecast", *weeks(1000), "--out=forecast.xlsx")
    shutil.copy("forecast.xlsx", "sent.xlsx")
    run_command("forecast", *weeks(10_000), "--out=forecast.xlsx", "--run=elsewhere")
    for name, median in (("forecast.xlsx", "10,00"), ("sent.xlsx", "1,00")):
        run_command("chart", name, "--out=chart.svg")
        assert f"a median of {median}" in (tmp_path / "chart.svg").read_text()


def test_a_tuned_config_keeps_its_paths_and_cutoffs(weeks, tmp_path):
    (tmp_path / "beds.csv").write_text("region,limit\nNorth,5")
    (tmp_path / "team.toml").write_text('exceeds = "beds.csv"\n[cutoff]\n2025-01-11 = 2025-01-09')
    search = ["--model=lightgbm", "--trials=1", "--splits=2", "--held-out=1", "--metric=male"]
    run_command("tune", *weeks(10)[:2], *search, "--config=team.toml", "--out=configs/tuned.toml")
    stored = load_settings("configs/tuned.toml")
    assert stored.exceeds.samefile("beds.csv") and stored.cutoff == {date(2025, 1, 11): date(2025, 1, 9)}


@pytest.mark.skipif(not psutil.LINUX, reason="other systems don't enforce these limits")
@pytest.mark.parametrize(("limit", "used"), [(resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data")])
def test_under_a_memory_cap_a_small_job_runs_and_too_many_paths_are_refused(limit, used, weeks, tmp_path):
    options = weeks(10, "ABCDEFGHIJ")
    with limited(limit, getattr(psutil.Process().memory_info(), used) + 1_500_000_000):
        run_command("forecast", *options, "--out=small.csv")
        with pytest.raises(UserError, match=r"paths needs about .* and [01]\.\d GB is free"):
            run_command("forecast", *options, "--horizon=100", "--totals", "--paths=50000", "--out=paths.parquet")
    assert (tmp_path / "small.csv").exists()


def test_an_option_that_a_message_suggests_can_be_pasted_into_a_shell(weeks, tmp_path):
    days = pd.date_range("2024-03-01", periods=28).repeat(3)
    statuses = ["Confirmed; doctor's $5 test", "Confirmed", "Discarded"]
    cases = pd.DataFrame({"onset": days, "Case status": statuses * 28})
    cases.assign(case_id=cases.index, age=40).drop(cases.index[2::6]).to_csv("cases.csv", index=False)
    options = ["forecast", "cases.csv", "--horizon=1", "--model=baseline", "--out=f.csv"]
    with pytest.raises(UserError) as caught:
        run_command(*options)
    suggested = " ".join(line for line in caught.value.message.splitlines() if line.startswith("    --where"))
    pasted = subprocess.run(["sh", "-c", f"printf '%s\\n' {suggested}"], capture_output=True, text=True, check=True)
    run_command(*options, "--count-rows", *pasted.stdout.splitlines())
    assert pd.read_csv("f.csv").query("quantile == 0.5")["value"].tolist() == pytest.approx([2], abs=0.1)


def test_an_id_that_is_a_signed_number_keeps_its_spelling_in_csv(weeks):
    run_command("forecast", *weeks(10, ["-99", "007", "=1+1"]), "--out=f.csv")
    assert set(pd.read_csv("f.csv", dtype=str)["region"]) == {"-99", "007", "'=1+1"}
