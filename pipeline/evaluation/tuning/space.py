"""What a search may change: the learner, its settings, the target and the feature groups."""

import warnings
from dataclasses import dataclass
from typing import Any, get_args

from features import TARGETS
from pipeline.evaluation.tuning.objective import with_booster
from pipeline.settings import Settings
from pipeline.settings.models import FeatureGroup

with warnings.catch_warnings():
    # In a notebook, Optuna asks for a progress widget that is never shown here.
    warnings.filterwarnings("ignore", "IProgress not found")
    from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

LEARNERS = ("lightgbm", "catboost", "adaboost")
GROUPS = get_args(FeatureGroup)
RANGES: dict[str, IntDistribution | FloatDistribution] = {
    "trees": IntDistribution(30, 300, log=True),
    "learning_rate": FloatDistribution(0.02, 0.3, log=True),
    "depth": IntDistribution(3, 8),
    "min_leaf_rows": IntDistribution(5, 200, log=True),
    "lags": IntDistribution(2, 8),
}

TREE_COSTS = {"lightgbm": 1, "catboost": 2, "adaboost": 6}

Parameters = dict[str, Any]


def cost_of(parameters: Parameters) -> float:
    """Roughly how long a trial takes, in no unit."""
    return TREE_COSTS[parameters["model"]] * parameters["trees"] * parameters["depth"]


@dataclass(frozen=True)
class Space:
    start: Settings
    learners: tuple[str, ...]
    groups: tuple[str, ...]
    """The groups that give any feature on this data. The others stay as they are in `start`."""

    @property
    def distributions(self) -> dict[str, BaseDistribution]:
        choices: dict[str, tuple[Any, ...]] = {
            "model": self.learners,
            "target": tuple(TARGETS),
            "strategy": ("direct", "recursive"),
            **{f"use_{group}": (True, False) for group in self.groups},
        }
        ranges = {name: _reaching(span, getattr(self.start.booster, name)) for name, span in RANGES.items()}
        return {name: CategoricalDistribution(values) for name, values in choices.items()} | ranges

    def untuned(self, learner: str) -> Parameters:
        booster = self.start.booster
        used = {f"use_{group}": group in booster.features for group in self.groups}
        return {"model": learner, **booster.model_dump(include={"target", "strategy", *RANGES}), **used}

    def settings(self, parameters: Parameters) -> Settings:
        kept = self.start.booster.features
        in_order = dict.fromkeys([*kept, *GROUPS])  # a booster's random choices follow the order of its columns
        features = tuple(group for group in in_order if parameters.get(f"use_{group}", group in kept))
        changes = {name: parameters[name] for name in ("target", "strategy", *RANGES)}
        return with_booster(self.start, features=features, **changes).model_copy(
            update={"model": [parameters["model"]]}
        )

    def described(self, parameters: Parameters) -> str:
        """The learner, and what differs from the starting settings."""
        learner, changes = parameters["model"], []
        for name, before in self.untuned(learner).items():
            if (value := parameters[name]) == before:
                continue
            if name.startswith("use_"):
                changes.append(f"{'with' if value else 'without'} {name.removeprefix('use_')}")
            else:
                changes.append(f"{name} = {value:.3g}" if isinstance(value, float) else f"{name} = {value}")
        return f"{learner}, {', '.join(changes) or 'untuned'}"


def _reaching(span: IntDistribution | FloatDistribution, value: Any) -> BaseDistribution:
    """Widened to hold the user's own value."""
    bounds: list[Any] = [span.low, span.high, value]
    return type(span)(min(bounds), max(bounds), log=span.log)
