"""What the columns, dates and numbers of a file of counts are taken to mean."""

import numpy as np
import pandas as pd
import pytest

from pipeline import UserError, forecast, load_panel

DAYS = pd.date_range("2021-03-01", periods=21)


def long(regions=("North", "South"), dates=DAYS):
    rows = pd.MultiIndex.from_product([dates, list(regions)], names=["date", "region"]).to_frame(index=False)
    return rows.assign(cases=np.arange(len(rows)) * 7 % 11 + 20)


def test_na_is_namibia_but_a_missing_count(saved, grid):
    read = grid(saved("region,date,cases\nNA,2020-04-01,3\nZA,2020-04-01,NA\nZA,2020-04-02,5\n"))
    assert list(read.index) == ["NA", "ZA"]
    np.testing.assert_equal(read.to_numpy(), [[3, np.nan], [np.nan, 5]])


def test_ids_come_out_as_they_went_in(tmp_path):
    long(["01001", "06", "US", "Korea, South"]).to_csv(tmp_path / "in.csv", index=False)
    forecast(tmp_path / "in.csv", 1, model="baseline", out=tmp_path / "out.csv")
    assert set(pd.read_csv(tmp_path / "out.csv", dtype=str)["region"]) == {"01001", "06", "US", "Korea, South"}


def test_a_second_file_joins_the_first_files_regions(grid):
    deaths = long([1001.0]).rename(columns={"cases": "deaths"})
    assert list(grid([long(["01001"]), deaths], "deaths").index) == ["01001"]


def test_regions_that_differ_only_in_spelling_are_pointed_out(caplog):
    load_panel(long(["Texas", "texas", "Utah"]))
    assert "spelling differs: Texas, texas." in caplog.text


def test_a_slip_in_spelling_does_not_split_a_region(grid, caplog):
    clean = long(["Cox's Bazar", "Dhaka"])
    slipped = clean.assign(region=clean["region"].mask(clean.index == 40, "cox’s\u00a0Bazar"))
    pd.testing.assert_frame_equal(grid(slipped), grid(clean))
    assert "as 'Cox's Bazar'" in caplog.text


def test_both_sides_of_a_rename_are_reported(caplog, tmp_path):
    rows = long(["Korea, South", "Republic of Korea", "Japan"])
    renamed = rows["date"] >= "2021-03-15"
    rows = rows[rows["region"] != np.where(renamed, "Korea, South", "Republic of Korea")]
    forecast(rows, 1, model="baseline", run=tmp_path)
    assert "stops: Korea, South cases 2021-03-14" in caplog.text
    assert "starts: Republic of Korea cases 2021-03-15" in caplog.text


def test_regions_that_end_early_are_forecast_for_the_same_dates():
    rows = long("ABC", pd.date_range("2021-01-02", periods=8, freq="7D")).astype({"cases": float})
    rows.loc[rows.index[-1], "cases"] = np.nan
    table = forecast(rows.drop(index=rows.index[-2]), 2, model="baseline")
    dates = table.groupby("region")["date"].agg(lambda dates: sorted(set(dates.astype(str))))
    assert dates.to_dict() == {region: ["2021-02-27", "2021-03-06"] for region in "ABC"}


def test_an_origin_sees_the_newest_release_published_by_then(saved, grid):
    path = saved("""
        as_of,date,region,cases
        2025-01-08,2025-01-04,A,70
        2025-01-15,2025-01-11,A,90
        2025-01-22,2025-01-11,A,100
        """)
    seen = {day: grid(path, as_of=day).loc["A"].get("2025-01-11") for day in ("2025-01-14", "2025-01-15", None)}
    assert seen == {"2025-01-14": None, "2025-01-15": 90, None: 100}


@pytest.mark.parametrize("weekly", [False, True])
def test_the_reporting_triangle_holds_what_each_day_saw(weekly):
    rows = long(dates=pd.date_range("2021-03-07", periods=35))
    late = (rows.assign(as_of=rows["date"] + pd.Timedelta(days=lag), cases=rows["cases"] + lag) for lag in (0, 3, 9))
    rows, days = pd.concat(late), pd.date_range("2021-03-28", periods=4, freq="5D")
    panel = load_panel(rows, weekly=weekly)
    for day, seen in zip(days, panel.releases("cases", days, steps=4 if weekly else 30), strict=True):
        then = load_panel(rows, day, weekly=weekly)
        expected = pd.DataFrame(then.series["cases"].reported, columns=then.dates)
        np.testing.assert_equal(seen, expected.reindex(columns=panel.dates[-seen.shape[1] :]).to_numpy())


