"""A hub clone as a contest."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

import pandas as pd

from pipeline.contests.base import Contest
from pipeline.contests.faults import Fault
from pipeline.contests.hub.calendar import Calendar, DataNotOut
from pipeline.contests.hub.check import hub_faults
from pipeline.contests.hub.config import HubConfig
from pipeline.contests.hub.derived import Request, deriving, requests_of, score_pmfs
from pipeline.contests.hub.metadata import model_id, submission_files, team_table
from pipeline.contests.hub.model_output import SCORED_TYPES, ModelOutput
from pipeline.contests.hub.target_data import TargetData, read_target_data
from pipeline.data.cadence import DAILY, DAY, steps_between
from pipeline.data.dataset import Dataset, target_named
from pipeline.data.panel import SATURDAY, Panel
from pipeline.data.reading.regions import series_ids
from pipeline.data.reading.table import Table
from pipeline.evaluation.backtest import rolling_origins
from pipeline.evaluation.scores import CELL, score_cells, with_horizon
from pipeline.forecasting.driver import Round, observed
from pipeline.messages import UserError, counted, log, some
from pipeline.settings import HUB_LEVELS, Metric, Settings
from pipeline.storage.writes import TABLE_FORMATS

STALEST_DATA = 6 * 7 * DAY
NATIONAL = re.compile(r"^US$|\b[Nn]ational\b")
SHARE_THAT_IS_OUT = 0.5
"""A week's data is out once this share of the series that had the week before have it too."""


