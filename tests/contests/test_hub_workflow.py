"""The weekly workflow's own shell script, run on a made-up hub whose rounds close the day before their date."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from pipeline.contests.base import RoundClosed
from pipeline.contests.hub.calendar import DataNotOut

WORKFLOW = yaml.safe_load((Path(__file__).parents[2] / "docs" / "hub-workflow.yml").read_text())
SCRIPTS = {step.get("id"): step.get("run") for step in WORKFLOW["jobs"]["submit"]["steps"]}
CLOCK_AND_GITHUB = 'date() { if [[ $1 == -d ]]; then command date "$@"; else echo "$TODAY"; fi; }; gh() { echo $PR; }\n'


@pytest.mark.skipif(not shutil.which("jq"), reason="GitHub's runners have jq")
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
    (output := hub.parent / "output").touch()
    env = os.environ | WORKFLOW["env"] | {"TODAY": today, "GITHUB_OUTPUT": str(output)} | given
    command = ["bash", "-e", "-c", CLOCK_AND_GITHUB + SCRIPTS["round"]]
    done = subprocess.run(command, cwd=hub.parent, env=env, capture_output=True, text=True)
    assert (output.read_text().strip().removeprefix("options="), done.stderr) == (options, "")
    assert message in done.stdout
    assert done.returncode == ("::error::" in message)


def test_the_workflow_branches_on_the_exit_codes_of_submit():
    assert f'{DataNotOut.exit_code}) echo "::notice::The data is not out' in SCRIPTS["submit"]
    assert f'{RoundClosed.exit_code}) echo "::notice::No round is open' in SCRIPTS["submit"]
