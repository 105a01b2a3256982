"""Learns a blend's weights from out-of-fold forecasts, and tests them on later weeks."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from features.windows import Array
from pipeline.evaluation.comparison import comparison, differences
from pipeline.evaluation.history import Histories, series_loss
from pipeline.evaluation.scores import CELL, LOSSES, ROOT_METRICS, ranked_on, score_cells
from pipeline.models.blend import blended
from pipeline.settings.blend import Method
from pipeline.settings.contest import FunctionMetric

SELECTIONS = 20
MOST_REFITS = 10
LEARNT, EQUAL = "learnt weights", "equal weights"


@dataclass(frozen=True)
class OutOfFold:
    """Members' past forecasts of the cells that they share."""

    names: list[str]
    cells: pd.MultiIndex
    levels: tuple[float, ...]
    values: Array
    """Members by cells by levels."""
    metric: str
    method: Method
    past: Histories | None = None

    @classmethod
    def of(
        cls,
        forecasts: pd.DataFrame,
        levels: tuple[float, ...],
        metric: str,
        method: Method,
        past: Histories | None = None,
    ) -> "OutOfFold":
        names = list(forecasts["model"].unique())
        table = forecasts.pivot(index=CELL, columns=["model", "quantile"], values="value")
        table = table.reindex(columns=pd.MultiIndex.from_product([names, levels])).dropna()
        values = table.to_numpy().reshape(len(table), len(names), len(levels)).swapaxes(0, 1)
        return cls(names, table.index, levels, np.sort(values), metric, method, past)

    def shared(self, truth: pd.DataFrame) -> pd.DataFrame:
        return truth[pd.MultiIndex.from_frame(truth[CELL]).isin(self.cells)].reset_index(drop=True)

    def weights(self, truth: pd.DataFrame) -> Array:
        """By ensemble selection: the member that helps most is added, again and again. It suits any metric."""
        values, steps = self._values_of(truth), np.eye(len(self.names))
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
        parts = []
        for origins in np.array_split(later, min(len(later), MOST_REFITS)) if len(later) else []:
            if len(seen := self.shared(known_on(pd.Timestamp(origins[0])))):
                unseen = truth[truth["origin"].isin(origins)]
                weights = {LEARNT: self.weights(seen), EQUAL: np.ones(len(self.names))}
                weights |= dict(zip(self.names, np.eye(len(self.names)), strict=True))
                parts += [self._table(name, own, unseen) for name, own in weights.items()]
        if not parts:
            return pd.DataFrame()
        scores = score_cells(pd.concat(parts, ignore_index=True), truth, self.levels, self.metric, self.past)
        table = comparison(scores, self.metric, [], differences(scores, self.metric))
        table = table[["model", ranked_on(self.metric), "difference", "low", "high"]]
        return table.assign(origins=scores["origin"].nunique())

    def _values_of(self, truth: pd.DataFrame) -> Array:
        return self.values[:, self.cells.get_indexer(pd.MultiIndex.from_frame(truth[CELL]))]

    def _table(self, name: str, weights: Array, truth: pd.DataFrame) -> pd.DataFrame:
        values, cells = blended(self._values_of(truth), weights, self.method), pd.MultiIndex.from_frame(truth[CELL])
        table = pd.DataFrame(values, cells, pd.Index(self.levels, name="quantile"))
        return table.stack().reset_index(name="value").assign(model=name)

    def _loss_against(self, truth: pd.DataFrame) -> Callable[[Array], float]:
        """The metric as `summarise` gives it, on arrays, since a search for weights asks for it hundreds of times."""
        metric, observed, levels = self.metric, truth["truth"].to_numpy(), np.array(self.levels)
        loss = metric if truth["signed"].any() else ranked_on(metric)
        targets = pd.factorize(truth["target"])[0]
        weights = np.asarray(truth.get("weight", 1.0) if metric == "pinball" else 1.0)

        def loss_of(quantiles: Array) -> float:
            if self.past and (by_series := series_loss(metric)):
                return float(np.nanmean(self.past.losses(truth, quantiles[:, self.levels.index(0.5)], by_series)))
            if isinstance(metric, FunctionMetric):
                return float(np.mean(metric.function(observed, quantiles[:, self.levels.index(0.5)])))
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
