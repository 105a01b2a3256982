"""What a contest's files may leave unsaid, and what a team tells a hub. An option wins over `contest.toml`."""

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


class HubSettings(Section):
    samples: bool = False
    """Also write sample paths, for a hub that takes them."""
    team: dict[str, Any] = {}
    target_columns: dict[str, str] = {}
    """By target, the column of the hub's data that holds it."""
    cutoff: Annotated[date | dict[date, date] | None, Metavar("DATE")] = None
    """The last day whose releases a round sees, if the hub has moved its deadline.

    One day is for the round nearest to it. A table gives a day for each round.
    """
