"""The daily trend: a shrunk level, weekday factors, and pooled growth that fades to a mild decline.

Where another target moves first, as cases do before deaths, the forecast leans on that target's delayed counts.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from features import Columns, Signals, daily
from features.daily import Recent, filled, last_weeks, weekly_sums
from features.hindcast import Hindcast
from features.relative import relative
from features.signals import stacked
from features.windows import Array, interpolation
from pipeline.models.ensemble.trend import Trend, feature_frame
from pipeline.models.learners import Trees
from pipeline.settings.ensemble import EnsembleSettings
from pipeline.uncertainty.predictors import hindcast_of

YOUNG_DECLINE = 0.02
"""The extra daily fall that growth fades to in an outbreak under two weeks old."""
LONGEST_DECLINE_DAYS = 28
EXCESS_WEIGHTS = np.array([0.6, 0.4])
"""Of last week and the week before, in a region's growth beyond the others'."""
REVERSION = 0.05
"""Weekly growth lost for each log unit of counts per head above the other regions'."""
UNSEEN_DAILY = 0.25
"""What a new outbreak adds each day before it shows in the counts."""
LONGEST_DELAY = 28
RATIO_MEMORY_DAYS = 14

KNOTS = np.array([3, 7, 14, 21, 28])
"""The horizons that the booster learns. Others are interpolated."""
TRAINING_DAYS, ROWS = 120, 15_000
MANY_REGIONS = 1000
"""From this many on, one past forecast a week gives rows enough."""


class DailyTrend(Trend):
    accumulates = True

    def forecasts(self) -> dict[str, Array]:
        paths = {"trend": self._now.own, "leader": self._now.path} if self._leader else {"trend": self._now.path}
        return {name: self.logs(path[:, : self.horizon]) for name, path in paths.items()}

    @cached_property
    def hindcast(self) -> Hindcast:
        return hindcast_of(self.signals)

    def training_matrix(self) -> pd.DataFrame:
        parts = [self._past_errors(self.signals.training, self._leader, borrowed=False)]
        parts += [self._past_errors(other.training, self._leader_of(other), borrowed=True) for other in self.history]
        rows = pd.concat(parts).reindex(columns=[*self.latest_rows, "label", "weight"]).astype(float)
        # Drawing rows in proportion to their weight keeps the fit small and loses little.
        weights = rows["weight"].to_numpy()
        chance = np.minimum(ROWS * weights / weights.sum(), 1)
        rows = rows.assign(weight=weights / chance)[np.random.default_rng(self.seed).random(len(rows)) < chance]
        return rows.assign(weight=rows["weight"] / rows["weight"].mean())

    @cached_property
    def latest_rows(self) -> pd.DataFrame:
        regions, knots = np.indices((len(self.signals.new), len(KNOTS))).reshape(2, -1)
        own = {name: values[regions] for name, values in self._now.features.items()}
        last = np.full_like(regions, len(self.signals.dates) - 1)
        rows = feature_frame(own, self.built(self.signals), {"horizon": KNOTS[knots]}, self.signals, regions, last)
        return rows.astype(np.float32)

    def correction(self, predictions: Array) -> Array:
        to_steps = interpolation(KNOTS, np.arange(1, self.horizon + 1))
        # Where next to nothing is expected, there is nothing to correct.
        return predictions.reshape(-1, len(KNOTS)) @ to_steps * np.minimum(self._increase, 1)

    @property
    def booster_share(self) -> float:
        return self.settings.daily_booster_share

    @property
    def trees(self) -> Trees:
        count, leaves = self.settings.daily_trees, self.settings.daily_leaves
        return Trees.correcting(count, leaves, learning_rate=0.2, huber=0.1)

    @property
    def weekday(self) -> Array:
        return self._now.weekday[:, : self.horizon]

    def built(self, signals: Signals, borrowed: bool = False) -> Columns:
        peers = signals.once(relative) if "peers" in self.settings.features else {}
        return super().built(signals, borrowed) | peers

    @cached_property
    def _leader(self) -> str | None:
        return self._leader_of(self.signals)

    def _leader_of(self, signals: Signals) -> str | None:
        training = signals.training
        others = {name: filled(counts) for name, counts in training.others.items() if self.settings.leader}
        return find_leader(filled(training.new), others)

    @cached_property
    def _now(self) -> "Projection":
        outbreak = Outbreak.of(self.signals, self._leader, self.settings)
        return outbreak.projection(len(self.signals.dates), max(self.horizon, KNOTS[-1]))

    @property
    def _increase(self) -> Array:
        return self._now.path[:, : self.horizon].cumsum(axis=1)

    def _past_errors(self, signals: Signals, leader: str | None, borrowed: bool) -> pd.DataFrame:
        outbreak = Outbreak.of(signals, leader, self.settings)
        if not (parts := list(outbreak.past_errors(len(signals.dates) if borrowed else TRAINING_DAYS))):
            return self.latest_rows[:0]
        columns = stacked(parts)
        regions, dates = columns.pop("region").astype(int), columns.pop("date").astype(int)
        outcome = {name: columns.pop(name) for name in ("horizon", "label", "weight")}
        rows = feature_frame(columns, self.built(signals, borrowed), {}, signals, regions, dates)
        return rows.astype(np.float32).assign(**outcome)


