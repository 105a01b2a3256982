"""The vectorised features against slow, obvious versions and hand calculations."""

from typing import get_args

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from features import Design, Signals, covariates, lags, pooled, relative, windows
from features.hindcast import Hindcast
from features.matrix import history_weeks, latest_cells, regime_effect, scale_of
from pipeline import load_panel, simulate_outbreak
from pipeline.models.booster import Boosting, builders_by_group
from pipeline.models.ensemble.daily import GROUPS
from pipeline.settings.models import BoosterSettings, Target

NAN = np.nan
BUILDERS = [*builders_by_group(BoosterSettings()).values(), *GROUPS.values(), covariates.given_static]
gappy_counts = arrays(float, (3, 24), elements=st.integers(0, 500).map(float) | st.just(NAN), fill=st.nothing())


def signals_of(new, step=1, **more):
    new = np.atleast_2d(np.array(new, dtype=float))
    dates = pd.date_range("2025-12-06", periods=new.shape[1], freq=f"{step}D")
    return Signals(new, np.nancumsum(new, axis=1), dates, step, **more)


def every_cell(signals, horizon):
    return *np.indices(signals.new.shape).reshape(2, -1), np.full(signals.new.size, horizon)


def trend_of(signals):
    return Boosting(signals, [], [], BoosterSettings(), np.arange(1)).trend


def training_matrix(signals, builder, horizon, **settings):
    chosen = BoosterSettings(regime_weeks=0, **settings)
    return Boosting(signals, [], [builder], chosen, np.arange(horizon) + 1).training_matrix()


def with_everything(new):
    static = {"size": np.arange(3.0), "population": np.full(3, 1e5)}
    more = {"covariates": {"mood": new + 1}, "given_static": ("size",), "parents": np.array([0, 1, 1])}
    return signals_of(new, others={"other": new * 2}, static=static, **more)


@given(gappy_counts, st.integers(1, 30))
def test_windows_equal_pandas(values, window):
    frame = pd.DataFrame(values.T)
    assert_allclose(windows.rolling_mean(values, window), frame.rolling(window, min_periods=1).mean().T, atol=1e-9)
    assert_array_equal(windows.rolling_max(values, window), frame.rolling(window, min_periods=1).max().T)
    assert_array_equal(windows.shift(values, window - 15), frame.shift(window - 15).T)
    assert_array_equal(windows.carry_forward(values), frame.ffill().T)
    assert_allclose(windows.interpolated(values), frame.interpolate(limit_area="inside").T, atol=1e-9)


@given(gappy_counts)
def test_lags_growth_and_milestones_equal_a_loop(new):
    columns = Design.build(signals_of(new), BUILDERS).columns
    for region, counts in enumerate(new):
        level = np.log(pd.Series(counts).rolling(7, min_periods=1).mean().ffill() + 1 / 7)
        for day in range(14, len(counts)):
            reached = [then for then in range(day + 1) if np.nansum(counts[: then + 1]) >= 1000]
            expected = {
                "lag_2": np.log(counts[day - 2] + 1 / 7) - level[day],
                "growth_2w": (level[day] - level[day - 14]) / 2,
                "below_peak": level[day] - level[: day + 1].max(),
                "total_ratio_0": np.log((np.nansum(counts[: day + 1]) + 1) / (np.nansum(counts[:day]) + 1)),
                "days_since_1000": day - reached[0] if reached else NAN,
            }
            assert_allclose([columns[name][region, day] for name in expected], list(expected.values()), atol=1e-9)


@given(gappy_counts, st.integers(1, 23))
def test_no_feature_uses_a_later_date(new, days):
    whole, cut = (Design.build(with_everything(counts), BUILDERS).columns for counts in (new, new[:, :days]))
    for name, values in cut.items():
        assert_allclose(values, whole[name][:, :days], atol=1e-9, err_msg=name)


