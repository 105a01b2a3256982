"""Forecasts DengAI's last three training years in one go, against each week's median in the years before.

python benchmarks/seasons.py DATA
"""

import argparse
from pathlib import Path

import pandas as pd

from pipeline import forecast

WEEKS = 156


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    labels = pd.read_csv(parser.parse_args().data / "dengai/dengue_labels_train.csv")
    errors = {}
    for city, rows in labels.groupby("city"):
        before, after = rows[:-WEEKS], rows[-WEEKS:]
        medians = before.groupby("weekofyear")["total_cases"].median().reindex(after["weekofyear"]).fillna(0)
        ours = forecast(before, WEEKS, quantiles=[0.5])["value"].round()
        guesses = pd.DataFrame({"ensemble": ours.to_numpy(), "historical median": medians.to_numpy()}, after.index)
        errors[city] = guesses.sub(after["total_cases"], axis=0).abs().mean()
    table = pd.DataFrame(errors)
    print("Mean absolute error", table.assign(both=table.mean(axis=1)).round(2), sep="\n")


if __name__ == "__main__":
    main()
