"""Tables for the terminal."""

from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pandas import DataFrame

LEADERS_SHOWN = 10
LONGEST_BOARD = 70
SHARES = ("cells", "cover_50", "cover_95", "cells_beating", "regions_beating", "chance", "happened")
MOST_PAIRS_SHOWN = 30
PAIRED_OVER = {"origin": "origins", "region": "regions. They share one origin's luck, so it is too narrow"}
GAPS = ["gap", "gap_low", "gap_high"]


def printable(text: str) -> str:
    """Control characters in a user's text would act on the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _text(column: str, value: Any) -> str:
    if column in SHARES:
        return f"{value:.0%}"
    if not isinstance(value, float):
        return printable(str(value).removesuffix(" 00:00:00"))
    if abs(value) >= 1e9:
        return f"{value:.3g}"
    if column == "limit":
        return f"{value:,.10g}"
    if column.startswith("relative"):
        return f"{value:.3f}"
    return f"{value:,.2f}" if abs(value) >= 10 else f"{value:.4f}"


def print_table(frame: "DataFrame", heading: str = "") -> None:
    """Aligned columns, never wrapped or cut, so that the output can be piped."""
    if heading and not frame.empty:
        print(f"\n{printable(heading)}")
    if "name" in frame and "region" in frame:
        frame = frame.assign(name=frame["name"].where(frame["name"] != frame["region"]))
    columns = []
    for name, values in frame.items():
        cells = ["" if blank else _text(name, value) for value, blank in zip(values, values.isna(), strict=True)]
        if any(cells):
            width, numeric = max(map(len, [name, *cells])), values.dtype.kind in "fiu"
            columns.append([cell.rjust(width) if numeric else cell.ljust(width) for cell in (name, *cells)])
    for row in zip(*columns, strict=True):
        print("  ".join(row).rstrip())


def print_standings(table: "DataFrame") -> None:
    for target, board in table.groupby("target", sort=False) if "target" in table else [(None, table)]:
        if target:
            print(f"\n{target}")
        board = board.assign(ours=board.get("ours", False))
        if "relative_log" in board and board["relative_log"].equals(board["relative"]):
            board = board.drop(columns="relative_log")
        is_shown = board["ours"] | (board["place"] <= LEADERS_SHOWN).fillna(False) | board["model"].eq("baseline")
        shown, placed = board[is_shown | (len(board) <= LONGEST_BOARD)], board["place"].count()
        shown = shown.assign(model=shown["model"] + shown["ours"].map({True: " *", False: ""}))
        first = ["place", "model"]
        print_table(shown[[*first, *shown.columns.drop([*first, "ours", "target", *GAPS], errors="ignore")]])
        for _, row in board[board["ours"] & board["place"].notna()].iterrows():
            gap = row.reindex(GAPS).dropna()
            against = "; {:+.1%} against the best rival (90% interval {:+.1%} to {:+.1%})" * bool(len(gap))
            print(f"* {row['model']} places {row['place']} of {placed}{against.format(*gap)}.")


def print_likeliest(forecasts: "DataFrame") -> None:
    keys = list(forecasts.filter(["model", "region", "group", "target"]))
    last = forecasts.dropna(subset="limit").sort_values("date").groupby(keys, as_index=False).last()
    likeliest = last.sort_values("chance_by", ascending=False, kind="stable")[:LEADERS_SHOWN]
    heading = f"The series likeliest to pass their limit by {last['date'].max().date()}:"
    is_fixed = forecasts.groupby(keys)["limit"].nunique().max() == 1
    print_table(likeliest[[*keys, "limit"] if is_fixed else keys].assign(chance=likeliest["chance_by"]), heading)


def print_comparison(table: "DataFrame", is_broken_down: bool) -> None:
    """What `score` returns, with its `attrs`."""
    from pandas import DataFrame

    from pipeline.forecasting.wording import number

    about, table.attrs = table.attrs, {}
    print(f"Best first by {about['metric']}. Lower is better, and `relative` is over the baseline's.")
    print_table(table if is_broken_down else table.drop(columns=["difference", "low", "high"]))
    if about["differences"] and not is_broken_down:
        print_table(_each_pair_once(DataFrame(about["differences"])), "The first model's score less the second's:")
    if table["low"].notna().any():
        print(f"`low` to `high` is the difference's 90% interval, paired over {PAIRED_OVER[about['paired_by']]}.")
    if len(misses := DataFrame(about["misses"])):
        figures = {name: misses[name].map(partial(number, digits=3)) for name in misses.select_dtypes("number")}
        print_table(misses.drop(columns="model").assign(**figures), f"The worst misses of {misses['model'][0]}:")
    print_table(DataFrame(about["outlook"]), "What the workbooks said, and how often it came true:")
    if about["pending"]:
        print(f"\n{about['pending']}")


def _each_pair_once(pairs: "DataFrame") -> "DataFrame":
    """The better model first, and whether luck could explain the gap."""
    is_tie = pairs["difference"] == 0
    pairs = pairs[(pairs["difference"] < 0) | (is_tie & (pairs["model"] < pairs["against"]))][:MOST_PAIRS_SHOWN]
    verdict = (pairs["high"] < 0).map({True: "better", False: "could be luck"}).mask(pairs["high"].isna(), "too few")
    return pairs.assign(verdict=verdict.mask(is_tie, "level"))
