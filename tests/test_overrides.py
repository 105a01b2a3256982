import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pipeline
from pipeline import UserError
from pipeline.models import Model, Prediction

HEADER = "region,action,value,target,date\n"
DAYS = pd.date_range("2024-01-01", periods=20)
COUNTS = pd.concat(
    pd.DataFrame({"date": DAYS, "region": region, "region_name": name, "total": 50 * np.arange(1, 21), "new": 50})
    for region, name in (("01001", "Autauga"), ("US/Alaska", "The North"))
)
"""On 20 January each region's total is 1,000."""


class Hundred(Model):
    name = "hundred"

    def predict(self, panel, task):
        return Prediction(np.tile([80.0, 100.0, 130.0], (len(panel.regions), task.horizon, 1)))


OPTIONS = {"model": Hundred(), "quantiles": [0.1, 0.5, 0.9], "region_column": "region", "jobs": 1}


def cube(table, target, region="01001"):
    """Dates by levels."""
    return table.query("region == @region and target == @target")["value"].to_numpy().reshape(-1, 3)


@pytest.fixture
def edit(tmp_path):
    def edited(text, encoding="utf-8", **options):
        (tmp_path / "edits.csv").write_bytes(text.encode(encoding))
        return pipeline.forecast(COUNTS, 3, overrides=tmp_path / "edits.csv", **OPTIONS | options)

    return edited


@pytest.mark.parametrize(
    ("rows", "totals", "new"),
    [
        ("01001,flat,,,", [1000, 1000, 1000], [50, 50, 50]),
        ("01001,model,baseline,,", [1050, 1100, 1150], [50, 50, 50]),
        ("01001,scale,1.5,,", [1150, 1300, 1450], [150, 150, 150]),
        ("01001,scale,150%,new,2024-01-22", [1100, 1200, 1300], [100, 150, 100]),
        ("01001,cap,1250,total,\n01001,cap,90,new,", [1100, 1200, 1250], [90, 90, 90]),
        ("01001,set,1500,total,2024-01-22", [1100, 1500, 1600], [100, 100, 100]),
        ("01001,set,1050,total,2024-01-22", [1050, 1050, 1150], [100, 100, 100]),
        ("01001,set,2000,total,2024-01-23\n01001,set,1010,total,2024-01-21", [1010, 1110, 2000], [100, 100, 100]),
        ("01001,cap,120,new,\n01001,set,7,new,2024-01-21\n01001,scale,2,new,", [1100, 1200, 1300], [7, 120, 120]),
        ("01001,scale,2,new,\n01001,scale,2,new,", [1100, 1200, 1300], [200, 200, 200]),
    ],
)
def test_each_action_gives_its_medians_and_leaves_other_regions_alone(edit, rows, totals, new):
    table = edit(HEADER + rows)
    assert (cube(table, "total")[:, 1].tolist(), cube(table, "new")[:, 1].tolist()) == (totals, new)
    assert cube(table, "total", "US/Alaska")[-1].tolist() == [1240, 1300, 1390]


def test_an_interval_follows_a_set_median(edit):
    assert cube(edit(HEADER + "01001,set,201,new,"), "new")[0].tolist() == [161, 201, 261]


@given(
    st.dictionaries(
        st.tuples(st.sampled_from(["flat", "scale", "set", "cap"]), st.sampled_from([None, 21, 22, 23])),
        st.integers(0, 600),
        min_size=1,
        max_size=4,
    )
)
def test_quantiles_stay_ordered_and_totals_never_fall(edits):
    rows = [
        (action, {"flat": None, "scale": size / 200}.get(action, 1000 + size), day and f"2024-01-{day}")
        for (action, day), size in edits.items()
    ]
    overrides = pd.DataFrame(rows, columns=["action", "value", "date"]).assign(region="01001")
    try:
        values = cube(pipeline.forecast(COUNTS, 3, target="total", overrides=overrides, **OPTIONS), "total")
    except UserError as error:
        assert "brings this value down" in str(error)
        return
    assert (np.diff(values, axis=1) >= 0).all()
    assert (np.diff(values, axis=0, prepend=1000) >= 0).all()


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Region;Action;Value;Target;Date\r\n1001;Set;1500,5;Total;22.01.2024\r\nalaska;Hold flat;;;\r\n", "utf-8-sig"),
        (
            " date ,location,target,action,value\n,The North,n/a,FLAT,-\n\n22 Jan 2024, autauga ,total,set,1500.5",
            "ascii",
        ),
        (
            "region\taction\tvalue\ttarget\tdate\twho\n"
            "1001.0\tset\t1,500.5\ttotal\t1/22/24\tcafé\nUS/Alaska\tflat\t\t\t\t\n",
            "utf-16",
        ),
    ],
)
def test_untidy_files_read_like_the_clean_one(edit, text, encoding):
    clean = edit(HEADER + "01001,set,1500.5,total,2024-01-22\nUS/Alaska,flat,,,")
    pd.testing.assert_frame_equal(edit(text, encoding), clean)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("Autaga,flat,,,", "row 2: no region 'Autaga'. Did you mean 'Autauga'"),
        ("01001,scael,2,,", "row 2: no action 'scael'. Did you mean 'scale'"),
        ("01001,model,arma,,", "row 2: no model 'arma'. Did you mean 'arima'"),
        ("01001,flat,,totl,", "row 2: .*no target 'totl'. Did you mean 'total'"),
        ("01001,scale,,,", "row 2: 'scale' needs a value"),
        ("01001,scale,-20%,,", "row 2: 'scale' needs a value of zero or more"),
        ("01001,scale,+20%,,", "row 2: give 'scale' a factor"),
        ("01001,scale,lots,,", "row 2, column 'value': 'lots' is not a number"),
        ("01001,flat,30,,", "row 2: 'flat' holds the last value"),
        ("01001,cap,2000,,", "row 2: say which target"),
        ("01001,set,70,total,", "row 2: the total for 01001 is already 1,000"),
        ("01001,flat,,,2024-02-01", "row 2: 2024-02-01 is not one of the dates forecast, 2024-01-21 to 2024-01-23"),
        ("01001,scale,2,,\nAutauga,scale,3,,", "row 3: contradicts row 2"),
        ("01001,set,1900,total,2024-01-21\n01001,set,1200,total,2024-01-23", "row 2: .* down to 1,200"),
    ],
)
def test_mistakes_name_their_row(edit, rows, message):
    with pytest.raises(UserError, match=f"edits.csv, {message}"):
        edit(HEADER + rows)


