"""Checks each tail of the intervals, and whether doubted values were really faults.

python benchmarks/uncertainty.py DATA outbreak    # or doubts, or nowcast
python benchmarks/uncertainty.py DATA tails --board covid-hub --model arima
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from boards import BOARDS

from pipeline import forecast
from pipeline.contests import open_contest
from pipeline.contests.base import Contest
from pipeline.data.panel import Panel
from pipeline.evaluation.scores import CELL
from pipeline.forecasting.driver import Models, Round, forecast_rounds, observed
from pipeline.forecasting.target import forecast_target
from pipeline.models.baseline import Baseline
from pipeline.settings import load_settings
from pipeline.uncertainty.nowcast import nowcast_of

HUBS = ["flusight-23", "flusight-24", "covid-hub"]
EARLY_2020 = [
    ("global", "Country/Region", "2020-03-01"),
    ("global", "Country/Region", "2020-03-08"),
    ("US", "Province_State", "2020-03-15"),
]


def opened(data: Path, name: str, model: str | None = None) -> tuple[Contest, list[Round]]:
    board = BOARDS[name]
    settings = load_settings(None, model=model, target=board.target, history=board.history and data / board.history)
    contest = open_contest(data / board.folder, settings)
    return contest, contest.rounds_between(*(pd.Timestamp(day) if day else None for day in (board.start, board.end)))


def outbreak(data: Path) -> Iterator[dict]:
    """How often a total two weeks on lay above the upper quantiles, as COVID-19 took off."""
    for file, place, day in EARLY_2020:
        wide = pd.read_csv(data / "jhu" / f"time_series_covid19_confirmed_{file}.csv").set_index(place)
        wide = wide.filter(regex=r"^\d").groupby(level=0).sum().rename(columns=pd.Timestamp)
        totals = wide.rename_axis(index="region", columns="date").stack().rename("cumulative_cases").reset_index()
        table = forecast(totals[totals["date"] <= day], 14, quantiles=[0.975, 0.99])
        last = table[table["date"] == table["date"].max()].pivot(index="region", columns="quantile", values="value")
        above = last.lt(wide[table["date"].max()], axis=0).mean()
        yield {"data": f"{file} to {day}", "regions": len(last), "above 97.5%": above[0.975], "above 99%": above[0.99]}


def tails(data: Path, names: list[str], model: str | None) -> Iterator[dict]:
    """The share of outcomes below and above the central intervals."""
    for name in names:
        contest, rounds = opened(data, name, model)
        made = forecast_rounds(contest.dataset, rounds, Models.of(contest.settings, contest.dataset), quiet=True)[
            "forecasts"
        ]
        cells = contest.as_handed_in(made).merge(contest.scored(contest.truth(rounds)), on=CELL)
        below = (cells["truth"] < cells["value"]).groupby(cells["quantile"]).mean()
        above = (cells["truth"] > cells["value"]).groupby(cells["quantile"]).mean()
        lower, upper = (
            {f"below {at:.1%}": below[at] for at in (0.025, 0.25)},
            {f"above {at:.1%}": above[at] for at in (0.75, 0.975)},
        )
        yield {"board": name} | lower | upper


def doubts(data: Path, names: list[str]) -> Iterator[dict]:
    """Where the newest values were set aside: was the next week nearer to what was expected, or to them?"""
    for name in names:
        contest, rounds = opened(data, name)
        final, seen, right = Panel.as_of(contest.dataset), 0, []
        for asked in rounds:
            panel, later = Panel.as_of(contest.dataset, asked.origin).on(asked.targets[0]), final.on(asked.targets[0])
            doubted, signals = nowcast_of(panel, asked.targets[0]).doubts, later.signals(asked.targets[0])
            if (at := later.dates.get_loc(panel.dates[-1]) + signals.week) < len(later.dates):
                came = signals.level[later.regions.get_indexer(panel.regions), at]
                errors = np.abs(
                    np.log1p(signals.week * np.array([doubted.expected, doubted.reported]))
                    - np.log1p(signals.week * came)
                )
                seen, right = seen + len(came), [*right, *(errors[0] < errors[1])[doubted.set_aside]]
        yield {"board": name, "series": seen, "set aside": len(right), "nearer the expected": sum(right)}


def nowcasts(data: Path, names: list[str]) -> Iterator[dict]:
    """The newest value at each round, as reported and as nowcast, against its final value."""
    for name in names:
        contest, rounds = opened(data, name)
        target = rounds[0].targets[0]
        panels = (Panel.as_of(contest.dataset, asked.origin) for asked in rounds)
        made = (forecast_target(Baseline(), panel, target, 1, (0.025, 0.5, 0.975), 1) for panel in panels)
        final, rows = observed(Panel.as_of(contest.dataset), [target]).set_index(["region", "date"])["value"], []
        for one in made:
            newest = one.nowcast("").loc[lambda table, day=one.panel.dates[-1]: table["date"] == day]
            cells = newest.pivot(index=["region", "date"], columns="quantile", values="value")
            reported = pd.Series(one.panel.latest(target), one.panel.regions)[cells.index.get_level_values("region")]
            rows.append(cells.assign(reported=reported.to_numpy(), final=final))
        logs = np.log1p(pd.concat(rows).dropna())
        errors = {"as reported": logs["reported"] - logs["final"], "nowcast": logs[0.5] - logs["final"]}
        covered = logs["final"].between(logs[0.025], logs[0.975]).mean()
        yield {"board": name} | {kind: error.abs().mean() for kind, error in errors.items()} | {"95% cover": covered}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("check", choices=["outbreak", "tails", "doubts", "nowcast"])
    parser.add_argument("--board", action="append", choices=BOARDS)
    parser.add_argument("--model")
    given = parser.parse_args()
    rows = {
        "outbreak": outbreak(given.data),
        "tails": tails(given.data, given.board or HUBS, given.model),
        "nowcast": nowcasts(given.data, given.board or HUBS),
        "doubts": doubts(given.data, given.board or [*HUBS, "us-deaths", "world-deaths", "counties"]),
    }
    print(pd.DataFrame(rows[given.check]).round(3).to_string(index=False))


if __name__ == "__main__":
    main()
