"""Manual edits to chosen regions' forecasts: reading the file, and applying it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import partial

import numpy as np
import pandas as pd

from features.windows import Array
from pipeline.data.dataset import Dataset, target_named
from pipeline.data.headers import simplified
from pipeline.data.names import SeriesNames
from pipeline.data.reading.parsing import is_missing
from pipeline.data.reading.table import Table
from pipeline.forecasting.forecast import Forecast
from pipeline.messages import UserError, suggestion
from pipeline.models import MODELS
from pipeline.settings import Settings

ACTIONS = ("model", "flat", "scale", "set", "cap")
"""In the order in which they apply."""
OTHER_NAMES = {"hold": "flat", "holdflat": "flat", "use": "model", "usemodel": "model"}
COLUMNS = ("region", "group", "action", "value", "target", "date", "note")
OTHER_HEADINGS = {"region": ["location"], "note": ["notes", "comment", "reason"]}


@dataclass(frozen=True)
class Override:
    region: str
    """The series' id, which includes any group."""
    action: str
    value: float | str | None = None
    """An amount, or a model's name."""
    target: str | None = None
    date: pd.Timestamp | None = None
    note: str = field(default="", compare=False, repr=False)
    place: str = field(default="overrides", compare=False, repr=False)
    """Where it was written, for messages."""


def read_overrides(settings: Settings, dataset: Dataset) -> list[Override]:
    if settings.overrides is None:
        return []
    table = Table.read(settings.overrides, settings)
    edits: dict[tuple[object, ...], Override] = {}
    rows, names = _rows(table, dataset.archive.targets).to_dict("records"), SeriesNames.of(dataset)
    for edit in (edit for row in rows for edit in _overrides_in(row, names, dataset, settings)):
        first = edits.setdefault((edit.region, edit.action, edit.target, edit.date), edit)
        if first != edit:
            raise UserError(f"{edit.place}: contradicts {first.place.removeprefix(table.name + ', ')}. Keep one.")
    return list(edits.values())


def overrides_table(overrides: list[Override]) -> pd.DataFrame:
    """The edits in the file's own columns, so that a run's copy can be used again. Groups are still in the ids."""
    names = [name for name in COLUMNS if name != "group"]
    table = pd.DataFrame([[getattr(edit, name) for name in names] for edit in overrides], columns=names)
    values = [f"{edit.value:.15g}" if isinstance(edit.value, float) else edit.value for edit in overrides]
    return table.assign(value=values, date=pd.to_datetime(table["date"])).fillna({"value": "", "target": ""})


def _rows(table: Table, targets: list[str]) -> pd.DataFrame:
    found = {name: table.find(name, *OTHER_HEADINGS.get(name, ())) for name in COLUMNS}
    found |= {name: found[name] or table.require(name) for name in ("region", "action")}
    for column in (column for column in table.columns if column not in found.values()):
        if not _is_free_text(table, column, [name for name in COLUMNS if not found[name]], targets):
            raise UserError(f"{table.name}: unknown column '{column}'. {suggestion(column, COLUMNS)}")
    rows = pd.DataFrame({name: table.text(column) if column else "" for name, column in found.items()}, dtype=str)
    for name in ("value", "target"):
        rows[name] = rows[name].mask(is_missing(rows[name]), "")
    rows["action"] = [OTHER_NAMES.get(simplified(action), action.lower()) for action in rows["action"]]
    rows["amount"] = np.nan
    if (numeric := rows["action"].isin(["set", "scale", "cap"]).to_numpy()).any():
        rows.loc[numeric, "amount"] = table.where(numeric).numbers(table.require("value"))
    return rows.assign(
        date=table.dates(found["date"], blank_ok=True) if found["date"] else pd.NaT,
        place=[f"{table.name}, row {number}" for number in table.cells.index],
    )


def _is_free_text(table: Table, column: str, absent: list[str], targets: list[str]) -> bool:
    """Any other column could be meant to narrow an edit, and ignoring it would edit too much."""
    names_targets = {simplified(text) for text in table.text(column)} & {simplified(name) for name in targets}
    misspelt = get_close_matches(column.lower(), absent)
    return not (misspelt or names_targets or table.holds_dates(column) or table.holds_numbers(column))


def _overrides_in(row: dict, names: SeriesNames, dataset: Dataset, settings: Settings) -> list[Override]:
    place, action, targets = row["place"], row["action"], dataset.archive.targets
    if action not in ACTIONS:
        raise UserError(f"{place}: no action '{action}'. {suggestion(action, ACTIONS)}")
    try:
        target = target_named(row["target"], targets) if row["target"] else None
    except UserError as error:
        raise UserError(f"{place}: {error.message}") from None
    if action in ("set", "cap") and not target and len(dataset.targets(settings.target)) > 1:
        raise UserError(f"{place}: say which target to {action}, in a 'target' column. {suggestion('', targets)}")
    if not row["region"]:
        raise UserError(f"{place}: names no region.")
    ids = names.find(row["region"], row["group"], place)
    if len(ids) > 1 and action in ("set", "cap"):
        raise UserError(f"{place}: say which group to {action}, in a 'group' column.")
    date = None if pd.isna(row["date"]) else row["date"]
    return [Override(one, action, _value(row), target, date, row["note"], place) for one in ids]


