"""What the page says in words and tables: its verdict, the standings, the edits and the settings.

The templates lay these out and escape them.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pipeline.evaluation.ranking import summarise
from pipeline.messages import counted
from pipeline.report.style import METRIC_NAMES, day, score
from pipeline.report.view import RunView, Scoreboard
from pipeline.settings import Settings

LEADERS_SHOWN = 10
EDITS = {"flat": "Held flat", "model": "Taken from", "scale": "Scaled by", "set": "Set to", "cap": "Capped at"}


@dataclass(frozen=True)
class Statistic:
    value: str
    meaning: str


@dataclass(frozen=True)
class Verdict:
    target: str | None
    model: str
    sentence: str
    """What follows the model's name."""
    rival: str | None
    """The best real entry other than the baseline."""
    statistics: list[Statistic]
    caveats: list[str]


def verdicts(view: RunView) -> list[Verdict]:
    return [_scored(view, board) for board in view.boards] or [_unscored(view)]


def ordinal(place: int) -> str:
    """
    >>> [ordinal(place) for place in (1, 2, 3, 11, 22, 113)]
    ['1st', '2nd', '3rd', '11th', '22nd', '113th']
    """
    return f"{place}{'th' if place % 100 in (11, 12, 13) else {1: 'st', 2: 'nd', 3: 'rd'}.get(place % 10, 'th')}"


def _share(share: float) -> str:
    """With a decimal where rounding would claim all, or nothing."""
    return f"{share:.1%}" if 0 < share < 0.01 or 0.99 < share < 1 else f"{share:.0%}"


def _signed(change: float) -> str:
    return f"{change:+.1%}".replace("-", "−")


def _scored(view: RunView, board: Scoreboard) -> Verdict:
    row = board.standings.set_index("model").loc[board.ours[0]]
    note = row["note"] if isinstance(row.get("note"), str) else ""
    caveats = [f"{part[0].upper()}{part[1:]}." for part in note.split("; ") if part]
    if view.run.record["command"] == "replay":
        caveats.append("A replay has hindsight that the real teams lacked: the method came after the outcome.")
    if view.run.record["command"] == "submit":
        caveats.append("If this was made after the round closed, it had hindsight that the real teams lacked.")
    if len(board.ours) > 1 + (board.baseline in board.ours):
        caveats.append("This is the best of the models compared, chosen on these same scores.")
    sentence = _against_baseline(board, row) + _place(board, row)
    rival = next((name for name in board.teams["model"] if name != board.baseline), None)
    return Verdict(board.target, board.ours[0], sentence, rival, list(_statistics(board, row)), caveats)


def _against_baseline(board: Scoreboard, row: pd.Series) -> str:
    relative, regions = row[board.relative], f"{_share(row['regions_beating'])} of regions"
    if row.name == board.baseline:
        return "is the yardstick itself"
    if pd.isna(relative):
        return f"forecast only {_share(row['cells'])} of the scored cells"
    if np.isclose(relative, 1):
        return f"ties with the baseline, doing better in {regions}"
    if relative < 1:
        return f"beats the baseline by {_share(1 - relative)}, doing better in {regions}"
    margin = f"{_share(relative - 1)} more error" if relative < 10 else "over ten times the error"
    return f"loses to the baseline with {margin}, doing better in {regions}"


def _place(board: Scoreboard, row: pd.Series) -> str:
    placed = board.standings["place"].count()
    if pd.isna(row["place"]):
        return ", and takes no place."
    if board.has_rivals:
        return f", and would place {ordinal(row['place'])} of {placed:,}."
    return f", and comes {ordinal(row['place'])} of the {placed} models compared." if placed > 1 else "."


def _statistics(board: Scoreboard, row: pd.Series) -> Iterator[Statistic]:
    scores = board.scores[board.scores["model"].isin([row.name, board.baseline])]
    errors = summarise(scores, board.loss, ["model"])
    typical = errors[board.baseline]
    meaning = f"{METRIC_NAMES[board.loss]}, against the baseline's {score(typical, typical)}"
    yield Statistic(score(errors[row.name], typical), meaning)
    if pd.notna(row.get("gap")):
        interval = f"90% interval {_signed(row['gap_low'])} to {_signed(row['gap_high'])}"
        yield Statistic(_signed(row["gap"]), f"error against {board.teams['model'].iloc[0]} ({interval})")
    elif board.has_rivals and pd.notna(row[board.relative]) and (best := board.teams[board.relative].min()) > 0:
        yield Statistic(_signed(row[board.relative] / best - 1), f"error against {board.teams['model'].iloc[0]}")
    for width in (50, 95):
        if pd.notna(held := row.get(f"cover_{width}")):
            yield Statistic(_share(held), f"of outcomes fell inside the {width}% interval")
    ours = scores[scores["model"] == row.name]
    spread = f"{counted(ours['region'].nunique(), 'region')} and {counted(ours['origin'].nunique(), 'round')}"
    yield Statistic(f"{len(ours):,}", f"values scored, in {spread}")


