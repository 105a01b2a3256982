"""Writes a contest's submission, and checks anyone's."""

from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from pipeline.api.arguments import Day, Place, check_table_path, day_of, inputs_of, run_folder
from pipeline.api.forecast import forecast_once
from pipeline.api.keeping import finish
from pipeline.contests import open_contest
from pipeline.contests.base import Contest
from pipeline.forecasting.driver import Models
from pipeline.messages import UserError, some
from pipeline.settings import Config, load_settings
from pipeline.storage.writes import TABLE_FORMATS, write_whole


def submit(
    contest: Place,
    out: Place | None = None,
    round: Day = None,
    *,
    run: Place | None = None,
    config: Config = None,
    **options: Any,
) -> pd.DataFrame:
    """The rows to hand in. `out` is a file or, for a hub, the folder that is to hold `model-output/`."""
    settings = load_settings(config, **options)
    if len(settings.model) > 1:
        raise UserError("A submission comes from one model. Compare several with `backtest` or `replay`.")
    if settings.future_covariates == "observed":
        raise UserError("A run on the covariates that came true is not a forecast, and cannot be submitted.")
    opened = open_contest(contest, settings)
    inputs = inputs_of(opened.dataset, opened, settings)
    if out and opened.kind != "hub":
        check_table_path(Path(out), inputs)
    elif out and (Path(out).is_file() or Path(out).name.endswith(TABLE_FORMATS)):
        raise UserError(f"{out}: for a hub, --out is the folder that is to hold model-output/, such as the clone.")
    asked, lineup = opened.round_on(day_of(round, "--round")), Models.of(settings, opened.dataset)
    with run_folder(run, inputs) as folder:
        made = forecast_once("submit", opened.dataset, opened, asked, lineup)
        made.tables["forecasts"] = opened.as_handed_in(made.tables["forecasts"])
        submission = opened.submission(made.tables["forecasts"], asked)
        files = opened.files(submission, next(iter(lineup.models)), asked, Path(out)) if out else {}
        if files:
            _check_before_writing(opened, *next(iter(files.items())))
        finish(made, folder, files)
    return submission


def _check_before_writing(contest: Contest, path: Path, content: bytes) -> None:
    with TemporaryDirectory() as scratch:
        write_whole({Path(scratch) / path.name: content})
        faults = contest.check(Path(scratch) / path.name)
    if faults:
        found = some((fault.message for fault in faults), 3)
        raise UserError(f"Nothing was written, because {contest.name} would reject the file: {found}.")


def check(contest: Place, file: Place, *, config: Config = None, **options: Any) -> pd.DataFrame:
    """`rule, message, rows` for every fault. No rows means that the contest would accept the file."""
    faults = open_contest(contest, load_settings(config, **options)).check(Path(file))
    return pd.DataFrame([asdict(fault) for fault in faults], columns=["rule", "message", "rows"])
