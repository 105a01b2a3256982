"""The settings that models read: a table for each kind of model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import Field, ValidationInfo, field_validator

from pipeline.settings.section import Section

FeatureGroup = Literal[
    "lags",
    "total_ratios",
    "growth",
    "shape",
    "milestones",
    "calendar",
    "pooled",
    "relative",
    "leading",
    "static",
    "covariates",
]
Target = Literal["trend_ratio", "total_ratio", "increase_ratio", "mean_ratio", "fourth_root", "count"]
LearnerName = Literal["lightgbm", "catboost", "adaboost"]

DailyGroup = Literal["level", "recent", "per_head", "peers", "age", "shared"]
WeeklyGroup = Literal["recent", "level", "season", "shared"]
"""The default's own feature groups, from `features.lags` and `features.hindcast`."""
RETIRED_KEYS = ("weekly_reversion", "smoothing", "autoregression", "rules")
"""Stored configs may hold these, whose work the pretrained trees now do."""

Method = Literal["mean", "geometric", "median"]

Role = Literal[
    "distancing",
    "temperature",
    "low_temperature",
    "humidity",
    "dew_point",
    "wet_bulb",
    "positivity",
    "positives",
    "tests",
    "normals",
    "population",
    "density",
    "climate",
    "metro",
]
Term = Literal["incidence", "distancing", "weather", "density", "positivity", "other"]
Grouping = Literal["region", "climate", "metro", "week"]


class BoosterSettings(Section):
    """For `lightgbm`, `catboost` and `adaboost`."""

    target: Target = "trend_ratio"
    """The scale on which the trees learn."""
    strategy: Literal["direct", "recursive"] = "direct"
    """Forecast each step ahead at once, or each from the one before."""
    features: tuple[FeatureGroup, ...] = (
        "lags",
        "growth",
        "shape",
        "milestones",
        "calendar",
        "pooled",
        "relative",
        "static",
        "covariates",
    )
    """The feature groups. There are also total_ratios and leading."""
    lags: int = Field(default=4, ge=1, le=60)
    milestones: tuple[int, ...] = (1, 10, 100, 1000)
    """The N in the features that count days since the Nth case."""
    covariate_lag_days: int = Field(default=14, ge=0)
    """The lag on dated covariates."""
    recency: float = Field(default=1.5, ge=0, le=100)
    """How many times a training row's weight halves, from the end of the history back to its start."""
    regime_weeks: float = Field(default=6, ge=0, le=1000)
    """How long a history must be for half of what all regions did together to be learnt. With 0, all of it is."""
    trees: int = Field(default=100, ge=1)
    learning_rate: float = Field(default=0.1, gt=0)
    depth: int = Field(default=5, ge=1, le=16)
    min_leaf_rows: int = Field(default=40, ge=1)
    max_rows: int = Field(default=10_000, ge=1000)
    """Past this, training rows are drawn by weight."""


@dataclass(frozen=True)
class Search:
    """The range in which `tune` looks for a setting's value."""

    low: float
    high: float
    log: bool = False


class EnsembleSettings(Section):
    """For the default. Numbers named `daily_` apply to daily data, and `weekly_` to weekly and monthly data."""

    daily_damping: Annotated[float, Field(ge=0, le=1), Search(0.8, 0.97)] = 0.9
    """The share of growth that is left after each day."""
    daily_persistence: Annotated[float, Field(ge=0, le=2), Search(0.2, 1.2)] = 0.7
    """How much of a region's growth beyond the other regions' carries on."""
    daily_decline: Annotated[float, Field(ge=-0.1, le=0.1), Search(-0.005, 0.015)] = 0.003
    """The daily fall that growth fades to."""
    daily_delay: Annotated[float, Field(ge=1), Search(5, 30, log=True)] = 12
    """Days in which a leading target's influence falls by a factor of e."""
    daily_booster_share: Annotated[float, Field(ge=0, le=1), Search(0, 0.9)] = 0.5
    """The booster's weight in the blend. Zero switches it off."""
    daily_trees: Annotated[int, Field(ge=1), Search(40, 250, log=True)] = 100
    """How many trees the booster fits."""
    daily_leaves: Annotated[int, Field(ge=2, le=1024), Search(5, 63, log=True)] = 15
    """The most leaves in each."""

    weekly_damping: Annotated[float, Field(ge=0, le=1), Search(0.5, 0.95)] = 0.8
    """The share of the growth common to all regions that is left after each week."""
    weekly_regional_damping: Annotated[float, Field(ge=0, le=1), Search(0.3, 0.9)] = 0.8
    """The same for a region's growth beyond the others'."""
    weekly_analogue_noise: Annotated[float, Field(ge=0.01), Search(0.5, 16, log=True)] = 2
    """The larger it is, the more similar weeks the analogue needs before it corrects the trend."""
    weekly_booster_share: Annotated[float, Field(ge=0, le=1), Search(0, 1)] = 0.3
    """The booster's weight on smooth series. On noisy ones it is half that. Zero switches it off."""
    weekly_trees: Annotated[int, Field(ge=1), Search(8, 100, log=True)] = 15
    """How many trees the booster fits."""
    weekly_leaves: Annotated[int, Field(ge=2, le=1024), Search(5, 63, log=True)] = 7
    """The most leaves in each."""

    settling_weeks: Annotated[float, Field(ge=0), Search(7, 60, log=True)] = 14
    """How far ahead the seasonal pattern has half the weight where it is weak. A strong one takes over sooner."""

    pretrained: Path | None = None
    """A file from `weekahead pretrain`, in place of the shipped trees."""
    booster: LearnerName = "lightgbm"
    """The learner that is fitted to the data in hand."""
    features: tuple[Literal[DailyGroup, WeeklyGroup, FeatureGroup], ...] = (
        "level",
        "recent",
        "per_head",
        "peers",
        "age",
        "season",
        "shared",
        "covariates",
        "static",
    )
    """The booster's feature groups. One that is not for the data's cadence is passed over."""

    revisions: bool = True
    """Whether to correct for late reports and doubtful values."""
    leader: bool = True
    """Whether to follow a target that moves first."""
    borrowing: bool = True
    """Whether to learn from `--history` and the other targets."""
    season: bool = True
    """Whether to use the time of year and holidays."""
    parents: bool = True
    """Whether daily growth is pooled among the regions of one parent."""
    analogue: bool = True
    """Whether to learn from the errors in similar weeks."""

    @classmethod
    def search_ranges(cls, step: int) -> dict[str, Search]:
        """The numbers that apply to data with `step` days between its dates."""
        other = "weekly_" if step == 1 else "daily_"
        notes = ((name, note) for name, field in cls.model_fields.items() for note in field.metadata)
        return {name: note for name, note in notes if isinstance(note, Search) and not name.startswith(other)}

    @staticmethod
    def feature_groups(step: int) -> tuple[str, ...]:
        """The groups that can be switched on for such data."""
        return (*get_args(DailyGroup if step == 1 else WeeklyGroup), *get_args(FeatureGroup))

    @staticmethod
    def switches(step: int) -> tuple[str, ...]:
        """The parts that can be switched off for such data."""
        return ("revisions", "leader", "borrowing", "season", "parents" if step == 1 else "analogue")


