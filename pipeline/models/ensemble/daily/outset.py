"""The untrained forecast from any day, and the features from which a booster learns to correct it."""

from dataclasses import dataclass

import numpy as np

from features import Signals
from features.windows import Array, carry_forward, rolling_mean
from pipeline.models.ensemble.daily.leader import find_leader, following
from pipeline.models.ensemble.daily.recent import Recent, last_weeks
from pipeline.models.ensemble.daily.trend import trend

SHORTEST_PATH = 28


@dataclass(frozen=True)
class Outset:
    increase: Array
    """The running increase, regions by days ahead."""
    members: dict[str, Array]
    features: Array


@dataclass(frozen=True)
class Outbreak:
    """A target's daily counts without gaps, and those of the target that leads it, if any."""

    signals: Signals
    daily: Array
    leader: Array | None
    without: frozenset[str]

    @classmethod
    def of(cls, signals: Signals, without: frozenset[str]) -> "Outbreak":
        daily, others = _filled(signals.new), {name: _filled(counts) for name, counts in signals.others.items()}
        leader = None if "leader" in without else find_leader(daily, others)
        return cls(signals, daily, others[leader] if leader else None, without)

    def _recent(self, daily: Array, days: int, total: Array) -> Recent:
        count = len(daily)
        population = self.signals.static.get("population", np.full(count, np.nan))
        parents = (
            np.zeros(count, int) if self.signals.parents is None or "parents" in self.without else self.signals.parents
        )
        return Recent(last_weeks(daily[:, :days]), total, population, parents)

    def outset(self, days: int, horizon: int = 0) -> Outset:
        """From the first `days` days alone."""
        horizon = max(horizon, SHORTEST_PATH)
        recent = self._recent(self.daily, days, np.nan_to_num(self.signals.total[:, days - 1]))
        weekday = recent.weekday[:, np.arange(horizon) % 7]
        if self.leader is None:
            path = trend(recent, horizon) * weekday
            return Outset(
                path.cumsum(axis=1), {"trend": path}, _features(recent, path, np.full((len(path), 5), np.nan))
            )

        leader = self._recent(self.leader, days, self.leader[:, :days].sum(axis=1))
        own, led = trend(recent, horizon, unseen=0), following(recent, leader, horizon)
        # The fewer its own counts, the more a target relies on its leader.
        share = 0.5 + 4 / (8 + recent.weeks[:, :2].sum(axis=1, keepdims=True))
        path = np.expm1(share * np.log1p(7 * led) + (1 - share) * np.log1p(7 * own)) / 7 * weekday
        leading = np.log1p(leader.weeks[:, :4])
        size = leading[:, :3].mean(axis=1) - np.log1p(path[:, :7].sum(axis=1))
        pull = np.log1p(led[:, :14].sum(axis=1)) - np.log1p(own[:, :14].sum(axis=1))
        features = _features(recent, path, np.column_stack([-np.diff(leading), size, pull]))
        return Outset(path.cumsum(axis=1), {"trend": own * weekday, "leader": led * weekday}, features)


def _filled(daily: Array) -> Array:
    """A missing day takes the mean of the week before it, or else of the week after."""
    for _ in range(2):
        daily = np.where(np.isnan(daily), carry_forward(rolling_mean(daily, 7)), daily)[:, ::-1]
    return np.nan_to_num(daily)


def _features(recent: Recent, path: Array, of_leader: Array) -> Array:
    """Sizes are logs, relative to the week forecast."""
    week_ahead, weeks, daily = np.log1p(path[:, :7].sum(axis=1)), np.log1p(recent.weeks), recent.daily
    growth = weeks[:, 0] - weeks[:, 1]
    pooled = recent.pooled(growth, recent.trust)
    sizes = np.column_stack([weeks[:, :4], weeks.max(axis=1), np.log1p(recent.total)]) - week_ahead[:, None]
    last_days = np.log1p(daily[:, -3:].sum(axis=1)) - np.log1p(daily[:, -10:-7].sum(axis=1))
    lumpiness = (daily[:, -7:].max(axis=1) + 1) / (recent.weeks[:, 0] + 7)
    per_head = week_ahead - np.log(np.where(recent.population > 0, recent.population, np.nan))
    shape = [np.log(recent.noise), growth, pooled - np.median(pooled), last_days, lumpiness]
    return np.column_stack([week_ahead, sizes, *shape, per_head, of_leader]).astype(np.float32)
