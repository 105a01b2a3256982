"""What the trees are trained on: real panels cut and recombined at random, simulated ones, and reporting faults."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.ndimage import convolve1d
from scipy.special import expit
from scipy.stats import poisson

from features import Signals
from features.season import YEAR
from features.windows import Array, fading_sum, interpolated, interpolation, lagged, shift
from pipeline.data.spec import TargetSpec

MOST_REGIONS, MOST_STEPS, FEWEST_STEPS = 40, 600, 12
MOST_DAILY_WEEKS = 130
SIMULATED_PERCENT, FAULTY_PERCENT = 33, 25


@dataclass(frozen=True)
class Example:
    signals: Signals
    """What a model sees, faults included."""
    truth: Array
    """The new counts without those faults."""
    panel: int
    """The position of the real panel that it was made from, or -1."""
    is_count: bool


def draw_example(panels: Sequence[Signals], shares: Array, random: Generator) -> Example:
    number, is_count = -1, True
    if _happens(SIMULATED_PERCENT, random):
        signals = _new_disease(random) if _happens(30, random) else _simulated(random)
    else:
        number = int(random.choice(len(panels), p=shares))
        signals = panels[number]
        is_count = bool((np.nan_to_num(signals.new) % 1 == 0).all())
        signals = _recombined(_window(signals, random), random)
    if signals.step == 7 and len(signals.dates) > 8 * FEWEST_STEPS and _happens(12, random):
        signals = _by_month(signals)
    if is_count and _happens(15, random):
        signals = _with_leader(signals, random)
    elif is_count and _happens(10, random):
        signals = _recounted(signals, random.binomial(_whole(signals.new), _between(1 / 100, 1, random)))
    if not is_count or _happens(8, random):
        rate = TargetSpec("rate", is_count=False).scaled_to(signals.new)
        signals, is_count = signals.with_counts(rate.transform(signals.new)), False
    faulty = _with_faults(signals.new, random) if _happens(FAULTY_PERCENT, random) else signals.new
    return Example(signals.with_counts(faulty.round() if is_count else faulty), signals.new, number, is_count)


def by_day(example: Example, random: Generator) -> Example:
    """Weekly counts shared among days, with a weekday pattern, lumpy reports and, in some regions, silent days."""
    weeks = np.nan_to_num(interpolated(example.truth[:, -MOST_DAILY_WEEKS:], ends=True))
    regions, days = len(weeks), 7 * weeks.shape[1]
    smooth = np.log(weeks + 1 / 2) @ interpolation(np.arange(3, days, 7), np.arange(days))
    weekday = _between(1 / 50, 1 / 2, random) * (random.normal(size=(regions, 7)) + random.normal(size=7))
    silent = (random.random((regions, 7)) < _between(1 / 100, 1 / 2, random)) & (np.arange(7) > 0)
    pattern = np.tile(np.exp(weekday) * ~(silent & _happens(30, random)), weeks.shape[1])
    lumps = random.lognormal(0, _between(1 / 50, 1, random), (regions, days))
    if _happens(10, random):  # reports that come on irregular days
        lumps *= (random.random(lumps.shape) < random.uniform(1 / 8, 3 / 4)) + 1e-9
    shares = (np.exp(smooth) * pattern * lumps).reshape(regions, -1, 7)
    counts = random.multinomial(_whole(weeks), shares / shares.sum(axis=2, keepdims=True))
    new = counts.reshape(regions, days)[:, : days - random.integers(7)].astype(float)
    dates = pd.date_range(end=example.signals.dates[-1], periods=days)[: new.shape[1]]
    return replace(example, signals=_signals(new, dates, 1), truth=new)


def panel_shares(panels: Mapping[str, Signals]) -> Array:
    """Each panel's chance to be drawn. Roots keep a large panel, or a source of many ("source/panel"), from ruling."""
    sizes = pd.Series([np.count_nonzero(signals.new > 0) for signals in panels.values()]) ** (1 / 2)
    shares = sizes / sizes.groupby([name.partition("/")[0] for name in panels]).transform("sum") ** (1 / 2)
    return (shares / shares.sum()).to_numpy()


