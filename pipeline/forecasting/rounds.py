"""Forecasts many rounds in parallel, keeping each as it finishes so that a stopped run can resume."""

import io
import zipfile
from collections.abc import Iterator
from dataclasses import fields
from functools import partial
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.cache import key_of, read_sealed, sealed
from pipeline.data.dataset import Dataset
from pipeline.data.panel import Panel
from pipeline.forecasting.step import Forecasts, Lineup, Round, forecast_round
from pipeline.messages import counted, log
from pipeline.outputs import table_bytes, write_whole
from pipeline.parallel import in_parallel, tasks_at_once, worker_count

TABLES = [field.name for field in fields(Forecasts)]


def forecast_rounds(dataset: Dataset, rounds: list[Round], lineup: Lineup, store: Path | None = None) -> Forecasts:
    """A round kept in `store` is reused only if its data, settings and code are all the same."""
    identities = [(name, model.identity()) for name, model in lineup.models.items()]
    reviewed = None if store is None else rounds[-1]  # for the run's report
    paths: dict[Round, Path] = {}
    if store is not None and all(identity for _, identity in identities):
        for asked in rounds:
            key = key_of(
                Panel.as_of(dataset, asked.origin).fingerprint, asked, identities, lineup.overrides, asked == reviewed
            )
            paths[asked] = store / f"{asked.origin.date()}-{key}.round"
    done = {asked: kept for asked, path in paths.items() if (kept := _read(path))}
    if done:
        log.info("Reusing %s.", counted(len(done), "finished round"))
    waiting = _spaced_out([asked for asked in rounds if asked not in done], tasks_at_once(lineup.settings))

    def panels() -> Iterator[tuple[Panel, Round]]:
        return ((Panel.as_of(dataset, asked.origin), asked) for asked in waiting)

    work = partial(
        _forecast, lineup=lineup, reviewed=reviewed, threads=worker_count(lineup.settings) if len(waiting) == 1 else 1
    )
    for asked, forecasts in in_parallel(work, panels(), len(waiting), lineup.settings, "Forecasting rounds"):
        done[asked] = forecasts
        if asked in paths:
            _keep(paths[asked], forecasts)
    return Forecasts.joined([done[asked] for asked in rounds])


def _forecast(
    job: tuple[Panel, Round], lineup: Lineup, reviewed: Round | None, threads: int
) -> tuple[Round, Forecasts]:
    panel, asked = job
    return asked, forecast_round(panel, asked, lineup, threads, review=asked == reviewed)


def _spaced_out(rounds: list[Round], workers: int) -> list[Round]:
    """Each worker follows its own stretch of weeks, and so finds the weeks before in the cache."""
    stretches = np.array_split(np.arange(len(rounds)), workers)
    return [rounds[at] for row in zip_longest(*stretches) for at in row if at is not None]


def _keep(path: Path, forecasts: Forecasts) -> None:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as bundle:
        for name in TABLES:
            bundle.writestr(name, table_bytes(getattr(forecasts, name), ".parquet"))
    write_whole({path: sealed(buffer.getvalue())})
    for outdated in set(path.parent.glob(f"{path.name[:10]}-*.round")) - {path}:
        outdated.unlink()


def _read(path: Path) -> Forecasts | None:
    if (content := read_sealed(path)) is None:
        return None
    with zipfile.ZipFile(io.BytesIO(content)) as bundle:
        return Forecasts(*(pd.read_parquet(io.BytesIO(bundle.read(name))) for name in TABLES))
