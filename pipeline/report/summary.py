"""What the page says in words and tables: its verdict, the standings, the edits and the settings.

The templates lay these out and escape them.
"""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pipeline.evaluation.ranking import gap_to_rival
from pipeline.evaluation.scores import summarise
from pipeline.forecasting.outlook import BEYOND, ENDED, MAYBE_BEYOND, TRENDS, week_words
from pipeline.messages import counted
from pipeline.report.outlook import OutlookTable
from pipeline.report.view import RunView, Scoreboard
from pipeline.report.wording import amount, capitalised, chance, day, ordinal, score, spaced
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
    subject: str
    """The model, or in an outlook the target."""
    sentence: str
    """What follows the subject."""
    rival: str | None
    """The best real entry other than the baseline."""
    statistics: list[Statistic]
    caveats: list[str]


def verdicts(view: RunView, outlooks: list[OutlookTable]) -> list[Verdict]:
    return [_scored(view, board) for board in view.boards] or [*map(_outlook, outlooks)] or [_unscored(view)]


def _share(share: float) -> str:
    """With a decimal where rounding would claim all, or nothing."""
    return f"{share:.1%}" if 0 < share < 0.01 or 0.99 < share < 1 else f"{share:.0%}"


def _signed(change: float) -> str:
    return f"{change:+.1%}".replace("-", "−")


def _scored(view: RunView, board: Scoreboard) -> Verdict:
    row = board.standings.set_index("model").loc[board.ours[0]]
    note = row["note"] if isinstance(row.get("note"), str) else ""
    caveats = [f"{capitalised(part)}." for part in note.split("; ") if part]
    if view.run.record["command"] == "replay":
        caveats.append("A replay has hindsight that the real teams lacked: the method came after the outcome.")
    if view.run.record["command"] == "submit":
        caveats.append("If this was made after the round closed, it had hindsight that the real teams lacked.")
    if len(board.ours) > 1 + (board.baseline in board.ours):
        caveats.append("This is the best of the models compared, chosen on these same scores.")
    sentence = _against_baseline(board, row) + _place(board, row)
    rival = next(iter(board.rivals["model"]), None)
    return Verdict(board.target, board.ours[0], sentence, rival, list(_statistics(view, board, row)), caveats)


def _against_baseline(board: Scoreboard, row: pd.Series) -> str:
    relative, regions = row[board.relative], f"{_share(row['regions_beating'])} of regions"
    baseline = board.baseline_name
    if row.name == board.baseline:
        return "is the baseline that other models are compared with"
    if pd.isna(relative):
        return f"forecast only {_share(row['cells'])} of the scored cells"
    if np.isclose(relative, 1):
        return f"ties with {baseline}, doing better in {regions}"
    if relative < 1:
        return f"beats {baseline} by {_share(1 - relative)}, doing better in {regions}"
    margin = f"{_share(relative - 1)} more error" if relative < 10 else "over ten times the error"
    return f"loses to {baseline} with {margin}, doing better in {regions}"


def _place(board: Scoreboard, row: pd.Series) -> str:
    placed = board.standings["place"].count()
    if pd.isna(row["place"]):
        return ", and takes no place."
    if len(board.rivals):
        return f", and would place {ordinal(row['place'])} of {placed:,}."
    return f", and comes {ordinal(row['place'])} of the {placed} models compared." if placed > 1 else "."


def _statistics(view: RunView, board: Scoreboard, row: pd.Series) -> Iterator[Statistic]:
    for _, rival in board.rivals[:1].iterrows() if pd.notna(row[board.relative]) else ():
        meaning = f"error against {rival['model']}"
        has_cells = rival["model"] == board.rival
        if has_cells and (gap := gap_to_rival(board.scores, board.metric, row.name, rival["model"])):
            interval = f"90% interval {_signed(gap['gap_low'])} to {_signed(gap['gap_high'])}"
            yield Statistic(_signed(gap["gap"]), f"{meaning} ({interval})")
        elif rival[board.relative] > 0:
            yield Statistic(_signed(row[board.relative] / rival[board.relative] - 1), meaning)
    scores = board.scores[board.scores["model"].isin([row.name, board.baseline])]
    # The standings hold a user's function over all cells, which the mean of its losses by round is not.
    errors = board.standings.set_index("model").get(board.loss, summarise(scores, board.loss, ["model"]))
    typical = errors[board.baseline]
    meaning = f"{board.loss_name}, against {board.baseline_name}'s {score(typical, typical)}"
    yield Statistic(score(errors[row.name], typical), meaning)
    for width in (50, 95):
        if pd.notna(held := row.get(f"cover_{width}")):
            yield Statistic(_share(held), f"of outcomes fell inside the {width}% interval")
    ours = scores[scores["model"] == row.name]
    spread = f"{_coverage(view, ours['region'].unique())}, over {counted(ours['origin'].nunique(), 'round')}"
    yield Statistic(f"{len(ours):,}", f"values scored, in {spread}")


