"""Each series' limit: one that the user gave, or what is usual for the time of year."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from features.windows import Array, Positions
from pipeline.data.cadence import MONTHLY, STEPS_A_YEAR, steps_a_week
from pipeline.data.dataset import Dataset, target_named
from pipeline.data.names import SeriesNames
from pipeline.data.panel import Panel
from pipeline.data.reading.columns import is_measurement, place_columns, region_ids
from pipeline.data.reading.regions import comparable
from pipeline.data.reading.table import Source, Table
from pipeline.data.spec import TargetSpec
from pipeline.messages import UserError
from pipeline.settings import Settings

LIMIT_NAMES = ("limit", "threshold", "exceeds", "capacity", "value")
FEWEST_YEARS, MOST_YEARS = 3, 10
FEW_CASES = 4
"""No more than this is never unusual, nor a peak. Farrington's method too raises no alarm under five cases."""
OUTLYING_FACTOR, OUTLYING_DEVIATIONS = 3, 4
"""A year is left out if it is this many times the median year, or as far below, and this many median deviations off."""


@dataclass(frozen=True)
class Limit:
    """A blank region, group or target stands for all of them."""

    value: float
    region: str = ""
    group: str = ""
    target: str = ""
    place: str = "--exceeds"
    """Where it was written, for messages."""


def read_limits(source: float | Source, dataset: Dataset, settings: Settings) -> list[Limit]:
    """From one number, or a table with a limit for each region and, if they differ, each group or target."""
    if isinstance(source, float | int):
        return [Limit(float(source))]
    table = Table.read(source, settings)
    group, target = table.find("group", *settings.group_column), table.find("target")
    numeric = [column for column in table.columns if column != group and is_measurement(table, column)]
    value = table.find(*LIMIT_NAMES) or (numeric[0] if len(numeric) == 1 else table.require(*LIMIT_NAMES))
    labels = [column for column in table.columns if column not in (value, group, target)]
    if not (places := list(place_columns(table, labels)) or labels[:1]):
        raise UserError(f"{table.name}: no column names the region. Add one named 'region'.")
    if group is None and dataset.groups is not None:
        known = set(comparable(dataset.groups["group"].unique()))
        group = next((c for c in labels if c not in places and known & set(comparable(table.text(c).categories))), None)
    texts = [table.text(column) if column else [""] * len(table.cells) for column in (group, target)]
    rows = zip(table.numbers(value), region_ids(table, places), *texts, table.cells.index, strict=True)
    return [
        Limit(amount, region, of_group, name and target_named(name, dataset.archive.targets), f"{table.name}, row {at}")
        for amount, region, of_group, name, at in rows
        if np.isfinite(amount)
    ]


def limits_by_series(
    limits: list[Limit], panels: Mapping[str, Panel], totals: bool
) -> Iterator[tuple[str, str, float]]:
    """Targets, series and their limits. The narrowest row wins, and two that are as narrow must agree."""
    hierarchies = {target: panel.hierarchy for target, panel in panels.items()}
    names = SeriesNames.of(next(iter(panels.values())).known)
    names = names.with_sums(hierarchy.sums for hierarchy in hierarchies.values() if totals)
    group_of = names.table["group"].to_dict()
    chosen: dict[tuple[str, str], Limit] = {}
    for limit in sorted(limits, key=_narrowness):
        try:
            ids = names.find(limit.region, limit.group, limit.place)
        except UserError as error:
            raise UserError(error.message + ("" if totals else " A total needs --totals.")) from None
        for target, hierarchy in hierarchies.items():
            # A region's limit is for all its groups together, where that is forecast.
            is_whole = limit.region and not limit.group and len(ids) > 1
            together = [one for one in ids if group_of[one] == hierarchy.all_groups] if is_whole else []
            for one in (together or ids) if limit.target in ("", target) else ():
                other, chosen[target, one] = chosen.get((target, one), limit), limit
                if _narrowness(other) == _narrowness(limit) and other.value != limit.value:
                    earlier = f"the limit {other.value:,.10g}, in {other.place.rpartition(', ')[2]}"
                    raise UserError(f"{limit.place}: {names.labels[one]} already has {earlier}. Keep one.")
    return ((target, one, limit.value) for (target, one), limit in chosen.items())


