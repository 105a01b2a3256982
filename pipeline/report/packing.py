"""Every region's fan chart, packed small for the page. `assets/unpack.js` reads it back."""

import base64
import zlib
from typing import Any

import numpy as np
import pandas as pd

from features.windows import Array, carry_forward
from pipeline.report.fans import Fans
from pipeline.report.view import RunView

BUDGET_BYTES = 13_000_000
REGIONS_PER_CHUNK = 32
"""The page unpacks only the chunk that it is showing."""
BYTES_PER_VALUE = 6
LARGEST = 2.0 ** (8 * BYTES_PER_VALUE - 3)
TENTHS_BELOW = 200


def packed_fans(view: RunView) -> dict[str, Any]:
    """If all rounds would not fit the budget, evenly spaced ones are kept, and always the last."""
    everything = [Fans(view, target, view.models(target)[0], view.regions_of(target)) for target in view.targets]
    everything = [fans for fans in everything if not fans.is_empty]
    most_rounds, stride = max(len(fans.origins) for fans in everything), 1
    while True:
        targets = [_target(fans, stride) for fans in everything]
        size = sum(len(chunk) for target in targets for chunk in target["chunks"])
        if size <= BUDGET_BYTES or stride >= most_rounds:
            break
        stride = max(stride + 1, stride * size // BUDGET_BYTES)
    return {"names": view.names.to_list(), "ids": view.names.index.to_list(), "targets": targets, "stride": stride}


def _target(fans: Fans, stride: int) -> dict[str, Any]:
    kept = np.arange(len(fans.origins))[::-stride][::-1]
    arrays, offset = [fans.history], len(fans.dates)

    def placed(values: Array) -> dict[str, int]:
        """Where in a region's row these values are: a run of `steps` for each round, from `offset`."""
        nonlocal offset
        arrays.append(values[:, kept].reshape(len(values), -1))
        offset += arrays[-1].shape[1]
        return {"offset": offset - arrays[-1].shape[1], "steps": values.shape[2]}

    layout = {
        "known": None if fans.known is None else placed(fans.known),
        "truth": placed(fans.truth),
        "bands": [
            {"label": f"{band.width:.0%} interval", "low": placed(band.low), "high": placed(band.high)}
            for band in fans.bands
        ],
        "lines": [
            {"label": line.label, "colour": line.colour, "dashes": line.dashes, **placed(line.values)}
            for line in fans.lines
        ],
    }
    rows = np.hstack(arrays)
    small = np.nan_to_num(fans.history).max(axis=1) < TENTHS_BELOW * fans.unit
    decimals = small - int(np.floor(np.log10(fans.unit)))
    chunks = (slice(first, first + REGIONS_PER_CHUNK) for first in range(0, len(rows), REGIONS_PER_CHUNK))
    return layout | {
        "name": fans.target,
        "quantity": fans.quantity,
        "cumulative": fans.cumulative,
        "unit": fans.unit,
        "step": fans.step,
        "firstDate": _day(fans.dates[0]),
        "dates": len(fans.dates),
        "recent": fans.recent,
        "rounds": [{"origin": _day(fans.origins[at]), "start": int(fans.starts[at])} for at in kept],
        "regions": fans.view.names.index.get_indexer(fans.regions).tolist(),
        "decimals": decimals.tolist(),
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


def _day(date: pd.Timestamp) -> str:
    return date.date().isoformat()
