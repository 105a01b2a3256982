"""A forecast's tables: its quantiles and, read off its paths, the sums, the chances of passing a limit, the outlook."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from features.windows import Array, carry_forward
from pipeline.data.cadence import steps_a_week
from pipeline.data.panel import Panel
from pipeline.forecasting.forecast import Forecast, best_point
from pipeline.forecasting.outlook import Answers, Outlook, exceedance
from pipeline.forecasting.question import Question
from pipeline.forecasting.tables import Tables, joined

RATE_DECIMALS = 4
PATHS, FEWEST_PATHS = 1000, 200
VALUES_FOR_A_SUMMARY = 5_000_000
"""A summary alone has no need of the tails, so that of a large file takes fewer paths."""

Named = Iterator[tuple[str, pd.DataFrame]]


def tables_of(forecast: Forecast, model: str, asked: Question, with_nowcast: bool = False) -> Tables:
    """With the sums, if they are asked for."""
    outlook, regions = asked.outlook, own_series(forecast.panel, asked)
    table = forecast.table(model, regions, asked.dates)
    if asked.metric:
        points = np.broadcast_to(best_point(forecast, asked.metric)[..., None], forecast.values.shape)
        table["point"] = replace(forecast, values=points).table(model, regions, asked.dates)["value"]
    parts = [("forecasts", table)]
    if with_nowcast:
        parts.append(("nowcast", forecast.nowcast(model, regions)))
    tables = joined(
        [*parts, *_from_paths(forecast, model, outlook, with_nowcast), *_kept_paths(forecast, model, outlook)]
    )
    if len(sums := sums_of(forecast.panel, outlook)):
        tables["means"] = _means(forecast, model, sums)
    if outlook.totals or outlook.summary:
        population = population_of(forecast.panel, outlook.totals)
        tables["sums"] = _totals(forecast.panel, sums).join(population.rename("population")).reset_index(names="id")
    if outlook.summary:
        tables["outlook"] = _with_rates(tables["outlook"], forecast.panel, outlook)
    return tables


def sums_of(panel: Panel, outlook: Outlook) -> pd.Index:
    return panel.hierarchy.sums.index if outlook.totals else panel.regions[:0]


def own_series(panel: Panel, asked: Question) -> Sequence[str] | None:
    """Those that keep their own forecasts. The data's totals give way to the sums."""
    sums = sums_of(panel, asked.outlook)
    return list(panel.regions.difference(sums)) if len(sums) else asked.regions


def history_of(panel: Panel, totals: bool) -> pd.DataFrame:
    """Series by dates, as reported, of the panel's target. With `totals`, the sums that the data lacks come last."""
    hierarchy = panel.hierarchy
    own = pd.DataFrame(panel.series[hierarchy.target].reported, panel.regions, panel.dates)
    return pd.concat([own, panel.sums().drop(own.index, errors="ignore")]) if totals else own


def population_of(panel: Panel, totals: bool) -> pd.Series:
    """By series. All are NaN if the panel's target is itself a rate or a share."""
    hierarchy = panel.hierarchy
    people = hierarchy.population_with_sums if totals else hierarchy.population
    return people if panel.series[hierarchy.target].spec.adds_over_regions else people * np.nan


def _blocks(forecast: Forecast, sums: pd.Index, count: int, past: int) -> Iterator[tuple[pd.Index, Array]]:
    """Ids and their paths, a few at a time. The `sums` come last."""
    panel = forecast.panel
    summed = np.zeros((len(sums), past + len(forecast.dates), count))
    for ids, paths in forecast.path_blocks(count, panel.regions.difference(sums), past):
        if len(sums):
            members = panel.hierarchy.live_members[:, panel.regions.get_indexer(ids)]
            touched, parts = np.flatnonzero(members.sum(axis=1)), paths.copy()
            # A part's missed report would look like a dip in the sum.
            parts[:, :past] = np.nan_to_num(carry_forward(paths[:, :past].swapaxes(1, 2))).swapaxes(1, 2)
            summed[touched] += (members[touched] @ parts.reshape(len(ids), -1)).reshape(-1, *summed.shape[1:])
        yield ids, paths
    if len(sums):
        yield sums, forecast.series.spec.round(summed)


