"""Fits the constants of `pipeline/uncertainty/parameters.py` again, from their present values, and prints them.

python benchmarks/refit.py DATA --out runs/refit

The default's medians are kept in `--out`, so empty it after a change to the model or to the predictors.
"""

import argparse
from dataclasses import asdict, fields, replace
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from origins import SOURCES
from scipy.stats import norm

from pipeline import Ensemble
from pipeline.models import Task
from pipeline.uncertainty.marginals import Distribution, small_counts_rounded
from pipeline.uncertainty.nowcast import nowcast_of
from pipeline.uncertainty.parameters import FITTED, Parameters
from pipeline.uncertainty.predictors import Predictors

LEVELS = np.array([0.01, 0.025, 0.1, 0.2, 0.25, 0.4, 0.5, 0.6, 0.75, 0.8, 0.9, 0.975, 0.99])
CELLS, ROUNDS = 900, 7
"""Each source gives this many cells for each unit of its weight."""
ON_COUNTS = 0.25
"""The weight of the score on counts, beside that on logs."""
RIDGE, NUDGE = 1e-3, 0.04
HUBS, COVERAGE = ("flusight", "covid-hub", "metrocast", "respicast"), (0.48, 0.54)
"""Where a hub's 50% interval covers less or more than this, its inner levels are widened or narrowed in the fit."""


def cells_of(name: str, data: Path, out: Path) -> pd.DataFrame:
    """A row for each region and date that has a truth, unless its newest data was in doubt or long stale."""
    if not (path := out / f"{name}.parquet").exists():
        parts = []
        for panel, horizon, truth in SOURCES[name][1](data):
            series, task = panel.series[panel.focus], Task(panel.focus, horizon + panel.steps_missed, tuple(LEVELS))
            columns = vars(Ensemble().assess(panel, task)[2]) | {
                "truth": truth.reindex(index=panel.regions, columns=panel.dates_ahead(task.horizon)).to_numpy(),
                "unit": series.unit,
                "floor": series.repaired.total[:, -1:] * series.unit * series.cumulative,
                "doubt": (nowcast_of(panel, task.target).doubts.chance + (panel.staleness(task.target) > 8))[:, None],
            }
            arrays = (values[:, panel.steps_missed :].ravel() for values in np.broadcast_arrays(*columns.values()))
            parts.append(pd.DataFrame(dict(zip(columns, arrays, strict=True))))
        pd.concat(parts).dropna(subset="truth").query("doubt == 0").astype("float32").to_parquet(path)
    return pd.read_parquet(path)


def quantiles(cells: pd.DataFrame, parameters: Parameters) -> np.ndarray:
    predictors = Predictors(*(cells[field.name].to_numpy() for field in fields(Predictors)))
    counts = Distribution.of(predictors, parameters).quantiles(tuple(LEVELS.tolist()))
    is_count, unit, floor = cells[["is_count", "unit", "floor"]].to_numpy().T[..., None]
    return np.where(is_count, small_counts_rounded(counts), counts) * unit + floor


def pinball(values: np.ndarray, truth: np.ndarray, levels: np.ndarray = LEVELS) -> np.ndarray:
    return (truth - values) * (levels - (truth < values))


def scores(cells: pd.DataFrame, parameters: Parameters) -> dict[str, float]:
    values, truth = quantiles(cells, parameters), cells[["truth"]].to_numpy()
    inside = ((values <= truth) & (truth <= values[:, ::-1])).mean(axis=0)
    losses = {"on logs": pinball(np.log1p(values), np.log1p(truth)), "on counts": pinball(values, truth)}
    return {name: loss.mean() for name, loss in losses.items()} | {"50%": inside[4], "95%": inside[1]}


def fitted(sources: dict[str, pd.DataFrame], start: Parameters) -> Parameters:
    """Gauss-Newton steps on the pinball loss. Each source's loss is relative to the one that it starts with."""
    parts = []
    for name, cells in sources.items():
        weight = SOURCES[name][0]
        sample = cells.sample(min(round(CELLS * max(weight, 0.6)), len(cells)), random_state=0)
        before = scores(sample, start)
        scale = before["on logs"] / before["on counts"]
        parts.append(
            sample.assign(
                weight=weight / len(sample) / before["on logs"],
                scale=scale,
                hub=(len(parts) + 1) * name.startswith(HUBS),
            )
        )
    cells = pd.concat(parts).astype("float32")
    weight, scale, unit = cells[["weight", "scale", "unit"]].to_numpy().T[..., None]
    weights = np.vstack([(1 - ON_COUNTS) * weight, ON_COUNTS * weight]) / len(LEVELS) / len(sources)
    # Tails and headroom are small numbers, and are moved in smaller steps.
    sizes = {name: 0.1 if name.endswith(("tail", "headroom")) else 1 for name in asdict(start)}

    def moved(by: np.ndarray) -> Parameters:
        pairs = zip(sizes.items(), by.tolist(), strict=True)
        return replace(start, **{name: getattr(start, name) + size * step for (name, size), step in pairs})

    def on_both_scales(values: np.ndarray) -> np.ndarray:
        return np.vstack([np.log1p(values), values * scale])

    def at(by: np.ndarray) -> np.ndarray:
        return on_both_scales(quantiles(cells, moved(by)))

    def loss(by: np.ndarray) -> float:
        return np.nan_to_num((weights * pinball(at(by), truth, levels)).sum(), nan=np.inf) + RIDGE * by @ by / 2

    truth, best = on_both_scales(cells[["truth"]].to_numpy()), np.zeros(len(sizes))
    hub, widening = np.tile(cells["hub"], 2), 0.0
    for nudge in NUDGE * (-1.0) ** np.arange(ROUNDS):
        values = at(best)
        covered = (
            pd.Series((values[:, 4] <= truth[:, 0]) & (truth[:, 0] <= values[:, -5])).groupby(hub).transform("mean")
        )
        widening = (widening + 6 * (hub > 0) * (covered.clip(*COVERAGE) - covered).to_numpy()).clip(-0.6, 0.6)
        levels = LEVELS + widening[:, None] * (LEVELS - 0.5) * (np.abs(LEVELS - 0.5) < 0.35)
        slopes = np.array([(at(best + step) - values).ravel() for step in nudge * np.eye(len(best))]) / float(nudge)
        gradient = slopes @ (weights * (np.sign(values - truth) / 2 + 0.5 - levels)).ravel().astype("float32")
        spread = (values[:, [-3]] - values[:, [2]]) / 2.56 + np.vstack([0.02 + 0 * scale, scale * unit / 2])
        density = (weights * norm.pdf(norm.ppf(LEVELS)) / spread).ravel().astype("float32")
        step = np.linalg.solve((slopes * density) @ slopes.T + 2 * RIDGE * np.eye(len(best)), -gradient - RIDGE * best)
        best = min((best + length * step for length in (0, 0.4, 1, 2, 4)), key=loss)
    return moved(best)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    tables = Parallel(-1)(delayed(cells_of)(name, given.data, given.out) for name in SOURCES)
    sources = dict(zip(SOURCES, tables, strict=True))
    new = fitted(sources, FITTED)
    for title, parameters in {"With the present constants": FITTED, "Fitted again": new}.items():
        table = pd.DataFrame({name: scores(cells, parameters) for name, cells in sources.items()}).T
        print(title, table.astype(float).round(4).to_string(), sep="\n")
    print(pd.DataFrame({"present": asdict(FITTED), "fitted again": asdict(new)}).round(3).to_string())


if __name__ == "__main__":
    main()
