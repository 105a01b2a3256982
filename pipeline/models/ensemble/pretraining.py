"""Trains the default's trees ahead: the median's on examples drawn from many panels, and then the spread's.

The spread learns from forecasts that are made as a user's are, by trees that have not seen the example's panel.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from numpy.random import Generator, default_rng
from threadpoolctl import threadpool_limits

from features import Builder, Columns, Design, Signals
from features.hindcast import Hindcast
from features.signals import stacked
from features.windows import Array, Positions, shift
from pipeline.data.anomalies import cleaned
from pipeline.models.ensemble.daily import DailyTrend
from pipeline.models.ensemble.examples import Example, by_day, draw_example, panel_shares
from pipeline.models.ensemble.weekly import WeeklyTrend, median_features, row_weights
from pipeline.models.pretrained import Forest, Pretrained
from pipeline.settings.ensemble import EnsembleSettings
from pipeline.uncertainty.counts import likelihood_slopes
from pipeline.uncertainty.predictors import Predictors
from pipeline.uncertainty.spread import CEILING_LEVEL, LEARNT_LEVELS, SMALL_COUNTS

EXAMPLES = 5000
STEPS_AN_EXAMPLE, ROWS_A_STEP = 2, 80
ORIGINS_AN_EXAMPLE, ROWS_AN_ORIGIN = 2, 48
EXAMPLES_A_JOB, FOLDS = 100, 2
NEAR_WEEKS, FAR_WEEKS = 4, 70
SHARED = {"num_leaves": 31, "max_bin": 63, "lambda_l2": 50, "feature_fraction": 0.4, "min_data_in_leaf": 200}
MEDIAN = SHARED | {"objective": "huber", "alpha": 0.3, "learning_rate": 0.15, "num_leaves": 63, "extra_trees": True}
SPREAD = SHARED | {"learning_rate": 0.1, "min_data_in_leaf": 300, "extra_trees": True}
MEDIAN_TREES, SPREAD_TREES = 400, 200


@dataclass(frozen=True)
class Pretraining:
    """The same panels, builders and seed give the same trees, on any number of cores."""

    panels: Mapping[str, Signals]
    builders: Sequence[Builder] = ()
    examples: int = EXAMPLES
    seed: int = 0
    jobs: int = -1

    def run(self) -> Pretrained:
        median, *unseen = self._medians(self._drawn(self._median_rows, self.examples))
        rows = self._drawn(partial(self._spread_rows, unseen), ORIGINS_AN_EXAMPLE * self.examples)
        return Pretrained(median, self._spread(rows), max(signals.dates[-1] for signals in self.panels.values()))

    def _medians(self, rows: pd.DataFrame) -> list[Forest]:
        """From all rows, and then without each fold of the panels."""
        folds = [rows, *(rows[rows["panel"] % FOLDS != fold] for fold in range(FOLDS))]
        return self._each(partial(_fit, part, MEDIAN, MEDIAN_TREES) for part in folds)

    def _spread(self, rows: pd.DataFrame) -> dict[str, Forest]:
        fits = {
            str(level): partial(_fit, rows, SPREAD | {"objective": "quantile", "alpha": level}, SPREAD_TREES)
            for level in LEARNT_LEVELS
        }
        excess = np.maximum(np.log1p(rows["count"]) - rows["log_record"], 0)
        objective = {"objective": "quantile", "alpha": CEILING_LEVEL}
        fits["ceiling"] = partial(_fit, rows.assign(label=excess), SPREAD | objective, SPREAD_TREES)
        small = rows[(rows["is_count"] > 0) & (rows["median"] < np.log1p(2 * SMALL_COUNTS[1]))]
        objective = {"objective": partial(_small_count_objective, small), "num_class": 2, "lambda_l2": 10}
        fits["small counts"] = partial(_fit, small, SPREAD | objective, SPREAD_TREES)
        return dict(zip(fits, self._each(fits.values()), strict=True))

    def _each(self, fits: Any) -> list[Forest]:
        return Parallel(self.jobs, prefer="threads")(delayed(fit)() for fit in fits)

    def _drawn(self, rows_of: Callable[[Example, Generator], list[Columns]], count: int) -> pd.DataFrame:
        batches = np.array_split(np.arange(count), -(-count // EXAMPLES_A_JOB))
        return pd.concat(Parallel(self.jobs)(delayed(self._batch)(rows_of, batch) for batch in batches))

    def _batch(self, rows_of: Callable[[Example, Generator], list[Columns]], numbers: Positions) -> pd.DataFrame:
        parts, panels, shares = [], list(self.panels.values()), panel_shares(self.panels)
        with threadpool_limits(1):
            for random in (default_rng([self.seed, number]) for number in numbers):
                parts += rows_of(draw_example(panels, shares, random), random)
        return pd.DataFrame(stacked(parts), dtype=np.float32)

    def _median_rows(self, example: Example, random: Generator) -> list[Columns]:
        past, parts = Hindcast(example.signals), []
        built = Design.build(example.signals, self.builders).columns
        chances = np.maximum(past.knots, 3) ** -1.3
        for step in random.choice(past.knots, STEPS_AN_EXAMPLE, replace=False, p=chances / chances.sum()):
            made = past.ahead(step)
            labels = (shift(np.log1p(example.truth), -step) - made.start) / made.scale
            weights = row_weights(past) * np.isfinite(labels) * (past.parts.seen.cumsum(axis=1) > 0)
            regions, dates = np.unravel_index(_sampled(weights.ravel(), ROWS_A_STEP, random), weights.shape)
            outcome = {"label": labels[regions, dates], "panel": np.full(len(regions), example.panel)}
            parts.append(median_features(past, step, regions, dates, built) | outcome)
        return parts

    def _spread_rows(self, unseen: list[Forest], example: Example, random: Generator) -> list[Columns]:
        forest = unseen[example.panel % FOLDS]
        if example.is_count and example.signals.step == 7 and random.random() < 1 / 4:
            example = by_day(example, random)
        signals, week = example.signals, example.signals.week
        weeks = NEAR_WEEKS if random.random() < 3 / 4 else int(random.integers(NEAR_WEEKS, FAR_WEEKS))
        horizon = min(week * weeks * 7 // max(signals.step, 7) + 3 * (signals.step > 7), len(signals.dates) - 2 * week)
        if horizon < 1:
            return []
        # An origin is drawn by how many regions are active at it.
        activity = np.nansum(np.minimum(np.log1p(signals.level) + 1 / 10, 1), axis=0)[week : -horizon or None]
        if not activity.any():
            return []
        end = week + 1 + random.choice(len(activity), p=activity / activity.sum())
        signals = signals.subset(dates=slice(end))
        live = np.isfinite(signals.new).sum(axis=1) > 0
        signals = replace(signals.subset(live), cumulative=random.random() < (1 / 2 if week > 1 else 1 / 12))
        predictors = self._predictors(signals, horizon, forest, example.is_count, random)

        later = signals.outcomes_of(example.truth[live, end : end + horizon]) * predictors.spans
        truth, median, scale = (
            v[:, predictors.knots - 1].T.ravel() for v in (later, predictors.counts, predictors.scale)
        )
        # A count stands for all the values that round to it.
        spread_out = np.maximum(truth + example.is_count * random.uniform(-1 / 2, 1 / 2, len(truth)), 0)
        rows = predictors.features() | {"label": (np.log1p(spread_out) - np.log1p(median)) / scale, "count": truth}
        drawn = _sampled(np.isfinite(truth) * 1.0, ROWS_AN_ORIGIN, random)
        return [{name: values[drawn] for name, values in rows.items()}]

    def _predictors(
        self, signals: Signals, horizon: int, forest: Forest, is_count: bool, random: Generator
    ) -> Predictors:
        """The default's forecast without what is fitted here or, to stand for other models, a cruder one."""
        signals = signals.with_counts(cleaned(signals.new, signals.step)[0])
        kind = DailyTrend if signals.step == 1 else WeeklyTrend
        trend = kind(signals, horizon, EnsembleSettings(analogue=False), forest, builders=self.builders)
        stages = trend.forecasts()
        counts, is_default = trend.settled(list(stages.values())[-1])[0], random.random() < 4 / 5
        if not is_default:
            flat = np.tile(np.nan_to_num(signals.level[:, -1:]), horizon)
            counts = [flat, flat, trend.counts(stages["trend"]), counts][random.integers(4)]
        return Predictors(signals, signals.outcomes_of(counts), trend.hindcast, is_count, is_default)


def _sampled(weights: Array, most: int, random: Generator) -> Positions:
    """Positions, each with a chance in proportion to its weight."""
    return np.flatnonzero(random.random(len(weights)) < weights * min(most / (weights.sum() + 1e-9), 1))


def _small_count_objective(rows: pd.DataFrame, predicted: Array, _: object) -> tuple[Array, Array]:
    return likelihood_slopes(rows["count"].to_numpy(), rows["log_mean"].to_numpy() + predicted[:, 0], predicted[:, 1])


def _fit(rows: pd.DataFrame, parameters: dict[str, Any], trees: int) -> Forest:
    features = [name for name in rows if name not in ("label", "panel", "count")]
    fixed = {"num_threads": 1, "force_col_wise": True, "deterministic": True, "verbose": -1}
    # The filter would leave no feature where there are too few rows to split, and LightGBM would then refuse.
    data = lightgbm.Dataset(rows[features].to_numpy(), rows["label"].to_numpy(), params={"feature_pre_filter": False})
    return Forest(features, lightgbm.train(parameters | fixed, data, trees).model_to_string())
