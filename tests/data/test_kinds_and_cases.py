"""What a row stands for: a running total, a new count or one case. And what no row stands for."""

import resource

import numpy as np
import pandas as pd
import pytest

from pipeline import UserError, backtest, forecast, load_panel, simulate_outbreak
from pipeline.data.kinds import infer_spec

RISING = [1108, 1214, 1465, 1613, 2011, 2775, 3491, 4384, 5947, 7487, 10268, 15711]
OUTBREAK_OVER = [1, 3, 5, 9, 14, 13, 16, 19, 24, 23, 26, 25, *[25] * 30]
NOISE = np.random.default_rng(0).poisson(500, 60)


def series(name, values, step=7):
    return pd.DataFrame({"date": pd.date_range("2022-01-01", periods=len(values), freq=f"{step}D"), name: values})


def kind(data, **options):
    panel = load_panel(data, **options)
    try:
        panel.require_settled(panel.targets)
    except UserError as error:
        assert "`kind" in str(error)
        return "asks"
    return "total" if panel.series[panel.targets[0]].cumulative else "new"


@pytest.mark.parametrize(
    ("name", "values", "step", "expected"),
    [
        ("cases", RISING, 7, "asks"),
        ("cases", [*RISING, 14000], 7, "asks"),
        ("new_cases", RISING, 7, "new"),
        ("new_cases", np.tile(NOISE, 2).cumsum() + 10**6, 1, "asks"),
        ("cumulative", RISING, 7, "total"),
        ("beds_occupied", NOISE.cumsum(), 1, "new"),
        ("hospitalized", NOISE[:30].cumsum(), 1, "asks"),
        ("deaths", [1, 2, *[5] * 20], 7, "asks"),
        ("cases", np.tile(NOISE.cumsum(), 2), 1, "asks"),
        ("% positive", np.linspace(1, 30, 60), 1, "new"),
        ("y", np.linspace(0.01, 0.3, 60), 1, "new"),
        ("New York", np.tile(NOISE, 2).cumsum(), 1, "total"),
        ("New York", NOISE.cumsum(), 1, "asks"),
        ("cases", NOISE[:14].cumsum(), 1, "total"),
        ("cases", NOISE.cumsum(), 7, "total"),
        ("cases", np.geomspace(2, 120, 12).round(), 1, "asks"),
        ("currently_infected", NOISE.cumsum(), 1, "new"),
        ("positives", NOISE[:45].cumsum(), 1, "asks"),
        ("total", NOISE[:20].cumsum(), 1, "total"),
        ("total_cases", NOISE, 7, "new"),
        ("cumulative_14_days", NOISE, 1, "new"),
        ("cases", OUTBREAK_OVER, 1, "asks"),
        ("cases", [100] * 30, 1, "new"),
    ],
)
def test_the_kind_is_settled_or_asked_for(name, values, step, expected):
    assert kind(series(name, values, step)) == expected


def test_totals_that_stay_flat_are_totals_beside_others_that_rise():
    rows = series("cases_north", NOISE[:42].cumsum(), 1).assign(cases_south=OUTBREAK_OVER, cases_east=1)
    panel = load_panel(rows.assign(admissions=NOISE[:42] % 3))
    assert [name for name, one in panel.series.items() if not one.cumulative] == ["admissions"]


def test_a_count_that_falls_once_beside_totals_is_asked_about():
    rows = series("cases_north", NOISE[:42].cumsum(), 1).assign(cases_south=[0] * 20 + [1, 3] + [1] * 20)
    assert kind(rows) == "asks"


def test_a_forecast_stops_until_the_kind_is_given():
    with pytest.raises(UserError, match=r'`kind="total"`\n *`kind="new"`'):
        forecast(series("cases", RISING), 1, model="baseline")
    assert forecast(series("cases", RISING), 1, model="baseline", kind="cases=new")["value"].min() < RISING[-1]


def test_a_backtest_asks_where_a_live_run_would_though_later_rows_would_tell():
    wave = series("cases", RISING + RISING[::-1])
    assert [kind(wave, as_of=day) for day in (wave["date"][11], None)] == ["asks", "new"]
    with pytest.raises(UserError, match="before 2022-03-20: 'cases' could be running totals"):
        backtest(wave, 1, "2022-03-20", "2022-03-20", model="baseline")


def test_patients_that_rose_for_weeks_are_not_a_total_at_any_origin(shared):
    path = shared / "files" / "dpc-covid19-ita-regioni.csv"
    for day in ("2020-03-03", "2020-03-17", "2020-03-31"):
        assert kind(path, as_of=day, value_column="totale_positivi") != "total"


def test_later_data_cannot_overturn_a_kind_that_an_origin_is_sure_of():
    rows = simulate_outbreak(regions=3, days=120)
    scrambled = rows.assign(cases=rows["cases"].mask(rows["date"] >= "2021-03-01", np.resize(NOISE, len(rows))))
    panel = load_panel(scrambled, "2021-03-01")
    assert panel.series["cases"].cumulative
    assert panel.earlier(7).series["cases"].cumulative


def test_no_flu_season_in_one_location_is_read_as_totals(shared):
    panel = load_panel(shared / "flusight").on("wk inc flu hosp")
    season = panel.series["wk inc flu hosp"].reported[:, panel.dates >= "2023-10-01"]
    specs = [infer_spec("y", row[None, :n], panel.dates[:n], 7, None, False) for row in season for n in range(2, 22)]
    assert {spec.kind for spec in specs} == {"new"}


