"""The point forecast that a metric rewards, where that is not the median."""

import numpy as np

from features.windows import Array
from pipeline.forecasting.forecast import Forecast
from pipeline.settings.contest import FunctionMetric

EVEN_LEVELS = tuple(np.linspace(0.02, 0.98, 25).round(2))


def best_point(forecast: Forecast, metric: str) -> Array:
    """Regions by dates. A squared error rewards the mean.

    A user's function gets the mean or the quantile that it scores best, with the forecast's own quantiles as the truth.
    """
    if not isinstance(metric, FunctionMetric):
        return forecast.mean
    outcomes = forecast.at(EVEN_LEVELS).values
    candidates = [forecast.mean, *np.moveaxis(outcomes, 2, 0)]

    def loss(point: Array) -> float:
        truths, points = outcomes.reshape(len(point), -1), point.repeat(len(EVEN_LEVELS), axis=1)
        if not metric.takes_history:
            return np.mean(metric.function(truths.ravel(), points.ravel()))
        series = zip(truths, points, forecast.series.reported, strict=True)
        return np.nansum([np.mean(metric.function(truth, own, history=past)) for truth, own, past in series])

    return candidates[np.argmin(np.nan_to_num([loss(point) for point in candidates], nan=np.inf))]
