from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from PIL import Image

import pipeline
from pipeline import UserError, report
from pipeline.cli import app
from pipeline.evaluation.diagnostics import STARTS
from pipeline.report.workbench import contributions_chart


def drawn(figure):
    return {line.get_label(): list(line.get_ydata()) for line in figure.axes[0].lines}


@pytest.mark.parametrize("log", [False, True])
def test_fan_chart_draws_each_series(replayed, log):
    figure = report.fan_chart(replayed, "Île-de-France", origin="2024-12-09", history=3, log=log)
    assert drawn(figure) == {
        "History": [1070, 1080, 1090],
        "As known then": [1070, 1080, 1085],
        "Median (climb <b>)": [1085, 1093, 1101],
        "baseline": [1085, 1085, 1085],
        "<i>sharp</i> (best rival)": [1085, 1101, 1111],
        "Came true": [1100, 1110],
    }
    tops = {band.get_label(): band.get_paths()[0].vertices[:, 1].max() for band in figure.axes[0].collections}
    assert tops == {"95% interval": 1101 + 47.5, "50% interval": 1101 + 25}
    assert figure.axes[0].get_title("left") == "Île-de-France, forecast on 9 December 2024"


def test_a_name_with_dollars_is_not_read_as_mathematics(replayed):
    assert report.fan_chart(replayed, "04")._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"region": "Ile de Frence"}, "Did you mean 'Île-de-France'"),
        ({"region": "01", "origin": "2024-12-10"}, "Choose from: 2024-12-09, 2024-12-16"),
        ({"region": "01", "target": "old"}, "no target 'old'"),
        ({"region": "01", "model": "climb"}, "no model 'climb'"),
    ],
)
def test_fan_chart_names_what_the_run_lacks(replayed, arguments, message):
    with pytest.raises(UserError, match=message):
        report.fan_chart(replayed, **arguments)


def words_in(figure):
    return [text.get_text() for holder in (figure, *figure.legends, *figure.axes) for text in holder.texts]


def test_a_slide_states_the_forecast_and_draws_its_nowcast_and_threshold(grouped, tmp_path):
    figure = report.chart(grouped, tmp_path / "slide.PNG", region="tx", group="65+")
    assert Image.open(tmp_path / "slide.PNG").size == (1920, 1080)
    assert words_in(figure)[:2] == [
        "Texas, 65+: cases",
        "Forecast of 5 January 2025: a median of 220 for 18 January 2025 (95% interval: 173 to 268).\n"
        "The chance of passing 230 by then is 45%.",
    ]
    lines = drawn(figure)
    assert (lines["History"][-1], set(lines["Threshold"])) == (100, {230})
    assert [*lines["Nowcast"], *lines["Median (ensemble)"]] == pytest.approx([200.1, 200.1, 210.1, 220.1])


def test_a_slide_has_past_years_and_the_usual_level_behind_the_forecast_and_takes_a_title(seasons, compound, tmp_path):
    flood = seasons.query("region == 'Flood'").drop(columns="region")
    pipeline.forecast(flood, 2, model=compound(0.5), run=tmp_path, jobs=1)
    figure = report.chart(tmp_path)
    lines = drawn(figure)
    assert words_in(figure)[0] == "Count of cases"
    assert "for February 2025 " in words_in(figure)[1]
    assert lines["Usual for the season"] == [40, 20]
    assert max(lines["Past years"]) == 400 < max(lines["History"]) == 2000
    app(["chart", str(tmp_path), "--title", "Dengue, $1$", "--out", str(tmp_path / "a.svg")], standalone_mode=False)
    assert "Dengue, $1$" in [text.text for text in ElementTree.parse(tmp_path / "a.svg").iterfind(".//{*}text")]


def test_a_regions_groups_get_a_panel_each(grouped):
    figure = report.chart(grouped, region="Texas")
    assert [axes.get_title("left").strip() for axes in figure.axes] == ["Texas, 0-64", "Texas, 65+"]
    assert words_in(figure)[-2:] == ["250 (500) → 520", "100 (200) → 220 · 45%"]
    assert "Member: trend" in drawn(report.fan_chart(grouped, "Texas", group="65+", members=True))


