"""What a report can add to a run from outside its folder: a submission's outcome, and region names."""

import numpy as np
import pandas as pd

from pipeline.contests import open_contest
from pipeline.contests.leaderboard import rank
from pipeline.data.reading.regions import comparable
from pipeline.data.reading.table import Source, Table
from pipeline.messages import UserError, log, some
from pipeline.settings import load_settings
from pipeline.storage.runs import Run

READING = ("target", "weekly", "date_column", "region_column", "value_column", "kind", "date_order", "decimal")


def with_outcome(run: Run) -> Run:
    """A submission is ranked if its contest's folder now holds what came true."""
    record, forecasts = run.record, run.tables["forecasts"]
    if record["command"] != "submit":
        return run
    try:
        settings = load_settings(**{name: record["settings"][name] for name in (*READING, "quantiles")})
        contest = open_contest(record["contest_folder"], settings)
        rounds = [contest.round_on(forecasts["origin"].max())]
        board, truth = rank(contest, rounds, [forecasts], record["caveats"]), contest.truth(rounds)
    except UserError as error:
        log.info("The submission is not scored: %s", error)
        return run
    scored = {"scores": board.scores, "standings": board.standings, "truth": truth, "rivals": board.rivals}
    return Run(record | {"metric": contest.metric, "baseline": board.baseline}, run.tables | scored)


def with_names(run: Run, source: Source) -> Run:
    """Names from a table that has the run's ids in any column, and `name`, or `county` and `state`."""
    table, regions = Table.read(source), run.tables["regions"]
    name = table.require("name", "location_name", "region_name", "combined_key", "county")
    names = pd.Series(table.text(name), dtype=str)
    if name == table.find("county") and (state := table.find("state", "state_name")):
        names = (names + ", " + np.asarray(table.text(state))).where(names != "", "")
    ids = comparable(regions["region"])
    keys = max((comparable(table.text(column)) for column in table.columns), key=lambda keys: ids.isin(keys).sum())
    found = names.set_axis(keys)[~keys.duplicated()].replace("", np.nan).reindex(ids).set_axis(regions.index)
    if found.isna().all():
        raise UserError(f"{table.name}: no column holds the run's region ids, such as {some(regions['region'], 3)}.")
    if found.isna().any():
        log.info("%s has no name for %s.", table.name, some(regions["region"][found.isna()]))
    return Run(run.record, run.tables | {"regions": regions.assign(name=found.fillna(regions["name"]))})