def _coverage(view: RunView, series: Collection[str]) -> str:
    """Such as `52 regions and 1 total`."""
    places = view.series.loc[view.series.index.isin(series), "region"]
    regions = places.drop(view.sums, errors="ignore").nunique()
    totals = places.nunique() - regions
    return counted(regions, "region") + (f" and {counted(totals, 'total')}" if totals else "")


def _unscored(view: RunView) -> Verdict:
    model, tables = view.models(view.targets[0])[0], view.tables
    regions, last = _coverage(view, view.series.index), day(view.last_date, view.step)
    sentence = f"forecasts {regions} up to {last}, and has not been scored."
    nouns = {"overrides": "manual edit{}", "repairs": "repair{} to the data"}
    counts = {noun: len(tables.get(name, ())) for name, noun in nouns.items()}
    statistics = [Statistic(f"{count:,}", noun.format("s" * (count > 1))) for noun, count in counts.items() if count]
    if "exceedance" in tables:
        statistics = [*_likely_to_pass(view, view.forecasts(model, "exceedance")), *statistics]
    return Verdict(None, model, sentence, None, statistics, ["A backtest estimates how well it will do."])


def _outlook(outlook: OutlookTable) -> Verdict:
    view, rows, step = outlook.view, outlook.rows, outlook.view.step
    parts, whole = rows[~rows["is_sum"]], rows[rows["is_sum"] | (len(rows) == 1)].nlargest(1, "week")
    noun, counts = "series" if view.series["group"].any() else "regions", parts["trend"].value_counts()
    if len(parts) == 1:
        trend = parts["trend"].iloc[0]
        trends = f"{trend}, with a chance of {chance(parts[trend].iloc[0])}" if trend in TRENDS else "no clear trend"
    else:
        commonest = sorted(counts.index, key=lambda one: (one == ENDED, -counts[one], (*TRENDS, one).index(one)))
        each = [f"{trend} in {counts[trend]:,}" for trend in commonest] or ["no trend"]
        trends = ", ".join([f"{each[0]} of {len(parts):,} {noun}", *each[1:]])

    statistics, is_count, last = [], view.is_count(outlook.target), day(view.last_date, step)
    for row in whole.itertuples():
        week, low, high = (amount(one, is_count) for one in (row.week, row.week_low, row.week_high))
        name = f"{view.names[row.region]}, " * (len(rows) > 1)
        statistics.append(Statistic(week, f"{name}{outlook.next_heading}: {low} to {high}"))
        if pd.notna(row.peak_so_far):
            words, _, size = row.peak_words.rpartition(" at ")
            statistics.append(Statistic(size, name + words[0].lower() + words[1:]))
    for column, meaning in (
        ("above_usual", f"be above what is usual in the next {week_words(step)}"),
        ("chance_by", f"pass {view.limit_words} by {last}"),
    ):
        if len(chances := parts[column].dropna()) and len(parts) == 1:
            statistics.append(Statistic(chance(chances.iloc[0]), f"chance that it will {meaning}"))
        elif len(chances):
            statistics.append(Statistic(_count_likely(chances), f"{noun} are more likely than not to {meaning}"))
    if len(parts) > 1 and (later := parts["peak_timing"].isin([BEYOND, MAYBE_BEYOND])).any():
        statistics.append(Statistic(_count_likely(later), f"{noun} may still be rising by {last}"))
    caveats = [f"The model is {rows['model'].iloc[0]}, and this forecast has not been scored."]
    if edits := len(view.tables.get("overrides", ())):
        caveats.append(f"It has {counted(edits, 'manual edit')}.")
    subject = capitalised("new " * view.run.record["cumulative"][outlook.target] + spaced(outlook.target))
    return Verdict(None, subject, f"to {day(rows['trend_date'].iloc[0], step)}: {trends}.", None, statistics, caveats)


def _count_likely(chances: pd.Series) -> str:
    return f"{(chances > 0.5).sum():,} of {len(chances):,}"


def _likely_to_pass(view: RunView, exceedance: pd.DataFrame) -> Iterator[Statistic]:
    """A sum is not counted beside its parts."""
    chances = exceedance[~exceedance["region"].isin(view.sums)].groupby(["region", "target"])["chance_by"].max()
    if len(chances):
        yield Statistic(_count_likely(chances), f"forecasts are more likely than not to pass {view.limit_words}")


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
    return pairs.assign(words=[_edit_in_words(row, view.step) for row in pairs.itertuples()])


def _edit_in_words(edit: Any, step: int) -> str:
    value = f"{float(edit.value):,.15g}" if edit.action in ("scale", "set", "cap") else edit.value
    when = f"for {day(edit.date, step)}" if pd.notna(edit.date_named) else ""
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
