"""Checks what is read off the paths against FluSight's two seasons: totals, thresholds and trends.

python benchmarks/totals.py DATA [--season 2023-24]
"""

import argparse
from dataclasses import replace
from pathlib import Path

import pandas as pd
from boards import ILINET, fetched

from pipeline import forecast
from pipeline.api.inputs import Inputs
from pipeline.evaluation.backtest import BAND_NAMES, CHANCE_BANDS, plan_backtest
from pipeline.forecasting.asking import outlook_for
from pipeline.forecasting.driver import forecast_rounds
from pipeline.forecasting.outlook import TRENDS, trend_chances
from pipeline.forecasting.tables import observed

ADMISSIONS = "wk inc flu hosp"
SEASONS = {"2023-24": ("2023-10-14", "2024-05-04"), "2024-25": ("2024-11-23", "2025-05-31")}
BUSY_WEEK = 5
"""Admissions per 100,000."""
WEEK = pd.Timedelta(weeks=1)


def by_band(chance: pd.Series, happened: pd.Series) -> pd.DataFrame:
    bands = pd.cut(chance, CHANCE_BANDS, include_lowest=True, labels=BAND_NAMES)
    cells = pd.DataFrame({"chance": chance, "happened": happened}).groupby(bands, observed=True)
    return cells.mean().assign(forecasts=cells.size())


def trend_outcomes(outlook: pd.DataFrame, final: pd.Series, steady_percent: float) -> pd.DataFrame:
    """Each trend's chance, and whether the final data met the same rule."""
    latest, ahead = (
        final.reindex(pd.MultiIndex.from_arrays([outlook["region"], dates])).to_numpy()[:, None, None]
        for dates in (outlook["origin"] - WEEK, outlook["trend_date"])
    )
    happened = trend_chances(latest, ahead, steady_percent, is_count=True)
    cells = [outlook.assign(name=name, chance=outlook[name], happened=happened[name][:, 0]) for name in TRENDS]
    return pd.concat([rows[pd.notna(ahead[:, 0, 0])] for rows in cells], ignore_index=True).dropna(subset="happened")


def check_season(data: Path, start: str, end: str) -> None:
    options = {"target": ADMISSIONS, "history": data / ILINET, "totals": True, "exceeds_rate": BUSY_WEEK}
    inputs = Inputs.read(forecast, fetched(data, "flusight"), options)
    origins = list(pd.date_range(start, end, freq=2 * WEEK))
    direct = plan_backtest(inputs.dataset, inputs.round_at(origins[-1], 4), origins)
    outlook = outlook_for(direct.rounds[-1], inputs.panel_at(origins[-1]), inputs.settings)
    summed = direct.asking(replace(outlook, summary=True))
    for name, plan in {"The national series": direct, "The states' paths, summed": summed}.items():
        tables = forecast_rounds(plan.dataset, plan.rounds, inputs.models, quiet=True)
        scores = plan.score(tables).query("region == 'US' and model != 'baseline'")
        print(name, len(scores), scores[["wis", "wis_log", "cover_50", "cover_95"]].mean().round(3).to_dict())
    passed = summed.with_outcomes(tables["exceedance"]).query("region != 'US'")
    print("Thresholds", by_band(passed["chance_by"], passed["passed_by"]).round(3), sep="\n")
    final = observed(inputs.panel_at(), [ADMISSIONS]).set_index(["region", "date"])["value"]
    trends = trend_outcomes(tables["outlook"].query("region != 'US'"), final, outlook.steady_percent)
    print("Trends", by_band(trends["chance"], trends["happened"]).round(3), sep="\n")
    named = trends[trends["trend"] == trends["name"]]
    print(f"A trend was named for {3 * len(named) / len(trends):.0%}, and {named['happened'].mean():.0%} were right.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--season", action="append", choices=SEASONS)
    given = parser.parse_args()
    for season in given.season or SEASONS:
        print(season)
        check_season(given.data, *SEASONS[season])


if __name__ == "__main__":
    main()
