"""The recipe for the training corpus: weekly and monthly series of many diseases, in panels of like series."""

import re
from collections.abc import Iterator
from typing import cast

import pandas as pd

from pipeline.boards.archives import CHAP, SATURDAY, outbreaks, sentinels
from pipeline.boards.git import Files, Git, Source
from pipeline.boards.hubs import NHSN, ilinet
from pipeline.boards.jhu import totals
from pipeline.boards.tables import JHU_HISTORY, WEEK, infodengue
from pipeline.data.cadence import DAY

Panels = Iterator[tuple[str, pd.DataFrame]]
"""Each panel's name, and its `region, date, value`. A week is dated by its Saturday, and a month by its last day."""

RESPINOW = Source(
    "KITmetricslab/RESPINOW-Hub",
    "31ca41b753a52244092e46acbb604de7a81810b5",
    "The Robert Koch Institute's SurvStat, ICOSARI and NRZ counts, by the RESPINOW hub (MIT)",
)
CONSULTATIONS = Source(
    "robert-koch-institut/ARE-Konsultationsinzidenz",
    "66f70282bd1f2e63710b0e9691659a50f75356f7",
    "The Robert Koch Institute's respiratory consultations (CC BY 4.0)",
)
OWID = Source(
    "kiyan-rezaee/Comparative_study_COVID19",
    "143107555feb2a22387dbc7ab70efeb2d7446b79",
    "Our World in Data's COVID-19 hospital figures (CC BY 4.0)",
)
OPENDENGUE = Source("OpenDengue/master-repo", "f2232b8f1c82bfc38006d8ecebd93677b9ac75d0", "OpenDengue (CC BY 4.0)")

END, TRAINING_END = "2025-08-31", "2023-09-01"
FEWEST_VALUES, FEWEST_DENGUE_ROWS, FILLED_RUN = 25, 250, 5
LEFT_OUT = {
    "tycho/poliomyelitis": ("1951-10-01", "1953-03-31"),
    "tycho/scarlet fever": ("1937-10-01", "1939-03-31"),
    "tycho/diphtheria": ("1935-10-01", "1937-03-31"),
    "jhu/cases in outbreaks": ("2023-03-05", END),  # JHU stopped counting, and IDOBE fills in the rest
    "japan/(influenza|respiratory syncytial|group a strep).*": (TRAINING_END, END),
    "(survstat/influenza|ilinet/|nhsn/).*": (TRAINING_END, END),
    "infodengue/.*": ("2014-07-01", END),
    "opendengue/thailand .*": ("2016-12-01", END),
    "opendengue/viet nam .*": ("2007-07-01", END),
    "opendengue/(brazil|japan|peru|puerto rico|singapore|taiwan|united states) .*": ("1900-01-01", END),
}
"""By a pattern of panels, the first and last day left out: what boards score, and more that is kept for testing."""
KINDS = {"rki/.*": "rate", "ilinet/.*": "share", "owid/covid patients": "level"}
"""Of the panels that do not count new events."""


def corpus(git: Git) -> Files:
    panels = {name: _kept(name, rows) for read in READERS for name, rows in read(git)}
    series = pd.concat(panels, names=["panel"]).reset_index("panel").astype({"value": "float32"})
    yield "series.parquet", series.sort_values(["panel", "region", "date"])
    about = series.groupby("panel").agg(
        series=("region", "nunique"), first=("date", "min"), last=("date", "max"), values=("value", "size")
    )
    about.insert(0, "kind", "new")
    for pattern, kind in KINDS.items():
        about.loc[about.index.str.fullmatch(pattern), "kind"] = kind
    about.insert(1, "cadence", ["monthly" if " monthly " in name else "weekly" for name in about.index])
    yield "panels.csv", about.reset_index()


