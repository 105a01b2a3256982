"""Answers DHIS2 CHAP's `predict` with sample paths of the default model.

python chap/predict.py HISTORIC.csv FUTURE.csv OUT.csv

Given only TRAIN.csv and MODEL, it answers `train`: it checks the periods, and leaves an empty model.
"""

import sys
from pathlib import Path

import pandas as pd

from pipeline import UserError, forecast

SAMPLES = 1000
KEY = ["region", "date"]


def read(path: str) -> pd.DataFrame:
    """Adds each period's last day. A period is `2017-07`, `2024-12-09/2024-12-15` or `2024-12-09`."""
    rows = pd.read_csv(path, converters={"location": str, "time_period": str}).filter(regex="^(?!Unnamed: )")
    if rows["time_period"].str.fullmatch(r"\d{4}").any():
        raise UserError(f"{path} holds years, and weekahead forecasts days, weeks or months. Give it one of those.")
    last_days = {period: pd.Period(period[-10:]).end_time.normalize() for period in rows["time_period"].unique()}
    return rows.assign(date=rows["time_period"].map(last_days)).rename(columns={"location": "region"})


def predict(history: pd.DataFrame, future: pd.DataFrame) -> pd.DataFrame:
    last, period = history["date"].max(), future["time_period"].iloc[0]
    days_a_step = 7 if "/" in period else 1 if period.count("-") == 2 else 365.25 / 12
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
    *data, out_file = sys.argv[1:]
    try:
        history, *future = map(read, data)
        answer = predict(history, *future).to_csv(index=False) if future else ""
    except UserError as error:
        sys.exit(f"Error: {error}")
    Path(out_file).write_bytes(answer.encode())
