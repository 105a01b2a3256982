"""A contest that hands out training data and a file to fill in, as Kaggle, Sberbank and DrivenData do."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from features.windows import Array
from pipeline.contests.base import TEMPLATE_NAMES, Contest, entry_files, entry_name, find_table, in_our_spelling
from pipeline.contests.faults import (
    Fault,
    column_faults,
    crossing_faults,
    fault_in,
    named_tasks,
    read_as_judged,
    strict_numbers,
)
from pipeline.contests.scoring import Scoring
from pipeline.data.archive import Archive
from pipeline.data.cadence import DAY, MONTHLY, month_ends
from pipeline.data.dataset import Dataset, load_dataset
from pipeline.data.headers import TARGET_NAMES, VALUE_NAMES, says
from pipeline.data.panel import Panel
from pipeline.data.reading.columns import region_columns, region_ids
from pipeline.data.reading.dates import with_dates
from pipeline.data.reading.files import tables_in
from pipeline.data.reading.observations import read_observations
from pipeline.data.reading.regions import comparable, respelt, series_ids
from pipeline.data.reading.table import Table, simplified
from pipeline.evaluation.backtest import latest_origins, rolling_origins
from pipeline.evaluation.scores import with_horizon
from pipeline.forecasting.forecast import Forecast, Format, quantiles_of
from pipeline.forecasting.question import Question
from pipeline.forecasting.target import COLUMNS
from pipeline.messages import UserError, counted, some
from pipeline.settings import Settings

LATEST_SPLITS = 3
LEVEL_SUFFIX = r"_0?\.\d+$"
FEATURES, LABELS, PARTS = "features?|values", "labels?", "train(ing)?|test"
"""Words in the names of files such as `dengue_features_train.csv`."""
STRICT_FORMAT = "submission_format"
"""DrivenData's name for a template. It wants the columns in this file's order, and whole numbers where it has them."""


def training_file(folder: Path) -> Path | None:
    """`train.csv` or, where features and labels are separate files, the labels."""
    labels = _files_named(folder, LABELS, "train(ing)?") if find_table(folder, *TEMPLATE_NAMES) else []
    return find_table(folder, "train") or next(iter(labels), None)


def _files_named(folder: Path, *words: str) -> list[Path]:
    return [path for path in tables_in(folder) if all(says(path.name, word) for word in words)]


@dataclass(frozen=True)
class Form:
    rows: pd.DataFrame
    """The template as text."""
    keys: list[str]
    """The columns that are not to be filled in."""
    date_key: str | None
    identities: pd.MultiIndex
    cells: pd.DataFrame
    """`column, region, target, date, quantile, weight`: every row of the first blank column, then of the next."""

    @property
    def blanks(self) -> list[str]:
        return [column for column in self.rows.columns if column not in self.keys]

    def filled(self, values: Array) -> pd.DataFrame:
        return self.rows.assign(**dict(zip(self.blanks, values.reshape(len(self.blanks), -1), strict=True)))

    def values_in(self, entry: Table) -> Array:
        """An entry's value for each cell, whatever the order of its rows. Missing where it has none."""
        identities = _identities(entry, self.keys, self.date_key)
        if identities.has_duplicates:
            entry.fail(identities.duplicated(), entry.require(self.keys[0]), "repeats an earlier row. Keep one.")
        rows = identities.get_indexer(self.identities)
        if (rows < 0).all():
            raise UserError(f"{entry.name}: none of its rows is in this contest's template.")
        columns = [np.append(entry.numbers(entry.require(column)), np.nan)[rows] for column in self.blanks]
        return np.concatenate(columns)


def _identities(table: Table, keys: list[str], date_key: str | None) -> pd.MultiIndex:
    def identity(key: str) -> pd.Index:
        column = table.require(key)
        return table.dates(column) if key == date_key else comparable(table.text(column))

    return pd.MultiIndex.from_arrays([identity(key) for key in keys])


