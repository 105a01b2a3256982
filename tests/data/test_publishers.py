"""Files as health agencies publish them: their marks, weeks, layouts, further keys and snapshots."""

import numpy as np
import pandas as pd
import pytest

from pipeline import UserError, forecast, load_panel

WEEKS = pd.date_range("2021-01-02", periods=12, freq="7D")
WAVY = np.arange(48) * 7 % 11 + 20


def weekly(**keys):
    rows = pd.MultiIndex.from_product([WEEKS, *map(list, keys.values())], names=["date", *keys]).to_frame(index=False)
    return rows.assign(cases=np.resize(WAVY, len(rows)))


@pytest.mark.parametrize(
    ("cell", "value"),
    [("X", np.nan), ("-999", np.nan), ("-99", np.nan), ("..", np.nan), ("<5", 2), ("< 10", 5), ("1-4", 2)],
)
def test_marks_for_missing_and_suppressed_counts(cell, value, grid):
    rows = weekly().astype({"cases": str})
    rows.loc[5, "cases"] = cell
    np.testing.assert_equal(grid(rows).iloc[0, 4:7].to_numpy(), [WAVY[4], value, WAVY[6]])


@pytest.mark.parametrize("mark", ["*", "suppressed"])
def test_a_withheld_count_is_asked_about(mark, grid):
    rows = weekly().assign(cases=["520", mark, *map(str, WAVY[:10] + 500)])
    with pytest.raises(UserError, match=r"row 2.*missing or low.*\n *`mark="):
        forecast(rows, 1)
    assert grid(rows, mark={mark: 3}).iloc[0, :2].tolist() == [520, 3]


def test_a_correction_is_not_a_code(grid):
    assert grid(weekly().assign(cases=[-99, -3, *WAVY[:10]])).iloc[0, :2].tolist() == [-99, -3]


@pytest.mark.parametrize(
    ("columns", "last"),
    [
        ({"Meldewoche": ["2020-W52", "2020-W53", "2021-W01"]}, "2021-01-10"),
        ({"anything": ["2020-W52", "2020-W53", "2021-W01"]}, "2021-01-10"),
        ({"year_week": ["2020-52", "2020-53", "2021-01"]}, "2021-01-10"),
        ({"YEAR": ["2020.0", "2020.0", "2021.0"], "WEEK": ["52.0", "53.0", "1.0"]}, "2021-01-09"),
        ({"onset": ["27.12.2020", "03.01.2021", "10.01.2021"]}, "2021-01-10"),
        ({"Jahr": [2020, 2020, 2021], "KW": [52, 53, 1]}, "2021-01-10"),
        ({"Año": [2020, 2020, 2021], "Semana": [52, 53, 1]}, "2021-01-10"),
        ({"MMWR Year": [2020, 2020, 2021], "MMWR Week": [52, 53, 1], "Data As Of": "2021-02-01"}, "2021-01-09"),
        ({"year": [2020, 2021, 2021], "weekofyear": [52, 53, 1]}, "2021-01-10"),
        ({"year": [2019, 2019, 2020], "weekofyear": [52, 1, 2]}, "2020-01-12"),
        ({"start": ["2021-01-03", "2021-01-10", "2021-01-17"], "end": WEEKS[1:4].astype(str)}, "2021-01-23"),
    ],
)
def test_weeks_under_any_header(columns, last, grid):
    read = grid(pd.DataFrame(columns | {"cases": [5, 9, 7]}))
    assert (read.columns[-1], read.iloc[0].tolist()) == (last, [5, 9, 7])


@pytest.mark.parametrize("weeks_a_year", [52, 53])
def test_weeks_that_restart_each_year_keep_their_order_and_lose_only_part_weeks(weeks_a_year, grid):
    years = [pd.date_range(f"{year}-01-01", periods=weeks_a_year, freq="7D") for year in range(2010, 2018)]
    rows = pd.DataFrame({"date": np.concatenate(years), "cases": np.tile(np.arange(weeks_a_year) + 10, 8)})
    read = grid(rows).iloc[0]
    assert read.dropna().tolist() == [*range(10, 62)] * 8
    assert read.index[-1] == "2017-12-24"


