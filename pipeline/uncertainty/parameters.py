"""The fitted constants, the same for all data. `benchmarks/refit.py` and `peaks.py` fit them again."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Parameters:
    # Powers of the measured error factors.
    history: float = 0.48
    recent: float = 0.4

    # The observation model.
    dispersion: float = 1.32
    dispersion_power: float = 0.62
    noise_power: float = 1.72
    """Of the error factor, in the dispersion."""
    noise_tail: float = 0.03
    mean_over_median: float = 0.34
    """In dispersions."""

    # The log rate's spread below and above its median, as multiples of the errors' size.
    lower: float = 0.64
    upper: float = 0.55
    far_lower: float = 0.6
    far_upper: float = 0.81
    measured: float = 1.06
    """The least multiple, where the errors of many independent regions are in hand."""
    lower_tail: float = 0.05
    upper_tail: float = 0.018

    # The logs of what multiplies those, for each unit of a predictor.
    lower_by_bias: float = 0.59
    lower_by_youth: float = 0.68
    upper_by_bias: float = -0.32
    upper_by_recent: float = 1.01
    upper_by_growth: float = 0.24
    upper_by_noise: float = 0.85
    upper_by_height: float = 0.28
    far_upper_by_height: float = 0.56

    # Further standard deviations, as shares of a predictor.
    prior: float = 0.55
    revision: float = 0.2
    fall: float = 0.36
    rise: float = 0.62
    highest_member: float = 0.44
    simple_rule: float = 0.07
    far_simple_rule: float = 0.56
    outbreak: float = 1.6
    own_outbreak: float = 1.16
    outbreak_by_count: float = -0.39
    """A power of the count in hundreds: a small outbreak has more room to grow."""

    # How far past its record a log rate can go before it is held back.
    headroom: float = 0.143
    headroom_power: float = 0.39
    """Of the horizon."""


@dataclass(frozen=True)
class PathParameters:
    """Errors at horizons g < h, d days apart, correlate as exp(-(fading log(h/g))^smoothness - (d/days)^smoothness)."""

    fading: float = 0.45
    days: float = 90
    smoothness: float = 1.4
    timing: float = 0.9
    """Far ahead, an error's correlation with a wave coming early, where the median rises or falls steeply."""


FITTED, FITTED_PATHS = Parameters(), PathParameters()
