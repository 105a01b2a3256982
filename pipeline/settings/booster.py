"""The `[booster]` table."""

from typing import Literal

from pydantic import Field

from pipeline.settings.section import Section

FeatureGroup = Literal[
    "lags", "total_ratios", "growth", "milestones", "calendar", "pooled", "leading", "static", "covariates"
]
LearnerName = Literal["lightgbm", "catboost", "adaboost"]


class BoosterSettings(Section):
    """For `lightgbm`, `catboost` and `adaboost`."""

    target: Literal["total_ratio", "increase_ratio", "mean_ratio", "fourth_root"] = "mean_ratio"
    strategy: Literal["direct", "recursive"] = "direct"
    features: tuple[FeatureGroup, ...] = (
        "lags",
        "growth",
        "milestones",
        "calendar",
        "pooled",
        "leading",
        "static",
        "covariates",
    )
    lags: int = Field(default=4, ge=1, le=60)
    milestones: tuple[int, ...] = (1, 10, 100, 1000)
    covariate_lag_days: int = Field(default=14, ge=0)
    trees: int = Field(default=100, ge=1)
    learning_rate: float = Field(default=0.1, gt=0)
    depth: int = Field(default=6, ge=1, le=16)
    min_leaf_rows: int = Field(default=40, ge=1)
    max_rows: int = Field(default=20_000, ge=1000)