def _value(row: dict) -> float | str | None:
    place, action, text = row["place"], row["action"], row["value"]
    if action == "flat":
        if text:
            raise UserError(f"{place}: 'flat' holds the last value, and takes no other. Use 'set' for {text}.")
        return None
    if action == "model":
        if text.lower() not in MODELS:
            raise UserError(f"{place}: no model '{text}'. {suggestion(text, MODELS)}")
        return text.lower()
    if np.isnan(row["amount"]) or (action == "scale" and row["amount"] < 0):
        raise UserError(f"{place}: '{action}' needs a value{' of zero or more' * (action == 'scale')}.")
    if action == "scale" and text.startswith("+"):
        raise UserError(f"{place}: give 'scale' a factor, such as 1.2 or 120%, instead of {text}.")
    return row["amount"] / 100 if action == "scale" and text.endswith("%") else row["amount"]


def edited(forecast: Forecast, overrides: list[Override], by_model: Callable[[str], Forecast]) -> Forecast:
    """Edits apply in the order of `ACTIONS`, then of their dates, whatever the order of their rows."""
    target, regions = forecast.task.target, forecast.panel.regions
    edits = [edit for edit in overrides if edit.target in (None, target) and edit.region in regions]
    edits.sort(key=lambda edit: (ACTIONS.index(edit.action), edit.date or pd.Timestamp.min))
    if not edits:
        return forecast
    values = forecast.values.copy()
    for edit in edits:
        row, chosen = regions.get_loc(edit.region), _dates_of(edit, forecast)
        if not chosen.any():
            continue
        before = values[row].copy()
        if edit.action == "model":
            after = by_model(str(edit.value)).at(forecast.task.levels).values[row]
        else:
            after = _changed(before, edit, forecast)
        values[row, chosen] = forecast.panel.series[target].spec.clip(after[chosen])
        if forecast.cumulative:
            values[row] = _never_falling(values[row], before, np.flatnonzero(chosen))
    for edit in (edit for edit in edits if edit.action == "set" and edit.date is not None):
        for median in values[regions.get_loc(edit.region), _dates_of(edit, forecast), forecast.task.levels.index(0.5)]:
            if not np.isclose(median, float(edit.value or 0), rtol=1e-9, atol=0):
                cause = f"a cap, or a lower total on a later date, brings this value down to {median:,.10g}"
                raise UserError(f"{edit.place}: {cause}. Change one of the two rows.")
    return replace(forecast, values=values, edit=partial(edited, overrides=edits, by_model=by_model))


def refuse_unused(overrides: list[Override], table: pd.DataFrame) -> None:
    """An edit that touches no row of the forecast table is a mistake."""
    touched = table[table["region"].isin([edit.region for edit in overrides])]
    for edit in overrides:
        rows = touched[touched["region"] == edit.region]
        rows = rows if edit.target is None else rows[rows["target"] == edit.target]
        if rows.empty:
            what = f"'{edit.target}'" if edit.target else "anything"
            raise UserError(f"{edit.place}: this run does not forecast {what} for {edit.region}. Drop the row.")
        if edit.date is not None and not rows["date"].eq(edit.date).any():
            span = f"{rows['date'].min().date()} to {rows['date'].max().date()}"
            raise UserError(f"{edit.place}: {edit.date.date()} is not one of the dates forecast, {span}.")


def _dates_of(edit: Override, forecast: Forecast) -> np.ndarray:
    return (forecast.dates == edit.date) | (edit.date is None)


def _changed(values: Array, edit: Override, forecast: Forecast) -> Array:
    panel, target = forecast.panel, forecast.task.target
    row, spec = panel.regions.get_loc(edit.region), panel.series[target].spec
    floor = forecast.floor[row] if spec.cumulative else spec.lower
    last = floor if spec.cumulative else spec.clip(panel.latest(target)[row])
    amount = last if edit.action == "flat" else float(edit.value or 0)
    if edit.action == "scale":
        base = floor if spec.cumulative else 0
        return base + spec.round((values - base) * amount)
    if not spec.lower <= amount <= spec.upper:
        bound = f"below {spec.lower:g}" if amount < spec.lower else f"above {spec.upper:g}"
        raise UserError(f"{edit.place}: '{target}' holds {spec}, which cannot be {bound}. Correct {amount:,.10g}.")
    if spec.cumulative and amount < floor:
        fault = f"the total for {edit.region} is already {floor:,.10g}, and cannot fall to {amount:,.10g}"
        raise UserError(f"{edit.place}: {fault}. Give a running total, not a new count.")
    if edit.action == "cap":
        return np.minimum(values, amount)
    # The interval moves with the median, and keeps its width: on the log scale, unless values can be negative.
    median = values[:, [forecast.task.levels.index(0.5)]]
    stretch = 1 if spec.signed else (amount - floor + spec.unit) / (median - floor + spec.unit)
    return np.maximum(amount + spec.round((values - median) * stretch), floor)


def _never_falling(values: Array, before: Array, chosen: np.ndarray) -> Array:
    """Earlier totals make way for an edited one, and later ones keep their increases."""
    first, last = chosen[0], chosen[-1]
    values[:first] = np.minimum(values[:first], values[first])
    values[last + 1 :] += values[last] - before[last]
    return np.sort(np.maximum.accumulate(values, axis=0), axis=1)
