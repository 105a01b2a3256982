"""The fitted constants, the same for all data. `benchmarks/refit.py` and `peaks.py` fit them again."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Parameters:
    # Powers of the measured error factors.
    history: float = 0.54
    recent: float = 0.38

    # The observation model.
    dispersion: float = 1.27
    dispersion_power: float = 0.64
    noise_power: float = 1.62
    """Of the error factor, in the dispersion."""
    noise_tail: float = 0.033
    mean_over_median: float = 0.26
    """In dispersions."""

    # The log rate's spread below and above its median, as multiples of the errors' size.
    lower: float = 0.6
    upper: float = 0.52
    far_lower: float = 0.55
    far_upper: float = 0.83
    measured: float = 1.1
    """The least multiple, where the errors of many independent regions are in hand."""
    lower_tail: float = 0.046
    upper_tail: float = 0.006

    # The logs of what multiplies those, for each unit of a predictor.
    lower_by_bias: float = 0.68
    lower_by_youth: float = 0.72
    upper_by_bias: float = -0.35
    upper_by_recent: float = 1.02
    upper_by_growth: float = 0.13
    upper_by_noise: float = 0.88
    upper_by_height: float = 0.35
    far_upper_by_height: float = 0.55

    # Further standard deviations, as shares of a predictor.
    prior: float = 0.57
    revision: float = 0.16
    fall: float = 0.37
    rise: float = 0.63
    highest_member: float = 0.51
    simple_rule: float = 0.1
    far_simple_rule: float = 0.49
    outbreak: float = 1.58
    own_outbreak: float = 1.14
    outbreak_by_count: float = -0.43
    """A power of the count in hundreds: a small outbreak has more room to grow."""

    # What differs for months, in which a few cases more often become many. It rests on one real source.
    monthly_mean_over_median: float = 0.49
    monthly_upper_by_noise: float = 0.51
    monthly_further: float = -0.59
    """The log of a multiple of `rise` and `highest_member`."""

    # How far past its record a log rate can go before it is held back.
    headroom: float = 0.159
    headroom_power: float = 0.36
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