class HubContest(Contest):
    kind = "hub"
    is_ongoing = ranks_each_target = True
    unused_settings = ("quantiles",)

    def __init__(self, folder: Path, settings: Settings) -> None:
        super().__init__(folder, settings)
        self.config = HubConfig(folder)
        self._requests, self._scored_requests = cache(self._find_requests), cache(self._find_scored_requests)
        self._entries: dict[tuple[pd.Timestamp, ...], list[pd.DataFrame]] = {}

    # The data and the calendar

    @cached_property
    def _data(self) -> TargetData:
        return read_target_data(self.config, self.settings)

    @cached_property
    def _as_published(self) -> Dataset:
        return self._data.dataset(self.config, self.settings)

    @cached_property
    def calendar(self) -> Calendar:
        newest = self._as_published.archive.rows["date"].max()
        if self._as_published.step != self._as_published.archive.step:
            newest = pd.offsets.Week(weekday=SATURDAY).rollback(newest)
        calendar = Calendar.of(self.config, newest, self._data.lag, self.settings.cutoff)
        day = max(self.config.rounds)
        if calendar.step != self._as_published.step or (calendar.date(day, 0) - newest).days % calendar.step:
            fix = "Add --weekly." if self._as_published.step == DAILY else "The two must fall on the same weekday."
            wanted = f"every {counted(calendar.step, 'day')} from {calendar.date(day, 0).date()}"
            raise UserError(f"{self.name} asks for dates {wanted}, but the target data has other dates. {fix}")
        return calendar

    @cached_property
    def dataset(self) -> Dataset:
        published = self._as_published
        return replace(published, archive=self.calendar.as_rounds_see(published.archive))

    @cached_property
    def _model_output(self) -> ModelOutput:
        return ModelOutput(self.config, self.calendar, self._data.group_columns)

    @property
    def first_horizon(self) -> int:
        return self.calendar.first_horizon

    def date_of_round(self, origin: pd.Timestamp) -> pd.Timestamp:
        return self.calendar.day_of(origin)

    # What each round asks for

    @cached_property
    def _named_targets(self) -> list[str]:
        known = list(dict.fromkeys(name for task in self.config.tasks for name in task.targets))
        return [target_named(name, known) for name in self.settings.target]

    def _last_reports(self, origin: pd.Timestamp) -> pd.Series:
        """By target and series, the newest date that an origin sees."""
        rows = self.dataset.archive.rows
        return rows[(rows["date"] < origin) & (rows["as_of"] <= origin)].groupby(["target", "region"])["date"].max()

    def _find_requests(self, origin: pd.Timestamp, samples: bool = False) -> tuple[list[Request], dict[str, str]]:
        """For the series with recent data, and for any other that the hub requires."""
        day, last = self.date_of_round(origin), self._last_reports(origin)
        required = {name for task in self.config.rounds[day].tasks for name in task.choices("location").required}
        series = defaultdict(set)
        for target, region in last.index[last >= origin - STALEST_DATA]:
            series[target].add(region)
        for target, region in last.index if required else ():
            if target in series and self.dataset.places[region] in required:
                series[target].add(region)
        requests, reasons = requests_of(self.config, self.calendar, day, series, self._data.group_columns, samples)
        if named := self._named_targets:
            # A rate change is the same forecast in other words, and goes with its count.
            requests = [r for r in requests if r.target in named or (r.quantity == "rate change" and r.source in named)]
            reasons = {target: why for target, why in reasons.items() if target in named}
        return requests, reasons

    def _round(self, day: pd.Timestamp) -> Round | None:
        """None if no target had recent data on that day."""
        origin, hub_round = self.calendar.origin_of(day), self.config.rounds[day]
        dates = self.dataset.archive.rows["date"]
        if not dates.min() < origin <= dates.max() + STALEST_DATA or not (requests := self._requests(origin)[0]):
            return None
        # The weekly forecast is the same whichever targets are handed in with it.
        weekly = [task for task in hub_round.tasks if any(r.source in task.targets for r in requests)]
        ends = [request.dates[-1] for request in requests if not request.quantity.startswith("peak")]
        last = max(ends or [self.calendar.date(day, horizon) for task in weekly for horizon in task.horizons])
        quantiles = [r for r in requests if r.output_type == "quantile" and r.quantity == "value"]
        return Round(
            origin,
            max(steps_between(origin, last, hub_round.step), 0) + 1,
            tuple(sorted({request.source for request in requests})),
            tuple(sorted({0.5, *({level for request in quantiles for level in request.levels} or HUB_LEVELS)})),
            tuple(sorted({region for request in requests for region in request.regions})),
        )

    @cached_property
    def _rounds(self) -> list[Round]:
        return list(filter(None, map(self._round, self.config.rounds)))

    def rounds(self) -> list[Round]:
        if not self._rounds:
            raise UserError(
                f"{self.name}: no round in tasks.json has a target with horizons, locations and recent data."
            )
        return self._rounds

    def contested(self, rounds: list[Round]) -> list[Round]:
        entered = {path.name[:10] for path in self._output_files(rounds)}
        newest = self.dataset.archive.rows["date"].max()
        past = [asked for asked in rounds if asked.origin <= newest]
        return [asked for asked in past if str(self.date_of_round(asked.origin).date()) in entered] or past or rounds

    def typical_round(self) -> Round:
        """The last rounds may be cut short by the season's end, or lack series that have gone quiet."""
        rounds = self.rounds()
        regions = {region for asked in rounds for region in asked.regions or ()}
        alike = [asked.horizon for asked in rounds if asked.targets == rounds[-1].targets]
        return replace(rounds[-1], horizon=max(alike), regions=tuple(sorted(regions)))

    def past_origins(
        self, latest: Round, start: pd.Timestamp | None, end: pd.Timestamp | None, count: int | None
    ) -> list[pd.Timestamp]:
        """A hub's data runs on between its seasons, when there is nothing to win, so its own rounds come first."""
        real = self.rounds() if start or end else self.contested(self.rounds())
        start, end = (day and self.calendar.origin_of(day) for day in (start, end))
        origins = [asked.origin for asked in real]
        return rolling_origins(self.dataset, latest.horizon, start, end, count, latest.origin, origins)

    # Choosing a round

    def has_closed(self, asked: Round) -> bool:
        return self.calendar.closes(self.date_of_round(asked.origin)) < self.config.today

    @cached_property
    def _newest_date(self) -> pd.Timestamp:
        rows, asked_for = self.dataset.archive.rows, {name for task in self.config.tasks for name in task.targets}
        newest = rows.loc[rows["target"].isin(asked_for), "date"].max()
        return newest - (newest - self.calendar.date(max(self.config.rounds), 0)).days % self.calendar.step * DAY

    def round_on(self, day: pd.Timestamp | None) -> Round:
        """That day's round, or else the one that follows the newest data."""
        day = self.calendar.round_to_enter(day, self._newest_date)
        if not any(task.horizons and task.choices("location").listed for task in self.config.rounds[day].tasks):
            raise UserError(f"{self.name}: weekahead needs 'horizon' and 'location' among the round's task ids.")
        if (asked := self._round(day)) is None:
            reasons = "; ".join(
                f"'{name}': {why}" for name, why in self._requests(self.calendar.origin_of(day))[1].items()
            )
            failure, fix = (DataNotOut, " Pull the hub.") if day > self._newest_date + STALEST_DATA else (UserError, "")
            raise failure(f"{self.name}: nothing can be forecast for round {day.date()} ({reasons}).{fix}")
        return asked

    def live_round(self, day: pd.Timestamp | None) -> Round:
        day = self.calendar.round_open_today(day, self._newest_date)
        wanted, last = day + self.calendar.newest * DAY, self._last_reports(self.calendar.origin_of(day))
        asked = self._round(day)
        if asked is not None:
            last = last[last.index.get_level_values("target").isin(asked.targets)]
        arrived, expected = ((last >= wanted - back * DAY).groupby("target").sum() for back in (0, self.calendar.step))
        if asked is None or not arrived.any() or (arrived < SHARE_THAT_IS_OUT * expected).any():
            raise DataNotOut(
                f"Round {day.date()} is open until {self.calendar.closes(day).date()}, but the data for "
                f"{wanted.date()} is not out yet. Pull the hub and try again, or drop --live to use the data in hand."
            )
        return asked

    def tell_about_round(self, asked: Round) -> None:
        day, rows = self.date_of_round(asked.origin), self.dataset.archive.rows
        unseen = rows.loc[rows["target"].isin(asked.targets) & (rows["as_of"] > asked.origin), "date"]
        is_past = self._newest_date >= asked.origin
        if self.has_closed(asked):
            later = [other.date() for other in self.calendar.open_rounds if other > day]
            advice = f" Round {later[0]} is open: pull the hub." if later and not is_past else ""
            log.warning(
                "The deadline for round %s passed on %s.%s", day.date(), self.calendar.closes(day).date(), advice
            )
        if is_past or len(unseen):
            advice = " If the hub extended its deadline, give --cutoff." if (unseen < asked.origin).any() else ""
            seen = f"round {day.date()} may see, which is what was out by {self.calendar.last_release(day).date()}"
            log.info("The clone has newer data than %s.%s", seen, advice)

    # Submitting

    def for_submission(self, asked: Round, peaks: bool = True) -> Round:
        requests, reasons = self._requests(asked.origin, self.settings.samples)
        for request in (request for request in requests if request.quantity.startswith("peak") and not peaks):
            reasons[request.target] = "it needs a forecast of the whole season"
        for target, why in reasons.items():
            log.warning("Left out '%s': %s.", target, why)
        tasks = self.config.rounds[self.date_of_round(asked.origin)].tasks
        for target, request in {request.target: request for request in requests if request.quantity == "value"}.items():
            places = self.dataset.places
            served = {places[name] for other in requests if other.target == target for name in other.regions}
            if lacking := sorted(set(tasks[request.task].choices("location").listed) - served):
                log.warning("No recent '%s' data, and so no forecast, for %s.", target, some(lacking))
        return deriving(asked, [request for request in requests if request.target not in reasons])

    def as_handed_in(self, forecasts: pd.DataFrame) -> pd.DataFrame:
        parts = [
            self._model_output.as_handed_in(rows, self.date_of_round(origin), self._requests(origin)[0])
            for origin, rows in forecasts.reset_index(drop=True).groupby("origin")
        ]
        return pd.concat(parts, ignore_index=True)

    def submission(self, forecasts: pd.DataFrame, asked: Round) -> pd.DataFrame:
        requests = self._requests(asked.origin, self.settings.samples)[0]
        return self._model_output.submission(forecasts, self.date_of_round(asked.origin), requests)

    def files(self, submission: pd.DataFrame, model: str, asked: Round, out: Path) -> dict[Path, bytes]:
        day = self.date_of_round(asked.origin)
        return submission_files(submission, model, day, out, self.config, self.settings.team)

    def check_destination(self, out: Path, check_table_path: Callable[[Path], None]) -> None:
        if out.is_file() or out.name.endswith(TABLE_FORMATS):
            raise UserError(f"{out}: for a hub, --out is the folder that is to hold model-output/, such as the clone.")

    def starter_config(self) -> str:
        return team_table(self.config.metadata_schema)

    def check(self, path: Path) -> list[Fault]:
        return list(hub_faults(path, self.config))

    def own_files(self) -> list[Path]:
        folders = ("hub-config", "target-data", "auxiliary-data", "supporting-files", "model-metadata")
        return [
            path for folder in (*folders, self.config.output_folder) for path in (self.folder / folder).rglob("*.*")
        ]

    # Scoring

    @property
    def metric(self) -> Metric:
        return self.rules.metric or "wis"

    def metric_of(self, target: str | None) -> str:
        kinds = {kind for task in self.config.tasks if target in task.targets for kind in task.outputs}
        return self.metric if kinds & {"quantile", "median"} else "rps"

    @property
    def scored_levels(self) -> tuple[float, ...]:
        return next((task.levels for task in self.config.newest_round.tasks if task.levels), HUB_LEVELS)

    def _output_files(self, rounds: list[Round]) -> list[Path]:
        """Chosen by name, so that no other season's files are opened."""
        days = {str(self.date_of_round(asked.origin).date()) for asked in rounds}
        files = sorted((self.folder / self.config.output_folder).glob("*/*"))
        return [path for path in files if path.name[:10] in days and path.suffix in (".csv", ".parquet")]

    def entries(self, rounds: list[Round]) -> list[pd.DataFrame]:
        if (key := tuple(asked.origin for asked in rounds)) not in self._entries:
            hub_round = self.config.rounds[self.date_of_round(rounds[-1].origin)]
            entries = self._model_output.read(self._output_files(rounds), hub_round)
            self._entries[key] = [self.in_our_spelling(entry) for entry in entries]
        return self._entries[key]

    def entry_in(self, table: Table) -> pd.DataFrame:
        return self._model_output.entry_in(table)

    def own_entry(self, model: str) -> Path | None:
        folder = self.folder / self.config.output_folder / model_id(self.settings.team, model)
        return folder if folder.is_dir() else None

    def for_ranking(self, rounds: list[Round]) -> list[Round]:
        """A derived target gets a board if a team entered it, or if it is asked for by name."""
        wanted = self._named_targets or {name for entry in self.entries(rounds) for name in entry["target"].unique()}
        return [
            deriving(
                asked, [r for r in self._requests(asked.origin)[0] if r.quantity != "value" and r.target in wanted]
            )
            for asked in rounds
        ]

    @cached_property
    def _final(self) -> dict[str, pd.DataFrame]:
        """By target, regions by dates: the hub's own answers if they are up to date, and else its newest values."""
        final, stated = {}, self._data.final
        for target, rows in observed(Panel.as_of(self.dataset), self.dataset.archive.targets).groupby("target"):
            answers = stated[stated["target"] == target]
            if len(answers) and answers["date"].max() >= rows["date"].max() and not self.dataset.weekly:
                rows = pd.concat([rows[rows["date"] < answers["date"].min()], answers])
            final[target] = rows.pivot(index="region", columns="date", values="value")
        return final

    def _find_scored_requests(self, origin: pd.Timestamp) -> list[Request]:
        """For every series that has an outcome, whether or not the round could see it."""
        series = {target: set(values.index) for target, values in self._final.items()}
        requests, _ = requests_of(
            self.config, self.calendar, self.date_of_round(origin), series, self._data.group_columns
        )
        return [request for request in requests if request.output_type in (*SCORED_TYPES, "median")]

    def truth(self, rounds: list[Round]) -> pd.DataFrame:
        parts = []
        for asked in rounds:
            weekly = [name for name in asked.targets if name in (self._named_targets or asked.targets)]
            wanted = {*weekly, *(request.target for request in getattr(asked, "requests", ()))}
            for request in (request for request in self._scored_requests(asked.origin) if request.target in wanted):
                cells = request.truth(self._final[request.source]).assign(origin=asked.origin)
                cells = with_horizon(cells, self.dataset.step, self.first_horizon)
                is_peak = request.quantity.startswith("peak")
                parts.append(cells.assign(horizon=0) if is_peak else cells[cells["date"] >= asked.origin])
        truth = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=[*CELL, "horizon", "truth"])
        return truth.drop_duplicates(CELL, ignore_index=True)

    def scores_region(self, region: str) -> bool:
        """A nation's total counts only where it stands alone, and an optional group only where none is required."""
        if self.rules.scored_regions:
            return super().scores_region(region)
        hub_round, groups = self.config.newest_round, self._data.group_columns
        place = self.dataset.places.get(region, region)
        required = "/".join(hub_round.fixed_ids.get(column, "") for column in groups)
        has_required = self.dataset.groups is not None and hub_round.fixed_ids.keys() >= set(groups)
        if has_required and region != series_ids([place], [required])[0]:
            return False
        return not NATIONAL.search(place) or len(hub_round.locations) == 1

    def score(self, entry: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
        """Each target is scored on the levels or the categories that its round asked for."""
        by_levels, by_categories = defaultdict(list), defaultdict(list)
        for (origin, target), rows in truth.groupby(["origin", "target"]).indices.items():
            request = next(request for request in self._scored_requests(origin) if request.target == target)
            task = self.config.rounds[self.date_of_round(origin)].tasks[request.task]
            if request.output_type == "pmf":
                by_categories[request.ids].extend(rows)
            else:
                by_levels[task.levels or (0.5,)].extend(rows)
        parts = [score_cells(entry, truth.iloc[rows], levels) for levels, rows in by_levels.items()]
        parts += [score_pmfs(entry, truth.iloc[rows], ids) for ids, rows in by_categories.items()]
        return pd.concat(parts)

    def references(self, target: str, teams: Collection[str]) -> list[str]:
        """A derived target has no flat baseline, and is scored against the hub's ensemble."""
        if self.rules.baseline:
            return [self.rules.baseline]
        models = {path.name for path in (self.folder / self.config.output_folder).glob("*")}

        def is_official(model: str) -> tuple[bool, bool]:
            """Teams have baselines and ensembles too. The hub's own team makes both, or has its name."""
            team = model.partition("-")[0]
            others = " ".join(other.lower() for other in models if other.startswith(f"{team}-"))
            is_named = team.lower() in f"hub {self.config.admin.get('name', '')}".lower().split()
            return "baseline" in others and "ensemble" in others, is_named

        def ending_in(word: str) -> list[str]:
            found = sorted((name for name in teams if name.lower().endswith(word)), key=len)
            return sorted((name for name in found if not name.startswith("weekahead-")), key=is_official, reverse=True)

        ensembles = [name for name in ending_in("ensemble") if any(is_official(name)) and target not in self._final]
        return ensembles + ending_in("baseline")