def test_bulletins_that_come_out_on_either_of_two_weekdays_are_weekly(grid):
    rows = weekly()
    late = rows.assign(date=rows["date"] + pd.to_timedelta(np.resize([0, 1, 0], 12), unit="D"))
    pd.testing.assert_frame_equal(grid(late), grid(rows))


def test_a_last_bulletin_on_a_monday_does_not_make_the_dates_first_days():
    rows = weekly()
    rows.loc[11, "date"] += pd.Timedelta(days=2)
    assert load_panel(rows).fingerprint == load_panel(weekly()).fingerprint


def test_one_mistyped_weekday_is_read_as_its_week(grid, caplog):
    rows = weekly(region="AB")
    slipped = rows.assign(date=rows["date"].mask(rows.index == 8, "2021-01-29"))
    pd.testing.assert_frame_equal(grid(slipped), grid(rows))
    assert "2021-01-29 as 2021-01-30" in caplog.text


@pytest.mark.parametrize(
    "columns",
    [
        {"month": ["2023-12", "2024-01", "2024-02"]},
        {"period": ["Dec 2023", "Jan 2024", "Feb 2024"]},
        {"date": ["2023-12-01", "2024-01-01", "2024-02-01"]},
        {"Año": [2023, 2024, 2024], "Mes": ["diciembre", "enero", "febrero"]},
        {"year": [2023, 2024, 2024], "month": [12, 1, 2]},
        {"Year": [2023, 2024, 2024], "Month": ["December", "January", "February"]},
    ],
)
def test_a_month_is_dated_by_its_last_day_and_unseen_until_it_ends(columns, grid):
    rows = pd.DataFrame(columns | {"cases": [5, 9, 7]})
    assert grid(rows).loc["all"].to_dict() == {"2023-12-31": 5, "2024-01-31": 9, "2024-02-29": 7}
    assert grid(rows, as_of="2024-02-29").columns[-1] == "2024-01-31"
    assert list(load_panel(rows).dates_ahead(2).astype(str)) == ["2024-03-31", "2024-04-30"]


def test_days_without_a_year_are_not_taken_for_months():
    with pytest.raises(UserError, match="'Jan-20' has no year"):
        load_panel(pd.DataFrame({"date": pd.date_range("2021-01-20", periods=20).strftime("%b-%d"), "cases": 9}))


def test_a_monthly_covariate_is_its_calendar_months_mean():
    days = pd.date_range("2024-01-01", "2024-03-31")
    counts = pd.DataFrame({"month": ["2024-01", "2024-02", "2024-03"], "cases": [5, 9, 7]})
    panel = load_panel(counts, covariates=pd.DataFrame({"date": days, "rain": days.month}))
    assert panel.covariate("rain").tolist() == [[1, 2, 3]]


def test_regions_as_columns_equal_the_long_table(grid):
    rows = weekly(region=["New York", "Texas"])
    wide = rows.pivot(index="date", columns="region", values="cases")
    pd.testing.assert_frame_equal(grid(wide), grid(rows))
    assert load_panel(wide, columns="targets").targets == ["New York", "Texas"]
    assert load_panel(wide.set_axis(["Cases", "Deaths"], axis=1)).targets == ["Cases", "Deaths"]


@pytest.mark.parametrize("names", [["CA", "ID", "NB", "NO"], ["Region 1", "Region 2"], ["01001", "06037"]])
def test_no_region_is_lost_for_its_header(names, grid):
    wide = weekly(region=names).pivot(index="date", columns="region", values="cases")
    assert list(grid(wide).index) == names


@pytest.mark.parametrize("header", ["Bundesland", "Région", "denominazione_regione", "Comunidad Autónoma", "Gemeente"])
def test_places_in_other_languages_and_their_codes_are_no_targets(header):
    rows = weekly(place=["Nord", "Sud"], sex="FM").rename(columns={"place": header})
    panel = load_panel(rows.assign(codice=rows[header].map({"Nord": 3, "Sud": 15}), BFS=rows[header].str.len()))
    assert panel.targets == ["cases"]
    assert panel.known.groups.to_numpy().tolist() == [["Nord", "F"], ["Nord", "M"], ["Sud", "F"], ["Sud", "M"]]


