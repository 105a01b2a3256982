"""The forecasts on which the constants of `pipeline/uncertainty/parameters.py` are fitted, and what came true."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import boards
import hubs
import numpy as np
import pandas as pd

from pipeline import load_panel, load_settings
from pipeline.contests import open_contest
from pipeline.contests.base import Contest
from pipeline.data.panel import Panel

BOARDS = boards.BOARDS | {name: hubs.BOARDS[name] for name in ("metrocast", "respicast")}
Origins = Iterator[tuple[Panel, int, pd.DataFrame]]
"""What each origin saw of one target, the horizon, and the truth by region and date."""


def opened(data: Path, name: str) -> Contest:
    folder, options = BOARDS[name].inputs(data)
    return open_contest(folder, load_settings(**options))


def rounds(name: str, data: Path, chosen: slice = slice(None), target: str = "") -> Origins:
    """A board's own rounds, for the target with most cells whose name starts so."""
    contest, board = opened(data, name), BOARDS[name]
    asked = contest.rounds_between(*(day and pd.Timestamp(day) for day in (board.start, board.end)))[chosen]
    truth = contest.scoring.scored(contest.scoring.truth(asked))
    target = next(one for one in truth["target"].value_counts().index if one.startswith(target))
    for one in asked:
        cells = truth[(truth["origin"] == one.origin) & (truth["target"] == target)]
        wide = cells.pivot(index="region", columns="date", values="truth")
        yield Panel.as_of(contest.dataset, one.origin).on(target), one.horizon, wide


def far_ahead(name: str, horizon: int, days: Sequence[str] | int, data: Path) -> Origins:
    """A board's data from these days, or from this many that are spread over its second half."""
    dataset = opened(data, name).dataset
    final = Panel.as_of(dataset).on(target := BOARDS[name].target or dataset.archive.targets[0])
    wide = pd.DataFrame(final.series[target].reported, final.regions, final.dates)
    if isinstance(days, int):
        days = final.dates[np.linspace(0.55 * len(final.dates), len(final.dates) - horizon - 1, days).astype(int)]
    return ((Panel.as_of(dataset, day).on(target), horizon, wide) for day in days)


def cut(wide: pd.DataFrame, last: pd.Timestamp | str, horizon: int, kind: str) -> Origins:
    rows = wide.loc[:, :last].rename_axis(index="region", columns="date").stack().rename("cases").reset_index()
    yield load_panel(rows, kind=kind).on("cases"), horizon, wide


def jhu(data: Path, file: str) -> pd.DataFrame:
    wide = pd.read_csv(data / "jhu" / f"time_series_covid19_{file}.csv")
    place = wide["Province_State" if file.endswith("US") else "Country/Region"]
    return wide.filter(regex=r"^\d").groupby(place).sum().rename(columns=pd.Timestamp).copy()


def young_outbreak(data: Path) -> Origins:
    for file, day in [*(("global", day) for day in ("03-01", "03-08", "03-22", "02-09")), ("US", "03-15")]:
        for panel, horizon, wide in cut(jhu(data, f"confirmed_{file}"), f"2020-{day}", 14, "total"):
            yield panel, horizon, wide.loc[:, wide.columns.day_of_week == 6]


def daily(file: str, data: Path) -> Origins:
    wide = jhu(data, file).diff(axis=1).clip(lower=0).loc[:, "2020-03-02":]
    for day in pd.date_range("2020-05-10", "2020-09-13", freq="42D"):
        yield from cut(wide, day, 21, "new")


def ilinet(data: Path) -> Origins:
    rows = pd.read_csv(data / boards.ILINET, parse_dates=["date"])
    wide = rows.pivot(index="region", columns="date", values="ili_percent").iloc[:44:2]
    for day in every(28, 3, "2015-11-28", "2016-11-26", "2017-11-25", "2018-11-24"):
        yield from cut(wide, day, 26, "rate")


