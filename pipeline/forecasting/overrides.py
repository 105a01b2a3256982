"""Manual edits to chosen regions' forecasts."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from features.windows import Array
from pipeline.forecasting.outlook import Outlook, decimals_for
from pipeline.forecasting.override_file import ACTIONS, Override
from pipeline.messages import UserError


def edited(outlook: Outlook, overrides: list[Override], by_model: Callable[[str], Outlook]) -> Outlook:
    """Edits apply in the order of `ACTIONS`, then of their dates, whatever the order of their rows."""
    target, regions = outlook.task.target, outlook.panel.regions
    edits = [edit for edit in overrides if edit.target in (None, target) and edit.region in regions]
    edits.sort(key=lambda edit: (ACTIONS.index(edit.action), edit.date or pd.Timestamp.min))
    values = outlook.values.copy()
    for edit in edits:
        row, chosen = regions.get_loc(edit.region), _dates_of(edit, outlook)
        if not chosen.any():
            continue
        before = values[row].copy()
        after = by_model(str(edit.value)).values[row] if edit.action == "model" else _changed(before, edit, outlook)
        values[row, chosen] = after[chosen]
        if outlook.cumulative:
            values[row] = _never_falling(values[row], before, np.flatnonzero(chosen))
    result = replace(outlook, values=values)
    for edit in edits:
        if edit.action == "set" and edit.date is not None:
            _refuse_if_undone(edit, result)
    return result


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


def _dates_of(edit: Override, outlook: Outlook) -> np.ndarray:
    return np.ones(len(outlook.dates), bool) if edit.date is None else outlook.dates == edit.date


def _changed(values: Array, edit: Override, outlook: Outlook) -> Array:
    panel, target = outlook.panel, outlook.task.target
    row, unit = panel.regions.get_loc(edit.region), panel.series[target].unit
    floor, decimals = outlook.floor[row], decimals_for(unit)
    if edit.action == "flat":
        amount = floor if outlook.cumulative else max(panel.latest(target)[row], 0)
    else:
        amount = float(edit.value or 0)
    if edit.action == "scale":
        return floor + ((values - floor) * amount).round(decimals)
    if amount < floor:
        raise UserError(
            f"{edit.place}: the total for {edit.region} is already {floor:,.10g}, and cannot fall to {amount:,.10g}. "
            "Give a running total, not a new count."
        )
    if edit.action == "cap":
        return np.minimum(values, amount)
    # The interval moves with the median, and keeps its width on the log scale.
    median = values[:, [outlook.task.levels.index(0.5)]]
    offsets = (values - median) * (amount - floor + unit) / (median - floor + unit)
    return np.maximum(amount + offsets.round(decimals), floor)


def _never_falling(values: Array, before: Array, chosen: np.ndarray) -> Array:
    """Earlier totals make way for an edited one, and later ones keep their increases."""
    first, last = chosen[0], chosen[-1]
    values[:first] = np.minimum(values[:first], values[first])
    values[last + 1 :] += values[last] - before[last]
    return np.sort(np.maximum.accumulate(values, axis=0), axis=1)


def _refuse_if_undone(edit: Override, outlook: Outlook) -> None:
    row, middle = outlook.panel.regions.get_loc(edit.region), outlook.task.levels.index(0.5)
    for median in outlook.values[row, _dates_of(edit, outlook), middle]:
        if not np.isclose(median, float(edit.value or 0), rtol=1e-9, atol=0):
            raise UserError(
                f"{edit.place}: a cap, or a lower total on a later date, brings this value down to {median:,.10g}. "
                "Change one of the two rows."
            )
