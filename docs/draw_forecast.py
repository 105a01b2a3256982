"""Draws docs/forecast.png, the README's picture, from the simulated outbreak: python docs/draw_forecast.py"""

from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator

from pipeline import forecast, simulate_outbreak
from pipeline.forecasting.wording import number
from pipeline.report.colours import BLUE, DASHED, INK, MUTED
from pipeline.report.style import canvas, label_dates

REGION, WEEKS_AHEAD = "Region 02", 4
ORIGINS = pd.date_range("2021-05-30", periods=6, freq="35D")


def quantiles(counts: pd.DataFrame, weeks: pd.Series, origin: pd.Timestamp, model: str) -> pd.DataFrame:
    """Dates by levels, starting from the last week that was known."""
    rows = forecast(counts, WEEKS_AHEAD, origin, weekly=True, model=model)
    table = rows[rows["region"] == REGION].pivot_table("value", "date", "quantile")
    last_known = weeks[:origin].index[-1]
    table.loc[last_known] = weeks[last_known]
    return table.sort_index()


def draw_round(axes: Axes, ours: pd.DataFrame, baseline: pd.DataFrame) -> None:
    dot = {"marker": "o", "markevery": [0], "markersize": 7, "markeredgecolor": "white"}
    axes.plot(ours[0.5], color=BLUE, linewidth=2.2, zorder=4, label="Forecast", **dot)
    for low, high, opacity in ((0.25, 0.75, 0.26), (0.025, 0.975, 0.13)):
        label = f"{high - low:.0%} interval"
        axes.fill_between(ours.index, ours[low], ours[high], color=BLUE, alpha=opacity, linewidth=0, label=label)
    axes.plot(baseline[0.5], color=MUTED, dashes=DASHED, linewidth=1.1, label="Baseline")


def main() -> None:
    totals = simulate_outbreak(days=350)
    counts = totals[["date", "region"]].assign(cases=totals.groupby("region")["cases"].diff())
    weeks = counts[counts["region"] == REGION].resample("W-SAT", on="date")["cases"].sum()["2021-04-20":]
    with canvas((9, 3.9)) as (figure, axes):
        axes.plot(weeks, "o-", color=INK, linewidth=1.2, markersize=2.8, zorder=3, label="What came true")
        for origin in ORIGINS:
            draw_round(axes, *(quantiles(counts, weeks, origin, model) for model in ("ensemble", "baseline")))
        axes.set(ylabel="Weekly cases (log scale)", yscale="log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
        label_dates(axes)
        axes.yaxis.set_major_formatter(lambda value, _: number(value))
        axes.margins(x=0.01, y=0.02)
        axes.set_title("Six four-week forecasts in one region of a simulated outbreak", fontsize=12, pad=28)
        handles, labels = axes.get_legend_handles_labels()
        legend = dict(zip(labels, handles, strict=True))
        axes.legend(legend.values(), legend, ncols=5, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0.2)
        figure.set_layout_engine("constrained", w_pad=0.15, h_pad=0.12)
        figure.savefig(Path(__file__).with_name("forecast.png"), dpi=180)


if __name__ == "__main__":
    main()
