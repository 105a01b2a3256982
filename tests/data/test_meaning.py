"""Files that mean something other than they seem to, each in several spellings."""

import shlex

import numpy as np
import pandas as pd
import pytest

from pipeline import UserError, forecast, load_panel
from pipeline.data.spec import TargetSpec

SUNDAY = "2023-03-05"


@pytest.fixture
def random():
    return np.random.default_rng(11)


def series(name, values, step=1, start=SUNDAY, **labels):
    return pd.DataFrame({"date": pd.date_range(start, periods=len(values), freq=f"{step}D"), **labels, name: values})


def spec_of(data, **options):
    panel = load_panel(data, **options)
    panel.require_settled(panel.targets)
    return panel.series[panel.targets[0]].spec


def stop(data, **options):
    with pytest.raises(UserError) as error:
        spec_of(data, **options)
    return error.value.message


@pytest.mark.parametrize(
    ("name", "kind", "upper"),
    [
        ("Fälle", "new", np.inf),
        ("occupied beds", "level", np.inf),
        ("Active Cases", "level", np.inf),
        ("cases_per100k", "rate", np.inf),
        ("AdmissionRate", "rate", np.inf),
        ("Percent of visits", "share", 100),
        ("booster coverage", "share", 100),
        ("share_positive", "share", 100),
    ],
)
def test_whole_numbers_have_the_kind_that_their_name_says(name, kind, upper, random):
    spec = spec_of(series(name, random.poisson(40, 30), 7))
    assert (spec.kind, spec.upper) == (kind, upper)
    assert spec.adds_over_regions == (kind in ("new", "level"))


@pytest.mark.parametrize("kind", ["total", "new", "level", "rate", "share"])
def test_a_declared_kind_decides_how_days_make_a_week(kind, grid):
    weeks = grid(series("y", np.arange(1.0, 15)), kind=kind, weekly=True).to_numpy().tolist()
    assert weeks == [{"total": [7, 14], "new": [28, 77]}.get(kind, [4, 11])]


def test_a_kind_may_name_a_column_that_is_not_read_but_not_one_that_is_absent(random):
    names = ["cases", "deaths", "tests", "admissions", "beds", "icu"]
    data = series("cases", np.arange(30)).assign(**{name: random.poisson(200, 30) for name in names})
    assert spec_of(data, target="cases", kind={"Beds": "level", "cases": "level"}).kind == "level"
    assert "no target 'bedz'" in stop(data, target="cases", kind={"bedz": "level"})


def test_a_few_fractions_leave_counts_counts(random):
    assert spec_of(series("cases", [*random.poisson(3, 40), 1.5], 7)) == TargetSpec()


def test_a_mean_number_of_beds_may_pass_100():
    assert spec_of(series("ward_occupancy", np.linspace(30.3, 96.1, 30), 7)).upper == np.inf


def test_a_percent_sign_bounds_only_its_own_target(random):
    cells = {"fatality": [f"{v:.1f} %" for v in random.uniform(2, 9, 20)], "cases": random.poisson(30, 20).astype(str)}
    panel = load_panel(pd.concat(series("value", values, 7, target=name) for name, values in cells.items()))
    assert {name: one.spec.upper for name, one in panel.series.items()} == {"fatality": 100, "cases": np.inf}


def test_an_unfamiliar_quantity_that_has_lately_turned_negative_is_signed(random):
    assert spec_of(series("ylikuolleisuus", [*random.poisson(200, 60), -40, -90, -150], 7)).signed


def test_signed_values_are_forecast_below_zero(random):
    table = forecast(series("balance", random.normal(-60, 5, 40).round(), 7), 2, model="baseline")
    assert table.query("quantile == 0.5")["value"].between(-80, -40).all()


@pytest.mark.parametrize("regions", [1, 5])
def test_twelve_days_of_growth_are_asked_about(regions):
    rows = pd.concat(series("cases", np.geomspace(4 + at, 150, 12).round(), region=f"R{at}") for at in range(regions))
    assert "--kind total\n    --kind new" in stop(rows)


