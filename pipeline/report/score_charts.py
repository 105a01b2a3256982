"""Charts of a backtest's or replay's scores. For a hub, `target` chooses the leaderboard."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, PercentFormatter

from pipeline.data.cadence import PERIOD
from pipeline.data.spec import unit_of
from pipeline.evaluation.ranking import breakdown
from pipeline.evaluation.scores import CELL, coverage, summarise
from pipeline.messages import UserError
from pipeline.report import style
from pipeline.report.style import canvas, label_dates
from pipeline.report.view import RunOrFolder, RunView, Scoreboard, central_widths
from pipeline.report.wording import capitalised, number

SIZE = (4.5, 3.6)
FACTORS = np.array([1.001, 1.002, 1.005, 1.01, 1.02, 1.05, 1.1, 1.2, 1.5, 2, 3, 5, 10, 30, 100, 1000])
Scored = RunOrFolder | RunView


def error_by_horizon(run: Scored, target: str | None = None) -> Figure:
    view, board = _scored(run, target)
    with canvas(SIZE) as (figure, axes):
        _errors(axes, board.by_cell, board.shared, "horizon")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.set(title="Error by horizon", xlabel=f"Horizon, in {PERIOD[view.run.record['step']]}s")
        return _with_legend(figure)


def error_by_round(run: Scored, target: str | None = None) -> Figure:
    _, board = _scored(run, target)
    with canvas(SIZE) as (figure, axes):
        _errors(axes, board, board.scores[board.scores["model"].isin(board.compared)], "origin")
        label_dates(axes)
        if len(origins := board.scores["origin"].drop_duplicates()) < 6:
            axes.set_xticks(origins, origins.dt.strftime("%d %b\n%Y"))
        axes.set(title="Error by round", xlabel="Day of the forecast")
        return _with_legend(figure)


def error_by_region(run: Scored, target: str | None = None) -> Figure:
    """A dot for each region and target. Below the diagonal, our best model beat the baseline."""
    _, board = _scored(run, target)
    errors = _errors_by_series(board.by_cell)[["baseline", "error"]]
    # The axes are logarithmic, so the smallest errors, zero among them, are drawn at the edge.
    largest = errors.max(axis=None) or 1
    least = min(max(errors.stack().quantile(0.05), largest / 1e4), largest / 10)
    with canvas(SIZE) as (figure, axes):
        axes.loglog([least, largest], [least, largest], color=style.INK, linewidth=0.7)
        axes.plot(*errors.clip(lower=least).to_numpy().T, "o", color=style.BLUE, alpha=0.4, markersize=3.5, mew=0)
        axes.minorticks_off()
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(LogLocator(subs=(1, 3) if largest < 300 * least else (1,)))
            axis.set_major_formatter(lambda value, _: number(value))
        name = capitalised(board.by_cell.loss_name)
        axes.set(title="Error by region", xlabel=f"{name}: baseline", ylabel=f"{name}: ours")
        return figure


def calibration(run: Scored, target: str | None = None) -> Figure:
    """How often each central interval held the truth. Below the diagonal, intervals are too narrow."""
    view, board = _scored(run, target)
    with canvas(SIZE) as (figure, axes):
        axes.plot([0, 1], [0, 1], color=style.INK, linewidth=0.7, label="Perfect")
        for model, look in _looks(board).items():
            if len(held := _coverages(*_quantiles_and_truth(view, board, model))):
                axes.plot(held, **look)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.set(title="Calibration", xlabel="Interval", ylabel="Outcomes inside it", xlim=(0, 1.02), ylim=(0, 1.02))
        return _with_legend(figure)


def residuals(run: Scored, target: str | None = None) -> Figure:
    """Each model's misses side by side. A box holds half of them, and its whiskers nine in ten."""
    view, board = _scored(run, target)
    looks = _looks(board)
    misses = {model: _log_residuals(*_quantiles_and_truth(view, board, model)) for model in looks}
    misses = {model: values for model, values in misses.items() if len(values)}
    with canvas((SIZE[0], max(SIZE[1], 0.55 * len(misses)))) as (figure, axes):
        axes.axvline(0, color=style.INK, linewidth=0.7)
        for row, (model, values) in enumerate(misses.items()):
            low, lower, middle, upper, high = values.quantile([0.05, 0.25, 0.5, 0.75, 0.95])
            axes.hlines([row, row], [low, lower], [high, upper], looks[model]["color"], linewidth=[1.5, 11])
            axes.plot(middle, row, "o", color=style.INK, markerfacecolor="white", markersize=5)
            axes.text(0, row - 0.18, model, fontsize=9, transform=axes.get_yaxis_transform())
        _label_ratios(axes)
        axes.grid(axis="x", color=style.RULE)
        axes.set(title="Residuals", yticks=[], ylim=(len(misses) - 0.5, -0.7))
        axes.set_xlabel("Median against truth: too low ← → too high")
        return figure


def worst_regions(run: Scored, target: str | None = None, count: int = 10) -> pd.DataFrame:
    """`region, name, target, error, baseline, share, origin` for the series that cost our best model most."""
    view, board = _scored(run, target)
    worst = _errors_by_series(board.by_cell).nlargest(count, "share").reset_index(drop=True)
    worst.insert(1, "name", worst["region"].map(view.names))
    return worst


