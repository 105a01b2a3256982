"""Opens up `rt-mixed`: its coefficients, and each region's R, past and projected."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from pipeline.data.cadence import DAY
from pipeline.data.panel import Panel
from pipeline.forecasting.notices import region_names
from pipeline.messages import UserError, log
from pipeline.models.rt_mixed.covariates import find_roles
from pipeline.models.rt_mixed.model import Projection, project
from pipeline.models.smooth import NoFit, require_incidence
from pipeline.settings import Settings, load_settings
from pipeline.uncertainty.nowcast import revised_signals

PAST_DAYS = 28


@dataclass(frozen=True)
class ProjectedR:
    coefficients: pd.DataFrame
    """`target, term, estimate, error, lasting`: effects on log R for each unit of the term."""
    projection: pd.DataFrame
    """`region, name, target, date, basis, r, count`: a row a day, with no weekday pattern in the count."""


def projected_r(panel: Panel, targets: Sequence[str], settings: Settings, days: int) -> ProjectedR:
    if roles := find_roles(panel.known.covariates, settings.rt):
        log.info("Read as: %s. [rt.columns] sets these.", ", ".join(f"{role} {name}" for role, name in roles.items()))
    coefficients, projections, refusals = [], [], []
    for target in panel.published(targets):
        seen = panel.on(target)
        require_incidence(seen, target, "rt-mixed")
        days_ahead = (panel.origin - DAY - seen.dates[-1]).days + days
        try:
            made = project(revised_signals(seen, target), seen.series[target].spec, seen, settings, days_ahead)
        except NoFit as reason:
            refusals.append(f"rt-mixed cannot fit '{target}': {reason}.")
            continue
        coefficients.append(made.regression.table().assign(target=target))
        projections.append(_daily_rows(made, seen, target, settings))
    if not projections:
        raise UserError(" ".join(refusals))
    for refusal in refusals:
        log.warning("%s", refusal)
    terms = pd.concat(coefficients, ignore_index=True)[["target", "term", "estimate", "error", "lasting"]]
    return ProjectedR(terms, panel.known.split_groups(pd.concat(projections, ignore_index=True)))


def with_scenario(settings: Settings, changes: Sequence[str]) -> Settings:
    scenario = dict(settings.rt.scenario)
    for change in [changes] if isinstance(changes, str) else changes:
        name, equals, amount = change.rpartition("=")
        if not equals:
            raise UserError(f"--scenario: '{change}' is not a change. Write it as mobility=-20% or temperature=+3.")
        scenario[name.strip()] = amount.strip()
    return load_settings(settings, rt=settings.rt.model_dump() | {"scenario": scenario})


def _daily_rows(made: Projection, panel: Panel, target: str, settings: Settings) -> pd.DataFrame:
    shown = made.days > panel.dates[-1] - PAST_DAYS * DAY
    rows = pd.MultiIndex.from_product([panel.regions, made.days[shown]], names=["region", "date"]).to_frame(index=False)
    ahead = "scenario" if settings.rt.scenario else "forecast"
    ahead = "conditional" if settings.future_covariates == "observed" else ahead
    spec = panel.series[target].spec
    # The model splits a week's value among its days, but a level or a share holds on each of them.
    daily = made.counts if spec.adds_over_time or spec.cumulative else made.counts * panel.step
    return rows.assign(
        name=rows["region"].map(region_names(panel.known)),
        target=target,
        basis=(rows["date"] > panel.dates[-1]).map({False: "estimate", True: ahead}),
        r=made.r[:, shown].ravel().round(3),
        count=spec.restore(daily[:, shown].ravel()),
    )[["region", "name", "target", "date", "basis", "r", "count"]]
