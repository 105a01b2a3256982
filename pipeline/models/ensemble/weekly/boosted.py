"""One LightGBM over all regions, steps and borrowed series, for what a cautious trend misses."""

import numpy as np

from features import Columns
from features.matrix import Positions
from features.windows import Array
from pipeline.models.ensemble.material import Material
from pipeline.models.ensemble.trees import FEWEST_ROWS, fit_and_predict
from pipeline.models.ensemble.weekly.course import Course

TREND_SHARE = 0.7
ROWS, OWN_ROWS_SHARE = 30_000, 0.4
PARAMETERS = {
    "alpha": 0.15,
    "num_iterations": 120,
    "learning_rate": 0.1,
    "num_leaves": 31,
    "lambda_l2": 10,
    "feature_fraction": 0.5,
}
BLUR = {
    "all_height": 0.3,
    "all_burden": 0.3,
    "growth": 0.05,
    "growth_before": 0.05,
    "growth_4w": 0.05,
    "from_new_year": 5,
}
"""Noise added in training to features that all regions share, which would otherwise name the week outright."""


def boosted(courses: list[Course], material: Material) -> Array:
    """The change in log level, regions by steps. The first course is the one to forecast."""
    own, random = courses[0], np.random.default_rng(material.seed)
    weeks_kept = own.level.shape[1]
    covariates = {name: values[:, -weeks_kept:] for name, values in material.covariates().items()}

    def features(course: Course, regions: Positions, weeks: Positions, steps: Positions) -> Columns:
        blank = np.full(len(steps), np.nan)
        return {
            **{name: values[regions, weeks] for name, values in course.local.items()},
            **{name: values[weeks] for name, values in course.common.items()},
            **{f"covariate {n}": v[regions, weeks] if course is own else blank for n, v in covariates.items()},
            "step": steps.astype(float),
            "borrowed": np.full(len(steps), float(course is not own)),
        }

    parts = []
    for course in courses:
        share = 1 if len(courses) == 1 else OWN_ROWS_SHARE if course is own else (1 - OWN_ROWS_SHARE) / len(courses[1:])
        known = np.flatnonzero(np.isfinite(course.outcome))
        drawn = random.choice(known, min(len(known), int(ROWS * share)), replace=False)
        regions, weeks, steps = np.unravel_index(drawn, course.outcome.shape)
        columns = features(course, regions, weeks, steps)
        columns |= {name: random.normal(columns[name], blur) for name, blur in BLUR.items()}
        miss = (course.outcome - TREND_SHARE * course.trend)[regions, weeks, steps] / course.step_scale[steps]
        parts.append((np.column_stack(list(columns.values())), miss, course.weight[regions, weeks]))
    rows, labels, weights = map(np.concatenate, zip(*parts, strict=True))
    cautious = TREND_SHARE * own.trend[:, -1]
    if len(rows) < FEWEST_ROWS:
        return cautious
    regions, steps = np.indices(cautious.shape).reshape(2, -1)
    now = np.column_stack(list(features(own, regions, np.full_like(steps, -1), steps).values()))
    misses = fit_and_predict(rows, labels, weights, now, PARAMETERS | {"seed": material.seed})
    return cautious + own.step_scale * misses.reshape(cautious.shape)