class BlendSettings(Section):
    """For the model `blend`."""

    models: tuple[str, ...] = Field(default=("ensemble", "chronos"), min_length=2)
    """The models to blend."""
    method: Method = "mean"
    """How the members' values at each quantile level are combined. `geometric` is the mean of log(1 + x)."""
    weights: tuple[float, ...] = ()
    """One for each model, on any scale. Without them, all count the same."""

    @field_validator("weights")
    @classmethod
    def _one_each(cls, weights: tuple[float, ...], given: ValidationInfo) -> tuple[float, ...]:
        if weights and (fault := weights_fault(weights, len(given.data.get("models", ())), given.data.get("method"))):
            raise ValueError(fault)
        return weights


def weights_fault(weights: Sequence[float], members: int, method: str | None) -> str | None:
    if method == "median":
        return "a median takes no weights"
    if len(weights) != members:
        return f"give {members} weights, one for each thing blended, in the same order"
    if not all(0 <= weight < inf for weight in weights) or not any(weights):
        return "weights are numbers of zero or more, and not all zero"
    return None


class RtSettings(Section):
    """For `rt-mixed`."""

    generation_mean_days: float = Field(default=7.5, ge=1, le=30)
    """The mean generation interval."""
    generation_sd_days: float = Field(default=3.4, gt=0, le=30)
    window_days: int = Field(default=3, ge=1, le=28)
    """The window over which R is estimated."""
    terms: tuple[Term, ...] = ("incidence", "distancing", "weather", "density", "positivity", "other")
    """Each is used if there are covariates for it."""
    weather: Literal["wet_bulb", "separate"] = "wet_bulb"
    """Temperature and humidity as one term, or as two."""
    random_effects: tuple[Grouping, ...] = ("region", "climate", "week")
    """There is also metro."""
    columns: dict[Role, str] = {}
    """The covariate that plays a role, where its name doesn't say."""
    scenario: dict[str, str] = {}
    """By covariate, its change from the origin on: a share such as "-20%", or an amount such as "+3"."""

    @property
    def scenario_notice(self) -> str:
        changes = ", ".join(f"{name} {change}" for name, change in self.scenario.items())
        return f"rt-mixed projects a scenario, not what is expected: {changes} from the origin on."

    @field_validator("scenario")
    @classmethod
    def _signed_changes(cls, scenario: dict[str, str]) -> dict[str, str]:
        if not all(re.fullmatch(r"[+-]\d{1,9}(\.\d+)?%?", change) for change in scenario.values()):
            raise ValueError('write a change with its sign, as "-20%" or "+3"')
        return scenario


class ChronosSettings(Section):
    """For `chronos`."""

    checkpoint: str = "amazon/chronos-2"
    """A Chronos model's name on the Hugging Face Hub, or the folder of a copy."""
    related: bool = True
    """Whether a checkpoint that can use them also sees the other regions, the other targets and the covariates."""


class ModelSettings(Section):
    """All that a model may read, and so all that its forecasts depend on besides the data."""

    seed: int = Field(default=0, ge=0, lt=2**31)
    """The random seed."""
    future_covariates: Literal["held", "normals", "observed"] = "normals"
    """What covariates do past the origin. A run on the `observed` ones is never ranked or submitted."""
    ensemble: EnsembleSettings = EnsembleSettings()
    booster: BoosterSettings = BoosterSettings()
    chronos: ChronosSettings = ChronosSettings()
    rt: RtSettings = RtSettings()
    blend: BlendSettings = BlendSettings()
