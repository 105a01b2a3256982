"""Each command calls the public function of its name, and prints the result."""

import shlex
import uuid
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import click

import pipeline
from pipeline.cli.arguments import Command
from pipeline.cli.printing import print_comparison, print_likeliest, print_standings, print_table, printable
from pipeline.messages import UserError, counted, some
from pipeline.storage.writes import relative_path

OUTLIERS_SHOWN = 20
SUBMISSION = "A file; for a hub, the folder to hold model-output/."
FEATURED = "ensemble (default), lightgbm, catboost or adaboost."

app = click.Group(help="Epidemic forecasts for contests and forecast hubs, ranked against the real teams.")


def command(usage: str, function: str = "", **helps: str) -> Callable[[Callable[..., None]], None]:
    """`usage` has the positional arguments and the required options. `helps` adds to the shared help, by keyword."""
    return lambda show: app.add_command(Command(show, function or show.__name__, usage, helps))


@command("")
def demo(out: Path = Path("demo")) -> None:
    """Backtest, submit and report on a simulated outbreak."""
    scores = pipeline.demo(out)
    print("Backtest on a simulated outbreak:")
    print_standings(scores)
    print(f"Submission: {out / 'submission.csv'}\nReport: {out / 'backtest' / 'report.html'}")


@command("[CONTEST] --out", contest="For a hub, adds the team details that it asks for.", out="The config to write.")
def init(**given: Any) -> None:
    """Write a commented starter config."""
    pipeline.init(**given)
    print(given["out"])


@command(
    "SOURCE --out",
    source="A past contest such as kaggle-week-4, the training corpus, or CDC's ilinet, nhsn or nssp.",
    out="A new folder, or for a series a .csv or .parquet file.",
    target="Only flu, covid or rsv. Repeatable.",
    url="A mirror of Delphi's Epidata V5.",
    timeout="Seconds to wait for each request.",
)
def fetch(source: str, out: Path, **given: Any) -> None:
    """Get a past contest, the training corpus or CDC's weekly series."""
    rows, folder = pipeline.fetch(source, out, **given), shlex.quote(str(out))
    if source == "corpus":
        print(f"{out}: the training corpus. Train on it with: weekahead pretrain {folder} --out FILE")
    elif isinstance(rows, Path):
        print(f"{out}: the board {source}. Enter it with: weekahead replay {folder} --out runs/replay")
    else:
        _print_extent(rows, out)


@command("DATA...", out="Write it all as a commented .toml config.")
def inspect(**given: Any) -> None:
    """Show how data is read, without forecasting."""
    for subject, rows in pipeline.inspect(**given).groupby("subject", sort=False):
        print("forecast would stop" if subject == "stops" else subject)
        for row in rows.itertuples():
            finding = "\n  ".join(map(printable, row.finding.split("\n")))
            print(f"  {finding}  [{row.option}]" if row.option else f"  {finding}")


@command(
    "DATA... --horizon --out",
    out="The forecast table: .csv or .parquet, or .xlsx to read.",
    paths="Write N joint paths instead of quantiles.",
)
def forecast(run: Path | None = None, **given: Any) -> None:
    """Forecast every region in files of counts."""
    table = pipeline.forecast(run=run or _new_run_folder("forecast"), **given)
    _print_extent(table, given["out"])
    if "chance_by" in table:
        print_likeliest(table)


@command(
    "DATA... --out",
    hold_out="Test on this share of the regions, unseen in training.",
    train_until="Learn only from outcomes up to this day.",
)
def backtest(out: Path, **given: Any) -> None:
    """Score models against the baseline on week-ahead splits."""
    board = pipeline.backtest(out=out, **given)
    of_sums = board.filter(like="totals_")
    print_standings(board.drop(columns=of_sums.columns))
    if of_sums.shape[1]:
        of_sums.columns = of_sums.columns.str.removeprefix("totals_")
        print_table(board[["model"]].join(of_sums), "The totals:")
    if (out / "reliability.parquet").exists():
        reliability = pipeline.open_run(out).tables["reliability"]
        print_table(reliability, "The chances of passing the limit, against what happened:")


