"""A forecast as an Excel workbook for people to read: a summary, the median and its ranges, and the review."""

import json
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pipeline.data.cadence import CADENCE, DAILY, MONTHLY
from pipeline.forecasting.outlook import ENDED, PEAK_RANGE, PEOPLE, TRENDS, WEEK_RANGE, week_words
from pipeline.forecasting.review import in_plain_words
from pipeline.report.outlook import definitions, outlook_rows
from pipeline.report.view import RunView, shown_widths
from pipeline.report.wording import capitalised, day
from pipeline.report.xlsx import DECIMALS, xlsx_bytes
from pipeline.storage.runs import Run, reading_options

ON_DATE, BY_DATE = "Chance above it on this date", "Chance above it by this date"
AT_ANY_TIME = "Chance above it at any time"
USUAL, ABOVE_USUAL = "Usual for the time of year", "Chance above usual"
WHY, WHEN = "Why it needs a look", "When is the peak?"
HIGHLIGHTED = {"Trend": "Rising", "Needs a look": "Yes"}
PEAK_AHEAD = {
    column + end: heading + f", {PEAK_RANGE:.0%} {end[1:]}" * bool(end)
    for column, heading in (("peak", "Peak"), ("peak_date", "Peak date"))
    for end in ("", "_low", "_high")
}
DETAILS = {
    **{name: f"Chance {name}" for name in TRENDS},
    "above_usual": ABOVE_USUAL,
    "years_left_out": "Years left out of the usual",
    "limit": "Threshold",
    "peak_so_far": "Peak so far",
    "peak_so_far_date": "Date of the peak so far",
    **PEAK_AHEAD,
    "peak_beyond": "Chance the peak lies beyond",
    "peak_passed": "Chance the peak has passed",
}
"""By the outlook's columns."""


