"""Scores the peaks of season-long paths on past flu seasons, with each fitted constant of the paths moved in turn.

python benchmarks/peaks.py DATA
"""

import argparse
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pandas as pd
from origins import SOURCES

from pipeline import Ensemble
from pipeline.forecasting.target import TargetForecast, forecast_target
from pipeline.uncertainty.parameters import FITTED_PATHS, PathParameters
from pipeline.uncertainty.quantiles import ranked_draws

PATHS, WEEKS_BEFORE = 200, 16
LEVELS = (np.arange(PATHS) + 0.5) / PATHS


def peak_scores(forecast: TargetForecast, wide: pd.DataFrame, parameters: PathParameters) -> dict[str, float]:
    """The ranked probability score of the peak's week, and the pinball loss of the log of its size."""
    truth = wide.reindex(index=forecast.panel.regions, columns=forecast.dates_from(WEEKS_BEFORE)).to_numpy()
    truth = truth[rows := np.flatnonzero(np.isfinite(truth).all(axis=1))]
    errors = replace(forecast.error_process, parameters=parameters).simulate(rows, PATHS, 0)
    ahead = ranked_draws(forecast.values[rows], forecast.task.levels, errors[:, -len(forecast.dates) :], np.abs)
    paths, weeks = np.hstack([truth[:, :WEEKS_BEFORE, None].repeat(PATHS, axis=2), ahead]), np.arange(truth.shape[1])
    by_week = (paths.argmax(axis=1)[..., None] <= weeks).mean(axis=1) - (truth.argmax(axis=1)[:, None] <= weeks)
    misses = np.log(truth.max(axis=1, keepdims=True) / np.sort(paths.max(axis=1)))
    return {"week": (by_week**2).sum(axis=1).mean(), "size": (misses * (LEVELS - (misses < 0))).mean()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    data, variants = parser.parse_args().data, {"present": FITTED_PATHS, "timing 0": replace(FITTED_PATHS, timing=0)}
    for name, value in asdict(FITTED_PATHS).items():
        variants |= {f"{name} {value * by:.3g}": replace(FITTED_PATHS, **{name: value * by}) for by in (0.8, 1.1)}
    rows, levels = [], tuple(sorted([0.5, *LEVELS[::4], LEVELS[-1]]))
    for source in (name for name in SOURCES if name.startswith("season")):
        for panel, horizon, wide in SOURCES[source][1](data):
            forecast = forecast_target(Ensemble(), panel, panel.focus, horizon, levels, 1)
            rows += [{"variant": n, "source": source} | peak_scores(forecast, wide, p) for n, p in variants.items()]
    table = pd.DataFrame(rows).pivot_table(index="variant", columns="source", sort=False)
    relative = table / table.loc["present"]
    print(table.loc["present"].round(3).to_string(), relative.T.groupby(level=0).mean().T.round(3), sep="\n")


if __name__ == "__main__":
    main()
