"""Recipes for boards that no team entered: public counts of other diseases, one to four steps ahead."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from pipeline.boards.git import Files, Git, Source
from pipeline.boards.tables import CELL, ENTRY, WEEK
from pipeline.settings import Settings

HORIZON, DRAWS = 4, 10_000
SATURDAY = pd.offsets.Week(0, weekday=5)
IDOBE = Source("NSSAC/IDOBE", "6d7ff165a46cdf00778a63c4888aba5aa9aa8ed1", "Project Tycho, by IDOBE (CC BY 4.0)")
CHAP = Source("dhis2-chap/chap-core", "c12ec1206f148c557443d95ae19f2e92c3939b30", "DHIS2 CHAP's example data")
JAPAN = Source("AlFontal/jpinfectpy", "0cba3319affe93886668a3addafa679015dc1e2d", "Japan's weekly sentinel reports")


@dataclass(frozen=True)
class Archive:
    read: Callable[[Git], pd.DataFrame]
    """Gives `date, region, new_cases`, each week dated by its Saturday and each month by its last day."""
    first: str
    last: str
    every: str
    """The origins, as for `pandas.date_range`."""
    step: str = "W-SAT"

    def __call__(self, git: Git) -> Files:
        yield "contest.toml", 'metric = "wis"\nbaseline = "flat-baseline"\n'
        rows = self.read(git)
        if len(climate := rows.columns.intersection(["rainfall", "mean_temperature"])):
            yield "climate.csv", rows[["date", "region", *climate]]
        rows = rows[["date", "region", "new_cases"]].dropna().astype({"new_cases": int})
        yield "observations.csv", rows
        counts = rows.pivot(index="date", columns="region", values="new_cases").asfreq(self.step)
        origins = pd.date_range(self.first, self.last, freq=self.every)
        entries = pd.concat(flat_baseline(counts, origin) for origin in origins)
        truth = entries[CELL].drop_duplicates().merge(rows.rename(columns={"new_cases": "value"}))
        yield "truth.parquet", truth[[*CELL, "value"]]
        yield "entries.parquet", entries.merge(truth[CELL])[ENTRY]


def flat_baseline(counts: pd.DataFrame, origin: pd.Timestamp) -> pd.DataFrame:
    """The hubs' baseline: a random walk from the last count, whose steps are past changes with either sign."""
    dates, levels = pd.date_range(origin, periods=HORIZON, freq=counts.index.freq), list(Settings().quantiles)
    random, tables = np.random.default_rng(0), {}
    for region, past in counts[counts.index < origin].items():
        if past.iloc[-3:].notna().any() and len(changes := past.diff().dropna().to_numpy()):
            walks = random.choice(changes, (DRAWS, HORIZON)) * random.choice([-1, 1], (DRAWS, HORIZON))
            offsets = np.quantile(np.vstack([walks, -walks]).cumsum(axis=1), levels, axis=0)
            tables[region] = pd.DataFrame((past.dropna().iloc[-1] + offsets).clip(0), levels, dates).stack()
    rows = pd.concat(tables, names=["region", "quantile", "date"]).reset_index(name="value")
    return rows.assign(model="flat-baseline", origin=origin, target="new_cases")


def chickenpox(git: Git) -> pd.DataFrame:
    source = Source("mauriciomitre/clase-1", "cf8b2adf9514b355ebd6b1012fab658ebe7a8c81", "UCI's Hungarian chickenpox")
    rows = git.table(source, "hungary_chickenpox.csv").melt("Date", var_name="region", value_name="new_cases")
    return rows.assign(date=pd.to_datetime(rows["Date"], format="%d/%m/%y") + SATURDAY)


def outbreaks(git: Git) -> pd.DataFrame:
    """IDOBE's outbreaks, joined back into weekly `new_cases` by `disease`, `region` and `date`."""
    rows = git.table(IDOBE, "raw_data/outbreaks_disease_location.csv", parse_dates=["start_date"])
    rows = rows[rows["event"] == "CASES"].rename(columns={"location": "region"})
    rows = rows.melt(["disease", "region", "start_date"], rows.filter(regex=r"^\d+$").columns, "week", "new_cases")
    rows = rows.assign(date=rows["start_date"] + rows["week"].astype(int) * WEEK).dropna(subset="new_cases")
    # A few outbreaks overlap and disagree. The lower count is taken.
    rows = rows.sort_values("new_cases", kind="stable").drop_duplicates(["disease", "region", "date"]).sort_index()
    return rows[rows["new_cases"] % 1 == 0]  # fractions were interpolated


def polio(git: Git) -> pd.DataFrame:
    states = "ALABAMA|COLORADO|FLORIDA|INDIANA|KANSAS|KENTUCKY|MISSISSIPPI|MISSOURI|NEW JERSEY|TEXAS|UTAH|WEST VIRGINIA"
    rows = outbreaks(git).query("disease == 'POLIOMYELITIS'")
    return rows[rows["region"].str.fullmatch(states) & rows["date"].dt.year.between(1942, 1952)]


