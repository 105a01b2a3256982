"""The fitted constants, the same for all data. `benchmarks/refit.py` and `peaks.py` fit them again."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Parameters:
    # Powers of the measured error factors.
    history: float = 0.44
    recent: float = 0.48

    # The observation model.
    dispersion: float = 1.34
    dispersion_power: float = 0.59
    noise_power: float = 1.74
    """Of the error factor, in the dispersion."""
    noise_tail: float = 0.033
    mean_over_median: float = 0.34
    """In dispersions."""

    # The log rate's spread below and above its median, as multiples of the errors' size.
    lower: float = 0.62
    upper: float = 0.53
    far_lower: float = 0.54
    far_upper: float = 0.72
    measured: float = 1.05
    """The least multiple, where the errors of many independent regions are in hand."""
    lower_tail: float = 0.055
    upper_tail: float = 0.038

    # The logs of what multiplies those, for each unit of a predictor.
    lower_by_bias: float = 0.45
    lower_by_excess: float = 0.21
    upper_by_bias: float = -0.43
    upper_by_recent: float = 0.96
    upper_by_growth: float = 0.41
    upper_by_noise: float = 0.83
    upper_by_height: float = 0.27
    far_upper_by_height: float = 0.62

    # Further standard deviations, as shares of a predictor.
    prior: float = 0.64
    revision: float = 0.29
    fall: float = 0.33
    rise: float = 0.6
    highest_member: float = 0.44
    simple_rule: float = 0.03
    far_simple_rule: float = 0.58
    outbreak: float = 1.5
    own_outbreak: float = 1.14
    outbreak_by_count: float = -0.38
    """A power of the count in hundreds: a small outbreak has more room to grow."""

    # How far past its record a log rate can go before it is held back.
    headroom: float = 0.123
    headroom_power: float = 0.41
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
