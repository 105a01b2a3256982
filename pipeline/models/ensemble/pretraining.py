"""Trains the default ahead: its median on examples drawn from many panels, and then its spread on the same rows.

The spread learns from the errors of a network that has not seen the row's panel.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import lightgbm
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from numpy.random import Generator, default_rng
from threadpoolctl import threadpool_limits

from features import Builder, Columns, Design, Signals
from features.hindcast import KNOTS, Hindcast, recent_part
from features.signals import stacked
from features.windows import Array, Positions
from pipeline.models.booster import Boosting
from pipeline.models.ensemble.daily import PRESET
from pipeline.models.ensemble.examples import Example, by_day, draw_example, panel_shares
from pipeline.models.ensemble.weekly import row_weights
from pipeline.models.network import Network
from pipeline.models.pretrained import Correction, Forest, Pretrained
from pipeline.uncertainty.predictors import SPREADS_OWN, Predictors, against_median
from pipeline.uncertainty.spread import OUTPUTS, SMALL_COUNTS, spread_gradient

EXAMPLES = 16_000
STEPS_AN_EXAMPLE, ROWS_A_STEP = 3, 40
EXAMPLES_A_JOB, FOLDS = 100, 4
MEDIAN_EPOCHS, SPREAD_EPOCHS, HUBER_ERROR, JITTER = 4, 7, 0.2, 0.4
OUTCOMES = ["panel", "is_plain", "count", "unrounded", "flat", "trend"]
"""The columns that are no features. A plain row is of new counts by week or month, which alone the median learns."""
BUILT = "built "
"""Marks the columns of a user's own builders, which may have any name."""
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
        batches = np.array_split(np.arange(self.examples), -(-self.examples // EXAMPLES_A_JOB))
        rows = pd.concat(Parallel(self.jobs)(map(delayed(self._batch), batches)), ignore_index=True)
        rows = rows.sort_values("is_plain", ascending=False, kind="stable", ignore_index=True)
        plain = rows[: np.count_nonzero(rows["is_plain"])]  # a view, where a mask would copy them
        names = plain.columns.drop([*OUTCOMES, *SPREADS_OWN])
        features = {name.removeprefix(BUILT): plain[name].to_numpy() for name in names}
        labels = ((np.log1p(plain["count"]) - plain["start"]) / np.exp(plain["log_scale"])).to_numpy()

        def networks() -> tuple[Network, Network]:
            network, median = self._median(features, labels, plain["panel"].to_numpy()), np.array(rows["trend"])
            for fold, at in plain.groupby(plain["panel"] % FOLDS).indices.items():
                own = {name: values[at] for name, values in features.items()}
                logs = own["start"] + network.member(int(fold))(own)[:, 0] * np.exp(own["log_scale"])
                median[at] = np.expm1(logs.clip(0, 30), dtype=np.float32)
            return network, self._spread(rows, median)

        with threadpool_limits(1):
            fits = delayed(networks)(), delayed(_trees)(features, labels)
            (network, spread), trees = Parallel(self.jobs, prefer="threads")(fits)
        return Pretrained(Correction(network, trees), spread, max(one.dates[-1] for one in self.panels.values()))

    def _median(self, features: Columns, labels: Array, panels: Array) -> Network:
        """Each member leaves out one fold of the real panels."""
        seen = np.array([(panels < 0) | (panels % FOLDS != fold) for fold in range(FOLDS)])[..., None]

        def gradient(outputs: Array, at: Positions) -> Array:
            return np.clip((outputs - labels[at, None]) / HUBER_ERROR, -1, 1) * seen[:, at]

        return Network.fit(features, gradient, 1, FOLDS, MEDIAN_EPOCHS, self.seed, JITTER)

    def _spread(self, rows: pd.DataFrame, median: Array) -> Network:
        """A quarter of the medians stand for other models', and most of those are cruder than the default's."""
        kind = default_rng(self.seed).integers(12, size=len(rows))
        median = np.select([kind == 0, kind == 1], [rows["flat"], rows["trend"]], median)
        columns = {name: rows[name].to_numpy() for name in rows.columns.drop(OUTCOMES) if not name.startswith(BUILT)}
        columns |= against_median(columns, median, kind > 2)
        errors = (np.log1p(rows["unrounded"].to_numpy()) - columns["median"]) / np.exp(columns["log_unit"])
        excess = errors - np.maximum(columns["headroom"], 0)
        counts = np.where((median < SMALL_COUNTS[1]) & (rows["is_count"] > 0), rows["count"], np.nan)

        def gradient(outputs: Array, at: Positions) -> Array:
            return spread_gradient(outputs, errors[at], excess[at], counts[at], columns["log_mean"][at])

        return Network.fit(columns, gradient, OUTPUTS, FOLDS, SPREAD_EPOCHS, self.seed)

    def _batch(self, numbers: Positions) -> pd.DataFrame:
        parts, panels, shares = list[Columns](), list(self.panels.values()), panel_shares(self.panels)
        with threadpool_limits(1):
            for random in (default_rng([self.seed, number]) for number in numbers):
                parts += self._rows(draw_example(panels, shares, random), random)
        return pd.DataFrame(stacked(parts), dtype=np.float32)

    def _rows(self, example: Example, random: Generator) -> Iterator[Columns]:
        daily_share = 1 / 3 if len(example.signals.dates) < 100 else 1 / 10  # daily data is mostly of new outbreaks
        if example.is_count and example.signals.step == 7 and random.random() < daily_share:
            example = by_day(example, random)
        week = example.signals.week
        signals = replace(example.signals, cumulative=random.random() < (1 / 2 if week > 1 else 1 / 20))
        past, is_plain = Hindcast(recent_part(signals), past_steps=KNOTS[-1]), week == 1 and not signals.cumulative
        predictors, built = Predictors(signals, past, example.is_count), Design.build(past.signals, self.builders)
        knots = predictors.knots[predictors.knots < len(signals.dates)]
        trend, chances = Boosting(signals, (), (), PRESET, knots).trend, 1 / np.clip(knots / week, 3, 20)
        days = predictors.own_dates(np.arange(len(past.signals.dates)))
        # An outbreak's first weeks are few, and much is asked of them.
        young = past.state.counting["youth"] ** 2 * past.state.wave["growth_2"].clip(0, 3)
        for step in random.choice(knots, STEPS_AN_EXAMPLE, replace=False, p=chances / chances.sum()):
            made, span = past.ahead(predictors.hindcast_step(step)), signals.span(step)
            truth = replace(signals, new=example.truth).outcome(step)[:, days] * span
            weights = row_weights(past) * (1 + 10 * young) * (past.parts.seen.cumsum(axis=1) > 0) * np.isfinite(truth)
            at = regions, dates = np.nonzero(random.random(truth.shape) * weights.sum() < ROWS_A_STEP * weights)
            # A count stands for all the values that round to it.
            unrounded = np.maximum(truth[at] + example.is_count * random.uniform(-1 / 2, 1 / 2, len(dates)), 0)
            if is_plain:
                crude = np.expm1(made.start[at].clip(0, 30))
            else:
                crude = trend.outcomes(regions, days[dates], np.full(len(dates), step)) * span
            outcomes = example.panel, is_plain, truth[at], unrounded, signals.level[regions, days[dates]] * span, crude
            own = {BUILT + name: values[at] for name, values in built.columns.items()}
            yield own | predictors.at(step, *at) | dict(zip(OUTCOMES, np.broadcast_arrays(*outcomes), strict=True))


def _trees(features: Columns, labels: Array) -> Forest:
    fixed = {"num_threads": 1, "force_col_wise": True, "deterministic": True, "verbose": -1}
    # The filter would leave no feature where there are too few rows to split, and LightGBM would then refuse.
    data = lightgbm.Dataset(np.array(list(features.values())).T, labels, params={"feature_pre_filter": False})
    return Forest(list(features), lightgbm.train(TREES | fixed, data).model_to_string())
