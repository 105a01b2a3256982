"""Writes this folder's entries and their standings again, with the default model.

python submissions/regenerate.py DATA
"""

import sys
from pathlib import Path

import pandas as pd

from pipeline import fetch, leaderboard, submit

HERE = Path(__file__).parent
TEMPLATE_CONTESTS = ["sberbank-2020", "kaggle-week-2", "kaggle-week-3", "kaggle-week-4"]
FLUSIGHT_ROUND = "2025-01-11"


def standing(name: str, board: pd.DataFrame, measure: str) -> dict[str, object]:
    ranked = board[board["place"].notna()]
    ours = ranked[ranked["ours"]].iloc[0]
    return {
        "contest": name,
        "measure": measure,
        "score": round(ours[measure], 4),
        "best_rival": round(ranked.loc[~ranked["ours"], measure].min(), 4),
        "place": ours["place"],
        "entries": len(ranked),
    }


def main() -> None:
    data, standings = Path(sys.argv[1]), []
    for name in (*TEMPLATE_CONTESTS, "flusight"):
        if not (data / name).exists():
            fetch(name, data / name)
    for name in TEMPLATE_CONTESTS:
        submit(data / name, HERE / f"{name}.csv")
        board = leaderboard(data / name, HERE / f"{name}.csv")
        standings.append(standing(name, board, "rmsle" if name.startswith("kaggle") else "male"))

    hub = data / "flusight"
    submit(hub, HERE / "flusight", FLUSIGHT_ROUND, history=hub / "auxiliary-data/ilinet-2010-2023.csv", replace=True)
    board = leaderboard(hub, HERE / "flusight", FLUSIGHT_ROUND, FLUSIGHT_ROUND, target="wk inc flu hosp")
    standings.append(standing(f"flusight {FLUSIGHT_ROUND}", board, "relative_log"))
    pd.DataFrame(standings).to_csv(HERE / "standings.csv", index=False)


if __name__ == "__main__":
    main()
