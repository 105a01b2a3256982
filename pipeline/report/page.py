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
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from pipeline.data.reading.table import Source
from pipeline.messages import counted, log
from pipeline.report import listings, score_charts, style
from pipeline.report.additions import with_names, with_outcome
from pipeline.report.packing import packed_fans
from pipeline.report.verdict import verdicts
from pipeline.report.view import RunView, Scoreboard
from pipeline.storage.runs import REPORT, open_run
from pipeline.storage.writes import write_whole

SCRIPTS = ("unpack.js", "scales.js", "fan.js", "picker.js", "explorer.js")
KINDS = {"forecast": "Forecast", "submit": "Submission", "backtest": "Backtest", "replay": "Replay"}


def write_report(folder: str | Path, *, names: Source | None = None, subject: str | None = None) -> Path:
    """Writes `report.html` in a run's folder, and returns its path.

    `names` is a table of region ids and names. `subject` replaces the contest's or file's name in the heading.
    """
    run = open_run(folder)
    view = RunView(with_outcome(run if names is None else with_names(run, names)))
    if view.names.str.isdigit().all():
        log.info("The regions have numbers but no names. --names takes a table of both.")
    path = Path(folder) / REPORT
    write_whole({path: _templates().get_template("page.html").render(_contents(view, subject)).encode()})
    return path


def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__, "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(number=style.number, score=style.score, day=style.day, counted=counted, rows=_rows)
    templates.tests.update(known=pd.notna)
    return templates


def _rows(frame: pd.DataFrame) -> list[dict]:
    return frame.to_dict("records")


def _contents(view: RunView, subject: str | None) -> dict[str, Any]:
    record, origins = view.run.record, view.run.tables["forecasts"]["origin"]
    script = "\n".join((files(__package__) / "assets" / name).read_text("utf-8") for name in SCRIPTS)
    return {
        "view": view,
        "record": record,
        "tables": view.run.tables,
        "kind": KINDS[record["command"]],
        "subject": subject or record["contest"] or next((Path(path).name for path in record["inputs"]), "a data frame"),
        "first_round": origins.min(),
        "last_round": origins.max(),
        "verdicts": verdicts(view),
        "boards": [_board(view, board) for board in view.boards],
        "fans": packed_fans(view),
        "edits": listings.edit_rows(view),
        "settings": listings.settings_rows(view),
        "metric_names": style.METRIC_NAMES,
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }


def _board(view: RunView, board: Scoreboard) -> dict[str, Any]:
    return {
        "board": board,
        "standings": listings.leaderboard_rows(board),
        "charts": list(_charts(view, board)),
        "worst": score_charts.worst_regions(view, board.target),
    }


def _charts(view: RunView, board: Scoreboard) -> Iterator[dict[str, str]]:
    by_round = {score_charts.error_by_round: "When the forecasts went well, and when badly."}
    by_region = {
        score_charts.error_by_region: "A dot is a region. Below the diagonal, we beat the baseline. "
        "Errors at or near zero are drawn along the edges."
    }
    captions = {
        score_charts.error_by_horizon: "How error grows with the distance ahead.",
        **(by_round if board.scores["origin"].nunique() > 1 else by_region),
        score_charts.calibration: "Below the diagonal, intervals are too narrow.",
        score_charts.residuals: "A thick bar holds half the misses; a thin one, 90%.",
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
