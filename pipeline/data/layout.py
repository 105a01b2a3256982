"""Finds the table in a grid of cells, among titles, blank rows, repeated headers, totals and footnotes."""

import re
from pathlib import Path

import pandas as pd

from pipeline.messages import UserError, log

ROWS_SEARCHED_FOR_HEADER = 60
FIGURE = r"[\d.,/: -]*\d[\d.,/: -]*"
TOTAL = r"(?i)(grand )?totals?:?|sum|итого|всего"
FOOTNOTE = r"(?i)[#*†©]|\(\d+ rows|(data )?sources?\b|notes?\b|(last )?updated\b|exported\b|generated\b"


def table_in(cells: pd.DataFrame, path: Path) -> pd.DataFrame:
    """The rows of data under the header's names. They keep their row numbers."""
    cells = cells.fillna("").apply(lambda column: column.astype(str).str.strip())
    filled = cells.ne("")
    cells = cells.loc[filled.any(axis=1), filled.any(axis=0)]
    if len(cells) < 2 or cells.shape[1] < 2:
        raise UserError(f"{path}: no table found. It needs a header and a row, with two or more columns.")
    header_row = _header_row(cells)
    header, body = cells.loc[header_row], _without_footer(cells.loc[header_row + 1 :], path)
    # Only an index column, which comes first, may lack a name.
    unnamed = body.loc[:, header.eq("")].drop(columns=cells.columns[0], errors="ignore").ne("").any(axis=1)
    if unnamed.any():
        raise UserError(
            f"{path}, row {unnamed.idxmax()}: more cells than the header in row {header_row} names. "
            "Name every column, and quote cells that hold a comma."
        )
    return body[body.ne(header).any(axis=1)].set_axis(header.to_list(), axis=1)


def _header_row(cells: pd.DataFrame) -> int:
    """The first row to fill the usual columns, unless it is a title with commas in it."""
    top = cells.iloc[:ROWS_SEARCHED_FOR_HEADER]
    filled = top.iloc[:, 1:].ne("")
    filled = filled[filled.any(axis=1)]
    full = filled.index[filled.loc[:, filled.mean() >= 0.5].all(axis=1)]
    if full.empty:
        return int(filled.index[0])
    # A title is set apart by a blank row, from names that stand directly above figures.
    has_figure = top.apply(lambda column: column.str.fullmatch(FIGURE)).any(axis=1)
    for row in full[1:4]:
        names_the_rest = filled.loc[row].equals(filled.loc[row:].any()) and not filled.loc[row].equals(filled.iloc[0])
        if names_the_rest and row - 1 not in top.index and not has_figure[row] and has_figure.get(row + 1, False):
            return int(row)
    return int(full[0])


def _without_footer(body: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Footnotes go, and so does a last row of totals. A `Total` on every date is a region like any other."""
    while len(body) > 1:
        last = body.iloc[-1]
        column = last.ne("").idxmax()
        label = last[column]
        is_note = re.match(FOOTNOTE, label) and (last.eq("").any() or body.index[-1] - 1 not in body.index)
        if not (is_note or re.fullmatch(TOTAL, label)) or body[column].eq(label).sum() > 1:
            break
        log.info("%s: left out row %d, '%s', which is not data.", path, last.name, label[:40])
        body = body[:-1]
    return body
