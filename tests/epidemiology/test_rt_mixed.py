import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter1d
from scipy.stats import gamma

from pipeline import UserError, backtest, forecast, load_panel, load_settings, project_r
from pipeline.models.rt_mixed.covariates import causes, find_roles, other_covariates, positivity
from pipeline.settings.models import RtSettings

COUNTIES, DAYS, ORIGIN = 60, 168, "2021-05-23"
EFFECTS = {"mobility": 0.006, "wet-bulb 10 to 20C": -0.02, "log density": 0.03}
PLAIN = {"terms": ["distancing", "weather", "density", "other"]}


@pytest.fixture(scope="module")
def counties(long_table):
    """Renewal outbreaks whose log R is linear in the conditions of 4 to 14 days before."""
    random = np.random.default_rng(0)

    def wandering(size):
        path = gaussian_filter1d(random.normal(size=(COUNTIES, DAYS)), 14, axis=1)
        return size * path / path.std()

    def felt(daily):
        return np.column_stack([daily[:, max(day - 14, 0) : max(day - 3, 1)].mean(axis=1) for day in range(DAYS)])

    mobility, wet_bulb, density = 70 + wandering(15), 15 + wandering(5), random.normal(5, 1.5, (COUNTIES, 1))
    zone = np.arange(COUNTIES) % 6
    log_r = EFFECTS["mobility"] * (felt(mobility) - 70) + EFFECTS["log density"] * (density - 5)
    log_r += EFFECTS["wet-bulb 10 to 20C"] * (np.clip(felt(wet_bulb), 10, 20) - 15)
    log_r += np.linspace(-0.05, 0.05, 6)[zone, None]
    oldest_first, cases = (
        gamma.pdf(np.arange(25, 0, -1), (7.5 / 3.4) ** 2, scale=3.4**2 / 7.5),
        np.full((COUNTIES, 25), 2000),
    )
    for day in range(DAYS):
        expected = np.exp(log_r[:, day]) * np.average(cases[:, -25:], axis=1, weights=oldest_first)
        cases = np.column_stack([cases, random.poisson(expected)])
    table = long_table(cases=cases[:, 25:])
    static = pd.DataFrame(
        {"region": table["region"].unique(), "density": np.exp(density[:, 0]), "climate": [f"zone {z}" for z in zone]}
    )
    return {
        "data": table,
        "covariates": [long_table(mobility=mobility, wet_bulb=wet_bulb), static],
        "kind": "new",
        "jobs": 1,
    }


@pytest.mark.parametrize("weekly", [False, True])
def test_recovers_known_coefficients(counties, weekly):
    table = project_r(**counties, rt=PLAIN, weekly=weekly).coefficients.set_index("term")
    np.testing.assert_allclose(table.loc[list(EFFECTS), "lasting"], list(EFFECTS.values()), rtol=0.2)
    assert table.loc["spread by climate", "estimate"] > 2 * table.loc["spread by region", "estimate"]


def test_a_scenario_moves_r_by_the_known_effect_and_only_after_the_lag(counties, caplog):
    plain, lower = (project_r(**counties, days=70, rt=PLAIN, scenario=s).projection for s in ([], ["mobility=-20%"]))
    change = np.log(lower["r"] / plain["r"]).groupby(plain["date"]).mean()
    assert (change[: counties["data"]["date"].max()] == 0).all()
    assert change.iloc[-1] == pytest.approx(-0.2 * 70 * EFFECTS["mobility"], rel=0.25)
    assert set(lower["basis"]) == {"estimate", "scenario"}
    assert caplog.text.count("a scenario, not what is expected: mobility -20%") == 1


def test_only_a_conditional_run_sees_future_covariates_and_it_is_not_ranked(counties):
    dated, static = counties["covariates"]
    altered = counties | {
        "covariates": [dated.assign(mobility=dated["mobility"].mask(dated["date"] >= ORIGIN, 40)), static]
    }
    for rule, same in [("held", True), ("observed", False)]:
        one, other = (
            project_r(**given, as_of=ORIGIN, future_covariates=rule).projection for given in (counties, altered)
        )
        assert one.equals(other) == same
    split = counties | {
        "horizon": 28,
        "start": ORIGIN,
        "end": ORIGIN,
        "model": "rt-mixed",
        "quantiles": [0.5],
        "rt": PLAIN,
    }
    held, observed = (backtest(**split, future_covariates=rule).set_index("model") for rule in ("held", "observed"))
    assert observed.loc["rt-mixed (conditional)", "mae"] < held.loc["rt-mixed", "mae"] < held.loc["baseline", "mae"]
    assert pd.isna(observed.loc["rt-mixed (conditional)", "place"])


