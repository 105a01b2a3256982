"""Contests to practise on: a template on a simulated outbreak, and a table whose rivals follow rules of thumb."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.data.simulate import simulate_counties, simulate_outbreak
from pipeline.storage.writes import table_bytes, write_outputs

TEMPLATE_DAYS_AHEAD = 14
WEEKS_AHEAD = 3
RIVALS: dict[str, Callable[[pd.Series], pd.Series | float]] = {
    "own-growth": lambda growth: growth,
    "half-growth": lambda growth: growth / 2,
    "shared-growth": lambda growth: growth.mean(),
    "steady-decay": lambda growth: -0.15,
}
"""The weekly log growth that each expects, given each county's last."""


def write_simulated_contest(folder: str | Path, regions: int = 24, days: int = 210, seed: int = 0) -> Path:
    """A template contest whose truth is the last two weeks of a simulated outbreak."""
    outbreak, folder = simulate_outbreak(regions, days, seed), Path(folder)
    counts = outbreak.drop(columns="population")
    future = counts["date"] > counts["date"].max() - pd.Timedelta(days=TEMPLATE_DAYS_AHEAD)
    tables = {
        "train": counts[~future],
        "truth": counts[future],
        "sample_submission": counts[future].assign(cases=0, deaths=0),
        "regions": outbreak[["region", "population"]].drop_duplicates(),
    }
    write_simulated_tables(folder, tables)
    write_outputs({folder / "contest.toml": b'kind = "total"\n'})
    return folder


def write_simulated_league(folder: str | Path, counties: int = 30, rounds: int = 10, seed: int = 0) -> Path:
    """Writes a table contest with `county-covariates` beside it, and returns the contest's folder."""
    simulated = simulate_counties(counties, seed=seed)
    totals = simulated.pivot_table("cases", "date", "region")
    truth, entries = [], []
    for day in totals.index[-1 - 7 * WEEKS_AHEAD :: -7][:rounds][::-1]:
        weekly = totals.loc[:day].diff(7)
        growth = np.log1p(weekly).diff(7).iloc[-1]
        for weeks in range(1, WEEKS_AHEAD + 1):
            cell = {"origin": day + pd.Timedelta(days=1), "target": "cases", "date": day + pd.Timedelta(weeks=weeks)}
            truth.append(totals.loc[cell["date"]].reset_index(name="value").assign(**cell))
            for name, expect in RIVALS.items():
                added = sum(weekly.iloc[-1] * np.exp(expect(growth) * week) for week in range(1, weeks + 1))
                entries.append((totals.loc[day] + added).round().reset_index(name="value").assign(model=name, **cell))
    tables = {
        "contest/observations": simulated[["date", "region", "cases"]],
        "contest/regions": simulated[["region", "population"]].drop_duplicates(),
        "contest/truth": pd.concat(truth),
        "contest/entries": pd.concat(entries),
        "county-covariates/mobility": simulated[["date", "region", "mobility"]],
    }
    write_simulated_tables(Path(folder), tables)
    return Path(folder) / "contest"


def write_simulated_tables(folder: Path, tables: Mapping[str, pd.DataFrame]) -> None:
    write_outputs({folder / f"{name}.csv": table_bytes(table, ".csv") for name, table in tables.items()})