@pytest.mark.parametrize(("step", "kept"), [(1, 9), (1, 70), (4, 131), (26, 150)])
def test_no_feature_of_the_hindcast_uses_a_later_date(step, kept):
    random = np.random.default_rng(kept)
    own, other, older = random.poisson(50 * np.exp(random.normal(0, 0.2, (3, 4, 170)).cumsum(axis=2))).astype(float)
    own[random.random(own.shape) < 0.05] = NAN
    signals, history = signals_of(own, 7, others={"other": other}), (signals_of(older, 7),)
    cells = np.indices((4, kept)).reshape(2, -1)
    whole, cut = (
        Hindcast(one, history, past_steps=step).ahead(step).features(*cells)
        for one in (signals, signals.subset(dates=slice(kept)))
    )
    assert len(cut) > 80
    for name, values in cut.items():
        assert_allclose(values, whole[name], atol=1e-6, err_msg=name)


def test_a_far_step_keeps_only_its_last_date_and_that_is_the_same():
    signals, cells = (
        signals_of(np.random.default_rng(0).poisson(50, (3, 120)) * 1.0, 7),
        (np.arange(3), np.full(3, 119)),
    )
    last, whole = (Hindcast(signals, past_steps=steps).ahead(26) for steps in (6, 26))
    assert last.start.shape == (3, 1)
    np.testing.assert_equal(last.features(*cells), whole.features(*cells))


def test_a_fading_sum_equals_scipys_filter():
    values = np.random.default_rng(0).normal(size=(2, 3, 40))
    assert_allclose(windows.fading_sum(values, 0.9), lfilter([1], [1, -0.9], values))


@pytest.mark.parametrize("name", get_args(Target))
@given(new=gappy_counts, horizon=st.integers(1, 10), cumulative=st.booleans(), step=st.sampled_from([1, 7]))
def test_each_inverse_undoes_its_target(name, new, horizon, cumulative, step):
    new[:, 0] = 5
    signals = signals_of(new, step, cumulative=cumulative)
    outcome, scale = (
        signals.outcome(horizon).ravel(),
        scale_of(name, trend_of(signals), *every_cell(signals, horizon)),
    )
    assert_allclose(scale.outcome(scale.label(outcome)), outcome, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("total_ratio", np.log((95 + 60 + 1) / (95 + 1)) / 2),
        ("increase_ratio", np.log(31 / 16)),
        ("mean_ratio", np.log(31 / 16)),
        ("fourth_root", (31 / 81) ** 0.25 - 2 / 3),
    ],
)
def test_targets_by_hand(name, expected):
    signals = signals_of([80, 15, 20, 40], step=7, cumulative=True)
    scale = scale_of(name, trend_of(signals), *every_cell(signals, 2))
    assert scale.label(signals.outcome(2)[0])[1] == pytest.approx(expected)


def test_a_gap_never_becomes_zero():
    signals = signals_of([10, 20, NAN, 40], step=7)
    last = {name: np.exp(values + signals.log_level)[0, -1] - 1 for name, values in lags.Lags()(signals).items()}
    assert_allclose([last["lag_1"], last["lag_2"]], [NAN, 20])


def test_pooled_growth_counts_larger_regions_for_more():
    growth = pooled.pooled(signals_of([[4, 9], [35, 1]], step=7))["pooled_growth_1w"]
    assert growth[0, -1] == pytest.approx((3 * np.log(10 / 5) + np.log(2 / 36)) / 4)


@pytest.mark.parametrize("days", [100, 131])
def test_the_trend_and_its_features_use_no_later_date(days):
    signals = load_panel(simulate_outbreak(regions=12, days=140)).signals("deaths")
    cells = np.indices((12, days)).reshape(2, -1)
    whole, cut = trend_of(signals), trend_of(signals.subset(dates=slice(days)))
    assert_allclose(cut.path(*cells, 10), whole.path(*cells, 10), atol=1e-6)
    assert_allclose(*(pd.DataFrame(trend.features(*cells)) for trend in (cut, whole)), atol=1e-6)
    assert "leader_pull" in cut.features(*cells)


