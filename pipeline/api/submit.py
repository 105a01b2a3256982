"""Writes a contest's submission, and checks anyone's."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.api.inputs import Inputs
from pipeline.api.options import Day, FilePath, parse_day, takes
from pipeline.evaluation.scores import as_scored
from pipeline.forecasting.driver import forecast_rounds
from pipeline.forecasting.tables import entry_of
from pipeline.messages import UserError
from pipeline.settings import CONTEST, FORECASTING, READING
from pipeline.storage.runs import save_run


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