def test_a_column_that_only_rises_is_a_total_beside_an_unmarked_total(random):
    rows = series("deaths", np.geomspace(1, 30, 25).round())
    assert "--kind" in stop(rows)
    assert spec_of(rows.assign(infections=random.poisson(90, 25).cumsum())).cumulative
    assert "--kind deaths=total" in stop(rows.assign(cumulative_deaths=rows["deaths"].cumsum()))


@pytest.mark.parametrize(("name", "month"), [("cases to date", 1), ("season_cumulative", 7)])
def test_a_total_restarts_when_it_did_before(name, month, random):
    rows = series(name, random.poisson(50, 150), 7, f"2020-{month}-04")
    rows[name] = rows[name].groupby((rows["date"] - pd.DateOffset(months=month - 1)).dt.year).cumsum()
    panel = load_panel(rows)
    dates, last = panel.dates_ahead(10), rows[name].iloc[-1]
    restarted = panel.restarted(name, (last + 50.0 * np.arange(1, 11))[None, :, None], dates).ravel()
    first = np.argmax(dates.month == month)
    assert restarted[first - 1 : first + 2].tolist() == [last + 50 * first, 50, 100]
    assert np.nanmax(panel.series[name].repaired.new) < 100


def test_a_monthly_total_is_known_by_its_yearly_restarts(random):
    months = pd.date_range("2017-01-01", periods=40, freq="MS")
    totals = pd.Series(random.poisson(200, 40)).groupby(months.year).cumsum()
    assert spec_of(pd.DataFrame({"date": months, "cases": totals})).restart == (1, 1)


def test_weather_and_bounds_are_no_targets(random):
    others = {
        name: random.uniform(10, 30, 30).round(1) for name in ("precip_mm", "Humidity", "enso", "inc_low", "inc_up")
    }
    assert load_panel(series("inc", random.poisson(20, 30), 7).assign(**others)).targets == ["inc"]


def test_a_rolling_sum_is_known_by_its_values(random, grid):
    sums = np.convolve(random.poisson(60, 146), np.ones(7), "valid")
    assert grid(series("cases", sums), weekly=True).to_numpy().tolist() == [sums[6::7].tolist()]


def test_what_is_too_smooth_for_arrivals_is_not_summed_unasked(random):
    present = 300 + random.integers(-6, 7, 42).cumsum()
    assert "--kind level" in stop(series("casos aislados", present), weekly=True)
    assert spec_of(series("casos importados", random.poisson(300, 42)), weekly=True).kind == "new"


def test_people_who_stay_are_a_level_even_with_a_few_jumps(random):
    present = 300 + random.integers(-6, 7, 42).cumsum() + np.repeat([0, 150, 20], 14)
    assert spec_of(series("residents", present)).kind == "level"
    assert spec_of(series("hospitalized", present), weekly=True).kind == "level"


def test_samples_on_varying_days_are_averaged(random):
    days = np.concatenate([7 * week + np.sort(random.choice(7, 2, replace=False)) for week in range(12)])
    rows = series("gene copies", random.integers(4000, 6000, 84)).iloc[days]
    weeks = (
        load_panel(rows, "2023-05-28", weekly=True, absent="missing").on("gene copies").series["gene copies"].reported
    )
    assert weeks[0, -11:].tolist() == rows["gene copies"].to_numpy().reshape(-1, 2).mean(axis=1)[1:].tolist()


@pytest.mark.parametrize(("header", "first"), [("week beginning", SUNDAY), ("week_of", SUNDAY), ("date", "2023-03-06")])
def test_no_origin_sees_a_week_that_has_not_ended(header, first, random):
    rows = series("cases", random.poisson(80, 10), 7, first).rename(columns={"date": header})
    last = rows[header].iloc[-1]
    for days, weeks in {1: 9, 6: 9, 7: 10}.items():
        panel = load_panel(rows, last + pd.Timedelta(days=days))
        assert (len(panel.dates), panel.steps_overdue) == (weeks, 0)


