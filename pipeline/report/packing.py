"""Every region's fan chart, packed small for the page. `assets/unpack.js` reads it back."""

import base64
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from features.windows import Array, carry_forward
from pipeline.data.spec import TargetSpec
from pipeline.report.fans import Band, Fans
from pipeline.report.panels import panels_of
from pipeline.report.view import RunView

BUDGET_BYTES = 13_000_000
REGIONS_PER_CHUNK = 32
"""The page unpacks only the chunk that it is showing."""
BYTES_PER_VALUE = 6
LARGEST = 2.0 ** (8 * BYTES_PER_VALUE - 3)
TENTHS_BELOW = 200
FINE_SCALE = 1000
"""Values are packed as whole numbers, so chances and limits are packed in thousandths."""


def packed_fans(view: RunView, flagged: pd.DataFrame, edits: pd.DataFrame) -> dict[str, Any]:
    """If all rounds would not fit the budget, evenly spaced ones are kept, and always the last."""
    everything = [Fans(view, target, view.models(target)[0], view.regions_of(target)) for target in view.targets]
    everything = [fans for fans in everything if not fans.is_empty]
    most_rounds, stride = max(len(fans.origins) for fans in everything), 1
    while True:
        targets = [_target(fans, stride) | _notes(view, fans.target, flagged, edits) for fans in everything]
        size = sum(len(chunk) for target in targets for chunk in target["chunks"])
        if size <= BUDGET_BYTES or stride >= most_rounds:
            break
        stride = max(stride + 1, stride * size // BUDGET_BYTES)
    series = {
        "ids": view.series.index,
        "names": view.names,
        "aliases": view.series["aliases"],
        "groups": view.series["group"],
    }
    return {name: values.to_list() for name, values in series.items()} | {"targets": targets, "stride": stride}


def _notes(view: RunView, target: str, flagged: pd.DataFrame, edits: pd.DataFrame) -> dict[str, list[tuple]]:
    """A region's position, words and a tag: the last round's `reasons` for a look, largest first, and `edits`."""

    def about_target(rows: pd.DataFrame) -> Iterator[tuple[int, Any]]:
        for row in rows.itertuples():
            if row.target == target and row.region in view.names.index:
                yield view.names.index.get_loc(row.region), row

    return {
        "reasons": [(at, row.reason, "unusual" if row.is_unusual else "review") for at, row in about_target(flagged)],
        "edits": [(at, row.words + f" ({row.note})" * bool(row.note), "edited") for at, row in about_target(edits)],
    }


def _target(fans: Fans, stride: int) -> dict[str, Any]:
    kept = np.arange(len(fans.origins))[::-stride][::-1]
    arrays, offset = [fans.history], len(fans.dates)

    def placed(values: Array) -> dict[str, int]:
        """Where in a region's row these values are: a run of `steps` for each round, from `offset`."""
        nonlocal offset
        arrays.append(values[:, kept].reshape(len(values), -1))
        offset += arrays[-1].shape[1]
        return {"offset": offset - arrays[-1].shape[1], "steps": values.shape[2]}

    def band(one: Band) -> dict[str, Any]:
        return {"label": one.label, "low": placed(one.low), "high": placed(one.high)}

    nowcast, threshold = fans.nowcast, fans.threshold
    layout = {
        "known": None if fans.known is None else placed(fans.known),
        "truth": placed(fans.truth),
        "nowcast": nowcast and {"median": placed(nowcast.median), **band(nowcast.band)},
        "threshold": threshold
        and {
            "limit": placed(FINE_SCALE * threshold.limit),
            "on": placed(FINE_SCALE * threshold.chance),
            "by": placed(FINE_SCALE * threshold.chance_by),
            "label": fans.threshold_name,
            "seasonal": fans.view.is_seasonal,
        },
        "panels": [
            {name: getattr(panel, name) for name in ("kind", "title", "subtitle", "keys")}
            | placed(panel.values * (1 if panel.kind == "quantiles" else FINE_SCALE))
            for panel in panels_of(fans)
        ],
        "bands": [band(one) for one in fans.bands],
        "lines": [
            {name: getattr(line, name) for name in ("label", "role", "colour", "dashes", "width")} | placed(line.values)
            for line in fans.lines
        ],
    }
    rows = np.hstack(arrays)
    if fans.is_count:
        # Tenths keep a small count's lines smooth. They must round to the same whole number as the tables' value.
        decimals = (np.nan_to_num(fans.history).max(axis=1) < TENTHS_BELOW).astype(int)
        rows = np.clip(rows, rows.round() - 0.4, rows.round() + 0.4)
    else:
        decimals = np.full(len(rows), TargetSpec(unit=fans.unit).decimals)
    chunks = (slice(first, first + REGIONS_PER_CHUNK) for first in range(0, len(rows), REGIONS_PER_CHUNK))
    return layout | {
        "name": fans.target,
        "quantity": fans.view.quantity(fans.target),
        "cumulative": fans.cumulative,
        "unit": fans.unit,
        "isCount": fans.is_count,
        "step": fans.step,
        "days": (fans.dates - pd.Timestamp(0)).days.to_list(),
        "recent": fans.recent,
        "rounds": [{"origin": f"{fans.origins[at]:%Y-%m-%d}", "start": int(fans.starts[at])} for at in kept],
        "regions": fans.view.names.index.get_indexer(fans.regions).tolist(),
        "decimals": decimals.tolist(),
        "fineScale": FINE_SCALE,
        "rowLength": offset,
        "rowsPerChunk": REGIONS_PER_CHUNK,
        "chunks": [_packed(rows[chunk] * 10.0 ** decimals[chunk, None]) for chunk in chunks],
    }


def _packed(rows: Array) -> str:
    """Each value as its change from the one before: 0 for missing, odd for a rise or none, even for a fall.

    Bytes of equal significance are stored together, where deflate finds their long runs of zeros.
    """
    whole = np.clip(rows.round(), -LARGEST, LARGEST)
    change = np.diff(np.nan_to_num(carry_forward(whole)), axis=1, prepend=0)
    codes = np.where(np.isnan(whole), 0, 2 * np.abs(change) + (change >= 0)).astype("<u8")
    planes = codes.reshape(-1, 1).view(np.uint8)[:, :BYTES_PER_VALUE].T
    return base64.b64encode(zlib.compress(planes.tobytes())).decode()
