"""The command line, run as a user runs it."""

import subprocess
import sys
from unittest.mock import Mock

import pandas as pd
import pytest

from pipeline import forecast, write_simulated_contest
from pipeline.cli import app
from pipeline.cli.arguments import SHARED_HELP


def test_help_loads_nothing_slow():
    imports = subprocess.run(
        [sys.executable, "-Ximporttime", "-m", "pipeline", "--help"], capture_output=True, text=True
    )
    assert "leaderboard" in imports.stdout
    loaded = {line.split("|")[-1].strip() for line in imports.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"numpy", "pandas", "pyarrow", "joblib"}


@pytest.mark.parametrize("name", app.commands)
def test_each_commands_help_is_for_keywords_that_its_function_has(name, cli):
    command = app.commands[name]
    own = {keyword for keyword, text in command.helps.items() if text != SHARED_HELP.get(keyword)}
    assert cli(name, "--help").returncode == 0
    assert own <= {parameter.name for parameter in command.params}
    assert {word for word in command.usage if word.startswith("--")} <= {one.opts[0] for one in command.params}


def test_forecast_is_the_python_call_with_results_on_stdout_and_no_library_warning(cli_process, outbreak, tmp_path):
    outbreak.to_csv(tmp_path / "counts.csv", index=False)
    done = cli_process("forecast", "counts.csv", "--horizon", 2, "--weekly", "--target", "cases", "--out", "f.parquet")
    assert done.stdout == "f.parquet: 276 rows, 2021-04-03 to 2021-04-10\n"
    (run,) = (tmp_path / "runs").iterdir()
    assert run.name in done.stderr
    assert "Warning" not in done.stderr
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "f.parquet"), forecast(outbreak, 2, weekly=True, target="cases")
    )


def test_the_default_loads_no_slow_library_that_it_has_no_use_for(cli_process, outbreak, tmp_path, monkeypatch):
    outbreak.to_csv(tmp_path / "counts.csv", index=False)
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done = cli_process("forecast", "counts.csv", "--horizon=1", "--target=cases", "--out=f.csv")
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "lightgbm.basic" in loaded
    assert not loaded & {"sklearn.utils", "scipy.stats", "catboost", "optuna", "matplotlib", "jsonschema"}


def test_check_exits_zero_only_for_an_acceptable_file(cli, tmp_path):
    contest = write_simulated_contest(tmp_path / "contest", regions=2, days=30)
    assert cli("check", contest, contest / "sample_submission.csv").returncode == 0
    pd.read_csv(contest / "truth.csv").assign(deaths=-1).to_csv(tmp_path / "s.csv", index=False)
    done = cli("check", contest, "s.csv")
    assert done.returncode == 1
    assert done.stdout.startswith("value: deaths cannot be negative (rows 2, 3,")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("forecast absent.csv --horizon 7 --out f.csv", "absent.csv: no such file."),
        ("forecast a.csv --horizon 7 --out f.csv --paths 0", "--paths: give 1 or more."),
        (
            "forecast a.csv --horizon 7 --out f.csv --jobs -1",
            "options: jobs = -1: Input should be greater than or equal to 1.",
        ),
        (
            "forecast a.csv --horizon 7 --out f.csv --kind beds=level --kind new",
            "options: kind = ['beds=level', 'new']: write 'new' as NAME=VALUE.",
        ),
        ("submit . --out s.csv --config .", ".: Is a directory."),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(arguments, message, cli, tmp_path):
    done = cli(*arguments.split())
    assert (done.returncode, done.stdout, done.stderr) == (1, "", f"Error: {message}\n")
    assert not list(tmp_path.iterdir())


def test_a_value_may_start_with_a_dash_and_may_not_be_left_out(cli, outbreak, tmp_path):
    outbreak.replace({"region": {"Region 01": "-1"}}).to_csv(tmp_path / "counts.csv", index=False)
    command = "forecast", "counts.csv", "--horizon=1", "--model=baseline", "--out=f.csv"
    done = cli(*command, "--as-of")
    assert done.returncode == 2 and "'--as-of' requires an argument" in done.stderr
    assert cli(*command, "--rename", "-1=North").returncode == 0
    assert "North" in set(pd.read_csv(tmp_path / "f.csv")["region"])


def test_too_few_days_of_r_names_the_commands_own_option(cli, outbreak, tmp_path):
    outbreak.to_csv(tmp_path / "counts.csv", index=False)
    assert "Error: Give --days: " in cli("project-r", "counts.csv", "--days", 0, "--out", "r").stderr


def test_an_interruption_exits_as_shells_expect_and_not_as_a_rejected_file(cli, monkeypatch):
    monkeypatch.setattr(app.commands["check"], "show", Mock(side_effect=KeyboardInterrupt))
    done = cli("check", "contest", "entry.csv")
    assert (done.returncode, done.stderr.strip()) == (130, "Error: interrupted.")


def test_a_users_own_features_module_is_named_in_one_line(cli_process, tmp_path):
    (tmp_path / "features.py").write_text("")
    done = cli_process("forecast", "counts.csv", "--horizon", 1, "--out", "f.csv")
    assert done.stderr == f"Error: {tmp_path / 'features.py'} hides weekahead's own `features` package. Rename it.\n"
