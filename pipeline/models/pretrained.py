"""The trees and networks that were trained ahead, and the file that holds them."""

import gzip
import json
import zlib
from dataclasses import asdict, dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from features import Columns
from features.windows import Array
from pipeline.messages import UserError
from pipeline.models.network import Network
from pipeline.storage.writes import hash_of

SHIPPED = Path(__file__).with_name("pretrained.json.gz")
TREES_FORMAT = 2


@dataclass(frozen=True)
class Forest:
    """One of LightGBM's models, in its text form. Call it on named features to predict."""

    features: list[str]
    text: str

    @cached_property
    def booster(self) -> Any:
        from lightgbm import Booster

        return Booster(model_str=self.text)

    def __call__(self, columns: Columns) -> Array:
        rows = np.array([columns[name] for name in self.features], np.float32).T
        return self.booster.predict(rows, num_threads=1)


@dataclass(frozen=True)
class Correction:
    """To the weekly or monthly trend: the mean of the trees' and the network's, which err in different ways."""

    network: Network
    trees: Forest | None = None

    def __call__(self, columns: Columns) -> Array:
        if missing := [name for name in self.network.features if name not in columns]:
            raise UserError(f"The pretrained trees need the feature '{missing[0]}'. Give it in `extra_features`.")
        smooth = self.network(columns)[:, 0]
        return (smooth + self.trees(columns)) / 2 if self.trees else smooth


@dataclass(frozen=True)
class Pretrained:
    median: Correction
    spread: Network
    """See `pipeline.uncertainty.spread`."""
    trained_until: pd.Timestamp

    def to_bytes(self) -> bytes:
        stored = asdict(self) | {"format": TREES_FORMAT, "trained_until": str(self.trained_until.date())}
        text = json.dumps(stored, default=lambda values: values.astype(float).round(5).tolist())
        return gzip.compress(text.encode(), mtime=0)


def read_pretrained(path: Path | None = None) -> Pretrained:
    """The shipped trees, unless given another file."""
    return _parsed(_content(path), path)


def load_shipped() -> None:
    """Ahead of a first forecast, which would otherwise wait for LightGBM and the trees."""
    if trees := read_pretrained().median.trees:
        trees.booster.num_trees()


def digest_of(path: Path | None) -> str:
    """Empty for the shipped trees, which the code's own fingerprint covers."""
    return hash_of(_content(path)) if path else ""


def _content(path: Path | None) -> bytes:
    """A user's file may have been trained again since it was last read."""
    try:
        return path.read_bytes() if path else _shipped_content()
    except OSError as error:
        raise UserError(f"The pretrained trees in {path or SHIPPED} can't be read: {error.strerror}.") from None


_shipped_content = cache(SHIPPED.read_bytes)


@lru_cache(2)
def _parsed(content: bytes, path: Path | None) -> Pretrained:
    try:
        stored = json.loads(gzip.decompress(content))
        if stored["format"] != TREES_FORMAT:
            raise UserError(f"{path} was written by another release of weekahead. Train the trees again.")
        median = Correction(Network.from_lists(**stored["median"]["network"]), Forest(**stored["median"]["trees"]))
        return Pretrained(median, Network.from_lists(**stored["spread"]), pd.Timestamp(stored["trained_until"]))
    except (OSError, EOFError, ValueError, LookupError, TypeError, zlib.error):
        raise UserError(f"{path or SHIPPED} is not a file that `weekahead pretrain` wrote.") from None
