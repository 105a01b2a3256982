"""Daily data: a trend, blended with the path of a leading target, and a share of a booster's correction."""

import numpy as np

from features.windows import Array
from pipeline.models.ensemble.daily.correction import corrections
from pipeline.models.ensemble.daily.outset import Outbreak
from pipeline.models.ensemble.material import Material, Paths

BOOSTER_SHARE = 0.4


def forecast(material: Material) -> Paths:
    outbreak = Outbreak.of(material.signals, material.without)
    now = outbreak.outset(len(material.signals.dates), material.horizon)
    members = {name: path[:, : material.horizon] for name, path in now.members.items()}
    increase = now.increase[:, : material.horizon]
    correction = np.zeros_like(increase) if "booster" in material.without else corrections(outbreak, now, material)

    def corrected(share: float) -> Array:
        # Where next to nothing is expected, there is nothing to correct.
        totals = np.expm1(np.log1p(increase) + share * correction * np.minimum(increase, 1))
        return np.diff(np.maximum.accumulate(np.maximum(totals, 0), axis=1), axis=1, prepend=0)

    return corrected(BOOSTER_SHARE), members | {"booster": corrected(1)}
