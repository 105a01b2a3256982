"""Real checkpoints, downloaded on first use. They are slow to load, so their part of the models' contract is here."""

import os
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest

from pipeline import Blend, UserError, forecast, open_run, submit
from pipeline.models.chronos import Chronos

LEVELS = (0.025, 0.25, 0.5, 0.75, 0.975)


def frame(step, **regions):
    days = pd.date_range("2021-01-02", periods=max(map(len, regions.values())), freq=f"{step}D", name="date")
    table = pd.DataFrame({name: pd.Series(values) for name, values in regions.items()}).set_axis(days)
    return table.melt(var_name="region", value_name="n", ignore_index=False).dropna().reset_index()


def run(data, horizon, as_of=None, **options):
    table = forecast(data, horizon, as_of, **{"model": "chronos", "quantiles": LEVELS, "jobs": 1} | options)
    return table.pivot(index=["region", "date"], columns="quantile", values="value")


def test_a_missing_extra_is_named(outbreak, monkeypatch):
    monkeypatch.setattr("pipeline.models.chronos.find_spec", lambda name: None)
    with pytest.raises(UserError, match=r"weekahead\[chronos\]"):
        forecast(outbreak, 7, model="chronos", jobs=1)


class TestWithTheExtra:
    @pytest.fixture(autouse=True)
    def installed(self):
        if find_spec("chronos") is None:
            (pytest.fail if os.environ.get("CI") else pytest.skip)("needs the chronos extra: make chronos")

    def test_it_follows_a_season_in_regions_of_any_length(self):
        truth = 300 * np.exp(2 * np.sin(np.arange(212) / 52 * 2 * np.pi))
        seen = np.random.default_rng(0).poisson(truth[:208]).astype(float)
        late, stale = np.r_[[np.nan] * 50, seen[50:]], seen[:-2]
        made = run(frame(7, whole=seen, late=late, stale=stale), 4, kind="new")
        np.testing.assert_allclose(made[0.5].unstack(), [truth[208:]] * 3, rtol=0.15)
        assert (made[0.025].unstack() < truth[208:]).all(axis=None)
        assert (made[0.975].unstack() > truth[208:]).all(axis=None)

    def test_totals_are_ordered_blind_to_the_future_and_the_same_on_two_cores(self, monkeypatch):
        monkeypatch.setattr("pipeline.models.chronos.SERIES_AT_ONCE", 1)
        totals = np.random.default_rng(0).poisson([[100], [20]], (2, 63)).cumsum(axis=1)
        data, origin = frame(1, a=totals[0], b=totals[1]), pd.Timestamp("2021-02-27")
        made = run(data, 7, origin, kind="total")
        assert (np.diff(made, axis=1) > 0).all() and made.groupby("region").diff().min(axis=None) > 0
        np.testing.assert_allclose(made[0.5].unstack().iloc[:, -1] - totals[:, 55], [700, 140], rtol=0.1)
        rewritten = data.assign(n=data["n"].mask(data["date"] >= origin, 3))[::-1]
        pd.testing.assert_frame_equal(run(rewritten, 7, origin, kind="total", jobs=2), made, check_exact=True)

    def test_an_older_generation_works_by_its_name_alone(self):
        counts = frame(7, a=np.random.default_rng(1).poisson(200, 60), b=np.random.default_rng(2).poisson(30, 60))
        made = run(counts, 3, kind="new", chronos={"checkpoint": "amazon/chronos-bolt-tiny"})
        np.testing.assert_allclose(made[0.5].unstack(), [[200] * 3, [30] * 3], rtol=0.1)
        assert not made.equals(run(counts, 3, kind="new"))

    def test_it_reads_a_holiday_that_is_known_ahead_unless_told_not_to(self):
        random = np.random.default_rng(4)
        holiday = np.append(random.random(150) < 0.2, [0, 1, 0])
        counts = frame(7, a=random.poisson(1000 - 700 * holiday))
        options = {"covariates": counts[["date"]].assign(holiday=holiday), "known_ahead": "holiday", "kind": "new"}
        np.testing.assert_allclose(run(counts[:150], 3, **options)[0.5], [1000, 300, 1000], rtol=0.2)
        assert run(counts[:150], 3, chronos={"related": False}, **options)[0.5].min() > 800

    def test_regions_inform_each_other_unless_told_not_to(self):
        a, b = np.random.default_rng(3).poisson([[80], [500]], (2, 40))
        for related in (True, False):
            one, other = (run(frame(7, a=a, b=n), 2, kind="new", chronos={"related": related}) for n in (b, b[::-1]))
            assert np.allclose(one.loc["a"], other.loc["a"], atol=0.01) != related

    def test_series_that_it_cannot_scale_get_the_baseline_and_a_reason(self, tmp_path):
        data = frame(7, zeros=[0] * 9, new=[np.nan] * 7 + [20, 26], rare=[0] * 8 + [1])
        made, flat = run(data, 4, kind="new", run=tmp_path), run(data, 4, kind="new", model="baseline")
        pd.testing.assert_frame_equal(made.drop("rare"), flat.drop("rare"))
        assert set(open_run(tmp_path).tables["fallbacks"]["region"]) == {"zeros", "new"}
        assert made.loc["rare"].max(axis=None) < 2000

    def test_it_matches_the_entry_on_a_real_board_and_blends(self, shared):
        board = shared / "archives" / "dengue-iquitos"
        ours = submit(board, round="2008-01-13", model="chronos", jobs=1)
        theirs = pd.read_parquet(board / "entries.parquet").query("model == 'Chronos-2' and 0.04 < quantile < 0.96")
        inner = ours.merge(theirs.round({"quantile": 3}), on=["origin", "date", "quantile"])
        assert len(inner) == 4 * 19
        np.testing.assert_allclose(inner["value_x"], inner["value_y"], rtol=0.02, atol=0.05)
        mixed = submit(board, round="2008-01-13", model=Blend(["baseline", "chronos"]), jobs=1)
        flat = submit(board, round="2008-01-13", model="baseline", jobs=1)
        np.testing.assert_allclose(mixed["value"], (ours["value"] + flat["value"]) / 2, atol=0.002)

    def test_a_folder_without_the_model_is_named(self, outbreak, tmp_path):
        with pytest.raises(UserError, match="could not be loaded"):
            forecast(outbreak, 7, model=Chronos(checkpoint=tmp_path), jobs=1)
