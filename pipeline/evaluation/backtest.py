"""Week-ahead splits by date, and the truth that they are scored against.

Truth is a table of `origin, region, target, date, truth, signed, horizon`.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from pipeline.data.cadence import DAY, MONTHLY, WEEKLY, shifted, steps_between
from pipeline.data.dataset import Dataset
from pipeline.data.panel import Panel
from pipeline.evaluation.quantiles import CELL
from pipeline.evaluation.scores import Histories, score_cells
from pipeline.forecasting.outlook import Outlook
from pipeline.forecasting.question import Question
from pipeline.forecasting.tables import Tables, observed, observed_sums
from pipeline.messages import UserError, counted, log, some

WEEK = 7 * DAY
DEFAULT_SPLITS = 8
SHORTEST_HISTORY = 2 * WEEK
ORIGINS_IN_A_HORIZON = 4
CHANCE_BANDS = (0, 0.05, 0.25, 0.5, 0.75, 0.95, 1)
BAND_NAMES = [f"{low:.0%} to {high:.0%}" for low, high in pairwise(CHANCE_BANDS)]


def as_truth(outcomes: pd.DataFrame, dataset: Dataset, first_horizon: int = 1) -> pd.DataFrame:
    """From cells and their `value`. The steps past each origin are numbered from `first_horizon`."""
    truth = outcomes[[*CELL, "value"]].dropna(ignore_index=True).rename(columns={"value": "truth"})
    held = set(truth["target"].unique()).intersection(dataset.archive.targets)
    signed = truth["target"].isin([target for target in held if dataset.spec(target).signed])
    steps = steps_between(truth["origin"], truth["date"], dataset.step)
    return truth.assign(signed=signed, horizon=steps + first_horizon)


def sums_in(cells: pd.DataFrame, dataset: Dataset, newest: Panel, targets: Collection[str]) -> list[pd.DataFrame]:
    """For each origin, the cells' values of the sums that the data lacks. Without a `region`, those of every sum."""
    return [
        own.merge(observed_sums(newest, Panel.as_of(dataset, origin), targets))
        for origin, own in cells.groupby("origin")
    ]


def truth_in(
    dataset: Dataset, forecasts: pd.DataFrame, day: pd.Timestamp | None = None, first: int = 1
) -> pd.DataFrame:
    """What was known by that day of the forecasts' cells, sums included, less the periods still being reported."""
    cells, panel = forecasts[CELL].drop_duplicates(), Panel.as_of(dataset, day)
    asked = list(cells["target"].unique())
    if not (targets := [target for target in panel.targets if target in asked]):
        raise UserError(f"The forecasts are of {some(asked)}, and the data of {some(panel.targets)}.")
    last_complete = shifted(panel.dates[-1], -dataset.incomplete, panel.step)
    cells = cells[cells["target"].isin(targets) & (cells["date"] <= last_complete)]
    sums = sums_in(cells[~cells["region"].isin(panel.regions)], dataset, panel, targets)
    return as_truth(pd.concat([cells.merge(observed(panel, targets)), *sums]), panel.known, first)


@dataclass(frozen=True)
class Plan:
    """The rounds to forecast, and how they are scored."""

    dataset: Dataset
    rounds: list[Question]
    truth: pd.DataFrame
    metric: str
    levels: tuple[float, ...]
    first_horizon: int = 1

    def scored_by(self, metric: str) -> "Plan":
        return replace(self, metric=metric, rounds=[asked.scored_by(metric) for asked in self.rounds])

    def asking(self, outlook: Outlook) -> "Plan":
        """With totals, the truth gains each origin's sums."""
        rounds, truth = [replace(asked, outlook=outlook) for asked in self.rounds], self.truth
        if outlook.totals:
            cells = truth[["origin", "target", "date"]].drop_duplicates()
            sums = pd.concat(sums_in(cells, self.dataset, Panel.as_of(self.dataset), rounds[0].targets))
            truth = pd.concat([truth, as_truth(sums, self.dataset, self.first_horizon)], ignore_index=True)
        return replace(self, rounds=rounds, truth=truth.fillna({"weight": 1.0}))

    def holding_out(self, share: float | None, after: pd.Timestamp | None, seed: int) -> "Plan":
        """Models then learn nothing from that share of the regions, which alone are scored, or from after that day."""
        dataset, places = replace(self.dataset, train_until=after), self.dataset.places
        if share is None:
            return replace(self, dataset=dataset)
        if not 0 < share < 1:
            raise UserError(f"--hold-out: {share:g} is not a share of the regions. For 30%, write 0.3.")
        if not 0 < (count := round(places.nunique() * share)) < places.nunique():
            raise UserError(f"Holding out {share:.0%} of {places.nunique()} regions leaves one side empty.")
        drawn = np.random.default_rng(seed).choice(places.unique(), count, replace=False)
        held_out = frozenset(places.index[places.isin(drawn)])  # a place's groups go together
        log.info("Scoring only the %s held out of training.", counted(len(held_out), "region"))
        truth = self.truth[self.truth["region"].isin(held_out)]
        return replace(self, dataset=replace(dataset, held_out=held_out), truth=truth)

    def score(self, tables: Tables) -> pd.DataFrame:
        """Scored cells for the models and the baseline."""
        forecasts = tables["forecasts"]
        baseline = [] if (forecasts["model"] == "baseline").any() else [tables["rivals"]]
        past = Histories(self.dataset)
        return score_cells(pd.concat([forecasts, *baseline]), self.truth, self.levels, self.metric, past)

    def with_outcomes(self, exceedance: pd.DataFrame) -> pd.DataFrame:
        """Beside each chance, whether the limit was `passed` on that date, and `passed_by` it."""
        cells = exceedance.merge(self.truth[[*CELL, "truth"]]).sort_values("date", kind="stable")
        cells["passed"] = cells.pop("truth") > cells["limit"]
        cells["passed_by"] = cells.groupby(["model", *CELL[:3]])["passed"].cummax()
        return cells.sort_index()


