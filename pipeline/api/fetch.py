"""Gets public surveillance data, past contests and the training corpus."""

from pathlib import Path

import pandas as pd

from pipeline.api.options import FilePath, Names
from pipeline.boards import NAMES, RECIPES, build_board
from pipeline.contests import contest_files_near
from pipeline.data.fetch import SERVICE, SOURCES, fetch_series
from pipeline.messages import UserError, suggestion
from pipeline.storage.writes import refuse_overwriting, table_bytes, table_format, write_outputs

LONGEST_TIMEOUT = 86_400


def fetch(
    source: str,
    out: FilePath | None = None,
    *,
    target: Names | None = None,
    url: str | None = None,
    timeout: float = 120,
) -> pd.DataFrame | Path:
    """A past contest, the training `corpus`, or CDC's `ilinet`, `nhsn` or `nssp` series.

    A contest, such as `kaggle-week-4`, or the corpus is built by git in the new folder `out`, whose path is returned.
    A series covers the states and the nation, with its releases, and `target` keeps some of `flu`, `covid` and `rsv`.
    `timeout` is the seconds to wait for each request.
    """
    if not 0 < timeout <= LONGEST_TIMEOUT:
        raise UserError(f"--timeout is a number of seconds above zero, and at most {LONGEST_TIMEOUT:,}.")
    if source in SOURCES:
        return _series(source, out, target, url, timeout)
    if source not in NAMES:
        raise UserError(f"There is no source or board '{source}'. {suggestion(source, [*SOURCES, *NAMES])}")
    if target or url:
        raise UserError(f"{source} is fetched whole by git. Drop --target and --url.")
    if not out:
        raise UserError(f"Name a new folder for {source} as --out.")
    build_board(RECIPES[NAMES[source]], Path(out), timeout)
    return Path(out)


def _series(source: str, out: FilePath | None, target: Names | None, url: str | None, timeout: float) -> pd.DataFrame:
    offered, chosen = SOURCES[source].targets, dict[str, str]()
    for name in [target] if isinstance(target, str) else target or ():
        found = {signal: full for signal, full in offered.items() if f" {name.lower()} " in f" {full} "}
        if not found:
            raise UserError(f"--target: {source} has no '{name}'. {suggestion(name, offered.values())}")
        chosen |= found
    if out:
        table_format(Path(out))
        refuse_overwriting(Path(out), contest_files_near(Path(out)))
    series = fetch_series(source, chosen or offered, url or SERVICE, timeout)
    if out:
        write_outputs({Path(out): table_bytes(series, table_format(Path(out)))})
    return series
