"""The trend, plus what it missed in similar weeks. With no such weeks it is the trend alone."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import cdist

from features.windows import Array, mean_over_regions
from pipeline.models.ensemble.weekly.course import YEAR, Course
from pipeline.models.ensemble.weekly.ridge import ridge_slopes

STATE_SCALES = {"growth": 0.25, "growth_4w": 0.25, "all_height": 1.5, "all_burden": 1.5}
"""How far apart two weeks can be on each feature and still be alike."""
SEASON_DAYS, HOLIDAY_DAYS = 60, 20
WEEK_NOISE, WILD_MISS = 2, 0.4
MOST_WEEKS = 1600
REGIONAL_FEATURES = ("noise", "slope", "lead", "recent_lead")
RIDGE = 10
BORROWED_WEIGHT = 0.1


def analogue(courses: list[Course]) -> Array:
    """The change in log level, regions by steps. The first course is the one to forecast."""
    misses = [course.outcome - course.trend for course in courses]
    shared = [mean_over_regions(miss, c.weight[..., None])[0] for c, miss in zip(courses, misses, strict=True)]
    regional = [miss - mean for miss, mean in zip(misses, shared, strict=True)]
    return courses[0].trend[:, -1] + _shared_miss(courses, shared) + _regional_miss(courses, regional)


def _shared_miss(courses: list[Course], misses: list[Array]) -> Array:
    """A Gaussian process with one row a week, since all regions live through the same week."""

    def feature(name: str) -> Array:
        return np.concatenate([course.common[name] for course in courses])[:MOST_WEEKS]

    state = np.column_stack([feature(name) / scale for name, scale in STATE_SCALES.items()])
    angle = 2 * np.pi * feature("from_new_year") / YEAR
    on_circle = np.column_stack([np.sin(angle), np.cos(angle)]) * YEAR / (2 * np.pi)
    days_apart = cdist(on_circle, on_circle)
    alike = np.exp(-cdist(state, state, "sqeuclidean") / 2)
    kernel = alike * (1 + np.exp(-((days_apart / SEASON_DAYS) ** 2) / 2)) + 2 * np.exp(-days_apart / HOLIDAY_DAYS)

    miss = np.concatenate(misses)[:MOST_WEEKS]
    # An outbreak's first weeks miss wildly, and would otherwise be all that is learnt from them.
    wildness = np.nan_to_num(np.fmax.reduce(np.abs(miss) / courses[0].step_scale, axis=1)) / WILD_MISS
    noise = WEEK_NOISE * (1 + wildness**4)
    known = np.isfinite(miss).cumprod(axis=1)
    # With the best-known weeks first, each step's weeks lead the matrix and one factorisation serves all.
    order = np.argsort(-known.sum(axis=1), kind="stable")
    root, _ = cho_factor((kernel + np.diag(noise))[np.ix_(order, order)])
    to_now = kernel[order, len(misses[0]) - 1]
    return np.array(
        [
            to_now[:count] @ cho_solve((root[:count, :count], False), miss[order[:count], step]) if count else 0.0
            for step, count in enumerate(known.sum(axis=0))
        ]
    )


def _regional_miss(courses: list[Course], misses: list[Array]) -> Array:
    """A regression of a region's own miss on how it differs from the others."""
    evidence = [
        (_differences(course), miss, course.weight[..., None] * (1 if course is courses[0] else BORROWED_WEIGHT))
        for course, miss in zip(courses, misses, strict=True)
    ]
    return evidence[0][0][:, -1] @ ridge_slopes(evidence, courses[0].step_scale, RIDGE)


def _differences(course: Course) -> Array:
    features = np.stack([course.local[name] for name in REGIONAL_FEATURES], axis=2)
    return features - mean_over_regions(features, course.weight[..., None])