def test_several_regions_are_drawn_by_the_group_that_sums_the_others(grouped):
    grouped.tables["regions"]["is_sum"] = grouped.tables["regions"]["group"] == "0-64"
    assert [axes.get_title("left").strip() for axes in report.chart(grouped).axes] == ["US, 0-64", "Texas, 0-64"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"out": "slide.jpg"}, r"end the name with \.png or \.svg"),
        ({"group": "65"}, r"Did you mean '65\+'"),
        ({"origin": "soon"}, "no origin soon. Choose from: 2025-01-05"),
    ],
)
def test_chart_names_a_mistake(grouped, arguments, message):
    with pytest.raises(UserError, match=message):
        report.chart(grouped, **arguments)


def test_the_command_draws_every_region_of_the_newest_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match="No run under runs/"):
        report.chart()
    weeks = pd.DataFrame({"date": pd.date_range("2024-01-06", periods=9, freq="7D")})
    table = pd.DataFrame({"region": [f"<${size}$>" for size in range(14)], "new": range(14)}).merge(weeks, how="cross")
    pipeline.forecast(table[:9], 2, model="baseline", run="runs/z-older", out="one.csv", jobs=1)
    pipeline.forecast(table, 2, model="baseline", run="runs/newer", jobs=1)
    app(["chart", "--out", "all.svg"], standalone_mode=False)
    texts = [text.text for text in ElementTree.parse("all.svg").iterfind(".//{*}text")]
    assert texts[:28] == [words for size in range(13, -1, -1) for words in (f"<${size}$>", f"{size} → {size}")]


def test_a_grids_long_captions_stay_apart_and_its_lines_stay_in_their_panels(tmp_path):
    weeks = pd.DataFrame({"date": pd.date_range("2024-01-06", periods=9, freq="7D"), "rise": range(9)})
    table = pd.DataFrame({"region": list("abcdefghijklmnop"), "new": 3_000_000}).merge(weeks, how="cross")
    table["new"] += 100_000 * table.pop("rise")
    pipeline.forecast(table, 2, model="baseline", kind="new", exceeds=5, run=tmp_path, jobs=1)
    figure = report.chart(tmp_path)
    figure.draw_without_rendering()
    first, second = (text.get_window_extent() for text in figure.axes[0].texts[1:4:2])
    assert first.x1 < second.x0
    points = next(line for line in figure.axes[0].lines if line.get_label() == "History").get_xydata()
    panels = np.split(points, np.flatnonzero(np.isnan(points[:, 0])))
    assert [len(np.unique(np.floor(panel[1:]), axis=0)) for panel in panels] == [1] * 16


@pytest.mark.parametrize("count", [3, 12, 16])
def test_long_names_stay_apart_and_on_the_slide(count, tmp_path):
    weeks = pd.DataFrame({"date": pd.date_range("2024-01-06", periods=9, freq="7D"), "new": 5})
    names = [f"{letter} MECKLENBURG-WESTERN POMERANIA, WOMEN" for letter in "ABCDEFGHIJKLMNOP"[:count]]
    table = weeks.merge(pd.DataFrame({"region": names}), "cross")
    pipeline.forecast(table, 1, model="baseline", kind="new", run=tmp_path, jobs=1)
    figure = report.chart(tmp_path)
    figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in figure.findobj(Text) if "WOMEN" in text.get_text()]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * count
    assert max(box.x1 for box in boxes) < figure.bbox.x1


def test_error_by_horizon_keeps_to_shared_cells(replayed):
    errors = drawn(report.error_by_horizon(replayed))
    assert errors["climb <b>"] == pytest.approx([(7 + 7 + 3) / 3, (9 + 9 + 11) / 3])
    assert errors["<i>sharp</i>"] == [1, 1]


def test_error_by_round_and_by_region(replayed):
    assert drawn(report.error_by_round(replayed))["baseline"] == [16.25] * 3
    dots = report.error_by_region(replayed).axes[0].lines[-1].get_xydata()
    assert dots.tolist() == [[20, 8], [20, 8], [20, 8], [5, 7]]


def test_calibration_counts_outcomes_inside_each_interval(replayed):
    # The intervals reach 5, 10 and 15 either way, and the six misses are 3, 7, 7, 9, 9 and 11.
    assert drawn(report.calibration(replayed))["climb <b>"][:3] == pytest.approx([1 / 6, 5 / 6, 1])


def test_residuals_put_forecasts_that_are_too_low_on_the_left(replayed):
    axes = report.residuals(replayed).axes[0]
    medians = dict(zip((text.get_text() for text in axes.texts), axes.lines[1:], strict=True))
    assert np.sign([medians[name].get_xdata()[0] for name in ("climb <b>", "<i>sharp</i>")]).tolist() == [-1, 1]


