"""Week-ahead splits by date, and the truth that each is scored against."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from pipeline.data.archive import DAY
from pipeline.data.dataset import Dataset
from pipeline.data.panel import Panel
from pipeline.evaluation.scores import with_horizon
from pipeline.forecasting.driver import Round
from pipeline.messages import UserError

WEEK = 7 * DAY
DEFAULT_SPLITS = 8
SHORTEST_HISTORY = 2 * WEEK


def rolling_origins(
    dataset: Dataset,
    horizon: int,
    start: pd.Timestamp | None = None,
    end: pd.Timestamp | None = None,
    anchor: pd.Timestamp | None = None,
    count: int = DEFAULT_SPLITS,
    preferred: Collection[pd.Timestamp] = (),
) -> list[pd.Timestamp]:
    """Origins a week apart: on from `start`, or else the last `count` whose whole horizon has been observed.

    They fall on `anchor`'s weekday, if there is one. Only `preferred` ones are taken, if any will do.
    """
    rows, last_date = dataset.archive.rows, Panel.as_of(dataset).dates[-1]
    first = max(rows["date"].min() + max(dataset.step * DAY, DAY), rows["as_of"].min())
    last = min(end or last_date, last_date)
    versioned = rows["as_of"].max() > rows["date"].min()
    if anchor is None:
        whole = last_date - horizon * dataset.step * DAY + DAY
        anchor = start or end or (rows["as_of"].max() if versioned else whole)
    origins = pd.date_range(first + (anchor - first) % WEEK, last, freq=WEEK)
    origins = origins[origins >= (start or rows["date"].min() + SHORTEST_HISTORY)]
    if origins.isin(preferred).any():
        origins = origins[origins.isin(preferred)]
    if start is None:
        observed = origins[origins + (horizon - 1) * dataset.step * DAY <= last_date]
        origins = (observed if len(observed) and end is None else origins)[-count:]
    origins = [origin for origin in origins if not Panel(dataset.known_on(origin), origin).is_empty]
    if not origins:
        raise UserError(
            f"No origin to test: the data runs from {first.date()} to {last_date.date()}, and an origin needs "
            "two weeks before it and an observation after it. Check --from and --to."
        )
    return origins


def with_regions_held_out(dataset: Dataset, share: float, seed: int) -> Dataset:
    """Models then learn from the other regions only."""
    if not 0 < share < 1:
        raise UserError(f"--hold-out: {share:g} is not a share of the regions. For 30%, write 0.3.")
    regions = dataset.archive.regions
    count = round(len(regions) * share)
    if not 0 < count < len(regions):
        raise UserError(f"Holding out {share:.0%} of {len(regions)} regions leaves one side empty.")
    return replace(dataset, held_out=frozenset(np.random.default_rng(seed).choice(regions, count, replace=False)))


def with_training_until(dataset: Dataset, last: pd.Timestamp) -> Dataset:
    """Models then learn only from outcomes up to that day."""
    dates = dataset.archive.rows["date"]
    if not dates.min() + SHORTEST_HISTORY <= last < dates.max():
        raise UserError(
            f"--train-until {last.date()}: the data runs from {dates.min().date()} to {dates.max().date()}. "
            "Leave two weeks to train on, and something to test on."
        )
    return replace(dataset, train_until=last)


def observed(panel: Panel, targets: list[str]) -> pd.DataFrame:
    """`region, target, date, value`: the values that the panel holds, as reported."""
    parts = []
    for target in targets:
        values = panel.series[target].reported
        rows, dates = np.nonzero(np.isfinite(values))
        cells = {"region": panel.regions[rows], "target": target, "date": panel.dates[dates]}
        parts.append(pd.DataFrame(cells | {"value": values[rows, dates]}))
    return pd.concat(parts, ignore_index=True)


def truth_from_data(dataset: Dataset, rounds: list[Round], first_horizon: int = 1) -> pd.DataFrame:
    """The newest release's value for every cell of these rounds."""
    targets = sorted({target for asked in rounds for target in asked.targets} & set(dataset.archive.targets))
    newest = observed(Panel.as_of(dataset), targets).rename(columns={"value": "truth"})
    parts = []
    for asked in rounds:
        ends = asked.origin + asked.horizon * dataset.step * DAY
        inside = newest["date"].between(asked.origin, ends, inclusive="left") & newest["target"].isin(asked.targets)
        if asked.regions is not None:
            inside &= newest["region"].isin(asked.regions)
        parts.append(newest[inside].assign(origin=asked.origin))
    return with_horizon(pd.concat(parts, ignore_index=True), dataset.step, first_horizon)
