"""Compares PolicyLab's variants of `rt-mixed` on US counties, training to the end of May 2020.

python benchmarks/policylab.py DATA period     # test on June and July
python benchmarks/policylab.py DATA regions    # the same, on 30% of counties unseen in training
python benchmarks/policylab.py DATA surging    # three surging counties, from 29 June
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from pipeline import backtest, load_panel, load_settings, open_run, project_r, residuals
from pipeline.evaluation.residuals import summary
from pipeline.models.rt_mixed.model import RtMixed

TERMS, EFFECTS = set(load_settings().rt.terms), set(load_settings().rt.random_effects)
VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "temperature and humidity apart": {"weather": "separate"},
    "no county effect": {"random_effects": EFFECTS - {"region"}},
    "no climate effect": {"random_effects": EFFECTS - {"climate"}},
    "with metro effect": {"random_effects": EFFECTS | {"metro"}},
    "no positivity": {"terms": TERMS - {"positivity"}},
    "no covariates": {"terms": {"incidence"}},
    "no week effect": {"random_effects": EFFECTS - {"week"}},
    "no incidence": {"terms": TERMS - {"incidence"}},
    "neither, as published": {"terms": TERMS - {"incidence"}, "random_effects": EFFECTS - {"week"}},
}
SURGING = {"04013": "Maricopa", "48201": "Harris", "12086": "Miami-Dade"}
LATE_JUNE = "2020-06-29"


def variant(name: str, changes: dict[str, Any], future: str = "normals") -> RtMixed:
    rt = {key: sorted(value) if isinstance(value, set) else value for key, value in changes.items()}
    model = RtMixed(load_settings(rt=rt, future_covariates=future))
    # Only medians are scored.
    model.name = name
    return model


def scored(cases: Path, covariates: list[Path], models: list[RtMixed], **options: Any) -> pd.DataFrame:
    """On real counties: JHU's file also has each state's unassigned cases."""
    with TemporaryDirectory() as folder:
        split = {"end": "2020-07-06", "train_until": "2020-05-31", "weekly": True, "quantiles": [0.5]}
        backtest(cases, 4, out=folder, metric="mae", model=models, covariates=covariates, **split, **options)
        run = open_run(folder)
    counties = pd.read_csv(covariates[0], dtype=str)["fips"]
    scores, misses = run.tables["scores"], residuals(run)
    mae = scores[scores["region"].isin(counties)].groupby("model", observed=True)["mae"].mean()
    table = summary(misses[misses["region"].isin(counties) & (misses["count"] >= 100)]).set_index("model")
    return table.drop(columns="target").assign(mae=mae, relative=mae / mae["baseline"])


def surging(cases: Path, covariates: list[Path]) -> pd.DataFrame:
    """Mean cases a day in the week before the origin, and in each of the four after it."""
    made = project_r(cases, 28, LATE_JUNE, covariates=covariates)
    print(made.coefficients.round(4).to_string(index=False, na_rep=""))
    panel = load_panel(cases)
    came = pd.DataFrame(panel.signals("confirmed").new, panel.regions, panel.dates)
    days, rows = pd.date_range(LATE_JUNE, periods=35) - pd.Timedelta(days=7), {}
    for fips, name in SURGING.items():
        ours = made.projection[made.projection["region"] == fips].set_index("date")
        for label, daily in (("came", came.loc[fips]), ("projected", ours["count"]), ("R", ours["r"])):
            rows[name, label] = daily[days].to_numpy().reshape(5, 7).mean(axis=1)
    return pd.DataFrame(rows).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("test", choices=["period", "regions", "surging"])
    given = parser.parse_args()
    cases = given.data / "jhu" / "time_series_covid19_confirmed_US.csv"
    covariates = sorted((given.data / "county-covariates").iterdir())
    if given.test == "surging":
        print(surging(cases, covariates).round(2).to_string())
        return
    models = [variant(name, changes) for name, changes in VARIANTS.items()] + [variant("weather held", {}, "held")]
    hold_out = 0.3 if given.test == "regions" else None
    forecasts = scored(cases, covariates, models, hold_out=hold_out)
    revealed = [variant("default", {}, "observed")]
    conditional = scored(cases, covariates, revealed, hold_out=hold_out, future_covariates="observed")
    print(pd.concat([forecasts, conditional.drop("baseline")]).round(3).to_string())


if __name__ == "__main__":
    main()
