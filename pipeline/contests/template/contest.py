"""Asks for what a template wants, from the training data of the contest's origin, fills it in, and scores it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from statistics import median_low

import numpy as np
import pandas as pd

from pipeline.contests.base import NAME_IT, Contest, Day, entry_name, find_table, in_our_spelling
from pipeline.contests.faults import (
    Fault,
    column_faults,
    crossing_faults,
    fault_in,
    named_tasks,
    read_as_judged,
    strict_numbers,
)
from pipeline.contests.template.files import feature_files, read_training, template_file, test_file, training_file
from pipeline.contests.template.form import Form, read_form
from pipeline.contests.template.keys import Keys, keyed_as_asked
from pipeline.data.cadence import DAY, shifted
from pipeline.data.dataset import Dataset, load_dataset
from pipeline.data.headers import says
from pipeline.data.panel import Panel
from pipeline.data.reading.columns import Roles
from pipeline.data.reading.layouts import long_with_roles
from pipeline.data.reading.observations import read_observations
from pipeline.data.reading.table import Table
from pipeline.evaluation.backtest import latest_origins, rolling_origins
from pipeline.forecasting.question import Format, Question, quantiles_of
from pipeline.forecasting.tables import observed
from pipeline.messages import UserError, counted, log, some
from pipeline.settings import Settings

LATEST_SPLITS = 3
KEY = ["region", "target", "date"]
COPIED_SHARE, MORE_THAN_LUCK = 0.8, 10
"""An entry has seen a day if it is exactly right in that share of the cells that changed, and in that many in all."""


class TemplateContest(Contest):
    has_one_round = True

    @cached_property
    def _training(self) -> dict[Path, Table]:
        return read_training(self.folder, self._template, self.settings)

    @cached_property
    def _template(self) -> Table:
        if (template := template_file(self.folder)) is None:
            raise UserError(f"{self.folder} has no sample_submission.csv to fill in. {NAME_IT}")
        return Table.read(template, self.settings)

    @cached_property
    def _test(self) -> Table | None:
        return Table.read(test, self.settings) if (test := test_file(self.folder)) else None

    @cached_property
    def _layout(self) -> tuple[Table, Roles, Settings]:
        """The training file's rows, what its columns hold, and the settings that read it so."""
        named = self.settings.model_copy(update={"target": [*self._template.columns, *self.settings.target]})
        rows, inferred = long_with_roles(next(iter(self._training.values())), named)
        forms = list(filter(None, [self._template, self._test]))
        if named.region_column or (roles := keyed_as_asked(rows, inferred, forms)) is inferred:
            return rows, inferred, named
        return rows, roles, named.model_copy(update={"region_column": roles.regions, "group_column": [*roles.groups]})

    @cached_property
    def download(self) -> Dataset:
        """All the training rows, which may run on past the contest's origin."""
        if self.settings.weekly:
            raise UserError(f"{self.name}'s template fixes its dates. Drop --weekly.")
        features, settings = feature_files(self.folder), self._layout[2]
        own = [path.resolve() for path in features]
        others = [c for c in settings.covariates if not isinstance(c, str | Path) or Path(c).resolve() not in own]
        settings = settings.model_copy(update={"covariates": [*features, *others]})
        dataset = load_dataset(list(self._training.values()), settings, find_table(self.folder, "regions"), quiet=True)
        # Features that are handed out for the dates to forecast are known ahead.
        given = {column for path in features if says(path.name, "test") for column in Table.read(path).columns}
        covariates = dataset.covariates.known_ahead(given & set(dataset.covariates.dated))
        return replace(dataset, covariates=covariates, files=(*self._training, *dataset.files))

    @cached_property
    def dataset(self) -> Dataset:
        archive = self.download.archive
        if self.settings.round is None:
            return self.download
        if (day := pd.Timestamp(self.settings.round)) > (last := self.form.cells["date"].max()):
            raise UserError(f"--round: {self.name}'s template ends before that, on {last.date()}. Check the date.")
        if day > shifted(archive.next_origin, 1, archive.step):
            log.warning("--round: the training data ends on %s, so forecasts start there.", archive.dates[-1].date())
        if day >= archive.next_origin:
            return self.download
        if (known := self.download.known_on(day)).archive.rows.empty:
            raise UserError(f"--round: {self.name}'s training data starts after that, on {archive.dates[0].date()}.")
        return known

    @cached_property
    def form(self) -> Form:
        archive, (rows, roles, _) = self.download.archive, self._layout
        return read_form(self._template, self._test, Keys(rows, roles, archive.regions), archive, self.settings)

    @property
    def is_strict(self) -> bool:
        """DrivenData's `submission_format.csv` wants its columns in order, and whole numbers where it has them."""
        return says(Path(self._template.name).name, "format")

    @property
    def _wants_whole_numbers(self) -> bool:
        return self.is_strict and bool(self.form.rows[self.form.blanks].stack().str.fullmatch(r"\d+").all())

    def own_files(self) -> list[Path]:
        files = [find(self.folder) for find in (template_file, test_file, training_file)]
        with suppress(UserError):
            files += self._training
        return [*super().own_files(), *filter(None, files), *feature_files(self.folder)]

    # Asking

    @cached_property
    def origins(self) -> pd.Series:
        """By region: the day after the training data, or after the region's own if it is asked for from there on."""
        archive = self.dataset.archive
        first_asked = self.form.cells.groupby("region")["date"].min()
        last = archive.rows.groupby("region", observed=True)["date"].max().rename(str).reindex(first_asked.index)
        own = last + (archive.days_to_end + 1) * DAY
        ends_early = (own <= first_asked) & (first_asked < archive.next_origin) & (own > archive.rows["as_of"].max())
        return own.where(ends_early, archive.next_origin)

    @cached_property
    def _new_series(self) -> pd.Index:
        return self.origins.index.difference(self.dataset.archive.regions)

    def with_origins(self, cells: pd.DataFrame) -> pd.DataFrame:
        origins = self.origins.reindex(cells["region"]).fillna(self.dataset.archive.next_origin)
        return cells.assign(origin=origins.to_numpy())

    @property
    def _is_narrowed(self) -> bool:
        """Whether --target leaves out some of the template."""
        return len(self._of_named_targets(self.form.cells)) < len(self.form.cells)

    def rounds(self) -> list[Question]:
        """One, unless the regions' data ends on different dates."""
        is_point = self.levels == (0.5,)
        asked, rounds = self.with_origins(self._of_named_targets(self.form.cells)), []
        ahead = asked[~asked["region"].isin(self._new_series)].groupby("origin")
        for origin, cells in (group for group in ahead if group[1]["date"].max() >= group[0]):
            question = self._question(origin, cells, self.settings.quantiles if is_point else {*self.levels, 0.5})
            rounds.append(question.scored_by(self.metric()) if is_point else question)
        if not rounds:
            first, last = (day.date() for day in asked["date"].agg(["min", "max"]))
            raise UserError(
                f"{self.name}: the training file covers every date that the template asks for, {first} to {last}. "
                "Go back to the contest's origin with --round, or state it in contest.toml."
            )
        return rounds

    def questions(self, day: Day = None, live: bool = False) -> list[Question]:
        super().questions(None, live)
        if self._is_narrowed:
            raise UserError(f"{self.name}'s template needs every target. Drop --target.")
        return self.rounds()

    def _typical_round(self) -> Question:
        """Of several rounds, the earliest is asked again for every region, since all have data before it."""
        return replace(self.rounds()[0], regions=tuple(self.origins.index.difference(self._new_series)))

    def _backtest_origins(self, typical: Question, start: Day, end: Day, count: int | None) -> list[pd.Timestamp]:
        if start or end:
            return rolling_origins(self.dataset, typical.horizon, start, end, count)
        return latest_origins(self.dataset, typical, count or LATEST_SPLITS)

    def _entry_in(self, table: Table) -> pd.DataFrame:
        cells = self.with_origins(self.form.cells[[*KEY, "quantile"]])
        return cells.assign(model=entry_name(table.name), value=self.form.values_in(table)).dropna()

    # Formatting

    @cached_property
    def format(self) -> Format:
        if len(self._new_series):
            rule = "A running total is handed in as 0, and any other as the middle of the other series"
            log.warning("%s: the training file has no values for %s. %s.", self.name, some(self._new_series), rule)
            if len(unasked := self.dataset.archive.regions.difference(self.origins.index)):
                log.warning("The template lacks %s. If that is the same series, spell the two alike.", some(unasked))
        elif not self._wants_whole_numbers:
            return quantiles_of
        totals = {target for target in self.dataset.targets() if self.dataset.spec(target).cumulative}
        return partial(_entry, new=self.origins[self._new_series], totals=totals, whole=self._wants_whole_numbers)

    def submission(self, forecasts: pd.DataFrame, asked: Question) -> pd.DataFrame:
        key, cells = ["region", "target", "date", "quantile"], self.with_origins(self.form.cells)
        points = forecasts.set_index(key)["point" if "point" in forecasts else "value"]
        values = points.reindex(pd.MultiIndex.from_frame(cells[key])).to_numpy(copy=True)
        known, panel = cells[cells["date"] < cells["origin"]], Panel.as_of(self.dataset)
        for target, past in known.groupby("target", observed=True):
            (columns, dates), rows = pd.factorize(past["date"]), panel.regions.get_indexer(past["region"])
            reported = np.where(rows < 0, 0, np.nan_to_num(panel.reported_by(str(target), dates)[rows, columns]))
            values[past.index] = np.maximum(reported, self.dataset.spec(str(target)).lower)
        if len(known) and self.settings.round is None:
            told = "%s: the template's dates up to %s are in the training file, and are handed in as reported."
            log.info(f"{told} If some of them are scored, go back with --round.", self.name, known["date"].max().date())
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
        if rows[self.form.keys].reset_index(drop=True).equals(self.form.rows[self.form.keys]):
            return
        wanted, found = (pd.MultiIndex.from_frame(frame[self.form.keys]) for frame in (self.form.rows, rows))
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
            if self.metric() in ("rmsle", "male") or self._wants_whole_numbers:
                yield from fault_in(rows[values < 0], "value", f"{column} cannot be negative")
            yield from crossing_faults(cells[["region", "target", "date"]], cells["quantile"], values)

    # Scoring

    def metric(self, target: str | None = None) -> str:
        point_metric = "mae" if self.is_strict else "rmsle"
        return self.settings.metric or (point_metric if self.levels == (0.5,) else "pinball")

    @cached_property
    def levels(self) -> tuple[float, ...]:
        return tuple(sorted(self.form.cells["quantile"].unique().tolist()))

    @cached_property
    def _downloaded(self) -> pd.DataFrame:
        return observed(Panel.as_of(self.download), self.form.cells["target"].unique())

    @cached_property
    def _stated_truth(self) -> pd.DataFrame | None:
        """`truth.csv`, laid out like the training file or like the template."""
        if (path := find_table(self.folder, "truth")) is None:
            return None
        table = Table.read(path, self.settings)
        if self.levels == (0.5,) and all(map(table.find, self.form.rows.columns)) and not self.form.date_key:
            return self.form.cells[KEY].assign(value=self.form.values_in(table)).dropna()
        rows = read_observations([table], self._layout[2], quiet=True)[0].rows
        return in_our_spelling(rows.astype({"region": str, "target": str}), self.download)[[*KEY, "value"]]

    @cached_property
    def _outcomes(self) -> pd.DataFrame:
        """Of the template's cells. Without `truth.csv`, the training rows after the round are the truth."""
        known = self._downloaded if self._stated_truth is None else self._stated_truth
        return self.with_origins(known.merge(self.form.cells[KEY].drop_duplicates()))

    @property
    def has_truth(self) -> bool:  # type: ignore[override]
        return self._stated_truth is not None or self.dataset is not self.download

    def outcomes(self, rounds: list[Question]) -> pd.DataFrame:
        if not self.has_truth:
            raise UserError(
                f"{self.folder} has no truth.csv to score against. Use `backtest` for an estimate or, if "
                "the training file runs on into the scored days, give the contest's origin with --round."
            )
        cells = self._of_named_targets(self._outcomes)
        return cells[(cells["date"] >= cells["origin"]) & (cells["date"] >= self._first_scored_day)]

    def scored(self, cells: pd.DataFrame) -> pd.DataFrame:
        weights = self.form.cells.groupby(KEY[:2], observed=True)["weight"].mean()
        return super().scored(cells).drop(columns="weight", errors="ignore").join(weights, on=KEY[:2])

    def published_scores(self) -> list[float]:
        """They are over all targets, and so are no yardstick for some."""
        if (path := find_table(self.folder, "private_leaderboard")) is None or self._is_narrowed:
            return []
        table = Table.read(path, self.settings)
        return sorted(table.numbers(table.require("score")).tolist())

    @cached_property
    def _first_scored_day(self) -> pd.Timestamp:
        """As `contest.toml` states it, or else as the truth, the teams' entries or `--round` show it."""
        if self.rules.round:
            return pd.Timestamp(self.rules.round)
        first_asked = self.form.cells["date"].min()
        first = first_asked if self._stated_truth is None else self._outcomes["date"].min()
        if self.entries:
            return max(first, median_low(self._first_unseen(entry, first_asked) for entry in self.entries))
        is_unknown = first == first_asked and (self.settings.round or not self.published_scores())
        return self.origins.min() if is_unknown else first

    def _first_unseen(self, entry: pd.DataFrame, since: pd.Timestamp, least: int = 1) -> pd.Timestamp:
        """The first day, from `since` on, whose true values the entry does not hold."""
        cells = entry.loc[(entry["quantile"] == 0.5) & (entry["date"] >= since), [*KEY, "value"]]
        cells = cells.astype({"region": str, "target": str}).merge(self._changes, on=KEY)
        right = pd.Series(np.isclose(cells["value_x"], cells["value_y"], rtol=1e-7)).groupby(cells["date"])
        copied = right.sum()[(right.mean() > COPIED_SHARE).cummin()]
        return copied.index[-1] + DAY if copied.sum() >= least else since

    @cached_property
    def _changes(self) -> pd.DataFrame:
        """The cells that no one could get right by repeating the one before."""
        known = pd.concat([self._downloaded, self._stated_truth]).drop_duplicates(KEY, keep="last").sort_values("date")
        return known[known.groupby(KEY[:2])["value"].diff().fillna(0).ne(0).to_numpy()]

    def why_unplaced(self, entry: pd.DataFrame) -> str:
        if not self.entries and not self.published_scores():
            return ""
        first, last = self._first_scored_day, self.form.cells["date"].max()
        outcomes = self._outcomes[self._outcomes["date"] >= first]
        if (outcomes["date"] < outcomes["origin"]).any():
            return f"no place: the training file has scored days, from {first.date()} on. Go back with --round"
        if self._first_unseen(entry, first, MORE_THAN_LUCK) > first:
            return f"no place: it has the true values of scored days, from {first.date()} on"
        if self._stated_truth is None and self.published_scores() and outcomes["date"].max() < last:
            return f"no place: the teams were scored to {last.date()}, and the training file ends before that"
        return ""


def _entry(
    rows: pd.DataFrame, asked: Question, _: object, new: pd.Series, totals: set[str], whole: bool
) -> pd.DataFrame:
    """The quantiles, with those of the `new` series whose origin this is. Each could be like any of the others."""
    parts = []
    numbers = rows.columns.intersection(["value", "point"])
    names = pd.DataFrame({"region": new.index[new == asked.origin].difference(rows["region"].unique())})
    for (target, level), cells in rows.groupby(["target", "quantile"], observed=True) if len(names) else ():
        typical = cells.groupby(["model", "origin", "date"], observed=True)[numbers].quantile(level)
        typical *= target not in totals
        parts.append(typical.reset_index().assign(target=target, quantile=level).merge(names, how="cross"))
    rows = pd.concat([rows, *parts], ignore_index=True)
    return rows.round(dict.fromkeys(numbers, 0)) if whole else rows
