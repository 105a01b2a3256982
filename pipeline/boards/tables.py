"""Recipes for the table contests: the US COVID-19 Forecast Hub's teams in 2020, and the dengue sprint's."""

import re
from dataclasses import dataclass
from itertools import product

import pandas as pd

from pipeline.boards.git import Files, Git, Recipe, Source
from pipeline.boards.jhu import jhu, totals
from pipeline.evaluation.quantiles import CELL

WEEK = pd.Timedelta(days=7)
YEAR = 365.25
TO_SATURDAY = pd.Timedelta(days=6)
ENTRY = ["model", *CELL, "quantile", "value"]

EVALUATIONS = Source(
    "youyanggu/covid19-forecast-hub-evaluation",
    "1a429930c99a4680778b9732e040c1e40eb29f5f",
    "The US COVID-19 Forecast Hub's teams, as evaluated by Youyang Gu (MIT)",
)
POPULATIONS = Source("datasets/covid-19", "daefa2fe355b1900e0f3b2e206512d54432cab92", "JHU's populations")
JHU_HISTORY, LAST_RELEASE = jhu("6798c523633514caa2178a64116472f88f6f1a04"), pd.Timestamp("2020-10-14")
REGION_COLUMNS = {"states": "Province_State", "countries": "Country_Region", "counties": "FIPS"}
NOT_STATES = ["American Samoa", "Guam", "Northern Mariana Islands", "Puerto Rico", "Virgin Islands"]
CRUISE_SHIPS = ["Diamond Princess", "Grand Princess"]


