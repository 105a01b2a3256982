"""Tests Kramarenko's findings on Sberbank's contest, by changing one thing in his recipe at a time.

python benchmarks/kramarenko.py DATA/sberbank-2020
"""

import argparse
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

import features
from features import Builder, Columns, Signals
from features.windows import Array, shift
from pipeline.data.dataset import load_dataset
from pipeline.evaluation.backtest import plan_backtest, rolling_origins
from pipeline.evaluation.diagnostics import gain, judged
from pipeline.evaluation.splits import Split, splits_of
from pipeline.forecasting.question import Question
from pipeline.models import make_model
from pipeline.parallel import in_parallel
from pipeline.settings import load_settings

FIRST_ORIGIN, HORIZON = "2020-03-09", 7
# Until the week before this, only two Russian regions had reported a case.
FIRST_REGIONAL_ORIGIN = "2020-03-30"
COUNTRY_FACTS = ("2.12_Health_systems.csv", "WorldPopulationByAge2020.csv", "share-of-adults-who-smoke.csv")
LEARNERS = ("lightgbm", "catboost", "adaboost")
RECIPE = load_settings("kramarenko")
GROUPS = RECIPE.booster.features


class RawTotal:
    def label(self, signals: Signals, horizon: int, outcome: Array) -> Array:
        return signals.total + outcome * horizon

    def invert(self, signals: Signals, horizon: int, label: Array) -> Array:
        return (label - signals.total[:, -1:]) / horizon


def raw_lags(signals: Signals) -> Columns:
    """A raw target would have no chance from ratios alone."""
    series = {"total": signals.total, "new": signals.new}
    return {f"{name}_{lag}": shift(values, lag) for name, values in series.items() for lag in range(4)}


@dataclass(frozen=True)
class Variant:
    changes: dict[str, Any] = field(default_factory=dict)
    covariates: tuple[str, ...] = ()
    extra_features: tuple[Builder, ...] = ()


VARIANTS = {
    "recipe": Variant(),
    "no milestones": Variant({"features": ("total_ratios",)}),
    "50th and 500th": Variant({"milestones": (1, 10, 50, 100, 500, 1000)}),
    "static covariates": Variant({"features": (*GROUPS, "static", "covariates")}, COUNTRY_FACTS),
    "self-isolation": Variant({"features": (*GROUPS, "covariates")}, ("self-isolation.csv",)),
    "unlagged": Variant({"features": (*GROUPS, "covariates"), "covariate_lag_days": 0}, ("self-isolation.csv",)),
    "ratio of increases": Variant({"target": "increase_ratio", "features": (*GROUPS, "lags")}),
    "raw totals": Variant({"target": "raw_total"}, extra_features=(raw_lags,)),
    "raw increases": Variant({"target": "count"}, extra_features=(raw_lags,)),
    "direct": Variant({"strategy": "direct"}),
}
COMPARISONS = [
    ("recipe", "no milestones"),
    ("50th and 500th", "recipe"),
    ("static covariates", "recipe"),
    ("self-isolation", "recipe"),
    ("self-isolation", "unlagged"),
    ("recipe", "raw totals"),
    ("recipe", "raw increases"),
    ("ratio of increases", "recipe"),
    ("direct", "recipe"),
]


def weekly_splits(contest: Path, covariates: tuple[str, ...]) -> list[Split]:
    """The contest's own week is the last."""
    settings = load_settings(target="confirmed", covariates=[contest / "covariates" / name for name in covariates])
    counts = pd.concat(pd.read_csv(contest / name, keep_default_na=False) for name in ("train.csv", "truth.csv"))
    dataset = load_dataset(counts.drop(columns="deaths"), settings, contest / "regions.csv")
    origins = rolling_origins(dataset, HORIZON, pd.Timestamp(FIRST_ORIGIN))
    plan = plan_backtest(dataset, Question(origins[-1], HORIZON, ("confirmed",), (0.5,)), origins)
    return splits_of(replace(plan, metric="male"), settings)


def errors(job: tuple[str, str, int, Split]) -> pd.DataFrame:
    """MALE on the Russian regions and on the countries."""
    name, learner, seed, split = job
    # Here and through the module, so that each worker has them.
    features.TARGETS.update(raw_total=RawTotal())
    booster = RECIPE.booster.model_copy(update=VARIANTS[name].changes)
    model = make_model(learner, RECIPE.model_copy(update={"seed": seed, "booster": booster}))
    model.extra_features = VARIANTS[name].extra_features
    cells = split.scored_cells(model)
    places = cells["region"].str.contains("-").map({True: "regions", False: "countries"}).rename("places")
    return cells.groupby(places)["male"].mean().reset_index().assign(variant=name, learner=learner, week=split.day)


def in_words(loss: pd.Series, reference: pd.Series) -> str:
    row = judged(gain(loss, reference).to_frame("").T).iloc[0]
    return f"{row['gain']:+.0%} {row['weeks_helped']}/{len(loss)} {row['verdict']}"


def show(places: str, male: pd.DataFrame) -> None:
    """`male` is variants and learners by weeks."""
    gains = {
        f"{one} over {other}": {name: in_words(male.loc[one, name], male.loc[other, name]) for name in LEARNERS}
        for one, other in COMPARISONS
    }
    recipe = male.loc["recipe"]
    gains["adaboost over"] = {name: in_words(recipe.loc["adaboost"], recipe.loc[name]) for name in LEARNERS[:2]}
    print(f"\n{places}: mean gain, weeks won, verdict\n{pd.DataFrame(gains).T.to_string(na_rep='')}")
    print(f"\n{places}: MALE of the recipe\n{recipe.assign(mean=recipe.mean(axis=1)).round(4).to_string()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("contest", type=Path)
    parser.add_argument("--seeds", type=int, default=1, help="each week's error is the mean over this many seeds")
    parser.add_argument("--jobs", type=int)
    given = parser.parse_args()
    splits = {name: weekly_splits(given.contest, variant.covariates) for name, variant in VARIANTS.items()}
    jobs = [(*job, split) for job in product(VARIANTS, LEARNERS, range(given.seeds)) for split in splits[job[0]]]
    scores = pd.concat(in_parallel(errors, jobs, len(jobs), load_settings(jobs=given.jobs), "Forecasting"))
    scores = scores[(scores["places"] == "countries") | (scores["week"] >= FIRST_REGIONAL_ORIGIN)]
    for places, rows in scores.groupby("places"):
        show(str(places), rows.pivot_table("male", ["variant", "learner"], "week"))


if __name__ == "__main__":
    main()
