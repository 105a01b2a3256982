"""Enters every board with one model, and prints its place among the real teams.

python benchmarks/boards.py DATA
python benchmarks/boards.py DATA --board kaggle-4 --board sberbank --model lightgbm

A board that DATA lacks is fetched into it.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from pipeline import fetch, replay

ILINET = "flusight/auxiliary-data/ilinet-2010-2023.csv"
NHSN = "nhsn_2024-11-22.csv"


def fetched(data: Path, board: str) -> Path:
    if not (data / board).exists():
        fetch(board, data / board)
    return data / board


@dataclass(frozen=True)
class Board:
    folder: str
    measure: str
    start: str | None = None
    end: str | None = None
    target: str | tuple[str, ...] | None = None
    history: str | None = None
    cutoff: str | None = None

    def inputs(self, data: Path) -> tuple[Path, dict[str, object]]:
        """The board's folder, and the options that it is entered with."""
        folder = fetched(data, self.folder)
        # A hub's cut-down clone may lack the older data, and then it is among the publishers' files.
        name = self.history and Path(self.history).name
        places = (folder / "auxiliary-data", (data / ILINET).parent, data / "files")
        history = name and next(place / name for place in places if (place / name).exists())
        return folder, {"target": self.target, "history": history, "cutoff": self.cutoff}

    def standings(self, data: Path, **options: object) -> pd.DataFrame:
        folder, own = self.inputs(data)
        return replay(folder, self.start, self.end, **own, **options)


SEASON_2025, LATE_ROUND = ("2025-11-22", "2026-05-30"), "2025-12-29"
PEAKS = ("peak inc flu hosp", "peak week inc flu hosp", "wk flu hosp rate change")
BOARDS = {
    "flusight-25": Board("flusight-2025", "relative_log", *SEASON_2025, "wk inc flu hosp", ILINET, LATE_ROUND),
    "covid-hub-25": Board("covid-hub-2025", "relative_log", *SEASON_2025, "wk inc covid hosp", NHSN, LATE_ROUND),
    "flusight-23": Board("flusight", "relative_log", "2023-10-14", "2024-05-04", "wk inc flu hosp", ILINET),
    "flusight-24": Board("flusight", "relative_log", "2024-11-23", "2025-05-31", "wk inc flu hosp", ILINET),
    "covid-hub-nhsn": Board("covid-hub", "relative_log", "2024-11-30", "2025-08-30", "wk inc covid hosp", NHSN),
    "metrocast": Board("hubs/metrocast", "relative_log", "2025-11-22", "2026-01-24"),
    "respicast": Board("hubs/respicast", "relative_log", "2024-10-23", "2025-04-16"),
    "respicast-covid": Board("hubs/respicast-covid", "relative_log", "2026-01-14", "2026-01-28"),
    "peaks-24": Board("hubs/flusight-peaks", "relative_log", "2024-11-23", "2025-05-31", PEAKS, ILINET),
    "peaks-25": Board("flusight-2025", "relative_log", *SEASON_2025, PEAKS, ILINET, LATE_ROUND),
    "us-deaths": Board("us-deaths-2020", "relative"),
    "world-deaths": Board("world-deaths-2020", "relative"),
    "counties": Board("county-cases-2020", "relative"),
    "kaggle-2": Board("kaggle-week-2", "rmsle"),
    "kaggle-3": Board("kaggle-week-3", "rmsle"),
    "kaggle-4": Board("kaggle-week-4", "rmsle"),
    "sberbank": Board("sberbank-2020", "male"),
    "dengue-sprint": Board("dengue-sprint", "relative_log"),
    "dengue-sprint-2024": Board("dengue-sprint-2024", "relative_log"),
}
ARCHIVES = [
    "chickenpox-hungary",
    "polio-us",
    "dengue-san-juan",
    "dengue-iquitos",
    "ebola-sierra-leone",
    "mpox-new-york",
    "influenza-germany",
    "dengue-vietnam",
    "hand-foot-mouth-japan",
]
"""Other diseases. No team entered them: the rivals are Chronos-2 and AutoETS, which rivals.py adds."""
BOARDS |= {name: Board(f"archives/{name}", "relative_log") for name in ARCHIVES}


def placing(standings: pd.DataFrame, measure: str) -> str:
    ranked = standings[standings["place"].notna()].set_index("model")
    ours, rivals = ranked.loc[ranked["ours"], measure].iloc[0], ranked.loc[~ranked["ours"], measure]
    place = f"place {(rivals < ours).sum() + 1} of {len(ranked)}"
    return f"{measure} {ours:.4f}, {place} (best rival {rivals.idxmin()} {rivals.min():.4f})"


def summary(standings: pd.DataFrame, board: Board) -> str:
    ours = standings[standings["ours"]].iloc[0]
    measures = [board.measure, "relative"] if board.measure == "relative_log" else [board.measure]
    parts = [placing(standings, measure) for measure in measures if pd.notna(ours.get(measure))]
    if pd.notna(ours.get("cover_50")):
        parts.append(f"covers {ours['cover_50']:.1%} and {ours['cover_95']:.1%}")
    return "; ".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--board", action="append", choices=BOARDS)
    parser.add_argument("--model")
    parser.add_argument("--config")
    parser.add_argument("--out", type=Path, help="keep the runs here, for their reports and to resume")
    given = parser.parse_args()
    for name in given.board or BOARDS:
        out = given.out and given.out / name
        standings = BOARDS[name].standings(given.data, out=out, model=given.model, config=given.config)
        for target, rows in standings.groupby("target") if "target" in standings else [("all", standings)]:
            print(f"{name}, {target}: {summary(rows, BOARDS[name])}", flush=True)


if __name__ == "__main__":
    main()