def test_a_large_region_that_stops_has_not_gone_to_zero(random, grid):
    small = [series("cases", random.poisson(1.5, 50), 7, region=name).query("cases > 0") for name in "PQRS"]
    read = grid(pd.concat([*small, series("cases", random.poisson(250, 44), 7, region="City")]))
    assert read.loc["City"][44:].isna().all()
    assert read.drop("City").notna().all(axis=None)


@pytest.mark.parametrize("writes_zeros", [True, False])
def test_the_days_after_a_weekly_batch_had_no_report(writes_zeros, random, grid):
    batches = series("cases", np.tile([0, 0, 210, 0, 0, 0, 0], 10), region="Weekly")[:-4]
    daily = series("cases", random.poisson(40, 70), region="Daily")
    read = grid(pd.concat([batches if writes_zeros else batches.query("cases > 0"), daily]))
    assert read.loc["Weekly"][-7:].tolist() == [0, 0, 210, 0, 0, 0, 0]


def test_a_blank_with_a_dash_for_its_flag_is_zero(grid):
    rows = series("m1", [3, None, 2, None], 7, region="Ohio").assign(m1_flag=["", "-", "", "U"])
    assert grid(rows).to_numpy().tolist() == [[3, 0, 2]]


def test_a_target_that_is_always_blank_is_named(caplog):
    load_panel(
        pd.concat([series("value", [3, 1, 2], 7, target="mumps"), series("value", [np.nan] * 3, 7, target="polio")])
    )
    assert "No values at all for polio" in caplog.text


@pytest.mark.parametrize(
    ("later", "column"),
    [(-3, [500, 480, -1, 510, 490, 505]), (5, range(100, 700, 100))],
)
def test_a_later_row_never_changes_how_an_origin_reads_the_file(later, column):
    before, after = (load_panel(series("cases", cells, 7), "2023-04-12") for cells in (column, [*column, later]))
    assert before.fingerprint == after.fingerprint


def cases(random, count=300):
    onset = pd.Timestamp(SUNDAY) + pd.to_timedelta(np.sort(random.integers(0, 30, count)), unit="D")
    return pd.DataFrame({"onset": onset, "sex": random.choice(["F", "M"], count)})


def test_a_line_list_that_has_gone_quiet_had_no_cases(random, grid):
    assert grid(cases(random), as_of="2023-05-01").iloc[0, 30:].tolist() == [0] * 27


def test_one_late_onset_is_named(random):
    rows = cases(random)
    rows.loc[9, "onset"] = "2023-04-15"
    assert "row 10: 2023-04-15" in stop(rows)


@pytest.mark.parametrize("other", ["Ruled out", "Not confirmed", "Other diagnosis"])
def test_rows_that_may_be_no_cases_are_chosen_with_an_option_that_can_be_pasted(other, random, grid):
    rows = cases(random).assign(**{"Case type": np.resize(["Lab confirmed", "Probable", other], 300)})
    words = shlex.split(" ".join(stop(rows).splitlines()[1:3]))
    assert words[::2] == ["--where", "--where"]
    assert grid(rows, where=words[1::2]).to_numpy().sum() == 200
    assert grid(rows, count_rows=True).to_numpy().sum() == 300


def test_a_case_with_a_row_for_each_test_counts_once(random, grid):
    rows = cases(random).assign(ref=[f"X{at}" for at in range(300)]).loc[np.repeat(range(300), 2)]
    assert "column 'ref'" in stop(rows)
    tests = rows[["onset"]].assign(id=rows.index, test=["a", "b"] * 300, ct=random.random(600))
    assert grid(tests).to_numpy().sum() == 300
    assert grid(rows.rename(columns={"ref": "Patient No"})).to_numpy().sum() == 300


