"""The small charts under a fan chart: the chances of each trend, and a hub's rate changes and peaks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from features.windows import Array
from pipeline.contests.hub.derived import CATEGORIES
from pipeline.contests.hub.target_data import shared_words
from pipeline.data.cadence import MONTHLY
from pipeline.forecasting.outlook import TRENDS
from pipeline.report.fans import Fans
from pipeline.report.view import RunView, shown_widths
from pipeline.report.wording import spaced


@dataclass(frozen=True)
class Panel:
    kind: Literal["categories", "weeks", "quantiles"]
    title: str
    subtitle: str
    keys: Sequence[Any]
    """Categories from the lowest, weeks as days since 1970, or quantile levels."""
    values: Array
    """Regions by origins by keys. Categories have a run of keys for each step ahead."""


def panels_of(fans: Fans) -> Iterator[Panel]:
    if len(trends := fans.rows("trends")):
        rows = trends.melt(["region", "origin", "date"], TRENDS, "output_type_id")
        latest = "month" if fans.step == MONTHLY else "week"
        yield _categories(fans, rows, TRENDS[::-1], "Trend", f"against the latest {latest}")
    view, derived = fans.view, fans.view.forecasts(fans.model, "derived")
    derived = derived[derived["region"].isin(fans.regions) & ~derived["target"].isin(view.targets)]
    for target, rows in derived.groupby("target", sort=False, observed=True):
        if _source_of(str(target), view) == fans.target:
            yield from _hub_panels(fans, str(target), rows)


def _source_of(target: str, view: RunView) -> str:
    """The observed target that a derived one was read off, by the rule that the submission followed."""
    return max(view.targets, key=lambda name: (shared_words(name, target), view.is_count(name)))


def _hub_panels(fans: Fans, target: str, rows: pd.DataFrame) -> Iterator[Panel]:
    pmf, quantiles = (rows[rows["output_type"] == kind] for kind in ("pmf", "quantile"))
    if pmf["output_type_id"].isin(CATEGORIES).any():
        yield _categories(fans, pmf, CATEGORIES, "Rate change", target)
    elif len(pmf):
        positions, weeks = pd.factorize(pd.to_datetime(pmf["output_type_id"]), sort=True)
        days = (weeks - pd.Timestamp(0)).days.to_list()
        yield Panel("weeks", "Peak week", target, days, fans.pivoted(pmf, positions, len(days)))
    if len(quantiles):
        widths = shown_widths(quantiles["quantile"].unique())
        levels = pd.Index([0.5, *(0.5 + side * width / 2 for width in widths for side in (-1, 1))]).round(6)
        values = fans.pivoted(quantiles, levels.get_indexer(quantiles["quantile"].round(6)), len(levels))
        yield Panel("quantiles", "Peak size", target, levels.to_list(), values)


def _categories(fans: Fans, rows: pd.DataFrame, categories: Sequence[str], title: str, subtitle: str) -> Panel:
    chances = np.stack([fans.gridded(rows[rows["output_type_id"] == name]) for name in categories], axis=3)
    labels = [spaced(name) for name in categories]
    return Panel("categories", title, subtitle, labels, chances.reshape(*chances.shape[:2], -1))