def _narrowness(limit: Limit) -> tuple[bool, bool, bool]:
    return bool(limit.region), bool(limit.group), bool(limit.target)


@dataclass(frozen=True)
class Usual:
    """What is usual for the time of year. Arrays are series by dates, and NaN with too few past years."""

    level: Array
    limit: Array
    """The level, but never under a few cases."""
    outlying: NDArray[np.bool_]
    """Also by years back, from one: those that were far from the others, and were left out."""

    @classmethod
    def of(
        cls,
        history: pd.DataFrame,
        steps: Positions,
        step: int,
        spec: TargetSpec,
        percentile: float,
        skip: Collection[int],
    ) -> "Usual":
        """For `steps` past the history's end. A running total is the latest plus what past years added in that time."""
        runs_on = spec.cumulative and not spec.restart
        history = history.ffill(axis=1) if spec.cumulative else history
        values = np.where(pd.DatetimeIndex(history.columns).year.isin(skip), np.nan, history)
        past = _in_past_years(values, steps, step) - (_in_past_years(values, np.zeros(1, int), step) if runs_on else 0)
        years = np.log(np.maximum(spec.transform(quantile_of(past, 0.5)), 0) + FEW_CASES)
        gaps = np.abs(years - quantile_of(years, 0.5)[..., None])
        enough = np.isfinite(years).sum(axis=2, keepdims=True) >= FEWEST_YEARS
        far = np.maximum(np.log(OUTLYING_FACTOR), OUTLYING_DEVIATIONS * quantile_of(gaps, 0.5))
        outlying = enough & (gaps > far[..., None])
        kept = np.where((enough & ~outlying)[..., None], past, np.nan).reshape(*past.shape[:2], -1)
        level, latest = quantile_of(kept, percentile / 100), history.to_numpy()[:, -1:] if runs_on else 0
        return cls(spec.round(latest + level), spec.round(latest + np.maximum(level, few_cases(spec))), outlying)


def few_cases(spec: TargetSpec) -> float:
    """In the data's own terms. Whole percentages or rates do not tell how much one case is."""
    return spec.offset + FEW_CASES * spec.unit * (spec.is_count or spec.unit < 1)


def quantile_of(values: Array, level: float) -> Array:
    """Along the last axis, gaps aside. NumPy's own takes a Python call for each row with a gap.

    >>> quantile_of(np.array([[1, np.nan, 3], [np.nan] * 3]), 0.75).tolist()
    [2.5, nan]
    """
    ordered, at = np.sort(values), level * np.maximum(np.isfinite(values).sum(axis=-1, keepdims=True) - 1, 0)
    low, high = (np.take_along_axis(ordered, rounded(at).astype(int), -1) for rounded in (np.floor, np.ceil))
    return (low + (high - low) * (at % 1))[..., 0]


def _in_past_years(history: Array, steps: Positions, step: int) -> Array:
    """Series by steps by years back by the same month, or by the same weekday of the three nearest weeks."""
    week, last = steps_a_week(step), history.shape[1] - 1
    years = np.arange(1, min(MOST_YEARS, last // STEPS_A_YEAR[step] + 2) + 1)[:, None]
    lags = week * (np.round(years * STEPS_A_YEAR[step] / week).astype(int) + ([0] if step == MONTHLY else [-1, 0, 1]))
    padded = np.pad(history, [(0, 0), (1, 1)], constant_values=np.nan)
    return padded[:, np.clip(last + steps[:, None, None] - lags, -1, last + 1) + 1]


def without_ended(history: pd.DataFrame, panel: Panel) -> pd.DataFrame:
    """Each sum's past less the parts that its forecast lacks. One that another name took over from stays in."""
    hierarchy = panel.hierarchy
    if not hierarchy.ended.any():
        return history
    series = panel.series[hierarchy.target]
    parts, seen = pd.DataFrame(series.reported), np.isfinite(series.reported)
    is_renamed = np.isin(seen.shape[1] - seen[:, ::-1].argmax(axis=1), seen.argmax(axis=1))
    parts = parts.ffill(axis=1, limit_area="inside") if series.cumulative else parts
    lost = hierarchy.members @ (parts.fillna(0).to_numpy() * (hierarchy.ended & ~is_renamed)[:, None])
    return history - pd.DataFrame(lost, hierarchy.sums.index, history.columns).reindex(history.index, fill_value=0)
