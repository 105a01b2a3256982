"""A contest asks questions of its data, and formats their answers. It never runs a model."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, cast

import numpy as np
import pandas as pd

from pipeline.contests.faults import Fault
from pipeline.contests.scoring import Scoring
from pipeline.data.cadence import steps_between
from pipeline.data.dataset import Dataset
from pipeline.data.headers import simplified
from pipeline.data.reading.files import TABLE_ENDINGS, tables_in
from pipeline.data.reading.regions import respelt
from pipeline.data.reading.table import Source, Table
from pipeline.evaluation.backtest import Plan, plan_backtest, rolling_origins
from pipeline.evaluation.scores import CELL, QUANTILE_METRICS
from pipeline.forecasting.forecast import Format, quantiles_of
from pipeline.forecasting.question import Question
from pipeline.forecasting.target import COLUMNS
from pipeline.limits import MAX_HORIZON_DAYS, refuse_past
from pipeline.messages import UserError, some
from pipeline.settings import Settings, read_toml, validated
from pipeline.settings.contest import ContestSettings
from pipeline.settings.reading import ReadingSettings
from pipeline.storage.writes import table_bytes, table_format, write_whole

Role = Literal["train", "test", "template", "observations", "entries", "truth", "regions", "private_leaderboard"]
NAME_IT = "If a file has another name, give that under [files] in contest.toml."


def read_rules(folder: Path) -> "Rules":
    path = folder / "contest.toml"
    return validated(Rules, read_toml(path), str(path)) if path.is_file() else Rules()


def stated_file(folder: Path, role: str) -> Path | None:
    """The file that `contest.toml` names. A download must not be able to point at the user's other files."""
    if (name := read_rules(folder).files.get(cast(Role, role))) is None:
        return None
    if not (path := folder / name).is_file() or not path.resolve().is_relative_to(folder.resolve()):
        raise UserError(f"{folder / 'contest.toml'}: files.{role} = '{name}' is not a file in the contest's folder.")
    return path


def find_table(folder: Path, stem: str) -> Path | None:
    """As `contest.toml` names it, or else by its usual name, in any case and with any punctuation."""
    files = {simplified(path.name): path for path in tables_in(folder) if path.is_file()}
    names = (simplified(stem + ending) for ending in TABLE_ENDINGS)
    return stated_file(folder, stem) or next((files[name] for name in names if name in files), None)


def read_cell_values(table: Table, keys: list[str]) -> pd.DataFrame:
    texts = {name: table.text(table.require(name)) for name in ("region", "target")}
    texts |= {"group": table.text(group)} if (group := table.find("group")) else {}
    dates = {name: table.dates(table.require(name)) for name in ("origin", "date") if name in keys}
    return pd.DataFrame(texts | dates | {"value": table.numbers(table.require("value"))}, table.cells.index)


def is_forecast_table(table: Table) -> bool:
    return all(table.find(name) for name in CELL)


def read_forecast_table(table: Table) -> pd.DataFrame:
    """Without a `model` column the file's name is the model's, and without `quantile` all are medians."""
    model, level = table.find("model"), table.find("quantile")
    rows = read_cell_values(table, CELL).assign(
        model=table.text(model) if model else entry_name(Path(table.name)),
        quantile=np.nan_to_num(table.numbers(level), nan=0.5) if level else 0.5,
    )
    if point := table.find("point"):
        rows["point"] = table.numbers(point)
    return rows[[*COLUMNS, *rows.columns.difference(COLUMNS)]]