def test_a_surge_that_has_only_grown_is_not_run_on_for_ever(long_table, medians):
    cases = 100 + 30 * np.sin(np.arange(112) / 9 + np.arange(30)[:, None])
    cases[0, -21:] *= np.exp(0.1 * np.arange(21))
    made = medians(forecast(long_table(cases=cases.round()), 28, model="rt-mixed", kind="new", jobs=1))
    assert made[0, -1] < 0.5 * cases[0, -1] * np.exp(0.1 * 28)


@pytest.fixture
def conditions(long_table):
    """Weather ends on day 40 and the counts on day 60. The normals rise by 9F, or 5C, a month."""

    def build(**options):
        steady = np.ones((2, 60))
        weather = long_table(tmax_c=25 * steady[:, :40], tmin_c=15 * steady[:, :40], rh_pct=50 * steady[:, :40])
        testing = long_table(positiveIncrease=5 * steady, totalTestResultsIncrease=100 * steady, deathIncrease=steady)
        normals = pd.DataFrame(
            [(r, m, 30 + 9 * m) for r in ("R00", "R01") for m in range(1, 13)], columns=["region", "month", "tavg_f"]
        )
        settings = load_settings(covariates=[weather, testing, normals, long_table(masks=steady)], **options)
        panel = load_panel(long_table(cases=steady), config=settings)
        return panel, settings, pd.date_range(panel.dates[0], periods=90)

    return build


def test_wet_bulb_follows_the_normals_from_its_last_observed_week_or_is_held(conditions):
    months_on = (89 - 36) / 30.44
    assert causes(*conditions())["wet-bulb"][0, [39, 89]] == pytest.approx([13.8, 13.8 + 5 * months_on], abs=0.1)
    assert causes(*conditions(future_covariates="held"))["wet-bulb"][0, 89] == pytest.approx(13.8, abs=0.1)
    panel, settings, days = conditions()
    assert positivity(panel, find_roles(panel.known.covariates, settings.rt), days)[0, [30, 89]] == pytest.approx(
        [0.05, 0.05]
    )


def test_unknown_covariates_are_used_but_not_the_outcomes_in_a_testing_file(conditions):
    covariates = conditions()[0].known.covariates
    assert other_covariates(covariates, find_roles(covariates, load_settings().rt)) == ["masks"]
    assert other_covariates(covariates, find_roles(covariates, RtSettings(columns={"distancing": "masks"}))) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scenario": ["mobilty=-20%"]}, "Did you mean 'mobility'"),
        ({"scenario": ["mobility=20"]}, "with its sign"),
        ({"scenario": ["mobility=+2000%"]}, "too far outside"),
        ({"scenario": ["mobility"]}, "is not a change"),
        ({"rt": {"columns": {"density": "dense"}}}, "Did you mean 'density'"),
        ({"as_of": "2021-01-15"}, "too few weeks"),
    ],
)
def test_mistakes_are_named(counties, options, message):
    with pytest.raises(UserError, match=message):
        project_r(**counties, **options)


def test_surging_counties_stay_within_a_factor_of_two_of_what_came(shared):
    cases = shared / "jhu" / "time_series_covid19_confirmed_US.csv"
    made = project_r(cases, 28, "2020-06-29", covariates=sorted((shared / "county-covariates").iterdir())).projection
    ours = made[made["basis"] == "forecast"].groupby("region")["count"].sum()[["04013", "48201", "12086"]]
    totals = pd.read_csv(cases, index_col="FIPS").loc[[4013, 48201, 12086]]
    assert np.abs(np.log(ours.to_numpy() / (totals["7/26/20"] - totals["6/28/20"]))).max() < np.log(2)


@pytest.mark.parametrize(("kind", "a_day"), [("new", 100), ("level", 700)])
def test_a_weeks_counts_are_split_among_its_days_but_a_level_is_not(long_table, kind, a_day):
    weekly = long_table(step=7, beds=np.random.default_rng(1).poisson(700, (6, 30)))
    assert project_r(weekly, 7, kind=kind).projection["count"].median() == pytest.approx(a_day, rel=0.05)
