"""Tables with a column for each date, as JHU publishes them."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.data.roles import DATE_NAMES, STATIC_NAMES, Roles, region_columns, region_ids
from pipeline.data.table import Table, looks_like_date, simplified
from pipeline.settings import Settings


def _date_headers(table: Table) -> list[str]:
    headers = pd.Series(table.columns, dtype=str)
    return list(headers[looks_like_date(headers)])


def is_wide(table: Table) -> bool:
    return table.find(*DATE_NAMES) is None and len(_date_headers(table)) >= 2


def lengthened(table: Table, settings: Settings) -> tuple[Table, Roles]:
    """The same cells with a row for each region and date. The file's name gives the target's."""
    dates = _date_headers(table)
    word = re.search("confirmed|deaths|recovered|cases", Path(table.name).name.lower())
    target = word.group() if word else "value"
    labels = table.cells[[c for c in table.columns if simplified(c) in STATIC_NAMES]].copy()
    others = [column for column in table.columns if column not in dates]
    columns = [table.require(name) for name in settings.region_column]
    if not columns and (fips := table.find("fips")):
        labels["region"] = _county_ids(table, fips, [column for column in others if column != fips])
        if name := table.find("combined_key"):
            labels["region_name"] = table.cells[name]
    else:
        labels["region"] = np.asarray(region_ids(table, columns or region_columns(table, others)))
    cells = labels.iloc[np.repeat(np.arange(len(labels)), len(dates))].astype("category")
    cells = cells.assign(date=np.tile(dates, len(labels)), **{target: table.cells[dates].to_numpy().ravel()})
    return replace(table, cells=cells), Roles("date", ["region"], [target])


def _county_ids(table: Table, fips: str, others: list[str]) -> np.ndarray:
    """Five-digit FIPS codes, which JHU writes as `1001.0`. Places without one go by name."""
    codes = table.numbers(fips)
    names = np.asarray(region_ids(table, region_columns(table, others)))
    return np.array([name if np.isnan(code) else f"{code:05.0f}" for code, name in zip(codes, names, strict=True)])