def entry_name(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem


def entry_files(folder: Path) -> list[Path]:
    files = sorted((folder / "entries").glob("[!.~]*"))
    return [path for path in files if path.name.lower().endswith(TABLE_ENDINGS)]


def in_our_spelling(cells: pd.DataFrame, dataset: Dataset) -> pd.DataFrame:
    archive, cells = dataset.archive, dataset.join_groups(cells)
    targets = respelt(cells["target"], pd.Index(archive.targets))
    return cells.assign(region=respelt(cells["region"], archive.regions), target=targets)


class RoundClosed(UserError):
    exit_code = 4


class Rules(ContestSettings, ReadingSettings):
    """`contest.toml`."""

    target_columns: dict[str, str] = {}  # noqa: RUF012  (pydantic copies it)
    files: dict[Role, str] = {}  # noqa: RUF012
    scored_targets: list[str] | None = None
    scored_regions: re.Pattern[str] | None = None
    baseline: str | None = None


class Contest(ABC):
    kind: str
    has_one_round = False
    """If so, only the weeks just before that round resemble it."""
    is_ongoing = False
    """If so, its truth is still coming in, and the user's own earlier entries are among the teams'."""
    takes_rounds_together = False
    """Whether one file may hold several rounds."""
    keep_in: Path | None = None
    """Where a file that a submission displaces is kept, if not beside it."""
    unused_settings: tuple[str, ...] = ("samples", "team", "target_columns", "cutoff")

    def __init__(self, folder: Path, settings: Settings) -> None:
        self.folder, self.rules = folder, read_rules(folder)
        stated = self.rules.model_fields_set.intersection(Settings.model_fields) - settings.model_fields_set
        self.settings = settings.model_copy(update={name: getattr(self.rules, name) for name in stated})

    @property
    def name(self) -> str:
        return self.folder.resolve().name

    @cached_property
    @abstractmethod
    def scoring(self) -> Scoring: ...

    # Asking

    @cached_property
    @abstractmethod
    def dataset(self) -> Dataset:
        """The data that entrants had."""

    @abstractmethod
    def rounds(self) -> list[Question]:
        """The rounds that the data in hand allows, oldest first."""

    def rounds_between(self, start: pd.Timestamp | None, end: pd.Timestamp | None) -> list[Question]:
        rounds = {self.date_of_round(asked.origin): asked for asked in self.rounds()}
        chosen = [asked for day, asked in rounds.items() if (start or day) <= day <= (end or day)]
        if not chosen:
            span = f"{min(rounds).date()} to {max(rounds).date()}"
            raise UserError(f"{self.name} has no round in those dates. Its rounds with data run from {span}.")
        return chosen

    def questions(self, day: pd.Timestamp | None = None, live: bool = False) -> list[Question]:
        """What one submission answers: that day's round, or else the newest. A `live` one must be open today."""
        if live:
            raise UserError(f"--live is for hubs, and {self.name} states no deadlines.")
        rounds = self.rounds()
        matching = [asked for asked in rounds if day in (None, asked.origin)]
        if not matching:
            days = some((asked.origin.date() for asked in reversed(rounds)), 4)
            raise UserError(f"{self.name} has no round on that date. Its rounds: {days}.")
        return matching[-1:]

    def plan_backtest(
        self, horizon: int | None, start: pd.Timestamp | None, end: pd.Timestamp | None, count: int | None
    ) -> Plan:
        """Rounds like this contest's, on the data in hand, scored as it would score them."""
        scoring, (latest, origins) = self.scoring, self._asked_again(horizon, start, end, count)
        plan = plan_backtest(self.dataset, latest, origins, scoring.first_horizon)
        levels = scoring.levels if scoring.metric() in QUANTILE_METRICS else plan.levels
        return replace(plan, truth=scoring.scored(plan.truth), levels=levels).scored_by(scoring.metric())

    def _asked_again(
        self, horizon: int | None, start: pd.Timestamp | None, end: pd.Timestamp | None, count: int | None
    ) -> tuple[Question, list[pd.Timestamp]]:
        """A typical round, and the earlier origins from which a backtest asks it."""
        latest = self.rounds()[-1]
        latest = replace(latest, horizon=horizon or latest.horizon)
        return latest, rolling_origins(self.dataset, latest.horizon, start, end, count, latest.origin)

    def date_of_round(self, origin: pd.Timestamp) -> pd.Timestamp:
        """The date that the contest knows a round by."""
        return origin

    def _horizon_to(self, last: pd.Timestamp, origin: pd.Timestamp) -> int:
        fix = "Check the dates that the contest asks for."
        refuse_past(
            MAX_HORIZON_DAYS, (last - origin).days, f"{self.name}: days from {origin.date()} to {last.date()}", fix
        )
        return steps_between(origin, last, self.dataset.step) + 1

    # Formatting

    @property
    def format(self) -> Format:
        return quantiles_of

    @abstractmethod
    def submission(self, entry: pd.DataFrame, asked: Question) -> pd.DataFrame:
        """What `format` gave, as the rows to hand in."""

    def files(
        self, submission: pd.DataFrame, model: str, asked: Question, out: Path, replacing: bool
    ) -> dict[Path, bytes]:
        """What to write for `--out`. The submission itself comes first."""
        return {out: table_bytes(submission, table_format(out))}

    def check_destination(self, out: Path, check_table_path: Callable[[Path], None]) -> None:
        """Refuses an `--out` that could not take a submission, before any long work."""
        check_table_path(out)

    @abstractmethod
    def check(self, path: Path) -> list[Fault]: ...

    def read_entry(self, source: Source) -> pd.DataFrame:
        """A forecast table, or a file in the contest's own format."""
        table = Table.read(source, self.settings)
        rows = read_forecast_table(table) if is_forecast_table(table) else self._entry_in(table)
        return in_our_spelling(rows, self.dataset)

    def _entry_in(self, table: Table) -> pd.DataFrame:
        return read_forecast_table(table)

    def starter_config(self) -> str:
        """What this contest adds to the config that `init` writes."""
        return ""

    def own_files(self) -> list[Path]:
        """Files that no output may replace."""
        stems = ("observations", "entries", "truth", "regions", "private_leaderboard")
        tables = [find_table(self.folder, stem) for stem in stems]
        return [*filter(None, tables), self.folder / "contest.toml", *entry_files(self.folder)]


def checked(files: dict[Path, bytes], contest: Contest) -> dict[Path, bytes]:
    """A submission's files, once it is known that the contest would accept them."""
    path, content = next(iter(files.items()))
    with TemporaryDirectory() as scratch:
        write_whole({Path(scratch) / path.name: content})
        faults = contest.check(Path(scratch) / path.name)
    if faults:
        found = some((fault.message for fault in faults), 3)
        raise UserError(f"Nothing was written, because {contest.name} would reject the file: {found}.")
    return files
