"""Every region's fan chart, packed small for the page. `assets/unpack.js` reads it back."""

import base64
import zlib
from typing import Any

import numpy as np
import pandas as pd

from features.windows import Array, carry_forward
from pipeline.report.fans import BEFORE_ORIGIN, Fans
from pipeline.report.panels import panels_of
from pipeline.report.view import RunView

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
    for layer in (*fans.layers, *panels_of(fans)):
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


def _packed(rows: Array) -> str:
    """Each value as its change from the one before: 0 for missing, odd for a rise or none, even for a fall.

    Bytes of equal significance are stored together, where deflate finds their long runs of zeros.
    """
    whole = np.clip(rows.round(), -LARGEST, LARGEST)
    change = np.diff(np.nan_to_num(carry_forward(whole)), axis=1, prepend=0)
    codes = np.where(np.isnan(whole), 0, 2 * np.abs(change) + (change >= 0)).astype("<u8")
    planes = codes.reshape(-1, 1).view(np.uint8)[:, :BYTES_PER_VALUE].T
    return base64.b64encode(zlib.compress(planes.tobytes())).decode()
