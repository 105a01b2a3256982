"""What a round asks for, and what of it is read off a forecast's paths: samples, rate changes and peaks."""

from bisect import bisect
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import Literal

import numpy as np
import pandas as pd

from features.windows import Array
from pipeline.contests.hub.calendar import Calendar
from pipeline.contests.hub.config import HubRound, ModelTask
from pipeline.contests.hub.target_data import shared_words
from pipeline.data.cadence import DAY, steps_between
from pipeline.data.headers import words_of
from pipeline.forecasting.forecast import Forecast
from pipeline.forecasting.question import Question
from pipeline.forecasting.tables import COLUMNS, product_table
from pipeline.messages import log

WRITTEN = ("quantile", "median", "mean", "sample", "cdf")
"""The first of these that a target takes is written, and so is any that it requires."""
PATHS = 2000
CATEGORIES = ("large_decrease", "decrease", "stable", "increase", "large_increase")
STABLE_RATES = (0.3, 0.5, 0.7, 1.0)
LARGE_RATES = (1.7, 3.0, 4.0, 5.0)
"""FluSight's limits for horizons 0 to 3, in admissions per 100,000."""
ALWAYS_STABLE_BELOW = 10
SEASON_MARGIN = pd.Timedelta(weeks=10)
"""Rounds further apart than this belong to different seasons."""
LATE_REVISION = 0.02
"""The typical share by which a settled week still moves before the season is scored."""
LEAST_CHANCE = 1e-4
"""No category is ruled out, as one miss would then cost a team any log score."""

Quantity = Literal["value", "rate change", "peak size", "peak week"]


@dataclass(frozen=True)
class Request:
    """One output type of one target, as one of a round's model tasks asks for it."""

    task: int
    target: str
    source: str
    """The observed target that it is read off, which may be itself."""
    quantity: Quantity
    output_type: str
    ids: tuple[str, ...]
    regions: tuple[str, ...]
    dates: tuple[pd.Timestamp, ...]
    """The source's dates that settle it. For a rate change, the first is the week that it is measured from."""
    populations: tuple[float, ...] = ()

    @property
    def is_peak(self) -> bool:
        return self.quantity.startswith("peak")

    @property
    def cell_dates(self) -> tuple[pd.Timestamp, ...]:
        """The dates of its rows in a forecast table. A peak goes by its season's last week."""
        return {"value": self.dates, "rate change": self.dates[1:]}.get(self.quantity, self.dates[-1:])

    def outcomes(self, paths: Array) -> Array:
        """From the source's regions by dates by paths, regions by cells by paths. A category is its position."""
        if self.quantity == "value":
            return paths
        if self.quantity == "rate change":
            return rate_changes(paths.round(), np.array(self.populations))
        return peak_sizes(paths) if self.quantity == "peak size" else peak_weeks(paths)

    def summary(self, outcomes: Array) -> Array:
        """Regions by cells by ids."""
        if self.output_type == "sample":
            return outcomes
        if self.output_type == "mean":
            return outcomes.mean(axis=2, keepdims=True)
        if self.output_type == "cdf":
            return (outcomes[..., None] <= np.array(self.ids, float)).mean(axis=2)
        if self.output_type == "pmf":
            chances = (outcomes[..., None] == np.arange(len(self.ids))).mean(axis=2) + LEAST_CHANCE
            chances = (chances / chances.sum(axis=2, keepdims=True)).round(6)
            likeliest = np.arange(len(self.ids)) == chances.argmax(axis=2, keepdims=True)
            return (chances + likeliest * (1 - chances.sum(axis=2, keepdims=True))).round(6)
        return np.moveaxis(np.quantile(outcomes, self.levels, axis=2), 0, 2)

    @property
    def levels(self) -> list[float]:
        """Of quantiles or a median."""
        return [float(level or 0.5) for level in self.ids]

    def truth(self, final: pd.DataFrame) -> pd.DataFrame:
        """`region, date, value`, from the source's final values by region and date. A peak waits for its season."""
        values = final.reindex(index=list(self.regions), columns=list(self.dates)).to_numpy(float)
        values = np.where(self.is_peak and final.columns.max() < self.dates[-1], np.nan, values)
        return self.table(value=self.outcomes(values[..., None]))

    def table(self, ids: bool = False, **columns: Array) -> pd.DataFrame:
        """A row for each cell, or for each of its `ids` too."""
        keys = {"target": [self.target], "region": self.regions, "date": self.cell_dates}
        return product_table(keys | {"output_type_id": self.ids} if ids else keys, columns)