@dataclass(frozen=True)
class Covid2020:
    places: str
    target: str
    baseline: str
    first: str
    last: str
    projections: str
    """The path of the teams' forecasts from one Monday for one Saturday."""

    def __call__(self, git: Git) -> Files:
        yield "contest.toml", f'metric = "mae"\nbaseline = "{self.baseline}"\n'
        origins = pd.date_range(self.first, self.last, freq=WEEK)
        observations = pd.concat(self._release(git, day) for day in [*origins, LAST_RELEASE])
        yield "observations.parquet", observations.sort_values(["region", "date", "as_of"])

        facts = git.table(POPULATIONS, "data/reference.csv")
        finer = {"states": ["Admin2"], "countries": ["Province_State"], "counties": []}[self.places]
        facts = self._with_regions(facts[facts[finer].isna().all(axis=1)]).rename(columns={"Population": "population"})
        regions = observations[["region"]].drop_duplicates().merge(facts[["region", "population"]], how="left")
        yield "regions.csv", regions

        weeks = [(day, day + pd.Timedelta(days=ahead)) for day in origins for ahead in (5, 12, 19, 26)]
        cells = {self.projections.format(origin=day.date(), date=date.date()): (day, date) for day, date in weeks}
        saturdays = observations[observations["date"] == observations["as_of"] - pd.Timedelta(days=2)]
        entries, truths = [], []
        for path, table in git.tables(EVALUATIONS, "|".join(map(re.escape, cells)), index_col=0, dtype={0: str}):
            origin, date = cells[path]
            table = table[table.index.isin(regions["region"])].rename_axis("region")
            # Gu's errors discount later revisions of the starting count, so they give the truth that he scored.
            truth = table[self.baseline] - table[f"error-{self.baseline}"]
            table = table.filter(regex="^(?!actual_|error-|beat_baseline-)").assign(truth=truth)
            if self.places == "counties":  # given as the increase since the last Saturday
                start = saturdays[saturdays["as_of"] == origin].set_index("region")[self.target]
                table = table.add(start.reindex(table.index), axis=0)
            rows = table.round(1).melt(var_name="model", ignore_index=False).dropna().reset_index()
            rows = rows.assign(origin=origin, date=date, target=self.target, quantile=0.5)
            entries.append(rows.loc[rows["model"] != "truth", ENTRY])
            truths.append(rows.loc[rows["model"] == "truth", [*CELL, "value"]])
        yield "entries.parquet", pd.concat(entries)
        yield "truth.parquet", pd.concat(truths)

    def _release(self, git: Git, day: pd.Timestamp) -> pd.DataFrame:
        cut_off = f"--before={day.date()}T18:00:00Z"
        commit = git.run(JHU_HISTORY, "rev-list", "-1", "--first-parent", cut_off, JHU_HISTORY.commit).decode().strip()
        scope, key = "global" if self.places == "countries" else "US", REGION_COLUMNS[self.places]
        rows = totals(git, jhu(commit), scope, [key]).reset_index().assign(as_of=day)
        rows["region"] = rows[key].map(self._with_regions(rows.drop_duplicates(key)).set_index(key)["region"])
        return rows.dropna(subset="region")[["as_of", "date", "region", "cases", "deaths"]]

    def _with_regions(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows that are this board's places, with their ids."""
        names = rows[REGION_COLUMNS[self.places]]
        if self.places == "counties":
            codes = pd.to_numeric(names, errors="coerce").dropna().astype(int)
            names = codes[codes.between(1001, 56999)].astype(str).str.zfill(5)
        elif self.places == "states":
            names = names[~names.isin(NOT_STATES + CRUISE_SHIPS)]
        return rows.assign(region=names).dropna(subset="region")


SPRINT = Source(
    "Mosqlimate-project/2nd_IMDC_sprint_results",
    "6fc8184d25a15ecf1db3d2b945c4911843b12a5d",
    "The teams of the second Infodengue-Mosqlimate Dengue Challenge",
)
DENGUE = Source("davibarreira/jbd-mosqlimate-sprint", "54e7c07da5d8edc15281d687b17b07b921dc78af", "Infodengue's counts")
SPRINT_MODELS = {
    108: "IMPA-TECH",
    133: "JBD-Chronos-Bolt",
    134: "ISI",
    135: "GHR",
    136: "Imperial-TFT",
    137: "CERI-LSTM-RF",
    138: "ZKI-TSMixer",
    139: "Cornell-PEH",
    143: "Fourier-gravidade",
    144: "Beat-it",
    145: "OKSTATE-CNNLSTM",
    150: "LNCC-ARp",
    152: "LNCC-CLiDENGO",
    154: "LNCC-SURGE",
    155: "Dengue-Oracle-M1",
    156: "Dengue-Oracle-M2",
    157: "UERJ-SARIMAX",
}
"""The organisers excluded models 131 and 141."""
LEVELS = {"pred": 0.5} | {
    f"{side}_{width}": round(0.5 + sign * width / 200, 3)
    for (side, sign), width in product((("lower", -1), ("upper", 1)), (50, 80, 90, 95))
}


@dataclass(frozen=True)
class DengueSprint:
    origins: dict[str, str]
    """By the number of the validation season, the Sunday after week 25."""

    def __call__(self, git: Git) -> Files:
        yield "contest.toml", 'metric = "wis"\nbaseline = "seasonal-baseline"\n'
        path = "predictions/preds_2nd_sprint.csv.gz"
        rows = git.table(SPRINT, path, compression="gzip", dtype={"valid_test": str}, parse_dates=["date"])
        rows = rows.assign(
            model=rows["model_id"].map(SPRINT_MODELS),
            origin=pd.to_datetime(rows["valid_test"].map(self.origins)),
            region=rows["state"].mask(rows["state"] == "ES"),
            target="new_cases",
            date=rows["date"] + TO_SATURDAY,
        ).dropna(subset=["model", *CELL])
        entries = rows.rename(columns=LEVELS).melt(["model", *CELL], list(LEVELS.values()), "quantile")

        weeks = infodengue(git)
        weeks = weeks[weeks["region"].isin(rows["region"]) & (weeks["date"] <= rows["date"].max())]
        counts = weeks.groupby(["region", "date"])["casos"].sum()
        yield "observations.csv", counts.reset_index(name="new_cases")[["date", "region", "new_cases"]]
        truth = rows[CELL].drop_duplicates().join(counts.rename("value"), on=["region", "date"], how="inner")
        yield "truth.parquet", truth
        entries = pd.concat([entries.astype({"quantile": float}), seasonal_baseline(truth[CELL], counts)])
        yield "entries.parquet", entries[ENTRY]


def infodengue(git: Git) -> pd.DataFrame:
    """Brazil's weekly dengue cases, `casos`, by `region` and `date`."""
    weeks = git.table(DENGUE, "data/3_primary/complete_dataset.parquet")
    return weeks.assign(date=pd.to_datetime(weeks["date"]) + TO_SATURDAY, region=weeks["uf"])


def seasonal_baseline(cells: pd.DataFrame, counts: pd.Series) -> pd.DataFrame:
    """For each cell, the quantiles of the weeks within a fortnight of its day of the year, in the last eight years."""
    past = cells.merge(counts.rename_axis(["region", "week"]).reset_index(name="value"))
    days = (past["date"] - past["week"]).dt.days % YEAR
    is_recent = (past["origin"] - past["week"]).dt.days.between(1, 8 * 52 * 7)
    past = past[is_recent & ((days <= 14) | (days >= YEAR - 14))]
    quantiles = past.groupby(CELL)["value"].quantile(sorted(LEVELS.values()))
    return quantiles.rename_axis([*CELL, "quantile"]).reset_index().assign(model="seasonal-baseline")


PROJECTIONS = "evaluations/{date}/projections_{origin}_{date}"
RECIPES: dict[str, Recipe] = {
    "us-deaths-2020": Covid2020("states", "deaths", "Baseline", "2020-05-04", "2020-10-12", f"{PROJECTIONS}.csv"),
    "world-deaths-2020": Covid2020(
        "countries", "deaths", "Baseline", "2020-05-04", "2020-10-05", f"global/{PROJECTIONS}.csv"
    ),
    "county-cases-2020": Covid2020(
        "counties", "cases", "COVIDhub-baseline", "2020-07-06", "2020-10-12", f"cases/{PROJECTIONS}_counties.csv"
    ),
    "dengue-sprint": DengueSprint({"1": "2022-06-26", "2": "2023-06-25"}),
    "dengue-sprint-2024": DengueSprint({"3": "2024-06-23"}),
}
