"""Which series are parts of which, and finding them by name."""

import numpy as np
import pandas as pd
import pytest

from pipeline import UserError, forecast, load_panel
from pipeline.data.names import SeriesNames
from pipeline.data.nesting import overlapping_ranges, own_totals
from pipeline.data.reading.regions import parents_of

WEEKS = pd.date_range("2023-01-07", periods=60, freq="7D", name="date")
WAVE = 1 + 0.8 * np.sin(np.arange(len(WEEKS)) / 5)


def counts(seed=0, wave=WAVE, **means):
    """Columns of Poisson counts that share one wave."""
    expected = np.outer(wave * np.ones(len(WEEKS)), list(means.values()))
    return pd.DataFrame(np.random.default_rng(seed).poisson(expected), WEEKS, list(means))


def totals_in(wide):
    return own_totals(wide.T.astype(float), parents_of(list(wide), {}))


def long(wide, key="region"):
    return wide.rename_axis(columns=key).stack().dropna().reset_index(name="cases")


def hierarchy_of(rows, **options):
    return load_panel(rows, kind="new", **options).hierarchy


def parts_of(hierarchy):
    rows = zip(hierarchy.sums.index, hierarchy.members.toarray(), strict=True)
    return {name: set(hierarchy.keys.index[(row > 0) & ~hierarchy.ended]) for name, row in rows}


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("wave", [1, WAVE])
def test_a_total_shares_its_parts_noise_and_a_large_region_does_not(seed, wave):
    wide = counts(seed, wave, a=700, b=90, c=160, unassigned=60, large=1010)
    parts = wide[["a", "b", "c"]]
    for total in (parts.sum(axis=1) + wide["unassigned"], (parts.sum(axis=1) * 1.07).round()):
        assert totals_in(parts.assign(Realm=total)) == {"Realm": {"a", "b", "c"}}
    assert totals_in(parts.assign(**{"All Souls": wide["large"]})) == {}


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("size", [3, 500])
def test_totals_within_totals_are_found_by_their_values(seed, size):
    wide = counts(seed, **{name: size * (1 + at % 3) for at, name in enumerate("abcdefgh")})
    expected = {"East": set("abc"), "West": set("defg"), "Isle": {"h"}, "Land": set("abcdefgh")}
    found = totals_in(wide.assign(**{name: wide[list(parts)].sum(axis=1) for name, parts in expected.items()}))
    twin = {"h": "Isle"} if "h" in found else {}  # nothing says which of two copies is the total
    assert {
        twin.get(name, name): {"h" if p == "Isle" else p for p in parts} for name, parts in found.items()
    } == expected


def test_a_region_that_only_moves_with_a_few_others_is_not_their_total():
    wide = counts(a=300, b=200, c=900, d=1500, own=150)
    wide["own"] += wide["a"] + wide["b"]
    assert totals_in(wide) == {}


@pytest.mark.parametrize("mean", [0.02, 0.3, 5, 2000])
def test_no_total_is_found_among_many_unrelated_regions(mean):
    assert totals_in(counts(**{f"r{at}": mean * (1 + at % 7) for at in range(80)})) == {}


def test_a_row_that_only_loosely_equals_the_sum_of_many_is_asked_about():
    rows = long(counts(Realm=950, a=400, b=250, c=200, d=100, e=50))

    def regions(**options):
        return set(forecast(rows, 1, model="baseline", **options)["region"])

    with pytest.raises(UserError, match=r'their total.*\n *`total_row="Realm"`\n *`total_row="none"`'):
        regions(totals=True)
    assert regions() == regions(totals=True, total_row="Realm") == {"Realm", *"abcde"}
    assert parts_of(hierarchy_of(rows, total_row="none")) == {"Total": {"Realm", *"abcde"}}
    with pytest.raises(UserError, match="Did you mean 'Realm'"):
        regions(total_row="Relm")


def test_a_second_breakdown_of_a_named_total_is_not_added():
    wide = counts(young=300, old=500)
    wide["Overall"] = wide.sum(axis=1)
    wide["Female"] = np.random.default_rng(0).binomial(wide["Overall"], 0.5)
    wide["Male"] = wide["Overall"] - wide["Female"]
    assert set(wide) - set(totals_in(wide)) in ({"young", "old"}, {"Female", "Male"})


@pytest.mark.parametrize(
    ("labels", "left_over"),
    [
        (["0-14", "15-59", "60+", "00+", "Unknown"], {"00+"}),
        (["<18", "18-49 years", "50-64 years", "60+", "65 and over"], {"60+"}),
        (["0-5", "5-10", "10+"], set()),
        (["0-17/f", "0-17/m", "18+/f", "18+/m", "65+/m"], {"65+/m"}),
        (["01-02", "01-03", "01-04"], set()),
    ],
)
def test_ages_are_counted_once(labels, left_over):
    assert set(overlapping_ranges(labels)) == left_over


def test_each_region_adds_up_its_own_ages():
    ages = {"Kent": {"0-49": 50, "50-69": 40, "70+": 50, "80+": 9}, "Fife": {"0-15": 20, "16+": 70}}
    rows = pd.concat(long(counts(**means), "age_group").assign(region=name) for name, means in ages.items())
    parts = parts_of(hierarchy_of(rows, group_column="age_group"))
    assert parts["Total | Total"] == {"Kent | 0-49", "Kent | 50-69", "Kent | 70+", "Fife | 0-15", "Fife | 16+"}