def _window(signals: Signals, random: Generator) -> Signals:
    """Some dates around a value, and the regions that reported in them. A third are short, as in a new outbreak."""
    dates = len(signals.dates)
    length = min(round(_between(FEWEST_STEPS, 104, random)) if _happens(30, random) else MOST_STEPS, dates)
    around = random.choice(np.nonzero(signals.new > 0)[1])
    first = int(np.clip(around - random.integers(length), 0, dates - length))
    signals = signals.subset(dates=slice(first, first + length))
    return signals.subset(np.isfinite(signals.new).sum(axis=1) > 0)


def _recombined(signals: Signals, random: Generator) -> Signals:
    """Many of the regions or a few, or else their sums in groups, which are larger and smoother."""
    new = random.permutation(signals.new)
    few = round(_between(1, 8, random))
    if _happens(25, random):
        groups = np.array_split(new, min(few, len(new)))
        # A sum would jump whenever a member missed a report.
        steady = [group[np.isfinite(group).mean(axis=1) >= np.isfinite(group).mean() - 1e-9] for group in groups]
        new = np.array([group.sum(axis=0) for group in steady])
    else:
        new = new[: few if _happens(25, random) else MOST_REGIONS]
    return _signals(new, signals.dates, signals.step)


def _by_month(signals: Signals) -> Signals:
    months = pd.DataFrame(signals.new.T, signals.dates).resample("ME").mean()[1:-1]
    return _signals((months.to_numpy().T * YEAR / 12 / 7).round(), pd.DatetimeIndex(months.index), 30)


def _with_leader(signals: Signals, random: Generator) -> Signals:
    """The counts become another target, and the target a delayed, drifting and noisy share of them."""
    weights = poisson.pmf(np.arange(8), _between(1 / 10, 3, random))
    delayed = sum(weight * lagged(np.nan_to_num(signals.new), lag) for lag, weight in enumerate(weights))
    drift = _wandering(signals.new.shape, _between(1 / 50, 1 / 5, random), random)
    leader = signals.new * random.lognormal(0, _between(1 / 50, 1 / 3, random), signals.new.shape)
    target = _observed(delayed * _between(1 / 50, 1, random) * np.exp(drift), random)
    return replace(_recounted(signals, target), others={"leader": leader})