def read_form(template_path: Path, test_path: Path | None, dataset: Dataset, settings: Settings) -> Form:
    template, archive = Table.read(template_path, settings), dataset.archive
    dated, date = with_dates(template, settings.date_column and template.find(settings.date_column))
    date_key = date if date in template.columns and template.holds_dates(date) else None
    blanks = [c for c in template.columns if _target_for(c, archive) or simplified(c) in map(simplified, VALUE_NAMES)]
    keys = [column for column in template.columns if column not in blanks]
    if date is not None:
        cells = _described(dated, date, blanks, dataset, settings)
    elif test_path is not None:
        test = Table.read(test_path, settings)
        named = [key for key in keys if test.find(key, key.rsplit("_", 1)[0])]
        keys = (named or keys or template.columns)[:1]
        blanks = [column for column in template.columns if column not in keys]
        cells = _looked_up(template, keys[0], test, dataset, settings)
    else:
        raise UserError(f"{template.name} has no dates, and there is no test.csv to say what its rows mean.")
    parts = []
    for column in blanks:
        target = cells.get("target", archive.targets[0] if len(archive.targets) == 1 else _target_for(column, archive))
        if target is None:
            raise UserError(f"{template.name}: column '{column}' names none of the targets {some(archive.targets)}.")
        parts.append(cells.assign(column=column, target=target))
    if not parts:
        raise UserError(f"{template.name}: no column is named after a target ({some(archive.targets)}).")
    rows = pd.DataFrame({column: np.asarray(template.text(column)) for column in template.columns})
    identities = _identities(template, keys, date_key)
    if identities.has_duplicates:
        template.fail(identities.duplicated(), keys[0], "repeats an earlier row of the template. Keep one.")
    return Form(rows, keys, date_key, identities, pd.concat(parts, ignore_index=True))


def _target_for(column: str, archive: Archive) -> str | None:
    """`prediction_confirmed` stands for `confirmed`."""
    return max((name for name in archive.targets if simplified(name) in simplified(column)), key=len, default=None)


def _described(table: Table, date: str, besides: list[str], dataset: Dataset, settings: Settings) -> pd.DataFrame:
    archive = dataset.archive
    target, weight, level = table.find(*TARGET_NAMES), table.find("weight"), table.find("quantile")
    keys = [column for column in (date, target, level) if column is not None]
    among = [column for column in table.columns if column not in (*keys, *besides)]
    regions = _series_of_rows(table, among, keys, dataset, settings)
    if len(unknown := pd.Index(regions.unique()).difference(archive.regions)):
        raise UserError(f"{table.name}: the training file has no values for {some(unknown)}. Add them, even as zeros.")
    cells = pd.DataFrame({"region": regions, "date": _on_the_grid(table, date, archive)})
    cells["quantile"] = table.numbers(level).round(10) if level else 0.5
    cells["weight"] = table.numbers(weight) if weight else 1.0
    if target:
        cells["target"] = respelt(pd.Series(table.text(target)), pd.Index(archive.targets)).astype(str)
    return cells


def _series_of_rows(table: Table, among: list[str], keys: list[str], dataset: Dataset, settings: Settings) -> pd.Series:
    places, groups = pd.Index(dataset.places.unique()), []
    if dataset.groups is not None:
        known = {part for group in dataset.groups["group"] for part in (group, *group.split("/"))}
        groups = [table.require(name) for name in settings.group_column]
        groups = groups or [column for column in among if table.spellings(column).isin(known).all()]
    columns = [table.require(name) for name in settings.region_column]
    columns = columns or region_columns(table, [column for column in among if column not in groups], [*keys, *groups])
    if not columns and len(places) > 1:
        raise UserError(f"{table.name}: no column names the region. Add one, or choose it with --region-column.")
    ids = region_ids(table, columns) if columns else places.repeat(len(table.cells))
    regions = respelt(pd.Series(ids), places).astype(str)
    if (blank := regions.eq("").to_numpy()).any():
        table.fail(blank, columns[0], "is blank. Give every row its region.")
    return pd.Series(series_ids(regions, region_ids(table, groups))).astype(str) if groups else regions


