"""A forecast as an Excel workbook for people to read: a summary, the median and its ranges, and the review."""

import json
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pipeline.data.cadence import CADENCE, DAILY, PERIOD
from pipeline.forecasting.outlook import FEWEST_YEARS, PEAK_RANGE, PEOPLE, TRENDS, WEEK_RANGE, trend_rule
from pipeline.report.view import shown_widths
from pipeline.report.xlsx import DECIMALS, xlsx_bytes
from pipeline.settings.outlook import SEASONAL
from pipeline.storage.runs import Run, reading_options

ON_DATE, BY_DATE = "Chance above it on this date", "Chance above it by this date"
AT_ANY_TIME = "Chance above it at any time"
USUAL, ABOVE_USUAL = "Usual for the time of year", "Chance above usual"
BEYOND, PASSED = "Chance the peak lies beyond", "Chance the peak has passed"
HIGHLIGHTED = {"Trend": "Rising", "Needs a look": "Yes"}


def workbook_bytes(run: Run) -> bytes:
    """The .xlsx file of a `forecast` run. Its sheets are Summary, Forecast, Review, any Nowcast, and Notes."""
    book = Workbook(run)
    sheets = {"Summary": book.summary(), "Forecast": book.forecast(), "Review": book.review()}
    if len(run.tables.get("nowcast", ())):
        sheets["Nowcast"] = book.ranges(book.cells("nowcast"))
    notes = book.notes({heading for sheet in sheets.values() for heading in sheet})
    sheets["Notes"] = pd.DataFrame(notes.items(), columns=["Item", "Note"])
    formats = {heading: "0%" for sheet in sheets.values() for heading in sheet if heading.startswith("Chance")}
    formats |= {"Mean": "#,##0.0", "Rank": "0"} | dict.fromkeys(book.rate_headings, "#,##0.00")
    return xlsx_bytes(sheets, formats | {"Threshold": "General"}, notes, HIGHLIGHTED, created=book.origin)


