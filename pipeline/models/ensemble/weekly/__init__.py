"""Weekly data: the trend corrected in two ways, by similar weeks and by a booster."""

import numpy as np

from pipeline.models.ensemble.material import Material, Paths
from pipeline.models.ensemble.weekly.analogue import analogue
from pipeline.models.ensemble.weekly.boosted import boosted
from pipeline.models.ensemble.weekly.course import borrowed_course, course_of
from pipeline.models.ensemble.weekly.leader import led

FULL_BOOSTER_SHARE = 0.6
WEEKS_TO_HALF_SHARE = 50


def forecast(material: Material) -> Paths:
    signals, horizon, without = material.signals, material.horizon, material.without
    own = course_of(signals.new, signals.dates, horizon, material.trainable, without)
    if "leader" not in without:
        others = signals.others.values()
        own = led(own, (course_of(other, signals.dates, 1, material.trainable, without) for other in others))
    courses = [own, *filter(None, (borrowed_course(other, own, without) for other in material.borrowed))]
    changes = {"analogue": analogue(courses), "booster": boosted(courses, material)}
    # The booster earns its share with history.
    weeks = sum(course.level.shape[1] for course in courses)
    share = FULL_BOOSTER_SHARE * weeks / (weeks + WEEKS_TO_HALF_SHARE)
    share = 0 if "booster" in without else 1 if "analogue" in without else share
    logs = {name: np.maximum(own.level[:, -1:] + change, 0) for name, change in changes.items()}
    blend = share * logs["booster"] + (1 - share) * logs["analogue"]
    return np.expm1(blend), {name: np.expm1(values) for name, values in logs.items()}
