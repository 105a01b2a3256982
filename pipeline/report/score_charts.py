"""Charts of a backtest's or replay's scores. For a hub, `target` chooses the leaderboard."""

import base64
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, PercentFormatter

from pipeline.data.cadence import PERIOD
from pipeline.evaluation.quantiles import CELL
from pipeline.evaluation.ranking import breakdown
from pipeline.evaluation.scores import summarise
from pipeline.forecasting.wording import capitalised
from pipeline.messages import UserError
from pipeline.report.colours import BASELINE, BLUE, INK, OTHER_MODELS, OURS, RIVAL, RULE
from pipeline.report.style import NUMBERS, add_legend, canvas, image_bytes, label_dates
from pipeline.report.view import RunOrFolder, RunView, Scoreboard, at_level, central_widths

SIZE = (4.5, 3.6)
FACTORS = np.array([1.001, 1.002, 1.005, 1.01, 1.02, 1.05, 1.1, 1.2, 1.5, 2, 3, 5, 10, 30, 100, 1000])
PAGE_FONT = b"<style>text{font-family:system-ui,Helvetica,Arial,sans-serif!important}</style>"
Scored = RunOrFolder | RunView


def error_by_horizon(run: Scored, target: str | None = None) -> Figure:
    """How error grows with the distance ahead."""
    view, board = _scored(run, target)
    with canvas(SIZE) as (_, axes):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.set(title="Error by horizon", xlabel=f"Horizon, in {PERIOD[view.step]}s")
        return _draw_errors(axes, board.by_cell, board.shared, "horizon")


def error_by_round(run: Scored, target: str | None = None) -> Figure:
    """The error of the forecasts made on each day."""
    _, board = _scored(run, target)
    with canvas(SIZE) as (figure, axes):
        _draw_errors(axes, board, board.scores[board.scores["model"].isin(board.compared)], "origin")
        label_dates(axes)
        if len(origins := board.scores["origin"].drop_duplicates()) < 6:
            axes.set_xticks(origins, origins.dt.strftime("%d %b\n%Y"))
        axes.set(title="Error by round", xlabel="Day of the forecast")
        return figure


def error_by_region(run: Scored, target: str | None = None) -> Figure:
    """A dot is a region. Below the diagonal, we beat the baseline. Errors near zero are drawn along the edges."""
    board = _scored(run, target)[1].by_cell
    errors, name = _errors_by_series(board)[["baseline", "error"]], capitalised(board.loss_name)
    largest = errors.max(axis=None) or 1
    least = min(max(errors.stack().quantile(0.05), largest / 1e4), largest / 10)
    with canvas(SIZE) as (figure, axes):
        axes.loglog([least, largest], [least, largest], color=INK, linewidth=0.7)
        axes.plot(*errors.clip(lower=least).to_numpy().T, "o", color=BLUE, alpha=0.4, markersize=3.5, mew=0)
        axes.minorticks_off()
        for axis in (axes.xaxis, axes.yaxis):
            axis.set(major_locator=LogLocator(subs=(1, 3) if largest < 300 * least else (1,)), major_formatter=NUMBERS)
        axes.set(title="Error by region", xlabel=f"{name}: baseline", ylabel=f"{name}: ours")
        return figure


def calibration(run: Scored, target: str | None = None) -> Figure:
    """How often each central interval held the outcome. Below the diagonal, intervals are too narrow."""
    view, board = _scored(run, target)
    with canvas(SIZE) as (figure, axes):
        axes.plot([0, 1], [0, 1], color=INK, linewidth=0.7, label="Perfect")
        for model, look in _looks(board).items():
            rows = _with_truth(view, board, model)
            sides = pd.DataFrame({"below": rows["truth"] < rows["value"], "up to": rows["truth"] <= rows["value"]})
            shares = sides.groupby(rows["quantile"].round(6)).mean()
            if len(widths := np.array(central_widths(shares.index))):
                lows, highs = (shares.loc[(0.5 + side * widths).round(6)] for side in (-0.5, 0.5))
                axes.plot(widths, highs["up to"].to_numpy() - lows["below"].to_numpy(), **look)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(PercentFormatter(1))
        axes.set(title="Calibration", xlabel="Interval", ylabel="Outcomes inside it", xlim=(0, 1.02), ylim=(0, 1.02))
        return add_legend(figure, 30, most_columns=2)