@command(
    "DATA FORECASTS...",
    data="The newest file of counts, or a contest's folder.",
    forecasts="Workbooks, forecast tables, submissions, run folders or backtests.",
    by="Score each horizon, region or target apart.",
)
def score(**given: Any) -> None:
    """Compare forecasts or backtests on what came, beside the baseline."""
    print_comparison(pipeline.score(**given), "by" in given)


@command(
    "CONTEST --out",
    out=SUBMISSION,
    round="A hub's round, or a template contest's origin. Default: the one after the newest data.",
    live="Enter the open round's targets whose data is out. Exit 3 if there are none, and 4 if no round is open.",
)
def submit(out: Path, run: Path | None = None, **given: Any) -> None:
    """Write a checked submission."""
    from pipeline.storage.runs import open_record

    rows = pipeline.submit(out=out, run=(run := run or _new_run_folder("submit")), **given)
    written = relative_path(run / open_record(run)["outputs"][0], Path()) if out.is_dir() else out
    print(f"{written}: {len(rows):,} rows, checked")


@command(
    "CONTEST ENTRIES... --out",
    entries="Submissions, forecast tables, run folders or folders of files; and any backtests.",
    out=SUBMISSION,
    round="Default: the newest that all entries have.",
    weights="One for each entry, as 0.7,0.3. Default: equal.",
    backtests="Learn the weights from this backtest.",
    method="mean, geometric or median.",
)
def blend(weights: Sequence[str] = (), **given: Any) -> None:
    """Combine entries into one checked submission."""
    import pandas as pd

    try:
        numbers = [float(weight) for text in weights for weight in text.split(",")]
    except ValueError:
        raise UserError(f"--weights: '{some(weights)}' is not a list of numbers. Write it as 0.7,0.3.") from None
    rows = pipeline.blend(weights=numbers or None, **given)
    if learnt := rows.attrs.get("weights"):
        table = pd.DataFrame(rows.attrs["unseen"] or {"model": list(learnt)})
        print_table(table.assign(weight=table["model"].map(learnt).map("{:.0%}".format, na_action="ignore")))
        print(rows.attrs["verdict"])
    print(f"{given['out']}: {len(rows):,} rows, checked")


@command("CONTEST FILE", file="Anyone's submission, or a hub model's metadata.")
def check(**given: Any) -> None:
    """Exit 0 only if the contest would accept the file."""
    faults = pipeline.check(**given)
    for fault in faults.itertuples():
        print(f"{fault.rule}: {fault.message}" + (f" (rows {some(fault.rows)})" if fault.rows else ""))
    print(f"{given['file']}: {counted(len(faults), 'fault') if len(faults) else 'accepted'}")
    click.get_current_context().exit(1 if len(faults) else 0)


@command("CONTEST --out")
def replay(**given: Any) -> None:
    """Enter every past round with the data of its day, then rank."""
    print_standings(pipeline.replay(**given))


@command(
    "CONTEST [ENTRIES...]",
    entries="Submissions, forecast tables or run folders.",
    by="Break the scores down by horizon, region or round.",
    out="Also write the whole table as CSV.",
)
def leaderboard(**given: Any) -> None:
    """Rank the real teams, and any entries given."""
    (print_table if "by" in given else print_standings)(pipeline.leaderboard(**given))


@command("FOLDER", "write_report", folder="A run's folder.", names="A table of region ids and their names.")
def report(**given: Any) -> None:
    """Write FOLDER/report.html: one page that opens offline."""
    print(pipeline.write_report(**given))


@command(
    "[RUN] --out",
    run="A run folder, or a file that a run wrote. Default: the newest in runs/.",
    out="The picture: .png or .svg.",
    region="A region's id or name. Default: a grid of all.",
    group="Only this group, such as an age group.",
    target="Default: the first.",
    origin="Default: the last.",
    log="Use a log scale.",
    title="Default: the region and the target.",
)
def chart(**given: Any) -> None:
    """Save a region's forecast, or a grid of regions, as a picture."""
    pipeline.chart(**given)
    print(given["out"])


