"""The `[blend]` table: which models are blended, and how."""

from collections.abc import Sequence
from math import inf
from typing import Literal

from pydantic import Field, ValidationInfo, field_validator

from pipeline.settings.section import Section

Method = Literal["mean", "geometric", "median"]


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