def _on_the_grid(table: Table, date: str, archive: Archive) -> pd.DatetimeIndex:
    """Each date as the training data would have it: the end of its month, or the next on its weekday."""
    dates = table.dates(date)
    moved = (
        month_ends(dates)
        if archive.step == MONTHLY
        else dates + (archive.rows["date"].max() - dates).days % archive.step * DAY
    )
    if moved.nunique() < dates.nunique():
        raise UserError(f"{table.name} asks for dates that are closer together than those of the training file.")
    return moved


def _looked_up(template: Table, key: str, test: Table, dataset: Dataset, settings: Settings) -> pd.DataFrame:
    """Template rows are ids from `test.csv`, each with a level after an underscore if quantiles are asked for."""
    ids = pd.Series(template.text(key)).astype(str)
    levels = ids.where(ids.str.contains(LEVEL_SUFFIX), "0.5").str.replace("^.*_", "", regex=True).astype(float)
    test_key = test.find(key, key.rsplit("_", 1)[0]) or test.columns[0]
    test_ids = comparable(test.text(test_key))
    if test_ids.has_duplicates:
        test.fail(test_ids.duplicated(), test_key, "repeats an earlier id. Keep one.")
    rows = test_ids.get_indexer(comparable(ids.str.replace(LEVEL_SUFFIX, "", regex=True)))
    if (rows < 0).any():
        template.fail(rows < 0, key, f"is not an id in {test.name}.")
    dated, date = with_dates(test, settings.date_column)
    cells = _described(dated, dated.require(date or "date"), [test_key], dataset, settings).iloc[rows]
    return cells.reset_index(drop=True).assign(quantile=levels.round(10))


