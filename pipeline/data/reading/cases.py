"""Line lists, and counts by event date and report date: files whose rows are added up."""

import re

import numpy as np
import pandas as pd

from pipeline.data.headers import CASE_ID, OF_THE_CASE, is_only, says, simplified
from pipeline.data.reading.columns import Roles, is_case_id
from pipeline.data.reading.layouts import without_rows
from pipeline.data.reading.parsing import is_missing
from pipeline.data.reading.releases import CELL
from pipeline.data.reading.table import Table
from pipeline.messages import ask, log, some
from pipeline.settings import Settings

NOT_A_CASE = (
    r"(?i)discard\w*|descart\w*|not?[ _-](a[ _-])?case|non[ _-]?(cas|case)|ruled[ _-]out|excluded?|exclu\w*|rejected"
    r"|n[eé]gati[vf]\w*|not detected|duplicate|deleted|invalid|verworfen|kein fall|[ée]cart[ée]\w*"
)
CONFIRMED = r"(?i)(lab\w*[ _-])?(confirm|bestätigt|bevestigd|conferm)"
A_CASE = r"(?i)(?!un|no|nicht).*(conf[ie]rm|best|beves|pro[bv]|poss?ib|s[uo]spe|presum|verdacht|[ck]lini|epi|compat)"
ONE_ROW_A_CASE = "Keep one row for each case, unless each row is one."
COUNT_ROWS = {"count_rows": True}
MOST_CLASSES = 20


def one_row_a_case(table: Table, roles: Roles, settings: Settings) -> Table:
    """A line list without the further rows of a case. If some rows may be no cases at all, the user chooses."""
    chosen = {*map(simplified, [*settings.where, *roles.keys])}
    others = [column for column in table.columns if simplified(column) not in chosen]
    for column in (column for column in others if table.distinct(column) <= MOST_CLASSES):
        labels = table.spellings(column)
        if (is_out := _may_be_no_case(column, labels)).any():
            keep = [f"{column}={label}" for label in labels[~is_out]]
            found = some(map(repr, labels[is_out]))
            text = f"{table.name}: each row is a case, but some have {found} in '{column}'."
            if not settings.count_rows:
                raise ask(f"{text} Which rows are to be counted?", {"where": keep} if keep else COUNT_ROWS)
            log.warning("%s", text)
    if settings.count_rows:
        return table
    named = [column for column in others if re.fullmatch(CASE_ID, simplified(column))]
    # `count_rows` would also count a case's further rows.
    table.decided["count_rows"] = not named
    for column in named[:1] or others:
        has_id = np.asarray(table.text(column) != "")
        again = has_id & pd.Series(table.combinations(column, *roles.regions)).duplicated().to_numpy()
        same_day = has_id & pd.Series(table.combinations(column, roles.date, *roles.regions)).duplicated().to_numpy()
        if named and (again & ~same_day).mean() > 0.05:
            table.fail(again & ~same_day, column, f"has rows on several dates. {ONE_ROW_A_CASE}", COUNT_ROWS)
        if named and same_day.any():
            return without_rows(table, same_day, f"an earlier row's '{column}', which --count-rows would count")
        if same_day.mean() > 0.1 and is_case_id(table, column, roles.date) and not table.holds_dates(column):
            problem = f"is in an earlier row too, as if it were a case's id. {ONE_ROW_A_CASE}"
            table.fail(same_day, column, problem, COUNT_ROWS)
    return table


def _may_be_no_case(column: str, labels: pd.Series) -> pd.Series:
    """Beside confirmed cases, that is any class not known to be one of cases."""
    if is_only(column, r"(is|lab)?(confirmed|case)"):
        return labels.str.fullmatch("(?i)no?|false|0") | labels.str.fullmatch(NOT_A_CASE)
    if labels.str.match(CONFIRMED).any():
        return ~(labels.str.match(A_CASE) | is_missing(labels))
    # `negative` may as well be the result of a test for something else.
    return labels.str.fullmatch(NOT_A_CASE) & (says(column, OF_THE_CASE) | ~labels.str.match("(?i)n[eé]g|not d"))


def are_added(rows: pd.DataFrame, report: str, settings: Settings) -> bool:
    """Of counts by event date and report date: whether each is the cases that a report added, or else all so far."""
    rows, source = rows.dropna(subset="value").sort_values("as_of", kind="stable"), rows["source"].iloc[0]
    rows = rows.assign(change=rows.groupby(CELL, observed=True)["value"].diff().to_numpy()).dropna(subset="change")
    last = rows.drop_duplicates(CELL, keep="last")
    # A count so far rises to its final size and settles there. What each report adds dwindles.
    falls, rises = -rows["change"].clip(upper=0).sum(), rows["change"].clip(lower=0).sum()
    last_change = last["change"].abs().sum() / max(last["value"].sum(), 1e-9)
    keeps_rising = falls <= 0.2 * rises and (rows["value"] > 1).any()
    is_so_far = keeps_rising and (last_change < 0.25 or len(rows) >= 2 * len(last) >= 20)
    if not is_so_far and (keeps_rising or (rises > 0 and last_change < 0.1)) and not settings.report_column:
        question = f"{source}: does a row hold the cases added on its '{report}', or all reported by then?"
        raise ask(f"{question} If all, rename that column as_of. If those added, name it.", {"report_column": report})
    log.info("%s: each row is the %s on its '%s'.", source, "count so far" if is_so_far else "cases added", report)
    return not is_so_far
