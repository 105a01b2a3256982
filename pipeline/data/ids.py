"""Matches region ids that differ only in spelling."""

from collections.abc import Iterable

import pandas as pd


def comparable(ids: Iterable[str]) -> pd.Index:
    """Ids without what spreadsheets and word processors do to them.

    >>> comparable(["01001", "1001.0", "Côte\\u00a0d’Ivoire "]).tolist()
    ['1001', '1001', "côte d'ivoire"]
    """
    text = pd.Index(ids, dtype=str).str.normalize("NFKC").str.strip().str.lower()
    for typographic, plain in ((r"\s+", " "), ("[‘’`]", "'"), ("[‐–—]", "-"), (r"^0*(\d+?)(\.0+)?$", r"\1")):
        text = text.str.replace(typographic, plain, regex=True)
    return text


def respelt(ids: pd.Series, known: pd.Index) -> pd.Series:
    """Ids in the spelling that `known` has, where only their spelling differs."""
    exact, names = set(known.tolist()), list(ids.unique())
    spelling = dict(zip(comparable(known).tolist(), known.tolist(), strict=True))
    pairs = zip(names, comparable(names).tolist(), strict=True)
    return ids.map({name: name if name in exact else spelling.get(plain, name) for name, plain in pairs})