class TemplateContest(Contest):
    kind = "template"
    has_one_round = True

    @cached_property
    def scoring(self) -> "TemplateScoring":
        return TemplateScoring(self)

    @cached_property
    def dataset(self) -> Dataset:
        if self.settings.weekly:
            raise UserError(f"{self.name}'s template fixes its dates. Drop --weekly.")
        settings, train = self.settings, training_file(self.folder) or self.folder / "train.csv"
        # Features that are handed out for the dates to forecast are known ahead.
        features = [] if find_table(self.folder, "train") else _files_named(self.folder, FEATURES, PARTS)
        own = [path.resolve() for path in features]
        others = [c for c in settings.covariates if not isinstance(c, str | Path) or Path(c).resolve() not in own]
        settings = settings.model_copy(update={"covariates": [*features, *others], "target": []})
        dataset = load_dataset(train, settings, find_table(self.folder, "regions"), quiet=True)
        given = {column for path in features if says(path.name, "test") for column in Table.read(path).columns}
        return replace(dataset, covariates=dataset.covariates.known_ahead(given & set(dataset.covariates.dated)))

    @cached_property
    def _template(self) -> Path:
        if (template := find_table(self.folder, *TEMPLATE_NAMES)) is None:
            raise UserError(f"{self.folder} has no submission.csv or sample_submission.csv to fill in.")
        return template

    @cached_property
    def form(self) -> Form:
        return read_form(self._template, find_table(self.folder, "test"), self.dataset, self.settings)

    @property
    def is_strict(self) -> bool:
        return self._template.name.lower().startswith(STRICT_FORMAT)

    @property
    def _wants_whole_numbers(self) -> bool:
        return self.is_strict and bool(self.form.rows[self.form.blanks].stack().str.fullmatch(r"\d+").all())

    def own_files(self) -> list[Path]:
        parts = _files_named(self.folder, f"{FEATURES}|{LABELS}", PARTS)
        return [*super().own_files(), *parts]

    @cached_property
    def _origins(self) -> pd.Series:
        """By region: the day after the training data, or after the region's own if it is asked for from there on."""
        archive = self.dataset.archive
        first_asked = self.form.cells.groupby("region")["date"].min()
        own = (archive.rows.groupby("region", observed=True)["date"].max() + DAY).rename(str).reindex(first_asked.index)
        ends_early = (own <= first_asked) & (first_asked < archive.next_origin) & (own > archive.rows["as_of"].max())
        return own.where(ends_early, archive.next_origin)

    def with_origins(self, cells: pd.DataFrame) -> pd.DataFrame:
        origins = self._origins.reindex(cells["region"]).fillna(self.dataset.archive.next_origin)
        return cells.assign(origin=origins.to_numpy())

    def wanted(self, cells: pd.DataFrame) -> pd.DataFrame:
        if not self.settings.target:
            return cells
        if (wanted := cells[cells["target"].isin(self.dataset.targets(self.settings.target))]).empty:
            raise UserError(f"{self.name} does not ask for {some(self.settings.target)}. Drop --target.")
        return wanted

    def rounds(self) -> list[Question]:
        """One, unless the regions' data ends on different dates."""
        levels = self.settings.quantiles if self.scoring.levels == (0.5,) else sorted({*self.scoring.levels, 0.5})
        rounds = []
        for origin, cells in self.with_origins(self.wanted(self.form.cells)).groupby("origin"):
            if (horizon := self._horizon_to(cells["date"].max(), origin)) >= 1:
                targets, regions = (tuple(sorted(cells[key].unique())) for key in ("target", "region"))
                rounds.append(Question(origin, horizon, targets, tuple(levels), regions))
        if not rounds:
            raise UserError(f"{self.name}: the training file already covers every date that the template asks for.")
        return rounds

    def questions(self, day: pd.Timestamp | None = None, live: bool = False) -> list[Question]:
        super().questions(day, live)
        if len(self.wanted(self.form.cells)) < len(self.form.cells):
            raise UserError(f"{self.name}'s template needs every target. Drop --target.")
        return self.rounds()

    def _asked_again(
        self, horizon: int | None, start: pd.Timestamp | None, end: pd.Timestamp | None, count: int | None
    ) -> tuple[Question, list[pd.Timestamp]]:
        """Of several rounds, the earliest is asked again for every region, since all have data before it."""
        first = self.rounds()[0]
        first = replace(first, horizon=horizon or first.horizon, regions=tuple(self._origins.index))
        if start or end:
            return first, rolling_origins(self.dataset, first.horizon, start, end, count)
        return first, latest_origins(self.dataset, first, count or LATEST_SPLITS)

    def _entry_in(self, table: Table) -> pd.DataFrame:
        values, model = self.form.values_in(table), entry_name(Path(table.name))
        return self.with_origins(self.form.cells).assign(model=model, value=values)[COLUMNS].dropna()

    @property
    def format(self) -> Format:
        return _whole_numbers if self._wants_whole_numbers else quantiles_of

    def submission(self, forecasts: pd.DataFrame, asked: Question) -> pd.DataFrame:
        key, cells = ["region", "target", "date", "quantile"], self.with_origins(self.form.cells)
        values = forecasts.set_index(key)["value"].reindex(pd.MultiIndex.from_frame(cells[key])).to_numpy(copy=True)
        # Days that the training file covers are known, and are handed in as they were reported.
        panel = Panel.as_of(self.dataset)
        for target, past in cells[cells["date"] < cells["origin"]].groupby("target", observed=True):
            columns, dates = pd.factorize(past["date"])
            known = panel.reported_by(str(target), dates)
            values[past.index] = np.maximum(known[panel.regions.get_indexer(past["region"]), columns], 0)
        if len(blank := cells.loc[np.isnan(values), key[:3]]):
            raise UserError(
                f"{self.name}: the training file gives no way to forecast {named_tasks(blank)}. "
                "Each region needs a value of each target."
            )
        return self.form.filled(values.round().astype(int) if self._wants_whole_numbers else values)

    def check(self, path: Path) -> list[Fault]:
        rows = read_as_judged(path)
        layout = list(column_faults(rows.columns, list(self.form.rows.columns), ordered=self.is_strict))
        layout = layout or list(self._row_faults(rows))
        return layout or list(self._value_faults(rows))

    def _row_faults(self, rows: pd.DataFrame) -> Iterator[Fault]:
        wanted, found = (
            pd.MultiIndex.from_frame(frame[self.form.keys].astype(str)) for frame in (self.form.rows, rows)
        )
        if len(absent := wanted.difference(found)):
            yield Fault("rows", f"{counted(len(absent), 'row')} missing: {some(' '.join(key) for key in absent)}")
        yield from fault_in(rows[~found.isin(wanted)], "rows", "rows that the template does not have")
        yield from fault_in(rows[found.duplicated()], "repeat", "the same row again")
        if len(found) == len(wanted) and absent.empty:
            yield from fault_in(rows[found != wanted], "order", "rows are not in the template's order")

    def _value_faults(self, rows: pd.DataFrame) -> Iterator[Fault]:
        for column, cells in self.form.cells.groupby("column", sort=False):
            values, cells = strict_numbers(rows[column]), cells.set_axis(rows.index)
            yield from fault_in(rows[values.isna()], "value", f"{column} must be a number")
            if self._wants_whole_numbers:
                is_whole = values.isna() | rows[column].str.fullmatch(r"-?\d+")
                yield from fault_in(rows[~is_whole], "value", f"{column} must be a whole number")
            if self.scoring.metric() in ("rmsle", "male") or self._wants_whole_numbers:
                yield from fault_in(rows[values < 0], "value", f"{column} cannot be negative")
            yield from crossing_faults(cells[["region", "target", "date"]], cells["quantile"], values)


