"""The interface that every model keeps."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from features.windows import Array
from pipeline.data.panel import Panel
from pipeline.settings import Settings


@dataclass(frozen=True)
class Task:
    target: str
    horizon: int
    """Steps past the panel's last date."""
    levels: tuple[float, ...]
    threads: int = 1


@dataclass(frozen=True)
class Prediction:
    """Forecasts of `Signals.outcome`: counts a step, which the forecast step turns into the input's terms."""

    quantiles: Array
    """Regions by horizons by levels."""
    members: dict[str, Array] = field(default_factory=dict)
    """The medians of a combined model's parts."""
    fallbacks: dict[str, str] = field(default_factory=dict)
    """Regions that got the baseline, and why."""


class Model(ABC):
    name: str

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or Settings()

    @abstractmethod
    def predict(self, panel: Panel, task: Task) -> Prediction: ...

    def identity(self) -> str | None:
        """Text that is equal only for models that forecast alike. None for a user's own code, whose
        edits we cannot see, so that its results are never reused."""
        if not type(self).__module__.startswith("pipeline."):
            return None
        relevant = self.settings.model_dump_json(include={"seed", "booster", "rt", "future_covariates"})
        return f"{type(self).__name__} {relevant}"