def test_an_edit_that_would_do_nothing_is_refused(edit):
    with pytest.raises(UserError, match="row 3: this run does not forecast 'new' for 01001"):
        edit(HEADER + "01001,flat,,total,\n01001,flat,,new,", target="total")
    with pytest.raises(UserError, match=r"unknown column 'traget'\. Did you mean 'target'"):
        edit("region,action,traget\n01001,flat,new")


@pytest.mark.parametrize(("name", "value"), [("until", "2024-01-22"), ("quantile", "0.9"), ("series", "new")])
def test_a_column_that_may_narrow_an_edit_is_not_ignored(edit, name, value):
    with pytest.raises(UserError, match=f"unknown column '{name}'"):
        edit(f"region,action,{name}\n01001,flat,{value}")


def test_the_run_keeps_the_edits_in_a_file_that_gives_the_same_forecast(edit, tmp_path):
    rows = "Autauga,set,1234.5,total,2024-01-22,why\nThe North,model,baseline,,,\nThe North,flat,,new,,"
    table = edit(HEADER.replace("\n", ",note\n") + rows, run=tmp_path / "run")
    kept = pipeline.open_run(tmp_path / "run").tables
    assert kept["overrides"]["note"].tolist() == ["why", "", ""]
    assert cube(kept["unedited"], "total")[:, 1].tolist() == [1100, 1200, 1300]
    pd.testing.assert_frame_equal(edit((tmp_path / "run" / "overrides.csv").read_text()), table)


def test_standings_say_who_was_edited_and_the_yardstick_is_not():
    options = OPTIONS | {"model": [Hundred(), "baseline"]}
    overrides = pd.DataFrame({"region": ["01001"], "action": ["scale"], "value": [3]})
    board = pipeline.backtest(COUNTS, 3, overrides=overrides, **options).set_index("model")
    assert board["note"].to_dict() == {"baseline": "", "hundred": "edited by hand"}
    assert board.loc["baseline", "mae"] == 0


def test_an_edit_applies_to_its_group_or_to_all_of_a_regions(tmp_path):
    grouped = pd.concat([COUNTS.assign(age=age).drop(columns="total") for age in ("child", "adult")])

    def medians(rows):
        (tmp_path / "edits.csv").write_text("region,group,action,value\n" + rows)
        table = pipeline.forecast(grouped, 1, overrides=tmp_path / "edits.csv", group_column="age", **OPTIONS)
        return table.query("quantile == 0.5").set_index(["region", "group"])["value"].sort_index().tolist()

    assert medians("Autauga,Child,set,7\nAlaska,,scale,2") == [100, 7, 200, 200]
    for rows, message in [("01001,,set,7", "say which group"), ("01001,teen,scale,2", "no group 'teen'")]:
        with pytest.raises(UserError, match=message):
            medians(rows)


def test_an_edit_keeps_a_percentage_under_100():
    weeks = pd.DataFrame({"date": pd.date_range("2024-01-06", periods=12, freq="7D"), "region": "a", "full": 70})
    edit = pd.DataFrame({"region": ["a"], "action": "scale", "value": 2})
    options = {"model": "baseline", "kind": "share", "overrides": edit, "jobs": 1}
    for paths in (None, 50):
        assert pipeline.forecast(weeks, 2, paths=paths, **options)["value"].max() == 100
