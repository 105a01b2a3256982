"""Blends entries to a contest into one checked submission."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast, get_args

import pandas as pd

from pipeline.api.inputs import Inputs
from pipeline.api.options import Day, FilePath, parse_day, takes
from pipeline.contests.base import checked
from pipeline.contests.blend import NAME, as_forecast, blend_entries, read_to_blend, rounds_to_blend
from pipeline.contests.leaderboard import files_of_entries
from pipeline.data.reading.table import Source
from pipeline.messages import UserError
from pipeline.settings import CONTEST, READING
from pipeline.settings.blend import Method, weights_fault
from pipeline.storage.outputs import write_outputs
from pipeline.storage.writes import refuse_overwriting


@takes(READING, CONTEST, "samples", "team")
def blend(
    contest: FilePath,
    entries: Source | Sequence[Source],
    out: FilePath | None = None,
    round: Day = None,
    *,
    weights: Sequence[float] | None = None,
    method: str = "mean",
    replace: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """The rows to hand in. `out` and `replace` are as for `submit`, and `weights` has one number for each entry.

    An entry is a file in the contest's format, a forecast table (file or frame), a run folder, or a folder of files.
    """
    sources = [entries] if isinstance(entries, Source) else list(entries)
    if not sources:
        raise UserError("Give the entries to blend: submissions, forecast tables or run folders.")
    if method not in get_args(Method):
        raise UserError(f"--method: choose from {', '.join(get_args(Method))}.")
    if weights is not None and (fault := weights_fault(weights, len(sources), method)):
        raise UserError(f"--weights: {fault}.")
    inputs = Inputs.read_contest(blend, contest, options | {"round": round})
    opened, day = inputs.contest, parse_day(round, "--round")
    if out:
        opened.check_destination(Path(out), inputs.check_table_path)
    tables = [read_to_blend(opened, source, day) for source in sources]
    rounds = rounds_to_blend(opened, tables, day)
    forecasts = blend_entries(opened, rounds, tables, weights, cast(Method, method))
    entry = pd.concat([opened.format(as_forecast(forecasts, asked, opened)) for asked in rounds], ignore_index=True)
    submission = opened.submission(entry, rounds[-1])
    if out:
        files = checked(opened.files(submission, NAME, rounds[-1], Path(out), replace), opened)
        for path in files:
            refuse_overwriting(path, files_of_entries(sources))
        write_outputs(files, keep_in=opened.keep_in)
    return submission
