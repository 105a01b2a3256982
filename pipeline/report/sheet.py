"""A forecast as an Excel workbook for people to read: a summary, the median and its ranges, and the review."""

import json

import numpy as np
import pandas as pd

from pipeline.data.cadence import CADENCE, DAILY, MONTHLY
from pipeline.forecasting.outlook import ENDED, PEAK_RANGE, PEOPLE, TRENDS, WEEK_RANGE
from pipeline.forecasting.review import in_plain_words
from pipeline.forecasting.wording import capitalised, day, week_words
from pipeline.report.outlook import KEYS, definitions, outlook_rows
from pipeline.report.view import RunView, at_level, shown_intervals
from pipeline.report.xlsx import DECIMALS, xlsx_bytes
from pipeline.storage.runs import Run, reading_options

ON_DATE, BY_DATE, AT_ANY_TIME = (f"Chance above it {when}" for when in ("on this date", "by this date", "at any time"))
USUAL, WHY, WHEN = "Usual for the time of year", "Why it needs a look", "When is the peak?"
HIGHLIGHTED = {"Trend": "Rising", "Needs a look": "Yes"}
PEAK_AHEAD = {
    column + end: heading + f", {PEAK_RANGE:.0%} {end[1:]}" * bool(end)
    for column, heading in (("peak", "Peak"), ("peak_date", "Peak date"))
    for end in ("", "_low", "_high")
}
DETAILS = {
    **{name: f"Chance {name}" for name in TRENDS},
    "above_usual": "Chance above usual",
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
    view = RunView(run)
    book = Workbook(view)
    sheets = {"Summary": book.summary(), "Forecast": book.forecast(), "Review": book.review()}
    if "nowcast" in view.tables:
        sheets["Nowcast"] = book.ranges("nowcast")[0]
    sheets["Details"] = book.details()
    columns = {heading: values for sheet in sheets.values() for heading, values in sheet.items()}
    notes = book.notes(set(columns))
    sheets["Notes"] = pd.DataFrame(notes.items(), columns=["Item", "Note"])
    dates = "mmm yyyy" if view.step == MONTHLY else "d mmm yyyy"
    formats = {heading: "0%" for heading in columns if heading.startswith("Chance")}
    formats |= {heading: "#,##0.00" for heading in columns if heading.endswith(book.per)}
    formats |= {heading: dates for heading, values in columns.items() if values.dtype.kind == "M"}
    formats |= {"Mean": "#,##0.0", "Rank": "0", "Threshold": "General"}
    return xlsx_bytes(sheets, formats, notes, HIGHLIGHTED, created=view.last_origin)


class Workbook:
    def __init__(self, view: RunView) -> None:
        self.view, self.per = view, f" per {view.settings['per'] or PEOPLE:,}"
        period, totals = week_words(view.step), [spec.cumulative for spec in view.specs.values()]
        # For weekly new counts, the next week's figure is simply the next value.
        self.is_plain = view.step != DAILY and not any(totals)
        self.next = "Next" if self.is_plain else f"New in the next {period}" if all(totals) else f"Next {period}"

        rows = outlook_rows(view).merge(view.rows("review").reindex(columns=[*KEYS[1:], "reason"]), how="left")
        reasons = zip(rows["unusual"], rows["reason"].astype(str).fillna(""), strict=True)
        why = pd.Series([capitalised(in_plain_words("; ".join(filter(None, both)))) for both in reasons], dtype=str)
        rows["why"] = (why + ".").where(why != "")
        self.outlook = rows.sort_values("why", key=pd.isna, kind="stable", ignore_index=True)
        # A rate gets enough decimals for three digits of a typical value.
        typical = rows["peak"].abs().replace(0, np.nan).groupby(rows["target"]).median().fillna(1)
        digits = np.maximum(1, 2 - np.floor(np.log10(typical))).astype(int)
        self.decimals = {target: 0 if spec.is_count else digits[target] for target, spec in view.specs.items()}

    def summary(self) -> pd.DataFrame:
        """A row for each series. Those that need a look come first."""
        rows, latest = self.outlook, self.next.replace("Next", "Latest").replace("next", "latest")
        shown = {
            "Needs a look": rows["why"].notna().map({True: "Yes", False: "No"}),
            WHY: rows["why"],
            "Latest date": rows["latest_date"],
            latest: rows["latest" if self.is_plain else "latest_week"],
            self.next: self._rounded(rows, "week"),
            **{f"{WEEK_RANGE:.0%} {end}": self._rounded(rows, f"week_{end}") for end in ("low", "high")},
            "Trend": rows["trend"].str.capitalize(),
            USUAL: rows["usual"].astype(object).mask(rows["usual"].isna() & (rows["trend"] != ENDED), "Too few years"),
            **({AT_ANY_TIME: rows["chance_by"]} if rows["limit"].notna().any() else {}),
            WHEN: (rows["peak_words"] + ", " + rows["peak_detail"]).str.removesuffix(", ").str.replace("\xa0", " "),
        }
        return self._named(rows).assign(**shown)

    def details(self) -> pd.DataFrame:
        """The figures behind the summary's words, in its order."""
        rows = self.outlook.copy()
        rows.loc[rows["peak_detail"] == "", list(PEAK_AHEAD)] = None
        headings = {} if self.is_plain else {"latest": "Latest"}
        headings |= DETAILS | {"rate": self.next + self.per, "rank": "Rank"}
        shown = rows[list(headings)].replace("", None).dropna(axis=1, how="all")
        return self._named(rows).join(shown.rename(columns=headings))

    def forecast(self) -> pd.DataFrame:
        view, (shown, cells) = self.view, self.ranges("forecasts")
        if "means" in view.tables:
            shown["Mean"] = cells.merge(view.tables["means"], how="left")["mean"]  # not rounded, so that they add up
        if "exceedance" in view.tables:
            chances = cells.merge(view.tables["exceedance"], how="left")
            shown[["Threshold", ON_DATE, BY_DATE]] = chances[["limit", "chance", "chance_by"]].to_numpy()
        if per := view.settings["per"]:
            people = cells.merge(view.tables["regions"], how="left")["population"]
            is_count = cells["target"].map({name: spec.adds_over_regions for name, spec in view.specs.items()})
            shown["Median" + self.per] = (shown["Median"] / people * per).where(is_count)
        return shown

    def ranges(self, table: str) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The sheet of a table of quantiles, with a row for each series and date, and those rows' keys."""
        rows, levels = self.view.tables[table], {"Median": 0.5}
        for width, (low, high) in reversed(shown_intervals(rows).items()):
            levels |= {f"{width} low": low, f"{width} high": high}
        cells = at_level(rows)[[*KEYS, "date"]]
        cells = cells.assign(**{name: self._rounded(at_level(rows, level)) for name, level in levels.items()})
        cells["place"] = self.view.series.index.get_indexer(cells["region"])
        cells = cells.sort_values(["model", "target", "place", "date"], ignore_index=True)
        return self._named(cells).assign(Date=cells["date"], **cells[list(levels)]), cells[[*KEYS, "date"]]

    def review(self) -> pd.DataFrame:
        if (rows := self.outlook.dropna(subset="why").drop_duplicates(KEYS[1:])).empty:
            return pd.DataFrame({WHY: ["Nothing stands out."]})
        return self._named(rows).drop(columns="Model", errors="ignore").assign(**{WHY: rows["why"]})

    def notes(self, headings: set[str]) -> dict[str, str]:
        """What the run was, and what those of the columns mean that the workbook has."""
        view, rules, week = self.view, definitions(self.view), week_words(self.view.step)
        next_week, judged = (day(self.outlook[name].max(), view.step) for name in ("week_date", "trend_date"))
        meanings = {
            "Needs a look": f"It is unusual, or its data or forecast is in doubt. Unusual: {rules['Unusual']}",
            "Latest": "The last value as reported, leaving out any declared incomplete. It may yet be revised.",
            self.next: f"The median for the next {week} ({next_week}), with its range beside it."
            + " It is what running totals add, the sum of new counts, or else the mean." * (not self.is_plain),
            "Median": "The outcome is as likely to be above it as below. Medians need not add up to their total's.",
            "Mean": "The average over all simulated outcomes. Means add up exactly to their total's mean.",
            "Trend": f"Judged for {judged}. {rules['Trend']}",
            USUAL: f"For the next {week}. {rules['Usual']}",
            "Threshold": "What is usual for the time of year. It changes with the date, and Details shows the first."
            if view.is_seasonal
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
        edited = view.series.loc[view.rows("overrides")["region"].unique(), ["name", "group"]].to_numpy()
        options = reading_options(view.record)
        notes = {
            "Made on": f"{view.last_origin.date()}, from the data before that day.",
            "Model": ", ".join(view.record["models"]),
            "Targets": "; ".join(f"{name}: {spec}, {CADENCE[view.step]}" for name, spec in view.specs.items()),
            "Low and high": "The ends of a range. A 95% range is meant to hold the outcome 95 times in 100.",
            **{heading: meaning for heading, meaning in meanings.items() if heading in headings},
            "Nowcast": "What the latest values are expected to be once late reports have come in."
            * ("nowcast" in view.tables),
            "Edited by hand": "; ".join(", ".join(filter(None, series)) for series in edited),
            "Data read with": json.dumps(options, ensure_ascii=False) if options else "",
        }
        return {item: note for item, note in notes.items() if note}

    def _rounded(self, rows: pd.DataFrame, column: str = "value") -> np.ndarray:
        return np.where(rows["target"].map(self.decimals) == 0, rows[column].round(), rows[column])

    def _named(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The columns that say what each row is about. One that would add nothing is left out."""
        series = self.view.series
        named = pd.DataFrame({"Region": rows["region"].map(series["name"])})
        if series["name"].ne(series["region"]).any():
            named["Region id"] = rows["region"].map(series["region"])
        if series["group"].any():
            named["Group"] = rows["region"].map(series["group"])
        named["Target"] = rows["target"]
        if len(self.view.record["models"]) > 1:
            named["Model"] = rows["model"]
        return named.assign(**{DECIMALS: rows["target"].map(self.decimals)})
