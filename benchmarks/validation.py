"""Replays the default on every board that designs are chosen on, and sets it beside release 0.3.0 or an earlier run.

python benchmarks/validation.py DATA --out before.csv
python benchmarks/validation.py DATA --beside before.csv --group hubs --ensemble "season = false"

A board that DATA lacks is fetched into it. Only our own forecasts are scored: boards.py has the places among the real
teams. release-0.3.0.csv holds the scores of commit 755113b, from this benchmark as it stood at commit 4903dba.
"""

import argparse
import logging
import tomllib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from boards import ARCHIVES, BOARDS, fetched
from joblib import Parallel, delayed

from pipeline import Ensemble, load_panel, load_settings
from pipeline.contests import open_contest
from pipeline.data.panel import Panel
from pipeline.evaluation.scores import ranked_on, score_cells, summarise
from pipeline.forecasting.forecast import forecast_target

TRAINED_UNTIL = pd.Timestamp("2023-09-01")
RELEASE = Path(__file__).with_name("release-0.3.0.csv")
HORIZON, MOST_ORIGINS, FEWEST_ORIGINS = 4, 13, 6
LEVELS = load_settings().quantiles
GROUPS = {
    "archives": ARCHIVES,
    "hubs": ["flusight-25", "covid-hub-25"],
    "older hubs": ["flusight-23", "flusight-24", "covid-hub-nhsn", "metrocast", "respicast", "respicast-covid"],
    "daily": ["us-deaths", "world-deaths", "counties", "kaggle-2", "kaggle-3", "kaggle-4", "sberbank"],
    "far": ["dengue-sprint", "dengue-sprint-2024"],
}
Round = tuple[Panel, int, pd.DataFrame]
"""What an origin saw, its horizon, and what came true."""


def later_panels(data: Path) -> list[str]:
    rows = pd.read_parquet(fetched(data, "corpus") / "series.parquet").query("date > @TRAINED_UNTIL")
    dates = rows.groupby("panel", observed=True)["date"].nunique()
    return list(dates.index[dates >= FEWEST_ORIGINS + HORIZON])


def panel_rounds(data: Path, name: str) -> tuple[str, Iterator[Round]]:
    rows = pd.read_parquet(data / "corpus/series.parquet").query("panel == @name").drop(columns="panel")
    kind = pd.read_csv(data / "corpus/panels.csv", index_col="panel").loc[name, "kind"]
    rows, dates = rows.astype({"region": str}), np.unique(rows["date"])[HORIZON:]
    ends = dates[dates > TRAINED_UNTIL][:-HORIZON]
    dataset = load_panel(rows, kind=kind, absent="missing").known

    def round_after(end: pd.Timestamp) -> Round:
        panel = Panel.as_of(dataset, end + pd.Timedelta(days=1))
        live = panel.regions[panel.staleness("value") < HORIZON]
        truth = rows[rows["date"].isin(panel.dates_ahead(HORIZON)) & rows["region"].isin(live)]
        return panel, HORIZON, truth.rename(columns={"value": "truth"}).assign(origin=panel.origin, target="value")

    return "wis", map(round_after, ends[:: -(-len(ends) // MOST_ORIGINS)])


def board_rounds(data: Path, name: str) -> tuple[str, Iterator[Round]]:
    board = BOARDS[name]
    folder, options = board.inputs(data)
    contest = open_contest(folder, load_settings(**options))
    asked = contest.rounds_between(*(day and pd.Timestamp(day) for day in (board.start, board.end)))
    truth = contest.scored(contest.truth(asked))
    rounds = (
        (Panel.as_of(contest.dataset, one.origin), one.horizon, truth[truth["origin"] == one.origin]) for one in asked
    )
    return contest.metric(), rounds


def scored(metric: str, rounds: Iterator[Round], model: Ensemble) -> pd.DataFrame:
    """A row for each cell that came true."""
    levels, tables, truths = LEVELS if metric == "wis" else (0.5,), [], []
    for panel, horizon, truth in rounds:
        targets = panel.published(truth["target"].unique())
        tables += [forecast_target(model, panel, target, horizon, levels, 1).table("ours") for target in targets]
        truths.append(truth)
    return score_cells(pd.concat(tables), pd.concat(truths).assign(horizon=0), levels)


def summary(metric: str, scores: pd.DataFrame) -> pd.DataFrame:
    """The board's metric, on logs if it is WIS. Where targets have their own units, each has a row."""
    by = ["target"] if metric == "wis" else ["model"]
    table = pd.DataFrame({"score": summarise(scores, ranked_on(metric), by)})
    if metric == "wis":
        table[["on_counts", "cover_50", "cover_95"]] = scores.groupby(by)[["wis", "cover_50", "cover_95"]].mean()
        table["typical"] = scores.groupby(by)["truth"].median()
    return table.rename_axis("target")


def replayed(data: Path, group: str, name: str, changes: dict[str, object]) -> pd.DataFrame:
    logging.disable(logging.WARNING)
    metric, rounds = (panel_rounds if group == "corpus" else board_rounds)(data, name)
    table = summary(metric, scored(metric, rounds, Ensemble(ensemble=changes))).reset_index()
    return table.assign(group=group, board=name).set_index(["group", "board", "target"])


def show(table: pd.DataFrame, beside: pd.DataFrame) -> None:
    ratios = (table / beside)[["score", "on_counts"]].add_suffix("_ratio").dropna(how="all")
    table, means = table.join(ratios), np.exp(np.log(ratios).groupby("group").mean())
    means["median_ratio"] = ratios["score_ratio"].groupby("group").median()
    # An outcome that equals a quantile counts as covered, so small counts say little of calibration.
    large = table[(table["typical"] >= 100) | table.index.get_level_values("group").str.endswith("hubs")]
    means = means.join(large.groupby("group")[["cover_50", "cover_95"]].mean())
    print(table.round(4).to_string(), "Geometric means, and the coverage of hubs and large counts:", sep="\n\n")
    print(means.round(3).to_string())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--group", action="append", choices=["corpus", *GROUPS])
    parser.add_argument("--ensemble", type=tomllib.loads, default={}, help="lines of the [ensemble] table")
    parser.add_argument("--beside", type=Path, default=RELEASE, help="the --out of an earlier run")
    parser.add_argument("--out", type=Path)
    given = parser.parse_args()
    groups = {"corpus": later_panels(given.data), **GROUPS}
    boards = [(group, name) for group in given.group or groups for name in groups[group]]
    for name in {name for _, name in boards} & BOARDS.keys():  # before the workers start, as some share a folder
        fetched(given.data, BOARDS[name].folder)
    table = pd.concat(Parallel(-1)(delayed(replayed)(given.data, *board, given.ensemble) for board in boards))
    if given.out:
        table.to_csv(given.out)
    show(table, pd.read_csv(given.beside, index_col=[0, 1, 2]))


if __name__ == "__main__":
    main()
