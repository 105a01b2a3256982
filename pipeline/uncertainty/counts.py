"""The observation model: given its rate, a count is negative binomial, with `dispersion` times Poisson's variance."""

import numpy as np
from scipy.special import softmax

from features.windows import Array, ewma, ratio, rolling_mean, shift

EXACT_COUNTS = 8
"""Each count below this gets its exact chance. Larger ones are close to gamma distributed."""
NOISE_MEMORY, PRIOR_STEPS = 0.85, 0.3
PATTERN_WEEKS, BEYOND_CHANCE = 8, 3
"""Weekdays differ if their variance is this many times what chance would give."""
RATE_MEMORIES = np.array([0.5, 0.75, 0.9, 0.97, 0.995])
"""The candidates for a week's weight in the recent rate, against the next week's."""
PRIOR_CASES = (0.5, 10)
"""The candidates for how far a region's rate is drawn towards that of all regions."""
LARGEST_VOTE = 3


def large_count_quantiles(rate: Array, dispersion: Array, scores: Array) -> Array:
    """At these normal scores, by Wilson and Hilferty's approximation: the cube root of a gamma is nearly normal."""
    # Past a spread of 1 the approximation turns round.
    spread = np.minimum(np.sqrt(dispersion / rate) / 3, 1)
    root = np.maximum(1 + spread * (scores - spread), 0)
    return rate * root * root * root


def small_count_cdf(rates: Array, weights: Array, dispersion: Array) -> Array:
    """Counts below `EXACT_COUNTS` by cells, where a cell's rate is one of its column of `rates`, by these `weights`.

    >>> small_count_cdf(np.array([[0.02]]), np.ones(1), np.ones(1))[:2, 0].round(4)
    array([0.9802, 0.9998])
    """
    dispersion = np.maximum(dispersion, 1 + 1e-4)
    chance, chances = np.exp(-rates * (np.log(dispersion) / (dispersion - 1))), []
    for count in range(EXACT_COUNTS):
        chances.append(weights @ chance)
        chance = chance * (rates + count * (dispersion - 1)) / (dispersion * (count + 1))
    return np.cumsum(chances, axis=0)


def stabilised(counts: Array, dispersion: Array, growth: Array) -> Array:
    """The scale on which counts of any size have unit variance, if their log rate has the deviation `growth`.

    It is a square root for small counts and a logarithm for large ones.
    """
    return 2 / growth * np.arcsinh(growth * np.sqrt(counts / dispersion + 1 / 8))


def weekday_pattern(new: Array, week: int) -> Array:
    """Each date's usual multiple of its week's mean, as far as that is beyond chance."""
    weeks = min(new.shape[1] // week - 1, PATTERN_WEEKS)
    if week == 1 or weeks < 2:
        return np.ones(new.shape)
    recent = new[:, -(weeks + 1) * week :]
    multiples = ratio(recent, shift(rolling_mean(recent, week), -(week // 2)))[:, week:].reshape(-1, weeks, week)
    seen = np.isfinite(multiples).sum(axis=1)
    factors = np.nan_to_num(ratio(np.nansum(multiples, axis=1), seen), nan=1)
    chance = ratio(np.nansum((multiples - factors[:, None]) ** 2, axis=1), seen * (seen - 1.0)).sum(axis=1)
    chance = np.maximum(chance, ratio(np.array(week**2), np.nansum(recent, axis=1)))
    trust = np.fmax(1 - (BEYOND_CHANCE * ratio(chance, ((factors - 1) ** 2).sum(axis=1))) ** 2, 0)
    return (1 + trust[:, None] * (factors - 1))[:, np.arange(-new.shape[1], 0) % week]


def dispersion_of(new: Array, week: int) -> Array:
    """Up to each date, the recent variance around the moving mean, as a multiple of Poisson's."""
    window, memory = max(week, 3), NOISE_MEMORY ** (week**-0.5)
    expected = shift(rolling_mean(new, window), -(window // 2)) * weekday_pattern(new, week)
    pearson = shift(ratio((new - expected) ** 2, expected), window // 2) * window / (window - 1)
    weights = np.nan_to_num(np.minimum(shift(expected, window // 2), 1)) * np.isfinite(pearson)
    prior = PRIOR_STEPS / np.cumsum(memory ** np.arange(new.shape[1]))
    return (ewma(np.nan_to_num(pearson) * weights, memory) + prior) / (ewma(weights, memory) + prior)


def recent_rate(weekly: Array, dispersion: Array) -> Array:
    """Each region's mean count a week, over as long a past as has best forecast the next week.

    A median of zero cannot tell one case a month from one a decade, so sparse counts take their rate from this.
    """
    seen, cases = np.isfinite(weekly), np.nan_to_num(weekly) / dispersion
    rates = []
    for memory in RATE_MEMORIES:
        weight = np.cumsum(memory ** np.arange(weekly.shape[1]))
        total, weeks = weight * ewma(cases, memory), weight * ewma(seen, memory)
        pooled = (total.sum(axis=0) + 1) / (weeks.sum(axis=0) + 0.5)
        rates += [(total + prior) / (weeks + prior / pooled) for prior in PRIOR_CASES]
    before = np.array(rates)[..., :-1]
    likelihood = (seen[:, 1:] * (cases[:, 1:] * np.log(before) - before)).sum(axis=2)
    # Regions also vote on the candidates, each with a limited say so that the largest does not decide.
    votes = np.maximum(likelihood - likelihood.max(axis=0), -LARGEST_VOTE).sum(axis=1, keepdims=True)
    return dispersion * (softmax(likelihood + votes, axis=0) * np.array(rates)[..., -1]).sum(axis=0)[:, None]
