"""The one driver: forecasts rounds with every model asked for, and with the baseline to set beside them.

A forecast, a submission, a backtest, a replay and a tuning trial all come through `forecast_round`, so what was
validated is what gets submitted.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from pipeline.data.cadence import DAY, shifted
from pipeline.data.dataset import Dataset
from pipeline.data.panel import Panel
from pipeline.forecasting.forecast import Forecast, forecast_target
from pipeline.forecasting.joint import Named, own_series, sums_of, tables_of
from pipeline.forecasting.notices import tell_about_data, tell_about_forecasts
from pipeline.forecasting.outlook import Outlook
from pipeline.forecasting.overrides import Override, edited, read_overrides, refuse_unused
from pipeline.forecasting.question import Format, Question, quantiles_of
from pipeline.forecasting.review import regions_to_review
from pipeline.forecasting.tables import CONDITIONAL, Tables, conditional, entry_of, joined, observed, run_tables
from pipeline.messages import UserError, counted, log
from pipeline.models import Model, make_model
from pipeline.parallel import in_parallel, worker_count
from pipeline.settings import MODEL_DATA, MODEL_TABLES, Settings
from pipeline.settings.contest import FunctionMetric
from pipeline.storage.fingerprint import key_of
from pipeline.storage.runs import read_round, round_path, save_round

KNOWN_WEEKS = 6
"""How much of what each origin knew is kept, to be drawn against the later releases."""
TARGETS_A_WORKER, ROWS_A_WORKER = 2, 25_000
"""The least work for which it pays to start a process."""

Extra = Literal["members", "known", "review"]
"""Tables that only a kept run needs. `known` holds the data's last weeks as the origin saw them."""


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

    def caveats(self, rounds: list[Question], step: int) -> dict[str, str]:
        """What standings must say beside each model."""
        first, last = rounds[0].origin, shifted(rounds[-1].origin, rounds[-1].horizon, step) - DAY

        def caveats_of(name: str) -> Iterator[str]:
            tuned = self.by_name[name].settings.tuned_on or self.settings.tuned_on
            if self.edits_of(name):
                yield "edited by hand"
            if tuned and name != "baseline" and first.date() <= tuned.end and last.date() >= tuned.start:
                yield f"tuned on {tuned.start} to {tuned.end}, which overlaps these rounds"
            seen = self.by_name[name].trained_until(step, rounds[0].levels)
            if seen and name != "baseline" and first <= seen:
                yield f"uses trees that were trained on epidemics up to {seen.date()}, and so saw some of these dates"
            if conditional([name]):
                yield "saw future covariates, so not ranked"

        return {name: "; ".join(caveats_of(name)) for name in self.by_name}


def forecast_round(
    panel: Panel,
    asked: Question,
    models: Models,
    threads: int = 1,
    *,
    format: Format = quantiles_of,
    extras: Collection[Extra] = (),
) -> Tables:
    """Each model's entry and its other tables. One target's work is let go before the next, unless paths are asked."""
    if not (targets := panel.published(asked.targets)):
        raise UserError(f"No values of {', '.join(asked.targets)} were published by {panel.origin.date()}.")
    panel.require_settled(targets)
    subject = min(models.by_name, key=lambda name: name == "baseline")
    unsettled = "known" in extras or bool(panel.known.incomplete or models.settings.nowcast)
    parts: dict[str, list[tuple[str, pd.DataFrame]]] = defaultdict(list)
    with_paths: dict[str, dict[str, Forecast]] = defaultdict(dict)

    def add(target: str) -> None:
        @cache
        def unedited(model: str, horizon: int, levels: tuple[float, ...]) -> Forecast:
            made = forecast_target(models.get(model), panel, target, horizon, levels, threads)
            return replace(made, seed=models.settings.seed)

        def forecast(model: str, horizon: int, edits: list[Override]) -> Forecast:
            return edited(unedited(model, horizon, asked.levels), edits, lambda by: unedited(by, horizon, asked.levels))

        for model in models.by_name:
            own, made = (forecast(model, asked.horizon, edits) for edits in ([], models.edits_of(model)))
            is_reviewed = "review" in extras and model == subject
            parts[model] += _before_edits(own, model, asked, models.overrides, "members" in extras)
            parts[model] += tables_of(made, model, asked, with_nowcast=is_reviewed and unsettled).items()
            if is_reviewed:
                parts[model].append(("review", regions_to_review(own, own_series(own.panel, asked))))
            if (further := dict(asked.path_horizons).get(target)) is not None:
                longer = forecast(model, further, models.edits_of(model)) if further > asked.horizon else None
                with_paths[model][target] = replace(made, longer=longer)
        if models.with_baseline:
            plain = replace(asked, metric=None, outlook=Outlook(totals=asked.outlook.totals and asked.scored))
            made = unedited("baseline", asked.horizon, asked.levels if asked.scored else (0.5,))
            parts[subject].append(("rivals", tables_of(made, "baseline", plain)["forecasts"]))

    for target in targets:
        add(target)
    if "known" in extras:
        since = asked.origin - pd.Timedelta(weeks=KNOWN_WEEKS)
        parts[subject].append(("known", observed(panel, targets, asked.regions, since).assign(origin=asked.origin)))
    by_model = {model: joined(parts.pop(model)) for model in models.by_name}
    entries = (own | run_tables(format(own["forecasts"], asked, with_paths[model])) for model, own in by_model.items())
    return joined(part for tables in entries for part in tables.items())


