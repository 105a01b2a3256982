"""Recipes for the forecast hubs: each as it stood at a commit, with the entries of some rounds."""

from dataclasses import dataclass, replace
from functools import partial

import pandas as pd

from pipeline.boards.git import Files, Git, Recipe, Source

RULES = r"hub-config/.*\.(json|yml)|auxiliary-data/locations\.csv"
FLUSIGHT = Source(
    "cdcepi/FluSight-forecast-hub", "5ed1c873abf99a334e5e052d1a6fa089d863082c", "CDC's FluSight hub and its teams"
)
FLUSIGHT_2024_RULES = replace(FLUSIGHT, commit="921d2c0a538993f2b11e5d8f510688e7ea61f5f5")
FLUSIGHT_2026 = replace(FLUSIGHT, commit="92469693f9114523f877d69edd5b9d084e7218ad")
FLUSIGHT_FILES = {
    "wk inc flu hosp": "target-data/target-hospital-admissions.csv",
    "wk inc flu prop ed visits": "target-data/target-ed-visits-prop.csv",
}
ILINET = Source("reichlab/flusion", "ab82656e4724f1c33b4cf8b133f49befc4dc8e63", "CDC's ILINet")
COVID_HUB = Source(
    "CDCgov/covid19-forecast-hub", "0881ac5716e96c3960d97523494cc03297ce1f04", "CDC's COVID-19 hub and its teams"
)
COVID_HUB_2026 = replace(COVID_HUB, commit="8641100a4d0c1899c4a96fd90d56eb676af33853")
NHSN = Source("paulocv/respiratory_archive", "3488f557f6a3d3ad6cdc1433906af847b1fcfe01", "CDC's NHSN admissions")
METROCAST = Source("reichlab/flu-metrocast", "d315bd8556914d79302f4ac407af8718018f1501", "MetroCast and its teams")
RESPICAST = Source(
    "european-modelling-hubs/RespiCast-SyndromicIndicators",
    "53c591dddc240472d255b39a0e1c00e16657da3d",
    "ECDC's RespiCast and its teams",
)
RESPICAST_COVID = replace(
    RESPICAST,
    repository="european-modelling-hubs/RespiCast-Covid19",
    commit="a2919a5e67a0eec6d4b1d3392397f690d251bbfc",
)
RESPICAST_DATA = "target-data/.*csv|supporting-files/forecasting.*csv"


@dataclass(frozen=True)
class Hub:
    source: Source
    first: str
    last: str
    data: str = ""
    """Matches the files to take besides the rules and the entries."""
    extras: tuple[Recipe, ...] = ()
    """Their files come last, and replace the hub's own."""

    def __call__(self, git: Git) -> Files:
        rounds = "|".join(pd.date_range(self.first, self.last, freq="7D").strftime("%Y-%m-%d"))
        entries = rf"model-output/[^/]+/({rounds})-[^/]+\.(csv|parquet)"
        yield from git.files(self.source, f"{RULES}|{entries}|{self.data}")
        for extra in self.extras:
            yield from extra(git)


def flusight_releases(git: Git, source: Source = FLUSIGHT) -> Files:
    """The hub's time series lacks some releases. Here one is each day on which a new week appeared in its history."""
    releases = []
    for target, path in FLUSIGHT_FILES.items():
        newest = pd.Timestamp.min
        for day, rows in git.history(source, path, "America/New_York", dtype={"location": str}, parse_dates=["date"]):
            if rows["date"].max() > newest:
                newest = rows["date"].max()
                releases.append(rows.assign(as_of=day, target=target))
    series = pd.concat(releases).rename(columns={"date": "target_end_date", "value": "observation"})
    yield "target-data/time-series.parquet", series[["as_of", "target", "target_end_date", "location", "observation"]]


def flusight_2024_rules(git: Git) -> Files:
    """The peak's weeks and the populations are those of the season in hand."""
    yield from git.files(FLUSIGHT_2024_RULES, RULES)


def christmas_2025(git: Git) -> Files:
    comment = "# The Christmas round closed late. Give this file as --config."
    yield "cutoff.toml", f"{comment}\n[cutoff]\n2025-12-27 = 2025-12-29\n"


def ilinet(git: Git) -> Files:
    rows = git.table(ILINET, "data-raw/influenza-ilinet/ilinet_state.csv", parse_dates=["week_start"])
    rows = rows.assign(date=rows["week_start"] + pd.Timedelta(days=6), ili_percent=rows["unweighted_ili"])
    rows = rows.loc[rows["date"] <= "2023-09-23", ["date", "region", "ili_percent"]]
    yield "auxiliary-data/ilinet-2010-2023.csv", rows.dropna()


def nhsn(git: Git) -> Files:
    yield "auxiliary-data/nhsn_2024-11-22.csv", git.read(NHSN, "datasets/nhsn_weekly_jurisdiction/nhsn_2024-11-22.csv")


RECIPES = {
    "flusight": Hub(FLUSIGHT, "2023-10-07", "2025-05-31", extras=(flusight_releases, ilinet)),
    "covid-hub": Hub(COVID_HUB, "2024-11-23", "2025-08-30", "target-data/time-series.parquet", (nhsn,)),
    "flusight-2025": Hub(
        FLUSIGHT_2026,
        "2025-11-22",
        "2026-05-30",
        extras=(partial(flusight_releases, source=FLUSIGHT_2026), christmas_2025, ilinet),
    ),
    "covid-hub-2025": Hub(
        COVID_HUB_2026, "2025-11-22", "2026-05-30", "target-data/time-series.parquet", (christmas_2025, nhsn)
    ),
    "hubs/flusight-peaks": Hub(
        FLUSIGHT, "2024-11-23", "2025-05-31", extras=(flusight_releases, flusight_2024_rules, ilinet)
    ),
    "hubs/metrocast": Hub(METROCAST, "2025-11-22", "2026-01-24", "target-data/.*csv"),
    "hubs/respicast": Hub(RESPICAST, "2024-10-23", "2025-04-16", RESPICAST_DATA),
    "hubs/respicast-covid": Hub(RESPICAST_COVID, "2026-01-14", "2026-01-28", RESPICAST_DATA),
}
