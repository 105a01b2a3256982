"""What the forecast gives way to: the season far ahead, and a simple rule that has clearly beaten the trend."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from features import Signals
from features.season import Season
from features.windows import Array, Positions, ewma, interpolated, lagged, mean_over_regions
from pipeline.models.ensemble.season import SeasonalForecast
from pipeline.models.ensemble.trend import Record, Trend, familiarity

MEAN_MEMORY, DRIFT_MEMORY = 0.85, 0.97
"""A week's weight against the next one's."""
STANDARD_ERRORS = (1.5, 3)
"""A rule's weight rises from 0 to 1 as its lead over the trend goes from the first to the second."""
ERROR_REMOVED, ERROR_ADDED = 0.07, 0.008
"""The learners remove about this share of the trend's error, and add this much of their own a week ahead."""
FEWEST_ORIGINS = 6

Rule = Callable[[Positions, Positions], Array]
"""From these dates and this many steps on, log(1 + count): regions by dates by steps."""


class Alternative(NamedTuple):
    counts: Array
    """New counts, regions by steps."""
    weight: Array

    def blended_into(self, counts: Array) -> Array:
        return np.expm1(self.weight * np.log1p(self.counts) + (1 - self.weight) * np.log1p(counts))


def alternatives(trend: Trend) -> dict[str, Alternative]:
    """The `season` and the `rule`, where they have any weight, in the order in which they are blended in."""
    signals, steps, found = trend.signals, np.arange(1, trend.horizon + 1), {}
    rules = simple_rules(signals, trend.season)

    def counts(name: str) -> Array:
        return np.expm1(rules[name](np.array([len(signals.dates) - 1]), steps)[:, 0]) * trend.weekday

    if isinstance(seasonal := rules.get("season"), SeasonalForecast):
        found["season"] = Alternative(counts("season"), seasonal.weight(steps, trend.settings.settling_weeks))
    judged = rules if signals.training is signals else simple_rules(signals.training, trend.training_season)
    if trend.settings.rules and (best := best_rule(trend.record(), judged)):
        name, weight = best
        usual = trend.season.centre[:, : len(signals.dates)] if trend.season and name == "season" else 0
        # The other rules look further back, and would undo an outbreak that has just begun.
        applies = 1 if name == "last week" else familiarity(np.log1p(signals.level) - usual, signals.week)[:, -1:]
        found["rule"] = Alternative(counts(name), np.asarray(weight * applies))
    return found


def simple_rules(signals: Signals, season: Season | None) -> dict[str, Rule]:
    def line(logs: Array, slope: Array) -> Rule:
        return lambda dates, steps: np.maximum(logs[:, dates, None] + slope[:, dates, None] * steps, 0)

    level, week = np.nan_to_num(interpolated(signals.level, ends=True)), signals.week
    logs, flat = np.log1p(level), np.zeros(level.shape)
    rules = {
        "last week": line(logs, flat),
        "mean": line(np.log1p(ewma(level, MEAN_MEMORY ** (1 / week))), flat),
        "drift": line(logs, ewma(logs - lagged(logs, 1), DRIFT_MEMORY ** (1 / week))),
    }
    return rules | ({"season": SeasonalForecast(signals, season)} if season else {})


def best_rule(record: Record, rules: dict[str, Rule]) -> tuple[str, float] | None:
    """The rule with the least error, and its weight, if it has earned any."""
    # The record is of a week's mean, which a rule gives at the middle of that week.
    middles = record.steps - record.signals.week // 2
    forecasts = [record.logs, *(rule(record.dates, middles)[record.regions] for rule in rules.values())]
    errors = np.array([mean_over_regions(np.abs(logs - record.observed), record.weights)[0] for logs in forecasts])
    errors = errors[:, np.isfinite(errors[0]).any(axis=1)]
    if errors.shape[1] < FEWEST_ORIGINS:
        return None
    own, *others = np.nanmean(errors / np.sqrt(record.steps / record.signals.week), axis=2)
    leads = (1 - ERROR_REMOVED) * own + ERROR_ADDED - np.array(others)
    best = leads.mean(axis=1).argmax()
    # Forecasts that overlap are not independent.
    overlap = max(record.steps.mean() / np.diff(record.dates).mean() / 2, 1)
    score = leads[best].mean() / (leads[best].std() + 1e-9) * np.sqrt(len(own) / overlap)
    weight = float(np.interp(score, STANDARD_ERRORS, [0, 1]))
    return (list(rules)[best], weight) if weight else None
