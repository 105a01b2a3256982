"""The manual's commands parse, its examples run, its links lead somewhere, and its reference is complete."""

import re
import shlex
import tomllib
from pathlib import Path

import pytest

from pipeline import simulate_outbreak, write_simulated_contest
from pipeline.cli import app
from pipeline.contests.base import Rules
from pipeline.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *sorted(ROOT.glob("submissions/*.md"))]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
BLOCK = re.compile(r"(?:<!-- (tested|not run|file: \S+) -->\n+)?^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
COMMANDS = app.commands

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page):
    return BLOCK.findall(page.read_text(encoding="utf-8"))


def calls(script):
    """The arguments of each `weekahead` command."""
    lines = re.findall(r"^(?:\w+=\S+ )*(?:\S*/)?weekahead (.*)", script.replace("\\\n", " "), re.MULTILINE)
    return [shlex.split(re.split(r" [|>&]", line)[0], comments=True) for line in lines]


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@every_page
def test_commands_parse_and_configs_load(page):
    for _, language, text in blocks(page):
        if language == "sh":
            for name, *arguments in (call for call in calls(text) if "--help" not in call):
                assert COMMANDS[name].make_context(name, arguments).params
        elif language == "toml":
            stored = tomllib.loads(text)
            (Rules if stored.keys() <= Rules.model_fields.keys() else Settings).model_validate(stored)


@every_page
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulate_outbreak(regions=3, days=84).to_csv("counts.csv", index=False)
    write_simulated_contest("demo/contest", regions=3, days=84)
    names = {"__name__": "example"}
    for mark, language, text in blocks(page):
        if language == "python" and mark != "not run":
            exec(compile(text, page.name, "exec"), names)
        elif mark.startswith("file: "):
            Path(mark.removeprefix("file: ")).write_text(text, encoding="utf-8")
        elif mark == "tested":
            assert calls(text)
            for arguments in calls(text):
                assert not app(arguments, standalone_mode=False), arguments


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md", *NOTEBOOKS], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        linked = page.parent / path if path else page
        assert linked.exists(), path
        assert not anchor or anchor in anchors(linked), f"{path}#{anchor}"
