"""The weekly workflow's own shell script, run on a made-up hub whose rounds close the day before their date."""

import io
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import NamedTemporaryFile

import pandas as pd
import pytest
import yaml

from pipeline import submit
from pipeline.contests.base import RoundClosed
from pipeline.contests.hub.calendar import DataNotOut

WORKFLOW = yaml.safe_load((Path(__file__).parents[2] / "docs" / "hub-workflow.yml").read_text())
STEPS = {step.get("id"): step for step in WORKFLOW["jobs"]["submit"]["steps"]}
SCRIPTS = {name: step.get("run") for name, step in STEPS.items()}
# As the installed command does, `submit` leaves the current folder off Python's path. The other commands are only
# noted, to be run in the tests' own process.
CLOCK_AND_GITHUB = """
date() { if [[ $1 == -d ]]; then command date "$@"; else echo "$TODAY"; fi; }
gh() { echo $PR; }
weekahead() { [[ $1 == submit ]] || { echo "$@" >> commands; return; }; "$PYTHON" -P -c "
import pandas, pipeline.cli, pipeline.contests.hub.config as hub
hub.HubConfig.today = pandas.Timestamp('$TODAY')
pipeline.cli.main()" "$@"; }
"""
needs_jq = pytest.mark.skipif(not shutil.which("jq"), reason="GitHub's runners have jq")


