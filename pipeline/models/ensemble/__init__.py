"""The default model: a pooled, damped trend, and learners that are trusted only with what it misses."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from features import Signals
from features.windows import Array
from pipeline.data.nowcast import revised_signals
from pipeline.data.panel import Panel
from pipeline.models.base import PointForecast, PointModel, Task
from pipeline.models.ensemble import daily, weekly
from pipeline.models.ensemble.known_effects import known_effects
from pipeline.models.ensemble.material import Material
from pipeline.settings import Settings

STEADY_WEEKS = 4
STEADY_WITHIN = 0.03
SMALLEST_PLATEAU = 100


class Ensemble(PointModel):
    name = "ensemble"
    uses = ("ensemble", "covariates", "history")

    def __init__(self, settings: Settings | None = None, without: Collection[str] = ()) -> None:
        """`without` switches parts off, to measure what each contributes."""
        super().__init__(settings)
        # Facts that merely came with the counts let a booster tell regions apart, and it then learns their luck.
        self.without = frozenset(without if self.settings.covariates else [*without, "static"])

    def identity(self) -> str | None:
        return super().identity() and f"{super().identity()} without {sorted(self.without)}"

    def point_forecast(self, panel: Panel, task: Task) -> PointForecast:
        see = Panel.signals if "revisions" in self.without else revised_signals
        signals = see(panel, task.target, task.horizon)
        past_effects, effects_ahead = np.split(known_effects(signals, task.horizon), [len(signals.dates)], axis=1)
        borrowed = list(panel.borrowed)
        if panel.step == 7:
            others = (panel.on(name) for name in panel.targets if name != task.target)
            borrowed += [other.signals(str(other.focus)) for other in others if not other.is_empty]
        material = Material(
            replace(signals, new=signals.new / past_effects),
            [] if "borrowing" in self.without else borrowed,
            panel.trainable,
            task.horizon,
            self.settings.seed,
            self.without,
        )
        path, members = (weekly if panel.step == 7 else daily).forecast(material)

        def finished(counts: Array) -> Array:
            return signals.outcomes_of(_with_plateaus_held(counts, material.signals) * effects_ahead)

        return PointForecast(finished(path), {name: finished(counts) for name, counts in members.items()})


def _with_plateaus_held(path: Array, signals: Signals) -> Array:
    """A region that has not moved for a month is not following the others, whatever they do."""
    month = signals.new[:, -STEADY_WEEKS * signals.week :]
    if month.shape[1] < STEADY_WEEKS * signals.week:
        return path
    weeks = month.reshape(len(month), STEADY_WEEKS, signals.week)
    sums = weeks.sum(axis=2)
    steady = (np.ptp(sums, axis=1) <= STEADY_WITHIN * sums.mean(axis=1)) & (signals.total[:, -1] >= SMALLEST_PLATEAU)
    return np.where(steady[:, None], weeks.mean(axis=1)[:, np.arange(path.shape[1]) % signals.week], path)
