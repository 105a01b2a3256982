"""What the boosters correct: a shrunk level, a weekday pattern, and pooled growth that fades to a mild decline.

Its state is worked out for every date at once, each from the values up to that date. Where another target moves first,
the forecast leans on that target's delayed counts. On monthly data, read months for weeks.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from features.pooled import leader_of, shared_part, siblings_part
from features.reporting import dispersion, reliability, weekday_factors, weekday_pattern, weekly_counts
from features.signals import Columns, Signals
from features.windows import Array, Positions, fading_sum, shift

FASTEST_GROWTH = 1
YOUNG_DECLINE = 0.02
"""The extra daily fall that growth fades to in an outbreak under two weeks old."""
LONGEST_DECLINE_DAYS = 28
REVERSION = 0.075
"""Weekly growth lost for each log unit of counts per head above the other regions'."""
RATIO_MEMORY_DAYS = 10
ZIGZAG = 3
"""No growth is carried on where successive weeks' correlate at minus one over this. Pure noise gives minus half."""
ACCELERATION = 0.33
"""In a young outbreak, the share of the last change in growth that comes again."""
DAY_MEMORY, MEMORY_LEAD_WEEKS = 0.7, 0.3
"""Each day back weighs this much less in the last days' level, which is then this far ahead of the week's mean."""


