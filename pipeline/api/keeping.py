"""What every run folder keeps: the forecasts, the data around them, and what was done to either."""

from pathlib import Path

import pandas as pd

from pipeline.contests.base import Contest
from pipeline.data.dataset import Dataset
from pipeline.data.panel import Panel
from pipeline.evaluation.backtest import observed
from pipeline.forecasting.driver import Forecasts, Models, Round
from pipeline.forecasting.notices import caveats, largest_first, region_names
from pipeline.forecasting.overrides import overrides_table
from pipeline.messages import log
from pipeline.storage.runs import Run, describe, save_run
from pipeline.storage.writes import write_whole

KNOWN_WEEKS = 6


def run_of(
    command: str,
    dataset: Dataset,
    contest: Contest | None,
    rounds: list[Round],
    lineup: Models,
    forecasts: Forecasts,
    repairs: pd.DataFrame,
) -> Run:
    series = Panel.as_of(dataset).series
    record = describe(
        command,
        lineup.settings,
        dataset.files,
        contest=contest and contest.name,
        contest_folder=contest and str(contest.folder.resolve()),
        kind=contest and contest.kind,
        models=list(lineup.models),
        baseline="baseline",
        step=dataset.step,
        cumulative={name: series[name].cumulative for name in forecasts.table["target"].unique()},
        caveats=caveats(lineup, rounds, dataset.step),
    )
    return Run(record, _tables(dataset, rounds, lineup, forecasts, repairs))


def finish(run: Run, folder: Path | None, files: dict[Path, bytes]) -> None:
    """Writes the run, if it has a folder, together with the command's own files."""
    if folder is None:
        write_whole(files)
    else:
        save_run(folder, run, files)
        log.info("Run folder: %s", folder)
    for path in files:
        log.info("Wrote %s", path)


def _tables(
    dataset: Dataset, rounds: list[Round], lineup: Models, forecasts: Forecasts, repairs: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    targets, regions = list(forecasts.table["target"].unique()), forecasts.table["region"].unique()

    def seen(origin: pd.Timestamp | None) -> pd.DataFrame:
        panel = Panel.as_of(dataset, origin)
        values = observed(panel, [target for target in targets if target in panel.targets])
        return values[values["region"].isin(regions)]

    # Without versions, what an origin knew is just the start of the newest data.
    newest, known = seen(None), []
    for asked in rounds if dataset.archive.rows["as_of"].nunique() > 1 else []:
        then = seen(asked.origin)
        known.append(then[then["date"] >= asked.origin - pd.Timedelta(weeks=KNOWN_WEEKS)].assign(origin=asked.origin))
    facts = {"name": region_names(dataset), "population": dataset.covariates.static.get("population")}
    return {
        "forecasts": forecasts.table,
        "rivals": forecasts.baseline,
        "unedited": forecasts.unedited,
        "observations": newest,
        "known": pd.concat(known, ignore_index=True) if known else pd.DataFrame(),
        "regions": pd.DataFrame(facts)
        .reindex(regions)
        .astype({"population": float})
        .rename_axis("region")
        .reset_index(),
        "review": largest_first(forecasts.review),
        "repairs": repairs,
        "fallbacks": forecasts.fallbacks,
        "overrides": overrides_table(lineup.overrides),
    }
