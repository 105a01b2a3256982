"""The one driver: forecasts rounds with every model asked for, and with the baseline to set beside them.

A forecast, a submission, a backtest, a replay and a tuning trial all come through `forecast_round`, so what was
validated is what gets submitted.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.data.archive import DAY
from pipeline.data.cadence import shifted
from pipeline.data.dataset import Dataset
from pipeline.data.hierarchy import Hierarchy
from pipeline.data.panel import Panel
from pipeline.forecasting.joint import JointForecast, Limit, hierarchy_for
from pipeline.forecasting.notices import tell_about_data, tell_about_forecasts
from pipeline.forecasting.overrides import Override, edited, read_overrides, refuse_unused
from pipeline.forecasting.review import regions_to_review
from pipeline.forecasting.target import COLUMNS, TargetForecast, forecast_target
from pipeline.messages import UserError, counted, log
from pipeline.models import Model, make_model
from pipeline.parallel import in_parallel, tasks_at_once, worker_count
from pipeline.settings import MODEL_DATA, MODEL_TABLES, Settings
from pipeline.storage.cache import key_of
from pipeline.storage.runs import read_round, round_path, save_round

CONDITIONAL = " (conditional)"
KNOWN_WEEKS = 6
"""How much of what each origin knew is kept, to be drawn against the later releases."""

Tables = dict[str, pd.DataFrame]
"""By the names that they have in a run."""


@dataclass(frozen=True)
class Round:
    """What to forecast from one origin."""

    origin: pd.Timestamp
    horizon: int
    targets: tuple[str, ...]
    levels: tuple[float, ...]
    regions: tuple[str, ...] | None = None
    dates: tuple[pd.Timestamp, ...] | None = None
    """With `regions`, the part of the forecast to keep. None keeps all."""

    totals: bool = False
    limits: tuple[Limit, ...] = ()
    paths: int = 0
    """How many sample paths to keep, as the table `paths`."""

    def extra_tables(self, forecaster: "Forecaster", model: str) -> Iterator[tuple[str, pd.DataFrame]]:
        """What a subclass wants of each model besides its quantiles, such as figures read off its paths."""
        yield from ()


@dataclass(frozen=True)
class Models:
    """The models to run, by the name that each gets in the forecast table, and the edits to their forecasts."""

    by_name: dict[str, Model]
    settings: Settings
    overrides: list[Override] = field(default_factory=list)
    with_baseline: bool = True
    """Whether the baseline is also forecast, as the table `rivals`."""

    @classmethod
    def of(cls, settings: Settings, dataset: Dataset) -> "Models":
        models = [make_model(choice, settings) for choice in dict.fromkeys(settings.model)]
        suffix = CONDITIONAL if settings.future_covariates == "observed" else ""
        by_name = {model.name + ("" if model.name == "baseline" else suffix): model for model in models}
        if len(by_name) < len(models):
            raise UserError("Two models share a name. Give each its own `name`.")
        return cls(by_name, settings, read_overrides(settings, dataset))

    def get(self, name: str) -> Model:
        return self.by_name.get(name) or make_model(name, self.settings)

    def edits_of(self, name: str) -> list[Override]:
        """Beside other models the baseline is the yardstick, and is left alone."""
        return [] if name == "baseline" and list(self.by_name) != ["baseline"] else self.overrides

    @property
    def unused_settings(self) -> set[str]:
        """Those that were changed, and that none of these models reads. A model object has tables of its own."""
        unused = self.settings.changed & (MODEL_TABLES | MODEL_DATA.keys())
        for model in map(self.get, [*self.by_name, *(str(e.value) for e in self.overrides if e.action == "model")]):
            if not type(model).__module__.startswith("pipeline."):
                return set()
            unused -= {name for name, needs in MODEL_DATA.items() if needs in model.uses}
            unused -= set(model.uses) if model.settings is self.settings else set()
        return unused

    def caveats(self, rounds: list[Round], step: int) -> dict[str, str]:
        """What standings must say beside each model."""
        first, last = rounds[0].origin, shifted(rounds[-1].origin, rounds[-1].horizon, step) - DAY

        def caveats_of(name: str) -> Iterator[str]:
            tuned = self.by_name[name].settings.tuned_on or self.settings.tuned_on
            if self.edits_of(name):
                yield "edited by hand"
            if tuned and name != "baseline" and first.date() <= tuned.end and last.date() >= tuned.start:
                yield f"tuned on {tuned.start} to {tuned.end}, which overlaps these rounds"
            if conditional([name]):
                yield "saw future covariates, so not ranked"

        return {name: "; ".join(caveats_of(name)) for name in self.by_name}


def conditional(models: Iterable[str]) -> list[str]:
    """The models that saw the covariates that came true. They are never ranked as forecasts."""
    return [name for name in models if name.endswith(CONDITIONAL)]


class Forecaster:
    """The forecasts from one origin. Each is made when it is first asked for, and only once."""

    def __init__(self, panel: Panel, asked: Round, models: Models, threads: int) -> None:
        self.panel, self.asked, self.models, self.threads = panel, asked, models, threads
        self.targets = panel.published(asked.targets)
        self._made: dict[tuple[str, str, int], TargetForecast] = {}
        if not self.targets:
            raise UserError(f"No values of {', '.join(asked.targets)} were published by {panel.origin.date()}.")

    def unedited(self, model: str, target: str, horizon: int | None = None) -> TargetForecast:
        """As far as the round asks, unless given another horizon."""
        if (key := (model, target, horizon or self.asked.horizon)) not in self._made:
            chosen, levels = self.models.get(model), self.asked.levels
            self._made[key] = forecast_target(chosen, self.panel, target, key[2], levels, self.threads)
        return self._made[key]

    def forecast(self, model: str, target: str, horizon: int | None = None) -> TargetForecast:
        """With the user's edits."""
        by_model = partial(self.unedited, target=target, horizon=horizon)
        return edited(by_model(model), self.models.edits_of(model), by_model)

    def tables(self, versioned: bool, review: bool) -> Iterator[tuple[str, pd.DataFrame]]:
        asked, names = self.asked, list(self.models.by_name)
        for target in self.targets:
            hierarchy = hierarchy_for(self.panel.on(target), target) if asked.totals else None
            for name in names:
                yield from self._tables_of(name, target, hierarchy)
            if hierarchy:
                yield from _observed_sums(self.panel.on(target), target, hierarchy)
            if self.models.with_baseline:
                yield "rivals", self.unedited("baseline", target).table("baseline", asked.regions, asked.dates)
            if review:
                subject = min(names, key=lambda name: name == "baseline")
                yield "review", regions_to_review(self.unedited(subject, target), self._regions(hierarchy))
                if versioned or self.panel.known.incomplete or self.models.settings.nowcast:
                    nowcast = self.unedited(subject, target).nowcast(subject, asked.regions)
                    yield "nowcast", hierarchy.with_sums(nowcast) if hierarchy else nowcast
        for name in names:
            yield from asked.extra_tables(self, name)
        if versioned:
            since = asked.origin - pd.Timedelta(weeks=KNOWN_WEEKS)
            yield "known", observed(self.panel, self.targets, asked.regions, since).assign(origin=asked.origin)

    def _regions(self, hierarchy: Hierarchy | None) -> Sequence[str] | None:
        """Those whose own forecasts are kept. The data's totals give way to the sums of their parts."""
        return list(hierarchy.series.difference(hierarchy.sums.index)) if hierarchy else self.asked.regions

    def _tables_of(self, model: str, target: str, hierarchy: Hierarchy | None) -> Iterator[tuple[str, pd.DataFrame]]:
        asked, unedited, forecast = self.asked, self.unedited(model, target), self.forecast(model, target)
        regions = self._regions(hierarchy)
        yield "forecasts", forecast.table(model, regions, asked.dates)
        touched = [edit.region for edit in self.models.overrides if edit.target in (None, target)]
        if hierarchy and len(sums := hierarchy.sums.index.intersection(touched)):
            raise UserError(f"With --totals, {sums[0]} is the sum of its parts and cannot be edited. Edit the parts.")
        yield "unedited", unedited.table(model, touched, asked.dates)
        for member, medians in unedited.members.items():
            alone = replace(unedited, task=replace(unedited.task, levels=(0.5,)), values=medians[..., None])
            yield "members", alone.table(model, regions, asked.dates).assign(member=member)
        fallbacks = [(model, asked.origin, at, target, why) for at, why in unedited.prediction.fallbacks.items()]
        yield "fallbacks", pd.DataFrame(fallbacks, columns=[*COLUMNS[:4], "reason"])
        joint = JointForecast(forecast, hierarchy, self.models.settings.seed)
        if hierarchy or asked.limits:
            yield from joint.tables(model, asked.limits)
        if asked.paths:
            yield "paths", joint.paths(model, asked.paths)


