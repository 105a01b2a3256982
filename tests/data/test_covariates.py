import numpy as np
import pandas as pd
import pytest

from pipeline import UserError, forecast, load_panel
from pipeline.data.dataset import load_dataset
from pipeline.data.panel import Panel
from pipeline.settings import Settings

DAYS = pd.date_range("2021-03-01", periods=14)
COUNTS = pd.DataFrame({"date": DAYS.repeat(2), "region": ["01001", "06037"] * 14, "cases": np.arange(28) % 5 + 9})
MOBILITY = COUNTS.rename(columns={"cases": "mobility"}).assign(mobility=np.arange(28.0))


def test_ids_that_a_spreadsheet_mangled_are_matched(saved):
    panel = load_panel(COUNTS, covariates=saved("fips,beds\n6037.0,9\n1001.0,5\n"))
    assert panel.static["beds"].to_dict() == {"01001": 5, "06037": 9}


def test_a_dated_covariate_keeps_rows_whose_id_is_spelt_otherwise():
    slipped = MOBILITY.assign(region=MOBILITY["region"].mask(MOBILITY.index < 20, MOBILITY["region"].str[1:]))
    assert load_panel(COUNTS, covariates=slipped).covariate("mobility").T.ravel().tolist() == list(range(28))


def test_a_join_is_never_silently_empty_or_partial(saved, caplog):
    with pytest.raises(UserError, match="It has Kent; the data has 01001, 06037"):
        load_panel(COUNTS, covariates=saved("county,beds\nKent,5\n"))
    load_panel(COUNTS, covariates=saved("fips,beds\n01001,5\n"))
    assert "no rows for 1 region: 06037" in caplog.text


def test_a_states_rows_serve_its_counties(saved):
    panel = load_panel(COUNTS, covariates=saved("state_fips,date,tests\n1,2021-03-13,5\n6,2021-03-14,9\n"))
    assert panel.covariate("tests")[:, -1].tolist() == [5, 9]


@pytest.mark.parametrize(
    "table",
    [
        MOBILITY,
        MOBILITY.melt(["date", "region"]),
        MOBILITY.assign(date=MOBILITY["date"].astype(str)).pivot(index="region", columns="date", values="mobility"),
    ],
    ids=["long", "names in a column", "wide"],
)
def test_a_dated_covariate_is_cut_at_the_origin_unless_known_ahead(table, tmp_path):
    table.to_csv(path := tmp_path / "mobility.csv")
    cut = load_panel(COUNTS, "2021-03-11", covariates=path)
    assert cut.static.empty
    assert cut.covariate("mobility", 2)[0, -3:].tolist() == [18, 18, 18]
    known = load_panel(COUNTS, "2021-03-11", covariates=path, known_ahead="mobility")
    assert known.covariate("mobility", 2)[0, -3:].tolist() == [18, 20, 22]


def test_a_calendar_with_no_regions_applies_to_all(saved):
    path = saved("date,name,holiday\n2021-03-14,,no\n2021-03-15,Spring Day,Yes\n2021-03-16,,no\n")
    panel = load_panel(COUNTS, covariates=path, known_ahead="holiday")
    assert panel.covariate("holiday", 2)[:, -3:].tolist() == [[0, 1, 0]] * 2


def test_a_yearly_figure_is_unknown_until_its_year_ends(saved):
    panel = load_panel(COUNTS, covariates=saved("region,year,smokers\n01001,2020,20\n01001,2021,99\n"))
    assert panel.covariate("smokers")[0, -1] == 20


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("date,holiday\n2021-03-02,1\n2021-03-16,1\n", {"known_ahead": "holiday"}, "Add rows with 0"),
        ("date,holiday\n2021-03-02,1\n", {"known_ahead": "holidy"}, "Did you mean 'holiday'"),
        ("region,beds\n01001,5\n01001,6\n", {}, "different rows for 01001"),
        ("region,heat\n01001,(14.5)\n06037,(3)\n", {}, "row 2, column 'heat'.*not a number"),
        ("region,month,heat\n01001,0,5\n", {}, "row 2, column 'month'"),
        ("region,month,heat\n01001,1,5\n01001,1,6\n", {}, "row 3, column 'month'"),
        ("date,heat\n2021-03-02,1\n2021-03-03,1\n1021-03-04,2\n", {}, "row 4: 1021-03-04"),
    ],
)
def test_covariates_that_could_be_misread_are_refused(text, options, message, saved):
    with pytest.raises(UserError, match=message):
        load_panel(COUNTS, covariates=saved(text), **options)


def test_files_with_the_same_columns_are_parts_of_one_table():
    panel = load_panel(COUNTS, covariates=[MOBILITY[:10], MOBILITY[10:]])
    assert panel.covariate("mobility").T.ravel().tolist() == list(range(28))


def test_one_covariate_cannot_replace_another():
    with pytest.raises(UserError, match="also gives mobility"):
        load_panel(COUNTS, covariates=[MOBILITY, MOBILITY])


def test_covariates_and_history_after_the_origin_change_nothing(outbreak):
    def run(later, earlier=1):
        scale = np.where(outbreak["date"] >= "2021-03-14", later, earlier)
        keys, new = outbreak[["date", "region"]], outbreak.groupby("region")["cases"].diff().fillna(0)
        extras = {
            "covariates": keys.assign(lead=new.shift(-18).fillna(0) * scale),
            "history": keys.assign(new_visits=new * scale ** outbreak["date"].dt.day_of_week),
        }
        return forecast(outbreak, 4, "2021-03-14", model="lightgbm", target="cases", booster={"trees": 10}, **extras)

    first = run(later=1)
    pd.testing.assert_frame_equal(run(later=3), first)
    assert not run(later=1, earlier=0).equals(first)


def test_history_that_has_ended_is_prepared_once_for_all_later_origins():
    history = COUNTS.assign(date=COUNTS["date"] - pd.Timedelta(days=7))
    dataset = load_dataset(COUNTS, Settings(history=history))
    early, late, later = (Panel.as_of(dataset, f"2021-03-{day:02}").borrowed[0] for day in (5, 14, 15))
    assert (len(early.dates), len(late.dates)) == (11, 14)
    assert late is later


def test_real_covariates(shared):
    contest = shared / "sberbank-2020"
    panel = load_panel(contest, covariates=sorted((contest / "covariates").glob("*.csv")))
    albania = panel.regions.get_loc("ALB")
    assert panel.static.loc["ALB", "Health_exp_pct_GDP_2016"] == 6.7
    assert panel.static.loc["AFG", "PopTotal 0-19"] == 20906
    assert panel.covariate("isolation")[panel.regions.get_loc("RU-SPE"), panel.dates.get_loc("2020-02-24")] == 2.6
    smoking = pd.read_csv(contest / "covariates" / "share-of-adults-who-smoke.csv").query("Code == 'ALB'")
    assert panel.covariate(smoking.columns[-1])[albania, -1] == smoking.iloc[-1, -1]
