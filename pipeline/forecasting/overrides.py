"""Manual edits to chosen regions' forecasts."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from features.windows import Array
from pipeline.data.covariates import comparable
from pipeline.data.dataset import Dataset, target_named
from pipeline.data.table import Table
from pipeline.forecasting.outlook import Outlook
from pipeline.messages import UserError, suggestion
from pipeline.models import MODELS
from pipeline.settings import Settings

ACTIONS = ("flat", "model", "scale", "cap", "set")
COLUMNS = ("region", "action", "value", "target", "date", "note")


@dataclass(frozen=True)
class Override:
    region: str
    action: str
    target: str | None = None
    date: pd.Timestamp | None = None
    amount: float | None = None
    model: str | None = None


def read_overrides(settings: Settings, dataset: Dataset) -> list[Override]:
    if settings.overrides is None:
        return []
    table = Table.read(settings.overrides, settings)
    for unknown in set(table.columns) - {table.find(name) for name in COLUMNS}:
        raise UserError(f"{table.name}: unknown column '{unknown}'. {suggestion(unknown, COLUMNS)}")
    blank = np.full(len(table.cells), "")
    text = {name: np.asarray(table.text(c)) if (c := table.find(name)) else blank for name in COLUMNS}
    actions = pd.Series(table.text(table.require("action"))).str.lower()
    numeric = actions.isin(["scale", "cap", "set"]).to_numpy()
    amounts = np.full(len(actions), np.nan)
    if numeric.any():
        amounts[numeric] = table.where(numeric).numbers(table.require("value"))
    dates = table.dates(column, blank_ok=True) if (column := table.find("date")) else [pd.NaT] * len(actions)
    regions = table.text(table.require("region"))
    overrides = []
    for at, action in enumerate(actions):
        place, value, target = (f"{table.name}, row {table.cells.index[at]}", text["value"][at], text["target"][at])
        if action not in ACTIONS:
            raise UserError(f"{place}: no action '{action}'. {suggestion(action, ACTIONS)}")
        if numeric[at] and not amounts[at] >= 0:
            raise UserError(f"{place}: '{action}' needs a value of zero or more.")
        if action == "model" and value.lower() not in MODELS:
            raise UserError(f"{place}: no model '{value}'. {suggestion(value, MODELS)}")
        if action in ("cap", "set") and not target and len(dataset.targets(settings.target)) > 1:
            raise UserError(f"{place}: say which target to {action}, in a 'target' column.")
        overrides.append(
            Override(
                _region_named(regions[at], dataset, place),
                action,
                target_named(target, dataset.archive.targets) if target else None,
                None if pd.isna(dates[at]) else dates[at],
                float(amounts[at]) if numeric[at] else None,
                value.lower() if action == "model" else None,
            )
        )
    return overrides


def _region_named(name: str, dataset: Dataset, place: str) -> str:
    ids = dataset.archive.regions
    if name in ids:
        return name
    names = dataset.covariates.static.get("name", pd.Series()).reindex(ids).dropna()
    spellings = pd.concat([ids.to_series(), names])
    matches = set(spellings.index[comparable(spellings) == comparable([name])[0]])
    if len(matches) > 1:
        raise UserError(f"{place}: '{name}' could be any of {', '.join(sorted(matches))}. Use the id.")
    if not matches:
        raise UserError(f"{place}: no region '{name}'. {suggestion(name, [*ids, *names])}")
    return matches.pop()


def edited(outlook: Outlook, overrides: list[Override], by_model: Callable[[str], Outlook]) -> Outlook:
    """The outlook with the overrides applied in order."""
    values = outlook.values.copy()
    for edit in overrides:
        if edit.target not in (None, outlook.task.target) or edit.region not in outlook.panel.regions:
            continue
        row = outlook.panel.regions.get_loc(edit.region)
        chosen = np.ones(len(outlook.dates), bool) if edit.date is None else outlook.dates == edit.date
        before, floor = values[row].copy(), outlook.floor[row]
        if edit.action in ("cap", "set") and edit.amount is not None and edit.amount < floor:
            raise UserError(f"Override for {edit.region}: its total is already {floor:g}, above {edit.amount:g}.")
        after = by_model(edit.model).values[row] if edit.model else _changed(before, edit, outlook, row)
        values[row, chosen] = after[chosen]
        if outlook.cumulative and chosen.any():
            values[row] = _never_falling(values[row], before, np.flatnonzero(chosen))
    return replace(outlook, values=values)


def _changed(values: Array, edit: Override, outlook: Outlook, row: int) -> Array:
    floor, median = outlook.floor[row], values[:, [outlook.task.levels.index(0.5)]]
    amount = edit.amount or 0.0
    if edit.action == "scale":
        return floor + (values - floor) * amount
    if edit.action == "cap":
        return np.minimum(values, amount)
    if edit.action == "flat":
        amount = floor if outlook.cumulative else max(outlook.panel.latest(outlook.task.target)[row], 0)
    # The interval moves with the median and keeps its width on the log scale.
    unit = outlook.panel.series[outlook.task.target].unit
    moved = (values - floor + unit) / (median - floor + unit) * (amount - floor + unit) - unit + floor
    return np.maximum(moved, floor)


def _never_falling(values: Array, before: Array, chosen: np.ndarray) -> Array:
    """Earlier totals make way for an edited one, and later ones keep their increases."""
    first, last = chosen[0], chosen[-1]
    values[:first] = np.minimum(values[:first], values[first])
    values[last + 1 :] += values[last] - before[last]
    return np.sort(np.maximum.accumulate(values, axis=0), axis=1)
