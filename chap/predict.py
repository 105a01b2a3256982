"""Answers DHIS2 CHAP's `predict` with sample paths of the default model.

python predict.py HISTORIC.csv FUTURE.csv OUT.csv
"""

import sys

import pandas as pd

from pipeline import forecast

SAMPLES = 1000
KEY = ["region", "date"]


def read(path: str) -> pd.DataFrame:
    """Adds each period's last day. A period is `2017-07` or `2024-12-09/2024-12-15`."""
    rows = pd.read_csv(path, converters={"location": str}).filter(regex="^(?!Unnamed: )")
    last_days = {period: pd.Period(period[-10:]).end_time.normalize() for period in rows["time_period"].unique()}
    return rows.assign(date=rows["time_period"].map(last_days)).rename(columns={"location": "region"})


def predict(history: pd.DataFrame, future: pd.DataFrame) -> pd.DataFrame:
    last, days_a_step = history["date"].max(), 7 if "/" in future["time_period"].iloc[0] else 365.25 / 12
    numbers = history.set_index(KEY).select_dtypes("number").dropna(axis=1, how="all")
    dated = numbers.drop(columns=["disease_cases", "population"], errors="ignore")
    static = numbers.filter(["population"]).sort_index().groupby("region").last()
    paths = forecast(
        history[[*KEY, "disease_cases"]],
        horizon=round((future["date"].max() - last).days / days_a_step),
        as_of=last + pd.Timedelta(days=1),
        kind="new",
        covariates=[table.reset_index() for table in (static, dated) if len(table.columns)],
        paths=SAMPLES,
    )
    samples = paths.pivot(index=KEY, columns="path", values="value")
    samples.columns = [f"sample_{number}" for number in range(SAMPLES)]
    answer = future[["time_period", *KEY]].join(samples, on=KEY)
    # CHAP needs every location. One that has never reported gets the median of the others.
    answer = answer.fillna(answer.groupby("date")[samples.columns].transform("median"))
    return answer.drop(columns="date").rename(columns={"region": "location"})


if __name__ == "__main__":
    historic_data, future_data, out_file = sys.argv[1:]
    predict(read(historic_data), read(future_data)).to_csv(out_file, index=False)
