"""A hub clone as a contest."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import cast

import pandas as pd

from pipeline.contests.base import Contest, RoundClosed
from pipeline.contests.faults import TYPED_FORMATS, Fault
from pipeline.contests.hub.calendar import Calendar, DataNotOut
from pipeline.contests.hub.check import hub_faults
from pipeline.contests.hub.config import HubConfig
from pipeline.contests.hub.derived import HubQuestion, Request, requests_of
from pipeline.contests.hub.metadata import check_team, submission_files, team_table
from pipeline.contests.hub.model_output import ModelOutput
from pipeline.contests.hub.scoring import HubScoring
from pipeline.contests.hub.target_data import TargetData, read_target_data
from pipeline.data.cadence import DAILY, DAY, steps_between
from pipeline.data.dataset import Dataset, target_named
from pipeline.data.panel import SATURDAY
from pipeline.data.reading.table import Table
from pipeline.evaluation.backtest import rolling_origins
from pipeline.forecasting.forecast import Format
from pipeline.forecasting.question import Question
from pipeline.messages import UserError, counted, log, some
from pipeline.settings import HUB_LEVELS, Settings
from pipeline.storage.writes import TABLE_FORMATS

STALEST_DATA = 6 * 7 * DAY
SHARE_THAT_IS_OUT = 0.5
"""A week's data is out once this share of the series that had the week before have it too."""


