"""Recipes for the template contests: Kaggle's COVID19 Global Forecasting, and Sberbank's."""

import io
from dataclasses import dataclass
from pathlib import PurePosixPath
from zipfile import ZipFile

import pandas as pd

from pipeline.boards.git import Files, Git, Recipe, Source
from pipeline.boards.jhu import PLACES, by_date, daily_reports, jhu, totals

KAGGLE = "Kaggle's COVID19 Global Forecasting, as an entrant downloaded it"
WEEKS_2_AND_3 = Source("ishengy/COVID19", "72be1802baf994bbce7f5a468b0355e177508000", KAGGLE)
WEEK_4 = Source("kpatel4241/COVID-19-Global-Forecasting", "4cb4b7ea91718aa03e03a1cda04f52e332dfba94", KAGGLE)
FINAL_SCORES = Source("MLE-Dojo/MLE-Dojo", "667a8fd0e959eb47f140ce7e621f831fdb55e5dd", "Kaggle's final scores")


@dataclass(frozen=True)
class Kaggle:
    week: int
    download: Source
    path: str
    """A folder or a zip file."""
    truth: Source
    first_scored: str

    def __call__(self, git: Git) -> Files:
        names = ["train.csv", "test.csv", "submission.csv"]
        if self.path.endswith(".zip"):
            archive = ZipFile(io.BytesIO(git.read(self.download, self.path)))
            download = {name: archive.read(name) for name in names}
        else:
            download = {name: git.read(self.download, f"{self.path}/{name}") for name in names}
        yield from download.items()
        info = f"mledojo/competitions/covid19-global-forecasting-week-{self.week}/info"
        yield "private_leaderboard.csv", git.read(FINAL_SCORES, f"{info}/private_leaderboard.csv")

        asked = pd.read_csv(io.BytesIO(download["test.csv"]), parse_dates=["Date"], keep_default_na=False)
        asked, keys = asked[asked["Date"] >= self.first_scored], list(PLACES.values())
        # Kaggle took US states from the daily reports, which the sums of the county series do not match.
        reports = daily_reports(git, self.truth, pd.DatetimeIndex(asked["Date"].unique()))
        states = reports.query("Country_Region == 'US'")
        truth = asked.join(pd.concat([totals(git, self.truth, "global", keys), states]), on=[*keys, "Date"])
        yield "truth.csv", truth.rename(columns={"ForecastId": "Id", "cases": "ConfirmedCases", "deaths": "Fatalities"})


SBERBANK = "vlomme/sberbank-covid19-forecast-2020"
ENTRIES = Source(SBERBANK, "728566b746b08ee33fa85dc0c9607c3fee2c0885", "The entries, regions and covariates (MIT)")
RUSSIA_AT_ORIGIN, RUSSIA_LATER = (
    Source("tyz910/sberbank-covid19", commit, "Russian regions' counts, and Yandex's index of self-isolation")
    for commit in ("303a4ef2fe831285d0b2188d304867abec289d9f", "1e4531b6564cfefc55469c16f9c7430f19b14c74")
)
WORLD_AT_ORIGIN = jhu("8a92419283594053dcafa91e70adeda84c5d44b6")
WORLD_LATER = jhu("3377100d88de45783be0fa2696e787851c8ef27e")
COVARIATES = "data/(2.12_Health_systems|WorldPopulationByAge2020|share-of-adults-who-smoke).csv"


def sberbank(git: Git) -> Files:
    yield "contest.toml", 'metric = "male"\nscored_targets = ["confirmed"]\nscored_regions = "-"\n'
    countries = git.table(ENTRIES, "data/countries.csv").rename(columns={"iso_alpha3": "region"})
    russia = git.table(ENTRIES, "data/russia_regions.csv").rename(columns={"iso_code": "region"})
    russia = russia.assign(name=russia["name_with_type"], parent="RUS", ccse_name=russia["csse_province_state"])
    russia["urban_pop_rate"] = (russia["population_urban"] / russia["population"]).round(3)
    regions, key = pd.concat([countries, russia]), ["region", "date"]
    yield "regions.csv", regions[["region", "name", "population", "density", "median_age", "urban_pop_rate", "parent"]]

    def counts(world: Source, russian: Source) -> pd.DataFrame:
        wide = {name: git.table(russian, f"data/time_series/{name}_ru.csv") for name in ("confirmed", "deaths")}
        parts = pd.DataFrame({name: by_date(table, ["Province_State"]) for name, table in wide.items()})
        whole = totals(git, world, "global", ["Country_Region"]).rename(columns={"cases": "confirmed"})
        rows = pd.concat([whole, parts]).rename_axis(["ccse_name", "date"]).reset_index()
        return regions[["region", "ccse_name"]].merge(rows)[["date", "region", "confirmed", "deaths"]]

    yield "train.csv", counts(WORLD_AT_ORIGIN, RUSSIA_AT_ORIGIN).sort_values(key)
    cells = regions[["region"]].merge(pd.Series(pd.date_range("2020-04-27", "2020-05-03"), name="date"), how="cross")
    cells = cells[["date", "region"]].sort_values(key)
    yield "sample_submission.csv", cells.assign(prediction_confirmed=0, prediction_deaths=0)
    last_days = git.table(ENTRIES, "time.csv", parse_dates=["date"]).rename(columns={"name2": "region"})
    truth = pd.concat([counts(WORLD_LATER, RUSSIA_LATER), last_days]).drop_duplicates(key)
    yield "truth.csv", cells.merge(truth[[*key, "confirmed"]])

    for path, entry in git.tables(ENTRIES, "submission/.*csv", parse_dates=["date"]):
        entry = entry.filter(regex="date|region|prediction")
        yield f"entries/{PurePosixPath(path).stem.strip()}.csv", cells.merge(entry)
    for path, content in git.files(ENTRIES, COVARIATES):
        yield path.replace("data/", "covariates/"), content
    isolation = git.table(RUSSIA_LATER, "data/mobility-yandex.csv")
    yield "covariates/self-isolation.csv", isolation.rename(columns={"country": "region"})


RECIPES: dict[str, Recipe] = {
    "kaggle-week-2": Kaggle(2, WEEKS_2_AND_3, "wk2", jhu("2666c91045d23636ec66972b1f32a0a7f07d06f2"), "2020-04-02"),
    "kaggle-week-3": Kaggle(3, WEEKS_2_AND_3, "wk3", jhu("9fbca1dc80e6b3cca7f2bf08eefeb7759664222a"), "2020-04-09"),
    "kaggle-week-4": Kaggle(
        4,
        WEEK_4,
        "covid19-global-forecasting-dataset.zip",
        jhu("f51f51bfdc05197ed8f755b3b25f41e67fbce640"),
        "2020-04-16",
    ),
    "sberbank-2020": sberbank,
}
