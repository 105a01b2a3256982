"""Learns a blend's weights from out-of-fold forecasts, and tests them on later weeks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from features.windows import Array
from pipeline.evaluation.quantiles import CELL, Quantiles, positions
from pipeline.evaluation.ranking import comparison, differences
from pipeline.evaluation.scores import LOSSES, ROOT_METRICS, Histories, quantile_at, ranked_on, score_cells, series_loss
from pipeline.models.blend import blended
from pipeline.settings.contest import FunctionMetric
from pipeline.settings.models import Method

SELECTIONS = 20
MOST_REFITS = 10
LEARNT, EQUAL = "learnt weights", "equal weights"


@dataclass(frozen=True)
class OutOfFold:
    """Members' past forecasts of the cells that they share."""

    members: Quantiles
    metric: str
    method: Method
    past: Histories | None = None

    @classmethod
    def of(cls, forecasts: pd.DataFrame, levels: Sequence[float], *scoring: Any) -> "OutOfFold":
        given = Quantiles.of(forecasts, forecasts[CELL].drop_duplicates(), levels)
        whole = np.isfinite(given.values).all(axis=(0, 2))
        return cls(replace(given, cells=given.cells[whole], values=np.sort(given.values[:, whole])), *scoring)

    def shared(self, truth: pd.DataFrame) -> pd.DataFrame:
        return truth[positions(truth, self.members.cells) >= 0].reset_index(drop=True)

    def weights(self, truth: pd.DataFrame) -> Array:
        """By ensemble selection: the member that helps most is added, again and again. It suits any metric."""
        values, steps = self._values_of(truth), np.eye(len(self.members.models))
        loss_of, counts, found = self._loss_against(truth), np.zeros(len(steps)), []
        for _ in range(SELECTIONS):
            losses = [loss_of(blended(values, counts + step, self.method)) for step in steps]
            counts = counts + steps[np.argmin(losses)]
            found.append((min(losses), counts / counts.sum()))
        return min(found, key=lambda pair: pair[0])[1]

    def on_unseen_weeks(self, truth: pd.DataFrame, known_on: Callable[[pd.Timestamp], pd.DataFrame]) -> pd.DataFrame:
        """Scores of the blend, an even blend and each member. Empty if no origin has outcomes before it to learn from.

        An origin's weights are learnt from the outcomes `known_on` that day, which all precede those that it scores.
        """
        later = np.sort(truth["origin"].unique())[1:]
        names, levels, parts = self.members.models, self.members.levels, []
        for origins in np.array_split(later, min(len(later), MOST_REFITS)) if len(later) else []:
            if len(seen := self.shared(known_on(pd.Timestamp(origins[0])))):
                values = self._values_of(unseen := truth[truth["origin"].isin(origins)])
                blends = [
                    blended(values, weights, self.method) for weights in (self.weights(seen), np.ones(len(names)))
                ]
                parts.append(Quantiles([LEARNT, EQUAL, *names], unseen, levels, np.vstack([blends, values])).table())
        if not parts:
            return pd.DataFrame()
        scores = score_cells(pd.concat(parts, ignore_index=True), truth, list(levels), self.metric, self.past)
        table = comparison(scores, self.metric, [], differences(scores, self.metric))
        table = table[["model", ranked_on(self.metric), "difference", "low", "high"]]
        return table.assign(origins=scores["origin"].nunique())

    def _values_of(self, truth: pd.DataFrame) -> Array:
        return self.members.values[:, positions(truth, self.members.cells)]

    def _loss_against(self, truth: pd.DataFrame) -> Callable[[Array], float]:
        """The metric as `summarise` gives it, on arrays, since a search for weights asks for it hundreds of times."""
        metric, observed, levels = self.metric, truth["truth"].to_numpy(), self.members.levels
        loss = metric if np.any(truth.get("signed", False)) else ranked_on(metric)
        targets = pd.factorize(truth["target"])[0]
        weights = np.asarray(truth.get("weight", 1.0) if metric == "pinball" else 1.0)

        def loss_of(quantiles: Array) -> float:
            if self.past and (by_series := series_loss(metric)):
                return float(np.nanmean(self.past.losses(truth, quantile_at(quantiles, levels, 0.5), by_series)))
            if isinstance(metric, FunctionMetric):
                return float(np.mean(metric.function(observed, quantile_at(quantiles, levels, 0.5))))
            losses = weights * LOSSES[loss](quantiles, observed, levels)
            if metric in ROOT_METRICS:
                return float(np.sqrt(np.bincount(targets, losses) / np.bincount(targets)).mean())
            return float(losses.mean())

        return loss_of


def verdict_on(unseen: pd.DataFrame) -> str:
    """The table of `on_unseen_weeks` in a sentence."""
    if unseen.empty:
        return "The weights could not be tested: no origin has outcomes before it. Backtest more origins."
    scores = unseen.set_index("model").iloc[:, 0]
    best = scores.drop([LEARNT, EQUAL]).idxmin()
    return (
        f"On weeks that its weights didn't see, the blend scores {scores[LEARNT]:.4g} ({scores.name}), against "
        f"{scores[EQUAL]:.4g} with equal weights and {scores[best]:.4g} for {best}, the best member on those weeks."
    )
