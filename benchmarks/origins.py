"""Origins on the boards and on JHU's series, with what came true, for the benchmarks that check uncertainty."""

from collections.abc import Iterator, Sequence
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
    truth = contest.scored(contest.truth(asked))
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


def every(days: int, count: int, *starts: str) -> list[pd.Timestamp]:
    return [day for start in starts for day in pd.date_range(start, periods=count, freq=f"{days}D")]