def requests_of(
    calendar: Calendar,
    day: pd.Timestamp,
    series: Mapping[str, Collection[str]],
    group_columns: list[str],
    samples: bool = False,
) -> tuple[list[Request], dict[str, str]]:
    """What can be handed in, given each observed target's `series`, and why each other target cannot."""
    hub_round, requests, reasons = calendar.config.rounds[day], list[Request](), {}
    populations = calendar.config.populations
    for number, task in enumerate(hub_round.tasks):
        for target in task.targets:
            quantity = _quantity_of(task, target)
            source = target if quantity in ("value", None) else _source_of(target, hub_round)
            regions = [name for name in task.series(group_columns) if name in series.get(source, ())]
            if quantity == "rate change":
                regions = [name for name in regions if populations.get(name, 0) > 0]
            if quantity is None:
                reasons[target] = "weekahead does not forecast this kind of target"
            elif not series.get(source):
                reasons[target] = "no recent data" if source == target else f"no recent data of '{source}'"
            elif not regions:
                reasons[target] = "no populations" if quantity == "rate change" else "no data for its locations"
            elif not (dates := _dates_of(quantity, task, calendar, day)):
                reasons[target] = "the dates that tasks.json lists for it are not this round's"
            else:
                sizes = tuple(map(populations.__getitem__, regions)) if quantity == "rate change" else ()
                is_served = any(earlier.target == target for earlier in requests)
                for kind in _output_types(task, quantity, samples, is_served):
                    output = task.outputs[kind]
                    count = output.sampling.get("min_samples_per_task", 0)
                    ids = tuple(map(str, range(count))) if kind == "sample" else output.ids.allowed
                    ids = CATEGORIES if quantity == "rate change" else ids
                    ids = tuple(sorted(ids)) if quantity == "peak week" else ids
                    requests.append(Request(number, target, source, quantity, kind, ids, tuple(regions), dates, sizes))
    served = {request.target for request in requests}
    return requests, {target: why for target, why in reasons.items() if target not in served}


def _quantity_of(task: ModelTask, target: str) -> Quantity | None:
    pmf, has_values = task.outputs.get("pmf"), bool(task.outputs.keys() & WRITTEN)
    if task.horizons:
        is_change = pmf and sorted(pmf.ids.allowed) == sorted(CATEGORIES)
        return "value" if has_values else "rate change" if is_change else None
    if "peak" not in words_of(target):
        return None
    if pmf and pmf.ids.types == {"Date"}:
        return "peak week"
    return "peak size" if has_values and not {"week", "time", "date"} & set(words_of(target)[1:2]) else None


def _source_of(target: str, hub_round: HubRound) -> str:
    """The weekly target whose name is most like this one's, and of two such, a count."""
    sources = {name: task for task in hub_round.tasks for name in task.targets if _quantity_of(task, name) == "value"}
    return max(sources, key=lambda name: (shared_words(name, target), sources[name].counts(name)), default=target)


def _output_types(task: ModelTask, quantity: Quantity, samples: bool, is_served: bool) -> list[str]:
    """A second model task for a target that `is_served` is entered only if it must be, or for its samples."""
    if quantity in ("rate change", "peak week"):
        return ["pmf"]
    offered = [kind for kind in WRITTEN if kind in task.outputs]
    if is_served and offered == ["sample"] and not task.choices(task.target_column).required:
        return offered if samples else []
    wanted = [*offered[:1], *(["sample"] if samples else [])]
    return [kind for kind in offered if kind in wanted or task.outputs[kind].is_required]


def _dates_of(quantity: Quantity, task: ModelTask, calendar: Calendar, day: pd.Timestamp) -> tuple[pd.Timestamp, ...]:
    if quantity in ("peak size", "peak week"):
        listed = sorted(task.outputs["pmf"].ids.allowed) if quantity == "peak week" else []
        season = season_of(calendar, day)
        return season if not listed or listed == [str(week.date()) for week in season] else ()
    # Horizons past the required ones are extras, and weeks already reported go only where they are required.
    required = [int(horizon) for horizon in task.choices("horizon").required]
    last = max(required) if max(required, default=-1) > calendar.first_horizon else max(task.horizons, default=0)
    horizons = [h for h in task.horizons if calendar.first_horizon <= h <= last or h in required]
    if quantity == "rate change":
        horizons = [h for h in range(len(STABLE_RATES)) if h in task.horizons]
        horizons = horizons if horizons == list(range(len(horizons))) else []
    allowed = task.ids.get(calendar.config.rounds[day].date_column or "")
    dates = [calendar.date(day, horizon) for horizon in horizons]
    dates = [date for date in dates if allowed is None or str(date.date()) in allowed.allowed]
    return (calendar.date(day, -1), *dates) if quantity == "rate change" and dates else tuple(dates)


