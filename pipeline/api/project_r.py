"""Opens up `rt-mixed`: its coefficients, and each region's R, past and projected."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.api.arguments import Day, Place, checked_horizon, data_or_contest, day_of, inputs_of
from pipeline.data.archive import DAY
from pipeline.data.dataset import Data
from pipeline.data.nowcast import revised_signals
from pipeline.data.panel import Panel
from pipeline.forecasting.driver import Models
from pipeline.forecasting.notices import region_names, tell_about_data
from pipeline.messages import UserError, log
from pipeline.models.rt_mixed.covariates import find_roles
from pipeline.models.rt_mixed.model import Projection, RtMixed, project
from pipeline.models.smooth import NoFit
from pipeline.settings import Config, Settings, load_settings
from pipeline.storage.writes import refuse_overwriting, spreadsheet_bytes, write_whole

PAST_DAYS = 28


@dataclass(frozen=True)
class ProjectedR:
    coefficients: pd.DataFrame
    """`target, term, estimate, error, lasting`: effects on log R for each unit of the term."""
    projection: pd.DataFrame
    """`region, name, target, date, basis, r, count`: a row a day, with no weekday pattern in the count."""


def project_r(
    data: Data,
    days: int = 28,
    as_of: Day = None,
    *,
    scenario: Sequence[str] = (),
    out: Place | None = None,
    config: Config = None,
    **options: Any,
) -> ProjectedR:
    """The last four weeks and the next `days`. A `scenario` holds changes such as `mobility=-20%`."""
    settings, days = _with_scenario(load_settings(config, **options), scenario), checked_horizon(days)
    dataset, contest = data_or_contest(data, settings)
    paths = [Path(out) / name for name in ("coefficients.csv", "projection.csv")] if out else []
    for path in paths:
        refuse_overwriting(path, inputs_of(dataset, contest, settings))
    panel, targets = Panel.as_of(dataset, day_of(as_of, "--as-of")), dataset.targets(settings.target)
    tell_about_data(panel, targets)
    _tell_about_roles(panel, settings)
    coefficients, projections, refusals = [], [], []
    for target in panel.published(targets):
        seen = panel.on(target)
        try:
            made = _projection(seen, target, settings, (panel.origin - DAY - seen.dates[-1]).days + days)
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
    result = ProjectedR(terms, pd.concat(projections, ignore_index=True))
    if paths:
        write_whole(dict(zip(paths, map(spreadsheet_bytes, (terms, result.projection)), strict=True)))
        log.info("Wrote %s and %s", *paths)
    return result


def tell_about_coefficients(panel: Panel, targets: Sequence[str], lineup: Models) -> None:
    """If `rt-mixed` is among the models, says what it learnt."""
    for model in (model for model in lineup.models.values() if isinstance(model, RtMixed)):
        _tell_about_roles(panel, model.settings)
        for target in panel.published(targets):
            try:
                table = _projection(panel.on(target), target, model.settings, 1).regression.table()
            except NoFit:
                continue
            lines = table.drop(columns="lasting").to_string(index=False, float_format="%.4f", na_rep="")
            log.info("rt-mixed's coefficients for the log R of '%s':\n%s", target, lines)


def _tell_about_roles(panel: Panel, settings: Settings) -> None:
    if roles := find_roles(panel.known.covariates, settings.rt):
        log.info("Read as: %s. [rt.columns] sets these.", ", ".join(f"{role} {name}" for role, name in roles.items()))
    if settings.rt.scenario:
        log.warning("%s", settings.rt.scenario_notice)


def _with_scenario(settings: Settings, changes: Sequence[str]) -> Settings:
    scenario = dict(settings.rt.scenario)
    for change in [changes] if isinstance(changes, str) else changes:
        name, equals, amount = change.rpartition("=")
        if not equals:
            raise UserError(f"--scenario: '{change}' is not a change. Write it as mobility=-20% or temperature=+3.")
        scenario[name.strip()] = amount.strip()
    return load_settings(settings, rt=settings.rt.model_dump() | {"scenario": scenario})


def _projection(panel: Panel, target: str, settings: Settings, days: int) -> Projection:
    return project(revised_signals(panel, target), panel, settings, days)


def _daily_rows(made: Projection, panel: Panel, target: str, settings: Settings) -> pd.DataFrame:
    shown = made.days > panel.dates[-1] - PAST_DAYS * DAY
    rows = pd.MultiIndex.from_product([panel.regions, made.days[shown]], names=["region", "date"]).to_frame(index=False)
    ahead = (
        "conditional"
        if settings.future_covariates == "observed"
        else "scenario"
        if settings.rt.scenario
        else "forecast"
    )
    return rows.assign(
        name=rows["region"].map(region_names(panel.known)),
        target=target,
        basis=(rows["date"] > panel.dates[-1]).map({False: "estimate", True: ahead}),
        r=made.r[:, shown].ravel().round(3),
        count=made.counts[:, shown].ravel().round(3) * panel.series[target].unit,
    )[["region", "name", "target", "date", "basis", "r", "count"]]
