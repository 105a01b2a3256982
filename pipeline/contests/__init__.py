"""The three kinds of contest, told apart by their files."""

from pathlib import Path

from pipeline.contests.base import Contest, find_table
from pipeline.contests.hub.contest import HubContest
from pipeline.contests.table import TableContest
from pipeline.contests.template import TemplateContest
from pipeline.messages import UserError
from pipeline.settings import Settings


def open_contest(folder: str | Path, settings: Settings | None = None) -> Contest:
    folder, settings = Path(folder), settings or Settings()
    if (folder / "hub-config" / "tasks.json").is_file():
        return HubContest(folder, settings)
    if find_table(folder, "train"):
        return TemplateContest(folder, settings)
    if find_table(folder, "observations"):
        return TableContest(folder, settings)
    if not folder.is_dir():
        raise UserError(f"{folder}: no such folder.")
    raise UserError(f"{folder} is not a contest: it has no hub-config/tasks.json, train.csv or observations.csv.")