def _scored(run: Scored, target: str | None) -> tuple[RunView, Scoreboard]:
    view = RunView.of(run)
    if (board := view.board(target)) is None:
        raise UserError(f"The run has no scores for '{view.target_named(target)}'. Use a backtest or a replay.")
    return view, board


def _looks(board: Scoreboard) -> dict[str, dict[str, Any]]:
    """Markers and dashes differ as well as colours."""
    ours = zip(cycle([(style.BLUE, style.SOLID), *style.OTHER_MODELS]), cycle("os^vDPX*h"))
    looks: dict[str, dict[str, Any]] = {}
    for model in board.compared:
        if model == board.baseline:
            looks[model] = {"color": style.MUTED, "dashes": style.DASHED, "marker": "x"}
        elif model == board.rival:
            looks[model] = {"color": style.ORANGE, "dashes": style.DASH_DOT, "marker": "d"}
        else:
            (colour, dashes), marker = next(ours)
            looks[model] = {"color": colour, "dashes": dashes, "marker": marker, "zorder": 3}
        looks[model].update(label=model, markersize=3.5, linewidth=1.6)
    return looks


def _errors(axes: Axes, board: Scoreboard, scores: pd.DataFrame, by: str) -> None:
    errors = breakdown(scores, board.metric, board.baseline, by)
    for model, look in _looks(board).items():
        axes.plot(by, board.loss, data=errors[errors["model"] == model], **look)
    axes.set(ylabel=capitalised(board.loss_name), ylim=(0, 1.08 * errors[board.loss].max() or 1))
    axes.yaxis.set_major_formatter(lambda value, _: number(value))


def _label_ratios(axes: Axes) -> None:
    """For an axis of log ratios: no miss in the middle, and round factors to either side."""
    reach = max(np.abs(axes.get_xlim()).max(), np.log(FACTORS[1]))
    outer = FACTORS[np.log(FACTORS) <= reach][-1]
    inner = FACTORS[np.abs(np.log(FACTORS) - np.log(outer) / 2).argmin()]
    ticks = np.log([1 / outer, 1 / inner, 1, inner, outer])
    axes.set_xticks(ticks, [f"÷{outer:g}", f"÷{inner:g}", "exact", f"×{inner:g}", f"×{outer:g}"])
    axes.set_xlim(-reach, reach)


def _with_legend(figure: Figure) -> Figure:
    labels = figure.axes[0].get_legend_handles_labels()[1]
    figure.legend(loc="outside lower center", ncols=3 if max(map(len, labels)) < 14 else 2)
    return figure


def _quantiles_and_truth(view: RunView, board: Scoreboard, model: str) -> tuple[pd.DataFrame, pd.Series]:
    """The model's quantiles by level, for the cells that the compared models share."""
    truth = board.shared.drop_duplicates(CELL)
    truth = truth.astype({"region": str, "target": str}).set_index(CELL)["truth"]
    rows = view.forecasts(model) if model in board.ours else view.rivals(model)
    cell = truth.index.get_indexer(pd.MultiIndex.from_frame(rows[CELL]))
    level, levels = pd.factorize(rows["quantile"].round(6), sort=True)
    quantiles = np.full((len(truth), len(levels)), np.nan)
    quantiles[cell[cell >= 0], level[cell >= 0]] = rows["value"].to_numpy()[cell >= 0]
    forecast = np.isfinite(quantiles).any(axis=1)
    return pd.DataFrame(quantiles, truth.index, levels)[forecast], truth[forecast]


def _coverages(quantiles: pd.DataFrame, truth: pd.Series) -> pd.Series:
    """By each central interval's width, the share of outcomes inside it."""
    values, levels = quantiles.to_numpy(), quantiles.columns.to_numpy(float)
    inside = {width: coverage(width)(values, truth.to_numpy(), levels) for width in central_widths(levels)}
    return pd.DataFrame(inside).mean().dropna()


def _log_residuals(quantiles: pd.DataFrame, truth: pd.Series) -> pd.Series:
    """The log of the median over the truth, with one count added to each."""
    units = {target: unit_of(values.to_numpy()) for target, values in truth.groupby("target")}
    unit = truth.index.get_level_values("target").map(units).to_numpy(float)
    median = quantiles.reindex(columns=[0.5])[0.5]
    return np.log((median.clip(lower=0) + unit) / (truth.clip(lower=0) + unit)).dropna()


def _errors_by_series(board: Scoreboard) -> pd.DataFrame:
    """By region and target: our `error`, the `baseline`'s, its `share` of all ours, and the worst `origin`."""
    keys, loss = ["region", "target"], board.loss
    ours = board.scores[board.scores["model"] == board.ours[0]].dropna(subset=loss)
    theirs = board.scores[board.scores["model"] == board.baseline].merge(ours[CELL])
    table = pd.DataFrame({"error": summarise(ours, loss, keys), "baseline": summarise(theirs, loss, keys)})
    table["share"] = ours.groupby(keys, observed=True)[loss].sum() / (ours[loss].sum() or 1)
    by_round = summarise(ours, loss, [*keys, "origin"]).sort_values().reset_index("origin")
    table["origin"] = by_round.groupby(keys, observed=True)["origin"].last()
    return table.dropna(subset="error").reset_index().astype(dict.fromkeys(keys, str))
