"""What a command was given, read once: its settings, its data and any contest. A run is built from these."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from pipeline.api.options import Day, FilePath, Metric, check_horizon, parse_day, parse_span
from pipeline.data.dataset import Data, Dataset, load_dataset
from pipeline.data.names import SeriesNames
from pipeline.data.panel import Panel
from pipeline.evaluation.backtest import Plan, plan_backtest, rolling_origins
from pipeline.forecasting.driver import Models
from pipeline.forecasting.notices import tell_about_scenario, tell_about_unused
from pipeline.forecasting.overrides import overrides_table
from pipeline.forecasting.question import Question
from pipeline.forecasting.tables import Tables, observed, observed_sums
from pipeline.messages import OpenQuestion, Unsettled, UserError, notices_kept
from pipeline.settings import Settings, load_settings
from pipeline.storage.fingerprint import versions
from pipeline.storage.runs import RUN_FORMAT, Run, locked_folder, model_settings, stored_settings
from pipeline.storage.writes import TABLE_FORMATS, file_hash, refuse_overwriting, table_format

if TYPE_CHECKING:
    from pipeline.contests.base import Contest

MOST_QUESTIONS = 8


@dataclass(frozen=True)
class Inputs:
    command: str
    settings: Settings
    source: "Dataset | Contest"
    _panels: dict[pd.Timestamp, Panel] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def read(cls, command: Callable[..., Any], data: Data, options: Mapping[str, Any]) -> "Inputs":
        """`data` is a contest's folder, or else files or frames of counts."""
        only = data[0] if isinstance(data, list | tuple) and len(data) == 1 else data
        if isinstance(only, str | Path) and Path(only).is_dir():
            from pipeline.contests import is_contest

            if is_contest(Path(only)):
                return cls.read_contest(command, only, options)
        settings = _settings_for(command, options)
        tell_about_unused(settings.changed & {"round"}, "files of counts")
        try:
            return cls(command.__name__, settings, load_dataset(data, settings))
        except Unsettled as first:
            raise Unsettled(*read_past(first, data, settings)[1]) from None

    @classmethod
    def read_contest(cls, command: Callable[..., Any], folder: FilePath, options: Mapping[str, Any]) -> "Inputs":
        from pipeline.contests import open_contest

        contest = open_contest(folder, settings := _settings_for(command, options))
        takes = inspect.signature(command).parameters
        tell_about_unused(settings.changed.intersection(contest.unused_settings, takes), contest.name)
        return cls(command.__name__, settings, contest)

    @property
    def dataset(self) -> Dataset:
        return self.source if isinstance(self.source, Dataset) else self.source.dataset

    @property
    def contest(self) -> "Contest":
        assert not isinstance(self.source, Dataset), "read with `read_contest`"
        return self.source

    @property
    def has_contest(self) -> bool:
        return not isinstance(self.source, Dataset)

    @property
    def files(self) -> list[Path]:
        """Every file that an output must not replace."""
        of_contest = self.contest.own_files() if self.has_contest else []
        others = [Path(file) for file in (*self.settings.source, self.settings.exceeds) if isinstance(file, str | Path)]
        return [*self.dataset.files, *of_contest, *others]

    @cached_property
    def models(self) -> Models:
        models = Models.of(self.settings, self.dataset)
        given = self.dataset.covariates
        # Names, parents and populations serve the outlook, whatever the model.
        only_facts = not (given.dated or given.monthly or set(given.given_static) - {"population"})
        unused = models.unused_settings - ({"covariates"} if only_facts else set())
        tell_about_unused(unused, " or ".join(models.by_name))
        if "rt" not in models.unused_settings:
            tell_about_scenario(self.settings)
        return models

    def panel_at(self, origin: pd.Timestamp | None = None) -> Panel:
        """What that day sees, or else the day after the data's last."""
        if (day := origin or self.dataset.archive.next_origin) not in self._panels:
            self._panels[day] = Panel.as_of(self.dataset, day)
        return self._panels[day]

    def round_at(self, origin: pd.Timestamp | None, horizon: int | None) -> Question:
        """All that the data holds, from that day or else from the day after its last."""
        targets, origin = self.dataset.targets(self.settings.target), origin or self.dataset.archive.next_origin
        return Question(origin, check_horizon(horizon), tuple(targets), self.settings.quantiles)

    def plan_backtest(
        self, horizon: int | None, start: Day, end: Day, count: int | None = None, metric: Metric = None
    ) -> Plan:
        """A contest supplies its own horizon, targets, metric and weekday."""
        chosen = load_settings(metric=metric).metric or self.settings.metric
        span = parse_span(start, end)
        if self.has_contest:
            plan = self.contest.plan_backtest(None if horizon is None else check_horizon(horizon), *span, count)
        else:
            latest = self.round_at(None, horizon)
            plan = plan_backtest(self.dataset, latest, rolling_origins(self.dataset, latest.horizon, *span, count))
        return plan.scored_by(chosen or plan.metric)

    def check_table_path(
        self, path: Path, endings: tuple[str, ...] = TABLE_FORMATS, also_read: Iterable[Path] = ()
    ) -> None:
        """Refuses, before any long work, a name that cannot be written or that would replace a file that matters."""
        table_format(path, endings)
        if path.exists():
            from pipeline.contests import contest_files_near

            refuse_overwriting(path, [*self.files, *also_read, *contest_files_near(path)])

    def run_folder(self, folder: FilePath | None) -> AbstractContextManager[Path | None]:
        return nullcontext() if folder is None else locked_folder(Path(folder), self.files)

    def build_run(self, rounds: list[Question], tables: Tables, caveats: dict[str, str], **results: Any) -> Run:
        """The driver's tables, the data around them, and a record of what made them, with these `results` in it."""
        dataset, models, newest = self.dataset, self.models, self.panel_at()
        targets, regions = list(tables["forecasts"]["target"].unique()), tables["forecasts"]["region"].unique()
        record = {
            "format": RUN_FORMAT,
            "command": self.command,
            "contest": self.contest.name if self.has_contest else None,
            "contest_folder": str(self.contest.folder.resolve()) if self.has_contest else None,
            "models": list(models.by_name),
            "baseline": "baseline",
            "step": dataset.step,
            "targets": {target: newest.series[target].spec.as_record() for target in targets},
            "caveats": caveats,
            "settings": stored_settings(self.settings, models.by_name.values()),
            "model_settings": {name: model_settings(model) for name, model in models.by_name.items()},
            "versions": versions(),
            "inputs": {str(path): file_hash(path) for path in dataset.files},
        }
        seen = observed(newest, targets, regions)
        if rounds[-1].outlook.totals:
            seen = pd.concat([seen, observed_sums(newest, self.panel_at(rounds[-1].origin), targets)])
        sums = tables.get("sums", pd.DataFrame(columns=["id", "region", "group"])).drop_duplicates("id").set_index("id")
        facts = _region_facts(dataset, sums, newest.on(targets[0])).reindex(regions).reset_index(names="region")
        tables = tables | {"observations": seen, "regions": facts, "overrides": overrides_table(models.overrides)}
        if dataset.groups is not None:
            dataset = replace(dataset, groups=dataset.groups.combine_first(sums[["region", "group"]]))
        return Run(record | results, {name: dataset.split_groups(table) for name, table in tables.items()})


