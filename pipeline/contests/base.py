"""A contest asks questions of its data, formats their answers and scores them. It never runs a model."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, TypeAlias, cast

import pandas as pd

from pipeline.contests.faults import Fault
from pipeline.data.cadence import steps_between
from pipeline.data.dataset import Dataset
from pipeline.data.headers import simplified
from pipeline.data.reading.files import TABLE_ENDINGS, tables_in
from pipeline.data.reading.regions import respelt
from pipeline.data.reading.table import Source, Table
from pipeline.evaluation.backtest import Plan, as_truth, plan_backtest, rolling_origins
from pipeline.evaluation.quantiles import CELL
from pipeline.evaluation.scores import QUANTILE_METRICS, Histories, score_cells
from pipeline.forecasting.question import Format, Question, quantiles_of
from pipeline.limits import MAX_HORIZON_DAYS, refuse_past
from pipeline.messages import UserError, some
from pipeline.settings import Settings, read_toml, validated
from pipeline.settings.contest import ContestSettings
from pipeline.settings.reading import ReadingSettings
from pipeline.storage.writes import table_bytes, table_format

Role = Literal["train", "test", "template", "observations", "entries", "truth", "regions", "private_leaderboard"]
Day: TypeAlias = pd.Timestamp | None
NAME_IT = "If a file has another name, give that under [files] in contest.toml."


class RoundClosed(UserError):
    exit_code = 4


class Rules(ContestSettings, ReadingSettings):
    """`contest.toml`."""

    target_columns: dict[str, str] = {}  # noqa: RUF012  (pydantic copies it)
    files: dict[Role, str] = {}  # noqa: RUF012
    scored_targets: list[str] | None = None
    scored_regions: re.Pattern[str] | None = None
    baseline: str | None = None


def read_rules(folder: Path) -> Rules:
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


def tables_under(folder: Path, pattern: str = "**/[!.~]*") -> list[Path]:
    return sorted(path for path in folder.glob(pattern) if path.name.lower().endswith(TABLE_ENDINGS))


def entry_name(path: Path | str) -> str:
    return Path(str(path).removesuffix(".gz")).stem


def read_forecast_table(table: Table, keys: list[str] = CELL) -> pd.DataFrame:
    """Without a `model` column the file's name is the model's, and without `quantile` all are medians."""
    numbers = ["quantile", "value", "point"]
    names = ["model", "origin", "region", "group", "target", "date", *numbers]
    columns = {"model": entry_name(table.name), "quantile": 0.5}
    for name in names:
        if column := table.require(name) if name in (*keys, "value") else table.find(name):
            read = table.numbers if name in numbers else table.dates if name in ("origin", "date") else table.text
            columns[name] = read(column)
    return pd.DataFrame(columns, table.cells.index).filter(names).fillna({"quantile": 0.5})


def in_our_spelling(cells: pd.DataFrame, dataset: Dataset) -> pd.DataFrame:
    archive, cells = dataset.archive, dataset.join_groups(cells)
    targets = respelt(cells["target"], pd.Index(archive.targets))
    return cells.assign(region=respelt(cells["region"], archive.regions), target=targets)


class Contest(ABC):
    has_one_round = False
    """If so, only the weeks just before that round resemble it."""
    is_hub = False
    """If so, its truth is still coming in, the user's own files are among the teams', and each target has a board."""
    takes_rounds_together = False
    """Whether one file may hold several rounds."""
    has_truth = True
    keep_in: Path | None = None
    """Where a file that a submission displaces is kept, if not beside it."""
    unused_settings: tuple[str, ...] = ("samples", "team", "target_columns", "cutoff")

    def __init__(self, folder: Path, settings: Settings) -> None:
        self.folder, self.name, self.rules = folder, folder.resolve().name, read_rules(folder)
        stated = self.rules.model_fields_set.intersection(Settings.model_fields) - settings.model_fields_set
        self.settings = settings.model_copy(update={name: getattr(self.rules, name) for name in stated})

    # Asking

    @cached_property
    @abstractmethod
    def dataset(self) -> Dataset:
        """The data that entrants had."""

    @abstractmethod
    def rounds(self) -> list[Question]:
        """The rounds that the data in hand allows, oldest first."""

    def rounds_between(self, start: Day, end: Day) -> list[Question]:
        rounds = {self.date_of_round(asked.origin): asked for asked in self.rounds()}
        if not (chosen := [asked for day, asked in rounds.items() if (start or day) <= day <= (end or day)]):
            span = f"{min(rounds).date()} to {max(rounds).date()}"
            raise UserError(f"{self.name} has no round in those dates. Its rounds with data run from {span}.")
        return chosen

    def questions(self, day: Day = None, live: bool = False) -> list[Question]:
        """What one submission answers: that day's round, or else the newest. A `live` one must be open today."""
        if live:
            raise UserError(f"--live is for hubs, and {self.name} states no deadlines.")
        return self.rounds_between(day, day)[-1:]

    def plan_backtest(self, horizon: int | None, start: Day, end: Day, count: int | None) -> Plan:
        """Rounds like this contest's, on the data in hand, scored as it would score them."""
        typical = self._typical_round()
        typical = replace(typical, horizon=horizon or typical.horizon)
        origins = self._backtest_origins(typical, start, end, count)
        plan = plan_backtest(self.dataset, typical, origins, self.first_horizon)
        levels = self.levels if self.metric() in QUANTILE_METRICS else plan.levels
        return replace(plan, truth=self.scored(plan.truth), levels=levels).scored_by(self.metric())

    def _typical_round(self) -> Question:
        return self.rounds()[-1]

    def _backtest_origins(self, typical: Question, start: Day, end: Day, count: int | None) -> list[pd.Timestamp]:
        return rolling_origins(self.dataset, typical.horizon, start, end, count, typical.origin)

    def date_of_round(self, origin: pd.Timestamp) -> pd.Timestamp:
        """The date that the contest knows a round by."""
        return origin

    @property
    def first_horizon(self) -> int:
        """The number that the contest gives to one step ahead."""
        return 1

    def _question(self, origin: pd.Timestamp, cells: pd.DataFrame, levels: Collection[float]) -> Question:
        last, fix = cells["date"].max(), "Check the dates that the contest asks for."
        span = f"{self.name}: days from {origin.date()} to {last.date()}"
        refuse_past(MAX_HORIZON_DAYS, (last - origin).days, span, fix)
        targets, regions = (tuple(sorted(cells[key].unique())) for key in ("target", "region"))
        horizon = steps_between(origin, last, self.dataset.step) + 1
        return Question(origin, horizon, targets, tuple(sorted(levels)), regions)

    def _of_named_targets(self, cells: pd.DataFrame) -> pd.DataFrame:
        named = self.settings.target
        if named and (cells := cells[cells["target"].isin(self.dataset.targets(named))]).empty:
            raise UserError(f"{self.name} does not ask for {some(named)}. Drop --target.")
        return cells

    # Formatting

    @property
    def format(self) -> Format:
        return quantiles_of

    @abstractmethod
    def submission(self, entry: pd.DataFrame, asked: Question) -> pd.DataFrame:
        """What `format` gave, as the rows to hand in."""

    def files(self, rows: pd.DataFrame, model: str, asked: Question, out: Path, replacing: bool) -> dict[Path, bytes]:
        """What to write for `--out`, once it is known that the contest would accept the submission."""
        return {out: self._checked(out, table_bytes(rows, table_format(out)))}

    def _checked(self, path: Path, content: bytes) -> bytes:
        with TemporaryDirectory() as scratch:
            (draft := Path(scratch, path.name)).write_bytes(content)
            if found := some((fault.message for fault in self.check(draft)), 3):
                raise UserError(f"Nothing was written, because {self.name} would reject the file: {found}.")
        return content

    def check_destination(self, out: Path, check_table_path: Callable[[Path], None]) -> None:
        """Refuses an `--out` that could not take a submission, before any long work."""
        check_table_path(out)

    @abstractmethod
    def check(self, path: Path) -> list[Fault]: ...

    def read_entry(self, source: Source) -> pd.DataFrame:
        """A forecast table, or a file in the contest's own format."""
        table = Table.read(source, self.settings)
        rows = read_forecast_table(table) if all(map(table.find, CELL)) else self._entry_in(table)
        return in_our_spelling(rows, self.dataset)

    def _entry_in(self, table: Table) -> pd.DataFrame:
        return read_forecast_table(table)

    def starter_config(self) -> str:
        """What this contest adds to the config that `init` writes."""
        return ""

    def own_files(self) -> list[Path]:
        """Files that no output may replace."""
        tables = (find_table(self.folder, stem) for stem in ("observations", "truth", "regions", "private_leaderboard"))
        return [*filter(None, tables), self.folder / "contest.toml", *self._entry_files()]

    # Scoring

    @abstractmethod
    def metric(self, target: str | None = None) -> str: ...

    @cached_property
    @abstractmethod
    def levels(self) -> tuple[float, ...]:
        """Those that are scored."""

    def with_scored_outputs(self, rounds: list[Question]) -> list[Question]:
        """The rounds, set to work out whatever is scored besides quantiles."""
        return rounds

    @abstractmethod
    def outcomes(self, rounds: list[Question]) -> pd.DataFrame:
        """The rounds' cells, with the `value` that came true."""

    def truth(self, rounds: list[Question]) -> pd.DataFrame:
        truth = self.outcomes(rounds)
        if truth.empty or (truth := self.scored(as_truth(truth, self.dataset, self.first_horizon))).empty:
            raise UserError(f"{self.name} has no truth yet for these rounds, so nothing can be ranked.")
        return truth

    def scored(self, cells: pd.DataFrame) -> pd.DataFrame:
        """Those that count."""
        is_scored = self.rules.scored_regions.search if self.rules.scored_regions else self._is_usually_scored
        keep = cells["region"].isin(list(filter(is_scored, cells["region"].unique())))
        if self.rules.scored_targets is not None:
            keep &= cells["target"].isin(self.dataset.targets(self.rules.scored_targets))
        return cells[keep].reset_index(drop=True)

    def _is_usually_scored(self, region: str) -> bool:
        return True

    @cached_property
    def past(self) -> Histories:
        return Histories(self.dataset)

    def score(self, entry: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
        return score_cells(entry, truth, self.levels, self.metric(), self.past)

    def _entry_files(self) -> list[Path]:
        return [*filter(None, [find_table(self.folder, "entries")]), *tables_under(self.folder, "entries/[!.~]*")]

    @cached_property
    def entries(self) -> list[pd.DataFrame]:
        return [self.read_entry(path) for path in self._entry_files()]

    def rivals(self, rounds: list[Question]) -> list[pd.DataFrame]:
        """The real teams' forecast tables."""
        return self.entries

    def published_scores(self) -> list[float]:
        """The real teams' final scores, where their forecasts are not to be had."""
        return []

    def why_unplaced(self, entry: pd.DataFrame) -> str:
        """Why one model's entry cannot fairly be placed among the teams'. Empty if it can."""
        return ""

    def reference(self, target: str | None, teams: Collection[str]) -> str | None:
        """The one of these teams that a target's scores are relative to. Without one, our own baseline is."""
        return self.rules.baseline if self.rules.baseline in teams else None

    def own_entry(self, model: str) -> Path | None:
        """Where the contest holds what the team has already handed in for that model."""
        return None