@dataclass(frozen=True)
class DampedTrend:
    """The numbers are those of the settings `daily_damping` and so on. Paths are new counts, cells by steps ahead."""

    signals: Signals
    damping: float
    persistence: float
    decline: float
    delay: float
    follows: bool
    """Whether to look for a leading target."""

    @cached_property
    def leader(self) -> "DampedTrend | None":
        name = self.follows and leader_of(self.signals)
        return replace(self, signals=self.signals.of_other(name), follows=False) if name else None

    def path(self, regions: Positions, dates: Positions, horizon: int, led: bool = True) -> Array:
        signals, path = self.signals, self._own(regions, dates, horizon)
        if self.leader and led:
            # The fewer its own counts, the more a target relies on its leader.
            share = 0.5 + 4 / (8 + self._fortnight[regions, dates, None])
            delayed, ratio = (part[regions, dates, None] for part in self._exposure)
            leading = np.hstack([delayed, self.leader._own(regions, dates, horizon)[:, :-1]])
            following = ratio * fading_sum(leading, self._memory(self.delay))
            logs = share * np.log1p(signals.week * following) + (1 - share) * np.log1p(signals.week * path)
            path = np.expm1(logs) / signals.week
        return path * weekday_pattern(signals, regions, dates, horizon)

    def outcomes(self, regions: Positions, dates: Positions, horizons: Positions) -> Array:
        """One for each cell and its horizon. See `Signals.outcome`."""
        cells, at = np.unique(regions * len(self.signals.dates) + dates, return_inverse=True)
        path = self.path(*np.divmod(cells, len(self.signals.dates)), horizons.max(initial=1))
        return self.signals.outcomes_of(path)[at, horizons - 1]

    def features(self, regions: Positions, dates: Positions) -> Columns:
        """The leader's growth and size, and how far it moves the next fortnight's log count."""
        if self.leader is None:
            return {}
        week, logs = self.signals.week, self.leader.signals.log_level
        own, led = (np.log1p(self.path(regions, dates, 2 * week, led).sum(axis=1)) for led in (False, True))
        weeks = [logs[regions, np.maximum(dates - back * week, 0)] for back in range(4)]
        columns = {f"leader_growth_{back}w_ago": weeks[back] - weeks[back + 1] for back in range(3)}
        return columns | {"leader_size": np.mean(weeks[:3], axis=0) - led, "leader_pull": led - own}

    @cached_property
    def _exposure(self) -> tuple[Array, Array]:
        """The sum of the leader's counts as their influence fades, and this target's shrunk ratio to it."""
        assert self.leader
        both = (np.where(np.isnan(one.new), one.level, one.new) for one in (self.signals, self.leader.signals))
        own, other = map(np.nan_to_num, both)
        delayed = fading_sum(other, self._memory(self.delay))
        seen, exposed = fading_sum(np.nan_to_num([own, shift(delayed, 1)]), self._memory(RATIO_MEMORY_DAYS))
        usual = (seen.sum(axis=0) + 1) / (exposed.sum(axis=0) + 1)
        expected = usual * exposed
        nearby = siblings_part(self.signals, np.log((seen + 1) / (expected + 1)), expected / (expected + 5))
        return delayed, (seen + 0.5) / (exposed + 0.5 / (usual * np.exp(nearby)))

    def _memory(self, days: float) -> float:
        return np.exp(-7 / self.signals.week / days)

    def _own(self, regions: Positions, dates: Positions, horizon: int) -> Array:
        """Without the leader and the weekday pattern."""
        level, growth, youth = (part[regions, dates, None] for part in (self._level, self._growth, self._youth))
        days = np.arange(1, horizon * 7 // self.signals.week + 1)
        days_of_growth = np.cumsum(self.damping**days)
        decline = (self.decline + YOUNG_DECLINE * youth) * np.minimum(days - days_of_growth, LONGEST_DECLINE_DAYS)
        # The level is centred a few days back, so growth has those days to make up.
        daily = level * np.exp(growth / 7 * (2 + days_of_growth) - decline)
        return daily.reshape(len(level), horizon, len(days) // horizon).mean(axis=2)

    @cached_property
    def _fortnight(self) -> Array:
        return np.add(*self.signals.once(weekly_counts)[:2])

    @cached_property
    def _youth(self) -> Array:
        """The share of all a region's counts that came in the last two weeks."""
        return np.minimum(self._fortnight / (np.nan_to_num(self.signals.total) + 1), 1)

    @cached_property
    def _growths(self) -> Array:
        """The last week's and the one before's, in logs."""
        return np.clip(-np.diff(np.log1p(self.signals.once(weekly_counts)), axis=0), -FASTEST_GROWTH, FASTEST_GROWTH)

    @cached_property
    def _pooled(self) -> list[Array]:
        return [siblings_part(self.signals, growth, self.signals.once(reliability)) for growth in self._growths]

    @cached_property
    def _growth(self) -> Array:
        signals, trust = self.signals, self.signals.once(reliability)
        (last, before), both = self._pooled, self._growths.mean(axis=0)
        # Growth that all regions share saturates: nothing triples every week for long.
        shared = np.tanh(shared_part(self._growths[0], trust) + self._youth * (last - before) * ACCELERATION)
        excess = trust * both + (1 - trust) * (last + before) / 2 - shared_part(both, trust)
        known = (population := signals.static.get("population", np.zeros(1))[:, None]) > 0
        rate = np.log((self._fortnight + 1) / np.where(known, population, 1))
        rate = known * (rate - np.median(rate[known[:, 0]], axis=0)) if known.any() else 0 * rate
        crowding = known * np.clip(rate - siblings_part(signals, rate, trust * known), -3, 3)
        return self._steadiness * (shared + self.persistence * excess) - REVERSION * crowding

    @cached_property
    def _steadiness(self) -> Array:
        """By date, from 1 to 0 as one week's growth has tended to reverse the last's."""
        pairs = self._growths.prod(axis=0), (self._growths**2).mean(axis=0)
        covariance, variance = (shared_part(one, self.signals.once(reliability)).cumsum() for one in pairs)
        return np.clip(1 + ZIGZAG * covariance / (variance + 1e-9), 0, 1)

    @cached_property
    def _level(self) -> Array:
        """Last week's mean. It leans on earlier weeks if counts are small, and on the last days if they are large."""
        signals, growth = self.signals, self._pooled[0]
        (last, before, earlier), noise = signals.once(weekly_counts), signals.once(dispersion)
        lean = noise / (noise + self._fortnight / 5) / 2
        grown = (2 * before * np.exp(growth) + earlier * np.exp(2 * growth)) / 3
        level = ((1 - lean) * last + lean * grown) / signals.week
        if signals.step == 1:
            seen = np.nan_to_num([signals.new, signals.once(weekday_factors) + 0 * signals.new])
            counts, days = fading_sum(seen, DAY_MEMORY)
            lately = np.log((7 * counts / (days + 1e-9) + 2) / (last + 2)) - MEMORY_LEAD_WEEKS * growth
            trust = 1 / (1 + 100 * noise / (last + 1))
            level = level * np.exp(trust * lately + (1 - trust) * siblings_part(signals, lately, trust))
        # A new outbreak adds a few counts a week before it shows in the data.
        return level + (self.leader is None) * 2 * self._youth / signals.week
