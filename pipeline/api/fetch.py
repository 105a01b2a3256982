"""Gets public surveillance data."""

from pathlib import Path

import pandas as pd

from pipeline.api.options import FilePath, Names
from pipeline.contests import contest_files_near
from pipeline.data.fetch import SERVICE, SOURCES, fetch_series
from pipeline.messages import UserError, suggestion
from pipeline.storage.writes import refuse_overwriting, table_bytes, table_format, write_whole


def fetch(
    source: str,
    out: FilePath | None = None,
    *,
    target: Names | None = None,
    url: str | None = None,
    timeout: float = 120,
) -> pd.DataFrame:
    """CDC's `ilinet`, `nhsn` or `nssp` series for the states and the nation, with their releases.

    `target` keeps some of `flu`, `covid` and `rsv`. `timeout` is the seconds to wait for the service to say anything.
    """
    if source not in SOURCES:
        raise UserError(f"There is no source '{source}'. {suggestion(source, SOURCES)}")
    if not timeout > 0:
        raise UserError("--timeout is a number of seconds above zero.")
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
        write_whole({Path(out): table_bytes(series, table_format(Path(out)))})
    return series
