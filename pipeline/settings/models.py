"""The settings that models read, and the tables `[rt]` and `[chronos]`."""

import re
from typing import Literal

from pydantic import Field, field_validator

from pipeline.settings.blend import BlendSettings
from pipeline.settings.booster import BoosterSettings
from pipeline.settings.ensemble import EnsembleSettings
from pipeline.settings.section import Section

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
