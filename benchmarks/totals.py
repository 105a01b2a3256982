"""Sets totals from summed paths against forecasts of the summed series, and checks the chances of passing a limit.

python benchmarks/totals.py DATA flusight    # or counties, or thresholds
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from boards import ILINET

from pipeline import backtest, forecast, open_run
from pipeline.contests import open_contest
from pipeline.data.panel import Panel
from pipeline.evaluation.scores import CELL, score_cells
from pipeline.forecasting.driver import observed
from pipeline.settings import HUB_LEVELS

ADMISSIONS = "wk inc flu hosp"
SEASONS = [("2023-10-14", "2024-05-04"), ("2024-11-23", "2025-05-31")]
BUSY_WEEK = 5
"""Admissions per 100,000."""


def summary(tables: dict[str, pd.DataFrame], truth: pd.DataFrame) -> pd.DataFrame:
    forecasts = pd.concat(table.assign(model=name) for name, table in tables.items())
    truth = truth.merge(forecasts[CELL].drop_duplicates()).rename(columns={"value": "truth"}).assign(horizon=0)
    scores = score_cells(forecasts, truth, HUB_LEVELS)
    scores["level"] = scores["region"].isin(["US", "Total"]).map({True: "nation", False: "states"})
    return scores.groupby(["level", "model"], observed=True)[["wis", "wis_log", "mae", "cover_50", "cover_95"]].mean()


def flusight(data: Path) -> pd.DataFrame:
    """The states' paths summed, against the national series forecast beside them, on every second round."""
    hub, options = data / "flusight", {"target": ADMISSIONS, "history": data / ILINET}
    origins = [day for season in SEASONS for day in pd.date_range(*season, freq="14D")]
    tables = {
        name: pd.concat(forecast(hub, 4, origin, totals=totals, **options) for origin in origins)
        for name, totals in {"summed paths": True, "direct": False}.items()
    }
    return summary(tables, observed(Panel.as_of(open_contest(hub).dataset), [ADMISSIONS], ["US"]))


def counties(data: Path) -> pd.DataFrame:
    """Counties' paths summed to states and the nation, against those sums forecast as series, one to four weeks on."""
    contest = open_contest(data / "county-cases-2020")

    def summed(origin: pd.Timestamp | None) -> pd.DataFrame:
        values = observed(Panel.as_of(contest.dataset, origin), ["cases"])
        parts = [values.assign(region=values["region"].str[:2]), values.assign(region="Total")]
        return pd.concat(parts).groupby(["region", "target", "date"], as_index=False)["value"].sum()

    origins = [asked.origin for asked in contest.rounds()][:-4:2]
    tables = {
        "summed paths": pd.concat(forecast(contest.folder, 27, day, target="cases", totals=True) for day in origins),
        "direct": pd.concat(forecast(summed(day), 27, day, kind="total") for day in origins),
    }
    truth = summed(None)
    return summary(tables, truth[truth["date"].dt.day_name() == "Saturday"])


def thresholds(data: Path) -> pd.DataFrame:
    """Each state's chance of a busy week, in each of FluSight's two seasons."""
    hub = data / "flusight"
    people = open_contest(hub).dataset.covariates.static["population"]
    limits = (BUSY_WEEK * people / 100_000).round().rename_axis("region").reset_index(name="limit")
    tables = {}
    for start, end in SEASONS:
        with TemporaryDirectory() as folder:
            backtest(hub, None, start, end, target=ADMISSIONS, history=data / ILINET, exceeds=limits, out=folder)
            tables[start] = open_run(folder).tables["reliability"]
    return pd.concat(tables)


def main() -> None:
    parts = {part.__name__: part for part in (flusight, counties, thresholds)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("part", choices=parts)
    given = parser.parse_args()
    print(parts[given.part](given.data).round(4).to_string())


if __name__ == "__main__":
    main()
