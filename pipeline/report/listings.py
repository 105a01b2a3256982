"""The page's tables, as frames. The templates word and escape them."""

import json
from typing import Any

import numpy as np
import pandas as pd

from pipeline.report.view import RunView, Scoreboard
from pipeline.settings import Settings

LEADERS_SHOWN = 10


def leaderboard_rows(board: Scoreboard) -> pd.DataFrame:
    """The standings. Rows that are `folded` lie away from the top, from ours and from the baseline."""
    table = board.standings.reset_index(drop=True)
    beside_ours = table["ours"].rolling(3, center=True, min_periods=1).max() > 0
    shown = beside_ours | ((table.index < LEADERS_SHOWN) & table["place"].notna()) | (table["model"] == board.baseline)
    folded, skill = ~shown & (len(table) > LEADERS_SHOWN + 4), table[board.relative]
    return table.assign(folded=folded, skill=skill, bar=(skill / max(1, skill[~folded].max())).clip(upper=1))


def edit_rows(view: RunView) -> pd.DataFrame:
    """Each edit and target, with the newest round's median `before` and `after` all edits, on the edit's date."""
    if "overrides" not in view.run.tables:
        return pd.DataFrame()
    model, edits = view.models(view.targets[0])[0], view.run.tables["overrides"]
    keys = ["region", "target", "date", "origin"]

    def medians(table: str, name: str) -> pd.DataFrame:
        rows = view.forecasts(model, table)
        rows = rows[rows["region"].isin(edits["region"]) & np.isclose(rows["quantile"], 0.5)]
        return rows[[*keys, "value"]].rename(columns={"value": name})

    cells = medians("unedited", "before").merge(medians("forecasts", "after"), on=keys).sort_values(["origin", "date"])
    pairs = edits.reset_index(names="edit").merge(cells, on="region", suffixes=("_named", ""))
    on_target = (pairs["target_named"] == "") | (pairs["target_named"] == pairs["target"])
    on_date = pairs["date_named"].isna() | (pairs["date_named"] == pairs["date"])
    return pairs[on_target & on_date].drop_duplicates(["edit", "target"], keep="last")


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