def _unscored(view: RunView) -> Verdict:
    model, tables = view.models(view.targets[0])[0], view.tables
    regions, last = counted(view.region_count, "region"), day(tables["forecasts"]["date"].max())
    sentence = f"forecasts {regions} up to {last}, and has not been scored."
    nouns = {"overrides": "manual edit{}", "repairs": "repair{} to the data"}
    counts = {noun: len(tables.get(name, ())) for name, noun in nouns.items()}
    statistics = [Statistic(f"{count:,}", noun.format("s" * (count > 1))) for noun, count in counts.items() if count]
    if "exceedance" in tables:
        chances = view.forecasts(model, "exceedance").groupby(["region", "target"])["chance_by"].max()
        likely = f"{(chances > 0.5).sum():,} of {len(chances):,}"
        statistics.insert(0, Statistic(likely, "forecasts are more likely than not to pass their threshold"))
    caveat = "Whether it beats the baseline is not known until the outcome is. A backtest gives an estimate."
    return Verdict(None, model, sentence, None, statistics, [caveat])


def leaderboard_rows(board: Scoreboard) -> pd.DataFrame:
    """The standings. Rows that are `folded` lie away from the top, from ours and from the baseline."""
    table = board.standings.reset_index(drop=True)
    beside_ours = table["ours"].rolling(3, center=True, min_periods=1).max() > 0
    shown = beside_ours | ((table.index < LEADERS_SHOWN) & table["place"].notna()) | (table["model"] == board.baseline)
    folded, skill = ~shown & (len(table) > LEADERS_SHOWN + 4), table[board.relative]
    return table.assign(folded=folded, skill=skill, bar=(skill / max(1, skill[~folded].max())).clip(upper=1))


def edit_rows(view: RunView) -> pd.DataFrame:
    """Each edit and target: its `words`, and the newest round's median `before` and `after` all edits, on its date."""
    if "overrides" not in view.tables:
        return pd.DataFrame()
    model, edits = view.models(view.targets[0])[0], view.tables["overrides"]
    keys = ["region", "target", "date", "origin"]

    def medians(table: str, name: str) -> pd.DataFrame:
        rows = view.forecasts(model, table)
        rows = rows[rows["region"].isin(edits["region"]) & np.isclose(rows["quantile"], 0.5)]
        return rows[[*keys, "value"]].rename(columns={"value": name})

    cells = medians("unedited", "before").merge(medians("forecasts", "after"), on=keys).sort_values(["origin", "date"])
    pairs = edits.reset_index(names="edit").merge(cells, on="region", suffixes=("_named", ""))
    on_target = (pairs["target_named"] == "") | (pairs["target_named"] == pairs["target"])
    on_date = pairs["date_named"].isna() | (pairs["date_named"] == pairs["date"])
    pairs = pairs[on_target & on_date].drop_duplicates(["edit", "target"], keep="last")
    return pairs.assign(words=[_edit_in_words(row) for row in pairs.itertuples()])


def _edit_in_words(edit: Any) -> str:
    value = f"{float(edit.value):,.15g}" if edit.action in ("scale", "set", "cap") else edit.value
    when = f"on {day(edit.date)}" if pd.notna(edit.date_named) else ""
    return " ".join(filter(None, [EDITS[edit.action], value, when]))


def settings_rows(view: RunView) -> pd.DataFrame:
    """`name, value, changed` for every setting, where `changed` is against today's default."""
    defaults = _flattened(Settings().model_dump(mode="json"))
    rows = [
        (name, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), value != defaults.get(name))
        for name, value in _flattened(view.run.record["settings"]).items()
    ]
    return pd.DataFrame(rows, columns=["name", "value", "changed"])


def _flattened(settings: dict[str, Any]) -> dict[str, Any]:
    return pd.json_normalize(settings).to_dict("records")[0]