def test_cases_with_no_id_are_not_one_case(random, grid):
    rows = cases(random)
    assert grid(rows.assign(case_id=rows.index.astype(str).where(rows.index >= 12, "NA"))).to_numpy().sum() == 300


@pytest.mark.parametrize(("how", "expected"), [("sum", [9, 4, 12]), ("mean", [4.5, 4, 6])])
def test_rows_for_one_cell_are_combined_only_when_asked(how, expected, grid):
    rows = series("n", [7, 4, 6]).iloc[[0, 0, 1, 2, 2]].assign(n=[7, 2, 4, 6, 6])
    assert "--repeats sum" in stop(rows)
    assert grid(rows, repeats=how).to_numpy().tolist() == [expected]


def test_where_names_the_nearest_value():
    assert "Did you mean 'Flu'?" in stop(series("n", [1, 2], virus="Flu"), where="virus=Flue")


def test_seasons_and_years_give_the_dates_of_their_weeks(grid):
    weeks = [*range(45, 53), *range(1, 9)]
    long = pd.DataFrame({"season": np.repeat(["2018-19", "2019-20"], 16), "week": weeks * 2, "n": range(32)})
    by_year = long.assign(year=np.repeat(["2018", "2019", "2019", "2020"], 8))
    wide = [by_year.pivot(index="week", columns=label, values="n").reset_index() for label in ("season", "year")]
    for rows in (long, *wide):
        read = grid(rows, kind="new", absent="missing").iloc[0].dropna()
        assert (read.index[0], read.index[-1], read.tolist()) == ("2018-11-10", "2020-02-22", list(range(32)))


@pytest.mark.parametrize(
    ("spell", "last"),
    [
        (lambda day: (day - pd.Timedelta(hours=5.5)).strftime("%FT%T.000Z"), "2023-04-02"),
        (lambda day: f"{day:%F}/{day + pd.Timedelta(days=6):%F}", "2023-04-08"),
    ],
)
def test_local_midnights_and_ranges_are_dated_by_their_day(spell, last, grid):
    rows = series("cases", [5, 9, 4, 8, 6], 7)
    assert grid(rows.assign(date=rows["date"].map(spell))).columns[-1] == last


def test_hxl_tags_and_lone_names_are_no_data(saved, grid, caplog):
    text = "day,area,cases\n#date,#adm2+name,#affected\n2023-01-01,Kivu,4\n,Ituri,\n2023-01-02,Kivu,3\n"
    assert grid(saved(text)).to_numpy().tolist() == [[4, 3]]
    assert "nothing but a name (4)" in caplog.text


def test_a_weekly_date_three_days_off_is_read_as_its_week(grid):
    rows = series("cases", [5, 9, 4, 8, 6, 7], 7)
    moved = rows.assign(date=rows["date"] + pd.to_timedelta([0, 0, 3, 0, 0, 0], unit="D"))
    pd.testing.assert_frame_equal(grid(moved), grid(rows))


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (
            "date,cases\n2023-01-01,710\n2023-01-08,845\n2023-01-15,990\n2023-01-22,1.204\n2023-01-29,1.31\n",
            "thousands' dots",
        ),
        (
            "date,band,cases\n2023-01-01,10-14,5\n2023-01-01,15-19,5\n2023-01-08,Oct-14,6\n2023-01-08,15-19,7\n",
            "'10-14'",
        ),
        ("date,cases\n2566-01-01,5\n2566-01-02,6\n", "year 2566"),
        ("year,week,cases\n2566,1,5\n2566,2,6\n", "year 2566"),
        ("month,cases\n2019,90\n2020-01,8\n2020-02,7\n", "mixes annual rows"),
        ("date,cases\n2081-01-01,5\n2081-01-02,6\n", "year 2081"),
        ("start_date,end_date,cases\n2020-01-01,2020-12-31,90\n2021-01-01,2021-01-31,8\n", "1 monthly and 1 annual"),
    ],
)
def test_what_cannot_be_read_is_named(text, named, saved):
    assert named in stop(saved(text))
