"""Charts of the frames that `tune`, `contributions`, `replay` and `project_r` return."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator

from pipeline.evaluation.diagnostics import STARTS
from pipeline.forecasting.wording import number
from pipeline.report.colours import BLUE, GREEN, MUTED, ORANGE, PURPLE, RULE
from pipeline.report.style import NUMBERS, add_legend, canvas, label_dates

COLOURS = (BLUE, ORANGE, GREEN, PURPLE)
MOST_BARS = 12


def search_chart(tuning: pd.DataFrame) -> Figure:
    """The trials that were not pruned, and the best so far."""
    trials = pd.DataFrame(tuning.attrs["trials"])
    whole = trials[trials["state"] == "complete"]
    with canvas((7, 3.2)) as (figure, axes):
        best = whole["score"].cummin().reindex(trials.index).ffill()
        axes.step(trials["trial"], best, where="post", color=MUTED, linewidth=1, label="Best so far")
        for (learner, rows), colour, marker in zip(whole.groupby("model"), COLOURS, "os^", strict=False):
            axes.plot(rows["trial"], rows["score"], marker, color=colour, markersize=5, label=learner)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set_yscale("log")  # a wild trial would flatten the rest
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 5, 7)))
        axes.yaxis.set_major_formatter(NUMBERS)
        axes.minorticks_off()
        axes.set(title="Error on the searched weeks", xlabel=f"Trial ({len(trials) - len(whole)} pruned, not shown)")
        return add_legend(figure)


def contributions_chart(contributions: pd.DataFrame, target: str | None = None) -> Figure:
    """The features that move one region's forecast most, or all regions' on average. By default, the first target's."""
    target = target or contributions["target"].iloc[0]
    rows = contributions[(contributions["target"] == target) & ~contributions["feature"].isin(STARTS)].head(MOST_BARS)
    if "importance" in rows:
        title, scale = f"What moves the forecasts of {target} most", "Mean size of the contribution, over all regions"
        return _bars(rows["feature"], rows["importance"], [BLUE] * len(rows), title, scale)
    values = ["missing" if np.isnan(value) else number(value, 2) for value in rows["value"]]
    is_part = rows["feature"].str.startswith("(")  # such as the trend, which has no value of its own
    names = rows["feature"].where(is_part, rows["feature"] + " = " + values)
    colours = np.where(rows["contribution"] > 0, ORANGE, BLUE)
    title, scale = f"What moves this forecast of {target}", "Lowers it ← → raises it"
    return _bars(names, rows["contribution"], list(colours), title, scale)


def standings_chart(standings: pd.DataFrame, target: str | None = None) -> Figure:
    """The leaders, and our models wherever they came. For a hub, `target` chooses the leaderboard."""
    if "target" in standings:
        standings = standings[standings["target"] == (target or standings.loc[standings["ours"], "target"].iloc[0])]
    placed = standings[standings["place"].notna()]
    rows = placed[placed["ours"] | (placed["place"] <= MOST_BARS)]
    names, colours = rows["place"].astype(str) + ". " + rows["model"], np.where(rows["ours"], BLUE, MUTED)
    relative = rows.get("relative_log", rows["relative"])
    figure = _bars(names, relative, list(colours), "Standings", "Error relative to the baseline's. Ours are blue.")
    figure.axes[0].axvline(1, color=RULE, zorder=0)
    return figure


def scenario_chart(projections: Mapping[str, pd.DataFrame], region: str) -> Figure:
    """One region's counts under each named scenario's `project_r(...).projection`. A rule marks the last data."""
    with canvas((7, 3.4)) as (figure, axes):
        for (name, rows), colour, dashes in zip(projections.items(), cycle(COLOURS), cycle(("-", "--", "-.", ":"))):
            path = rows[rows["region"] == region]
            axes.plot("date", "count", dashes, data=path, color=colour, label=name)
        axes.axvline(path.loc[path["basis"] == "estimate", "date"].max(), color=MUTED, linewidth=0.7)
        label_dates(axes)
        axes.set(title=f"{path['name'].iloc[0]}, by scenario", ylabel=f"{path['target'].iloc[0]} a day", ylim=(0, None))
        return add_legend(figure, most_columns=3)


def _bars(names: pd.Series, values: pd.Series, colours: list[str], title: str, scale: str) -> Figure:
    with canvas((7, 1 + 0.25 * len(names))) as (figure, axes):
        axes.bar_label(axes.barh(names, values, 0.65, color=colours), fmt="{:.3f}", padding=3, fontsize=9)
        axes.grid(False)
        axes.margins(x=0.15)
        axes.set(title=title, xlabel=scale, ylim=(len(names) - 0.4, -0.6))
        return figure