@dataclass(frozen=True)
class Workbook:
    run: Run

    @cached_property
    def origin(self) -> pd.Timestamp:
        return self.run.tables["forecasts"]["origin"].max()

    @cached_property
    def rate_headings(self) -> list[str]:
        per = f"per {self.run.record['settings'].get('per') or PEOPLE:,}"
        return [f"{self._week} {per}", f"Median {per}"]

    def summary(self) -> pd.DataFrame:
        """A row for each series, with the sums first, largest to smallest. What is asked first is on the left."""
        tables = self.run.tables
        first = self._forecast_cells.drop_duplicates(self._keys)
        rows = first.merge(tables["outlook"], on=self._keys)
        rows = rows.merge(tables["review"][[*self._keys[1:], "reason"]], how="left")
        rows = rows.assign(size=-rows["week"].where(rows["is_sum"]))
        rows = rows.sort_values(["model", "target", "size", "place"], ignore_index=True)
        low, high = (f"{WEEK_RANGE:.0%} {end}" for end in ("low", "high"))
        shown = {"Latest date": rows["latest_date"], "Latest": rows["latest"], "Next date": rows["date"]}
        shown |= {"Next": rows["Median"]} | {name: rows[name] for name in list(self._levels)[1:][-2:]}
        if self._week != "Next":
            shown |= {self._week: rows["week"], f"Its {low}": rows["week_low"], f"Its {high}": rows["week_high"]}
        shown |= {"Trend": rows["trend"].str.capitalize()} | {f"Chance {name}": rows[name] for name in TRENDS}
        shown["Needs a look"] = rows["reason"].notna().map({True: "Yes", False: "No"})
        if len(exceedance := tables.get("exceedance", ())):
            over_horizon = {"limit": "first", "chance_by": "last"}
            limits = rows[self._keys].merge(exceedance.groupby(self._keys, as_index=False).agg(over_horizon), "left")
            shown |= {"Threshold": limits["limit"], AT_ANY_TIME: limits["chance_by"]}
        if rows["rate"].notna().any():
            shown |= {self.rate_headings[0]: rows["rate"], "Rank": rows["rank"]}
        shown[USUAL] = rows["usual"].astype(object).fillna("Too few years")
        if rows["usual"].notna().any():
            shown[ABOVE_USUAL] = rows["above_usual"]
        return self._named(rows).assign(**shown, **_peak(rows))

    def forecast(self) -> pd.DataFrame:
        cells, tables = self._forecast_cells, self.run.tables
        shown, keys = self.ranges(cells), cells[[*self._keys, "date"]]
        if len(tables.get("means", ())):
            shown["Mean"] = keys.merge(tables["means"], how="left")["mean"]  # not rounded, so that they add up
        if len(tables.get("exceedance", ())):
            chances = keys.merge(tables["exceedance"], how="left")
            shown[["Threshold", ON_DATE, BY_DATE]] = chances[["limit", "chance", "chance_by"]].to_numpy()
        if per := self.run.record["settings"].get("per"):
            adds_up = cells["target"].map({name: spec["adds_over_regions"] for name, spec in self._specs.items()})
            shown[self.rate_headings[1]] = (cells["Median"] / cells["population"] * per).where(adds_up)
        return shown

    def cells(self, table: str) -> pd.DataFrame:
        """A row for each series and date of a table of quantiles, with a column for each level shown."""
        rows = self.run.tables[table]
        at = {name: np.isclose(rows["quantile"], level) for name, level in self._levels.items()}
        cells = rows.loc[at["Median"], [*self._keys, "date"]]
        is_count = cells["target"].map(self._decimals).to_numpy() == 0
        for name, chosen in at.items():
            values = rows["value"].to_numpy()[chosen]
            cells[name] = np.where(is_count, values.round(), values)
        return cells.merge(self._series).sort_values(["model", "target", "place", "date"], ignore_index=True)

    def ranges(self, cells: pd.DataFrame) -> pd.DataFrame:
        return self._named(cells).assign(Date=cells["date"], **cells[list(self._levels)])

    def review(self) -> pd.DataFrame:
        if (review := self.run.tables["review"]).empty:
            return pd.DataFrame({"Why it needs a look": ["Nothing stands out."]})
        rows = review.merge(self._series)
        reasons = rows["reason"].str[0].str.upper() + rows["reason"].str[1:] + "."
        return self._named(rows).assign(**{"Why it needs a look": reasons})

    def notes(self, headings: set[str]) -> dict[str, str]:
        """What the run was, and what those of the columns mean that the workbook has."""
        record, tables = self.run.record, self.run.tables
        settings, step = record["settings"], record["step"]
        week, judged = "7 days" if step == DAILY else PERIOD[step], tables["outlook"]["trend_date"].max()
        usual = f"Percentile {settings['seasonal_percentile']:g} of the same time of year in past years"
        meanings = {
            "Latest": "The last value as reported, leaving out any declared incomplete. It may yet be revised.",
            self._week: f"The next {week}: what running totals add, the sum of new counts, or else the mean.",
            "Next": "The median for the next date, with its range beside it.",
            "Median": "The outcome is as likely to be above it as below. Medians need not add up to their total's.",
            "Mean": "The average over all simulated outcomes. Means add up exactly to their total's mean.",
            "Trend": f"Judged for the {week} to {judged.date()}. {trend_rule(step, settings['steady_percent'])} "
            "It is unclear if none of the three is more likely than not.",
            "Needs a look": "Whether the sheet Review lists it. One that is not listed can still be wrong.",
            "Threshold": f"{usual}. It changes with the date, and Summary shows the first."
            if settings["exceeds"] == SEASONAL
            else "The limit that was given, in the data's own terms.",
            AT_ANY_TIME: "The chance of being above the threshold on at least one date of the forecast.",
            ON_DATE: "The chance that the value on that date is above the threshold.",
            BY_DATE: "The chance that it is above the threshold on that date or on an earlier one of the forecast.",
            "Rank": "1 is the region with the highest rate. A group with no population of its own has its region's.",
            USUAL: f"{usual}, for the next {week}. It takes {FEWEST_YEARS} years of data.",
            "Peak": "The highest value within the horizon. For running totals, the most added on one date.",
            BEYOND: "The chance that it is still at its highest when the forecast ends. A longer horizon sees more.",
            PASSED: f"The chance that nothing within the horizon is above the latest {week}.",
        }
        notes = {
            "Made on": f"{self.origin.date()}, from the data before that day.",
            "Model": ", ".join(record["models"]),
            "Targets": "; ".join(f"{name}: {one['description']}, {CADENCE[step]}" for name, one in self._specs.items()),
            "Low and high": "The ends of a range. A 95% range is meant to hold the outcome 95 times in 100.",
        } | {heading: meaning for heading, meaning in meanings.items() if heading in headings}
        if len(tables.get("nowcast", ())):
            notes["Nowcast"] = "What the latest values are expected to be once late reports have come in."
        if len(tables["overrides"]):
            edited = tables["overrides"][self._keys[1:-1]].merge(self._series).filter(["name", "group"])
            notes["Edited by hand"] = "; ".join(dict.fromkeys(", ".join(filter(None, row)) for row in edited.values))
        if options := reading_options(record):
            notes["Data read with"] = json.dumps(options, ensure_ascii=False)
        return notes

    @property
    def _specs(self) -> dict[str, dict]:
        return self.run.record["specs"]

    @cached_property
    def _keys(self) -> list[str]:
        return [key for key in ("model", "region", "group", "target") if key in self.run.tables["forecasts"]]

    @cached_property
    def _week(self) -> str:
        """The heading of the next week's figure. For weekly new counts, that is simply the next value."""
        record = self.run.record
        period = "7 days" if record["step"] == DAILY else PERIOD[record["step"]]
        if all(record["cumulative"].values()):
            return f"New in the next {period}"
        return f"Next {period}" if record["step"] == DAILY or any(record["cumulative"].values()) else "Next"

    @cached_property
    def _series(self) -> pd.DataFrame:
        return self.run.tables["regions"].reset_index(drop=True).reset_index(names="place")

    @cached_property
    def _levels(self) -> dict[str, float]:
        levels = {"Median": 0.5}
        for width in reversed(shown_widths(self.run.tables["forecasts"]["quantile"].unique())):
            levels |= {f"{width:.0%} low": (1 - width) / 2, f"{width:.0%} high": (1 + width) / 2}
        return levels

    @cached_property
    def _forecast_cells(self) -> pd.DataFrame:
        return self.cells("forecasts")

    @cached_property
    def _decimals(self) -> dict[str, int]:
        """By target. None for counts, and for a rate enough for three digits of a typical value."""
        outlook = self.run.tables["outlook"]
        typical = outlook["peak"].abs().replace(0, np.nan).groupby(outlook["target"]).median().fillna(1)
        digits = np.maximum(1, 2 - np.floor(np.log10(typical))).astype(int)
        return {target: 0 if spec["is_count"] else digits[target] for target, spec in self._specs.items()}

    def _named(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The columns that say what each row is about. One that would add nothing is left out."""
        named = pd.DataFrame({"Region": rows["name"]})
        if self._series["name"].ne(self._series["region"]).any():
            named["Region id"] = rows["region"]
        if "group" in rows:
            named["Group"] = rows["group"]
        named["Target"] = rows["target"]
        if "model" in rows and len(self.run.record["models"]) > 1:
            named["Model"] = rows["model"]
        return named.assign(**{DECIMALS: rows["target"].map(self._decimals)})


def _peak(rows: pd.DataFrame) -> dict[str, pd.Series]:
    low, high = (f"{PEAK_RANGE:.0%} {end}" for end in ("low", "high"))
    return {
        "Peak": rows["peak"],
        f"Peak, {low}": rows["peak_low"],
        f"Peak, {high}": rows["peak_high"],
        "Peak date": rows["peak_date"],
        f"Peak date, {low}": rows["peak_date_low"],
        f"Peak date, {high}": rows["peak_date_high"],
        "When is the peak?": rows["peak_timing"].str.capitalize(),
        BEYOND: rows["peak_beyond"],
        PASSED: rows["peak_passed"],
    }
