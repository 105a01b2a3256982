"""Tells which file of a download is which, by the words in their names and by their columns."""

import re
from contextlib import suppress
from itertools import product
from pathlib import Path

from pipeline.contests.base import entry_name, find_table, stated_file
from pipeline.data.headers import says, simplified
from pipeline.data.reading.files import tables_in
from pipeline.data.reading.table import Table
from pipeline.messages import UserError
from pipeline.settings import Settings

BLANK = "sample|example|template|format"
TRAIN, FEATURES, LABELS = "train(ing)?", "features?|values", "labels?"
"""Words in the names of files such as `dengue_features_train.csv`."""


def template_file(folder: Path) -> Path | None:
    """`submission.csv` comes last, since beside a sample it is the user's own."""
    sample = f"({BLANK})sub(mission)?s?|submission({BLANK})"
    return stated_file(folder, "template") or _named(folder, sample) or _named(folder, "submission")


def test_file(folder: Path) -> Path | None:
    return stated_file(folder, "test") or _named(folder, "test(ing)?(data|set)?")


def training_file(folder: Path) -> Path | None:
    """`train.csv` or, beside a template, the labels or another file that says so."""
    if train := find_table(folder, "train"):
        return train
    named = [*_saying(folder, TRAIN, LABELS), *_saying(folder, TRAIN)] if template_file(folder) else []
    return next(iter(named), None)


def feature_files(folder: Path) -> list[Path]:
    """Those that go with a file of labels."""
    return _saying(folder, FEATURES, f"{TRAIN}|test") if _saying(folder, TRAIN, LABELS) else []


def read_training(folder: Path, template: Table, settings: Settings) -> dict[Path, Table]:
    """The training file, and any others with its columns, such as rows that were handed out later."""
    first = training_file(folder) or folder / "train.csv"
    tables = {first: Table.read(first, settings)}
    columns = _columns(tables[first])
    # Where an entry has those columns too, only its name can show a file to be training data.
    are_telling = _columns(template) != columns
    taken = (first, template_file(folder), test_file(folder), find_table(folder, "truth"))
    for path in tables_in(folder) if are_telling else _saying(folder, TRAIN):
        with suppress(UserError):  # what cannot be read is no part of the contest
            if path not in taken and _columns(table := Table.read(path, settings)) == columns:
                tables[path] = table
    return tables


def _columns(table: Table) -> set[str]:
    return set(map(simplified, table.columns))


def _named(folder: Path, pattern: str) -> Path | None:
    """The file of that name or, as `ca_test` goes with `ca_train`, with it in place of a training file's word."""
    beside = [re.sub(TRAIN, f"({pattern})", simplified(entry_name(path)), count=1) for path in _saying(folder, TRAIN)]
    named = product([*beside, pattern], tables_in(folder))
    return next((path for whole, path in named if re.fullmatch(whole, simplified(entry_name(path)))), None)


def _saying(folder: Path, *words: str) -> list[Path]:
    return [path for path in tables_in(folder) if all(says(path.name, word) for word in words)]