@dataclass(frozen=True)
class Projection:
    """The trend's forecast from one day. Paths are new counts, regions by days ahead."""

    own: Array
    """From the target's own counts alone."""
    path: Array
    """Blended with the leading target's forecast."""
    weekday: Array
    features: Columns


@dataclass(frozen=True)
class Outbreak:
    """A target's daily counts without gaps, and those of the target that leads it, if any."""

    signals: Signals
    daily: Array
    leader: Array | None
    settings: EnsembleSettings

    @classmethod
    def of(cls, signals: Signals, leader: str | None, settings: EnsembleSettings) -> "Outbreak":
        return cls(signals, filled(signals.new), filled(signals.others[leader]) if leader else None, settings)

    def projection(self, days: int, horizon: int) -> Projection:
        """From the first `days` days alone."""
        recent = self._recent(self.daily[:, :days], np.nan_to_num(self.signals.total[:, days - 1]))
        weekday = recent.weekday[:, np.arange(horizon) % 7]
        if self.leader is None:
            leader, pull = None, np.full(len(weekday), np.nan)
            own = path = damped_growth(recent, horizon, self.settings)
        else:
            leader = self._recent(self.leader[:, :days], self.leader[:, :days].sum(axis=1))
            own = damped_growth(recent, horizon, self.settings, unseen=0)
            led = following(recent, leader, horizon, self.settings)
            # The fewer its own counts, the more a target relies on its leader.
            share = 0.5 + 4 / (8 + recent.weeks[:, :2].sum(axis=1, keepdims=True))
            path = np.expm1(share * np.log1p(7 * led) + (1 - share) * np.log1p(7 * own)) / 7
            pull = np.log1p(led[:, :14].sum(axis=1)) - np.log1p(own[:, :14].sum(axis=1))
        own, path = own * weekday, path * weekday
        week_ahead = np.log1p(path[:, :7].sum(axis=1))
        features: Columns = {}
        for group, build in daily.BUILDERS.items():
            features |= build(recent, week_ahead) if group in self.settings.features else {}
        return Projection(own, path, weekday, features | daily.of_leader(leader, week_ahead, pull))

    def past_errors(self, span: int) -> Iterator[Columns]:
        """Forecasts again from days among the last `span`. The label is the error in the log running increase."""
        region_count, days = self.daily.shape
        stretch = -(-span // TRAINING_DAYS)
        first, gap = (7, 7) if region_count >= MANY_REGIONS else (3, 2)
        for back in range(first, min(days - 13, span), gap * stretch):
            start, knots = days - back, KNOTS[: np.searchsorted(KNOTS, back, side="right")]
            then = self.projection(start, KNOTS[-1])
            expected, observed = then.path.cumsum(axis=1), self.daily[:, start : start + KNOTS[-1]].cumsum(axis=1)
            at, regions = np.nonzero((expected[:, 6] > 1) & np.isfinite(self.signals.new[:, start + knots - 1]).T)
            ahead = knots[at]
            yield {name: values[regions] for name, values in then.features.items()} | {
                "region": regions,
                "date": np.full(len(regions), start - 1),
                "horizon": ahead,
                "label": np.log1p(observed[regions, ahead - 1]) - np.log1p(expected[regions, ahead - 1]),
                "weight": expected[regions, 6],
            }

    def _recent(self, counts: Array, total: Array) -> Recent:
        population = self.signals.static.get("population", np.full(len(counts), np.nan))
        parents = self.signals.parents if self.settings.parents else None
        return Recent(last_weeks(counts), total, population, np.zeros(len(counts), int) if parents is None else parents)


def damped_growth(recent: Recent, horizon: int, settings: EnsembleSettings, unseen: float = UNSEEN_DAILY) -> Array:
    """Daily counts ahead, without the weekday pattern."""
    weeks = recent.weeks
    growths = np.clip(np.log((weeks[:, :2] + 1) / (weeks[:, 1:3] + 1)), -1.5, 1.5).T
    pooled = np.array([recent.pooled(growth, recent.trust) for growth in growths])
    # The share of all a region's counts that came in the last two weeks.
    youth = np.minimum(weeks[:, :2].sum(axis=1) / (recent.total + 1), 1)

    # Growth that all regions share saturates: nothing triples every week for long.
    overall = np.array([[recent.overall(growth, recent.trust)] for growth in growths])
    shared = np.tanh(overall[0] + 0.15 * youth * (pooled[0] - pooled[1]))
    excess = pooled - overall + recent.trust * (growths - pooled)
    growth = shared + settings.daily_persistence * EXCESS_WEIGHTS @ excess - REVERSION * _excess_per_head(recent)

    days = np.arange(1, horizon + 1)
    days_of_growth = np.cumsum(settings.daily_damping**days)
    # The level is centred a few days back, so growth has those days to make up.
    logs = np.outer(growth / 7, 2 + days_of_growth)
    decline = settings.daily_decline + YOUNG_DECLINE * youth
    logs -= np.outer(decline, np.minimum(days - days_of_growth, LONGEST_DECLINE_DAYS))
    return (_level(recent, pooled[0]) + unseen * youth)[:, None] * np.exp(logs)


def _level(recent: Recent, growth: Array) -> Array:
    """Last week's mean, leaning on earlier weeks where counts are small and on the last days where they are large."""
    last, before, earlier = recent.weeks[:, :3].T
    lean = 0.5 * recent.noise / (recent.noise + 0.2 * (last + before))
    level = ((1 - lean) * last + lean * (2 * before * np.exp(growth) + earlier * np.exp(2 * growth)) / 3) / 7

    days, recency = recent.daily[:, -7:], 0.7 ** np.arange(7)[::-1]
    lately = np.log((days @ recency / (recent.weekday @ recency) + 0.3) / (last / 7 + 0.3)) - 0.2 * growth
    # Silent days mean that counts come in batches, and then the last days say little.
    sure = (days > 0).mean(axis=1) ** 2 / (1 + 100 * recent.noise / (last + 1))
    return level * np.exp(sure * lately + (1 - sure) * recent.pooled(lately, sure))


def _excess_per_head(recent: Recent) -> Array:
    known = recent.population > 0
    if not known.any():
        return np.zeros(len(known))
    rate = np.log((recent.weeks[:, :2].sum(axis=1) + 1) / np.where(known, recent.population, 1))
    rate = known * (rate - np.median(rate[known]))
    return known * np.clip(rate - recent.pooled(rate, recent.trust * known), -3, 3)


def find_leader(daily: Array, others: Mapping[str, Array]) -> str | None:
    """The target whose weekly growth predicts this one's clearly better than the reverse."""
    if daily.shape[1] < 21 or not others:
        return None

    def growth(counts: Array) -> Array:
        change = np.diff(np.log(weekly_sums(counts[:, -364:])[:, ::-1] + 5), axis=1)
        return change - change.mean()

    def lagged_correlation(first: Array, second: Array) -> float:
        first, second = first[:, :-1], second[:, 1:]
        return float((first * second).sum() / (np.sqrt((first**2).sum() * (second**2).sum()) + 1e-9))

    own = growth(daily)
    growths = {name: growth(counts) for name, counts in others.items()}
    edges = {name: lagged_correlation(v, own) - max(lagged_correlation(own, v), 0) for name, v in growths.items()}
    best = max(edges, key=edges.__getitem__)
    # Three standard errors of a correlation.
    return best if edges[best] > 3 / np.sqrt(own[:, 1:].size) else None


def following(recent: Recent, leader: Recent, horizon: int, settings: EnsembleSettings) -> Array:
    """Daily counts ahead, as a shrunk ratio to the leader's delayed counts, past and forecast."""
    leading = np.hstack([leader.daily, damped_growth(leader, horizon, settings)])
    delay = np.arange(LONGEST_DELAY, leading.shape[1]) - np.arange(leading.shape[1])[:, None]
    kernel = np.exp(-np.abs(delay) / settings.daily_delay) * ((delay >= 1) & (delay <= LONGEST_DELAY))
    past, ahead = np.split(leading @ (kernel / kernel.sum(axis=0)), [-horizon], axis=1)

    recency = np.exp(-np.arange(past.shape[1])[::-1] / RATIO_MEMORY_DAYS)
    seen, exposed = recent.daily[:, -past.shape[1] :] @ recency, past @ recency
    evenly = 1 / (exposed + 0.03 * exposed.mean() + 1e-9)
    usual = (seen @ evenly + 1e-9) / (exposed @ evenly + 1e-3)
    expected = exposed * usual
    usual = usual * np.exp(recent.pooled(np.log((seen + 1) / (expected + 1)), expected / (expected + 5)))
    return ((seen + 0.5) / (exposed + 0.5 / usual))[:, None] * ahead