def sparse(size):
    days, counts = pd.date_range("2022-01-01", periods=90), np.random.default_rng(1).random((90, 3)) < 0.2
    counts[[0, -1], 0] = True
    return (
        pd.DataFrame(counts * size, days.rename("date"), pd.Index(list("ABC"), name="region")).stack().rename("cases")
    )


def test_days_left_out_of_small_counts_had_no_cases(grid):
    full = sparse(3)
    pd.testing.assert_frame_equal(grid(full[full > 0].reset_index()), grid(full.reset_index()))
    assert "days without cases" in load_panel(full[full > 0].reset_index()).known.meaning.notices[0]
    assert np.nanmin(grid(full[full > 0].reset_index(), absent="missing")) == 3


def test_days_left_out_of_large_counts_are_asked_about(grid):
    full = sparse(80)
    with pytest.raises(UserError, match='absent="zero"'):
        forecast(full[full > 0].reset_index(), 1)
    pd.testing.assert_frame_equal(grid(full[full > 0].reset_index(), absent="zero"), grid(full.reset_index()))


def test_weekends_without_reports_stay_missing(grid):
    rows = series("cases", NOISE % 4 + 1, 1)
    assert grid(rows[rows["date"].dt.day_of_week < 5]).loc["all", ["2022-01-08", "2022-01-09"]].isna().all()


def line_list(count=400):
    random = np.random.default_rng(2)
    onset = pd.Timestamp("2022-01-01") + pd.to_timedelta(random.integers(0, 30, count), unit="D")
    return pd.DataFrame(
        {
            "id": range(count),
            "onset": onset,
            "county": random.choice(["Kent", "Essex"], count),
            "age": random.integers(0, 90, count),
            "sex": random.choice(["F", "M"], count),
            "ct": random.normal(25, 4, count).round(1),
            "died": random.integers(0, 2, count),
            "reported": onset + pd.to_timedelta(random.integers(0, 4, count), unit="D"),
        }
    )


@pytest.mark.parametrize("columns", [["onset", "county"], ["onset", "county", "age"], list(line_list())])
def test_a_line_lists_rows_are_counted(columns, grid):
    cases = line_list()
    assert grid(cases[columns]).to_numpy().tolist() == pd.crosstab(cases["county"], cases["onset"]).to_numpy().tolist()


def test_a_line_list_is_counted_by_the_columns_named(grid):
    cases = line_list()
    read = grid(cases, date_column="reported", region_column="sex")
    assert read.to_numpy().tolist() == pd.crosstab(cases["sex"], cases["reported"]).to_numpy().tolist()


def test_a_growing_line_list_is_not_a_running_total():
    assert kind(pd.DataFrame({"onset": pd.date_range("2022-01-01", periods=30).repeat(range(1, 31))})) == "new"


def test_a_mistyped_month_does_not_add_weeks_of_zeros_to_a_line_list():
    cases = line_list()[["onset", "age"]]
    cases.loc[7, "onset"] = "2022-10-01"
    with pytest.raises(UserError, match="row 8: 2022-10-01"):
        load_panel(cases)


def test_a_count_of_one_in_every_row_is_summed(grid):
    assert grid(line_list()[["onset"]].assign(count=1), value_column="count").to_numpy().sum() == 400


def test_counts_with_a_unit_are_not_taken_for_a_line_list():
    with pytest.raises(UserError, match="no column holds plain numbers"):
        load_panel(series("cases", [f"{count} cases" for count in NOISE], 1))


def test_counts_with_a_unit_in_places_under_an_unfamiliar_header_are_not_a_line_list():
    rows = pd.concat(series("cases", [f"{n + at} cases" for n in NOISE], 1).assign(alue=at * "x") for at in (1, 2))
    with pytest.raises(UserError, match="no column holds plain numbers"):
        load_panel(rows)


@pytest.mark.parametrize("form", ["a case a row", "cases added", "cases so far"])
def test_report_dates_make_releases(form, grid):
    cases = line_list(4000)[["onset", "county", "reported"]]
    counts = cases.groupby(list(cases)).size()
    so_far = counts.groupby(["onset", "county"]).cumsum()
    rows = {"a case a row": cases, "cases added": counts, "cases so far": so_far}[form]
    rows = rows if rows is cases else rows.rename("n").reset_index()
    # A count so far is a release, out on its own date. Reports are summed once their day has ended.
    last_report = "2022-01-20" if form == "cases so far" else "2022-01-19"
    seen = cases[(cases["reported"] <= last_report) & (cases["onset"] < "2022-01-20")]
    expected = pd.crosstab(seen["county"], seen["onset"])
    assert grid(rows, as_of="2022-01-20").to_numpy().tolist() == expected.to_numpy().tolist()


def test_a_small_file_that_spans_a_vast_grid_is_refused_before_it_is_laid_out():
    rows = pd.DataFrame(
        {
            "region": range(10_000),
            "date": pd.date_range("2010-01-01", periods=4000).take(np.arange(10_000) % 4000),
            "cases": 1,
        }
    )
    before = resource.getrlimit(resource.RLIMIT_AS)
    try:
        resource.setrlimit(resource.RLIMIT_AS, (mapped_bytes() + 2 * 10**9, before[1]))
        with pytest.raises(UserError, match=r"10,000 regions by 4,000 days.*GB of memory"):
            load_panel(rows)
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def mapped_bytes():
    return pytest.importorskip("psutil").Process().memory_info().vms
