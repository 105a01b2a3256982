"""Which date each of a hub's horizons is, what a round may see, and which round to enter."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.contests.base import RoundClosed
from pipeline.contests.hub.config import SIDE_FOLDERS, HubConfig
from pipeline.data.archive import Archive
from pipeline.data.cadence import DAY
from pipeline.data.reading.table import Table
from pipeline.messages import UserError

Cutoff = date | Mapping[date, date] | None

TEAMS_CONSULTED = 3
FURTHEST_MOVE = 7 * DAY


class DataNotOut(UserError):
    exit_code = 3


@dataclass(frozen=True)
class Calendar:
    """Its numbers are days from the date that names a round."""

    config: HubConfig
    step: int
    horizon_zero: int
    origin: int
    """The round's origin. It differs from the round's date only where that date would see too much or too little."""
    cutoff: int
    """The last release that the round sees."""
    newest: int
    """The newest date that has usually been released by then."""
    moved: dict[pd.Timestamp, pd.Timestamp]
    """By round, the cut-offs that differ from the usual one."""

    @classmethod
    def of(
        cls, config: HubConfig, data_date: pd.Timestamp, lag: int | None, moved: Cutoff, to_deadline: bool = False
    ) -> "Calendar":
        """`data_date` is any date on the data's grid, and `lag` the usual days from a date to its release.

        With `to_deadline`, which suits releases dated by their commits, a round sees those up to a later deadline too.
        """
        day, hub_round = next(reversed(config.rounds.items()))
        step = hub_round.step
        zero = _stated_horizon_zero(config)
        if zero is None:
            listed = [value for value in hub_round.listed(hub_round.date_column) if value != "NA"]
            zero = -((day - (pd.Timestamp(listed[0]) if listed else data_date)).days % step)
        dates = {zero + horizon * step: horizon for task in hub_round.tasks for horizon in task.horizons}
        deadline = min((hub_round.closes - day).days, step - 1)
        before, origin, cutoff = zero % step - step, 0, max(-1, deadline) if to_deadline else -1
        if min(dates, default=0) == step and hub_round.closes >= day + (lag or 0) * DAY:
            # The round is named after the last week observed.
            origin, cutoff = 1, max(cutoff, min(lag or 0, step - 1))
        elif before in dates and (dates[before] > 0 or (before > -step and before + (lag or 0) > cutoff)):
            # The first week to forecast has ended, but is not yet published.
            origin = before
        published = min(origin - 1, cutoff - (lag or 0))
        # A round that still takes entries may use whatever has been published.
        today = config.today
        still_open = {
            other: today
            for other, rules in config.rounds.items()
            if other + cutoff * DAY < today <= min(rules.closes, other + cutoff * DAY + FURTHEST_MOVE)
        }
        newest = published - (published - zero) % step
        return cls(config, step, zero, origin, cutoff, newest, still_open | _by_round(moved, config))

    @property
    def first_horizon(self) -> int:
        """The hub's number for the first date from the origin on."""
        return -((self.horizon_zero - self.origin) // self.step)

    def date(self, day: pd.Timestamp, horizon: int | pd.Series) -> pd.Timestamp:
        return day + (self.horizon_zero + horizon * self.step) * DAY

    def on_grid(self, date: pd.Timestamp) -> pd.Timestamp:
        """The last date up to this one that a round could ask for."""
        return date - (date - self.date(max(self.config.rounds), 0)).days % self.step * DAY

    def horizons(self, day: pd.Timestamp, dates: pd.Series) -> pd.Series:
        return (dates - self.date(day, 0)) // (self.step * DAY)

    def origin_of(self, day: pd.Timestamp) -> pd.Timestamp:
        return day + self.origin * DAY if self.origin else day

    def day_of(self, origin: pd.Timestamp) -> pd.Timestamp:
        return origin - self.origin * DAY

    def last_release(self, day: pd.Timestamp) -> pd.Timestamp:
        return self.moved.get(day, day + self.cutoff * DAY)

    def newest_by_deadline(self, day: pd.Timestamp, lag: int) -> pd.Timestamp:
        """The newest date that a round usually has by its stated deadline, of data that takes `lag` days to come."""
        released = min(self.cutoff, (self.config.rounds[day].closes - day).days)
        published = min(self.origin - 1, released - lag)
        return day + (published - (published - self.horizon_zero) % self.step) * DAY

    def as_rounds_see(self, archive: Archive) -> Archive:
        """With releases redated, so that each round's origin sees exactly those up to its cut-off."""
        released = archive.rows["as_of"]
        for day, moved in self.moved.items():
            usual = day + self.cutoff * DAY
            if abs(moved - usual) > FURTHEST_MOVE:
                raise UserError(
                    f"--cutoff: round {day.date()} usually sees up to {usual.date()}. Move that a week at most."
                )
            released = released.mask(released.between(usual, moved), usual)
            released = released.mask(released.between(moved + DAY, usual), usual + DAY)
        return replace(archive, rows=archive.rows.assign(as_of=released)).delayed(self.origin - self.cutoff)

    def closes(self, day: pd.Timestamp) -> pd.Timestamp:
        return max(stated := self.config.rounds[day].closes, self.moved.get(day, stated))

    @property
    def open_rounds(self) -> list[pd.Timestamp]:
        today = self.config.today
        return [day for day, rules in self.config.rounds.items() if rules.opens <= today <= self.closes(day)]

    def round_to_enter(self, named: pd.Timestamp | None, newest: pd.Timestamp) -> pd.Timestamp:
        """The named round, or else the one that follows the `newest` date in the data."""
        days, following = list(self.config.rounds), newest - self.newest * DAY
        day = named or next((day for day in days if following <= day < following + 7 * DAY), following)
        if day not in days:
            nearest = [*[other for other in days if other < day][-1:], *[other for other in days if other > day][:1]]
            raise (UserError if named else RoundClosed)(
                f"The hub has no round on {day.date()} (its data ends on {newest.date()}). "
                f"Nearest rounds: {' and '.join(str(other.date()) for other in nearest)}. Choose one with --round."
            )
        return day

    def round_open_today(self, named: pd.Timestamp | None, newest: pd.Timestamp) -> pd.Timestamp:
        """Of several, the first that the data has not passed."""
        among = [self.round_to_enter(named, newest)] if named else list(self.config.rounds)
        if days := [day for day in self.open_rounds if day in among]:
            return next((day for day in days if day + self.newest * DAY >= newest), days[-1])
        today, rounds = self.config.today, self.config.rounds
        windows = [(day.date(), rounds[day].opens, self.closes(day)) for day in among]
        closed = [f"Round {day} closed on {closes.date()}." for day, _, closes in windows if closes < today]
        coming = [f"Round {day} opens on {opens.date()}." for day, opens, _ in windows if opens > today]
        raise RoundClosed(" ".join(["There is no round to enter today.", *closed[-1:], *coming[:1]]))


def _by_round(cutoff: Cutoff, config: HubConfig) -> dict[pd.Timestamp, pd.Timestamp]:
    if isinstance(cutoff, date):
        return {min(config.rounds, key=lambda day: abs(day.date() - cutoff)): pd.Timestamp(cutoff)}
    moved = {pd.Timestamp(day): pd.Timestamp(last) for day, last in (cutoff or {}).items()}
    for day in moved.keys() - config.rounds.keys():
        raise UserError(f"--cutoff: the hub has no round on {day.date()}.")
    return moved


def _stated_horizon_zero(config: HubConfig) -> int | None:
    """From the hub's own check of target dates, its table of them, or else its teams' latest files."""
    day, hub_round = next(reversed(config.rounds.items()))
    for function, arguments in config.extra_checks(str(day.date())):
        if function == "opt_check_tbl_horizon_timediff" and arguments.get("t0_colname") == hub_round.id_column:
            return 0
    columns = [hub_round.id_column, hub_round.date_column or "target_end_date", "horizon"]
    tables = [path for name in SIDE_FOLDERS for path in (config.folder / name).glob("*.csv")]
    latest = sorted({path.parent: path for path in config.output_files()}.values(), key=lambda path: path.name)
    for paths in ([path for path in tables if _first_line_has(path, columns)], latest[::-1]):
        if found := list(islice(_horizon_zeros(paths, columns, hub_round.step), TEAMS_CONSULTED)):
            return max(found, key=found.count)
        if hub_round.date_column is None:
            break
    return None


def _first_line_has(path: Path, columns: list[str]) -> bool:
    with path.open("rb") as file:
        header = file.readline()
    return all(column.encode() in header for column in columns)


def _horizon_zeros(paths: list[Path], columns: list[str], step: int) -> Iterator[int]:
    for path in paths:
        with suppress(UserError):  # a damaged file says nothing of the calendar
            table = Table.read(path)
            day, target_date, horizon = map(table.require, columns)
            days = (table.dates(target_date, blank_ok=True) - table.dates(day)).days - step * table.numbers(horizon)
            if np.isfinite(days).any():
                yield int(np.nanmedian(days))
