"""Johns Hopkins CSSE's COVID-19 counts as they stood at a commit, from a mirror that keeps their history."""

import pandas as pd

from pipeline.boards.git import Git, Source

SERIES = "csse_covid_19_data/csse_covid_19_time_series"
PLACES = {"Province/State": "Province_State", "Country/Region": "Country_Region"}


def jhu(commit: str) -> Source:
    return Source("grwlf/COVID-19_plus_Russia", commit, "COVID-19 counts by Johns Hopkins University's CSSE")


def by_date(wide: pd.DataFrame, keys: list[str]) -> pd.Series:
    """A table with a column for each day, summed by `keys` and date."""
    sums = wide.filter(regex=r"^\d+/\d+/\d+$").groupby([wide[key].astype(object).fillna("") for key in keys]).sum()
    return sums.set_axis(pd.to_datetime(sums.columns, format="%m/%d/%y").rename("date"), axis=1).stack()


def totals(git: Git, source: Source, scope: str, keys: list[str]) -> pd.DataFrame:
    """Running totals of `cases` and `deaths` by `keys` and date. `scope` is `global` or `US`."""
    tables = git.tables(source, f"{SERIES}/time_series_covid19_(confirmed|deaths)_{scope}.csv")
    cases, deaths = (by_date(wide.rename(columns=PLACES), keys) for _, wide in tables)
    return pd.DataFrame({"cases": cases, "deaths": deaths})


def daily_reports(git: Git, source: Source, days: pd.DatetimeIndex) -> pd.DataFrame:
    """The same totals by `Province_State`, `Country_Region` and date, as each day's own report gave them."""
    names = "|".join(days.strftime("%m-%d-%Y"))
    reports = git.tables(source, f"csse_covid_19_data/csse_covid_19_daily_reports/({names}).csv")
    rows = pd.concat(report.assign(date=pd.Timestamp(path[-14:-4])) for path, report in reports)
    rows = rows.rename(columns={"Confirmed": "cases", "Deaths": "deaths"})
    return rows.groupby([*PLACES.values(), "date"])[["cases", "deaths"]].sum()
