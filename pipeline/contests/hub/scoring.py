"""How a hub judges entries, target by target."""

import re
from collections import defaultdict
from collections.abc import Collection
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, cast

import pandas as pd

from pipeline.contests.base import in_our_spelling
from pipeline.contests.hub.derived import HubQuestion, Request, requests_of, score_pmfs
from pipeline.contests.hub.metadata import model_id
from pipeline.contests.hub.model_output import SCORED_TYPES
from pipeline.contests.scoring import Scoring
from pipeline.data.hierarchy import Hierarchy
from pipeline.data.panel import Panel
from pipeline.data.reading.regions import series_ids
from pipeline.evaluation.scores import CELL, score_cells, with_horizon
from pipeline.forecasting.question import Question
from pipeline.forecasting.tables import observed
from pipeline.settings import HUB_LEVELS

if TYPE_CHECKING:
    from pipeline.contests.hub.contest import HubContest

NATIONAL = re.compile(r"^US$|\b[Nn]ational\b")


class HubScoring(Scoring["HubContest"]):
    by_target = True

    def __init__(self, contest: "HubContest") -> None:
        super().__init__(contest)
        self.config, self._scored_requests = contest.config, cache(self._find_scored_requests)
        self._rivals: dict[tuple[pd.Timestamp, ...], list[pd.DataFrame]] = {}

    @property
    def first_horizon(self) -> int:
        return self.contest.calendar.first_horizon

    def metric(self, target: str | None = None) -> str:
        kinds = {kind for task in self.config.tasks if target in task.targets for kind in task.outputs}
        return "rps" if kinds and not kinds & {"quantile", "median"} else self.contest.settings.metric or "wis"

    @property
    def levels(self) -> tuple[float, ...]:
        return next((task.levels for task in self.config.newest_round.tasks if task.levels), HUB_LEVELS)

    def rivals(self, rounds: list[Question]) -> list[pd.DataFrame]:
        if (key := tuple(asked.origin for asked in rounds)) not in self._rivals:
            hub_round = self.config.rounds[self.contest.date_of_round(rounds[-1].origin)]
            entries = self.contest.model_output.read(self.contest.output_files(rounds), hub_round)
            self._rivals[key] = [in_our_spelling(entry, self.contest.dataset) for entry in entries]
        return self._rivals[key]

    def own_entry(self, model: str) -> Path | None:
        folder = self.config.folder / self.config.output_folder / model_id(self.contest.settings.team, model)
        return folder if folder.is_dir() else None

    def questions(self, rounds: list[Question]) -> list[Question]:
        """A derived target gets a board if a team entered it, or if it is asked for by name."""
        self.contest.tell_of_missing_releases(rounds)
        entered = (name for entry in self.rivals(rounds) for name in entry["target"].unique())
        wanted, step = self.contest.named_targets or set(entered), self.contest.dataset.step
        return [
            asked.with_derived_outputs(
                [r for r in asked.requests if r.quantity != "value" and r.target in wanted], step
            )
            for asked in cast(list[HubQuestion], rounds)
        ]

    @cached_property
    def _final(self) -> dict[str, pd.DataFrame]:
        """By target, regions by dates: the hub's own answers if they are up to date, and else its newest values."""
        final, stated = {}, self.contest.data.final
        for target, rows in observed(self._newest, self.contest.dataset.archive.targets).groupby("target"):
            answers = stated[stated["target"] == target]
            if len(answers) and answers["date"].max() >= rows["date"].max() and not self.contest.dataset.weekly:
                rows = pd.concat([rows[rows["date"] < answers["date"].min()], answers])
            final[target] = rows.pivot(index="region", columns="date", values="value")
        return final

    def _find_scored_requests(self, origin: pd.Timestamp) -> list[Request]:
        """For every series that has an outcome, whether or not the round could see it."""
        series = {target: set(values.index) for target, values in self._final.items()}
        requests, _ = requests_of(
            self.config,
            self.contest.calendar,
            self.contest.date_of_round(origin),
            series,
            self.contest.data.group_columns,
        )
        return [request for request in requests if request.output_type in (*SCORED_TYPES, "median")]

    def truth(self, rounds: list[Question]) -> pd.DataFrame:
        parts = []
        for asked in cast(list[HubQuestion], rounds):
            weekly = [name for name in asked.targets if name in (self.contest.named_targets or asked.targets)]
            wanted = {*weekly, *(request.target for request in asked.derived)}
            for request in (request for request in self._scored_requests(asked.origin) if request.target in wanted):
                cells = request.truth(self._final[request.source]).assign(origin=asked.origin)
                cells = with_horizon(cells, self.contest.dataset.step, self.first_horizon)
                is_peak = request.quantity.startswith("peak")
                parts.append(cells.assign(horizon=0) if is_peak else cells[cells["date"] >= asked.origin])
        truth = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=[*CELL, "horizon", "truth"])
        return self.scored(truth.drop_duplicates(CELL, ignore_index=True))

    def _scores_region(self, region: str) -> bool:
        """A nation's total counts only where it stands alone, and an optional group only where none is required."""
        if self.rules.scored_regions:
            return super()._scores_region(region)
        hub_round, groups = self.config.newest_round, self.contest.data.group_columns
        place = self.contest.dataset.places.get(region, region)
        required = "/".join(hub_round.fixed_ids.get(column, "") for column in groups)
        has_required = self.contest.dataset.groups is not None and hub_round.fixed_ids.keys() >= set(groups)
        if has_required and region != series_ids([place], [required])[0]:
            return False
        return place not in self._national or len(hub_round.locations) == 1

    @cached_property
    def _national(self) -> set[str]:
        """The place that is the sum of all the others. Rates do not add up, and only a name shows it."""
        found = {place for place in self.config.newest_round.locations if NATIONAL.search(place)}
        for target in () if found else self._newest.targets:
            hierarchy = Hierarchy(self._newest, target)
            if len(hierarchy.sums):
                found.add(hierarchy.sums["region"].iloc[hierarchy.members.sum(axis=1).argmax()])
        return found

    @cached_property
    def _newest(self) -> Panel:
        return Panel.as_of(self.contest.dataset)

    def score(self, entry: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
        """Each target is scored on the levels or the categories that its round asked for."""
        by_levels, by_categories = defaultdict(list), defaultdict(list)
        for (origin, target), rows in truth.groupby(["origin", "target"]).indices.items():
            request = next(request for request in self._scored_requests(origin) if request.target == target)
            task = self.config.rounds[self.contest.date_of_round(origin)].tasks[request.task]
            if request.output_type == "pmf":
                by_categories[request.ids].extend(rows)
            else:
                by_levels[task.levels or (0.5,)].extend(rows)
        metric = self.metric()
        parts = [score_cells(entry, truth.iloc[rows], levels, metric, self.past) for levels, rows in by_levels.items()]
        parts += [score_pmfs(entry, truth.iloc[rows], ids) for ids, rows in by_categories.items()]
        return pd.concat(parts)

    def references(self, target: str, teams: Collection[str]) -> list[str]:
        """A derived target has no flat baseline, and is scored against the hub's ensemble."""
        if self.rules.baseline:
            return [self.rules.baseline]
        models = {path.name for path in (self.config.folder / self.config.output_folder).glob("*")}

        def is_official(model: str) -> tuple[bool, bool]:
            """Teams have baselines and ensembles too. The hub's own team makes both, or has its name."""
            team = model.partition("-")[0]
            others = " ".join(other.lower() for other in models if other.startswith(f"{team}-"))
            is_named = team.lower() in f"hub {self.config.admin.get('name', '')}".lower().split()
            return "baseline" in others and "ensemble" in others, is_named

        def ending_in(word: str) -> list[str]:
            found = sorted((name for name in teams if name.lower().endswith(word)), key=len)
            return sorted((name for name in found if not name.startswith("weekahead-")), key=is_official, reverse=True)

        ensembles = [name for name in ending_in("ensemble") if any(is_official(name)) and target not in self._final]
        return ensembles + ending_in("baseline")
