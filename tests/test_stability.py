"""What should not matter to the default's median hardly does, at real origins."""

import numpy as np
import pandas as pd
import pytest

from pipeline import Ensemble, load_panel, load_settings
from pipeline.forecasting.forecast import forecast_target

ORIGINS = [
    ("influenza-germany", "2024-02-04"),
    ("influenza-germany", "2025-01-12"),
    ("chickenpox-hungary", "2014-03-01"),
    ("dengue-san-juan", "2007-09-10"),
    ("hand-foot-mouth-japan", "2024-06-16"),
]


def medians(rows, model=None, horizon=4, levels=(0.5,), **options):
    panel = load_panel(rows, kind="new", **options)
    made = forecast_target(model or Ensemble(), panel, "n", horizon, levels, 1)
    return made.values[:, :4, levels.index(0.5)]


@pytest.mark.parametrize(("board", "day"), ORIGINS)
def test_medians_of_twenty_or_more_hardly_move(shared, board, day):
    panel = load_panel(shared / "archives" / board, day)
    wide = pd.DataFrame(panel.series[panel.targets[0]].reported, panel.regions, panel.dates)
    rows = wide.rename_axis(index="region", columns="date").stack().dropna().rename("n").reset_index()
    noise = rows[["region", "date"]].assign(noise=np.random.default_rng(0).normal(size=len(rows)))
    more = rows["n"].mask(rows["date"] == rows["date"].max(), (rows["n"] * 1.02).round())
    changed = {
        "the horizon and levels": (0.01, medians(rows, horizon=11, levels=(0.1, 0.5))),
        "the seed": (0.05, medians(rows, Ensemble(load_settings(seed=7)))),
        "a column of noise": (0.15, medians(rows, covariates=noise)),
        "the oldest week": (0.15, medians(rows[rows["date"] > rows["date"].min()])),
        "2% more": (0.15, medians(rows.assign(n=more))),
    }
    usual = medians(rows)
    large = usual >= 20
    moved = {name: (np.abs(other[large] / usual[large] - 1).max(), most) for name, (most, other) in changed.items()}
    assert not {name: found for name, (found, most) in moved.items() if found >= most}
