"""The outlook of a forecast run, as the page shows it: a table for each target, with a row for each series."""

from dataclasses import dataclass

import pandas as pd

from pipeline.data.cadence import DAILY, PERIOD
from pipeline.forecasting.outlook import PEAK_RANGE, PEOPLE, POSSIBLE, PROBABLE, WEEK_RANGE, trend_rule
from pipeline.report.style import short_day
from pipeline.report.view import RunView


@dataclass(frozen=True)
class OutlookTable:
    view: RunView
    target: str
    rows: pd.DataFrame
    """The run's `outlook`, with `is_sum`, and with the `limit` and the `chance_by` the last date."""
    last_date: pd.Timestamp
    week_range = WEEK_RANGE
    peak_range = PEAK_RANGE
    possible = POSSIBLE
    probable = PROBABLE

    @property
    def parts(self) -> pd.DataFrame:
        return self.rows[~self.rows["is_sum"]]

    @property
    def per(self) -> int:
        return self.view.run.record["settings"].get("per") or PEOPLE

    @property
    def rule(self) -> str:
        record = self.view.run.record
        return trend_rule(record["step"], record["settings"]["steady_percent"])

    @property
    def latest_heading(self) -> str:
        record = self.view.run.record
        return f"Latest {'total' if record['cumulative'][self.target] else PERIOD[record['step']]}"

    @property
    def next_heading(self) -> str:
        """Such as `next week (18 Jan)` or `new in the 7 days to 18 Jan`."""
        record, date = self.view.run.record, short_day(self.rows["week_date"].iloc[0])
        spec = self.view.spec(self.target)
        period = f"7 days to {date}" if record["step"] == DAILY else f"next {PERIOD[record['step']]} ({date})"
        if spec["kind"] == "total":
            return f"new in the {period}"
        return f"mean of the {period}" if record["step"] == DAILY and spec.get("is_averaged") else period


def outlook_tables(view: RunView) -> list[OutlookTable]:
    """Empty unless the run is a forecast that has an outlook."""
    tables = []
    for target in view.targets if "outlook" in view.tables else []:
        rows, forecasts, exceedance = (_own(view, target, name) for name in ("outlook", "forecasts", "exceedance"))
        chances = exceedance.sort_values("date").groupby("region").last().reindex(columns=["limit", "chance_by"])
        rows = rows.join(chances, on="region").assign(is_sum=rows["region"].isin(view.sums))
        tables.append(OutlookTable(view, target, _ordered(view, rows), forecasts["date"].max()))
    return tables


def _own(view: RunView, target: str, table: str) -> pd.DataFrame:
    rows = view.forecasts(view.models(target)[0], table)
    return rows[rows["target"] == target]


def _ordered(view: RunView, rows: pd.DataFrame) -> pd.DataFrame:
    """The overall total, then one group after another from the largest, each by its rates or else by its counts."""
    groups = rows["week"].groupby(rows["region"].map(view.series["group"]))
    keys = rows[["rate", "week"]].assign(
        overall=rows["is_sum"] & (rows["week"] == rows["week"].max()),
        size=groups.transform("sum"),
        group=groups.ngroup(),
    )
    return rows.loc[keys.sort_values(["overall", "size", "group", "rate", "week"], ascending=False).index]