def _with_faults(new: Array, random: Generator) -> Array:
    """With false zeros, part weeks, typing errors, missing or ended reports, and backlogs made up next time."""
    faulty, chance = new.copy(), _between(1 / 500, 1 / 50, random)

    def struck() -> NDArray[np.bool_]:
        return random.random(new.shape) < chance

    late = struck() | (random.random(new.shape[1]) < chance)
    held_back = np.nan_to_num(new) * late * np.minimum(random.uniform(1 / 4, 3 / 2, new.shape), 1)
    faulty += np.nan_to_num(shift(held_back, 1)) * random.integers(2, size=new.shape) - held_back
    faulty *= np.where(struck(), random.choice([0, 1 / 10, 3, 10, np.nan], new.shape), 1)
    faulty[random.random(len(new)) < 2 * chance, random.integers(new.shape[1] // 2, new.shape[1]) :] = np.nan
    return faulty


def _simulated(random: Generator) -> Signals:
    """What real panels hold few of: smooth waves of large counts, leaps, and very calm series."""
    shape = round(_between(1, MOST_REGIONS, random)), round(_between(2 * FEWEST_STEPS, MOST_STEPS, random))
    logs = _epidemic(shape, random) if _happens(40, random) else _calm(shape, random) * _happens(75, random)
    leaps = random.normal(0, 1, shape) * (random.random(shape) < 1 / 500)
    size = _between(1 / 100, 20_000, random) * random.lognormal(0, random.uniform(0, 3 / 2), (shape[0], 1))
    rates = size * np.exp(logs - np.quantile(logs, 3 / 4) + leaps.cumsum(axis=1) * _happens(30, random))
    if _happens(12, random):  # counts that come in irregular batches
        rates = rates * (random.random(shape) < random.uniform(1 / 8, 3 / 4))
    return _reported(rates, random)


def _new_disease(random: Generator) -> Signals:
    """An outbreak from its first cases. Growth turns to decline as it is controlled, sooner in some regions."""
    regions, weeks = round(_between(1, MOST_REGIONS, random)), np.arange(round(_between(2 * FEWEST_STEPS, 80, random)))
    rise, fall = _between(1 / 4, 2, random), _between(1 / 15, 1 / 2, random)
    turn = _between(3, 9, random)
    controlled = expit((weeks - turn * random.lognormal(0, 1 / 4, (regions, 1))) / _between(1 / 2, 3, random))
    growth = rise - (rise + fall) * controlled + _wandering(controlled.shape, _between(1 / 100, 1 / 20, random), random)
    first = _between(1 / 10, 20, random) * random.lognormal(0, 1, (regions, 1))
    quiet = int(random.integers(30)) * _happens(30, random)
    return _reported(np.pad(first * np.exp(np.minimum(growth.cumsum(axis=1), 14)), [(0, 0), (quiet, 0)]), random)


def _reported(rates: Array, random: Generator) -> Signals:
    first = pd.Timestamp("2000-01-01") + pd.Timedelta(weeks=random.integers(52))
    return _signals(_observed(rates, random), pd.date_range(first, periods=rates.shape[1], freq="7D"), 7)


def _epidemic(shape: tuple[int, int], random: Generator) -> Array:
    """Log incidence of a SIRS model with a seasonal, wandering transmission rate, from its second year on."""
    regions, weeks = shape = shape[0], shape[1] + 52
    season = random.uniform(0, 1 / 3) * np.cos(2 * np.pi * (np.arange(weeks) * 7 / YEAR + random.random()))
    contact = np.log(random.uniform(1.1, 2)) + season + _wandering(shape, _between(1 / 100, 1 / 15, random), random)
    generations, waning = random.uniform(1 / 2, 2), _between(1 / 300, 1 / 20, random)
    infected, susceptible, logs = random.lognormal(-11, 1, regions), np.ones(regions), np.empty(shape)
    for week in range(weeks):
        force = infected * (np.exp(contact[:, week]) * susceptible) ** generations + 1e-6
        infected = susceptible * -np.expm1(-force / susceptible)
        susceptible += waning * (1 - susceptible) - infected
        logs[:, week] = np.log(infected)
    return logs[:, 52:]


def _calm(shape: tuple[int, int], random: Generator) -> Array:
    """A steady level, with or without each of a random walk, a season, a drift, good and bad years, and outbreaks."""
    years = np.arange(shape[1]) * 7 / YEAR
    walk = random.standard_t(4, shape).cumsum(axis=1) * _between(1 / 200, 1 / 5, random)
    season = random.uniform(0, 2) * np.cos(
        2 * np.pi * (years + random.random() + random.normal(0, 1 / 20, (shape[0], 1)))
    )
    by_year = random.normal(0, _between(1 / 20, 1, random), (shape[0], int(years[-1]) + 1))[:, years.astype(int)]
    parts = np.broadcast_arrays(walk, season, random.normal(0, 1 / 4) * years, by_year, _outbreaks(shape, random))
    return np.tensordot([_happens(percent, random) for percent in (35, 45, 20, 20, 25)], parts, 1)


def _outbreaks(shape: tuple[int, int], random: Generator) -> Array:
    """The log of a multiple of the usual count, which now and then grows for weeks in one region and then falls."""
    weeks = np.arange(-20, 21) / _between(2, 6, random)
    curve = np.exp(random.uniform(3, 9) * (np.exp(-(weeks**2) / 2) - 1 / 4)) * (np.abs(weeks) < 3)
    return np.log1p(convolve1d((random.random(shape) < 1 / 120) * 1.0, curve, mode="constant"))


def _wandering(shape: tuple[int, ...], size: float, random: Generator) -> Array:
    """A slow autoregression, half of it common to all regions."""
    return fading_sum(size * (random.normal(size=shape) + random.normal(size=shape[1])) / np.sqrt(2), 9 / 10)


def _observed(rates: Array, random: Generator) -> Array:
    noise = random.lognormal(0, _between(1 / 200, 1 / 2, random) * _happens(80, random), rates.shape)
    return random.poisson(np.minimum(rates * noise, 1e9)).astype(float)


def _recounted(signals: Signals, counts: Array | NDArray[np.intp]) -> Signals:
    return signals.with_counts(np.where(np.isnan(signals.new), np.nan, counts))


def _signals(new: Array, dates: pd.DatetimeIndex, step: int) -> Signals:
    return Signals(new, np.nancumsum(new, axis=1), dates, step)


def _whole(new: Array) -> NDArray[np.intp]:
    return np.nan_to_num(new).astype(int)


def _between(low: float, high: float, random: Generator) -> float:
    """Even on a log scale."""
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def _happens(percent: float, random: Generator) -> bool:
    return random.random() < percent / 100