def residuals(run: Scored, target: str | None = None) -> Figure:
    """Each model's misses. A thick bar spans the middle 50% of them, and a thin one 90%."""
    view, board = _scored(run, target)
    medians = {model: rows for model in board.compared if len(rows := at_level(_with_truth(view, board, model)))}
    with canvas((SIZE[0], max(SIZE[1], 0.55 * len(medians)))) as (figure, axes):
        axes.axvline(0, color=INK, linewidth=0.7)
        for place, (model, rows) in enumerate(medians.items()):
            unit = rows["target"].map({name: spec.unit for name, spec in view.specs.items()}).astype(float)
            misses = np.log((rows["value"].clip(lower=0) + unit) / (rows["truth"].clip(lower=0) + unit))
            low, lower, middle, upper, high = misses.quantile([0.05, 0.25, 0.5, 0.75, 0.95])
            axes.hlines([place] * 2, [low, lower], [high, upper], _looks(board)[model]["color"], linewidth=[1.5, 11])
            axes.plot(middle, place, "o", color=INK, markerfacecolor="white", markersize=5)
            axes.text(0, place - 0.18, model, fontsize=9, transform=axes.get_yaxis_transform())
        reach = max(np.abs(axes.get_xlim()).max(), np.log(FACTORS[1]))
        outer = FACTORS[np.log(FACTORS) <= reach][-1]
        inner = FACTORS[np.abs(np.log(FACTORS) - np.log(outer) / 2).argmin()]
        labels = [f"÷{outer:g}", f"÷{inner:g}", "exact", f"×{inner:g}", f"×{outer:g}"]
        axes.set_xticks(np.log([1 / outer, 1 / inner, 1, inner, outer]), labels)
        axes.grid(axis="x", color=RULE)
        axes.set(title="Residuals", xlabel="Median against truth: too low ← → too high")
        axes.set(xlim=(-reach, reach), yticks=[], ylim=(len(medians) - 0.5, -0.7))
        return figure


def worst_regions(run: Scored, target: str | None = None, count: int = 10) -> pd.DataFrame:
    """`region, name, target, error, baseline, share, origin` for the series that cost our best model most."""
    view, board = _scored(run, target)
    worst = _errors_by_series(board.by_cell).nlargest(count, "share").reset_index(drop=True)
    worst.insert(1, "name", worst["region"].map(view.names))
    return worst


def error_section(view: RunView, board: Scoreboard) -> dict[str, Any]:
    """A leaderboard's charts, as the page embeds them, and its worst regions."""
    by_place_or_time = error_by_round if board.scores["origin"].nunique() > 1 else error_by_region
    charts = []
    for chart in (error_by_horizon, by_place_or_time, calibration, residuals):
        figure = chart(view, board.target)
        svg = base64.b64encode(image_bytes(figure, "svg").replace(b"</svg>", PAGE_FONT + b"</svg>")).decode()
        charts.append({"title": figure.axes[0].get_title("left"), "caption": chart.__doc__, "svg": svg})
    return {"board": board, "charts": charts, "worst": worst_regions(view, board.target)}


def _scored(run: Scored, target: str | None) -> tuple[RunView, Scoreboard]:
    view = run if isinstance(run, RunView) else RunView(run)
    if (board := view.board(target)) is None:
        raise UserError(f"The run has no scores for '{view.target_named(target)}'. Use a backtest or a replay.")
    return view, board


def _looks(board: Scoreboard) -> dict[str, dict[str, Any]]:
    """By model. Markers and dashes differ as well as colours."""
    ours, looks = zip(cycle([OURS, *OTHER_MODELS]), cycle("os^vDPX*h")), {}
    others = {board.rival: (RIVAL, "d"), board.baseline: (BASELINE, "x")}
    for model in board.compared:
        (colour, dashes), marker = others.get(model) or next(ours)
        looks[model] = {"color": colour, "dashes": dashes, "marker": marker, "markersize": 3.5, "label": model}
    return looks


def _draw_errors(axes: Axes, board: Scoreboard, scores: pd.DataFrame, by: str) -> Figure:
    errors = breakdown(scores, board.metric, board.baseline, by)
    for model, look in _looks(board).items():
        axes.plot(by, board.loss, data=errors[errors["model"] == model], **look)
    axes.set(ylabel=capitalised(board.loss_name), ylim=(0, 1.08 * errors[board.loss].max() or 1))
    axes.yaxis.set_major_formatter(NUMBERS)
    return add_legend(axes.figure, 30, most_columns=2)  # type: ignore[arg-type]


def _with_truth(view: RunView, board: Scoreboard, model: str) -> pd.DataFrame:
    """The model's quantiles for the cells that the compared models share."""
    truth = board.shared.drop_duplicates(CELL)[[*CELL, "truth"]].astype({"region": str, "target": str})
    rows = view.rows("forecasts" if model in board.ours else "rivals", model)
    return rows[[*CELL, "quantile", "value"]].merge(truth)


def _errors_by_series(board: Scoreboard) -> pd.DataFrame:
    """By region and target: our `error`, the `baseline`'s, its `share` of all ours, and the worst `origin`."""
    keys, loss = ["region", "target"], board.loss
    ours = board.scores[board.scores["model"] == board.ours[0]].dropna(subset=loss)
    theirs = board.scores[board.scores["model"] == board.baseline].merge(ours[CELL])
    table = pd.DataFrame({"error": summarise(ours, loss, keys), "baseline": summarise(theirs, loss, keys)})
    table["share"] = ours.groupby(keys)[loss].sum() / (ours[loss].sum() or 1)
    by_round = summarise(ours, loss, [*keys, "origin"]).sort_values().reset_index("origin")
    table["origin"] = by_round.groupby(keys)["origin"].last()
    return table.dropna(subset="error").reset_index().astype(dict.fromkeys(keys, str))
