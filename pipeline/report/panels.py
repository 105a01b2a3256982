"""The small charts under the page's fan chart: the chances of each trend, and a hub's rate changes and peaks.

A panel's keys are categories from the lowest, weeks as days since 1970, or quantile levels.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from pipeline.contests.hub.derived import CATEGORIES
from pipeline.contests.hub.target_data import shared_words
from pipeline.data.cadence import MONTHLY
from pipeline.forecasting.outlook import TRENDS
from pipeline.forecasting.wording import spaced
from pipeline.report.fans import Fans, Layer
from pipeline.report.view import shown_intervals


def panels_of(fans: Fans) -> Iterator[Layer]:
    view, derived = fans.view, fans.view.rows("derived", fans.model)
    if len(trends := fans.rows("trends", fans.model)):
        rows = trends.melt(["region", "origin", "date"], TRENDS, "output_type_id")
        latest = "month" if view.step == MONTHLY else "week"
        yield _categories(fans, rows, TRENDS[::-1], "Trend", f"against the latest {latest}")
    derived = derived[derived["region"].isin(fans.regions) & ~derived["target"].isin(view.targets)]
    for target, rows in derived.groupby("target", sort=False):
        # The target that it was read off, by the rule that the submission followed.
        if fans.target == max(view.targets, key=lambda name: (shared_words(name, target), view.specs[name].is_count)):
            yield from _hub_panels(fans, target, rows)


def _hub_panels(fans: Fans, target: str, rows: pd.DataFrame) -> Iterator[Layer]:
    pmf, quantiles = (rows[rows["output_type"] == kind] for kind in ("pmf", "quantile"))
    if pmf["output_type_id"].isin(CATEGORIES).any():
        yield _categories(fans, pmf, CATEGORIES, "Rate change", target)
    elif len(pmf):
        positions, weeks = pd.factorize(pd.to_datetime(pmf["output_type_id"]), sort=True)
        days = (weeks - pd.Timestamp(0)).days.to_list()
        yield Layer("weeks", "Peak week", [fans.pivoted(pmf, positions, len(days))], {"subtitle": target, "keys": days})
    if len(quantiles):
        levels = pd.Index([0.5, *np.ravel(list(shown_intervals(quantiles).values()))]).round(6)
        values = fans.pivoted(quantiles, levels.get_indexer(quantiles["quantile"].round(6)), len(levels))
        yield Layer("quantiles", "Peak size", [values], {"subtitle": target, "keys": levels.to_list()})


def _categories(fans: Fans, rows: pd.DataFrame, categories: Sequence[str], title: str, subtitle: str) -> Layer:
    """With a run of chances for each step ahead."""
    chances = np.stack([fans.gridded(rows[rows["output_type_id"] == name]) for name in categories], axis=3)
    details = {"subtitle": subtitle, "keys": [spaced(name) for name in categories]}
    return Layer("categories", title, [chances.reshape(*chances.shape[:2], -1)], details)
