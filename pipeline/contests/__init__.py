"""The three kinds of contest, told apart by their files."""

from pathlib import Path

from pipeline.contests.base import NAME_IT, Contest, find_table
from pipeline.contests.hub.contest import HubContest
from pipeline.contests.table import TableContest
from pipeline.contests.template.contest import TemplateContest
from pipeline.contests.template.files import training_file
from pipeline.messages import UserError
from pipeline.settings import Settings


def _kind_of(folder: Path) -> type[Contest] | None:
    if (folder / "hub-config" / "tasks.json").is_file():
        return HubContest
    if training_file(folder):
        return TemplateContest
    return TableContest if find_table(folder, "observations") else None


def is_contest(path: Path) -> bool:
    return path.is_dir() and _kind_of(path) is not None


def open_contest(folder: str | Path, settings: Settings | None = None) -> Contest:
    if not (folder := Path(folder)).is_dir():
        raise UserError(f"{folder}: no such folder.")
    if (kind := _kind_of(folder)) is None:
        usual = "hub-config/tasks.json, train.csv or observations.csv"
        raise UserError(f"{folder} is not a contest: it has no {usual}. {NAME_IT}")
    return kind(folder, settings or Settings())


def contest_files_near(path: Path) -> list[Path]:
    """The files of any contest that `path` lies in."""
    folders = path.resolve().parents[:3]
    return [file for folder in folders if (kind := _kind_of(folder)) for file in kind(folder, Settings()).own_files()]
