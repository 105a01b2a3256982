"""The weekly and monthly trend from every date at once, and the features from which trees correct it.

The trend is a damped growth that gives way to the season, plus a running regression of its own past errors on momentum,
the season and the other targets. That regression is how trees that were trained elsewhere adapt to the data in hand.
"""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from features.decomposition import Decomposition
from features.season import YEAR, Season, in_earlier_years
from features.signals import Columns, Signals
from features.state import State
from features.windows import Array, Positions, ewma, lagged, rolling_mean, running_mean, shift

KNOTS = np.array([1, 2, 3, 4, 5, 6, 8, 10, 13, 17, 21, 26, 30, 34, 39, 43, 48, 52, 57, 62, 68])
"""The steps that are forecast, up to 16 months. Others are interpolated."""
LONGEST_WEEKS, MOST_CELLS = 800, 400_000
"""How much history is used: less where there are thousands of regions, but two years at least."""
STEP_ERROR, STEP_POWER = 0.15, 0.7
"""The typical error of a log count one step ahead, and how it grows with the step."""
MEAN_STEPS = (2, 4, 10, 30)
ERROR_STEPS, SLOPE_STEPS = (4, 26), 200
"""The memories of past errors' size, and of the regression on them."""
RIDGE, SHRINKAGE, OUTLYING_SWING = 20, 0.6, 6
DELAY_WEIGHTS = np.array([14, 27, 27, 18, 9, 5]) / 100
"""By steps from a leader's count to the target's: Poisson's, with a mean of two."""
HOLIDAY_DAYS = (-21, -10, 0, 10)
"""From New Year, around which both reporting and contacts change in most places."""


@dataclass(frozen=True)
class Forecasts:
    """From every date, a number of steps ahead. Arrays are regions by dates, in log(1 + count)."""

    adjustments: Columns
    """What the regression adds, by where it comes from."""
    start: Array
    """The trend with its adjustments, which the trees correct."""
    scale: Array
    """The size of the error to expect."""
    errors: Array
    """Observed less `start`, as multiples of `scale`."""
    distances: dict[str, Columns]
    """By group, the features that the trees see as multiples of `scale`."""
    state: dict[str, Columns]
    """And those that they see as they are."""
    first: int = 0
    """The position of the arrays' first date."""

    def from_last_date(self) -> "Forecasts":
        def cut(values: Any) -> Any:
            return {name: cut(v) for name, v in values.items()} if isinstance(values, dict) else values[:, -1:].copy()

        arrays = {name: cut(values) for name, values in vars(self).items() if name != "first"}
        return Forecasts(**arrays, first=self.start.shape[1] - 1)

    def names(self, groups: Collection[str]) -> list[str]:
        """Of the features in these groups."""
        scaled = [f"{name}_scaled" for group in groups for name in self.distances.get(group, ())]
        return [*scaled, *(name for group in groups for name in self.state.get(group, ())), "log_scale"]

    def features(self, regions: Positions, dates: Positions) -> Columns:
        dates = dates - self.first
        cells = regions * self.start.shape[1] + dates

        def at_cells(groups: dict[str, Columns]) -> Columns:
            return {name: v.take(cells if len(v) > 1 else dates) for own in groups.values() for name, v in own.items()}

        scale = self.scale.take(cells)
        scaled = {f"{name}_scaled": values / scale for name, values in at_cells(self.distances).items()}
        return scaled | at_cells(self.state) | {"log_scale": np.log(scale)}