class HubContest(Contest):
    kind = "hub"
    is_ongoing = True
    keep_in = Path("runs") / "kept"  # a hub would reject a stray file
    unused_settings = ("quantiles",)

    def __init__(self, folder: Path, settings: Settings) -> None:
        super().__init__(folder, settings)
        self.config = HubConfig(folder, partial(_unlisted_rounds, folder, settings))
        self._requests = cache(self._find_requests)

    @cached_property
    def scoring(self) -> HubScoring:
        return HubScoring(self)

    # The data and the calendar

    @cached_property
    def data(self) -> TargetData:
        return read_target_data(self.config, self.settings)

    @cached_property
    def _as_published(self) -> Dataset:
        return self.data.dataset(self.config, self.settings)

    @cached_property
    def calendar(self) -> Calendar:
        newest = self._as_published.archive.rows["date"].max()
        if self._as_published.step != self._as_published.archive.step:
            newest = pd.offsets.Week(weekday=SATURDAY).rollback(newest)
        lag = min(self.data.lags.values(), default=None)
        calendar = Calendar.of(self.config, newest, lag, self.settings.cutoff, self.data.dated_by_commits)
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
    def model_output(self) -> ModelOutput:
        return ModelOutput(self.config, self.calendar, self.data.group_columns)

    def date_of_round(self, origin: pd.Timestamp) -> pd.Timestamp:
        return self.calendar.day_of(origin)

    # What each round asks for

    @cached_property
    def named_targets(self) -> list[str]:
        known = list(dict.fromkeys(name for task in self.config.tasks for name in task.targets))
        return [target_named(name, known) for name in self.settings.target]

    def _last_reports(self, origin: pd.Timestamp) -> pd.Series:
        """By target and series, the newest date that an origin sees."""
        rows = self.dataset.archive.rows
        return rows[(rows["date"] < origin) & (rows["as_of"] <= origin)].groupby(["target", "region"])["date"].max()

    def _find_requests(
        self, origin: pd.Timestamp, samples: bool = False, late: tuple[str, ...] = ()
    ) -> tuple[list[Request], dict[str, str]]:
        """For the series with recent data, and for any other that the hub requires. None rests on a `late` target."""
        day, last = self.date_of_round(origin), self._last_reports(origin)
        required = {name for task in self.config.rounds[day].tasks for name in task.choices("location").required}
        series = defaultdict(set)
        for target, region in last.index[last >= origin - STALEST_DATA]:
            series[target].add(region)
        for target, region in last.index if required else ():
            if target in series and self.dataset.places[region] in required:
                series[target].add(region)
        requests, reasons = requests_of(self.config, self.calendar, day, series, self.data.group_columns, samples)
        if named := self.named_targets:
            # A rate change is the same forecast in other words, and goes with its count.
            requests = [r for r in requests if r.target in named or (r.quantity == "rate change" and r.source in named)]
            reasons = {target: why for target, why in reasons.items() if target in named}
        reasons |= {request.target: "its data is not out yet" for request in requests if request.source in late}
        return [request for request in requests if request.source not in late], reasons

    def _round(self, day: pd.Timestamp, late: tuple[str, ...] = ()) -> HubQuestion | None:
        """None if no target had recent data on that day."""
        origin, hub_round = self.calendar.origin_of(day), self.config.rounds[day]
        dates = self.dataset.archive.rows["date"]
        is_covered = dates.min() < origin <= dates.max() + STALEST_DATA
        if not is_covered or not (requests := self._requests(origin, False, late)[0]):
            return None
        # The weekly forecast is the same whichever targets are handed in with it.
        weekly = [task for task in hub_round.tasks if any(r.source in task.targets for r in requests)]
        ends = [request.dates[-1] for request in requests if not request.quantity.startswith("peak")]
        last = max(ends or [self.calendar.date(day, horizon) for task in weekly for horizon in task.horizons])
        quantiles = [r for r in requests if r.output_type == "quantile" and r.quantity == "value"]
        return HubQuestion(
            origin,
            max(steps_between(origin, last, hub_round.step), 0) + 1,
            tuple(sorted({request.source for request in requests})),
            tuple(sorted({0.5, *({level for request in quantiles for level in request.levels} or HUB_LEVELS)})),
            tuple(sorted({region for request in requests for region in request.regions})),
            requests=tuple(requests),
        )

    @cached_property
    def _rounds(self) -> list[Question]:
        return list(filter(None, map(self._round, self.config.rounds)))

    def rounds(self) -> list[Question]:
        if not self._rounds:
            days, dates = [day.date() for day in self.config.rounds], self.dataset.archive.rows["date"].dt.date
            raise UserError(
                f"{self.name}: no round has recent data of a target that weekahead forecasts. The rounds run from "
                f"{days[0]} to {days[-1]}, and the data from {dates.min()} to {dates.max()}."
            )
        return self._rounds

    def rounds_between(self, start: pd.Timestamp | None, end: pd.Timestamp | None) -> list[Question]:
        """Without dates, those that have submissions."""
        rounds = super().rounds_between(start, end)
        if start or end:
            return rounds
        entered = {path.name[:10] for path in self.output_files(rounds)}
        newest = self.dataset.archive.rows["date"].max()
        past = [asked for asked in rounds if asked.origin <= newest]
        return [asked for asked in past if str(self.date_of_round(asked.origin).date()) in entered] or past or rounds

    def _asked_again(
        self, horizon: int | None, start: pd.Timestamp | None, end: pd.Timestamp | None, count: int | None
    ) -> tuple[Question, list[pd.Timestamp]]:
        # The last rounds may be cut short by the season's end, or lack series that have gone quiet.
        *_, last = rounds = self.rounds()
        regions = tuple(sorted({region for asked in rounds for region in asked.regions or ()}))
        horizon = horizon or max(asked.horizon for asked in rounds if asked.targets == last.targets)
        # A hub's data runs on between its seasons, when there is nothing to win, so its own rounds come first.
        real = [asked.origin for asked in (rounds if start or end else self.rounds_between(None, None))]
        start, end = (day and self.calendar.origin_of(day) for day in (start, end))
        origins = rolling_origins(self.dataset, horizon, start, end, count, last.origin, real)
        return Question(last.origin, horizon, last.targets, last.levels, regions), origins

    # Choosing a round

    def questions(self, day: pd.Timestamp | None = None, live: bool = False) -> list[Question]:
        asked, late = self._live_round(day) if live else (self._round_on(day), ())
        self._tell_about_round(asked)
        requests, reasons = self._requests(asked.origin, self.settings.samples, late)
        for target, why in reasons.items():
            log.warning("Left out '%s': %s.", target, why)
        tasks = self.config.rounds[self.date_of_round(asked.origin)].tasks
        for target, request in {request.target: request for request in requests if request.quantity == "value"}.items():
            places = self.dataset.places
            served = {places[name] for other in requests if other.target == target for name in other.regions}
            if lacking := sorted(set(tasks[request.task].choices("location").listed) - served):
                log.warning("No recent '%s' data, and so no forecast, for %s.", target, some(lacking))
        return [replace(asked, requests=tuple(requests)).with_derived_outputs(requests, self.dataset.step)]

    def _has_closed(self, asked: Question) -> bool:
        return self.calendar.closes(self.date_of_round(asked.origin)) < self.config.today

    @cached_property
    def _newest_date(self) -> pd.Timestamp:
        rows, asked_for = self.dataset.archive.rows, {name for task in self.config.tasks for name in task.targets}
        newest = rows.loc[rows["target"].isin(asked_for), "date"].max()
        return newest - (newest - self.calendar.date(max(self.config.rounds), 0)).days % self.calendar.step * DAY

    def _round_on(self, day: pd.Timestamp | None) -> HubQuestion:
        """That day's round, or else the one that follows the newest data."""
        day = self.calendar.round_to_enter(day, self._newest_date)
        if (asked := self._round(day)) is None:
            reasons = "; ".join(
                f"'{name}': {why}" for name, why in self._requests(self.calendar.origin_of(day))[1].items()
            )
            failure, fix = (DataNotOut, " Pull the hub.") if day > self._newest_date + STALEST_DATA else (UserError, "")
            raise failure(f"{self.name}: nothing can be forecast for round {day.date()} ({reasons}).{fix}")
        return asked

    def missing_releases(self, asked: Question) -> dict[str, pd.Timestamp]:
        """For each target that lacks it, the newest week that the round would usually see."""
        day, last, missing = self.date_of_round(asked.origin), self._last_reports(asked.origin), {}
        for target in asked.targets:
            usual = self.calendar.newest_by_deadline(day, self.data.lags.get(target, 0))
            arrived, expected = ((last[target] >= usual - back * DAY).sum() for back in (0, self.calendar.step))
            if arrived < max(SHARE_THAT_IS_OUT * expected, 1):
                missing[target] = usual
        return missing

    def _live_round(self, day: pd.Timestamp | None) -> tuple[HubQuestion, tuple[str, ...]]:
        """The open round without the targets whose data is late, and those targets. A required one is waited for."""
        day = self.calendar.round_open_today(day, self._newest_date)
        asked = self._round(day)
        missing = self.missing_releases(asked) if asked else {}
        required = {
            name for task in self.config.rounds[day].tasks for name in task.choices(task.target_column).required
        }
        is_held_up = asked and any(r.source in missing and r.target in required for r in asked.requests)
        if is_held_up or (asked := self._round(day, tuple(missing))) is None:
            data = (
                f"the data of {some(map(repr, missing))} for {max(missing.values()).date()}" if missing else "its data"
            )
            raise DataNotOut(
                f"Round {day.date()} is open until {self.calendar.closes(day).date()}, but {data} is not out yet. "
                "Pull the hub and try again, or drop --live to use the data in hand."
            )
        return asked, tuple(missing)

    def _tell_about_round(self, asked: Question) -> None:
        day, rows = self.date_of_round(asked.origin), self.dataset.archive.rows
        is_past = self._newest_date >= asked.origin
        if self._has_closed(asked):
            later = [other.date() for other in self.calendar.open_rounds if other > day]
            advice = f" Round {later[0]} is open: pull the hub." if later and not is_past else ""
            log.warning(
                "The deadline for round %s passed on %s.%s", day.date(), self.calendar.closes(day).date(), advice
            )
        if is_past or (rows["target"].isin(asked.targets) & (rows["as_of"] > asked.origin)).any():
            seen = f"round {day.date()} may see, which is what was out by {self.calendar.last_release(day).date()}"
            log.info("The clone has newer data than %s.", seen)
        self.tell_of_missing_releases([asked])

    def tell_of_missing_releases(self, rounds: list[Question]) -> None:
        days = defaultdict(list)
        for asked in rounds:
            for target in self.missing_releases(asked):
                days[target].append(self.date_of_round(asked.origin).date())
        for target, lacking in days.items():
            log.warning(
                "The clone lacks the usual release of '%s' for %s, and so a forecast starts from older data: %s. "
                "A clone with its git history may have it. If the hub moved its deadline, give --cutoff.",
                target,
                counted(len(lacking), "round"),
                some(lacking, 30),
            )

    # Formatting

    @property
    def format(self) -> Format:
        return self.model_output.entry

    def submission(self, entry: pd.DataFrame, asked: Question) -> pd.DataFrame:
        requests = list(cast(HubQuestion, asked).requests)
        return self.model_output.submission(entry, self.date_of_round(asked.origin), requests)

    def files(
        self, submission: pd.DataFrame, model: str, asked: Question, out: Path, replacing: bool
    ) -> dict[Path, bytes]:
        day = self.date_of_round(asked.origin)
        files = submission_files(submission, model, day, out, self.config, self.settings.team)
        path, content = next(iter(files.items()))
        if path.is_file() and path.read_bytes() != content and self._has_closed(asked) and not replacing:
            raise RoundClosed(
                f"Round {day.date()} has closed, and {path} is your record of it. The new "
                "forecast differs, so nothing was written. Choose another --out, or give --replace."
            )
        return files

    def check_destination(self, out: Path, check_table_path: Callable[[Path], None]) -> None:
        if out.is_file() or out.name.endswith(TABLE_FORMATS):
            raise UserError(f"{out}: for a hub, --out is the folder that is to hold model-output/, such as the clone.")
        check_team(self.settings.team, self.config.metadata_schema, out)

    def starter_config(self) -> str:
        return team_table(self.config.metadata_schema)

    def check(self, path: Path) -> list[Fault]:
        return list(hub_faults(path, HubConfig(self.folder, lambda: _dates_in_names([path]) or [self.config.today])))

    def own_files(self) -> list[Path]:
        folders = ("hub-config", "target-data", "auxiliary-data", "supporting-files", "model-metadata")
        return [
            path for folder in (*folders, self.config.output_folder) for path in (self.folder / folder).rglob("*.*")
        ]

    def _entry_in(self, table: Table) -> pd.DataFrame:
        return self.model_output.entry_in(table)

    def output_files(self, rounds: list[Question]) -> list[Path]:
        """Chosen by name, so that no other season's files are opened."""
        days = {str(self.date_of_round(asked.origin).date()) for asked in rounds}
        files = sorted((self.folder / self.config.output_folder).glob("*/*"))
        return [path for path in files if path.name[:10] in days and path.suffix in (".csv", *TYPED_FORMATS)]


def _unlisted_rounds(folder: Path, settings: Settings) -> pd.DatetimeIndex:
    """Every week, on the weekday of the round named, or else of the teams' newest file, or else of the data."""
    config = HubConfig(folder)
    dates, files = read_target_data(config, settings).rows["date"], f"{config.output_folder}/*/*"
    newest = max(_dates_in_names(folder.glob(files)), default=dates.max())
    anchor = pd.Timestamp(settings.round or newest)
    days = pd.date_range(dates.min(), max(dates.max(), config.today) + STALEST_DATA)
    return days[days.day_of_week == anchor.day_of_week]


def _dates_in_names(paths: Iterable[Path]) -> list[pd.Timestamp]:
    return list(pd.to_datetime([path.name[:10] for path in paths], format="%Y-%m-%d", errors="coerce").dropna())