def season_of(calendar: Calendar, day: pd.Timestamp) -> tuple[pd.Timestamp, ...]:
    """The weeks in which a round's peak may fall: those that the hub lists, or else those of its run of rounds."""
    rounds = calendar.config.rounds
    for task in rounds[day].tasks:
        if any(_quantity_of(task, name) == "peak week" for name in task.targets):
            weeks = sorted(task.outputs["pmf"].ids.allowed)
            if pd.Timestamp(weeks[0]) - SEASON_MARGIN <= day <= pd.Timestamp(weeks[-1]) + SEASON_MARGIN:
                return tuple(map(pd.Timestamp, weeks))
    starts = [later for earlier, later in pairwise(rounds) if later - earlier > SEASON_MARGIN]
    run = [other for other in rounds if bisect(starts, other) == bisect(starts, day)]
    first, last = calendar.date(run[0], 0), calendar.date(run[-1], 0)
    return tuple(pd.date_range(first, last, freq=calendar.step * DAY)) if run[-1] - run[0] < 365 * DAY else ()


def peak_sizes(paths: Array) -> Array:
    """The highest week of each path.

    >>> peak_sizes(np.array([[[3, 9], [8, 9], [np.nan, 1]]])).ravel()
    array([8., 9.])
    """
    return np.fmax.reduce(paths, axis=1, keepdims=True)


def peak_weeks(paths: Array) -> Array:
    """The position of each path's highest week. A tie has none.

    >>> peak_weeks(np.array([[[3, 9], [8, 9], [np.nan, 1]]])).ravel()
    array([ 1., nan])
    """
    is_peak = paths == peak_sizes(paths)
    return np.where(is_peak.sum(axis=1, keepdims=True) == 1, is_peak.argmax(axis=1, keepdims=True), np.nan)


def rate_changes(counts: Array, populations: Array) -> Array:
    """Each later week's category of change from the first.

    >>> rate_changes(np.array([[[100], [109], [40]]]), np.array([2e6])).ravel()
    array([2., 0.])
    """
    change = counts[:, 1:] - counts[:, :1]
    size = np.abs(change)
    stable, large = (
        np.outer(populations / 1e5, rates[: change.shape[1]])[..., None] for rates in (STABLE_RATES, LARGE_RATES)
    )
    return 2 + np.sign(change) * (size >= np.maximum(stable, ALWAYS_STABLE_BELOW)) * (1.0 + (size >= large))


@dataclass(frozen=True)
class HubQuestion(Question):
    requests: tuple[Request, ...] = ()
    derived: tuple[Request, ...] = ()
    """The requests, or their dates, that are to be read off paths."""

    def with_derived_outputs(self, requests: Collection[Request], step: int) -> "HubQuestion":
        """Set to work out whatever of these the quantiles ahead do not already hold."""
        derived, horizons = [], dict[str, int]()
        for request in requests:
            if request.quantity == "value" and request.output_type in ("quantile", "median"):
                request = replace(request, dates=tuple(date for date in request.dates if date < self.origin))
            if request.dates:
                derived.append(request)
                remaining = steps_between(self.origin, request.dates[-1], step) + 1
                horizons[request.source] = max(horizons.get(request.source, self.horizon), remaining)
        return replace(self, derived=tuple(derived), path_horizons=tuple(horizons.items()))


def derived_rows(
    table: pd.DataFrame, forecasts: Mapping[str, Forecast], requests: Collection[Request]
) -> Iterator[pd.DataFrame]:
    """The forecast table's columns, with `output_type` and `output_type_id`."""
    paths_of = cache(lambda target, *cells: forecasts[target].paths_on(*cells))
    for request in (request for request in requests if request.source in forecasts):
        forecast = forecasts[request.source]
        if not forecast.reaches(request.dates[-1]):
            log.warning("Left out '%s': it needs a forecast of the whole season.", request.target)
            continue
        count = len(request.ids) if request.output_type == "sample" else PATHS
        paths = paths_of(request.source, request.regions, request.dates, count)
        if request.is_peak:
            # Without late revisions, a peak that has passed would have an interval of no width.
            revisions = np.random.default_rng([forecast.seed, 5]).laplace(0, LATE_REVISION, paths.shape)
            paths = (paths + 1e-6) * np.exp(revisions)
        rows = request.table(ids=True, value=request.summary(request.outcomes(paths)))
        rows = rows.assign(model=table["model"].iloc[0], origin=forecast.panel.origin, output_type=request.output_type)
        rows["quantile"] = rows["output_type_id"].astype(float) if request.output_type == "quantile" else np.nan
        # A blend's entries may leave a region out, or stop short of the last horizon.
        given = table[table["target"] == request.source]
        last_given = given.groupby("region")["date"].max().reindex(rows["region"]).to_numpy()
        is_covered = pd.notna(last_given) if request.is_peak else rows["date"] <= last_given
        yield rows.loc[is_covered, [*COLUMNS, "output_type", "output_type_id"]].dropna(subset="value")