def dengai(git: Git, city: str, region: str, start: str) -> pd.DataFrame:
    repository = "BartBoerman/forecast-dengue-cases-dengai"
    source = Source(repository, "b48fa9d758ff8270b61cfb4e82498d9f79046f14", "DrivenData's DengAI")
    rows = git.table(source, "dengue_labels_train.csv")
    counts = rows.loc[rows["city"] == city, "total_cases"]
    # The source has 52 weeks to every year. They are laid end to end.
    dates = pd.date_range(start, periods=len(counts), freq=WEEK)
    return pd.DataFrame({"date": dates, "region": region, "new_cases": counts})


def ebola(git: Git) -> pd.DataFrame:
    credit = "Ebola cases from Fang and others (2016), by the outbreaks package"
    source = Source("reconverse/outbreaks", "3e0ad8fd1317a44760dfdc2d7370e178f3438f36", credit)
    cases = git.table(source, "raw/ebola_sierraleone_2014/ebola_sierraleone_2014_confirmed.csv")
    weeks = pd.to_datetime(cases["Date of sample tested"], format="%d-%b-%y") + SATURDAY
    counts = pd.crosstab(weeks.rename("date"), cases["District"].rename("region")).asfreq(WEEK, fill_value=0)
    return counts.stack().reset_index(name="new_cases").query("date <= '2015-09-12'")


def mpox(git: Git) -> pd.DataFrame:
    credit = "New York City's Department of Health"
    source = Source("nychealth/monkeypox-data", "e4a0bae5c62c8e5e3abc1f080633bb64afd0e79a", credit)
    days = git.table(source, "trends/cases-by-day.csv", parse_dates=["diagnosis_date"], index_col=0)
    weeks = days["count"].resample("W-SAT").sum()[:"2022-12-24"].rename_axis("date")
    return weeks.reset_index(name="new_cases").assign(region="New York City")


def german_influenza(git: Git) -> pd.DataFrame:
    repository = "robert-koch-institut/Influenzafaelle_in_Deutschland"
    source = Source(repository, "3cf890773bb3b462964a50862ba81226fa771aa7", "The Robert Koch Institute")
    rows = git.table(source, "IfSG_Influenzafaelle.tsv", sep="\t").query("Altersgruppe == '00+' and Region_Id != 0")
    rows = rows.assign(date=pd.to_datetime(rows["Meldewoche"] + "-6", format="%G-W%V-%u"), region=rows["Region"])
    counts = rows.pivot(index="date", columns="region", values="Fallzahl").asfreq(WEEK)[:"2025-08-30"]
    return counts.fillna(0).stack().reset_index(name="new_cases")  # a week without cases has no row


def vietnam(git: Git) -> pd.DataFrame:
    rows = git.table(CHAP, "example_data/vietnam_monthly.csv")
    rows = rows.assign(date=pd.to_datetime(rows["time_period"]) + pd.offsets.MonthEnd())
    return rows.rename(columns={"location": "region", "disease_cases": "new_cases"})


def sentinels(git: Git) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each disease in Japan's sentinel reports, with its `date, region, new_cases`."""
    reports = git.table(JAPAN, "src/jp_idwr_db/data/sentinel.parquet")
    reports = reports.assign(date=pd.to_datetime(reports["date"]) - pd.Timedelta(days=1), region=reports["prefecture"])
    for disease, rows in reports.groupby("disease"):
        totals = rows.pivot(index="date", columns="region", values="count").asfreq(WEEK)
        # The source counts from the start of each year.
        is_first_week = totals.index.to_series().isin(rows.loc[rows["week"] == 1, "date"])
        counts = totals.diff().mask(is_first_week, totals, axis=0)
        yield disease, counts.where(counts >= 0).stack().reset_index(name="new_cases")


def japan(git: Git) -> pd.DataFrame:
    prefectures = "Chiba Fukui Gifu Hiroshima Kagawa Mie Miyagi Nagano Nagasaki Osaka Shiga Shimane Shizuoka Tokushima"
    rows = dict(sentinels(git))["Hand, foot and mouth disease"]
    return rows[rows["region"].isin([*prefectures.split(), "Tokyo", "Yamaguchi"])]


RECIPES = {
    "archives/chickenpox-hungary": Archive(chickenpox, "2013-12-01", "2014-11-30", "14D"),
    "archives/polio-us": Archive(polio, "1951-11-25", "1952-11-23", "14D"),
    "archives/dengue-san-juan": Archive(
        partial(dengai, city="sj", region="San Juan", start="1990-05-05"), "2004-03-07", "2008-03-02", "14D"
    ),
    "archives/dengue-iquitos": Archive(
        partial(dengai, city="iq", region="Iquitos", start="2000-07-01"), "2006-05-07", "2010-05-02", "14D"
    ),
    "archives/ebola-sierra-leone": Archive(ebola, "2014-06-29", "2015-03-29", "7D"),
    "archives/mpox-new-york": Archive(mpox, "2022-06-19", "2022-11-27", "7D"),
    "archives/influenza-germany": Archive(german_influenza, "2024-10-06", "2025-06-01", "7D"),
    "archives/dengue-vietnam": Archive(vietnam, "2007-09-01", "2010-09-01", "2MS", "ME"),
    "archives/hand-foot-mouth-japan": Archive(japan, "2023-10-08", "2025-12-21", "35D"),
}