def test_whole_releases_keep_a_value_that_returns_to_an_earlier_one(grid):
    days = pd.date_range("2025-01-08", periods=4, freq="7D")
    rows = pd.DataFrame({"as_of": days, "date": "2025-01-04", "region": ["A", "A", "a", "A"], "cases": [5, 5, 6, 5]})
    rows = pd.concat([rows, rows.assign(date="2024-12-28", region="A", cases=9)])
    assert [grid(rows, as_of=day, rename="a=A").loc["A"].iloc[-1] for day in days] == [5, 5, 6, 5]


def test_two_counts_for_one_cell_name_their_rows_and_exact_repeats_are_dropped(saved, grid, caplog):
    text = "date,region,cases\n2020-04-01,A,1\n2020-04-02,A,2\n2020-04-01,A,"
    with pytest.raises(UserError, match=r"row 2 and row 4 give 'cases' in A on 2020-04-01 as 1 and 7"):
        grid(saved(text + "7"))
    assert grid(saved(text + "1")).loc["A"].tolist() == [1, 2]
    assert "1 exact repeat" in caplog.text


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y"])
def test_the_date_order_that_gives_a_regular_series_is_taken(form, grid):
    rows = long(dates=pd.date_range("2020-04-03", "2020-04-09").strftime(form))
    assert list(grid(rows).columns[[0, -1]]) == ["2020-04-03", "2020-04-09"]


def test_dates_that_fit_both_orders_need_the_option(grid):
    rows = long(dates=["03/04/2020"])
    with pytest.raises(UserError, match=r"'03/04/2020'.*\n *`date_order=.dmy"):
        grid(rows)
    assert list(grid(rows, date_order="dmy").columns) == ["2020-04-03"]


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["950", "1,234"], {}, [950, 1234]),
        (["1,234", "1,234,567"], {}, [1234, 1234567]),
        (["1.234.567", "1.234"], {}, [1234567, 1234]),
        (["0,125", "1,234"], {}, [0.125, 1.234]),
        (["1 234", "1'234"], {}, [1234, 1234]),
        (["1.234", "2.345"], {}, [1.234, 2.345]),
        (["1,234", "2,345"], {"decimal": "."}, [1234, 2345]),
        (["1,234", "2,345"], {"decimal": ","}, [1.234, 2.345]),
        (["1.5", "2.0"], {"decimal": ","}, [1.5, 2]),
    ],
)
def test_numbers(cells, options, expected, grid):
    assert grid(long("A", DAYS[:2]).assign(cases=cells), **options).loc["A"].tolist() == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1,234", "2,345"], "`decimal="),
        (["950", "1.234"], "`decimal="),
        (["12,34", *(f"1,{n}" for n in range(100, 130))], "`decimal="),
        (["12", "13", "l4"], "row 3, column 'cases': 'l4' is not a number"),
        (["(14.5)", "(3.5)", "7"], r"row 1, column 'cases': '\(14.5\)' is not a number"),
    ],
)
def test_numbers_that_could_be_misread_are_refused(cells, message):
    with pytest.raises(UserError, match=message):
        load_panel(long("A", pd.date_range("2021-01-01", periods=len(cells))).assign(cases=cells, deaths=1))


@pytest.mark.parametrize(
    ("extra", "regions"),
    [
        ({"hospital": "{}", "ethnicity_note": "-"}, ["North", "South"]),
        ({"source": "web", "Bundesland": "{}"}, ["North", "South"]),
        ({"Country": "{}", "Country_code": "{}x", "WHO_region": "EURO"}, ["North", "South"]),
        ({"location_type": "state", "location_name": "{}"}, ["North", "South"]),
        ({"state": "{}", "country": "US"}, ["US/North", "US/South"]),
        ({"sub_region_1": "Coast", "sub_region_2": "{}"}, ["Coast/North", "Coast/South"]),
    ],
)
def test_regions_under_other_headers(extra, regions, grid):
    rows = long()
    names = rows.pop("region")
    rows = rows.assign(**{column: names.map(form.format) for column, form in extra.items()})
    assert list(grid(rows).index) == regions


