"""Draws docs/forecast.png, the README's picture, from the simulated outbreak: python docs/draw_forecast.py"""

from pathlib import Path
from tempfile import TemporaryDirectory

from pipeline import forecast, simulate_outbreak
from pipeline.report import fan_chart

totals = simulate_outbreak(days=294)
counts = totals[["date", "region"]].assign(cases=totals.groupby("region")["cases"].diff())
with TemporaryDirectory() as run:
    forecast(counts, 4, "2021-09-05", weekly=True, run=run)
    figure = fan_chart(run, "Region 02", history=26)
figure.axes[0].set_title("Four weeks ahead in one region of a simulated outbreak", loc="left", weight="bold")
figure.set_size_inches(8, 3.6)
figure.savefig(Path(__file__).with_name("forecast.png"), dpi=120)