def _whole_numbers(forecast: Forecast) -> pd.DataFrame:
    return forecast.quantiles.round({"value": 0})


class TemplateScoring(Scoring[TemplateContest]):
    def metric(self, target: str | None = None) -> str:
        point_metric = "mae" if self.contest.is_strict else "rmsle"
        return self.contest.settings.metric or (point_metric if self.levels == (0.5,) else "pinball")

    @property
    def levels(self) -> tuple[float, ...]:
        return tuple(sorted(self.contest.form.cells["quantile"].unique().tolist()))

    def truth(self, rounds: list[Question]) -> pd.DataFrame:
        if (path := find_table(self.contest.folder, "truth")) is None:
            raise UserError(f"{self.contest.folder} has no truth.csv to score against. Use `backtest` for an estimate.")
        rows = read_observations([Table.read(path, self.contest.settings)], self.contest.settings, quiet=True)[0].rows
        truth = self.contest.with_origins(
            in_our_spelling(rows.astype({"region": str, "target": str}), self.contest.dataset)
        )
        truth = self.contest.wanted(truth[truth["date"] >= truth["origin"]])
        return self.scored(
            with_horizon(truth.drop(columns="as_of").rename(columns={"value": "truth"}), self.contest.dataset.step)
        )

    def scored(self, cells: pd.DataFrame) -> pd.DataFrame:
        truth = super().scored(cells)
        weights = self.contest.form.cells.groupby(["region", "target"], observed=True)["weight"].mean()
        return truth.assign(weight=weights.reindex(pd.MultiIndex.from_frame(truth[["region", "target"]])).to_numpy())

    def rivals(self, rounds: list[Question]) -> list[pd.DataFrame]:
        return [self.contest.read_entry(path) for path in entry_files(self.contest.folder)]

    def published_scores(self) -> list[float]:
        """They are over all targets, and so are no yardstick for some."""
        path = find_table(self.contest.folder, "private_leaderboard")
        if path is None or len(self.contest.wanted(self.contest.form.cells)) < len(self.contest.form.cells):
            return []
        table = Table.read(path, self.contest.settings)
        return sorted(table.numbers(table.require("score")).tolist())