def _before_edits(made: Forecast, model: str, asked: Question, overrides: list[Override], members: bool) -> Named:
    """Where the model fell back on the baseline; and with `members`, those and its forecast of the edited regions."""
    touched = [edit.region for edit in overrides if edit.target in (None, made.task.target)]
    if touched and len(sums := sums_of(made.panel, asked.outlook).intersection(touched)):
        raise UserError(f"With --totals, {sums[0]} is the sum of its parts and cannot be edited. Edit the parts.")
    fallbacks = pd.Series(made.prediction.fallbacks, pd.Index(made.prediction.fallbacks, str), str)
    yield "fallbacks", made.rows(model, fallbacks.index, {}, reason=fallbacks.to_numpy())
    if members:
        yield "unedited", made.table(model, touched, asked.dates)
        for member, medians in made.members.items():
            alone = replace(made, task=replace(made.task, levels=(0.5,)), values=medians[..., None])
            yield "members", alone.table(model, own_series(made.panel, asked), asked.dates).assign(member=member)


def forecast_rounds(
    dataset: Dataset,
    rounds: list[Question],
    models: Models,
    folder: Path | None = None,
    *,
    format: Format = quantiles_of,
    quiet: bool = False,
    last: Panel | None = None,
) -> Tables:
    """Forecasts in parallel, and reviews the last round. Unless `quiet`, it tells the user what they must know.

    Each round is kept in the run's `folder` as it finishes, and is reused if its data, settings and code are the same.
    Paths are too large to keep or to send between workers, so each forecast is put in its `format` where it is made.
    `last` is the last round's panel, if the caller has it already.
    """
    last, is_single = last or Panel.as_of(dataset, rounds[-1].origin), len(rounds) == 1
    repairs = {} if quiet else {"repairs": tell_about_data(last, rounds[-1].targets, not rounds[-1].regions)}
    if not (is_single or quiet):
        log.info("%s, %s to %s.", counted(len(rounds), "origin"), rounds[0].origin.date(), last.origin.date())
    extras: list[Extra] = [] if quiet else ["members"]
    # Without versions, what an origin knew is just the start of the newest data.
    if not quiet and dataset.archive.rows["as_of"].nunique() > 1:
        extras.append("known")
    reviewed, settings = None if quiet else last.origin, models.settings
    if is_single and not folder and format is quantiles_of and len(models.by_name) == 1:
        rounds = _by_targets(rounds[0], last, worker_count(settings))
    threads = max(worker_count(settings) // len(rounds), 1) if is_single else 1
    paths: dict[Question, Path | None] = {}
    done: dict[Question, Tables] = {}

    def work(job: tuple[Panel, Question, list[Extra]]) -> tuple[Question, Tables]:
        return job[1], forecast_round(job[0], job[1], models, threads, format=format, extras=job[2])

    def unfinished() -> Iterator[tuple[Panel, Question, list[Extra]]]:
        for asked in rounds:
            panel = last if asked.origin == last.origin else Panel.as_of(dataset, asked.origin)
            wanted: list[Extra] = [*extras, "review"] if asked.origin == reviewed else extras
            key = folder and _round_key(panel, asked, models, wanted, format is quantiles_of)
            paths[asked] = path = round_path(folder, asked.origin, key) if folder and key else None
            if path and (kept := read_round(path)):
                done[asked] = kept
            else:
                yield panel, asked, wanted

    made = 0
    for asked, tables in in_parallel(work, unfinished(), len(rounds), settings, "Forecasting"):
        done[asked], made = tables, made + 1
        if path := paths[asked]:
            save_round(path, tables)
    if made < len(rounds):
        log.info("Reused %s.", counted(len(rounds) - made, "finished round"))
    tables = joined(item for asked in rounds for item in done[asked].items()) | repairs
    refuse_unused(models.overrides, tables["forecasts"])
    if not quiet:
        tables["review"] = tables["review"].sort_values("size", ascending=False, kind="stable")
        tell_about_forecasts(tables, models.overrides, dataset, aloud=is_single)
    return tables


def baseline_table(dataset: Dataset, rounds: list[Question], settings: Settings, format: Format) -> pd.DataFrame:
    models = Models({"baseline": make_model("baseline", settings)}, settings, with_baseline=False)
    return entry_of(forecast_rounds(dataset, rounds, models, format=format, quiet=True))


def _round_key(panel: Panel, asked: Question, models: Models, *flags: object) -> str | None:
    """None if a model or the metric holds a user's own code, whose edits we cannot see."""
    identities = {name: model.identity() for name, model in models.by_name.items()}
    if all(identities.values()) and not isinstance(asked.metric, FunctionMetric):
        return key_of(panel.fingerprint, asked, identities, models.overrides, models.with_baseline, flags)
    return None


def _by_targets(asked: Question, panel: Panel, workers: int) -> list[Question]:
    """One round's targets, shared out among the workers."""
    targets = panel.published(asked.targets)
    shares = min(workers, len(targets) // TARGETS_A_WORKER, len(panel.known.archive.rows) // ROWS_A_WORKER)
    if shares < 2:
        return [asked]
    return [replace(asked, targets=tuple(share.tolist())) for share in np.array_split(targets, shares)]
