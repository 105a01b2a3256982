"""What every contest can tell: its data, its rounds, the file that it wants and how that is scored."""

import re
from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path

import pandas as pd

from pipeline.contests.faults import Fault
from pipeline.data.dataset import Dataset, target_named
from pipeline.forecasting.step import Round
from pipeline.messages import UserError, some
from pipeline.settings import Metric, Section, Settings, read_toml, validated

TABLE_ENDINGS = (".csv", ".csv.gz", ".parquet", ".xlsx", ".tsv")


class Rules(Section):
    """`contest.toml`."""

    metric: Metric | None = None
    scored_targets: list[str] | None = None
    scored_regions: re.Pattern[str] | None = None
    baseline: str | None = None


def find_table(folder: Path, *stems: str) -> Path | None:
    files = {path.name.lower(): path for path in folder.glob("*") if path.is_file()}
    return next((files[stem + end] for stem in stems for end in TABLE_ENDINGS if stem + end in files), None)


class Contest(ABC):
    kind: str
    first_horizon = 1
    """The number that the contest gives to one step ahead."""

    def __init__(self, folder: Path, settings: Settings) -> None:
        self.folder, self.settings = folder, settings
        path = folder / "contest.toml"
        self.rules = validated(Rules, read_toml(path), str(path)) if path.is_file() else Rules()

    @property
    def name(self) -> str:
        return self.folder.resolve().name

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
    def read_entry(self, path: Path) -> pd.DataFrame:
        """A file in the contest's own format, as a forecast table."""

    @abstractmethod
    def submission(self, forecasts: pd.DataFrame, asked: Round) -> pd.DataFrame:
        """One model's forecast table as the rows to hand in."""

    @abstractmethod
    def files(self, submission: pd.DataFrame, model: str, asked: Round, out: Path) -> dict[Path, bytes]:
        """What to write for `--out`. The submission itself comes first."""

    @abstractmethod
    def check(self, path: Path) -> list[Fault]: ...

    @property
    def baseline(self) -> str | None:
        """The entry that scores are relative to, if it is not our own baseline."""
        return self.rules.baseline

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
        stems = "train test submission sample_submission observations entries truth regions private_leaderboard"
        tables = (find_table(self.folder, stem) for stem in stems.split())
        return [*filter(None, tables), self.folder / "contest.toml", *(self.folder / "entries").glob("*")]

    def round_on(self, origin: pd.Timestamp | None) -> Round:
        """That day's round, or else the newest."""
        rounds = self.rounds()
        matching = [asked for asked in rounds if origin in (None, asked.origin)]
        if not matching:
            days = some((asked.origin.date() for asked in reversed(rounds)), 4)
            raise UserError(f"{self.name} has no round on that date. Its rounds: {days}.")
        return matching[-1]

    def rounds_between(self, start: pd.Timestamp | None, end: pd.Timestamp | None) -> list[Round]:
        rounds = self.rounds()
        chosen = [asked for asked in rounds if (start or asked.origin) <= asked.origin <= (end or asked.origin)]
        if not chosen:
            span = f"{rounds[0].origin.date()} to {rounds[-1].origin.date()}"
            raise UserError(f"{self.name} has no round in those dates. Its rounds with data run from {span}.")
        return chosen if start or end else self.contested(chosen)

    def scores_region(self, region: str) -> bool:
        return self.rules.scored_regions is None or bool(self.rules.scored_regions.search(region))

    def scored(self, truth: pd.DataFrame) -> pd.DataFrame:
        """The cells that count."""
        keep = truth["region"].isin([region for region in truth["region"].unique() if self.scores_region(region)])
        if self.rules.scored_targets is not None:
            targets = list(truth["target"].unique())
            keep &= truth["target"].isin([target_named(name, targets) for name in self.rules.scored_targets])
        return self.with_weights(truth[keep].reset_index(drop=True))
