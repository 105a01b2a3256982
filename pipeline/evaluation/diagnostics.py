"""What a model's features do for it: each group's gain out of sample, and each feature's part in a forecast."""

from collections.abc import Sequence
from copy import copy
from typing import Any, TypeVar, get_args

import numpy as np
import pandas as pd

from features import Builder, Increasing
from features.windows import Array, ratio
from pipeline.data.names import SeriesNames
from pipeline.data.panel import Panel
from pipeline.evaluation.ranking import margin
from pipeline.evaluation.splits import Split, score_table
from pipeline.forecasting.driver import Models
from pipeline.messages import UserError, log
from pipeline.models import Model, Task
from pipeline.models.booster import Booster
from pipeline.models.ensemble import Ensemble
from pipeline.models.learners import Learner
from pipeline.settings import Settings
from pipeline.settings.models import FeatureGroup

GROUPS = get_args(FeatureGroup)
AS_GIVEN, RESEEDED = "(as given)", "(another seed)"
STEADY_SHARE = 0.75
CONFIDENCE = 0.95

AVERAGE = "(average prediction)"
LEVEL = "(last week's level)"
STARTS = (AVERAGE, LEVEL)
"""The rows that the other contributions move a forecast from."""
SAMPLED_ORDERS, FEWEST_ORDERS = 1000, 4
"""Orders of the features to sample: over all the rows explained, and for each at least."""

Featured = Ensemble | Booster
AnyFeatured = TypeVar("AnyFeatured", bound=Featured)


def featured_model(models: Models) -> Featured:
    model, *others = models.by_name.values()
    if others or not isinstance(model, Featured):
        raise UserError("--model: give one model that learns from features: ensemble, lightgbm, catboost or adaboost.")
    return model


def groups_used(model: Featured) -> tuple[str, ...]:
    return (model.settings.ensemble if isinstance(model, Ensemble) else model.settings.booster).features


def with_features(model: AnyFeatured, groups: Sequence[str], extras: Sequence[Builder]) -> AnyFeatured:
    variant, name = copy(model), "ensemble" if isinstance(model, Ensemble) else "booster"
    table = getattr(model.settings, name).model_copy(update={"features": tuple(groups)})
    variant.settings, variant.extra_features = model.settings.model_copy(update={name: table}), tuple(extras)
    return variant


def groups_with_features(model: Featured, split: Split) -> tuple[str, ...]:
    """Of the groups that every learner can take. It leaves out, say, `covariates` when the data has none."""
    target = split.truth["target"].iloc[0]
    signals = split.panel.on(target).signals(target)
    return tuple(name for name in GROUPS if any(build(signals) for build in with_features(model, [name], []).builders))


def weekly_gains(model: Featured, splits: list[Split], settings: Settings) -> pd.DataFrame:
    """Groups by splits: the share of the loss that goes when the group joins all the model's others.

    The last row changes only the random seed, and so shows what luck alone gains.
    """
    used, extras = groups_used(model), list(model.extra_features)
    own = model.settings.ensemble.feature_groups(splits[-1].dataset.step) if isinstance(model, Ensemble) else ()
    without: dict[str, Model] = {}
    added: dict[str, Model] = {}
    for group in [*(name for name in own if name not in GROUPS), *groups_with_features(model, splits[-1])]:
        if group in used:
            without[group] = with_features(model, [other for other in used if other != group], extras)
        else:
            added[group] = with_features(model, [*used, group], extras)
    for place, build in enumerate(extras):
        inner = build.build if isinstance(build, Increasing) else build
        name = getattr(inner, "__name__", type(inner).__name__)
        name = f"{name} {place + 1}" if name in without or name in added else name
        without[name] = with_features(model, used, extras[:place] + extras[place + 1 :])
    added[RESEEDED] = copy(model)
    added[RESEEDED].settings = model.settings.model_copy(update={"seed": model.settings.seed ^ 1})

    losses = score_table({AS_GIVEN: model, **without, **added}, splits, settings, "Testing feature groups")
    gains = {name: gain(losses.loc[AS_GIVEN], losses.loc[name]) for name in without}
    gains |= {name: gain(losses.loc[name], losses.loc[AS_GIVEN]) for name in added}
    return pd.DataFrame(gains).T


def gain(loss: pd.Series, reference: pd.Series) -> pd.Series:
    return (1 - loss / reference.where(reference > 0)).fillna(0)


def judged(gains: pd.DataFrame) -> pd.DataFrame:
    """`group, verdict, gain, weeks_helped` before each row's weekly gains, the largest mean gain first."""
    summary = {
        "verdict": gains.apply(_verdict, axis=1),
        "gain": gains.mean(axis=1),
        "weeks_helped": gains.gt(0).sum(axis=1),
    }
    table = pd.DataFrame(summary).join(gains).sort_values("gain", ascending=False, kind="stable")
    return table.rename_axis("group").reset_index()


def _verdict(gains: pd.Series) -> str:
    """Steady means the same sign in most weeks, and a mean that a one-sided t-test tells from zero."""
    if not gains.any():
        return "no effect"
    clear = abs(gains.mean()) > margin(gains.to_numpy(float), confidence=CONFIDENCE)
    if clear and (np.sign(gains) == np.sign(gains.mean())).mean() >= STEADY_SHARE:
        return "helps" if gains.mean() > 0 else "hurts"
    return "unsteady"


