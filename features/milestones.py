"""How old a region's outbreak is."""

from dataclasses import dataclass

import numpy as np

from features.signals import Columns, Signals
from features.windows import steps_since


@dataclass(frozen=True)
class Milestones:
    """Days since the Nth case. Missing until it is reached: a countdown would leak the future."""

    cases: tuple[int, ...] = (1, 10, 100, 1000)

    def __call__(self, signals: Signals) -> Columns:
        columns: Columns = {}
        for nth in self.cases:
            first_reached = np.cumsum(signals.total >= nth, axis=1) == 1
            columns[f"days_since_{nth}"] = steps_since(first_reached & (signals.total >= nth)) * signals.step
        return columns
