"""The trees that were trained ahead, and the file that holds them."""

import gzip
import json
import zlib
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from features import Columns
from features.windows import Array
from pipeline.messages import UserError
from pipeline.storage.writes import hash_of

SHIPPED = Path(__file__).with_name("pretrained.json.gz")
TREES_FORMAT = 1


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
        if missing := [name for name in self.features if name not in columns]:
            raise UserError(f"The pretrained trees need the feature '{missing[0]}'. Give it in `extra_features`.")
        rows = np.array([columns[name] for name in self.features], np.float32).T
        return self.booster.predict(rows, num_threads=1)


@dataclass(frozen=True)
class Pretrained:
    median: Forest
    """The correction to the weekly or monthly trend."""
    spread: dict[str, Forest]
    """See `pipeline.uncertainty.spread`."""
    trained_until: pd.Timestamp

    def to_bytes(self) -> bytes:
        forests = {name: [one.features, one.text] for name, one in {"median": self.median, **self.spread}.items()}
        stored = {"format": TREES_FORMAT, "trained_until": str(self.trained_until.date()), "forests": forests}
        return gzip.compress(json.dumps(stored).encode(), mtime=0)


def read_pretrained(path: Path | None = None) -> Pretrained:
    """The shipped trees, unless given another file."""
    return _parsed(_content(path), path)


def digest_of(path: Path | None) -> str:
    return hash_of(_content(path))


def _content(path: Path | None) -> bytes:
    try:
        return (path or SHIPPED).read_bytes()
    except OSError as error:
        raise UserError(f"The pretrained trees in {path or SHIPPED} can't be read: {error.strerror}.") from None


@lru_cache(2)
def _parsed(content: bytes, path: Path | None) -> Pretrained:
    try:
        stored = json.loads(gzip.decompress(content))
        if stored["format"] > TREES_FORMAT:
            raise UserError(f"{path} was written by a newer weekahead. Upgrade, or train the trees again.")
        forests = {name: Forest(*forest) for name, forest in stored["forests"].items()}
        return Pretrained(forests.pop("median"), forests, pd.Timestamp(stored["trained_until"]))
    except (OSError, EOFError, ValueError, LookupError, TypeError, zlib.error):
        raise UserError(f"{path or SHIPPED} is not a file that `weekahead pretrain` wrote.") from None