def test_columns_that_describe_the_counts_are_no_targets_unless_named():
    rows = weekly().assign(providers=WAVY[:12], cases_7day_avg=WAVY[1:13] / 2, total=[*[None] * 11, 300])
    assert load_panel(rows).targets == ["cases"]
    assert "providers" in load_panel(rows, target="providers").targets


def test_many_columns_need_a_choice():
    rows = weekly(region="AB").assign(**{f"cases_{n}": WAVY[n : n + 24] for n in range(22)})
    with pytest.raises(UserError, match=r"23 columns.*\n *`value_column="):
        load_panel(rows)
    assert load_panel(rows, target="cases_3").targets == ["cases_3"]


def test_a_further_key_becomes_a_group_that_shares_its_places_facts():
    rows = weekly(region=["01", "02"], age=["<5", "65+"])
    facts = pd.DataFrame({"region": [1, 2], "name": ["Alabama", "Alaska"], "beds": [70, 9]})
    table = forecast(rows, 1, model="baseline", covariates=facts)
    keys = table[["region", "group"]].drop_duplicates().astype(str)
    assert keys.to_numpy().tolist() == [["01", "65+"], ["01", "<5"], ["02", "65+"], ["02", "<5"]]
    panel = load_panel(rows, covariates=facts)
    assert panel.static["beds"].tolist() == [70, 70, 9, 9]
    assert panel.signals("cases").given_static == ("beds",)
    assert panel.known.join_groups(keys)["region"].tolist() == list(panel.regions)


@pytest.mark.parametrize(("shared_by", "parents"), [("region", [1, 1, 2, 2]), ("indicator", [1, 2, 1, 2])])
def test_series_pool_with_those_that_move_like_them(shared_by, parents):
    rows = weekly(region="AB", indicator="xy")
    rows["cases"] = np.where(rows[shared_by].isin(["A", "x"]), WAVY[:12].repeat(4), WAVY[3:15].repeat(4))
    assert load_panel(rows).parents.tolist() == parents


def test_indicators_of_different_kinds_cannot_share_a_target():
    days = pd.date_range("2021-01-01", periods=48)
    rows = pd.DataFrame({"date": days, "in ward": WAVY, "ever ill": WAVY.cumsum()}).melt("date", var_name="indicator")
    with pytest.raises(UserError, match=r"totals for 'ever ill'.*\n *`target_column=.indicator"):
        forecast(rows, 1)
    series = load_panel(rows, target_column="indicator").series
    assert {name: one.cumulative for name, one in series.items()} == {"ever ill": True, "in ward": False}


def test_a_clash_names_the_column_in_which_the_rows_differ():
    rows = weekly(region="AB").assign(status="final")
    with pytest.raises(UserError, match=r"differ in 'status' \(final, draft\)"):
        load_panel(pd.concat([rows, rows[-1:].assign(status="draft", cases=1)]))


def test_a_slip_in_a_name_is_pointed_out(caplog):
    rows = weekly(region=["North", "South"])
    load_panel(rows.assign(region=rows["region"].mask(rows.index == 8, "North.")))
    assert "North, North." in caplog.text


def test_an_escaped_formula_is_restored(saved, grid):
    assert list(grid(saved("region,date,cases\n'=1+1,2020-04-01,3\n's-Gravenhage,2020-04-01,4\n")).index) == [
        "'s-Gravenhage",
        "=1+1",
    ]


def test_dated_snapshots_are_releases(tmp_path, grid):
    for weeks, day in ((10, "2021-03-10"), (11, "2021-03-17")):
        weekly()[:weeks].assign(cases=[*WAVY[: weeks - 1], 3]).to_csv(tmp_path / f"counts_{day}.csv", index=False)
    for data in (tmp_path, sorted(tmp_path.iterdir())):
        assert grid(data, as_of="2021-03-16").iloc[0, 9:].tolist() == [3]
        assert grid(data).iloc[0, 9:].tolist() == [WAVY[9], 3]