def read_past(first: Unsettled, data: Data, settings: Settings) -> tuple[Dataset | None, list[OpenQuestion]]:
    """Every open question, found by presuming an answer to each in turn, and the data as those answers read it."""
    asked = list(first.questions)
    # An error may be only the result of what was presumed.
    with notices_kept(), suppress(UserError):
        while asked[-1].answers and len(asked) < MOST_QUESTIONS:
            settings = load_settings([settings, Settings.model_validate(asked[-1].answers[0])])
            try:
                dataset = load_dataset(data, settings)
            except Unsettled as further:
                if further.questions[0] in asked:
                    break
                asked += further.questions
            else:
                meaning = dataset.settled(dataset.archive.next_origin).meaning
                return dataset, asked + (meaning.open_questions(dataset.targets(settings.target)) if meaning else [])
    return None, asked


def _settings_for(command: Callable[..., Any], options: Mapping[str, Any]) -> Settings:
    """A command uses the settings that it takes as keywords."""
    day = parse_day(options.get("round"), "--round")
    settings = load_settings(**{**options, "round": day and day.date()})
    tell_about_unused(settings.changed - inspect.signature(command).parameters.keys(), command.__name__)
    return settings


def _region_facts(dataset: Dataset, sums: pd.DataFrame, panel: Panel) -> pd.DataFrame:
    """By series id. Aliases are the labels, such as `TX`, that tell regions apart."""
    facts = SeriesNames.of(dataset).with_sums([sums]).table[["name", "aliases"]]
    own, summed = (table.reindex(facts.index, columns=["population"]) for table in (dataset.covariates.static, sums))
    own = own.drop(panel.hierarchy.without_own_population).reindex(facts.index)
    return facts.assign(population=own.where(own > 0).fillna(summed).astype(float), is_sum=facts.index.isin(sums.index))
