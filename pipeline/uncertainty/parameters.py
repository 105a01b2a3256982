"""The fitted constants, the same for all data. `benchmarks/refit.py` and `peaks.py` fit them again."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Parameters:
    # Powers of the measured error factors.
    history: float = 0.54
    recent: float = 0.56

    # The observation model.
    dispersion: float = 1.27
    dispersion_power: float = 0.58
    noise_power: float = 1.71
    """Of the error factor, in the dispersion."""
    noise_tail: float = 0.034
    mean_over_median: float = 0.38
    """In dispersions."""

    # The log rate's spread below and above its median, as multiples of the errors' size.
    lower: float = 0.7
    upper: float = 0.48
    far_lower: float = 0.55
    far_upper: float = 0.72
    measured: float = 1.06
    """The least multiple, where the errors of many independent regions are in hand."""
    lower_tail: float = 0.056
    upper_tail: float = 0.047

    # The logs of what multiplies those, for each unit of a predictor.
    lower_by_bias: float = 0.41
    lower_by_excess: float = -0.1
    upper_by_bias: float = -0.5
    upper_by_recent: float = 0.84
    upper_by_growth: float = 0.51
    upper_by_noise: float = 0.82
    upper_by_height: float = 0.29
    far_upper_by_height: float = 0.58

    # Further standard deviations, as shares of a predictor.
    prior: float = 0.61
    revision: float = 0.18
    fall: float = 0.36
    rise: float = 0.63
    highest_member: float = 0.43
    simple_rule: float = 0.1
    far_simple_rule: float = 0.6
    outbreak: float = 1.56
    own_outbreak: float = 1.09
    outbreak_by_count: float = -0.35
    """A power of the count in hundreds: a small outbreak has more room to grow."""

    # How far past its record a log rate can go before it is held back.
    headroom: float = 0.101
    headroom_power: float = 0.49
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
