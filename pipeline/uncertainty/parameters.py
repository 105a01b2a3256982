"""The fitted constants, the same for all data. `benchmarks/refit.py` and `peaks.py` fit them again."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Parameters:
    # Powers of the measured error factors.
    history: float = 0.47
    recent: float = 0.39

    # The observation model.
    dispersion: float = 1.32
    dispersion_power: float = 0.61
    noise_power: float = 1.72
    """Of the error factor, in the dispersion."""
    noise_tail: float = 0.03
    mean_over_median: float = 0.33
    """In dispersions."""

    # The log rate's spread below and above its median, as multiples of the errors' size.
    lower: float = 0.65
    upper: float = 0.55
    far_lower: float = 0.6
    far_upper: float = 0.81
    measured: float = 1.09
    """The least multiple, where the errors of many independent regions are in hand."""
    lower_tail: float = 0.047
    upper_tail: float = 0.017

    # The logs of what multiplies those, for each unit of a predictor.
    lower_by_bias: float = 0.6
    lower_by_youth: float = 0.71
    upper_by_bias: float = -0.33
    upper_by_recent: float = 1.03
    upper_by_growth: float = 0.25
    upper_by_noise: float = 0.85
    upper_by_height: float = 0.28
    far_upper_by_height: float = 0.56

    # Further standard deviations, as shares of a predictor.
    prior: float = 0.56
    revision: float = 0.18
    fall: float = 0.37
    rise: float = 0.62
    highest_member: float = 0.44
    simple_rule: float = 0.06
    far_simple_rule: float = 0.57
    outbreak: float = 1.59
    own_outbreak: float = 1.14
    outbreak_by_count: float = -0.4
    """A power of the count in hundreds: a small outbreak has more room to grow."""

    # How far past its record a log rate can go before it is held back.
    headroom: float = 0.148
    headroom_power: float = 0.38
    """Of the horizon."""


@dataclass(frozen=True)
class PathParameters:
    """Errors at horizons g < h, d days apart, correlate as exp(-(fading log(h/g))^smoothness - (d/days)^smoothness)."""

    fading: float = 0.45
    days: float = 70
    smoothness: float = 1.25
    timing: float = 0.9
    """Far ahead, an error's correlation with a wave coming early, where the median rises or falls steeply."""


FITTED, FITTED_PATHS = Parameters(), PathParameters()