@dataclass(frozen=True, eq=False)
class Hindcast:
    signals: Signals
    history: tuple[Signals, ...] = ()
    """Older series, whose seasonal pattern the target may share."""
    seasonal: bool = True
    damping: tuple[float, float] = (0.8, 0.8)
    """The shares that are left after a step: of the shared growth, and of a region's own."""
    settling_weeks: float = 14
    past_steps: int = 6
    """Further ahead than this, only the last date's forecasts are kept. All dates' would take gigabytes."""
    _made: dict[int, Forecasts] = field(default_factory=dict, init=False)

    @property
    def knots(self) -> Positions:
        return KNOTS[self.year * 4 / 3 >= KNOTS]

    @cached_property
    def parts(self) -> Decomposition:
        return Decomposition.of(self.signals)

    @cached_property
    def leaders(self) -> list["Hindcast"]:
        return [Hindcast(self.signals.of_other(name)) for name in self.signals.others]

    @cached_property
    def season(self) -> Season:
        return Season(self._logs + (0 if self.seasonal else np.nan), self.year, self.settling_weeks)

    @cached_property
    def state(self) -> State:
        return State(self.signals, self._logs, self.parts, self.season)

    def trend(self, step: int) -> Array:
        """Before the season and the regression."""
        return self.parts.level + sum(self._growths(step).values())

    def ahead(self, step: int) -> Forecasts:
        if step not in self._made:
            made = self._ahead(step)
            self._made[step] = made if step <= self.past_steps else made.from_last_date()
        return self._made[step]

    def _growths(self, step: int) -> Columns:
        parts, (shared, own) = self.parts, self.smoothness.values()
        reach, own_reach = (np.sum(damping ** np.arange(1, step + 1)) for damping in self.damping)
        pace = parts.loading * ewma(parts.growth, 2 / 5)
        return {"trend": pace * shared * reach, "own_trend": parts.slope * own * own_reach}

    def _ahead(self, step: int) -> Forecasts:
        parts, now, growths, season = self.parts, self.state, self._growths(step), self._season(step)
        seasonal, weight = self.season.ahead(step)
        growths["settling"] = weight * (seasonal - parts.level - sum(growths.values()))
        trend = parts.level + sum(growths.values())
        logs = np.log1p([self.signals.new, self.signals.labels])
        observed, labels = shift(logs, -step) + np.where(parts.seen, 0, np.nan)
        of_trend = STEP_ERROR * (step + now.coverage["unreported"]) ** STEP_POWER
        of_season = np.sqrt(np.nan_to_num(self.season.variance) + STEP_ERROR**2)
        prior = np.hypot((1 - weight) * of_trend + weight * of_season, np.exp(-parts.level / 2) / np.sqrt(2))
        in_range = (1 - weight) / self.out_of_range
        regressors: dict[str, Columns] = {
            "autoregression": {name: in_range * values for name, values in (self._momentum | growths).items()},
            "seasonality": {name: in_range * np.nan_to_num(v) for name, v in season.items()},
            "leader": self._leads(step, trend),
        }
        regressors["seasonality"]["lasting_gap"] = weight * np.nan_to_num(season["gap"])
        adjustments, slopes = running_regression(regressors, labels - trend, prior, parts.weights, step)
        start = trend + sum(adjustments.values())
        sizes = self._error_sizes((observed - start) / prior, step)
        scale = prior * (sizes["own_errors_26"] + sizes["own_errors_4"] / 2 + 1 / 10)

        last_error = shift(observed - start, step)
        shared_error = parts.shared(last_error)
        errors = {"start": start - parts.level, "last_error": last_error, "bias": running_mean(last_error, 10)}
        shared_errors = {"shared_last_error": shared_error, "shared_bias": running_mean(shared_error, 26)}
        calendar = self._calendar_now | self._calendar(step, "ahead")
        distances = {
            "recent": self._distances | growths | adjustments | errors,
            "level": {name: values - start for name, values in now.marks.items()} | now.deviations,
            "season": season | {"seasonal": np.where(weight > 0, seasonal - start, np.nan)},
            "shared": self._shared_distances | shared_errors,
        }
        state = {
            "recent": sizes | slopes | self.smoothness,
            "level": now.wave | now.coverage | now.counting | {"swing": self._swing, "start": start},
            "season": calendar | now.years | {"seasonal_weight": weight},
            "shared": now.shared_wave,
        }
        return Forecasts(adjustments, start, scale, (observed - start) / scale, distances, state)

    def days(self, step: int) -> Array:
        """One row: from the nearest New Year to each date's step ahead."""
        return _from_new_year(self._days_of_year + step * YEAR / self.year)

    @cached_property
    def _days_of_year(self) -> Array:
        return self.signals.dates.day_of_year.to_numpy()[None] + (0 if self.seasonal else np.nan)

    @cached_property
    def _calendar_now(self) -> Columns:
        return self._calendar(0, "now")

    def _calendar(self, step: int, when: str) -> Columns:
        days = self.days(step)
        near = {f"near_day_{day}": np.exp(-(((days - day) / 7) ** 2) / 2) for day in HOLIDAY_DAYS}
        circle = {"sine": np.sin(2 * np.pi * days / YEAR), "cosine": np.cos(2 * np.pi * days / YEAR)}
        return {f"{name}_{when}": np.nan_to_num(values) for name, values in (near | circle).items()}

    @property
    def year(self) -> float:
        """In steps."""
        return 12 if self.signals.step > 7 else YEAR / 7

    @cached_property
    def smoothness(self) -> Columns:
        """From 0 to 1: how far one step's growth has carried on to the next, in the shared curve and apart from it."""
        parts, columns = self.parts, Columns()
        own = parts.logs - lagged(parts.logs, 1) - parts.loading * parts.growth
        for name, change in {"smoothness": parts.growth, "own_smoothness": own}.items():
            change = np.clip(change, -1, 1)
            both, squares = (running_mean(parts.shared(change * by), 50) for by in (lagged(change, 1), change))
            columns[name] = np.clip(1 / 2 + both / (squares + 1e-3), 0, 1)
        return columns

    @cached_property
    def _logs(self) -> Array:
        """With their gaps."""
        return np.log1p(self.signals.new)

    @cached_property
    def _means(self) -> Columns:
        return {f"mean_{steps}": running_mean(self._logs, steps) - self.parts.level for steps in MEAN_STEPS}

    @cached_property
    def _swing(self) -> Array:
        """How far the level is from its long mean, as a multiple of how far it used to get."""
        distance = np.abs(np.nan_to_num(self._means["mean_30"]))
        return distance / (lagged(running_mean(distance, 50, prior=1, weight=1), 4) + STEP_ERROR / 2)

    @cached_property
    def out_of_range(self) -> Array:
        """From 1 up. What was learnt from a series' ordinary swings would undo an outbreak that is far beyond them."""
        return 1 + (self._swing / OUTLYING_SWING) ** 4

    @cached_property
    def _momentum(self) -> Columns:
        parts, means = self.parts, {name: np.nan_to_num(values) for name, values in self._means.items()}
        shared = {name: parts.loading * parts.shared(values) for name, values in means.items()}
        own = {f"own_{name}": means[name] - shared[name] for name in means}
        return shared | own | {"noise": (parts.logs - parts.level) * parts.seen}

    @cached_property
    def _lags(self) -> Columns:
        return {f"lag_{lag}": shift(self._logs, lag) - self.parts.level for lag in (0, 1, 2, 3, 5)} | self._means

    @cached_property
    def _distances(self) -> Columns:
        parts, own = self.parts, {name: values for name, values in self._momentum.items() if name.startswith("own")}
        recent = np.array([lagged(parts.logs, lag) for lag in range(3)])
        return (self._lags | own) | {
            "median_3": np.sort(recent, axis=0)[1] - parts.level,
            "log_mean": np.log1p(running_mean(self.signals.new, 4)) - parts.level,
            "slope": parts.slope,
        }

    @cached_property
    def _shared_distances(self) -> Columns:
        parts = self.parts
        shared = {f"shared_{name}": parts.shared(values) for name, values in self._lags.items() if name != "lag_0"}
        return shared | {f"growth_{lag}_ago": parts.loading * lagged(parts.growth, lag) for lag in range(3)}

    def _season(self, step: int) -> Columns:
        """How counts moved over this step in earlier years, and how far they now are from those years'."""
        parts, season = self.parts, self.season
        change = season.logs - shift(season.logs, step)
        usual = in_earlier_years(change, self.year, step, days=12)
        shared = np.where(np.isfinite(change).any(axis=0), parts.shared(change), np.nan)
        gap = season.usual - parts.level
        return {
            "seasonal_change": usual,
            "shared_seasonal_change": parts.shared(usual),
            "holiday": in_earlier_years(shared, self.year, step, days=3) - parts.shared(usual),
            "gap": gap,
            "recent_gap": gap - running_mean(gap, self.year / 2),
            "borrowed_change": self._borrowed_change(step),
        }

    @cached_property
    def _borrowed(self) -> list[tuple[Array, Array]]:
        """Each older series' shared curve, and the weight that its dates have as the same time of year as ours."""
        found = []
        for other in self.history if self.seasonal else ():
            days = (self.signals.dates.to_numpy()[:, None] - other.dates.to_numpy()) / np.timedelta64(1, "D")
            near = np.exp(-((_from_new_year(days) / other.step) ** 2) / 2) * (days > YEAR * 3 / 4)
            found.append((other.once(Decomposition.of).growth.cumsum(), near))
        return found

    def _borrowed_change(self, step: int) -> Array:
        """One row: the mean change of the older series' shared curve at this time of year."""
        total, weight = np.zeros((2, 1, len(self.signals.dates)))
        for curve, near in self._borrowed:
            total += near[:, :-step] @ (curve[step:] - curve[:-step])
            weight += near[:, :-step].sum(axis=1)
        return total / (weight + 1)

    def _leads(self, step: int, trend: Array) -> Columns:
        """How far each other target has just moved beyond this one, and where its delayed counts point."""
        own, columns = self.parts, Columns()
        for number, leader in enumerate(self.leaders):
            other = leader.parts
            both = np.where(own.seen & other.seen, 0, np.nan)
            gap = other.level - own.level + both
            leads = {f"lead_{steps}": gap - running_mean(gap, steps) for steps in (3 / 2, 4)}
            ratio = running_mean(own.logs - leader.delayed(0) + both, 2)
            leads["pull"] = leader.delayed(step) + ratio - trend + both
            reliability = 1 / (1 + 10 * np.exp(-other.level))
            columns |= {f"{name}_{number}": np.nan_to_num(v).clip(-1, 1) * reliability for name, v in leads.items()}
        return columns

    def delayed(self, step: int) -> Array:
        """The log of the counts before a step ahead, weighed by `DELAY_WEIGHTS`. Those to come follow the trend."""
        lags = range(-step, len(DELAY_WEIGHTS) - step)
        logs = [lagged(self.parts.logs, lag) if lag >= 0 else self.trend(-lag) for lag in lags]
        return np.log(np.tensordot(DELAY_WEIGHTS, np.exp(logs), 1))

    def _error_sizes(self, errors: Array, step: int) -> Columns:
        """The running mean size of the errors known by each date: all regions', and each one's drawn toward that."""
        sizes, columns = shift(np.minimum(np.abs(errors), 10), step), {}
        shared = np.where(np.isfinite(sizes).any(axis=0), self.parts.shared(sizes), np.nan)
        for steps in ERROR_STEPS:
            everywhere = columns[f"shared_errors_{steps}"] = running_mean(shared, steps, prior=1, weight=1 / 2)
            columns[f"own_errors_{steps}"] = running_mean(sizes, steps, prior=everywhere, weight=4)
        return columns


