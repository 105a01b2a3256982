"""What every contest can tell: its data, its rounds, the file that it wants and how that is scored."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from pipeline.contests.faults import Fault
from pipeline.data.cadence import steps_between
from pipeline.data.dataset import Dataset
from pipeline.data.reading.files import TABLE_ENDINGS
from pipeline.data.reading.regions import respelt
from pipeline.data.reading.table import Source, Table
from pipeline.evaluation.backtest import Plan, latest_origins, plan_backtest, rolling_origins
from pipeline.evaluation.scores import CELL, QUANTILE_METRICS, score_cells
from pipeline.forecasting.driver import Round, Tables
from pipeline.forecasting.target import COLUMNS
from pipeline.limits import MAX_HORIZON_DAYS, refuse_past
from pipeline.messages import UserError, some
from pipeline.settings import Metric, Section, Settings, read_toml, validated
from pipeline.storage.writes import table_bytes, table_format, write_whole

LATEST_SPLITS = 3
TEMPLATE_NAMES = ("sample_submission", "submission", "submission_format")


def find_table(folder: Path, *stems: str) -> Path | None:
    files = {path.name.lower(): path for path in sorted(folder.glob("*")) if path.is_file()}
    return next((files[stem + end] for stem in stems for end in TABLE_ENDINGS if stem + end in files), None)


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
    return rows[[*COLUMNS, *rows.columns.difference(COLUMNS)]]


def entry_name(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem


def entry_files(folder: Path) -> list[Path]:
    files = sorted((folder / "entries").glob("[!.~]*"))
    return [path for path in files if path.name.lower().endswith(TABLE_ENDINGS)]


def run_tables(entry: pd.DataFrame) -> Tables:
    """The inverse of `Contest.entry_of`."""
    if "output_type" not in entry:
        return {"forecasts": entry}
    is_derived = entry["output_type"].notna()
    return {"forecasts": entry.loc[~is_derived, COLUMNS].reset_index(drop=True), "derived": entry[is_derived]}


class RoundClosed(UserError):
    exit_code = 4


class Rules(Section):
    """`contest.toml`."""

    metric: Metric | None = None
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
    ranks_each_target = False
    """Scores in different units cannot be averaged, and then each target has its own leaderboard."""
    unused_settings: tuple[str, ...] = ("samples", "team", "target_columns", "cutoff")

    def __init__(self, folder: Path, settings: Settings) -> None:
        self.folder, self.settings = folder, settings
        path = folder / "contest.toml"
        self.rules = validated(Rules, read_toml(path), str(path)) if path.is_file() else Rules()

    @property
    def name(self) -> str:
        return self.folder.resolve().name

    @property
    def first_horizon(self) -> int:
        """The number that the contest gives to one step ahead."""
        return 1

    def date_of_round(self, origin: pd.Timestamp) -> pd.Timestamp:
        """The date that the contest knows a round by."""
        return origin

    @cached_property
    @abstractmethod
    def dataset(self) -> Dataset:
        """The data that entrants had."""

    @property
    @abstractmethod
    def metric(self) -> Metric: ...

    @property
    @abstractmethod
    def scored_levels(self) -> tuple[float, ...]: ...

    @abstractmethod
    def rounds(self) -> list[Round]:
        """The rounds that the data in hand allows, oldest first."""

    @abstractmethod
    def truth(self, rounds: list[Round]) -> pd.DataFrame:
        """What came true in these rounds, in the shape that `score_cells` takes."""

    @abstractmethod
    def entries(self, rounds: list[Round]) -> list[pd.DataFrame]:
        """The real teams' forecast tables for these rounds."""

    @abstractmethod
    def entry_in(self, table: Table) -> pd.DataFrame:
        """A table in the contest's own format, as a forecast table."""

    @abstractmethod
    def submission(self, forecasts: pd.DataFrame, asked: Round) -> pd.DataFrame:
        """One model's forecast table as the rows to hand in."""

    def files(self, submission: pd.DataFrame, model: str, asked: Round, out: Path) -> dict[Path, bytes]:
        """What to write for `--out`. The submission itself comes first."""
        return {out: table_bytes(submission, table_format(out))}

    def check_destination(self, out: Path, check_table_path: Callable[[Path], None]) -> None:
        """Refuses an `--out` that could not take a submission, before any long work."""
        check_table_path(out)

    def checked_files(
        self, submission: pd.DataFrame, model: str, asked: Round, out: Path, replacing: bool
    ) -> dict[Path, bytes]:
        """`files`, once it is known that the contest would accept them and that no closed round's entry is lost."""
        files = self.files(submission, model, asked, out)
        path, content = next(iter(files.items()))
        if path.is_file() and path.read_bytes() != content and self.has_closed(asked) and not replacing:
            raise RoundClosed(
                f"Round {self.date_of_round(asked.origin).date()} has closed, and {path} is your record of it. The new "
                "forecast differs, so nothing was written. Choose another --out, or give --replace."
            )
        with TemporaryDirectory() as scratch:
            write_whole({Path(scratch) / path.name: content})
            faults = self.check(Path(scratch) / path.name)
        if faults:
            found = some((fault.message for fault in faults), 3)
            raise UserError(f"Nothing was written, because {self.name} would reject the file: {found}.")
        return files

    def has_closed(self, asked: Round) -> bool:
        return False

    def starter_config(self) -> str:
        """What this contest adds to the config that `init` writes."""
        return ""

    @abstractmethod
    def check(self, path: Path) -> list[Fault]: ...

    def metric_of(self, target: str | None) -> str:
        return self.metric

    def references(self, target: str, teams: Collection[str]) -> list[str]:
        """The entries that a target's scores may be relative to, best first. Failing those, our own baseline is."""
        return [self.rules.baseline] if self.rules.baseline else []

    def own_entry(self, model: str) -> Path | None:
        """Where the contest holds what the team has already handed in for that model."""
        return None

    def read_entry(self, source: Source) -> pd.DataFrame:
        """A forecast table, or a file in the contest's own format."""
        table = Table.read(source, self.settings)
        return self.in_our_spelling(read_forecast_table(table) if is_forecast_table(table) else self.entry_in(table))

    def in_our_spelling(self, cells: pd.DataFrame) -> pd.DataFrame:
        archive, cells = self.dataset.archive, self.dataset.join_groups(cells)
        targets = respelt(cells["target"], pd.Index(archive.targets))
        return cells.assign(region=respelt(cells["region"], archive.regions), target=targets)

    def submitted_rounds(self, asked: Round) -> list[Round]:
        """The rounds whose forecasts go into that round's file."""
        return [asked]

    def for_submission(self, asked: Round, peaks: bool = True) -> Round:
        """The round, set to work out whatever a submission holds besides quantiles."""
        return asked

    def for_ranking(self, rounds: list[Round]) -> list[Round]:
        """The rounds, set to work out whatever is scored besides quantiles."""
        return rounds

    def entry_of(self, tables: Tables) -> pd.DataFrame:
        """All that the driver made for this contest, as it would be handed in."""
        return self.as_handed_in(pd.concat([tables["forecasts"], tables.get("derived")], ignore_index=True))

    def as_handed_in(self, forecasts: pd.DataFrame) -> pd.DataFrame:
        """A forecast table with the values that its submissions would hold."""
        return forecasts

    def score(self, entry: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
        return score_cells(entry, truth, self.scored_levels)

    def published_scores(self) -> list[float]:
        """The real teams' final scores, where their forecasts are not to be had."""
        return []

    def with_weights(self, truth: pd.DataFrame) -> pd.DataFrame:
        return truth

    def contested(self, rounds: list[Round]) -> list[Round]:
        """The rounds to replay when no dates are given."""
        return rounds

    def own_files(self) -> list[Path]:
        """Files that no output may replace."""
        stems = ("train", "test", "observations", "entries", "truth", "regions", "private_leaderboard")
        tables = [find_table(self.folder, *TEMPLATE_NAMES), *(find_table(self.folder, stem) for stem in stems)]
        return [*filter(None, tables), self.folder / "contest.toml", *entry_files(self.folder)]

    def round_on(self, day: pd.Timestamp | None) -> Round:
        """That day's round, or else the newest."""
        rounds = self.rounds()
        matching = [asked for asked in rounds if day in (None, asked.origin)]
        if not matching:
            days = some((asked.origin.date() for asked in reversed(rounds)), 4)
            raise UserError(f"{self.name} has no round on that date. Its rounds: {days}.")
        return matching[-1]

    def live_round(self, day: pd.Timestamp | None) -> Round:
        """The round that takes submissions today, once its data is out."""
        raise UserError(f"--live is for hubs, and {self.name} states no deadlines.")

    def tell_about_round(self, asked: Round) -> None:  # noqa: B027
        """Says what someone who is about to submit must know of the round's timing."""

    def rounds_between(self, start: pd.Timestamp | None, end: pd.Timestamp | None) -> list[Round]:
        rounds = {self.date_of_round(asked.origin): asked for asked in self.rounds()}
        chosen = [asked for day, asked in rounds.items() if (start or day) <= day <= (end or day)]
        if not chosen:
            span = f"{min(rounds).date()} to {max(rounds).date()}"
            raise UserError(f"{self.name} has no round in those dates. Its rounds with data run from {span}.")
        return chosen if start or end else self.contested(chosen)

    def typical_round(self) -> Round:
        """The round that a backtest asks again from earlier origins."""
        return self.rounds()[-1]

    def plan_backtest(
        self, horizon: int | None, start: pd.Timestamp | None, end: pd.Timestamp | None, count: int | None
    ) -> Plan:
        """Rounds like this contest's, on the data in hand, scored as it would score them."""
        latest = self.typical_round()
        latest = replace(latest, horizon=horizon or latest.horizon)
        plan = plan_backtest(self.dataset, latest, self.past_origins(latest, start, end, count), self.first_horizon)
        levels = self.scored_levels if self.metric in QUANTILE_METRICS else plan.levels
        return replace(plan, truth=self.scored(plan.truth), metric=self.metric, levels=levels)

    def past_origins(
        self, latest: Round, start: pd.Timestamp | None, end: pd.Timestamp | None, count: int | None
    ) -> list[pd.Timestamp]:
        if self.has_one_round and not (start or end):
            return latest_origins(self.dataset, latest, count or LATEST_SPLITS)
        anchor = None if self.has_one_round else latest.origin
        return rolling_origins(self.dataset, latest.horizon, start, end, count, anchor)

    def horizon_to(self, last: pd.Timestamp, origin: pd.Timestamp) -> int:
        fix = "Check the dates that the contest asks for."
        refuse_past(
            MAX_HORIZON_DAYS, (last - origin).days, f"{self.name}: days from {origin.date()} to {last.date()}", fix
        )
        return steps_between(origin, last, self.dataset.step) + 1

    def scores_region(self, region: str) -> bool:
        return self.rules.scored_regions is None or bool(self.rules.scored_regions.search(region))

    def scored(self, truth: pd.DataFrame) -> pd.DataFrame:
        """The cells that count."""
        keep = truth["region"].isin([region for region in truth["region"].unique() if self.scores_region(region)])
        if self.rules.scored_targets is not None:
            keep &= truth["target"].isin(self.dataset.targets(self.rules.scored_targets))
        return self.with_weights(truth[keep].reset_index(drop=True))
