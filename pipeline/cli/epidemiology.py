"""Commands that look into an outbreak and a model's misses."""

from pathlib import Path
from typing import Annotated, Any

import typer

import pipeline
from pipeline.cli.app import AsOf, DataOrContest, OutFolder, command
from pipeline.cli.printing import print_table
from pipeline.messages import counted
from pipeline.settings import COVARIATES, READING

OUTLIERS_SHOWN = 20


@command(READING)
def surges(data: DataOrContest, out: OutFolder, as_of: AsOf = None, **options: Any) -> None:
    """Find each region's equilibrium rate, shocks and surge alarms."""
    table = pipeline.surges(data, as_of, out=out, **options)
    regions = table.groupby([key for key in ("target", "region", "group") if key in table], sort=False).agg(
        name=("name", "first"),
        status=("status", "first"),
        rate=("rate", "first"),
        shocks=("centre", "count"),
        last_alarm=("alarm", "max"),
        surge=("under_way", "first"),
    )
    regions = regions.reset_index().sort_values(["target", "surge"], ascending=[True, False], kind="stable")
    names = regions["name"].where(regions["name"] != regions["region"])
    print_table(regions.assign(name=names, surge=regions["surge"].map({True: "under way", False: ""})))


@command(COVARIATES, READING)
def project_r(
    data: DataOrContest,
    out: OutFolder,
    days: Annotated[int, typer.Option(help="Days to project.")] = 28,
    as_of: AsOf = None,
    scenario: Annotated[
        list[str] | None, typer.Option(metavar="NAME=CHANGE", help="Such as mobility=-20%. Repeatable.")
    ] = None,
    **options: Any,
) -> None:
    """Show rt-mixed's coefficients, and project each region's R."""
    print_table(pipeline.project_r(data, days, as_of, scenario=scenario or (), out=out, **options).coefficients)


@command()
def residuals(
    run: Annotated[Path, typer.Argument(help="The folder of a backtest or a replay.")],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write every region's row as CSV.")] = None,
) -> None:
    """Compare models' residuals by region, and list the outliers, biggest first."""
    from pipeline.evaluation.residuals import summary

    table = pipeline.residuals(run, out=out)
    outliers = table[table["outlier"]].drop(columns="outlier")
    print("Residuals are the log of new counts forecast over those that came: 0.69 is twice too many.\n")
    print_table(summary(table))
    print(
        f"\n{counted(len(outliers), 'outlier')} in {len(table):,} series"
        + (", biggest first:" if len(outliers) else ".")
    )
    names = outliers["name"].where(outliers["name"] != outliers["region"])
    print_table(outliers.assign(name=names, population=outliers["population"].round().astype("Int64"))[:OUTLIERS_SHOWN])
