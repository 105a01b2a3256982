"""Tables for the terminal."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

LEADERS_SHOWN = 10
LONGEST_BOARD = 70
SHARES = ("cells", "cover_50", "cover_95", "cells_beating", "regions_beating", "chance", "happened")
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


def print_table(frame: "pd.DataFrame") -> None:
    """Aligned columns, never wrapped or cut, so that the output can be piped."""
    columns = []
    for name, values in frame.items():
        cells = ["" if blank else _text(name, value) for value, blank in zip(values, values.isna(), strict=True)]
        if any(cells):
            width, numeric = max(map(len, [name, *cells])), values.dtype.kind in "fiu"
            columns.append([cell.rjust(width) if numeric else cell.ljust(width) for cell in (name, *cells)])
    for row in zip(*columns, strict=True):
        print("  ".join(row).rstrip())


def print_standings(table: "pd.DataFrame") -> None:
    for target, board in table.groupby("target", sort=False) if "target" in table else [(None, table)]:
        if target:
            print(f"\n{target}")
        board = board.assign(ours=board.get("ours", False))
        if "relative_log" in board and board["relative_log"].equals(board["relative"]):
            board = board.drop(columns="relative_log")
        placed = board["place"].count()
        shown = board
        if len(board) > LONGEST_BOARD:
            shown = board[
                board["ours"] | (board["place"] <= LEADERS_SHOWN).fillna(False) | board["model"].eq("baseline")
            ]
        shown = shown.assign(model=shown["model"] + shown["ours"].map({True: " *", False: ""}))
        first = ["place", "model"]
        print_table(shown[[*first, *shown.columns.drop([*first, "ours", "target", *GAPS], errors="ignore")]])
        for _, row in board[board["ours"] & board["place"].notna()].iterrows():
            gap = row.reindex(GAPS).dropna()
            against = (
                "; {:+.1%} against the best rival (90% interval {:+.1%} to {:+.1%})".format(*gap) if len(gap) else ""
            )
            print(f"* {row['model']} places {row['place']} of {placed}{against}.")
