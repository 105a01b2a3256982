"""The command that scores forecasts which were made earlier."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import pipeline
from pipeline.cli.app import command
from pipeline.cli.printing import print_table
from pipeline.settings import CONTEST, READING

if TYPE_CHECKING:
    import pandas as pd

MOST_PAIRS_SHOWN = 30
PAIRED_OVER = {"origin": "origins", "region": "regions. They share one origin's luck, so it is too narrow"}


@command(CONTEST, READING)
def score(
    data: Annotated[Path, typer.Argument(help="The newest file of counts, or a contest's folder.")],
    forecasts: Annotated[
        list[Path], typer.Argument(help="Workbooks, forecast tables, submissions, run folders or backtests.")
    ],
    by: Annotated[str | None, typer.Option(metavar="horizon|region|target", help="Score each apart.")] = None,
    **options: Any,
) -> None:
    """Compare forecasts or backtests on what came, beside the baseline."""
    import pandas as pd

    table = pipeline.score(data, forecasts, by=by, **options)
    about, table.attrs = table.attrs, {}
    print(f"Best first by {about['metric']}. Lower is better, and `relative` is over the baseline's.")
    print_table(table if by else table.drop(columns=["difference", "low", "high"]))
    if about["differences"] and not by:
        print("\nThe first model's score less the second's:")
        print_table(_each_pair_once(pd.DataFrame(about["differences"])))
    if table["low"].notna().any():
        print(f"`low` to `high` is the difference's 90% interval, paired over {PAIRED_OVER[about['paired_by']]}.")
    if about["misses"]:
        misses = pd.DataFrame(about["misses"])
        print(f"\nThe worst misses of {misses.pop('model').iloc[0]}:")
        figures = {name: misses[name].map(_figure) for name in misses.select_dtypes("number")}
        print_table(misses.assign(**figures))
    if about["outlook"]:
        print("\nWhat the workbooks said, and how often it came true:")
        print_table(pd.DataFrame(about["outlook"]))
    if about["pending"]:
        print(f"\n{about['pending']}")


def _each_pair_once(pairs: "pd.DataFrame") -> "pd.DataFrame":
    """Each pair once, the better model first, and whether luck could explain the gap."""
    is_tie = pairs["difference"] == 0
    pairs = pairs[(pairs["difference"] < 0) | (is_tie & (pairs["model"] < pairs["against"]))][:MOST_PAIRS_SHOWN]
    verdict = (pairs["high"] < 0).map({True: "better", False: "could be luck"}).mask(pairs["high"].isna(), "too few")
    return pairs.assign(verdict=verdict.mask(is_tie, "level"))


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value == round(value, 0) or abs(value) >= 100 else f"{value:.3g}"