def workbook_bytes(run: Run) -> bytes:
    """The .xlsx file of a `forecast` run."""
    book = Workbook(run)
    sheets = {"Summary": book.summary(), "Forecast": book.forecast(), "Review": book.review()}
    if len(run.tables.get("nowcast", ())):
        sheets["Nowcast"] = book.ranges(book.cells("nowcast"))
    sheets["Details"] = book.details()
    notes = book.notes({heading for sheet in sheets.values() for heading in sheet})
    sheets["Notes"] = pd.DataFrame(notes.items(), columns=["Item", "Note"])
    columns = {heading: values for sheet in sheets.values() for heading, values in sheet.items()}
    dates = "mmm yyyy" if run.record["step"] == MONTHLY else "d mmm yyyy"
    formats = {heading: "0%" for heading in columns if heading.startswith("Chance")}
    formats |= {heading: dates for heading, values in columns.items() if values.dtype.kind == "M"}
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
        """A row for each series. Those that need a look come first."""
        rows, is_plain = self._outlook, self._week == "Next"
        shown = {
            "Needs a look": rows["why"].notna().map({True: "Yes", False: "No"}),
            WHY: rows["why"],
            "Latest date": rows["latest_date"],
            self._week.replace("Next", "Latest").replace("next", "latest"): rows[
                "latest" if is_plain else "latest_week"
            ],
            self._week: self._rounded(rows, rows["week"]),
            **{f"{WEEK_RANGE:.0%} {end}": self._rounded(rows, rows[f"week_{end}"]) for end in ("low", "high")},
            "Trend": rows["trend"].str.capitalize(),
            USUAL: rows["usual"].astype(object).mask(rows["usual"].isna() & (rows["trend"] != ENDED), "Too few years"),
            **({AT_ANY_TIME: rows["chance_by"]} if rows["limit"].notna().any() else {}),
            WHEN: (rows["peak_words"] + ", " + rows["peak_detail"]).str.removesuffix(", ").str.replace("\xa0", " "),
        }
        return self._named(rows).assign(**shown)

    def details(self) -> pd.DataFrame:
        """The figures behind the summary's words, in its order."""
        rows = self._outlook.copy()
        rows.loc[rows["peak_detail"] == "", list(PEAK_AHEAD)] = None
        headings = {"latest": "Latest"} if self._week != "Next" else {}
        headings |= DETAILS | {"rate": self.rate_headings[0], "rank": "Rank"}
        shown = rows[list(headings)].replace("", None).dropna(axis=1, how="all")
        return self._named(rows).join(shown.rename(columns=headings))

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
        for name, chosen in at.items():
            cells[name] = self._rounded(cells, rows["value"][chosen])
        return cells.merge(self._series).sort_values(["model", "target", "place", "date"], ignore_index=True)

    def ranges(self, cells: pd.DataFrame) -> pd.DataFrame:
        return self._named(cells).assign(Date=cells["date"], **cells[list(self._levels)])

    def review(self) -> pd.DataFrame:
        if (rows := self._outlook.dropna(subset="why").drop_duplicates(self._keys[1:])).empty:
            return pd.DataFrame({WHY: ["Nothing stands out."]})
        return self._named(rows.drop(columns="model")).assign(**{WHY: rows["why"]})

    def notes(self, headings: set[str]) -> dict[str, str]:
        """What the run was, and what those of the columns mean that the workbook has."""
        record, tables, step = self.run.record, self.run.tables, self._view.step
        rules, week = definitions(self._view), week_words(step)
        next_week, judged = (day(tables["outlook"][name].max(), step) for name in ("week_date", "trend_date"))
        meanings = {
            "Needs a look": f"It is unusual, or its data or forecast is in doubt. Unusual: {rules['Unusual']}",
            "Latest": "The last value as reported, leaving out any declared incomplete. It may yet be revised.",
            self._week: f"The median for the next {week} ({next_week}), with its range beside it."
            + " It is what running totals add, the sum of new counts, or else the mean." * (self._week != "Next"),
            "Median": "The outcome is as likely to be above it as below. Medians need not add up to their total's.",
            "Mean": "The average over all simulated outcomes. Means add up exactly to their total's mean.",
            "Trend": f"Judged for {judged}. {rules['Trend']}",
            USUAL: f"For the next {week}. {rules['Usual']}",
            "Threshold": "What is usual for the time of year. It changes with the date, and Details shows the first."
            if self._view.is_seasonal
            else "The limit that was given, in the data's own terms.",
            AT_ANY_TIME: "The chance of being above the threshold on at least one date of the forecast.",
            ON_DATE: "The chance that the value on that date is above the threshold.",
            BY_DATE: "The chance that it is above the threshold on that date or on an earlier one of the forecast.",
            "Rank": "1 is the region with the highest rate. A group with no population of its own has no rate.",
            WHEN: rules["Peak"],
            "Peak": "The highest value ahead, where the forecast climbs. Running totals go by what they add.",
            DETAILS["peak_beyond"]: "The chance that it is still at its highest when the forecast ends.",
            DETAILS["peak_passed"]: f"The chance that nothing within the horizon is above the latest {week}.",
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

    @cached_property
    def _view(self) -> RunView:
        return RunView(self.run)

    @cached_property
    def _outlook(self) -> pd.DataFrame:
        rows = outlook_rows(self._view)
        reasons = zip(rows["unusual"], rows["reason"].fillna(""), strict=True)
        why = pd.Series([capitalised(in_plain_words("; ".join(filter(None, both)))) for both in reasons], dtype=str)
        keys = {key: rows["region"].map(self._view.series[key]) for key in self._keys[1:-1]}
        rows = rows.assign(**keys, why=(why + ".").where(why != "")).merge(self._series[[*keys, "name"]])
        return rows.sort_values("why", key=pd.isna, kind="stable", ignore_index=True)

    def _rounded(self, rows: pd.DataFrame, values: pd.Series) -> np.ndarray:
        return np.where(rows["target"].map(self._decimals) == 0, values.round(), values)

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
        period = week_words(record["step"])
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
