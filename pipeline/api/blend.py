"""Blends entries to a contest into one checked submission."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Any, cast, get_args

import numpy as np
import pandas as pd

from pipeline.api.inputs import Inputs
from pipeline.api.options import Day, FilePath, parse_day, takes
from pipeline.contests.blend import NAME, backtests_of, blend_entries, learn_weights, read_to_blend, rounds_to_blend
from pipeline.contests.entries import files_of_entries, named_apart, read_entries, record_of
from pipeline.data.reading.table import Source
from pipeline.evaluation.stacking import verdict_on
from pipeline.forecasting.entered import as_entry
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
    backtests: Source | Sequence[Source] = (),
    method: str = "mean",
    replace: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """The rows to hand in. `out` and `replace` are as for `submit`, and `weights` has one number for each entry.

    An entry is a file in the contest's format, a forecast table (file or frame), a run folder, or a folder of files.

    With `backtests` of the entries' models, the weights are learnt from those. The frame's `attrs` then hold the
    `weights`, the scores on weeks that they didn't see (`unseen`) and a `verdict` in words. Backtests' folders may
    also stand among the `entries`.
    """
    sources, past = ([given] if isinstance(given, Source) else list(given) for given in (entries, backtests))
    are_past = [record_of(source).get("command") == "backtest" for source in sources]
    if not past and not all(are_past) and weights is None:
        past, sources = list(compress(sources, are_past)), list(compress(sources, np.logical_not(are_past)))
    if past and weights is not None:
        raise UserError("Give --weights or --backtest, not both: backtests are for learning the weights.")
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
    attrs = {}
    if named := named_apart(read_entries(past, opened)):
        learnt, unseen = learn_weights(opened, named, rounds[0].origin, cast(Method, method))
        weights = [learnt[name] for name in backtests_of(sources, tables, named)]
        attrs = {"weights": learnt, "unseen": unseen.to_dict("records"), "verdict": verdict_on(unseen)}
    forecasts = blend_entries(opened, rounds, tables, weights, cast(Method, method))
    answers = (as_entry(forecasts, asked, opened.dataset, opened.settings.seed, opened.format) for asked in rounds)
    submission = opened.submission(pd.concat(answers, ignore_index=True), rounds[-1])
    if out:
        files = opened.files(submission, NAME, rounds[-1], Path(out), replace)
        for path in files:
            refuse_overwriting(path, files_of_entries([*sources, *past]))
        write_outputs(files, keep_in=opened.keep_in)
    submission.attrs.update(attrs)
    return submission
