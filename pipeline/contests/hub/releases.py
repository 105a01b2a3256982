"""Joins a hub's releases to the files that it overwrites each week, and to those files' git history.

Tables here have the columns `as_of, target, location, group, date, value`.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.contests.hub.config import HubConfig
from pipeline.contests.hub.git_history import daily_versions, parsed, run_offline, with_contents
from pipeline.data.archive import ALWAYS
from pipeline.data.cadence import DAY
from pipeline.messages import UserError, counted, log, some

SERIES = ["target", "location", "group"]
CELL = [*SERIES, "date"]
MOST_CLASHES = 0.1
"""More of the newest release's rows than this mean a key that we have not understood, and not a slip."""
MOST_STRAYS = 0.02


def usual_lags(rows: pd.DataFrame) -> dict[str, int]:
    """By target, the median days to a release from the newest date that it adds. Backfills say nothing of this."""
    newest = rows[rows["as_of"] > ALWAYS].groupby(["target", "as_of"], observed=True)["date"].max().reset_index()
    adding = newest[newest["date"] > newest.groupby("target")["date"].cummax().groupby(newest["target"]).shift()]
    return (adding["as_of"] - adding["date"]).dt.days.groupby(adding["target"]).median().astype(int).to_dict()


def matching_target(unnamed: pd.DataFrame, releases: pd.DataFrame) -> str | None:
    """The one target whose newest released values are mostly the same as those of an unnamed series."""
    newest = releases.sort_values("as_of", kind="stable").drop_duplicates(CELL, keep="last")
    both = newest.merge(unnamed[unnamed["value"] != 0].drop(columns="target"), on=CELL[1:])
    agreement = pd.Series(np.isclose(both["value_x"], both["value_y"], rtol=0.01)).groupby(both["target"]).mean()
    matches = agreement.index[agreement > 0.5]
    return matches[0] if len(matches) == 1 else None


def committed_releases(
    config: HubConfig, pattern: str, read: Callable[[pd.DataFrame], pd.DataFrame], stated: pd.DataFrame
) -> Iterator[pd.DataFrame]:
    """A file's versions that first gave a week, unless the `stated` releases of its targets had it by that day."""
    newest = stated.groupby(["target", "as_of"])["date"].max().reset_index()

    def released_by(day: pd.Timestamp) -> pd.Series:
        return newest["date"].where(newest["as_of"] <= day, ALWAYS).groupby(newest["target"]).max()

    git = partial(run_offline, config.folder)
    versions = daily_versions(git, f":(glob)target-data/{pattern}", config.admin.get("timezone"))
    if len(versions) < 2:  # a shallow clone's only commit does not tell when the file changed
        return
    step, day = config.newest_round.step * DAY, max(config.rounds)
    if stated.empty and config.newest_round.closes > day + 7 * DAY:
        return  # teams enter long afterwards, so commits do not tell what a round saw
    wanted = [version for version in versions if newest.empty or released_by(version.day).min() + step <= version.day]
    seen: dict[str, pd.Timestamp] = {}
    for version, content in with_contents(git, wanted):
        with suppress(UserError, ValueError):  # nobody can mend a damaged version
            rows = read(parsed(version.path, content, dtype=str, keep_default_na=False).assign(as_of=version.day))
            known = released_by(version.day)
            for target, own in rows.groupby("target"):
                last, series = own["date"].max(), f"{version.path}/{target}"
                if last > max(known.get(target, ALWAYS), seen.get(series, ALWAYS)):
                    seen[series] = last
                    yield own


def continued(stated: pd.DataFrame, committed: pd.DataFrame, current: pd.DataFrame, folder: Path) -> pd.DataFrame:
    """The releases, and what the `current` files, which have no release dates, hold from before and after them."""
    # A mistake that the hub has since removed, such as a misspelt place, is no part of the series.
    for key in ("location", "date"):
        committed = committed[committed[key].isin([*stated[key].unique(), *current[key].unique()])]
    if stated.empty:
        current = _without_clashes(current, folder)
        # Rounds from before the history begins have nothing better than its oldest version.
        is_oldest = committed["as_of"] == committed.groupby("target")["as_of"].transform("min")
        committed = committed.assign(as_of=committed["as_of"].mask(is_oldest, ALWAYS))
    releases = _without_clashes(stated, folder)
    if len(committed):
        releases = pd.concat([committed, releases], ignore_index=True).drop_duplicates(["as_of", *CELL], keep="last")
    if releases.empty or current.empty:
        return current if releases.empty else releases
    spans = releases.groupby(SERIES).agg(first=("date", "min"), released=("as_of", "min"))
    current = current.join(spans, on=SERIES).drop_duplicates(CELL, keep="last")
    # A series' earlier years count as part of its first release.
    parts = [current.assign(as_of=current["released"].fillna(ALWAYS))[~(current["date"] >= current["first"])], releases]
    lags, last_stated = usual_lags(releases), stated.groupby("target")["date"].max()
    for target, known in releases.groupby("target"):
        rows = current[current["target"] == target]
        if rows["date"].max() > last_stated.get(target, ALWAYS):
            # The file is itself the newest release, and any weeks that only it has came after the usual delay.
            later = rows.assign(as_of=rows["date"] + lags.get(target, 0) * DAY)[rows["date"] > known["date"].max()]
            parts += [later, rows.assign(as_of=pd.concat([known["as_of"], later["as_of"]]).max())]
    return pd.concat(parts, ignore_index=True)[releases.columns].drop_duplicates(["as_of", *CELL], keep="last")


def on_usual_weekday(rows: pd.DataFrame, folder: Path) -> pd.DataFrame:
    """Weekly data without its few mistyped dates, as a team cannot mend the hub's file."""
    weekdays = rows["date"].dt.day_of_week
    stray = weekdays != weekdays.mode().max()
    if not 0 < stray.mean() < MOST_STRAYS:
        return rows
    dates = some(sorted(set(rows.loc[stray, "date"].dt.date)))
    log.warning("%s: left out %s, as the other dates are all on another weekday.", folder, dates)
    return rows[~stray]


def _without_clashes(rows: pd.DataFrame, folder: Path) -> pd.DataFrame:
    """Where a release gives a cell twice, the later row stands, as a team cannot mend the hub's file."""
    newest = rows[rows["as_of"] == rows["as_of"].max()].drop_duplicates(keep="last")
    if len(clashes := newest[newest.duplicated(CELL, keep="last")]):
        first = clashes.iloc[0]
        found = (
            f"{folder}: the newest data has two values for {counted(len(clashes), 'cell')}, such as "
            f"'{first['target']}' in {first['location']} on {first['date'].date()}."
        )
        if len(clashes) > MOST_CLASHES * len(newest):
            raise UserError(f"{found} A column that is not among the hub's task ids may tell them apart.")
        log.warning("%s The later rows were used.", found)
    return rows.drop_duplicates(["as_of", *CELL], keep="last")
