"""Forecasts rounds, in parallel, with every model asked for and the baseline to set beside them."""

import io
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from functools import cache, partial
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.data.dataset import Dataset
from pipeline.data.panel import Panel
from pipeline.forecasting.overrides import Override, edited, read_overrides
from pipeline.forecasting.review import regions_to_review
from pipeline.forecasting.target import COLUMNS, TargetForecast, forecast_target
from pipeline.messages import UserError, counted, log
from pipeline.models import Model, make_model
from pipeline.parallel import in_parallel, tasks_at_once, worker_count
from pipeline.settings import Settings
from pipeline.storage.cache import key_of, read_sealed, sealed
from pipeline.storage.writes import table_bytes, write_whole

CONDITIONAL = " (conditional)"


def conditional(models: Iterable[str]) -> list[str]:
    """The models that saw the covariates that came true. They are never ranked as forecasts."""
    return [name for name in models if name.endswith(CONDITIONAL)]


@dataclass(frozen=True)
class Round:
    """What to forecast from one origin."""

    origin: pd.Timestamp
    horizon: int
    targets: tuple[str, ...]
    levels: tuple[float, ...]
    regions: tuple[str, ...] | None = None
    dates: tuple[pd.Timestamp, ...] | None = None
    """With `regions`, the part of the forecast to keep. None keeps all."""


@dataclass(frozen=True)
class Models:
    """The models to run, by the name that each gets in the forecast table, and the edits to their work."""

    models: dict[str, Model]
    overrides: list[Override]
    settings: Settings

    @classmethod
    def of(cls, settings: Settings, dataset: Dataset) -> "Models":
        models = [make_model(choice, settings) for choice in dict.fromkeys(settings.model)]
        suffix = CONDITIONAL if settings.future_covariates == "observed" else ""
        named = {model.name + ("" if model.name == "baseline" else suffix): model for model in models}
        if len(named) < len(models):
            raise UserError("Two models share a name. Give each its own `name`.")
        return cls(named, read_overrides(settings, dataset), settings)

    def edits_of(self, model: str) -> list[Override]:
        """Beside other models the baseline is the yardstick, and is left alone."""
        return [] if model == "baseline" and len(self.models) > 1 else self.overrides


@dataclass(frozen=True)
class Forecasts:
    table: pd.DataFrame
    baseline: pd.DataFrame
    unedited: pd.DataFrame
    """The edited regions' rows as the models gave them."""
    fallbacks: pd.DataFrame
    review: pd.DataFrame

    @classmethod
    def joined(cls, parts: list["Forecasts"]) -> "Forecasts":
        names = [field.name for field in fields(cls)]
        return cls(*(pd.concat([getattr(part, name) for part in parts], ignore_index=True) for name in names))


def forecast_round(panel: Panel, asked: Round, lineup: Models, threads: int = 1, review: bool = False) -> Forecasts:
    targets = panel.published(asked.targets)
    if not targets:
        raise UserError(f"No values of {', '.join(asked.targets)} were published by {panel.origin.date()}.")
    return Forecasts.joined([_forecast_target(panel, target, asked, lineup, threads, review) for target in targets])


def _forecast_target(panel: Panel, target: str, asked: Round, lineup: Models, threads: int, review: bool) -> Forecasts:
    @cache
    def by_model(name: str) -> TargetForecast:
        model = lineup.models.get(name) or make_model(name, lineup.settings)
        return forecast_target(model, panel, target, asked.horizon, asked.levels, threads)

    rows = partial(TargetForecast.table, regions=asked.regions, dates=asked.dates)
    touched = [edit.region for edit in lineup.overrides if edit.target in (None, target)]
    tables, unedited, fallbacks = [], [], []
    for name in lineup.models:
        forecast = by_model(name)
        tables.append(rows(edited(forecast, lineup.edits_of(name), by_model), name))
        unedited.append(rows(forecast, name, regions=touched))
        fallbacks += [
            (name, panel.origin, region, target, why) for region, why in forecast.prediction.fallbacks.items()
        ]
    subject = min(lineup.models, key=lambda name: name == "baseline")
    flagged = regions_to_review(by_model(subject), asked.regions) if review else pd.DataFrame()
    return Forecasts(
        pd.concat(tables, ignore_index=True),
        rows(by_model("baseline"), "baseline"),
        pd.concat(unedited, ignore_index=True),
        pd.DataFrame(fallbacks, columns=[*COLUMNS[:4], "reason"]),
        flagged,
    )


TABLES = [field.name for field in fields(Forecasts)]


def forecast_rounds(dataset: Dataset, rounds: list[Round], lineup: Models, store: Path | None = None) -> Forecasts:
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
    job: tuple[Panel, Round], lineup: Models, reviewed: Round | None, threads: int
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
