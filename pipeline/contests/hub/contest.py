"""A hub clone as a contest: the files that it takes, and how it judges them, target by target."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection
from functools import cache, cached_property
from pathlib import Path
from typing import cast

import pandas as pd

from pipeline.contests.base import RoundClosed, in_our_spelling
from pipeline.contests.faults import Fault
from pipeline.contests.hub.check import hub_faults
from pipeline.contests.hub.config import SIDE_FOLDERS, HubConfig
from pipeline.contests.hub.derived import HubQuestion, Request, requests_of
from pipeline.contests.hub.metadata import check_team, model_id, submission_files, team_table
from pipeline.contests.hub.model_output import SCORED_TYPES, ModelOutput
from pipeline.contests.hub.rounds import HubRounds, dates_in_names
from pipeline.data.panel import Panel
from pipeline.data.reading.table import Source, Table
from pipeline.evaluation.quantiles import CELL
from pipeline.evaluation.scores import score_categories, score_cells
from pipeline.forecasting.question import Format, Question
from pipeline.forecasting.tables import observed
from pipeline.messages import UserError
from pipeline.settings import HUB_LEVELS, Settings
from pipeline.storage.writes import TABLE_FORMATS

NATIONAL = re.compile(r"^US$|\b[Nn]ational\b")


class HubContest(HubRounds):
    is_hub = True
    keep_in = Path("runs") / "kept"  # a hub would reject a stray file
    unused_settings = ("quantiles",)

    def __init__(self, folder: Path, settings: Settings) -> None:
        super().__init__(folder, settings)
        self._scored_requests, self._read_rivals = cache(self._find_scored_requests), cache(self._find_rivals)

    # Formatting

    @cached_property
    def model_output(self) -> ModelOutput:
        return ModelOutput(self.calendar, self.data.group_columns)

    @property
    def format(self) -> Format:
        return self.model_output.entry

    def submission(self, entry: pd.DataFrame, asked: Question) -> pd.DataFrame:
        return self.model_output.submission(entry, cast(HubQuestion, asked))

    def files(self, rows: pd.DataFrame, model: str, asked: Question, out: Path, replacing: bool) -> dict[Path, bytes]:
        day = self.date_of_round(asked.origin)
        files = submission_files(rows, model, day, out, self.config, self.settings.team)
        path, content = next(iter(files.items()))
        is_kept = path.is_file() and self.calendar.closes(day) < self.config.today and not replacing
        if is_kept and path.read_bytes() != content:
            raise RoundClosed(
                f"Round {day.date()} has closed, and {path} is your record of it. The new "
                "forecast differs, so nothing was written. Choose another --out, or give --replace."
            )
        return files | {path: self._checked(path, content)}

    def check_destination(self, out: Path, check_table_path: Callable[[Path], None]) -> None:
        if out.is_file() or out.name.endswith(TABLE_FORMATS):
            raise UserError(f"{out}: for a hub, --out is the folder that is to hold model-output/, such as the clone.")
        check_team(self.settings.team, self.config.metadata_schema, out)

    def starter_config(self) -> str:
        return team_table(self.config.metadata_schema)

    def check(self, path: Path) -> list[Fault]:
        return list(hub_faults(path, HubConfig(self.folder, lambda: dates_in_names([path]) or [self.config.today])))

    def own_files(self) -> list[Path]:
        folders = ("hub-config", "target-data", *SIDE_FOLDERS, "model-metadata", self.config.output_folder)
        return [path for name in folders for path in (self.folder / name).rglob("*.*")]

    def read_entry(self, source: Source) -> pd.DataFrame:
        if isinstance(source, Path) and source.parent.parent == self.folder / self.config.output_folder:
            return in_our_spelling(self.model_output.entry_in(source), self.dataset)
        return super().read_entry(source)

    def _entry_in(self, table: Table) -> pd.DataFrame:
        return self.model_output.entry_in(table)

    # Scoring

    def metric(self, target: str | None = None) -> str:
        kinds = {kind for task in self.config.tasks if target in task.targets for kind in task.outputs}
        return "rps" if kinds and not kinds & {"quantile", "median"} else self.settings.metric or "wis"

    @cached_property
    def levels(self) -> tuple[float, ...]:
        return next((task.levels for task in self.config.newest_round.tasks if task.levels), HUB_LEVELS)

    def rivals(self, rounds: list[Question]) -> list[pd.DataFrame]:
        return self._read_rivals(*(self.date_of_round(asked.origin) for asked in rounds))

    def _find_rivals(self, *days: pd.Timestamp) -> list[pd.DataFrame]:
        """Files are chosen by name, so that no other season's are opened."""
        names = {str(day.date()) for day in days}
        paths = (path for path in self.config.output_files() if path.name[:10] in names)
        entries = self.model_output.read(paths, self.config.rounds[days[-1]])
        return [in_our_spelling(entry, self.dataset) for entry in entries]

    def own_entry(self, model: str) -> Path | None:
        folder = self.folder / self.config.output_folder / model_id(self.settings.team, model)
        return folder if folder.is_dir() else None

    def with_scored_outputs(self, rounds: list[Question]) -> list[Question]:
        """A derived target gets a board if a team entered it, or if it is asked for by name."""
        self._tell_of_missing_releases(rounds)
        wanted = self.named_targets or {name for entry in self.rivals(rounds) for name in entry["target"].unique()}
        return [
            asked.with_derived_outputs(
                [r for r in asked.requests if r.quantity != "value" and r.target in wanted], self.dataset.step
            )
            for asked in cast(list[HubQuestion], rounds)
        ]

    @cached_property
    def _newest(self) -> Panel:
        return Panel.as_of(self.dataset)

    @cached_property
    def _final(self) -> dict[str, pd.DataFrame]:
        """By target, regions by dates: the hub's own answers if they are up to date, and else its newest values."""
        final, stated = {}, self.data.answers()
        for target, rows in observed(self._newest, self.dataset.archive.targets).groupby("target"):
            answers = stated[stated["target"] == target]
            if len(answers) and answers["date"].max() >= rows["date"].max() and not self.dataset.weekly:
                rows = pd.concat([rows[rows["date"] < answers["date"].min()], answers])
            final[target] = rows.pivot(index="region", columns="date", values="value")
        return final

    def _find_scored_requests(self, origin: pd.Timestamp) -> list[Request]:
        """For every series that has an outcome, whether or not the round could see it."""
        series = {target: set(values.index.tolist()) for target, values in self._final.items()}
        requests, _ = requests_of(self.calendar, self.date_of_round(origin), series, self.data.group_columns)
        return [request for request in requests if request.output_type in (*SCORED_TYPES, "median")]

    def outcomes(self, rounds: list[Question]) -> pd.DataFrame:
        parts = []
        for asked in cast(list[HubQuestion], rounds):
            weekly = [name for name in asked.targets if name in (self.named_targets or asked.targets)]
            wanted = {*weekly, *(request.target for request in asked.derived)}
            for request in (request for request in self._scored_requests(asked.origin) if request.target in wanted):
                cells = request.truth(self._final[request.source]).assign(origin=asked.origin)
                parts.append(cells if request.is_peak else cells[cells["date"] >= asked.origin])
        return pd.concat(parts).dropna().drop_duplicates(CELL) if parts else pd.DataFrame()

    def truth(self, rounds: list[Question]) -> pd.DataFrame:
        """A peak has no horizon, and counts as 0."""
        truth, weekly = super().truth(rounds), [name for name, task in self.config.targets.items() if task.horizons]
        return truth.assign(horizon=truth["horizon"].where(truth["target"].isin(weekly), 0))

    def _is_usually_scored(self, region: str) -> bool:
        """A nation's total counts only where it stands alone, and an optional group only where none is required."""
        hub_round, groups = self.config.newest_round, self.dataset.groups
        required = [hub_round.fixed_ids.get(column) for column in self.data.group_columns]
        if groups is not None and all(required) and groups["group"].get(region) != "/".join(map(str, required)):
            return False
        return self.dataset.places.get(region, region) not in self._national or len(hub_round.locations) == 1

    @cached_property
    def _national(self) -> set[str]:
        """The place that is the sum of all the others. Rates do not add up, and only a name shows it."""
        found = set(filter(NATIONAL.search, self.config.newest_round.locations))
        for target in () if found else self._newest.targets:
            if len((hierarchy := self._newest.on(target).hierarchy).sums):
                found.add(hierarchy.sums["region"].iloc[hierarchy.members.sum(axis=1).argmax()])
        return found

    def score(self, entry: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
        """Each target is scored on the levels or the categories that its round asked for."""
        by_levels, by_categories = defaultdict[tuple, list](list), defaultdict[tuple, list](list)
        for (origin, target), rows in truth.groupby(["origin", "target"]).indices.items():
            request = next(request for request in self._scored_requests(origin) if request.target == target)
            task = self.config.rounds[self.date_of_round(origin)].tasks[request.task]
            if request.output_type == "pmf":
                by_categories[request.ids] += rows.tolist()
            else:
                by_levels[task.levels or (0.5,)] += rows.tolist()
        metric = self.metric()
        parts = [score_cells(entry, truth.iloc[rows], levels, metric, self.past) for levels, rows in by_levels.items()]
        parts += [score_categories(entry, truth.iloc[rows], ids) for ids, rows in by_categories.items()]
        return pd.concat(parts)

    def reference(self, target: str | None, teams: Collection[str]) -> str | None:
        """A derived target has no flat baseline, and is scored against the hub's ensemble."""
        if self.rules.baseline:
            return super().reference(target, teams)
        models = {path.name for path in (self.folder / self.config.output_folder).glob("*")}

        def is_official(model: str) -> tuple[bool, bool]:
            """Teams have baselines and ensembles too. The hub's own team makes both, or has its name."""
            team = model.partition("-")[0]
            others = " ".join(other.lower() for other in models if other.startswith(f"{team}-"))
            is_named = team.lower() in f"hub {self.config.admin.get('name', '')}".lower().split()
            return "baseline" in others and "ensemble" in others, is_named

        names = sorted(sorted(name for name in teams if not name.startswith("weekahead-")), key=len)
        ensembles = [name for name in names if name.lower().endswith("ensemble") and any(is_official(name))]
        baselines = [name for name in names if name.lower().endswith("baseline")]
        return max(ensembles if ensembles and target not in self._final else baselines, key=is_official, default=None)