def test_unlike_quantities_add_over_regions_only():
    means = {"Tests": 900, "Cases": 90, "Deaths": 9}
    rows = pd.concat(long(counts(at, **means), "indicator").assign(region=f"R{at}") for at in (1, 2))
    assert set(hierarchy_of(rows, group_column="indicator").sums.index) == {
        "Total | Tests",
        "Total | Cases",
        "Total | Deaths",
    }


def test_a_parents_own_row_is_its_total_or_one_more_part():
    wide = counts(**{"A/x": 100, "A/y": 200, "F": 5000, "F/island": 10, "B/x": 100, "B/y": 100, "B": 20})
    wide = wide.assign(A=wide["A/x"] + wide["A/y"], B=wide["B"] + wide["B/x"] + wide["B/y"])
    assert parts_of(hierarchy_of(long(wide))) == {
        "A": {"A/x", "A/y"},
        "F (total)": {"F", "F/island"},
        "Total": {"A/x", "A/y", "F", "F/island", "B"},  # B has cases of no known district
    }


def test_a_slash_in_a_name_is_no_parent():
    hierarchy = hierarchy_of(long(counts(**{"Leeds/Bradford": 50, "Raleigh/Durham": 70, "York": 30})))
    assert list(hierarchy.sums.index) == ["Total"]
    assert not hierarchy.parents.any()


def test_a_series_that_has_ended_is_in_no_total_but_a_late_one_is():
    wide = counts(wave=1, on=100, gone=200, late=400, old_name=1600, new_name=1600).astype(float)
    for name, missing in {
        "gone": WEEKS[-20:],
        "late": WEEKS[-1:],
        "old_name": WEEKS[-2:],
        "new_name": WEEKS[:-2],
    }.items():
        wide.loc[missing, name] = np.nan
    panel = load_panel(long(wide), kind="new", absent="missing")
    assert parts_of(panel.hierarchy) == {"Total": {"on", "late", "new_name"}}
    past = panel.sums().loc["Total"]
    np.testing.assert_array_equal(past, [*wide.sum(axis=1)[:-1], np.nan])


def test_a_region_is_found_by_id_name_or_alias_with_all_its_groups():
    rows = pd.concat(long(counts(**{"09": 50, "11": 70})).assign(age_group=age) for age in ("0-59", "60+"))
    facts = pd.DataFrame({"region": ["09", "11"], "name": ["Bayern", "Berlin"], "code": ["BY", "BE"], "zone": "x"})
    names = SeriesNames.of(load_panel(rows, kind="new", group_column="age_group", covariates=[facts]).known)
    for spelling in ("09", "9", "bayern", "BY"):
        assert list(names.find(spelling)) == ["09 | 0-59", "09 | 60+"]
    assert list(names.find("Berlin", "60+")) == list(names.find("Berlin, 60+")) == ["11 | 60+"]
    with pytest.raises(UserError, match=r"No region 'Bayer'\. Did you mean 'Bayern'"):
        names.find("Bayer")


def test_a_short_series_as_large_as_all_the_others_is_hardly_ever_taken_for_their_total():
    files = (counts(seed, 1, **{"All Hallows": 180, "a": 120, "b": 60})[:16] for seed in range(100))
    assert not any(map(totals_in, files))


@pytest.mark.parametrize(("key", "own"), [("age_group", 0), ("disease", 5000)])
def test_a_group_of_people_does_not_take_its_regions_population(key, own):
    rows = long(counts(a=50, b=70), key).assign(region="Kent", population=5000)
    people = hierarchy_of(rows).population_with_sums.fillna(0)
    assert people.to_dict() == {"Kent | a": own, "Kent | b": own} | ({} if own else {"Kent | Total": 5000})


@pytest.mark.parametrize("seed", range(3))
def test_no_total_is_found_among_rolling_sums_with_gaps(seed):
    wide = counts(seed, **{f"r{at}": 20 * 1.2**at for at in range(30)}).rolling(7).sum()[6:]
    wide.iloc[np.arange(len(wide)) % 7 > 0, ::3] = np.nan
    assert totals_in(wide) == {}


def test_a_total_that_one_indicator_shows_is_the_total_of_the_others_too():
    deaths, tests = counts(1, a=50, b=30, c=20), counts(2, a=5000, b=3000, c=2000)
    tables = {
        "deaths": deaths.assign(Realm=deaths.sum(axis=1)),
        "tests": tests.assign(Realm=tests.sum(axis=1) + counts(3, at_home=9000)["at_home"]),
    }
    rows = pd.concat(long(wide).assign(indicator=name) for name, wide in tables.items())
    hierarchy = hierarchy_of(rows, group_column="indicator")
    assert parts_of(hierarchy) == {"Realm | deaths": {"a | deaths", "b | deaths", "c | deaths"}}


def test_a_total_that_has_ended_is_judged_by_its_last_values():
    wide = counts(a=500, b=300, c=200).astype(float)
    for extra, sums in {0: ["Total"], 400: []}.items():
        total = (wide.sum(axis=1) + extra)[:20]
        assert list(hierarchy_of(long(wide.assign(Total=total)), absent="missing").sums.index) == sums


def test_a_running_total_that_holds_an_ended_part_is_not_the_sum_of_the_rest():
    wide = counts(a=500, b=300, c=20).astype(float)
    wide.loc[WEEKS[30:], "c"] = np.nan
    totals = wide.assign(Total=wide.sum(axis=1)).cumsum()
    hierarchy = load_panel(long(totals)).hierarchy
    assert hierarchy.sums.empty and list(hierarchy.own_totals.index) == ["Total"]
