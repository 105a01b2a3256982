"""The three kinds of contest, told apart by their files. A kind's code is imported when one of it is opened."""

from pathlib import Path
from pkgutil import resolve_name

from pipeline.contests.base import NAME_IT, Contest, find_table
from pipeline.contests.template.files import training_file
from pipeline.messages import UserError
from pipeline.settings import Settings


def _kind_of(folder: Path) -> str | None:
    if (folder / "hub-config" / "tasks.json").is_file():
        return "hub.contest:HubContest"
    if training_file(folder):
        return "template.contest:TemplateContest"
    return "table:TableContest" if find_table(folder, "observations") else None


def is_contest(path: Path) -> bool:
    return path.is_dir() and _kind_of(path) is not None


def open_contest(folder: str | Path, settings: Settings | None = None) -> Contest:
    if not (folder := Path(folder)).is_dir():
        raise UserError(f"{folder}: no such folder.")
    if (kind := _kind_of(folder)) is None:
        usual = "hub-config/tasks.json, train.csv or observations.csv"
        raise UserError(f"{folder} is not a contest: it has no {usual}. {NAME_IT}")
    return resolve_name(f"{__name__}.{kind}")(folder, settings or Settings())


def contest_files_near(path: Path) -> list[Path]:
    """The files of any contest that `path` lies in."""
    return [
        file for folder in filter(_kind_of, path.resolve().parents[:3]) for file in open_contest(folder).own_files()
    ]