@command(
    "DATA... --out",
    out="The config to write.",
    model="ensemble (default) or blend; or any of lightgbm, catboost and adaboost, repeated.",
    trials="Trials in all. Default: 30.",
    minutes="Search for this long instead.",
    splits="Splits to search on.",
    held_out="Last splits to keep out of the search.",
    storage="A file or database URL for the study. Default: CONFIG.study.db.",
)
def tune(**given: Any) -> None:
    """Search a model's settings, then test the best on held-out weeks."""
    table = pipeline.tune(**given)
    summary = table.iloc[:, :5]  # each split's own column would make it too wide to read
    print_table(summary.assign(chosen=table["chosen"].map({True: "yes", False: ""})))
    print(table.attrs["verdict"])


@command("DATA...", model=FEATURED, splits="Weekly splits. Default: the last 8.")
def stability(**given: Any) -> None:
    """Show each feature group's out-of-sample gain, week by week."""
    table = pipeline.stability(**given)
    print_table(table.assign(**table.select_dtypes(float).map("{:+6.1%}".format)))


@command("DATA...", model=FEATURED, region="Default: the mean over all regions.")
def contributions(**given: Any) -> None:
    """Split a forecast into the trend, each corrector and each feature."""
    print_table(pipeline.contributions(**given))


@command("RUN", run="The folder of a backtest or a replay.", out="Also write every region's row as CSV.")
def residuals(**given: Any) -> None:
    """Compare models' residuals by region, and list the outliers."""
    from pipeline.evaluation.residuals import summary

    table = pipeline.residuals(**given)
    outliers = table[table["outlier"]].drop(columns="outlier")
    print("Residuals are the log of new counts forecast over those that came: 0.69 is twice too many.\n")
    print_table(summary(table))
    ending = ", biggest first:" if len(outliers) else "."
    print(f"\n{counted(len(outliers), 'outlier')} in {len(table):,} series{ending}")
    print_table(outliers.assign(population=outliers["population"].round().astype("Int64"))[:OUTLIERS_SHOWN])


@command(
    "DATA... --out",
    data="The folder from `fetch corpus`, or files of counts.",
    out="The file of trees to write.",
    examples="Panels to draw. Fewer are quicker.",
)
def pretrain(**given: Any) -> None:
    """Train the default's trees on many weekly or monthly series."""
    out = pipeline.pretrain(**given)
    print(f"{out}: the trees. To forecast with them, set `pretrained` to this file in a config's [ensemble] table.")


@command("DATA... --out")
def surges(**given: Any) -> None:
    """Find each region's equilibrium rate, shocks and surge alarms."""
    table = pipeline.surges(**given)
    regions = table.groupby(list(table.filter(["target", "region", "group"])), sort=False).agg(
        **{name: (name, "first") for name in ("name", "status", "rate")},
        shocks=("centre", "count"),
        last_alarm=("alarm", "max"),
        surge=("under_way", "first"),
    )
    regions = regions.reset_index().sort_values(["target", "surge"], ascending=[True, False], kind="stable")
    print_table(regions.assign(surge=regions["surge"].map({True: "under way", False: ""})))


@command("DATA... --out", days="Days to project.", scenario="A change to a covariate, such as mobility=-20%.")
def project_r(**given: Any) -> None:
    """Show rt-mixed's coefficients, and project each region's R."""
    print_table(pipeline.project_r(**given).coefficients)


def _new_run_folder(command: str) -> Path:
    return Path("runs") / f"{datetime.now():%Y%m%d-%H%M%S}-{command}-{uuid.uuid4().hex[:4]}"


def _print_extent(table: Any, out: Path) -> None:
    print(f"{out}: {len(table):,} rows, {table['date'].min().date()} to {table['date'].max().date()}")