def _kept(name: str, rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows.loc[(rows["value"] >= 0) & (rows["date"] <= END), ["region", "date", "value"]]
    for pattern, span in LEFT_OUT.items():
        if re.fullmatch(pattern, name):
            rows = rows[~rows["date"].between(*span)]
    return rows[rows.groupby("region")["value"].transform("size") >= FEWEST_VALUES]


def tycho(git: Git) -> Panels:
    for disease, rows in outbreaks(git).rename(columns={"new_cases": "value"}).groupby("disease"):
        rows = rows.sort_values(["region", "date"])
        steps = rows.groupby("region")[["date", "value"]].diff()
        runs = (steps["date"].ne(WEEK) | steps["value"].ne(0)).cumsum()
        # A long run of one count was filled forward from its first week.
        is_filled = (runs.map(runs.value_counts()) >= FILLED_RUN) & runs.duplicated() & (rows["value"] > 0)
        name = "jhu/cases in outbreaks" if disease == "COVID-19" else f"tycho/{_short(disease)}"
        yield name, rows[~is_filled]


def japan(git: Git) -> Panels:
    for disease, rows in sentinels(git):
        yield f"japan/{_short(disease)}", rows.rename(columns={"new_cases": "value"})


def _short(disease: str) -> str:
    """Without a synonym in square brackets, or a note of what is excluded."""
    return re.split(r" \[|\(excl", disease.lower())[0]


def germany(git: Git) -> Panels:
    pattern = r"data/(survstat|icosari|nrz)/(influenza|rsv|pneumococcal|covid19|sari)/latest_data-\1-\2\.csv"
    for path, rows in git.tables(RESPINOW, pattern, parse_dates=["date"]):
        rows["date"] -= DAY  # German weeks end on Sunday
        yield from _by_state_and_age("/".join(path.split("/")[1:3]), rows, "DE")
    names = {"Bundesland": "location", "Altersgruppe": "age_group", "ARE_Konsultationsinzidenz": "value"}
    rows = git.table(CONSULTATIONS, "ARE-Konsultationsinzidenz.tsv", sep="\t").rename(columns=names)
    rows["date"] = pd.to_datetime(rows["Kalenderwoche"] + "-6", format="%G-W%V-%u")
    yield from _by_state_and_age("rki/consultations", rows, "Bundesweit")


def _by_state_and_age(name: str, rows: pd.DataFrame, nation: str) -> Panels:
    is_nation, is_all_ages = rows["location"] == nation, rows["age_group"] == "00+"
    yield f"{name} by state", rows[~is_nation & is_all_ages].rename(columns={"location": "region"})
    yield f"{name} by age", rows[is_nation & ~is_all_ages].rename(columns={"age_group": "region"})


def united_states(git: Git) -> Panels:
    _, table = next(ilinet(git))
    visits = cast(pd.DataFrame, table).rename(columns={"ili_percent": "value"})
    yield "ilinet/percent of visits", visits[visits["value"] > 0]  # a zero is a missing report
    rows = git.table(NHSN, "datasets/nhsn_weekly_jurisdiction/nhsn_2024-11-22.csv")
    rows = rows.assign(date=pd.to_datetime(rows["weekendingdate"]), region=rows["jurisdiction"])
    rows = rows[rows["region"] != "USA"]
    for disease, column in {"covid": "totalconfc19newadm", "flu": "totalconfflunewadm"}.items():
        yield f"nhsn/{disease} admissions", rows.assign(value=rows[column])


def covid(git: Git) -> Panels:
    files = {"admissions": "weekly-hospital-admissions-covid.csv", "patients": "current-covid-patients-hospital.csv"}
    for name, path in files.items():
        days = git.table(OWID, path, header=0, names=["region", "code", "date", "value"], parse_dates=["date"])
        days["date"] = days["date"] - DAY + SATURDAY  # a week here runs from Monday to Sunday
        yield f"owid/covid {name}", days.groupby(["region", "date"])["value"].last().reset_index()
    for scope, key in {"global": "Country_Region", "US": "Province_State"}.items():
        days = totals(git, JHU_HISTORY, scope, [key]).rename_axis(["region", "date"])
        weeks = days.query("date.dt.day_name() == 'Saturday'").groupby("region").diff()
        for name, column in {"confirmed": "cases", "deaths": "deaths"}.items():
            yield f"jhu/{name} {scope.lower()}", weeks[column].reset_index(name="value")


def dengue(git: Git) -> Panels:
    yield "infodengue/brazil", infodengue(git).groupby(["region", "date"])["casos"].sum().reset_index(name="value")
    rows = git.table(CHAP, "example_data/nicaragua_weekly_data.csv")
    rows["date"] = pd.to_datetime(rows["time_period"].str[:10]) + SATURDAY
    yield "chap/dengue nicaragua", rows.rename(columns={"location": "region", "disease_cases": "value"})


def opendengue(git: Git) -> Panels:
    extracts = r"assets/(Temporal_extract_(SEARO|WPRO)|National_extract_PAHO)_V1_3\.zip"
    reports = pd.concat(rows for _, rows in git.tables(OPENDENGUE, extracts, compression="zip", low_memory=False))
    reports = reports.assign(region=reports["full_name"], value=reports["dengue_total"])
    for period, offset in {"Week": SATURDAY, "Month": pd.offsets.MonthEnd(0)}.items():
        for (country, level), rows in reports[reports["T_res"] == period].groupby(["adm_0_name", "S_res"]):
            if len(rows) >= FEWEST_DENGUE_ROWS:
                rows = rows.assign(date=pd.to_datetime(rows["calendar_end_date"]) + offset)
                rows = rows[rows.groupby("region")["value"].transform("mean") > 1]
                yield f"opendengue/{country} {period}ly {level}".lower(), rows


READERS = [tycho, japan, germany, united_states, covid, dengue, opendengue]
