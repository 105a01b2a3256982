"""Features from outside the counts."""

from dataclasses import dataclass

import numpy as np

from features.signals import Columns, Signals
from features.windows import carry_forward, rolling_mean, shift


def static(signals: Signals) -> Columns:
    """The population is in logs: in millions, it leaves a linear learner's equations ill-conditioned."""
    columns = {name: values[:, None] for name, values in signals.static.items()}
    if "population" in columns:
        columns["log_population"] = np.log1p(columns.pop("population").clip(0))
    return columns


def given_static(signals: Signals) -> Columns:
    """Only what the user gave as covariates. Facts such as latitude let trees tell regions apart, and overfit."""
    return {name: values[:, None] for name, values in signals.static.items() if name in signals.given_static}


@dataclass(frozen=True)
class LaggedCovariates:
    """Each dated covariate's weekly mean, now and `days` ago: behaviour shows in counts with a delay."""

    days: int = 14

    def __call__(self, signals: Signals) -> Columns:
        columns: Columns = {}
        for name, values in signals.covariates.items():
            weekly = carry_forward(rolling_mean(values, signals.week))
            columns[name] = weekly
            columns[f"{name}_{self.days}d_ago"] = shift(weekly, self.days // signals.step)
        return columns