def test_the_trend_carries_growth_on_but_not_a_zigzag():
    def growth(new):
        signals = signals_of(new, step=7)
        return np.log(trend_of(signals).outcomes(*latest_cells(signals, np.array([1])))[0] / new[-1])

    assert growth(1000 * 1.3 ** np.arange(40)) > 0
    assert growth(1000 * 1.3 ** (np.arange(40) % 2)) < 0


def test_relative_growth_is_blind_to_what_all_regions_share():
    new = 1e7 * np.exp(np.outer([-0.1, 0, 0.1] * 40, np.arange(8)))
    for shared in (0, 0.4):
        columns = relative.relative(signals_of(new * np.exp(shared * np.arange(8)), step=7))
        assert_allclose(columns["excess_growth_1w"][:3, -1], [-0.1, 0, 0.1], atol=0.01)


def test_weeks_in_which_few_regions_were_active_count_for_little():
    new = np.full((4, 20), 1e6)
    new[1:, :12] = 0
    assert history_weeks(signals_of(new, step=7)) == pytest.approx(12 / 4 + 8, rel=1e-3)


def test_a_shared_error_is_discounted_only_if_it_drifts_and_the_history_is_short():
    rows = pd.DataFrame({"date": np.tile(np.arange(10), 3), "horizon": 1, "weight": 1.0})
    drifting = np.tile(np.linspace(1, 0, 10), 3)
    assert_allclose(regime_effect(drifting, rows, 1, scarcity=1), drifting / 2)
    assert_allclose(regime_effect(drifting, rows, 1, scarcity=0.02), 0, atol=1e-3)
    assert_allclose(regime_effect(np.ones(30), rows, 1, scarcity=1), 0, atol=1e-9)


def test_rows_drawn_by_weight_keep_the_weighted_mean():
    new = np.random.default_rng(2).poisson(np.exp(3 + np.sin(np.arange(120) / 25) * 3), (60, 120))
    signals = signals_of(new, step=7)
    whole, drawn = (training_matrix(signals, lags.growth, 1, recency=3, max_rows=rows) for rows in (10**6, 2000))
    assert len(drawn) == pytest.approx(2000, rel=0.1)
    means = [np.average(matrix["level"], weights=matrix["weight"]) for matrix in (whole, drawn)]
    assert means[1] == pytest.approx(means[0], rel=0.05)


def test_a_covariate_is_lagged_by_days_on_any_grid():
    signals = signals_of([1, 1, 1, 1], step=7, covariates={"mobility": np.array([[9.0, 8, 7, 6]])})
    assert_array_equal(covariates.LaggedCovariates(14)(signals)["mobility_14d_ago"], [[NAN, NAN, 9, 8]])


def test_training_labels_end_within_the_data_and_on_trainable_cells():
    trainable = np.array([[True] * 4 + [False], [False] * 5])
    signals = signals_of([[0, 1, 3, 7, 15], [1, 1, 1, 1, 1]], step=7, trainable=trainable)
    assert_array_equal(signals.training.new, [[0, 1, 3, 7]])
    matrix = training_matrix(signals, lags.Lags(1), 1, target="mean_ratio")
    assert list(matrix.index) == [(0, signals.dates[1]), (0, signals.dates[2])]
    assert_allclose(np.exp(matrix["label"]), [2, 2])


@given(gappy_counts)
def test_recursion_builds_the_features_that_training_would(new):
    new[:, -1] = 7
    own_past = BUILDERS[:6]
    stepped, whole = signals_of(new[:, :-1]).extended(new[:, -1]), signals_of(new)
    cells = latest_cells(whole, np.array([1]))
    pd.testing.assert_frame_equal(*(Design.build(one, own_past).rows(*cells) for one in (stepped, whole)))