def test_history_of_many_columns_lends_the_fullest_that_is_named_like_the_target():
    names = ["c19_adm", "flu_adm_0to4", "flu_adm", "flu_adm_adult", "rsv_adm", "beds"]
    history = weekly(region="AB").assign(**dict.fromkeys(names, WAVY[:24]))
    history.loc[:15, "rsv_adm"] = np.nan
    lent = {
        target: load_panel(weekly().rename(columns={"cases": target}), history=history).known.history[0].targets
        for target in ("wk inc flu hosp", "wk inc rsv hosp")
    }
    assert lent == {"wk inc flu hosp": ["flu_adm"], "wk inc rsv hosp": ["c19_adm"]}


@pytest.mark.parametrize(
    ("name", "options", "targets", "cell", "value"),
    [
        ("ILINet_states.csv", {}, ["%UNWEIGHTED ILI", "ILITOTAL"], ("Alabama", "2010-10-09"), 2.13477),
        ("IfSG_Influenzafaelle.tsv", {}, ["Fallzahl", "Inzidenz"], ("Thüringen | 60+", "2025-08-24"), 0),
        ("dpc-covid19-ita-regioni.csv", {"target": "deceduti"}, ["deceduti"], ("Veneto", "2020-05-26"), 1886),
        ("hungary_chickenpox.csv", {}, ["hungary_chickenpox"], ("ZALA", "2005-01-10"), 26),
        ("nhsn_2025-01-15.csv", {"target": "totalconfflunewadm"}, ["totalconfflunewadm"], ("MS", "2024-04-06"), 53),
        ("nyc_mpox_cases-by-day.csv", {}, ["count"], ("all", "2022-05-19"), 1),
    ],
)
def test_real_files(name, options, targets, cell, value, shared):
    panel = load_panel(shared / "files" / name, **options)
    assert panel.targets == targets
    assert pd.DataFrame(panel.series[targets[0]].reported, panel.regions, panel.dates).loc[cell] == value


def test_cdcs_own_ilinet_file_is_the_same_history_as_the_converted_one(shared):
    files = [shared / "files" / "ILINet_states.csv", shared / "flusight/auxiliary-data/ilinet-2010-2023.csv"]
    raw, converted = load_panel(weekly(), "2021-06-01", history=files).borrowed
    shared_rows = raw.new[raw.regions.get_indexer(converted.regions)]
    assert np.mean(np.isclose(shared_rows, converted.new, rtol=0.02, equal_nan=True)) > 0.98


def test_the_date_again_in_digits_is_no_region_and_a_band_is_no_population(grid):
    wide = weekly(region=["EC", "WC"]).pivot(index="date", columns="region", values="cases")
    assert list(grid(wide.assign(YYYYMMDD=WEEKS.strftime("%Y%m%d"))).index) == ["EC", "WC"]
    assert "population" not in load_panel(weekly(region="AB").assign(population="10,000-30,000")).static


@pytest.mark.parametrize("across", ["date", "region"])
@pytest.mark.parametrize(("name", "week"), [("icu-beds-confirmed.csv", 23), ("flu-confirmed.csv", 161)])
def test_all_of_a_wide_files_name_says_what_it_counts(across, name, week, tmp_path, grid):
    days = pd.date_range("2021-01-03", periods=28).strftime("%F")
    wide = pd.DataFrame({"North": [20, 26, 21, 25, 22, 24, 23] * 4, "South": WAVY[:28]}, days).rename_axis("date")
    (wide.T.rename_axis("region") if across == "date" else wide).to_csv(tmp_path / name)
    assert grid(tmp_path / name, "confirmed", weekly=True).loc["North", "2021-01-30"] == week


@pytest.mark.parametrize("columns", [None, "regions"])
def test_a_region_whose_every_count_is_withheld_is_kept(columns, grid):
    wide = pd.DataFrame({"date": WEEKS, "North": WAVY[:12], "South": WAVY[:12] - 15, "Isles": "*"})
    assert grid(wide, columns=columns, mark="*=2").loc["Isles"].tolist() == [2] * 12


def test_a_stamp_beside_a_column_for_each_date(grid):
    wide = weekly(region="AB").astype({"date": str}).pivot(index="region", columns="date", values="cases")
    assert grid(wide.assign(updated="2021-04-01")).loc["B"].tolist() == WAVY[1:24:2].tolist()
