"""Runs that the report's tests share."""

import copy

import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline.models import Model, Prediction
from pipeline.storage.runs import Run

SATURDAYS = pd.date_range("2024-10-05", periods=14, freq="7D")
NAMES = {
    "01": "Île-de-France",
    "02": "</script><script>document.title='run'</script>",
    "03": "=1+1",
    "04": '"><img src=x onerror=alert(1)> $x^$ {{ 7*7 }}',
}


class Climb(Model):
    """Adds 8 a week to the last value. Each quantile lies 100 * (level - 0.5) from that."""

    name = "climb <b>"

    def predict(self, panel, task):
        median = panel.latest(task.target)[:, None] + 8 * np.arange(1, task.horizon + 1)
        return Prediction(median[..., None] + 100 * (np.array(task.levels) - 0.5))


class Compound(Model):
    """Carries on the last step's growth, or a growth that is given, to within 10%."""

    name = "compound"

    def __init__(self, growth=None):
        super().__init__()
        self.growth = growth

    def predict(self, panel, task):
        before, last = pd.DataFrame(panel.series[task.target].reported).ffill(axis=1).to_numpy()[:, -2:].T[..., None]
        growth = self.growth or (last + 1) / (before + 1)
        median = (last * growth ** np.arange(1, task.horizon + 1)) / panel.series[task.target].unit
        return Prediction(median[..., None] * (0.9 + 0.2 * np.array(task.levels)))


def count(region, week):
    """Region 04 stands still, and the others rise by 10 a week."""
    return 1000 * int(region) + (0 if region == "04" else 10 * week)


@pytest.fixture(scope="session")
def contest(tmp_path_factory):
    """Three rounds of two weeks. Each week's count is first published 5 too low, and right a week later."""
    folder = tmp_path_factory.mktemp("contest")
    releases = [
        (region, SATURDAYS[week], SATURDAYS[week] + pd.Timedelta(days=delay), count(region, week) - short)
        for region in NAMES
        for week in range(14)
        for delay, short in ((2, 5), (9, 0))
    ]
    truth = pd.DataFrame(
        [
            (SATURDAYS[last] + pd.Timedelta(days=2), region, "new", SATURDAYS[week], count(region, week))
            for region in NAMES
            for last in (9, 10, 11)
            for week in (last + 1, last + 2)
        ],
        columns=["origin", "region", "target", "date", "value"],
    )
    # The best team skips a quarter of the cells: those of region 02.
    entries = [
        truth[truth["region"] != "02"].assign(model="<i>sharp</i>", value=truth["value"] + 1),
        truth.assign(model="blunt", value=truth["value"] + 50),
    ]
    tables = {
        "observations": pd.DataFrame(releases, columns=["region", "date", "as_of", "new"]),
        "truth": truth,
        "entries": pd.concat(entries),
        "regions": pd.DataFrame({"region": NAMES.keys(), "name": NAMES.values()}),
    }
    for name, table in tables.items():
        table.to_parquet(folder / f"{name}.parquet", index=False)
    return folder


@pytest.fixture(scope="session")
def climb():
    return Climb()


@pytest.fixture(scope="session")
def compound():
    return Compound


@pytest.fixture(scope="session")
def seasons():
    """Five years of months. Each September peaks at 20 times a region's size, but Flood's last year is five times that.

    Gone stops ten months early, and Nil has had no case for a year.
    """
    dates = pd.date_range("2020-01-31", "2024-12-31", freq="ME")
    wave = np.tile([2, 1, 1, 1, 2, 5, 10, 16, 20, 15, 9, 5], 5).astype(float)
    last_year = dates.year == 2024
    values = {
        "Calm": 1000 * wave,
        "Flood": 20 * wave * np.where(last_year, 5, 1),
        "Gone": np.where(dates < "2024-03", 400 * wave, np.nan),
        "Nil": np.where(last_year, 0, wave // 10),
    }
    wide = pd.DataFrame(values, dates).rename_axis(index="date", columns="region")
    return wide.stack().dropna().reset_index(name="count_of_cases")


@pytest.fixture(scope="session")
def monthly(seasons, tmp_path_factory):
    """The run, report and workbook `f.xlsx` of a forecast that halves each month."""
    folder = tmp_path_factory.mktemp("monthly")
    options = {"totals": True, "exceeds": "seasonal", "absent": "missing", "kind": "new", "jobs": 1}
    pipeline.forecast(seasons, 4, model=Compound(0.5), out=folder / "f.xlsx", run=folder, **options)
    return pipeline.write_report(folder).parent


@pytest.fixture(scope="session")
def replayed(contest, climb, tmp_path_factory):
    """A run folder, with its report."""
    folder = tmp_path_factory.mktemp("replay")
    pipeline.replay(contest, model=climb, out=folder, jobs=1)
    pipeline.write_report(folder)
    return folder


@pytest.fixture
def names():
    return NAMES


@pytest.fixture
def grouped(grouped_run):
    """A copy that a test may change."""
    return copy.deepcopy(grouped_run)


@pytest.fixture(scope="session")
def grouped_run(replayed):
    """A forecast of two states by age, with every table that a run can lack. All series rise by 10 a week.

    Texas's older group ends at 200 once its late reports are in, and has a threshold, members and a review.
    """
    origin, old_texans = SATURDAYS[-1] + pd.Timedelta(days=1), {"region": "048", "group": "65+", "target": "cases"}
    series = pd.DataFrame({"region": ["048", "048", "US", "US"], "group": ["0-64", "65+"] * 2, "target": "cases"})
    weeks = pd.DataFrame({"date": pd.date_range(SATURDAYS[0], periods=16, freq="7D"), "rise": range(-130, 30, 10)})
    cells = series.assign(value=[500, 200, 5000, 2000]).merge(weeks, how="cross")
    cells["value"] += cells.pop("rise")
    levels = pd.DataFrame({"quantile": [0.025, 0.25, 0.5, 0.75, 0.975], "model": "ensemble", "origin": origin})
    spread = cells.merge(levels, how="cross")
    spread["value"] += 100 * (spread["quantile"] - 0.5) + 0.1
    forecasts = spread[spread["date"] > origin]
    medians = forecasts.merge(pd.DataFrame([old_texans | {"quantile": 0.5}]))
    seen = cells[cells["date"] < origin]
    tables = {
        "forecasts": forecasts,
        "observations": seen.assign(value=seen["value"].mask(seen["date"] == SATURDAYS[-1], seen["value"] // 2)),
        "nowcast": spread[spread["date"] == SATURDAYS[-1]],
        "members": pd.concat([medians.assign(member="trend", value=300), medians.assign(member="analogue", value=140)]),
        "exceedance": medians.drop(columns=["quantile", "value"]).assign(
            limit=230.0, chance=[0.3, 0.4], chance_by=[0.3, 0.45]
        ),
        "review": pd.DataFrame([old_texans | {"reason": "members disagree", "size": 3.0}]),
        "regions": series[["region", "group"]].assign(
            name=["Texas", "Texas", "US", "US"], aliases=["TX", "TX", "", ""], is_sum=False
        ),
    }
    record = {"command": "forecast", "contest": None, "models": ["ensemble"], "targets": {"cases": {}}}
    return Run(pipeline.open_run(replayed).record | record, tables)
