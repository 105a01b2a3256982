import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp
from scipy.signal import lfilter
from statsmodels.tsa.arima.model import ARIMA

from pipeline import forecast, open_run
from pipeline.models import seir
from pipeline.models.arima import best_fit, fit_order

PEOPLE = 1e7


def weekly_reports(contact, share, weeks, seeded=1e-3):
    """From the differential equations, which the model under test only steps through by days."""

    def flow(day, state):
        susceptible, exposed, infectious, _ = state
        infected = contact(day) / seir.INFECTIOUS_DAYS * susceptible * infectious
        onsets = exposed / seir.LATENT_DAYS
        return [-infected, infected - onsets, onsets - infectious / seir.INFECTIOUS_DAYS, onsets]

    days = 7 * np.arange(weeks + 1)
    solved = solve_ivp(flow, (0, days[-1]), [1, seeded, seeded, 0], t_eval=days, rtol=1e-8, atol=1e-12)
    return np.diff(solved.y[3]) * PEOPLE * share


def test_seir_recovers_a_change_in_contact():
    fitted = seir.fit_epidemic(weekly_reports(lambda day: 1.5 if day < 42 else 0.8, 0.3, 12, seeded=1e-6), PEOPLE)
    r = fitted.contact * (1 + fitted.run(fitted.contact)[1]) / 2
    assert r[14:28].mean() == pytest.approx(1.5, rel=0.1)
    assert r[56:].mean() == pytest.approx(0.8, rel=0.1)


@pytest.mark.parametrize("share", [0.02, 0.2])
def test_seir_finds_the_reported_share_once_immunity_has_turned_the_wave(share):
    fitted = seir.fit_epidemic(weekly_reports(lambda day: 2.0, share, 12), PEOPLE)
    assert fitted.reported_share == pytest.approx(share, rel=0.35)


def test_seir_forecasts_the_end_of_a_wave(long_table, medians):
    truth = weekly_reports(lambda day: 2.0, 0.1, 12).round()
    table = long_table(step=7, cases=truth[None, :10]).assign(population=PEOPLE)
    made = medians(forecast(table, 2, model="seir", kind="new", jobs=1))[0]
    # Contacts are expected to rise as a wave ebbs, and here they do not, so the forecast runs high.
    assert (np.abs(np.log(made / truth[10:])) < np.log(truth[9] / truth[10:]) / 3).all()


def arma(ar, ma, seed=0):
    return lfilter(ma, ar, np.random.default_rng(seed).normal(size=600))


@pytest.mark.parametrize(
    ("order", "values"),
    [((2, 0, 0), 5 + arma([1, -1.2, 0.5], [1])), ((1, 1, 1), arma([1, -0.7], [1, 0.4]).cumsum())],
)
def test_arima_agrees_with_statsmodels(order, values):
    ours, theirs = fit_order(values, order), ARIMA(values, order=order).fit()
    np.testing.assert_allclose(ours.ar, np.convolve(theirs.polynomial_ar, [1, -1] if order[1] else [1]), atol=0.02)
    np.testing.assert_allclose(ours.ma, theirs.polynomial_ma, atol=0.02)
    np.testing.assert_allclose(ours.forecast(8), theirs.forecast(8), atol=0.1)


@pytest.mark.parametrize(
    ("order", "make"),
    [
        ((2, 0, 0), lambda seed: arma([1, -1.2, 0.5], [1], seed)),
        ((0, 1, 1), lambda seed: arma([1, -1], [1, 0.6], seed)),
    ],
)
def test_arima_most_often_chooses_the_true_order(order, make):
    assert pd.Series([best_fit(make(seed)).order for seed in range(9)]).value_counts().idxmax() == order


@pytest.mark.parametrize("model", ["diem", "seir", "arima"])
def test_a_region_that_cannot_be_fitted_gets_the_baseline_and_a_reason(model, long_table, medians, tmp_path, caplog):
    counts = np.zeros((2, 56))
    counts[0], counts[1, -3] = 100, 7
    made = forecast(long_table(cases=counts), 7, model=model, kind="new", run=tmp_path, jobs=1)
    np.testing.assert_allclose(medians(made), [[100] * 7, [1] * 7], rtol=0.05)
    (row,) = open_run(tmp_path).tables["fallbacks"].itertuples()
    assert row.region == "R01"
    assert f"{model} gave the baseline for R01: {row.reason}" in caplog.text


def test_a_failed_fit_does_not_carry_a_backlog_forward(long_table, medians, caplog):
    counts = np.full((1, 16), 100)
    counts[0, -2] = 7100
    made = forecast(long_table(cases=counts), 7, model="seir", kind="new", jobs=1)
    assert "seir gave the baseline" in caplog.text
    np.testing.assert_allclose(medians(made), 100)


def test_the_weekday_pattern_is_put_back(long_table, medians):
    week = np.array([200, 1200, 1200, 1400, 1400, 1000, 600])
    made = forecast(long_table(cases=np.resize(week, (1, 59))), 7, model="arima", kind="new", jobs=1)
    np.testing.assert_allclose(medians(made)[0], np.roll(week, -3), rtol=0.03)
