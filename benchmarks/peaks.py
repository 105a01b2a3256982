"""Checks what paths say of the peak within 26 weeks, of a sum over regions, and of passing the usual level.

python benchmarks/peaks.py DATA [--fit]

The origins are on the corpus's panels, after the last date that the trees saw, and on the weekly archives.
`--fit` also moves each of the paths' constants in turn, on the corpus alone.
"""

import argparse
import logging
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pandas as pd
from boards import ARCHIVES, fetched
from joblib import Parallel, delayed
from validation import TRAINED_UNTIL, later_panels

from pipeline import Ensemble, load_panel
from pipeline.data.panel import Panel
from pipeline.forecasting.forecast import Forecast, forecast_target
from pipeline.forecasting.joint import history_of
from pipeline.forecasting.outlook import Outlook
from pipeline.uncertainty.paths import FITTED_PATHS, PathParameters

HORIZON, PATHS, SMALLEST_PEAK = 26, 200, 20
ORIGINS_APART, MOST_ORIGINS = 4, 60
"""In weeks, at the least. Regions move together, so a chance needs many origins to be checked."""
LEVELS = (np.arange(PATHS) + 0.5) / PATHS
BANDS = (-1, 1 / 4, 1 / 2, 3 / 4, 1)


def panel_of(data: Path, name: str) -> Panel:
    if name in ARCHIVES:
        return load_panel(fetched(data, f"archives/{name}"))
    rows = pd.read_parquet(data / "corpus/series.parquet").query("panel == @name").drop(columns="panel")
    kind = pd.read_csv(data / "corpus/panels.csv", index_col="panel").loc[name, "kind"]
    return load_panel(rows.astype({"region": str}), kind=kind, absent="missing")


def forecasts(data: Path, name: str) -> Iterator[tuple[Forecast, np.ndarray]]:
    """Each with what came true. Trees that are fitted here are left out, as they change little so far ahead."""
    final = panel_of(data, name)
    target, model = final.targets[0], Ensemble(ensemble={"weekly_booster_share": 0})
    wide = pd.DataFrame(final.series[target].reported, final.regions, final.dates)
    first = len(final.dates) // 3 if name in ARCHIVES else max(final.dates.searchsorted(TRAINED_UNTIL), 8)
    last = len(final.dates) - HORIZON - 1
    origins = min((last - first) // ORIGINS_APART + 1, MOST_ORIGINS) if final.step == 7 and first < last else 0
    for end in np.linspace(first, last, origins).astype(int):
        panel = Panel.as_of(final.known, final.dates[end] + pd.Timedelta(days=1))
        made = forecast_target(model, panel, target, HORIZON, (0.5,), 1)
        yield made, wide.reindex(index=made.panel.regions, columns=made.dates).to_numpy()


def outcomes(made: Forecast, truth: np.ndarray, parameters: PathParameters) -> pd.DataFrame:
    """A row for each region whose peak is forecast to be more than a few cases."""
    vars(made)["error_process"] = replace(made.error_process, parameters=parameters)
    paths, latest, unit = made.paths(PATHS), made.panel.latest(made.task.target), made.series.unit
    whole = np.isfinite(truth).all(axis=1)
    paths, truth, latest = paths[whole] / unit, truth[whole] / unit, latest[whole] / unit
    peaks, peak, weeks = np.sort(paths.max(axis=1)), truth.max(axis=1), np.arange(HORIZON)
    misses = np.log1p(peak[:, None]) - np.log1p(peaks)
    by_week = (paths.argmax(axis=1)[..., None] <= weeks).mean(axis=1) - (truth.argmax(axis=1)[:, None] <= weeks)
    usual = Outlook().seasonal_limits(history_of(made.panel, False), made.panel, 4).reindex(made.panel.regions)
    usual = usual.to_numpy()[whole, -1] / unit
    total = np.median(paths.sum(axis=0), axis=1)
    return pd.DataFrame(
        {
            "log_ratio": -misses[:, PATHS // 2],
            "under_80": misses[:, PATHS // 10] < 0,
            "over_80": misses[:, -PATHS // 10] > 0,
            "size_score": (misses * (LEVELS - (misses < 0))).mean(axis=1),
            "week_score": (by_week**2).sum(axis=1),
            "total_log_ratio": np.median(np.log1p(total) - np.log1p(truth.sum(axis=0))),
            "chance_passed": (peaks <= latest[:, None]).mean(axis=1),
            "passed": peak <= latest,
            "chance_above_usual": (paths[:, 3] > usual[:, None]).mean(axis=1) + 0 * usual,
            "above_usual": truth[:, 3] > usual,
        }
    )[peaks[:, PATHS // 2] >= SMALLEST_PEAK]


def checked(data: Path, name: str, variants: dict[str, PathParameters]) -> list[pd.DataFrame]:
    logging.disable(logging.WARNING)
    found = [
        outcomes(made, truth, parameters).assign(variant=variant, group="archives" if name in ARCHIVES else "corpus")
        for made, truth in forecasts(data, name)
        for variant, parameters in variants.items()
    ]
    # Regions peak together, so an origin's weight grows only as the root of their number.
    return [rows.assign(weight=len(rows) ** -0.5) for rows in found if len(rows)]


def means(rows: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    keys, values = [rows[name] for name in by], rows.select_dtypes(["number", "bool"])
    return values.mul(rows["weight"], axis=0).groupby(keys).sum().div(rows["weight"].groupby(keys).sum(), axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--fit", action="store_true")
    given, variants = parser.parse_args(), {"present": FITTED_PATHS}
    for name, value in asdict(FITTED_PATHS).items() if given.fit else ():
        variants |= {f"{name} {value * by:.3g}": replace(FITTED_PATHS, **{name: value * by}) for by in (0.7, 1.1)}
    names = [*later_panels(given.data), *([] if given.fit else ARCHIVES)]
    found = Parallel(-1)(delayed(checked)(given.data, name, variants) for name in names)
    rows = pd.concat([rows for origins in found for rows in origins], ignore_index=True)
    print(means(rows, ["group", "variant"]).loc[:, :"total_log_ratio"].round(3).to_string())
    for event in ("passed", "above_usual"):  # the second is four weeks ahead
        banded = rows[rows["variant"] == "present"].assign(band=pd.cut(rows[f"chance_{event}"], BANDS))
        print(means(banded, ["group", "band"])[[f"chance_{event}", event]].round(2).to_string())


if __name__ == "__main__":
    main()
