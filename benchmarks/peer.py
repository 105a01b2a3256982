"""The peer for speed: mlforecast with a default quantile LightGBM for each level, direct over the horizons.

python benchmarks/peer.py DATA
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from boards import BOARDS, placing
from lightgbm import LGBMRegressor
from mlforecast import MLForecast
from mlforecast.lag_transforms import RollingMean
from mlforecast.target_transforms import Differences

from features.windows import interpolated
from pipeline import leaderboard, load_settings
from pipeline.contests import open_contest
from pipeline.data.panel import Panel
from pipeline.forecasting.question import Question

SEASON = BOARDS["flusight-24"]


def week_of_year(dates: pd.DatetimeIndex) -> pd.Series:
    return dates.isocalendar().week.astype(int)


def forecast(panel: Panel, asked: Question, target: str) -> pd.DataFrame:
    logs = np.log1p(interpolated(panel.series[target].reported, ends=True))
    wide = pd.DataFrame(logs, panel.regions.rename("unique_id"), panel.dates.rename("ds"))
    peer = MLForecast(
        {str(level): LGBMRegressor(objective="quantile", alpha=level, verbose=-1) for level in asked.levels},
        freq="W-SAT",
        lags=[1, 2, 3, 4],
        lag_transforms={1: [RollingMean(4)]},
        date_features=[week_of_year],
        target_transforms=[Differences([1])],
    )
    steps = asked.horizon + panel.steps_missed
    peer.fit(wide.stack().rename("y").dropna().reset_index(), max_horizon=steps)
    ahead = peer.predict(steps).set_index(["unique_id", "ds"]).rename_axis(["region", "date"])
    values = np.maximum(np.expm1(np.sort(ahead.to_numpy(), axis=1)), 0)
    table = pd.DataFrame(values, ahead.index, pd.Index(asked.levels, name="quantile")).stack().rename("value")
    return table.reset_index().assign(model="mlforecast", origin=asked.origin, target=target)


def main() -> None:
    folder, target = Path(sys.argv[1]) / SEASON.folder, str(SEASON.target)
    hub = open_contest(folder, load_settings(target=target))
    rounds = hub.rounds_between(pd.Timestamp(SEASON.start), pd.Timestamp(SEASON.end))
    table = pd.concat(forecast(Panel.as_of(hub.dataset, asked.origin).on(target), asked, target) for asked in rounds)
    print(placing(leaderboard(folder, table, SEASON.start, SEASON.end, target=target), SEASON.measure))


if __name__ == "__main__":
    main()
