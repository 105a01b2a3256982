import numpy as np
import pytest

import pipeline
from pipeline import UserError, report


def drawn(figure):
    return {line.get_label(): list(line.get_ydata()) for line in figure.axes[0].lines}


@pytest.mark.parametrize("log", [False, True])
def test_fan_chart_draws_each_series(replayed, log):
    figure = report.fan_chart(replayed, "Île-de-France", origin="2024-12-09", history=3, log=log)
    assert drawn(figure) == {
        "History": [1070, 1080, 1090],
        "As known then": [1070, 1080, 1085],
        "climb <b>": [1085, 1093, 1101],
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
        ({"region": "Ile de France"}, "Did you mean 'Île-de-France'"),
        ({"region": "01", "origin": "2024-12-10"}, "Choose from: 2024-12-09, 2024-12-16"),
        ({"region": "01", "target": "old"}, "no target 'old'"),
        ({"region": "01", "model": "climb"}, "no model 'climb'"),
    ],
)
def test_fan_chart_names_what_the_run_lacks(replayed, arguments, message):
    with pytest.raises(UserError, match=message):
        report.fan_chart(replayed, **arguments)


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


def test_worst_regions(replayed):
    worst = report.worst_regions(pipeline.open_run(replayed))
    assert worst["region"].tolist() == ["01", "02", "03", "04"]
    assert worst["share"].tolist() == pytest.approx(np.array([8, 8, 8, 7]) / 31)
    assert worst.loc[0, "name"] == "Île-de-France"


def test_score_charts_need_a_scored_run(outbreak, tmp_path):
    pipeline.forecast(outbreak, 7, model="baseline", run=tmp_path)
    with pytest.raises(UserError, match="Use a backtest or a replay"):
        report.calibration(tmp_path)