def reliability(outcomes: pd.DataFrame) -> pd.DataFrame:
    """For each model and band of chances: how many were given, their mean, and the share that came true."""
    parts = {}
    for when, suffix in (("on the date", ""), ("by the date", "_by")):
        band = pd.cut(outcomes[f"chance{suffix}"], CHANCE_BANDS, include_lowest=True, labels=BAND_NAMES).rename("band")
        figures = {"chance": (f"chance{suffix}", "mean"), "happened": (f"passed{suffix}", "mean")}
        parts[when] = outcomes.groupby(["model", band], observed=True).agg(forecasts=("limit", "size"), **figures)
    return pd.concat(parts, names=["passed"]).reset_index()


def plan_backtest(dataset: Dataset, latest: Question, origins: list[pd.Timestamp], first_horizon: int = 1) -> Plan:
    """The `latest` round, asked again from each of these origins, and scored on the newest release."""
    rounds, newest = [replace(latest, origin=origin, dates=None) for origin in origins], Panel.as_of(dataset)
    values = observed(newest, sorted(set(latest.targets) & set(newest.targets)), latest.regions, min(origins))
    ends = {origin: shifted(origin, latest.horizon, dataset.step) for origin in origins}
    outcomes = pd.concat(values[values["date"].between(at, end, "left")].assign(origin=at) for at, end in ends.items())
    return Plan(dataset, rounds, as_truth(outcomes, newest.known, first_horizon), "wis", latest.levels, first_horizon)


def rolling_origins(
    dataset: Dataset,
    horizon: int,
    start: pd.Timestamp | None = None,
    end: pd.Timestamp | None = None,
    count: int | None = None,
    anchor: pd.Timestamp | None = None,
    preferred: Collection[pd.Timestamp] = (),
) -> list[pd.Timestamp]:
    """Origins a week or a month apart: on from `start`, or else the last `count` whose whole horizon has been observed.

    They fall on `anchor`'s weekday, if there is one. Only `preferred` ones are taken, if any will do.
    """
    rows, last_date = dataset.archive.rows, Panel.as_of(dataset).dates[-1]
    first = max(rows["date"].min() + max(dataset.step * DAY, DAY), rows["as_of"].min())
    last = min(end or last_date, last_date)
    versioned = rows["as_of"].max() > rows["date"].min()
    last_whole = shifted(last_date, 1 - horizon, dataset.step)
    if anchor is None:
        after_a_period = shifted(last_whole, -1, dataset.step) + (dataset.archive.days_to_end + 1) * DAY
        anchor = start or end or (rows["as_of"].max() if versioned else after_a_period)
    if dataset.step == MONTHLY:
        origins = pd.date_range(first, last, freq="MS")
    else:
        origins = pd.date_range(first + (anchor - first) % WEEK, last, freq=WEEK)
    origins = origins[origins >= (start or rows["date"].min() + SHORTEST_HISTORY)]
    if origins.isin(preferred).any():
        origins = origins[origins.isin(preferred)]
    if start is None:
        whole = origins[origins <= last_whole]
        origins = (whole if len(whole) and end is None else origins)[-(count or DEFAULT_SPLITS) :]
    origins = [origin for origin in origins if not Panel(dataset.known_on(origin), origin).is_empty]
    if not origins:
        raise UserError(
            f"No origin to test: the data runs from {first.date()} to {last_date.date()}, and an origin needs "
            "two weeks before it and an observation after it. Check --from and --to."
        )
    return origins


def latest_origins(dataset: Dataset, latest: Question, count: int) -> list[pd.Timestamp]:
    """The origins nearest to a round, though the data in hand covers only the start of their horizons.

    Waiting for whole horizons would test a month-long forecast on an outbreak's first weeks, which tell little.
    """
    gap = max(dataset.step, WEEKLY)
    stride = max(latest.horizon * dataset.step // gap // ORIGINS_IN_A_HORIZON, 1)
    origins = [shifted(latest.origin, -stride * back, gap) for back in range(count, 0, -1)]
    usable = [origin for origin in origins if origin >= dataset.archive.rows["date"].min() + SHORTEST_HISTORY]
    return usable or rolling_origins(dataset, latest.horizon, count=count)


def check_training_cut(dataset: Dataset, last: pd.Timestamp) -> None:
    dates = dataset.archive.rows["date"]
    if not dates.min() + SHORTEST_HISTORY <= last < dates.max():
        raise UserError(
            f"--train-until {last.date()}: the data runs from {dates.min().date()} to {dates.max().date()}. "
            "Leave two weeks to train on, and something to test on."
        )
