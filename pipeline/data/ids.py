"""Matches region ids that differ only in spelling."""

from collections.abc import Iterable

import pandas as pd


def comparable(ids: Iterable[str]) -> pd.Index:
    """Ids as spreadsheets mangle them, so that `01001` meets `1001.0`."""
    return pd.Index(ids, dtype=str).str.strip().str.lower().str.replace(r"^0*(\d+?)(\.0+)?$", r"\1", regex=True)


def respelt(ids: pd.Series, known: pd.Index) -> pd.Series:
    """Ids in the spelling that `known` has, where only their spelling differs."""
    exact, names = set(known.tolist()), list(ids.unique())
    spelling = dict(zip(comparable(known).tolist(), known.tolist(), strict=True))
    pairs = zip(names, comparable(names).tolist(), strict=True)
    return ids.map({name: name if name in exact else spelling.get(plain, name) for name, plain in pairs})
