"""Checks each tail of the intervals, the mean, the nowcast, and whether doubted values were really faults.

python benchmarks/uncertainty.py DATA outbreak    # or record, incomplete, doubts, nowcast
python benchmarks/uncertainty.py DATA tails --board covid-hub --model arima
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from origins import BOARDS, cut, every, far_ahead, jhu, opened, rounds

from pipeline import Ensemble, load_panel
from pipeline.contests.base import Contest
from pipeline.data.panel import Panel
from pipeline.forecasting.question import Question
from pipeline.forecasting.tables import observed
from pipeline.forecasting.target import forecast_target
from pipeline.models import make_model
from pipeline.models.baseline import Baseline
from pipeline.settings import Settings
from pipeline.uncertainty.nowcast import nowcast_of

HUBS = ["flusight-23", "flusight-24", "covid-hub"]
LEVELS = (0.025, 0.25, 0.5, 0.75, 0.9, 0.975, 0.99)


def with_rounds(data: Path, name: str) -> tuple[Contest, list[Question]]:
    contest, board = opened(data, name), BOARDS[name]
    return contest, contest.rounds_between(*(day and pd.Timestamp(day) for day in (board.start, board.end)))


def cells_of(panel: Panel, horizon: int, wide: pd.DataFrame, model: str = "ensemble") -> pd.DataFrame:
    """By region and date: a column for each level, `mean` and `truth`."""
    made = forecast_target(make_model(model, Settings()), panel, panel.focus, horizon, LEVELS, 1)
    cells = made.table(model).pivot(index=["region", "date"], columns="quantile", values="value")
    means = pd.DataFrame(made.mean, made.panel.regions, made.dates).stack()
    return cells.assign(mean=means, truth=wide.stack()).dropna()


def beyond(cells: pd.DataFrame) -> dict[str, float]:
    below = {f"below {level:.1%}": (cells["truth"] < cells[level]).mean() for level in (0.025, 0.25)}
    return below | {f"above {level:.1%}": (cells["truth"] > cells[level]).mean() for level in (0.75, 0.975)}


def tails(data: Path, names: list[str], model: str) -> Iterator[dict]:
    """The share of outcomes beyond each quantile, and the mean's RMSE over the median's."""
    for name in names:
        cells = pd.concat(cells_of(*origin, model) for origin in rounds(name, data))
        squares = cells[["mean", 0.5]].sub(cells["truth"], axis=0).pow(2).mean()
        means = {"RMSE": np.sqrt(squares["mean"] / squares[0.5]), "mean > 90%": (cells["mean"] > cells[0.9]).mean()}
        yield {"board": name} | beyond(cells) | means


def outbreak(data: Path) -> Iterator[dict]:
    """Of the regions with ten cases or more as COVID-19 took off, those above the upper quantiles two weeks on."""
    for file, day in [("global", "2020-03-01"), ("global", "2020-03-08"), ("US", "2020-03-15")]:
        wide = jhu(data, f"confirmed_{file}")
        last = cells_of(*next(cut(wide, day, 14, "total"))).groupby("region").last()[wide[day] >= 10]
        above = {f"above {level:.1%}": (last["truth"] > last[level]).sum() for level in (0.5, 0.975, 0.99)}
        yield {"data": f"{file} to {day}", "regions": len(last)} | above


def record(data: Path) -> Iterator[dict]:
    """Flu's share of emergency visits, as finally reported, on the way up to its highest peak."""
    rows = observed(Panel.as_of(opened(data, "flusight-24").dataset), ["wk inc flu prop ed visits"])
    for day in every(14, 4, "2024-12-28"):
        panel = load_panel(rows[rows["date"] <= day])
        highest = forecast_target(Ensemble(), panel, panel.targets[0], 4, (0.5, 0.99), 1).values.max(axis=(0, 1))
        yield {"data to": day.date(), "median": highest[0], "99%": highest[1], "highest ever": rows["value"].max()}


def incomplete(data: Path) -> Iterator[dict]:
    """German flu with the last two weeks 60% and 30% reported, against the same with those weeks left out."""
    wide, cells = next(far_ahead("influenza-germany", 4, 1, data))[2], {}
    for day in every(21, 5, "2023-12-16", "2024-12-14"):
        seen = wide.loc[:, :day] * np.r_[np.ones(wide.columns.get_loc(day) - 1), 0.6, 0.3]
        for name, (part, count) in {"--incomplete 2": (seen, 2), "left out": (seen.iloc[:, :-2], 0)}.items():
            rows = part.round().rename_axis(index="region", columns="date").stack().reset_index(name="cases")
            panel = load_panel(rows, day + pd.Timedelta(days=1), kind="new", incomplete=count)
            cells.setdefault(name, []).append(cells_of(panel.on("cases"), 4, wide))
    return ({"last two weeks": name} | beyond(pd.concat(parts)) for name, parts in cells.items())


def doubts(data: Path, names: list[str]) -> Iterator[dict]:
    """Where the newest values were set aside: was the next week nearer to what was expected, or to them?"""
    for name in names:
        contest, asked_rounds = with_rounds(data, name)
        final, seen, right = Panel.as_of(contest.dataset), 0, []
        for asked in asked_rounds:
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
        contest, asked_rounds = with_rounds(data, name)
        target = asked_rounds[0].targets[0]
        panels = (Panel.as_of(contest.dataset, asked.origin) for asked in asked_rounds)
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
    parser.add_argument("check", nargs="+", choices=["tails", "outbreak", "record", "incomplete", "doubts", "nowcast"])
    parser.add_argument("--board", action="append", choices=BOARDS)
    parser.add_argument("--model", default="ensemble")
    given = parser.parse_args()
    checks = {
        "tails": lambda: tails(given.data, given.board or HUBS, given.model),
        "outbreak": lambda: outbreak(given.data),
        "record": lambda: record(given.data),
        "incomplete": lambda: incomplete(given.data),
        "nowcast": lambda: nowcasts(given.data, given.board or HUBS),
        "doubts": lambda: doubts(given.data, given.board or [*HUBS, "us-deaths"]),
    }
    for check in given.check:
        print(pd.DataFrame(checks[check]()).round(3).to_string(index=False), flush=True)


if __name__ == "__main__":
    main()
