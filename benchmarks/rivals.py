"""Adds Chronos-2 and AutoETS to the archive boards' entries, both on log(1 + x) and untuned.

python benchmarks/rivals.py DATA
python benchmarks/rivals.py DATA --board mpox-new-york

Needs `make chronos` and `pip install statsforecast`. A rival that a board already has is left as it is.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from boards import ARCHIVES, fetched
from scipy.stats import norm

from pipeline import open_run, replay
from pipeline.storage.writes import table_bytes, write_whole


def chronos(board: Path, asked: pd.DataFrame) -> pd.DataFrame:
    with TemporaryDirectory() as folder:
        replay(board, model="chronos", out=folder)
        made = open_run(folder).tables["forecasts"]
    return asked.merge(made[[*asked.columns, "value"]].astype(asked.dtypes))


def auto_ets(board: Path, asked: pd.DataFrame) -> pd.DataFrame:
    from statsforecast.models import AutoETS

    counts = pd.read_csv(board / "observations.csv", parse_dates=["date"])
    logs = np.log1p(counts.pivot(index="date", columns="region", values="new_cases"))
    is_monthly = logs.index.is_month_end.all()
    logs, parts = logs.asfreq("ME" if is_monthly else "W-SAT"), []
    for (origin, region), rows in asked.groupby(["origin", "region"]):
        past = logs.loc[logs.index < origin, region].interpolate().dropna()
        steps = logs.index.get_indexer(rows["date"]) - (logs.index < origin).sum()
        made = AutoETS(12 if is_monthly else 1).forecast(past.to_numpy(), steps.max() + 1, level=[95])
        spread = (made["hi-95"] - made["mean"]) / norm.ppf(0.975)
        ahead = np.asarray(made["mean"])[steps] + np.asarray(spread)[steps] * norm.ppf(rows["quantile"])
        parts.append(rows.assign(value=np.expm1(ahead).clip(0)))
    return pd.concat(parts)


RIVALS: dict[str, Callable[[Path, pd.DataFrame], pd.DataFrame]] = {"Chronos-2": chronos, "AutoETS": auto_ets}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--board", action="append", choices=ARCHIVES)
    given = parser.parse_args()
    for name in given.board or ARCHIVES:
        board = fetched(given.data, f"archives/{name}")
        entries = pd.read_parquet(path := board / "entries.parquet")
        asked = entries[entries["model"] == "flat-baseline"].drop(columns=["model", "value"])
        for rival in sorted(RIVALS.keys() - set(entries["model"])):
            entries = pd.concat([entries, RIVALS[rival](board, asked).assign(model=rival)])
            write_whole({path: table_bytes(entries, ".parquet")})
            print(f"{name}: added {rival}", flush=True)


if __name__ == "__main__":
    main()
