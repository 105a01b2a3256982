"""Bends the trend toward what the other targets have just done, as far as that has foretold it before."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from pipeline.models.ensemble.weekly.course import Course
from pipeline.models.ensemble.weekly.ridge import ridge_slopes
from pipeline.models.ensemble.weekly.smoothing import fading_mean

MEMORIES = (0.3, 0.7)
"""A target's lead is measured against its last week or two, and against its last month."""
LARGEST_LEAD = 1.0
RIDGE = 1


def led(own: Course, others: Iterable[Course]) -> Course:
    """`others` are on the same regions and weeks."""
    leads = []
    for other in others:
        both = (own.seen & other.seen).astype(float)
        gap = other.level - own.level
        for memory in MEMORIES:
            usual = fading_mean(gap * both, memory) / (fading_mean(both, memory) + 1e-9)
            leads.append(np.clip(gap - usual, -LARGEST_LEAD, LARGEST_LEAD) * both * other.weight)
    if not leads:
        return own
    features = np.stack(leads, axis=2)
    slopes = ridge_slopes([(features, own.outcome - own.trend, own.weight[..., None])], own.step_scale, RIDGE)
    # A target that seems to push this one the other way is following it, not leading it.
    leading = slopes.reshape(-1, len(MEMORIES), slopes.shape[1]).sum(axis=1) > 0
    slopes = slopes * np.repeat(leading, len(MEMORIES), axis=0)
    return replace(own, trend=own.trend + features @ slopes)