def _kept_paths(forecast: Forecast, model: str, outlook: Outlook) -> Named:
    if outlook.paths:
        past = len(forecast.nowcast_dates) if outlook.nowcast else 0
        keys = {"date": forecast.dates_from(past), "path": range(1, outlook.paths + 1)}
        for ids, paths in _blocks(forecast, sums_of(forecast.panel, outlook), outlook.paths, past):
            yield "paths", forecast.rows(model, ids, keys, value=paths).dropna(subset="value", ignore_index=True)


def _from_paths(forecast: Forecast, model: str, outlook: Outlook, with_nowcast: bool) -> Named:
    """All from one draw."""
    panel, sums, count = forecast.panel, sums_of(forecast.panel, outlook), PATHS
    if not (len(sums) or outlook.limits or outlook.seasonal):
        if not outlook.summary:
            return
        count = int(np.clip(VALUES_FOR_A_SUMMARY // forecast.values[..., 0].size, FEWEST_PATHS, PATHS))
    past = max(len(forecast.nowcast_dates), steps_a_week(panel.step) + 1)
    history, dates, levels = history_of(panel, outlook.totals), {"date": forecast.dates}, forecast.task.levels
    all_limits = _limits(forecast, outlook, history)
    for ids, paths in _blocks(forecast, sums, count, past):
        if ids is sums:
            quantiles = forecast.series.spec.round(np.moveaxis(np.quantile(paths, levels, axis=2), 0, 2))
            yield "forecasts", forecast.rows(model, ids, dates | {"quantile": levels}, value=quantiles[:, past:])
            if with_nowcast:
                keys = {"date": forecast.nowcast_dates, "quantile": levels}
                yield "nowcast", forecast.rows(model, ids, keys, value=quantiles[:, past - len(keys["date"]) : past])
        if (limited := np.isfinite(limits := all_limits.reindex(ids).to_numpy()).any(axis=1)).any():
            chances = forecast.rows(model, ids[limited], dates, **exceedance(paths[limited, past:], limits[limited]))
            yield "exceedance", chances.dropna(subset="limit", ignore_index=True)
        if outlook.summary:
            found = Answers(forecast, outlook, history.loc[ids], paths, ids is sums)
            yield "trends", forecast.rows(model, ids, dates, **found.by_date())
            yield "outlook", forecast.rows(model, ids, {}, **found.by_series())


def _limits(forecast: Forecast, outlook: Outlook, history: pd.DataFrame) -> pd.DataFrame:
    """Series by dates."""
    if outlook.seasonal:
        return outlook.seasonal_limits(history, forecast.panel, len(forecast.dates))
    limits = {one: limit for target, one, limit in outlook.limits if target == forecast.task.target}
    return pd.DataFrame(np.outer(list(limits.values()), np.ones(len(forecast.dates))), list(limits))


def _means(forecast: Forecast, model: str, sums: pd.Index) -> pd.DataFrame:
    own = pd.DataFrame(forecast.mean, forecast.panel.regions).drop(sums, errors="ignore")
    summed = forecast.series.spec.round(forecast.panel.hierarchy.live_members @ forecast.mean)
    return forecast.rows(model, own.index.append(sums), {"date": forecast.dates}, mean=np.vstack([own, summed]))


def _totals(panel: Panel, sums: pd.Index) -> pd.DataFrame:
    """The keys of the data's own totals, and of any sums that were asked for."""
    own = panel.hierarchy.own_totals
    return pd.concat([own, panel.hierarchy.sums.loc[sums.difference(own.index)]])


def _with_rates(table: pd.DataFrame, panel: Panel, outlook: Outlook) -> pd.DataFrame:
    """Places are ranked within each group, and in their sums over groups. Sums over places are not ranked."""
    totals, ids = _totals(panel, sums_of(panel, outlook)), table["region"]
    keys = panel.hierarchy.keys.combine_first(totals)
    groups = keys.loc[keys["region"].isin(keys["region"].drop(totals.index)), "group"]
    rate = table["week"] / ids.map(population_of(panel, outlook.totals)) * outlook.per
    rank = rate.groupby(ids.map(groups)).rank(method="min", ascending=False)
    return table.assign(rate=rate.round(RATE_DECIMALS), rank=rank)
