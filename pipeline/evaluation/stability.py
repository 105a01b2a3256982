"""What each feature group gains out of sample, week by week."""

from collections.abc import Sequence
from copy import copy

import numpy as np
import pandas as pd
from scipy.stats import t as student

from features import Builder
from pipeline.data.panel import Panel
from pipeline.evaluation.tuning.objective import Split, score_table, with_booster
from pipeline.evaluation.tuning.space import GROUPS
from pipeline.models.booster import Booster
from pipeline.settings import Settings

AS_GIVEN = "(as given)"
RESEEDED = "(another seed)"
STEADY_SHARE = 0.75
CONFIDENCE = 0.95


def groups_with_features(model: Booster, split: Split) -> tuple[str, ...]:
    """Leaves out, say, `covariates` when the data has none."""
    signals = Panel.as_of(split.dataset, split.asked.origin).signals(split.truth["target"].iloc[0])
    alone = {group: _variant(model, [group], []) for group in GROUPS}
    return tuple(group for group, variant in alone.items() if any(build(signals) for build in variant.builders))


def weekly_gains(model: Booster, splits: list[Split], settings: Settings) -> pd.DataFrame:
    """Groups by splits: the share of the loss that goes when the group joins all the model's others.

    The last row changes only the random seed, and so shows what luck alone gains.
    """
    used, extras = model.settings.booster.features, list(model.extra_features)
    without: dict[str, Booster] = {}
    added: dict[str, Booster] = {}
    for group in groups_with_features(model, splits[-1]):
        if group in used:
            without[group] = _variant(model, [other for other in used if other != group], extras)
        else:
            added[group] = _variant(model, [*used, group], extras)
    for place, build in enumerate(extras):
        name = getattr(build, "__name__", type(build).__name__)
        name = f"{name} {place + 1}" if name in without or name in added else name
        without[name] = _variant(model, used, extras[:place] + extras[place + 1 :])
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
    clear = len(gains) > 1 and abs(gains.mean()) > student.ppf(CONFIDENCE, len(gains) - 1) * gains.sem()
    if clear and (np.sign(gains) == np.sign(gains.mean())).mean() >= STEADY_SHARE:
        return "helps" if gains.mean() > 0 else "hurts"
    return "unsteady"


def _variant(model: Booster, groups: Sequence[str], extras: Sequence[Builder]) -> Booster:
    variant = copy(model)
    variant.settings, variant.extra_features = with_booster(model.settings, features=tuple(groups)), extras
    return variant