def forecast_round(
    panel: Panel, asked: Round, models: Models, threads: int = 1, *, versioned: bool = False, review: bool = False
) -> Tables:
    """If the data is `versioned`, the table `known` holds its last weeks as this origin saw them."""
    return _joined(Forecaster(panel, asked, models, threads).tables(versioned, review))


def forecast_rounds(
    dataset: Dataset, rounds: list[Round], models: Models, folder: Path | None = None, *, quiet: bool = False
) -> Tables:
    """Forecasts in parallel, and reviews the last round. Unless `quiet`, it tells the user what they must know.

    Each round is kept in the run's `folder` as it finishes, and is reused if its data, settings and code are the same.
    """
    last = Panel.as_of(dataset, rounds[-1].origin)
    repairs = {} if quiet else {"repairs": tell_about_data(last, rounds[-1].targets, not rounds[-1].regions)}
    if len(rounds) > 1 and not quiet:
        log.info("%s, %s to %s.", counted(len(rounds), "origin"), rounds[0].origin.date(), last.origin.date())
    # Without versions, what an origin knew is just the start of the newest data.
    versioned = not quiet and dataset.archive.rows["as_of"].nunique() > 1
    reviewed, settings = None if quiet else rounds[-1], models.settings
    threads = worker_count(settings) if len(rounds) == 1 else 1
    work = partial(_forecast_job, models=models, threads=threads, versioned=versioned, reviewed=reviewed)
    paths: dict[Round, Path | None] = {}
    done: dict[Round, Tables] = {}

    def unfinished() -> Iterator[tuple[Panel, Round]]:
        for asked in _spaced_out(rounds, tasks_at_once(settings)):
            panel = last if asked is rounds[-1] else Panel.as_of(dataset, asked.origin)
            key = folder and _round_key(panel, asked, models, versioned, asked == reviewed)
            paths[asked] = path = round_path(folder, asked.origin, key) if folder and key else None
            if path and (kept := read_round(path)):
                done[asked] = kept
            else:
                yield panel, asked

    made = 0
    for asked, tables in in_parallel(work, unfinished(), len(rounds), settings, "Forecasting"):
        done[asked], made = tables, made + 1
        if path := paths[asked]:
            save_round(path, tables)
    if made < len(rounds):
        log.info("Reused %s.", counted(len(rounds) - made, "finished round"))
    tables = _joined(item for asked in rounds for item in done[asked].items()) | repairs
    refuse_unused(models.overrides, tables["forecasts"])
    if not quiet:
        tables["review"] = tables["review"].sort_values("size", ascending=False, kind="stable")
        tell_about_forecasts(tables, models.overrides, dataset, aloud=len(rounds) == 1)
    return tables


