"""Trains the default ahead: its median on examples drawn from many panels, and then its spread.

The spread learns from forecasts that are made as a user's are, by a network that has not seen the example's panel.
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
from pipeline.models.network import Network
from pipeline.models.pretrained import Correction, Forest, Pretrained
from pipeline.settings.ensemble import EnsembleSettings
from pipeline.uncertainty.counts import likelihood_gradient
from pipeline.uncertainty.predictors import Predictors
from pipeline.uncertainty.spread import LEARNT_LEVELS, SMALL_COUNTS, pinball_gradient

EXAMPLES = 8000
STEPS_AN_EXAMPLE, ROWS_A_STEP, ROWS_AN_ORIGIN = 2, 80, 48
EXAMPLES_A_JOB, FOLDS = 100, 4
NEAR_WEEKS, FAR_WEEKS = 4, 70
MEDIAN_EPOCHS, SPREAD_EPOCHS, HUBER_ERROR = 4, 10, 0.2
TREES = {
    "objective": "huber",
    "alpha": HUBER_ERROR,
    "num_iterations": 300,
    "learning_rate": 0.2,
    "num_leaves": 63,
    "min_data_in_leaf": 200,
    "max_bin": 63,
    "lambda_l2": 50,
    "feature_fraction": 0.4,
    "extra_trees": True,
}


@dataclass(frozen=True)
class Pretraining:
    """The same panels, builders and seed give the same trees, on any number of cores."""

    panels: Mapping[str, Signals]
    builders: Sequence[Builder] = ()
    examples: int = EXAMPLES
    seed: int = 0
    jobs: int = -1

    def run(self) -> Pretrained:
        rows = self._drawn(self._median_rows)
        median = Correction(*self._each(partial(self._median_network, rows), partial(_trees, rows)))
        rows = self._drawn(partial(self._spread_rows, median.network))
        return Pretrained(median, self._spread(rows), max(signals.dates[-1] for signals in self.panels.values()))

    def _median_network(self, rows: pd.DataFrame) -> Network:
        """Each member leaves out one fold of the real panels."""
        labels, panels = rows[["label"]].to_numpy(), rows[["panel"]].to_numpy()
        seen = np.array([(panels < 0) | (panels % FOLDS != fold) for fold in range(FOLDS)])

        def gradient(outputs: Array, at: Positions) -> Array:
            return np.clip((outputs - labels[at]) / HUBER_ERROR, -1, 1) * seen[:, at]

        return Network.fit(_features(rows), gradient, 1, FOLDS, MEDIAN_EPOCHS, self.seed)

    def _spread(self, rows: pd.DataFrame) -> dict[str, Network]:
        small = rows[(rows["is_count"] > 0) & (rows["median"] < np.log1p(SMALL_COUNTS[1]))]
        errors, counts, log_means = rows["label"].to_numpy(), small["count"].to_numpy(), small["log_mean"].to_numpy()
        excess = ((rows["label"] - np.exp(rows["headroom"])) * np.exp(rows["unit"])).to_numpy()

        def of_quantiles(outputs: Array, at: Positions) -> Array:
            return pinball_gradient(outputs, errors[at], excess[at])

        def of_counts(outputs: Array, at: Positions) -> Array:
            return likelihood_gradient(counts[at], log_means[at] + outputs[..., 0], outputs[..., 1]).clip(-5, 5)

        quantiles, negative_binomial = self._each(
            partial(
                Network.fit, _features(rows), of_quantiles, len(LEARNT_LEVELS) + 1, FOLDS, SPREAD_EPOCHS, self.seed
            ),
            partial(Network.fit, _features(small), of_counts, 2, FOLDS, SPREAD_EPOCHS, self.seed),
        )
        return {"quantiles": quantiles, "small counts": negative_binomial}

    def _each(self, *fits: Callable[[], Any]) -> list[Any]:
        with threadpool_limits(1):
            return Parallel(self.jobs, prefer="threads")(delayed(fit)() for fit in fits)

    def _drawn(self, rows_of: Callable[[Example, Generator], list[Columns]]) -> pd.DataFrame:
        batches = np.array_split(np.arange(self.examples), -(-self.examples // EXAMPLES_A_JOB))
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
        chances = 1 / np.maximum(past.knots, 3)
        for step in random.choice(past.knots, STEPS_AN_EXAMPLE, replace=False, p=chances / chances.sum()):
            made = past.ahead(step)
            labels = (shift(np.log1p(example.truth), -step) - made.start) / made.scale
            weights = row_weights(past) * np.isfinite(labels) * (past.parts.seen.cumsum(axis=1) > 0)
            regions, dates = np.unravel_index(_sampled(weights.ravel(), ROWS_A_STEP, random), weights.shape)
            outcome = {"label": labels[regions, dates], "panel": np.full(len(regions), example.panel)}
            parts.append(median_features(past, step, regions, dates, built) | outcome)
        return parts

    def _spread_rows(self, network: Network, example: Example, random: Generator) -> list[Columns]:
        unseen = Correction(network.member(example.panel % FOLDS))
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
        predictors = self._predictors(signals, horizon, unseen, example.is_count, random)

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
        self, signals: Signals, horizon: int, unseen: Correction, is_count: bool, random: Generator
    ) -> Predictors:
        """The default's forecast without what is fitted here or, to stand for other models, a cruder one."""
        signals = signals.with_counts(cleaned(signals.new, signals.step)[0])
        kind = DailyTrend if signals.step == 1 else WeeklyTrend
        trend = kind(signals, horizon, EnsembleSettings(analogue=False), unseen, builders=self.builders)
        stages = trend.forecasts()
        counts, is_default = trend.settled(list(stages.values())[-1])[0], random.random() < 4 / 5
        if not is_default:
            flat = np.tile(np.nan_to_num(signals.level[:, -1:]), horizon)
            counts = [flat, flat, trend.counts(stages["trend"]), counts][random.integers(4)]
        return Predictors(signals, signals.outcomes_of(counts), trend.hindcast, is_count, is_default)


def _sampled(weights: Array, most: int, random: Generator) -> Positions:
    """Positions, each with a chance in proportion to its weight."""
    return np.flatnonzero(random.random(len(weights)) < weights * min(most / (weights.sum() + 1e-9), 1))


def _features(rows: pd.DataFrame) -> Columns:
    return {name: rows[name].to_numpy() for name in rows.columns if name not in ("label", "panel", "count")}


def _trees(rows: pd.DataFrame) -> Forest:
    features = list(_features(rows))
    fixed = {"num_threads": 1, "force_col_wise": True, "deterministic": True, "verbose": -1}
    # The filter would leave no feature where there are too few rows to split, and LightGBM would then refuse.
    data = lightgbm.Dataset(rows[features].to_numpy(), rows["label"].to_numpy(), params={"feature_pre_filter": False})
    return Forest(features, lightgbm.train(TREES | fixed, data).model_to_string())
