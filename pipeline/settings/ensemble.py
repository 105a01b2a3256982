"""The `[ensemble]` table, which sets up the default."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import Field

from pipeline.settings.booster import FeatureGroup, LearnerName
from pipeline.settings.section import Section

DailyGroup = Literal["level", "recent", "per_head", "peers", "age", "shared"]
WeeklyGroup = Literal["recent", "level", "season", "shared"]
"""The default's own feature groups, from `features.lags` and `features.hindcast`."""
RETIRED_KEYS = ("weekly_reversion", "smoothing", "autoregression", "rules")
"""Stored configs may hold these, whose work the pretrained trees now do."""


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
