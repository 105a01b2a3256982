"""Line lists, and counts by event date and report date: files whose rows are added up."""

import pandas as pd

from pipeline.data.headers import CASE_ID, is_only
from pipeline.data.reading.columns import Roles, is_case_id
from pipeline.data.reading.releases import CELL
from pipeline.data.reading.table import Table
from pipeline.messages import ask, either, log, some
from pipeline.settings import Settings

NOT_A_CASE = r"(?i)d[ie]scar[dt]|(no[tn]?|kein)\W?(a )?(cas|fall|conf|detec)|ruled\Wout|exclu|rejected|n[eé]gati[vf]"
CONFIRMED = r"(?i)(lab\w*\W)?(conf[ie]rm|bestätigt|bevestigd)"
COUNT_ROWS = {"count_rows": True}
MOST_CLASSES = 20


def one_row_a_case(table: Table, roles: Roles, settings: Settings) -> Table:
    """A line list without the further rows of a case. If some rows may be no cases at all, the user chooses."""
    others = [column for column in roles.unused(table) if column not in map(table.find, settings.where)]
    for column in (column for column in others if 1 < table.distinct(column) <= MOST_CLASSES):
        labels = table.spellings(column)
        if labels.str.match(f"{NOT_A_CASE}|{CONFIRMED[4:]}").any() or is_only(column, "(is|lab)?(confirmed|case)"):
            text = f"{table.name}: each row is a case, but '{column}' has {some(map(repr, labels))}."
            kept = either("where", [f"{column}={label}" for label in labels[~labels.str.match(NOT_A_CASE)]])
            raise ask(f"{text} Which are to be counted? Repeat the option for several.", *kept, COUNT_ROWS)
    named = [column for column in others if is_only(column, CASE_ID)]
    # `count_rows` would also count a case's further rows.
    table.decided["count_rows"] = not named
    for column in named[:1] or [c for c in others if is_case_id(table, c, roles.date) and not table.holds_dates(c)]:
        has_id, keys = table.is_filled(column), [column, *roles.regions]
        again, same_day = (has_id & table.cells.duplicated(on).to_numpy() for on in (keys, [*keys, roles.date]))
        if (doubtful := again & ~same_day if named else same_day).mean() > 0.05:
            problem = "is in an earlier row too, as if it were a case's id. Keep one row a case, unless each is one."
            table.fail(doubtful, column, problem, COUNT_ROWS)
        if named:
            return table.without(same_day, f"an earlier row's '{column}', which --count-rows would count")
    return table


def are_added(rows: pd.DataFrame, report: str, settings: Settings) -> bool:
    """Of counts by event date and report date: whether each is the cases that a report added, or else all so far."""
    rows, source = rows.dropna(subset="value").sort_values("as_of", kind="stable"), rows["source"].iloc[0]
    rows = rows.assign(change=rows.groupby(CELL, observed=True)["value"].diff().to_numpy()).dropna(subset="change")
    last = rows.drop_duplicates(CELL, keep="last")
    # A count so far rises to its final size and settles there. What each report adds dwindles.
    keeps_rising = rows["change"].sum() >= 2 / 3 * rows["change"].abs().sum() and (rows["value"] > 1).any()
    settles = last["change"].abs().sum() < 0.25 * last["value"].sum() or len(rows) >= 2 * len(last) >= 20
    if keeps_rising and not (settles or settings.report_column):
        question = f"{source}: does a row hold the cases added on its '{report}', or all reported by then?"
        raise ask(f"{question} If all, rename that column as_of. If those added, name it.", {"report_column": report})
    is_so_far = keeps_rising and settles
    log.info("%s: each row is the %s on its '%s'.", source, "count so far" if is_so_far else "cases added", report)
    return not is_so_far