def git(folder, *arguments):
    command = ["git", "-C", folder, "-c", "user.name=a", "-c", "user.email=a@example.org", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def committed(hub):
    for arguments in ("init", "config uploadpack.allowFilter true", "add .", "commit -m hub"):
        git(hub, *arguments.split())
    return hub


def check_out(hub, clone):
    """As actions/checkout does with the workflow's list of folders."""
    folders = re.sub(
        r"\$\{\{ env\.(\w+) }}", lambda name: WORKFLOW["env"][name[1]], STEPS["hub"]["with"]["sparse-checkout"]
    )
    git(hub, "clone", "--sparse", "--depth=1", "--filter=blob:none", hub.as_uri(), clone)
    git(clone, "sparse-checkout", "set", *folders.split())


def run_step(name, folder, **given):
    with NamedTemporaryFile("r") as output:
        env = os.environ | WORKFLOW["env"] | {"GITHUB_OUTPUT": output.name, "PYTHON": sys.executable} | given
        command = ["bash", "-e", "-c", CLOCK_AND_GITHUB + SCRIPTS[name]]
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
        return done, dict(line.strip().split("=", 1) for line in output)


@needs_jq
@pytest.mark.parametrize(
    ("today", "given", "options", "message"),
    [
        ("2024-04-09", {}, "--round 2024-04-10", ""),
        ("2024-04-11", {}, "--round 2024-04-10 --cutoff 2024-04-11", ""),
        ("2024-04-11", {"PR": "7"}, "", "waiting to be merged"),
        ("2024-04-11", {"MODEL": "Uni-model", "ENSEMBLE": "Pox-baseline"}, "", "has our entry"),
        ("2024-04-11", {"ENSEMBLE": "Pox-baseline", "PR": "7"}, "", "::error::Round 2024-04-10 passed with no entry"),
        ("2024-04-13", {}, "", "::error::Round 2024-04-10 passed with no entry"),
        ("2024-05-11", {}, "--round 2024-05-08 --cutoff 2024-05-11", ""),
        ("2024-04-15", {"ROUND": "2024-04-10", "CUTOFF": "2024-04-16"}, "--round 2024-04-10 --cutoff 2024-04-16", ""),
        ("2024-08-01", {}, "", "no round this week"),
    ],
    ids=["on time", "late", "pending", "merged", "missed", "last day", "nobody entered", "by hand", "off season"],
)
def test_a_round_is_tried_until_it_really_closes(today, given, options, message, hub):
    check_out(committed(hub), hub.parent / "team" / "hub")
    done, outputs = run_step("round", hub.parent / "team", TODAY=today, **given)
    assert (outputs.get("options", ""), done.stderr) == (options, "")
    assert message in done.stdout
    assert done.returncode == ("::error::" in message)


def test_the_workflows_actions_are_at_their_current_major_versions():
    """GitHub withdraws the Node runtime of older ones. Raise these as the actions' own releases do."""
    used = {step["uses"] for step in WORKFLOW["jobs"]["submit"]["steps"] if "uses" in step}
    assert used == {"actions/checkout@v7", "actions/setup-python@v7", "actions/upload-artifact@v7"}


def test_the_workflow_branches_on_the_exit_codes_of_submit():
    assert f'{DataNotOut.exit_code}) echo "::notice::The data is not out' in SCRIPTS["submit"]
    assert f'{RoundClosed.exit_code}) echo "::notice::No round is open' in SCRIPTS["submit"]


@needs_jq
def test_a_hub_that_lists_no_rounds_is_left_to_submit(hub, model_tasks):
    with model_tasks() as tasks:
        for task in tasks:
            task["task_ids"]["origin_date"]["optional"] = None
    assert run_step("round", hub.parent, TODAY="2024-04-09")[1] == {"options": "--live"}


@needs_jq
def test_a_teams_own_model_reaches_its_fork_without_the_history_or_a_late_target(hub, own_code, rewrite, cli, tmp_path):
    """Every step but GitHub's own actions. The hub and the fork are local repositories."""
    team, hub = tmp_path, hub.rename(own_code / "upstream")  # `cli` runs in the first
    shutil.copytree(own_code, team, dirs_exist_ok=True, ignore=shutil.ignore_patterns(hub.name))
    (team / "team.toml").write_text(
        'model = "mine:Scaled"\n[team]\nteam_abbr = "ExampleLab"\nmodel_abbr = "weekahead"\nlicense = "CC0-1.0"\n'
    )
    late = "as_of < '2024-04-07' or (as_of == '2024-04-07' and target == 'pox beds')"
    rewrite(hub / "target-data" / "time-series.csv", lambda data: data.query(late))
    git(hub.parent, "clone", "--bare", committed(hub), fork := hub.parent / "YOUR-ACCOUNT" / "FluSight-forecast-hub")
    (config := hub.parent / "gitconfig").write_text(
        f'[url "{hub.parent.as_uri()}/"]\ninsteadOf = https://github.com/\n'
    )
    env = {"TODAY": "2024-04-09", "GIT_CONFIG_GLOBAL": str(config), "GIT_ALLOW_PROTOCOL": "file"}
    check_out(hub, team / "hub")
    assert not (team / "hub" / "model-output").exists()

    def commands_of(step, **given):
        (team / "commands").write_text("")
        assert not run_step(step, team, **env | given)[0].returncode
        return [cli(*line.split()) for line in (team / "commands").read_text().splitlines()]

    options = run_step("round", team, **env)[1]["options"]
    assert [done.returncode for done in commands_of("history", HISTORY="unknown")] == [1]
    assert STEPS["history"]["continue-on-error"]
    done, outputs = run_step("submit", team, OPTIONS=options, **env)
    assert outputs == {"written": "true"}, done.stdout
    assert "::warning::The history could not be downloaded" in done.stdout
    assert "::warning::Left out 'pox share': its data is not out yet" in done.stdout
    *checks, report = commands_of("check")
    assert [done.stdout.endswith(": accepted\n") for done in checks] == [True, True]
    assert not report.returncode and (team / "run" / "report.html").is_file()
    assert not run_step("push", team / "hub", **env)[0].returncode

    name = "2024-04-10-ExampleLab-weekahead"
    path = f"model-output/ExampleLab-weekahead/{name}.csv"
    changes = git(fork, "diff", "--name-status", "HEAD", name).split()
    assert changes == ["A", "model-metadata/ExampleLab-weekahead.yml", "A", path]
    medians = "target == 'pox beds' and output_type_id == '0.5'"
    ours = pd.read_csv(io.StringIO(git(fork, "show", f"{name}:{path}"))).query(medians)
    flat = submit(hub, round="2024-04-10", model="baseline").query(medians)
    assert ours["value"].tolist() == pytest.approx((3 * flat["value"]).tolist(), abs=2)