def contribution_table(
    model: Featured, panel: Panel, targets: Sequence[str], horizon: int, region: str | None
) -> pd.DataFrame:
    """For one region, or else averaged over all, with the mean size of each contribution as its `importance`."""
    ids = SeriesNames.of(panel.known).find(region or "", place="--region")
    tables = {}
    for target in panel.published(targets):
        seen = panel.on(target)
        if not (wanted := seen.regions.isin(ids)).any():
            continue
        task = Task(target, horizon + seen.steps_missed, (0.5,))
        explain: Any = _ensemble_parts if isinstance(model, Ensemble) else _booster_parts
        parts, values = (table[wanted] for table in explain(model, seen, task, wanted))
        table = pd.DataFrame({"contribution": parts.mean(), "importance": parts.abs().mean()})
        table = table.sort_values("importance", ascending=False, kind="stable").reset_index(names=["part", "feature"])
        table.insert(2, "value", table["feature"].map(values.mean()).where(table["part"] == "booster"))
        tables[target] = table.sort_values("feature", key=lambda names: names.isin(STARTS), kind="stable")
    if not tables:
        raise UserError(f"{region or 'The data'} has no values of {', '.join(targets)} by {panel.origin.date()}.")
    log.info("Contributions to %s, for %s.", _scale(model, panel, horizon), region or "all regions")
    table = pd.concat(tables, names=["target"]).reset_index("target").reset_index(drop=True)
    return table if region is None else table.drop(columns="importance")


def _scale(model: Featured, panel: Panel, horizon: int) -> str:
    if isinstance(model, Ensemble):
        return f"the log of 1 + {model.name}'s new counts {'up to' if panel.step == 1 else 'at'} step {horizon}"
    chosen = model.settings.booster
    step = f"step {horizon}" if chosen.strategy == "direct" else "the first step, on which the others build"
    return f"{model.name}'s {chosen.target} at {step}"


def _ensemble_parts(model: Ensemble, panel: Panel, task: Task, wanted: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Regions by part and feature, at the last step; and the features' values."""
    made = model.explain(panel, task)
    level = np.nan_to_num(panel.signals(task.target).level[:, -1]) * (task.horizon if made.accumulates else 1)
    parts = {("level", LEVEL): np.log1p(level)}
    parts |= {(name, f"({name})"): part[:, -1] for name, part in made.parts.items()}
    parts["trend", "(trend)"] = parts["trend", "(trend)"] - parts["level", LEVEL]
    values = pd.DataFrame(index=panel.regions)
    if made.learner is None:
        log.info("The booster of %s is off, or has too little history, so no feature counts.", task.target)
    else:
        explained, shares = made.rows.index.isin(panel.regions[wanted], "region"), np.zeros(made.rows.shape)
        training = model.training_matrix(panel, task)[made.rows.columns]
        shares[explained] = shapley_values(made.learner, made.rows[explained], training, model.settings.seed)
        for name, column in zip(made.rows, shares.T, strict=True):
            parts["booster", name] = made.effect(column)[:, -1]
        parts["booster", "(booster)"] = parts["booster", "(booster)"] - made.effect(shares.sum(axis=1))[:, -1]
        # A step may draw on several rows, and then so does a feature's value.
        weight = made.effect(np.ones(len(made.rows)))[:, -1]
        by_feature = {name: ratio(made.effect(column.to_numpy())[:, -1], weight) for name, column in made.rows.items()}
        values = pd.DataFrame(by_feature, panel.regions)
    return pd.DataFrame(parts, panel.regions), values


def _booster_parts(model: Booster, panel: Panel, task: Task, wanted: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The same, at the last step that the learner predicts."""
    boosting = model.boosting(panel, task)
    if (learner := model.fit(boosting)) is None:
        raise UserError(f"'{task.target}' has too little history to learn from, so its forecast is the baseline.")
    steps = len(boosting.horizons)
    rows = boosting.latest_rows.iloc[steps - 1 :: steps].set_axis(panel.regions)
    training, parts = boosting.training_matrix()[rows.columns], pd.DataFrame(0.0, rows.index, rows.columns)
    parts.loc[wanted] = shapley_values(learner, rows[wanted], training, model.settings.seed)
    parts[AVERAGE] = learner(rows) - parts.sum(axis=1)
    return pd.concat({"booster": parts}, axis=1), rows


def shapley_values(learner: Learner, rows: pd.DataFrame, training: pd.DataFrame, seed: int) -> Array:
    """Rows by features: what each adds to the average prediction. LightGBM and CatBoost work out their own, exactly."""
    estimator, library = learner.estimator, type(learner.estimator).__module__.partition(".")[0]
    if library == "lightgbm" and learner.options:
        return estimator.predict(learner.inputs(rows), pred_contrib=True, **learner.options)[:, :-1]
    if library == "catboost" and learner.options:
        from catboost import Pool

        return estimator.get_feature_importance(Pool(learner.inputs(rows)), "ShapValues", **learner.options)[:, :-1]
    return _sampled_shapley_values(learner, rows, training, seed)


def _sampled_shapley_values(learner: Learner, rows: pd.DataFrame, training: pd.DataFrame, seed: int) -> Array:
    """Training rows are turned into each row one feature at a time, in a random order.

    Each feature is credited with the change in the prediction as it turns.
    """
    random, orders = np.random.default_rng(seed), max(SAMPLED_ORDERS // len(rows), FEWEST_ORDERS)
    wanted = np.repeat(rows.to_numpy(float), orders, axis=0)
    current = training.to_numpy(float)[random.integers(len(training), size=len(wanted))]
    every, shares = np.arange(len(wanted)), np.zeros(wanted.shape)
    before = learner(pd.DataFrame(current, columns=rows.columns))
    for feature in random.permuted(np.tile(np.arange(rows.shape[1]), (len(wanted), 1)), axis=1).T:
        current[every, feature] = wanted[every, feature]
        after = learner(pd.DataFrame(current, columns=rows.columns))
        shares[every, feature], before = after - before, after
    return shares.reshape(len(rows), orders, -1).mean(axis=1)
