"""What each of a hub's rounds asks for, given the data that it may see, and which round to enter."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path

import pandas as pd

from pipeline.contests.base import Contest, Day
from pipeline.contests.hub.calendar import Calendar, DataNotOut
from pipeline.contests.hub.config import HubConfig
from pipeline.contests.hub.derived import HubQuestion, Request, requests_of
from pipeline.contests.hub.target_data import TargetData
from pipeline.data.cadence import DAILY, DAY, steps_between
from pipeline.data.dataset import Dataset, target_named
from pipeline.data.panel import SATURDAY
from pipeline.evaluation.backtest import rolling_origins
from pipeline.forecasting.question import Question
from pipeline.messages import UserError, counted, log, some
from pipeline.settings import HUB_LEVELS, Settings

STALEST_DATA = 6 * 7 * DAY
SHARE_THAT_IS_OUT = 0.5
"""A week's data is out once this share of the series that had the week before have it too."""


class HubRounds(Contest):
    """The half of `HubContest` that asks."""

    def __init__(self, folder: Path, settings: Settings) -> None:
        super().__init__(folder, settings)
        self.config = HubConfig(folder, partial(_unlisted_rounds, folder, settings))
        self._last_reports, self._round = cache(self._find_last_reports), cache(self._find_round)

    @cached_property
    def data(self) -> TargetData:
        return TargetData(self.config, self.settings)

    @cached_property
    def calendar(self) -> Calendar:
        step, newest = self.data.dataset.step, self.data.dataset.archive.rows["date"].max()
        if step != self.data.dataset.archive.step:
            newest = pd.offsets.Week(weekday=SATURDAY).rollback(newest)
        lag = min(self.data.lags.values(), default=None)
        calendar = Calendar.of(self.config, newest, lag, self.settings.cutoff, self.data.dated_by_commits)
        asked = calendar.date(max(self.config.rounds), 0)
        if calendar.step != step or (asked - newest).days % step:
            fix = "Add --weekly." if step == DAILY else "The two must fall on the same weekday."
            wanted = f"every {counted(calendar.step, 'day')} from {asked.date()}"
            raise UserError(f"{self.name} asks for dates {wanted}, but the target data has other dates. {fix}")
        return calendar

    @cached_property
    def dataset(self) -> Dataset:
        return replace(self.data.dataset, archive=self.calendar.as_rounds_see(self.data.dataset.archive))

    def date_of_round(self, origin: pd.Timestamp) -> pd.Timestamp:
        return self.calendar.day_of(origin)

    @property
    def first_horizon(self) -> int:
        return self.calendar.first_horizon

    @cached_property
    def named_targets(self) -> list[str]:
        return [target_named(name, list(self.config.targets)) for name in self.settings.target]

    # What each round asks for

    def _find_last_reports(self, day: pd.Timestamp) -> pd.Series:
        """By target and series, the newest date that a round sees."""
        rows, origin = self.dataset.archive.rows, self.calendar.origin_of(day)
        return rows[(rows["date"] < origin) & (rows["as_of"] <= origin)].groupby(["target", "region"])["date"].max()

    def _requests(
        self, day: pd.Timestamp, samples: bool = False, late: tuple[str, ...] = ()
    ) -> tuple[list[Request], dict[str, str]]:
        """For the series with recent data, and for any other that the hub requires. None rests on a `late` target."""
        last, series = self._last_reports(day), defaultdict(set)
        required = {name for task in self.config.rounds[day].tasks for name in task.choices("location").required}
        for target, region in last.index[last >= self.calendar.origin_of(day) - STALEST_DATA]:
            series[target].add(region)
        for target, region in last.index if required else ():
            if target in series and self.dataset.places[region] in required:
                series[target].add(region)
        requests, reasons = requests_of(self.calendar, day, series, self.data.group_columns, samples)
        if named := self.named_targets:
            # A rate change is the same forecast in other words, and goes with its count.
            requests = [r for r in requests if r.target in named or (r.quantity == "rate change" and r.source in named)]
            reasons = {target: why for target, why in reasons.items() if target in named}
        reasons |= {request.target: "its data is not out yet" for request in requests if request.source in late}
        return [request for request in requests if request.source not in late], reasons

    def _find_round(self, day: pd.Timestamp, late: tuple[str, ...] = ()) -> HubQuestion | None:
        """None if no target had recent data on that day."""
        if not (requests := self._requests(day, late=late)[0]):
            return None
        origin, hub_round = self.calendar.origin_of(day), self.config.rounds[day]
        # The weekly forecast is the same whichever targets are handed in with it.
        weekly = [task for task in hub_round.tasks if any(r.source in task.targets for r in requests)]
        ends = [request.dates[-1] for request in requests if not request.is_peak]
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

    def rounds(self) -> list[Question]:
        if not (rounds := list[Question](filter(None, map(self._round, self.config.rounds)))):
            days, dates = list(self.config.rounds), self.dataset.archive.dates
            raise UserError(
                f"{self.name}: no round has recent data of a target that weekahead forecasts. The rounds run from "
                f"{days[0].date()} to {days[-1].date()}, and the data from {dates[0].date()} to {dates[-1].date()}."
            )
        return rounds

    def rounds_between(self, start: Day, end: Day) -> list[Question]:
        """Without dates, those that have submissions."""
        if start or end:
            days = (day for day in self.config.rounds if (start or day) <= day <= (end or day))
            return list(filter(None, map(self._round, days))) or super().rounds_between(start, end)
        past = [asked for asked in self.rounds() if asked.origin <= self.dataset.archive.dates[-1]]
        entered = dates_in_names(self.config.output_files())
        return [asked for asked in past if self.date_of_round(asked.origin) in entered] or past or self.rounds()

    def _typical_round(self) -> Question:
        """The last rounds may be cut short by the season's end, or lack series that have gone quiet."""
        *_, last = rounds = self.rounds()
        regions = tuple(sorted({region for asked in rounds for region in asked.regions or ()}))
        horizon = max(asked.horizon for asked in rounds if asked.targets == last.targets)
        return Question(last.origin, horizon, last.targets, last.levels, regions)

    def _backtest_origins(self, typical: Question, start: Day, end: Day, count: int | None) -> list[pd.Timestamp]:
        """A hub's data runs on between its seasons, when there is nothing to win, so its own rounds come first."""
        real = [asked.origin for asked in (self.rounds() if start or end else self.rounds_between(None, None))]
        start, end = (day and self.calendar.origin_of(day) for day in (start, end))
        return rolling_origins(self.dataset, typical.horizon, start, end, count, typical.origin, real)

    # Choosing a round

    def questions(self, day: Day = None, live: bool = False) -> list[Question]:
        rows = self.dataset.archive.rows
        newest = self.calendar.on_grid(rows.loc[rows["target"].isin(list(self.config.targets)), "date"].max())
        day = self.calendar.round_open_today(day, newest) if live else self.calendar.round_to_enter(day, newest)
        late = self._late_targets(day) if live else ()
        requests, reasons = self._requests(day, self.settings.samples, late)
        if (asked := self._round(day, late)) is None:
            causes = "; ".join(f"'{name}': {why}" for name, why in reasons.items())
            failure, fix = (DataNotOut, " Pull the hub.") if day > newest + STALEST_DATA else (UserError, "")
            raise failure(f"{self.name}: nothing can be forecast for round {day.date()} ({causes}).{fix}")
        self._tell_about_round(asked, day, is_past=newest >= asked.origin)
        for target, why in reasons.items():
            log.warning("Left out '%s': %s.", target, why)
        for target, task in {r.target: r.task for r in requests if r.quantity == "value"}.items():
            served = self.dataset.places[[name for r in requests if r.target == target for name in r.regions]]
            if lacking := sorted(set(self.config.rounds[day].tasks[task].choices("location").listed) - set(served)):
                log.warning("No recent '%s' data, and so no forecast, for %s.", target, some(lacking))
        return [replace(asked, requests=tuple(requests)).with_derived_outputs(requests, self.dataset.step)]

    def _missing_releases(self, asked: Question) -> dict[str, pd.Timestamp]:
        """For each target that lacks it, the newest week that the round would usually see."""
        day, missing = self.date_of_round(asked.origin), {}
        for target in asked.targets:
            usual = self.calendar.newest_by_deadline(day, self.data.lags.get(target, 0))
            last = self._last_reports(day)[target]
            arrived, expected = ((last >= usual - back * DAY).sum() for back in (0, self.calendar.step))
            if arrived < max(SHARE_THAT_IS_OUT * expected, 1):
                missing[target] = usual
        return missing

    def _late_targets(self, day: pd.Timestamp) -> tuple[str, ...]:
        """Those to leave out of an open round. A required one is waited for."""
        asked, tasks = self._round(day), self.config.rounds[day].tasks
        missing = self._missing_releases(asked) if asked else {}
        required = {name for task in tasks for name in task.choices(task.target_column).required}
        is_held_up = asked and any(r.source in missing and r.target in required for r in asked.requests)
        if is_held_up or self._round(day, tuple(missing)) is None:
            data = missing and f"the data of {some(map(repr, missing))} for {max(missing.values()).date()}"
            raise DataNotOut(
                f"Round {day.date()} is open until {self.calendar.closes(day).date()}, but {data or 'its data'} is "
                "not out yet. Pull the hub and try again, or drop --live to use the data in hand."
            )
        return tuple(missing)

    def _tell_about_round(self, asked: Question, day: pd.Timestamp, is_past: bool) -> None:
        rows, closes = self.dataset.archive.rows, self.calendar.closes(day)
        if closes < self.config.today:
            later = [other.date() for other in self.calendar.open_rounds if other > day]
            advice = f" Round {later[0]} is open: pull the hub." if later and not is_past else ""
            log.warning("The deadline for round %s passed on %s.%s", day.date(), closes.date(), advice)
        if is_past or (rows["target"].isin(asked.targets) & (rows["as_of"] > asked.origin)).any():
            seen = f"round {day.date()} may see, which is what was out by {self.calendar.last_release(day).date()}"
            log.info("The clone has newer data than %s.", seen)
        self._tell_of_missing_releases([asked])

    def _tell_of_missing_releases(self, rounds: list[Question]) -> None:
        days = defaultdict(list)
        for asked in rounds:
            for target in self._missing_releases(asked):
                days[target].append(self.date_of_round(asked.origin).date())
        for target, lacking in days.items():
            log.warning(
                f"The clone lacks the usual release of '{target}' for {counted(len(lacking), 'round')}, and so a "
                f"forecast starts from older data: {some(lacking, 30)}. A clone with its git history may have it. "
                "If the hub moved its deadline, give --cutoff."
            )


def _unlisted_rounds(folder: Path, settings: Settings) -> pd.DatetimeIndex:
    """Every week, on the weekday of the round named, or else of the teams' newest file, or else of the data."""
    config = HubConfig(folder)
    dates = TargetData(config, settings).rows["date"]
    anchor = pd.Timestamp(settings.round or max(dates_in_names(config.output_files()), default=dates.max()))
    days = pd.date_range(dates.min(), max(dates.max(), config.today) + STALEST_DATA)
    return days[days.day_of_week == anchor.day_of_week]


def dates_in_names(paths: Iterable[Path]) -> set[pd.Timestamp]:
    return set(pd.to_datetime([path.name[:10] for path in paths], format="%Y-%m-%d", errors="coerce").dropna())
