"""Matches region ids that differ only in spelling."""

from collections.abc import Iterable

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.messages import log, some


def comparable(ids: Iterable[str]) -> pd.Index:
    """Ids without what spreadsheets and word processors do to them.

    >>> comparable(["01001", "1001.0", "Cox’s\\u00a0 Bazar "]).tolist()
    ['1001', '1001', "cox's bazar"]
    """
    text = pd.Series(pc.utf8_normalize(pa.array(pd.Index(ids, dtype=str)), "NFKD"), dtype=str).str.strip().str.lower()
    for typographic, plain in ((r"\s\s+", " "), ("[‘’`]", "'"), ("[‐–—]", "-")):
        text = text.str.replace(typographic, plain, regex=True)
    is_padded = text.str.fullmatch(r"0\d+|\d+\.0+")
    text[is_padded] = text[is_padded].str.replace(r"^0*(\d+?)(\.0+)?$", r"\1", regex=True)
    return pd.Index(text)


def respelt(ids: pd.Series, known: pd.Index) -> pd.Series:
    """Ids in the spelling that `known` has, where only their spelling differs."""
    exact, names = set(known.tolist()), list(ids.unique())
    spelling = dict(zip(comparable(known).tolist(), known.tolist(), strict=True))
    pairs = zip(names, comparable(names).tolist(), strict=True)
    return ids.map({name: name if name in exact else spelling.get(plain, name) for name, plain in pairs})


def unified(ids: pd.Categorical, dates: pd.DatetimeIndex, source: str) -> pd.Categorical:
    """Spellings of one id that never share a date are one region, under the commonest of them."""
    spellings, plain = ids.categories, comparable(ids.categories)
    for name in plain[plain.duplicated()].unique():
        rows = pd.DataFrame({"id": ids, "date": dates})[ids.isin(spellings[plain == name])]
        if rows["id"].nunique() > 1 and rows.drop_duplicates()["date"].is_unique:
            usual, *others = rows["id"].astype(str).sort_values().value_counts().index
            log.info("%s: read %s as '%s'.", source, some(map(repr, others)), usual)
            ids = ids.remove_categories(others).fillna(usual)
    return ids
