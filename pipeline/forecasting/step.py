"""Forecasts one round with every model asked for, and with the baseline to set beside them."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cache, partial

import pandas as pd

from pipeline.data.dataset import Dataset
from pipeline.data.panel import Panel
from pipeline.forecasting.outlook import COLUMNS, Outlook, outlook_of
from pipeline.forecasting.override_file import Override, read_overrides
from pipeline.forecasting.overrides import edited
from pipeline.forecasting.review import regions_to_review
from pipeline.messages import UserError
from pipeline.models import Model, make_model
from pipeline.settings import Settings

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
class Lineup:
    """The models to run, by the name that each gets in the forecast table, and the edits to their work."""

    models: dict[str, Model]
    overrides: list[Override]
    settings: Settings

    @classmethod
    def of(cls, settings: Settings, dataset: Dataset) -> "Lineup":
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


def forecast_round(panel: Panel, asked: Round, lineup: Lineup, threads: int = 1, review: bool = False) -> Forecasts:
    targets = panel.published(asked.targets)
    if not targets:
        raise UserError(f"No values of {', '.join(asked.targets)} were published by {panel.origin.date()}.")
    return Forecasts.joined([_forecast_target(panel, target, asked, lineup, threads, review) for target in targets])


def _forecast_target(panel: Panel, target: str, asked: Round, lineup: Lineup, threads: int, review: bool) -> Forecasts:
    @cache
    def by_model(name: str) -> Outlook:
        model = lineup.models.get(name) or make_model(name, lineup.settings)
        return outlook_of(model, panel, target, asked.horizon, asked.levels, threads)

    rows = partial(Outlook.table, regions=asked.regions, dates=asked.dates)
    touched = [edit.region for edit in lineup.overrides if edit.target in (None, target)]
    tables, unedited, fallbacks = [], [], []
    for name in lineup.models:
        outlook = by_model(name)
        tables.append(rows(edited(outlook, lineup.edits_of(name), by_model), name))
        unedited.append(rows(outlook, name, regions=touched))
        fallbacks += [(name, panel.origin, region, target, why) for region, why in outlook.prediction.fallbacks.items()]
    subject = min(lineup.models, key=lambda name: name == "baseline")
    flagged = regions_to_review(by_model(subject), asked.regions) if review else pd.DataFrame()
    return Forecasts(
        pd.concat(tables, ignore_index=True),
        rows(by_model("baseline"), "baseline"),
        pd.concat(unedited, ignore_index=True),
        pd.DataFrame(fallbacks, columns=[*COLUMNS[:4], "reason"]),
        flagged,
    )
