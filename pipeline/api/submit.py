"""Writes a contest's submission, from a model or a blend of entries, and checks anyone's."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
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
from pipeline.evaluation.scores import as_scored
from pipeline.evaluation.stacking import verdict_on
from pipeline.forecasting.driver import forecast_rounds
from pipeline.forecasting.entered import as_entry
from pipeline.forecasting.tables import entry_of
from pipeline.messages import UserError
from pipeline.settings import CONTEST, FORECASTING, READING
from pipeline.settings.models import Method, weights_fault
from pipeline.storage.runs import save_run
from pipeline.storage.writes import refuse_overwriting, write_outputs


@takes(FORECASTING, READING, CONTEST, "samples", "team")
def submit(
    contest: FilePath,
    out: FilePath | None = None,
    round: Day = None,
    *,
    run: FilePath | None = None,
    replace: bool = False,
    live: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """The rows to hand in. `out` is a file or, for a hub, the folder that is to hold `model-output/`.

    The file for a round that has closed is the team's record, and is changed only with `replace`. With `live`, only
    a hub's round that is open today is entered, and only its targets whose data is out.
    """
    day, cutoff = parse_day(round, "--round"), options.get("cutoff")
    if cutoff and not isinstance(cutoff, Mapping) and (moved := parse_day(cutoff, "--cutoff")):
        options["cutoff"] = {day.date(): moved.date()} if day else moved.date()
    inputs = Inputs.read_contest(submit, contest, options | {"round": day})
    if len(inputs.settings.model) > 1:
        raise UserError("A submission comes from one model. Compare several with `backtest` or `replay`.")
    if inputs.settings.future_covariates == "observed":
        raise UserError("A run on the covariates that came true is not a forecast, and cannot be submitted.")
    opened = inputs.contest
    if out:
        opened.check_destination(Path(out), inputs.check_table_path)
    (model,) = inputs.models.by_name
    *_, asked = rounds = opened.questions(parse_day(inputs.settings.round, "--round"), live)
    with inputs.run_folder(run) as folder:
        tables = forecast_rounds(opened.dataset, rounds, inputs.models, format=opened.format)
        submission = opened.submission(entry_of(tables), asked)
        files = opened.files(submission, model, asked, Path(out), replace) if out else {}
        caveats = inputs.models.caveats(as_scored(rounds, opened.metric()), opened.dataset.step)
        save_run(folder, inputs.build_run(rounds, tables, caveats=caveats), files, opened.keep_in)
    return submission


@takes(READING, "metric")
def check(contest: FilePath, file: FilePath, **options: Any) -> pd.DataFrame:
    """`rule, message, rows` for every fault. No rows means that the contest would accept the file."""
    faults = Inputs.read_contest(check, contest, options).contest.check(Path(file))
    return pd.DataFrame([asdict(fault) for fault in faults], columns=["rule", "message", "rows"])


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