def observed(
    panel: Panel, targets: Iterable[str], regions: Collection[str] | None = None, since: pd.Timestamp | None = None
) -> pd.DataFrame:
    """`region, target, date, value`: the values that the panel holds, as reported."""
    wanted = np.outer(
        panel.regions.isin(panel.regions if regions is None else regions), panel.dates >= (since or panel.dates[0])
    )
    parts = []
    for target in targets:
        values = panel.series[target].reported
        rows, dates = np.nonzero(np.isfinite(values) & wanted)
        cells = {"region": panel.regions[rows], "target": target, "date": panel.dates[dates]}
        parts.append(pd.DataFrame(cells | {"value": values[rows, dates]}))
    return pd.concat(parts, ignore_index=True)


def _forecast_job(
    job: tuple[Panel, Round], models: Models, threads: int, versioned: bool, reviewed: Round | None
) -> tuple[Round, Tables]:
    panel, asked = job
    return asked, forecast_round(panel, asked, models, threads, versioned=versioned, review=asked == reviewed)


def _observed_sums(panel: Panel, target: str, hierarchy: Hierarchy) -> Iterator[tuple[str, pd.DataFrame]]:
    """The keys and the past of the sums that the data lacks, for the run to show beside their forecasts."""
    series, new = panel.series[target], ~hierarchy.sums.index.isin(panel.regions)
    sums = pd.DataFrame(hierarchy.summed(series.reported, series.cumulative), hierarchy.sums.index, panel.dates)[new]
    past = sums.rename_axis(index="region", columns="date").stack().dropna().reset_index(name="value")
    yield "sums", hierarchy.sums[new].reset_index(names="id")
    yield "observations", past.assign(target=target)


def _round_key(panel: Panel, asked: Round, models: Models, *flags: bool) -> str | None:
    """None if a model holds a user's own code, whose edits we cannot see."""
    identities = {name: model.identity() for name, model in models.by_name.items()}
    if all(identities.values()):
        return key_of(panel.fingerprint, asked, identities, models.overrides, models.with_baseline, flags)
    return None


def _joined(parts: Iterable[tuple[str, pd.DataFrame]]) -> Tables:
    by_name = defaultdict(list)
    for name, part in parts:
        by_name[name].append(part)
    return {name: pd.concat(same, ignore_index=True) for name, same in by_name.items()}


def _spaced_out(rounds: list[Round], workers: int) -> list[Round]:
    """Each worker follows its own stretch of weeks, and so finds the weeks before in the cache."""
    stretches = np.array_split(np.arange(len(rounds)), workers)
    return [rounds[at] for row in zip_longest(*stretches) for at in row if at is not None]
