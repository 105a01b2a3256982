"""Every region's fan chart and the panels under it, packed small for the page. `assets/unpack.js` reads them back."""

import base64
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from features.windows import Array, carry_forward
from pipeline.contests.hub.derived import CATEGORIES
from pipeline.contests.hub.target_data import shared_words
from pipeline.data.cadence import MONTHLY
from pipeline.forecasting.outlook import TRENDS
from pipeline.forecasting.wording import spaced
from pipeline.report.fans import BEFORE_ORIGIN, Fans, Layer
from pipeline.report.view import RunView, shown_intervals

BUDGET_BYTES = 13_000_000
REGIONS_PER_CHUNK = 32
"""The page unpacks only the chunk that it is showing."""
BYTES_PER_VALUE = 6
LARGEST = 2.0 ** (8 * BYTES_PER_VALUE - 3)
TENTHS_BELOW = 200
IN_THOUSANDTHS = ("limit", "chance", "chance_by", "categories", "weeks")
"""Values are packed as whole numbers, which would be too coarse for these roles."""


def packed_fans(view: RunView, notes: pd.DataFrame) -> dict[str, Any]:
    """`notes` are `region, target, words, tag`, to be shown with the charts.

    If all rounds would not fit the budget, evenly spaced ones are kept, and always the last.
    """
    everything = [Fans(view, target, view.models(target)[0], view.regions_of(target)) for target in view.targets]
    notes = notes.assign(region=view.names.index.get_indexer(notes["region"])).query("region >= 0")
    most_rounds, stride = max(len(fans.origins) for fans in everything), 1
    while True:
        targets = [_target(fans, notes, stride) for fans in everything]
        size = sum(len(chunk) for target in targets for chunk in target["chunks"])
        if size <= BUDGET_BYTES or stride >= most_rounds:
            break
        stride = max(stride + 1, stride * size // BUDGET_BYTES)
    series = view.series.assign(ids=view.series.index, names=view.names, groups=view.series["group"])
    return series[["ids", "names", "aliases", "groups"]].to_dict("list") | {"targets": targets, "stride": stride}


def _target(fans: Fans, notes: pd.DataFrame, stride: int) -> dict[str, Any]:
    """A region's row holds its history, and then for each of a layer's `ends` a run of `steps` for each round."""
    view, spec, kept = fans.view, fans.spec, np.arange(len(fans.origins))[::-stride][::-1]
    rows, layers = fans.history, []
    for layer in (*fans.layers, *_panels(fans)):
        scale, steps = 1000 if layer.role in IN_THOUSANDTHS else 1, layer.values[0].shape[2]
        place = {"offset": rows.shape[1], "ends": len(layer.values), "steps": steps, "scale": scale}
        place["lead"] = steps * (layer.role in BEFORE_ORIGIN)
        layers.append({"role": layer.role, "label": layer.label} | layer.details | place)
        rows = np.hstack([rows, *(scale * end[:, kept].reshape(len(rows), -1) for end in layer.values)])
    decimals = np.full(len(rows), spec.decimals)
    if spec.is_count:
        # Tenths keep a small count's lines smooth. They must round to the same whole number as the tables' value.
        decimals = (np.nan_to_num(fans.history).max(axis=1) < TENTHS_BELOW).astype(int)
        rows = np.clip(rows, rows.round() - 0.4, rows.round() + 0.4)
    chunks = np.split(rows * 10.0 ** decimals[:, None], range(REGIONS_PER_CHUNK, len(rows), REGIONS_PER_CHUNK))
    return {
        "name": fans.target,
        "quantity": view.quantity(fans.target),
        "cumulative": spec.cumulative,
        "unit": spec.unit,
        "isCount": spec.is_count,
        "seasonal": view.is_seasonal,
        "step": view.step,
        "days": (fans.dates - pd.Timestamp(0)).days.to_list(),
        "recent": fans.recent,
        "rounds": [{"origin": f"{fans.origins[at]:%Y-%m-%d}", "start": int(fans.starts[at])} for at in kept],
        "regions": view.names.index.get_indexer(fans.regions).tolist(),
        "notes": notes.loc[notes["target"] == fans.target, ["region", "words", "tag"]].to_dict("records"),
        "layers": layers,
        "decimals": decimals.tolist(),
        "rowLength": rows.shape[1],
        "rowsPerChunk": REGIONS_PER_CHUNK,
        "chunks": [_packed(chunk) for chunk in chunks],
    }


def _panels(fans: Fans) -> Iterator[Layer]:
    """The chances of each trend, and a hub's rate changes and peaks, for `assets/panels.js`.

    A panel's keys are categories from the lowest, weeks as days since 1970, or quantile levels.
    """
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


def _packed(rows: Array) -> str:
    """Each value as its change from the one before: 0 for missing, odd for a rise or none, even for a fall.

    Bytes of equal significance are stored together, where deflate finds their long runs of zeros.
    """
    whole = np.clip(rows.round(), -LARGEST, LARGEST)
    change = np.diff(np.nan_to_num(carry_forward(whole)), axis=1, prepend=0)
    codes = np.where(np.isnan(whole), 0, 2 * np.abs(change) + (change >= 0)).astype("<u8")
    planes = codes.reshape(-1, 1).view(np.uint8)[:, :BYTES_PER_VALUE].T
    return base64.b64encode(zlib.compress(planes.tobytes())).decode()
