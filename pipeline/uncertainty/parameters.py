"""The fitted constants, the same for all data. `benchmarks/refit.py` fits them again."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Parameters:
    # Powers of the measured error factors.
    history: float = 0.6
    recent: float = 0.55

    # The observation model.
    dispersion: float = 1.13
    dispersion_power: float = 0.65
    noise_power: float = 1.7
    """Of the error factor, in the dispersion."""
    noise_tail: float = 0.028
    mean_over_median: float = 0.34
    """In dispersions."""

    # The log rate's spread below and above its median, as multiples of the errors' size.
    lower: float = 0.72
    upper: float = 0.47
    far_lower: float = 0.7
    far_upper: float = 0.73
    measured: float = 1.05
    """The least multiple, where the errors of many independent regions are in hand."""
    lower_tail: float = 0.039
    upper_tail: float = 0.055

    # The logs of what multiplies those, for each unit of a predictor.
    lower_by_bias: float = 0.55
    upper_by_bias: float = -0.46
    upper_by_recent: float = 0.54
    upper_by_growth: float = 0.58
    upper_by_noise: float = 0.81
    upper_by_height: float = 0.35
    far_upper_by_height: float = 0.49

    # Further standard deviations, as shares of a predictor.
    prior: float = 0.7
    revision: float = 0.19
    fall: float = 0.35
    rise: float = 0.61
    highest_member: float = 0.42
    simple_rule: float = 0.13
    far_simple_rule: float = 0.3
    outbreak: float = 1.49
    own_outbreak: float = 1.05
    outbreak_by_count: float = -0.36
    """A power of the count in hundreds: a small outbreak has more room to grow."""

    # How far past its record a log rate can go before it is held back.
    headroom: float = 0.078
    headroom_power: float = 0.7
    """Of the horizon."""


FITTED = Parameters()