def test_a_code_that_some_rows_lack_does_not_split_a_region(grid):
    rows = long().rename(columns={"region": "district"})
    rows = pd.concat([rows.assign(district_code=rows["district"].str[0]), rows[:4].assign(district_code="NA")])
    assert grid(rows).equals(grid(long()))


def test_a_cases_number_within_its_place_is_no_place(grid):
    cases = long().iloc[:, :2].set_axis(["date", "province"], axis=1).sample(300, replace=True, random_state=0)
    read = grid(cases.assign(province_case_id=cases.groupby("province").cumcount().to_numpy()), count_rows=True)
    assert read.sum(axis=1).to_dict() == cases["province"].value_counts().to_dict()


def test_text_beside_a_single_series_is_not_its_region(grid):
    rows = long("A").drop(columns="region").assign(weekday=DAYS.day_name(), provisional=np.arange(21) > 15)
    read = grid(rows)
    assert list(read.index) == ["all"]
    assert read.loc["all"].tolist() == rows["cases"].tolist()


def test_ids_and_populations_are_not_counts():
    panel = load_panel(long().assign(id=range(42), popData2019=5000, year=2021, Lat=1.5))
    assert panel.targets == ["cases"]
    assert panel.static["population"].tolist() == [5000, 5000]


def test_options_override_the_roles(grid):
    rows = (
        long([11, 12])
        .rename(columns={"region": "AGS", "date": "onset"})
        .assign(seen=DAYS.repeat(2)[np.arange(42) // 5], tests=9)
    )
    with pytest.raises(UserError, match='`date_column="onset"`'):
        grid(rows)
    assert list(grid(rows, "cases", date_column="onset").index) == ["11", "12"]
    assert grid(rows, date_column="onset", region_column="ags", value_column="cases").shape == (2, 21)


@pytest.mark.parametrize(
    ("columns", "dates"),
    [
        ({"epiweek": [202552, 202553, 202601]}, ["2025-12-27", "2026-01-03", "2026-01-10"]),
        ({"YEAR": [2025, 2025, 2026], "WEEK": [52, 53, 1]}, ["2025-12-27", "2026-01-03", "2026-01-10"]),
        ({"week": ["2025-W51", "2025-W52", "2026-W01"]}, ["2025-12-21", "2025-12-28", "2026-01-04"]),
        ({"date": ["2025-W51", "2025-W52", "2026-W01"]}, ["2025-12-21", "2025-12-28", "2026-01-04"]),
        ({"week": ["2025-12-22", "2025-12-29", "2026-01-05"]}, ["2025-12-22", "2025-12-29", "2026-01-05"]),
        ({"year": 2025, "month": [1, 1, 2], "day": [30, 31, 1]}, ["2025-01-30", "2025-01-31", "2025-02-01"]),
    ],
)
def test_week_numbers_and_dates_in_parts(columns, dates, grid):
    assert grid(pd.DataFrame(columns | {"cases": [5, 9, 7]})).loc["all"].to_dict() == dict(
        zip(dates, [5, 9, 7], strict=True)
    )


def test_a_week_that_its_year_lacks_is_refused():
    with pytest.raises(UserError, match=r"row 2.*no CDC week"):
        load_panel(pd.DataFrame({"epiweek": [202452, 202453], "cases": 1}))


def test_weekly_data_keeps_its_weekday():
    table = forecast(long(dates=pd.date_range("2021-03-03", periods=5, freq="7D")), 2, model="baseline")
    assert sorted(set(table["date"].astype(str))) == ["2021-04-07", "2021-04-14"]


@pytest.mark.parametrize(("kind", "expected"), [("new", [sum(range(6, 13)), np.nan]), ("total", [12, 19])])
def test_weekly_makes_only_whole_weeks(kind, expected, grid):
    rows = long("A", pd.date_range("2021-03-01", "2021-03-23")).assign(cases=range(23))
    read = grid(rows[rows["date"] != "2021-03-17"], weekly=True, kind=kind)
    assert list(read.columns) == ["2021-03-13", "2021-03-20"]
    np.testing.assert_equal(read.loc["A"].to_numpy(), expected)


@pytest.mark.parametrize(
    ("typo", "message"),
    [("2201-03-21", "row 42: 2201-03-21 is"), ("2020-03-21", "row 42: 2020-03-21"), ("2021-05-21", "61 days from")],
)
def test_a_mistyped_date_is_refused(typo, message):
    rows = long(dates=DAYS.astype(str))
    rows.loc[41, "date"] = typo
    with pytest.raises(UserError, match=message):
        load_panel(rows)


def test_reporting_may_resume_after_a_summer_off(grid):
    weeks = pd.date_range("2021-01-02", periods=45, freq="7D")
    assert grid(long(dates=weeks[:15].append(weeks[-1:]))).shape == (2, 45)


@pytest.mark.parametrize(
    ("dates", "message"),
    [
        (pd.date_range("2020-01-01", periods=12, freq="QS"), "not daily, weekly or monthly"),
        (DAYS.append(pd.date_range("2021-03-28", periods=5, freq="7D")), "2021-03-21 is where daily dates turn weekly"),
        (
            [*pd.date_range("2021-01-02", periods=8, freq="7D").astype(str), "2021-01-15"],
            "2021-01-15 is a Friday, in the same",
        ),
    ],
)
def test_dates_on_no_grid_are_refused(dates, message):
    with pytest.raises(UserError, match=message):
        load_panel(long(dates=dates))


def test_a_daily_and_a_weekly_file_are_not_mixed(tmp_path):
    long(dates=pd.date_range("2021-03-01", periods=60)).to_csv(tmp_path / "daily.csv")
    weekly = long(dates=pd.date_range("2021-03-06", periods=8, freq="7D")).rename(columns={"cases": "deaths"})
    weekly.to_csv(tmp_path / "weekly.csv")
    with pytest.raises(UserError, match=r"daily.csv is daily but .*weekly.csv is weekly"):
        load_panel([tmp_path / "daily.csv", tmp_path / "weekly.csv"])


def test_the_kind_of_count_is_inferred_said_and_overridden(caplog):
    rows = long("A").assign(deaths=np.arange(21) * 9, new_tests=np.arange(21))
    forecast(rows, 1, model="baseline")
    for said in ("'cases', 'new_tests': new counts (inferred", "'deaths': running totals"):
        assert said in caplog.text
    assert not load_panel(rows, kind={"deaths": "new"}).series["deaths"].cumulative


def test_a_long_wave_just_past_its_peak_is_not_a_total():
    wave = [*np.geomspace(5, 900, 20).round(), 750, 560]
    weeks = pd.DataFrame({"date": pd.date_range("2021-01-02", periods=22, freq="7D"), "cases": wave})
    assert not load_panel(weeks).series["cases"].cumulative


def test_a_wide_table_equals_the_long_one(grid, tmp_path):
    rows = long()
    wide = rows.pivot(index="region", columns="date", values="cases").set_axis(DAYS.strftime("%m/%d/%y"), axis=1)
    wide["Total"] = wide.sum(axis=1)
    wide.loc["Total"] = wide.sum()
    wide.to_csv(tmp_path / "admissions.csv")
    pd.testing.assert_frame_equal(grid(tmp_path / "admissions.csv", "admissions"), grid(rows))


def test_jhu_files(shared, grid):
    files = sorted((shared / "jhu").glob("*global.csv"))
    assert load_panel(files).targets == ["confirmed", "deaths"]
    raw = pd.read_csv(files[0])
    read = grid(files[0])
    assert read.to_numpy().sum() == raw.iloc[:, 4:].to_numpy().sum()
    assert read.loc["China/Hubei", "2020-01-22"] == 444
    counties = load_panel(shared / "jhu" / "time_series_covid19_deaths_US.csv")
    assert len(counties.regions) == 3340
    assert counties.static.loc["01001", ["name", "population"]].tolist() == ["Autauga, Alabama, US", 55869]


def test_real_file_with_cyrillic_names_and_decimal_commas(shared):
    formats = shared / "formats"
    panel = load_panel(formats / "covid19-russia-cases.csv", covariates=formats / "regions-info.csv")
    kinds = {name: series.cumulative for name, series in panel.series.items()}
    assert kinds == {name: "Day" not in name for name in kinds}
    assert len(kinds) == 6
    assert panel.static.loc["Москва", ["population", "Density_pop_sqkm"]].tolist() == [12692466, 4956.06]
