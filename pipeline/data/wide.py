"""Tables with a column for each date, as JHU publishes them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pipeline.data.headers import DATE_NAMES, TARGET_NAMES, static_name
from pipeline.data.places import region_columns, region_ids
from pipeline.data.table import Table, looks_like_date


def _date_headers(table: Table) -> list[str]:
    headers = pd.Series(table.columns, dtype=str)
    return list(headers[looks_like_date(headers)])


def is_wide(table: Table) -> bool:
    if table.find(*DATE_NAMES) or len(dates := _date_headers(table)) < 2:
        return False
    return not any(table.holds_dates(column) for column in table.columns if column not in dates)


def lengthened(table: Table, target: str, region_names: Sequence[str] = ()) -> Table:
    """The same cells under `date`, `region` and `target`, or `value` if a column names each row's target."""
    dates = _date_headers(table)
    days = replace(table, cells=pd.DataFrame({"header": dates}, [1] * len(dates))).dates("header")
    labels = pd.DataFrame({c: table.numbers(c) for c in table.columns if static_name(c)}, table.cells.index)
    keys = list(filter(None, [table.find(*TARGET_NAMES)]))
    others = [column for column in table.columns if column not in (*dates, *keys)]
    columns = [table.require(name) for name in region_names]
    if not columns and (fips := table.find("fips")):
        labels["region"] = _county_ids(table, fips, [column for column in others if column != fips])
        if name := table.find("combined_key"):
            labels["region_name"] = table.text(name)
    else:
        labels["region"] = region_ids(table, columns or region_columns(table, others, keys))
    if keys:
        labels["target"] = table.text(keys[0])
    cells = labels.iloc[np.tile(np.arange(len(labels)), len(dates))]
    values = pd.concat([table.cells[date] for date in dates]).array
    return replace(table, cells=cells.assign(date=days.repeat(len(labels)), **{"value" if keys else target: values}))


def _county_ids(table: Table, fips: str, others: list[str]) -> pd.Categorical:
    """Five-digit FIPS codes, which JHU writes as `1001.0`. Places without one go by name."""
    codes = table.numbers(fips)
    names = np.asarray(region_ids(table, region_columns(table, others)))
    return pd.Categorical(
        [name if np.isnan(code) else f"{code:05.0f}" for code, name in zip(codes, names, strict=True)]
    )