def recent_part(signals: Signals) -> Signals:
    """As much of the history as a hindcast needs. Daily data goes by the weeks that end on its last date."""
    if signals.step == 1:
        weeks = replace(signals.with_counts(7 * rolling_mean(signals.new, 7)), others={}, step=7)
        signals = weeks.subset(dates=slice((len(signals.dates) - 1) % 7, None, 7))
    return signals.last(int(np.clip(MOST_CELLS // len(signals.new), 105, LONGEST_WEEKS)))


def running_regression(
    groups: dict[str, Columns], error: Array, size: Array, weights: Array, step: int
) -> tuple[Columns, Columns]:
    """Each group's part in a ridge regression of the error, fitted at each date on the errors known by then.

    Also gives the slopes. Errors count in proportion to their size, not its square, as suits a median.
    """
    names = [(group, name) for group, columns in groups.items() for name in columns]
    rows = np.stack(np.broadcast_arrays(*(groups[group][name] for group, name in names)), axis=2).swapaxes(0, 1)
    known = np.isfinite(error)
    error, share = np.nan_to_num(error), np.sqrt(weights) * known
    # Regions err together, so many are worth far fewer independent ones.
    share = share / np.sqrt(share.sum(axis=0) * share.max(axis=0) + 1e-9)
    weighted = (rows * (share / size / np.maximum(np.abs(error), size)).T[..., None]).swapaxes(1, 2)
    moments = weighted @ np.concatenate([rows, error.T[..., None]], axis=2)
    memory = 1 - 1 / SLOPE_STEPS
    sums = ewma(np.nan_to_num(shift(moments.T, step)), memory) * np.cumsum(memory ** np.arange(len(rows)))
    gram, moment = sums.T[..., :-1], sums.T[..., -1:]
    slopes = np.linalg.solve(gram + RIDGE * np.eye(len(names)), moment)
    member = np.array([[group == wanted for wanted in groups] for group, _ in names])
    parts = dict(zip(groups, (rows @ (slopes * member)).T * SHRINKAGE, strict=True))
    shown = ("trend", "mean_30", "shared_seasonal_change", "gap")
    return parts, {f"{name}_slope": slopes[None, :, at, 0] for at, (_, name) in enumerate(names) if name in shown}


def _from_new_year(days: Array) -> Array:
    return days - YEAR * np.floor(days / YEAR + 1 / 2)
