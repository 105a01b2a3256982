"""What a contest's files may leave unsaid. `contest.toml` can say it once, and an option wins over that."""

import inspect
from collections.abc import Callable
from datetime import date
from typing import Annotated, Any

from pydantic import field_validator

from pipeline.settings.section import Metavar, Section

METRICS = ("male", "rmsle", "mae", "rmse", "smape", "wape", "mase", "rmsse", "pinball", "wis")


class FunctionMetric(str):
    """A user's `function(truth, forecast)`, which gives one loss or a loss for each cell. As text, it is its name."""

    function: Callable[..., Any]

    @property
    def takes_history(self) -> bool:
        """If so, it is called for each series in turn."""
        return "history" in inspect.signature(self.function).parameters


def as_metric(metric: Any) -> str:
    """
    >>> as_metric("RMSE"), as_metric(max), as_metric(lambda truth, forecast: abs(truth - forecast))
    ('rmse', 'max', 'custom')
    """
    if isinstance(metric, FunctionMetric):
        return metric
    if callable(metric):
        name = getattr(metric, "__name__", "")
        named = FunctionMetric(name if name.isidentifier() and name not in (*METRICS, "relative") else "custom")
        named.function = metric
        return named
    if str(metric).lower() not in METRICS:
        raise ValueError(f"choose from {', '.join(METRICS)}")
    return metric.lower()


class ContestSettings(Section):
    metric: Annotated[Any, Metavar("NAME")] = None
    """male, rmsle, mae, rmse, smape, wape, mase, rmsse, pinball or wis. Default: the contest's.

    In Python also a function of the truth and the point forecast, and optionally of the series' `history`.
    """
    round: Annotated[date | None, Metavar("DATE")] = None
    """The contest's origin, if its training file runs on past it. Later rows are then the truth."""

    @field_validator("metric")
    @classmethod
    def _known(cls, metric: Any) -> str | None:
        return None if metric is None else as_metric(metric)
