"""Sets our equilibrium rates and alarms beside Smith's, and scores the alarms over all US states.

python benchmarks/surges.py DATA
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.ndimage import find_objects, label
from scipy.stats import entropy

from pipeline import load_panel
from pipeline.data.panel import Panel
from pipeline.forecasting.surges import watch
from pipeline.models.diem.curve import RATES, Trace, fit_curve, traces_of
from pipeline.models.diem.monitor import Watch

MID_2020 = "2020-07-06"
PLACES = {"us": ["New York"], "world": ["Italy", "Germany", "United Kingdom", "Sweden"]}
SURGE_FACTOR, SURGE_DAYS = 1.5, 28
EARLY_DAYS = 14


def forty_bin_rate(trace: Trace) -> float:
    """Smith's own estimator: Shannon's entropy of one histogram."""
    return RATES[np.argmin([entropy(np.histogram(trace.logs - rate * trace.days, 40)[0]) for rate in RATES])]


def rates(panel: Panel, regions: list[str]) -> pd.DataFrame:
    traces = dict(zip(panel.regions, traces_of(panel.signals("cases").new, 1), strict=True))
    both = {name: (fit_curve(traces[name]).rate, forty_bin_rate(traces[name].fitted_part())) for name in regions}
    return pd.DataFrame(both, ["ours", "40 bins"]).T


def rises(one: Watch) -> list[tuple[float, float]]:
    """With hindsight and no model: the trough and peak of each stretch in which counts rose by half in four weeks."""
    part = one.trace.fitted_part()
    logs = np.log(pd.Series(part.counts + 1).rolling(15, center=True, min_periods=1).mean().to_numpy())
    rose = logs[SURGE_DAYS:] - logs[:-SURGE_DAYS] >= np.log(SURGE_FACTOR)
    spans = []
    for (starts,) in find_objects(label(rose)[0]):
        low = starts.start + np.argmin(logs[starts.start : starts.start + SURGE_DAYS])
        high = low + np.argmax(logs[low : starts.stop + SURGE_DAYS])
        if spans and part.days[low] <= spans[-1][1]:
            spans[-1] = (spans[-1][0], max(spans[-1][1], part.days[high]))
        else:
            spans.append((part.days[low], part.days[high]))
    return spans


def alarm_scores(watches: dict[str, Watch]) -> str:
    surges, delays, leads, outside = 0, [], [], 0
    for one in watches.values():
        spans = rises(one)
        outside += sum(not any(low - EARLY_DAYS <= day <= high for low, high in spans) for day in one.alarms)
        # The first rise is the outbreak's own start.
        for low, high in spans[1:]:
            surges += 1
            if sounded := [day for day in one.alarms if low - EARLY_DAYS <= day <= high]:
                delays.append(sounded[0] - low)
                leads.append(high - sounded[0])
    alarms = sum(len(one.alarms) for one in watches.values())
    return (
        f"{len(delays)} of {surges} surges hit; {outside} of {alarms} alarms outside any surge; "
        f"days after the trough, quartiles {np.percentile(delays, [25, 50, 75])}; "
        f"median {np.median(leads):.0f} days before the peak"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    for as_of in (MID_2020, None):
        panels = {name: load_panel(data / f"{name}-deaths-2020", as_of).on("cases") for name in PLACES}
        table = pd.concat(rates(panels[name], regions) for name, regions in PLACES.items())
        table.loc["median state"] = rates(panels["us"], list(panels["us"].regions)).median()
        print(f"\nRates a day, as of {panels['us'].origin.date()}\n{table.to_string(float_format='{:.1%}'.format)}")
    watches = watch(panels["us"], "cases")
    print("\nFlorida's alarms:", *watches["Florida"].dates(watches["Florida"].alarms).date)
    print(alarm_scores(watches))
    print(pd.Series([one.status for one in watches.values()]).value_counts().to_dict())


if __name__ == "__main__":
    main()
