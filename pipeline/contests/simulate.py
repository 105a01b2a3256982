"""A contest to practise on: simulated counties, weekly rounds, and rivals that follow rules of thumb."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.data.simulate import simulate_counties
from pipeline.messages import UserError
from pipeline.storage.writes import table_bytes, write_whole

WEEKS_AHEAD = 3
RIVALS: dict[str, Callable[[pd.Series], pd.Series | float]] = {
    "own-growth": lambda growth: growth,
    "half-growth": lambda growth: growth / 2,
    "shared-growth": lambda growth: growth.mean(),
    "steady-decay": lambda growth: -0.15,
}
"""The weekly log growth that each expects, given each county's last."""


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
    """Writing the same tables again is harmless. Replacing other data is refused."""
    files = {folder / f"{name}.csv": table_bytes(table, ".csv") for name, table in tables.items()}
    for path, content in files.items():
        if path.exists() and path.read_bytes() != content:
            raise UserError(f"{path} holds other data, which would be lost. Choose another folder.")
    write_whole(files)