def test_a_rates_residuals_do_not_depend_on_its_unit(tmp_path):
    weeks = pd.date_range("2024-01-06", periods=9, freq="7D")
    found = []
    for per in (0.001, 1000):
        rates = pd.DataFrame({"date": weeks, "rate": per * 1.5 ** np.arange(9)})
        pipeline.backtest(
            rates, 1, weeks[-2] + pd.Timedelta(days=1), model="baseline", kind="rate", out=tmp_path, jobs=1
        )
        found += [
            pipeline.residuals(tmp_path)["baseline"].item(),
            *report.residuals(tmp_path).axes[0].lines[1].get_xdata(),
        ]
    cushion = 1.5**4 / 100  # a hundredth of the median
    assert found == pytest.approx([np.log((1.5**7 + cushion) / (1.5**8 + cushion))] * 4, abs=6e-4)


def test_a_count_of_none_has_an_axis_of_whole_cases(tmp_path):
    none = pd.DataFrame({"date": pd.date_range("2024-01-06", periods=9, freq="7D"), "cases": 0})
    pipeline.forecast(none, 1, model="baseline", kind="new", quantiles=[0.5], run=tmp_path, jobs=1)
    assert report.chart(tmp_path).axes[0].get_yticks().tolist() == [0, 1, 2, 3, 4, 5]


def test_worst_regions(replayed):
    worst = report.worst_regions(pipeline.open_run(replayed))
    assert worst["region"].tolist() == ["01", "02", "03", "04"]
    assert worst["share"].tolist() == pytest.approx(np.array([8, 8, 8, 7]) / 31)
    assert worst.loc[0, "name"] == "Île-de-France"


def test_score_charts_need_a_scored_run(outbreak, tmp_path):
    pipeline.forecast(outbreak, 7, model="baseline", run=tmp_path)
    with pytest.raises(UserError, match="Use a backtest or a replay"):
        report.calibration(tmp_path)


def test_from_a_workbook_of_counts_to_a_sheet_and_a_slide_in_two_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    series = pd.DataFrame({"County": ["Ash", "Ash", "Elm", "Elm"], "Age": ["0-64", "65+"] * 2, "New": [10, 23, 47, 95]})
    weeks = pd.DataFrame({"Date": pd.date_range("2024-01-06", periods=12, freq="7D")})
    series.merge(weeks, how="cross").to_excel("counts.xlsx", index=False)
    options = "--group-column Age --model baseline --jobs 1"
    app(
        f"forecast counts.xlsx --horizon 2 --totals --exceeds 150 --out f.xlsx {options}".split(), standalone_mode=False
    )
    pipeline.forecast(weeks.assign(new=1), 1, model="baseline", run="runs/newer", jobs=1)
    app(["chart", "f.xlsx", "--region", "Total", "--group", "total", "--out", "slide.svg"], standalone_mode=False)

    sheet = pd.read_excel("f.xlsx", "Forecast").groupby(["Region", "Group"]).last()
    total = sheet.loc["Total", "Total"]
    assert total["Mean"] == pytest.approx(sheet.drop("Total").drop("Total", level="Group")["Mean"].sum())
    assert total["Median"] == pytest.approx(175, abs=3)
    assert f"a median of {total['Median']:.0f} for 6 April 2024" in Path("slide.svg").read_text("utf-8")
    assert [axes.get_title("left").strip() for axes in report.chart("f.xlsx").axes] == ["Total", "Elm", "Ash"]
    with pytest.raises(UserError, match=r"No run under runs/ wrote counts\.xlsx"):
        report.chart("counts.xlsx")


def test_contributions_chart_labels_parts_and_features_or_ranks_them_by_importance():
    rows = pd.DataFrame({"feature": ["(trend)", "lag", "gap", STARTS[0]], "value": [np.nan, 2.5, np.nan, np.nan]})
    rows = rows.assign(target="cases", contribution=[0.3, -0.2, 0.1, 9])

    def bars(table):
        axes = contributions_chart(table).axes[0]
        return {
            name.get_text(): bar.get_width() for name, bar in zip(axes.get_yticklabels(), axes.patches, strict=True)
        }

    assert bars(rows) == {"(trend)": 0.3, "lag = 2.5": -0.2, "gap = missing": 0.1}
    assert bars(rows.assign(importance=[4, 3, 2, 9])) == {"(trend)": 4, "lag": 3, "gap": 2}
