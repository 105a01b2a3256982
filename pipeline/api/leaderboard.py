"""Ranks a contest's entries, with any of our own."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.api.arguments import Day, Place, check_table_path, day_of, inputs_of
from pipeline.contests import open_contest
from pipeline.contests.base import TABLE_ENDINGS, Contest, find_table
from pipeline.contests.leaderboard import among_published, rank
from pipeline.data.reading.table import Source
from pipeline.evaluation.ranking import breakdown
from pipeline.messages import UserError
from pipeline.settings import Config, load_settings
from pipeline.storage.runs import RECORD, open_run
from pipeline.storage.writes import spreadsheet_bytes, write_whole

BREAKDOWNS = {"horizon": "horizon", "region": "region", "round": "origin"}


def leaderboard(
    contest: Place,
    entries: Source | Sequence[Source] = (),
    start: Day = None,
    end: Day = None,
    *,
    by: str | None = None,
    out: Place | None = None,
    config: Config = None,
    **options: Any,
) -> pd.DataFrame:
    """The standings, or each model's score `by` horizon, region or round.

    An entry is a file in the contest's format, a forecast table (file or frame), a run folder, or a folder
    of files.
    """
    if by is not None and by not in BREAKDOWNS:
        raise UserError(f"--by: choose from {', '.join(BREAKDOWNS)}.")
    opened = open_contest(contest, load_settings(config, **options))
    sources = [entries] if isinstance(entries, str | Path | pd.DataFrame) else list(entries)
    if out:
        given = [path for source in sources if not isinstance(source, pd.DataFrame) for path in _files(Path(source))]
        check_table_path(Path(out), [*inputs_of(opened.dataset, opened, opened.settings), *given], (".csv",))
    if not sources and opened.published_scores() and not find_table(opened.folder, "truth"):
        table = among_published(pd.DataFrame(), opened)
    else:
        rounds = opened.rounds_between(day_of(start, "--from"), day_of(end, "--to"))
        notes: dict[str, str] = {}
        ours = [_read(source, opened, notes) for source in sources]
        board = rank(opened, rounds, [pd.concat(ours, ignore_index=True)] if ours else [], notes)
        table = (
            board.standings if by is None else breakdown(board.scores, opened.metric, board.baseline, BREAKDOWNS[by])
        )
    if out:
        write_whole({Path(out): spreadsheet_bytes(table)})
    return table


def _files(path: Path) -> list[Path]:
    return (
        sorted(file for file in path.rglob("*") if file.name.lower().endswith(TABLE_ENDINGS))
        if path.is_dir()
        else [path]
    )


def _read(source: Source, contest: Contest, notes: dict[str, str]) -> pd.DataFrame:
    """The entry's forecast table. What its run says about it is added to `notes`."""
    if isinstance(source, pd.DataFrame):
        return contest.read_entry(source)
    if (Path(source) / RECORD).is_file():
        run = open_run(source)
        notes.update(run.record["caveats"])
        return run.tables["forecasts"]
    if not (files := _files(Path(source))):
        raise UserError(f"{source}: the folder holds no entries.")
    return pd.concat([contest.read_entry(file) for file in files], ignore_index=True)
