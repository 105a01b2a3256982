"""The `[booster]` table."""

from typing import Literal

from pydantic import Field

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
