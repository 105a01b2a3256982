"""Writes a run's report: one HTML file that needs nothing else."""

import base64
import hashlib
import json
from functools import cache, partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from pipeline.contests import open_contest
from pipeline.contests.leaderboard import Ranking
from pipeline.data.cadence import PERIOD
from pipeline.data.reading.regions import comparable
from pipeline.data.reading.table import Source, Table
from pipeline.forecasting import wording
from pipeline.forecasting.outlook import PEOPLE, WEEK_RANGE
from pipeline.forecasting.review import needing_a_look, recent
from pipeline.messages import UserError, counted, log, some
from pipeline.report.outlook import definitions, next_week_words, outlook_rows
from pipeline.report.packing import packed_fans
from pipeline.report.verdict import verdicts
from pipeline.report.view import RunView, at_level
from pipeline.settings import Settings, load_settings
from pipeline.settings.reading import ReadingSettings
from pipeline.storage.runs import Run, open_run, save_report

SCRIPTS = ("unpack.js", "scales.js", "fan.js", "panels.js", "grid.js", "picker.js", "tables.js", "explorer.js")
READING = ("target", "quantiles", "target_columns", "cutoff", "round", "metric", *ReadingSettings.model_fields)
"""The settings that decide how a contest is read."""
KINDS = {"forecast": "Forecast", "submit": "Submission", "backtest": "Backtest", "replay": "Replay"}
EDITS = {"flat": "Held flat", "model": "Taken from", "scale": "Scaled by", "set": "Set to", "cap": "Capped at"}


def write_report(folder: str | Path, *, names: Source | None = None, subject: str | None = None) -> Path:
    """Writes `report.html` in a run's folder, and returns its path.

    `names` is a table of region ids and names. `subject` replaces the contest's or file's name in the heading.
    """
    run = open_run(folder)
    if names is not None:
        _name_regions(run.tables["regions"], Table.read(names))
    if run.tables["regions"]["name"].astype(str).str.isdigit().all():
        log.info("The regions have numbers but no names. --names takes a table of both.")
    try:
        run = _ranked(run) if run.record["command"] == "submit" else run
    except UserError as error:
        log.info("The submission is not scored: %s", error.message)
    return save_report(folder, _template().render(_contents(RunView(run), subject)).encode())


@cache
def _template() -> Template:
    loader = PackageLoader(__package__, "assets")
    jinja = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    jinja.filters.update(vars(wording), counted=counted, json=partial(json.dumps, ensure_ascii=False))
    jinja.filters.update(rows=lambda frame: frame.to_dict("records"))
    jinja.tests.update(known=pd.notna)
    jinja.globals.update(PERIOD=PERIOD, PEOPLE=PEOPLE, WEEK_RANGE=WEEK_RANGE, next_week_words=next_week_words)
    return jinja.get_template("page.html")


def _ranked(run: Run) -> Run:
    """A submission among the contest's entries, if its folder now holds what came true."""
    record, forecasts = run.record, run.tables["forecasts"]
    settings = load_settings(**{name: value for name, value in record["settings"].items() if name in READING})
    contest = open_contest(record["contest_folder"], settings)
    if not (rounds := [one for one in contest.rounds() if one.origin == forecasts["origin"].max()]):
        raise UserError(f"{contest.name} no longer has its round.")
    baseline = contest.dataset.join_groups(run.tables["rivals"])
    board = Ranking(contest, rounds).board(forecasts, record["caveats"], lambda: baseline)
    return Run(record | {"metric": contest.metric(), "baseline": board.baseline}, run.tables | board.tables)


def _name_regions(regions: pd.DataFrame, table: Table) -> None:
    """From a table that has the run's ids in any column, and `name`, or `county` and `state`."""
    name = table.require("name", "location_name", "region_name", "combined_key", "county")
    names, ids = pd.Series(table.text(name), dtype=str), comparable(regions["region"])
    if name == table.find("county") and (state := table.find("state", "state_name")):
        names = (names + ", " + np.asarray(table.text(state))).where(names != "", "")
    keys = max((comparable(table.text(column)) for column in table.columns), key=lambda keys: ids.isin(keys).sum())
    found = names.set_axis(keys)[~keys.duplicated()].replace("", np.nan).reindex(ids).set_axis(regions.index)
    if found.isna().all():
        raise UserError(f"{table.name}: no column holds the run's region ids, such as {some(regions['region'], 3)}.")
    if found.isna().any():
        log.info("%s has no name for %s.", table.name, some(regions["region"][found.isna()]))
    regions["name"] = found.fillna(regions["name"])


def _contents(view: RunView, subject: str | None) -> dict[str, Any]:
    record, edits, shown, outlooks, errors = view.record, _edits(view), view.tables, [], []
    if "outlook" in view.tables:
        rows = outlook_rows(view)
        shown = shown | {"outlook": rows[rows["model"] == view.models()[0]]}
        outlooks = [own for _, own in shown["outlook"].groupby("target", sort=False)]
    if view.boards:
        from pipeline.report.score_charts import error_section  # matplotlib is slow to load

        # A hub's derived targets, such as the peak, have no error charts.
        errors = [error_section(view, board) for board in view.boards if board.target in (None, *view.targets)]
    flagged = needing_a_look(shown)
    remarks = edits["words"] + (" (" + edits["note"] + ")").where(edits["note"] != "", "")
    script = "\n".join((files(__package__) / "assets" / name).read_text("utf-8") for name in SCRIPTS)
    return {
        "view": view,
        "record": record,
        "tables": view.tables,
        "kind": KINDS[record["command"]],
        "subject": subject or record["contest"] or next((Path(path).name for path in record["inputs"]), "a data frame"),
        "verdicts": verdicts(view, outlooks),
        "outlooks": outlooks,
        "definitions": definitions(view) if outlooks else {},
        "errors": errors,
        "flagged": flagged,
        "edits": edits,
        "repairs": recent(view.rows("repairs"), view.last_origin),
        "settings": _flattened(view.settings),
        "defaults": _flattened(Settings().model_dump(mode="json")),
        "fans": packed_fans(view, pd.concat([flagged, edits.assign(words=remarks, tag="edited")])),
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }


def _edits(view: RunView) -> pd.DataFrame:
    """Each edit and target: its `words`, and the newest round's median `before` and `after` all edits, on its date."""
    if (edits := view.tables.get("overrides")) is None:
        return pd.DataFrame(columns=["region", "target", "words", "note"], dtype=str)
    before, after = (at_level(view.rows(table, view.models()[0])) for table in ("unedited", "forecasts"))
    cells = before.rename(columns={"value": "before"}).merge(after, on=["region", "target", "date", "origin"])
    pairs = edits.reset_index(names="edit").merge(cells, on="region", suffixes=("_named", ""))
    pairs = pairs.query("(target_named == '' or target_named == target) and (date_named.isna() or date_named == date)")
    pairs = pairs.sort_values(["edit", "origin", "date"]).drop_duplicates(["edit", "target"], keep="last")

    def in_words(edit: Any) -> str:
        value = f"{float(edit.value_named):,.15g}" if edit.action in ("scale", "set", "cap") else edit.value_named
        when = f"for {wording.day(edit.date, view.step)}" if pd.notna(edit.date_named) else ""
        return " ".join(filter(None, [EDITS[edit.action], value, when]))

    return pairs.assign(after=pairs["value"], words=pd.array([*map(in_words, pairs.itertuples())], str))


def _flattened(settings: dict[str, Any]) -> dict[str, Any]:
    return pd.json_normalize(settings).to_dict("records")[0]