def simulated(kind: str, _: Path) -> Origins:
    random = np.random.default_rng(77)

    def walks(regions: int, weeks: int, step: float) -> np.ndarray:
        return random.poisson(400 * np.exp(random.normal(0, step, (regions, weeks)).cumsum(axis=1)))

    def batches(means: np.ndarray, chance: float) -> np.ndarray:
        return random.poisson(means) * (random.random(means.shape) < chance)

    sizes = np.geomspace(0.3, 3000, 40)[:, None]
    sets = {
        "walks": [(walks(*size), 52, "7D") for size in ((40, 208, 0.05), (30, 120, 0.1), (30, 300, 0.03))],
        "wild": [(walks(regions, 30, step), 4, "7D") for regions, step in ((200, 0.3), (40, 0.2), (10, 0.25))],
        "steady": [(random.poisson(sizes * random.lognormal(0, 0.05, (40, 130))), 12, step) for step in ("7D", "D")]
        + [(random.poisson(mean, (40, weeks)), 6, "7D") for mean, weeks in ((2, 64), (6, 110), (100, 50))],
        "sparse": [
            (random.poisson(0.05, (30, 130)), 8, "7D"),
            (batches(np.full((20, 90), 200), 0.25), 6, "ME"),
            (batches(20 * random.geometric(0.3, (20, 140)), 0.3), 14, "D"),
        ],
    }
    for counts, horizon, step in sets[kind]:
        dates = pd.date_range("2014-01-04", periods=counts.shape[1], freq=step)
        wide = pd.DataFrame(counts, [f"r{number:02}" for number in range(len(counts))], dates)
        yield from cut(wide, dates[-horizon - 1], horizon, "new")


def every(days: int, count: int, *starts: str) -> list[pd.Timestamp]:
    return [day for start in starts for day in pd.date_range(start, periods=count, freq=f"{days}D")]


SOURCES: dict[str, tuple[float, Callable[[Path], Origins]]] = {
    **{name: (3, partial(rounds, name)) for name in ("flusight-23", "flusight-24", "covid-hub")},
    "metrocast": (2, partial(rounds, "metrocast", target="Flu")),
    **{f"respicast-{name}": (1, partial(rounds, "respicast", target=name)) for name in ("ILI", "ARI")},
    "dengue-sprint": (1.5, partial(rounds, "dengue-sprint")),
    **{name: (1, partial(rounds, name)) for name in boards.ARCHIVES},
    **{name: (0.5, partial(rounds, name)) for name in ("dengue-san-juan", "dengue-iquitos", "mpox-new-york")},
    "us-deaths": (0.4, partial(rounds, "us-deaths", chosen=slice(2, 14, 2))),
    "young-outbreak": (0.7, young_outbreak),
    **{f"daily-{name}": (0.5, partial(daily, f"{name}_US")) for name in ("confirmed", "deaths")},
    "far-brazil": (1, partial(far_ahead, "dengue-sprint", 68, every(365, 6, "2016-06-21"))),
    "far-chickenpox": (0.3, partial(far_ahead, "chickenpox-hungary", 40, 3)),
    "far-san-juan": (0.3, partial(far_ahead, "dengue-san-juan", 52, 6)),
    "far-vietnam": (0.4, partial(far_ahead, "dengue-vietnam", 12, 3)),
    "far-japan": (0.3, partial(far_ahead, "hand-foot-mouth-japan", 40, 3)),
    "season-flusight-23": (0.3, partial(far_ahead, "flusight-23", 26, every(21, 6, "2023-10-28"))),
    "season-flusight-24": (0.3, partial(far_ahead, "flusight-24", 26, every(21, 5, "2024-11-23"))),
    "season-germany": (0.3, partial(far_ahead, "influenza-germany", 26, every(21, 5, "2023-11-26", "2024-11-24"))),
    "season-ili": (0.3, ilinet),
    **{name: (1, partial(simulated, name)) for name in ("walks", "wild", "steady", "sparse")},
}
"""Each with its weight in the fit."""
