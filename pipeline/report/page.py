"""Writes a run's report: one HTML file that needs nothing else."""

import base64
import hashlib
import io
import warnings
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from pipeline.contests import open_contest
from pipeline.contests.leaderboard import rank
from pipeline.data.reading.regions import comparable
from pipeline.data.reading.table import Source, Table
from pipeline.forecasting.review import recent
from pipeline.messages import UserError, counted, log, some
from pipeline.report import score_charts, summary, wording
from pipeline.report.outlook import definitions, needing_a_look, outlook_tables
from pipeline.report.packing import packed_fans
from pipeline.report.view import RunView, Scoreboard
from pipeline.settings import load_settings
from pipeline.settings.reading import ReadingSettings
from pipeline.storage.runs import REPORT, Run, open_run, save_report

SCRIPTS = ("unpack.js", "scales.js", "fan.js", "panels.js", "grid.js", "picker.js", "tables.js", "explorer.js")
READING = ("target", "quantiles", "target_columns", "cutoff", "round", "metric", *ReadingSettings.model_fields)
"""The settings that decide how a contest is read."""
KINDS = {"forecast": "Forecast", "submit": "Submission", "backtest": "Backtest", "replay": "Replay"}


def write_report(folder: str | Path, *, names: Source | None = None, subject: str | None = None) -> Path:
    """Writes `report.html` in a run's folder, and returns its path.

    `names` is a table of region ids and names. `subject` replaces the contest's or file's name in the heading.
    """
    run = open_run(folder)
    run = _with_outcome(run if names is None else _with_names(run, names))
    if run.tables["regions"]["name"].astype(str).str.isdigit().all():
        log.info("The regions have numbers but no names. --names takes a table of both.")
    return save_report(folder, _templates().get_template("page.html").render(_contents(RunView(run), subject)).encode())


def _with_outcome(run: Run) -> Run:
    """A submission is ranked if its contest's folder now holds what came true."""
    record, forecasts = run.record, run.tables["forecasts"]
    if record["command"] != "submit":
        return run
    try:
        settings = load_settings(**{name: value for name, value in record["settings"].items() if name in READING})
        contest = open_contest(record["contest_folder"], settings)
        rounds = [one for one in contest.rounds() if one.origin == forecasts["origin"].max()]
        if not rounds:
            raise UserError(f"{contest.name} no longer has its round.")
        baseline = contest.dataset.join_groups(run.tables["rivals"])
        board = rank(contest, rounds, contest.truth(rounds), forecasts, record["caveats"], lambda: baseline)
    except UserError as error:
        log.info(f"The submission is not scored: {error.message}")
        return run
    return Run(record | {"metric": contest.metric(), "baseline": board.baseline}, run.tables | board.tables)


def _with_names(run: Run, source: Source) -> Run:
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


def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__, "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    formats = ("amount", "capitalised", "chance", "day", "number", "score", "short_day")
    templates.filters.update({name: getattr(wording, name) for name in formats}, counted=counted, rows=_rows)
    templates.tests.update(known=pd.notna)
    return templates


def _rows(frame: pd.DataFrame) -> list[dict]:
    return frame.to_dict("records")


def _contents(view: RunView, subject: str | None) -> dict[str, Any]:
    record, origins = view.run.record, view.tables["forecasts"]["origin"]
    edits, outlooks = summary.edit_rows(view), outlook_tables(view)
    flagged, repairs = needing_a_look(view, outlooks), view.tables.get("repairs")
    script = "\n".join((files(__package__) / "assets" / name).read_text("utf-8") for name in SCRIPTS)
    return {
        "view": view,
        "record": record,
        "tables": view.tables,
        "kind": KINDS[record["command"]],
        "subject": subject or record["contest"] or next((Path(path).name for path in record["inputs"]), "a data frame"),
        "first_round": origins.min(),
        "last_round": origins.max(),
        "verdicts": summary.verdicts(view, outlooks),
        "outlooks": outlooks,
        "definitions": definitions(view) if outlooks else {},
        "flagged": flagged,
        "repairs": [] if repairs is None else list(recent(repairs, origins.max()).groupby(["fault", "remedy"])),
        "boards": [_board(view, board) for board in view.boards],
        "fans": packed_fans(view, flagged, edits),
        "edits": edits,
        "settings": summary.settings_rows(view),
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }


def _board(view: RunView, board: Scoreboard) -> dict[str, Any]:
    """A hub's derived targets, such as the peak, have no error charts."""
    part = {"board": board, "standings": summary.leaderboard_rows(board)}
    if board.target not in (None, *view.targets):
        return part
    return part | {"charts": list(_charts(view, board)), "worst": score_charts.worst_regions(view, board.target)}


def _charts(view: RunView, board: Scoreboard) -> Iterator[dict[str, str]]:
    by_round = {score_charts.error_by_round: "The error of the forecasts made on each day."}
    by_region = {
        score_charts.error_by_region: "A dot is a region. Below the diagonal, we beat the baseline. "
        "Errors at or near zero are drawn along the edges."
    }
    captions = {
        score_charts.error_by_horizon: "How error grows with the distance ahead.",
        **(by_round if board.scores["origin"].nunique() > 1 else by_region),
        score_charts.calibration: "Below the diagonal, intervals are too narrow.",
        score_charts.residuals: "A thick bar spans the middle 50% of errors, and a thin one 90%.",
    }
    for chart, caption in captions.items():
        figure = chart(view, board.target)
        yield {"title": figure.axes[0].get_title("left"), "caption": caption, "svg": _svg(figure)}


def _svg(figure: Figure) -> str:
    """In base 64, with its text left for the browser to set in the page's own font."""
    buffer = io.BytesIO()
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": REPORT}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    font = b"<style>text{font-family:system-ui,Helvetica,Arial,sans-serif!important}</style></svg>"
    return base64.b64encode(buffer.getvalue().replace(b"</svg>", font)).decode()
