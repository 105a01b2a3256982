"""Settles what the rows that an origin can see mean, and what the user must be asked."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from pipeline.data.archive import Archive
from pipeline.data.cadence import DAILY, PERIOD
from pipeline.data.kinds import could_be_level_or_new, infer_spec, is_unmarked_total, mixes_kinds
from pipeline.data.missing import WITHHELD, Mask, between_batches, decoded, leaves_out_zeros, may_be_zero, zero_rows
from pipeline.data.spec import TargetSpec
from pipeline.messages import counted, some
from pipeline.settings.reading import Kind, option


@dataclass
class Meaning:
    archive: Archive
    kinds: Mapping[str, Kind] = field(default_factory=dict)
    """Those that were declared."""
    specs: dict[str, TargetSpec] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    questions: dict[str, str] = field(default_factory=dict)
    """By target: what its rows leave open, and the options that would settle it."""

    def settle(self, origin: pd.Timestamp, absent: str | None) -> "Meaning":
        self._decode()
        if self.archive.rows.empty:
            return self
        self.specs = {target: self._spec(target) for target in self.archive.targets}
        if any(is_unmarked_total(target, spec) for target, spec in self.specs.items()):
            self.specs |= {target: self._spec(target, True) for target, spec in self.specs.items() if not spec.is_sure}
        if absent != "missing" or self.archive.tallied:
            self._fill(origin, absent)
        return self

    def question_kinds(self, weekly: bool, groups: pd.Series | None) -> "Meaning":
        """`groups` has each series' group, by its id."""
        for target, spec in self.specs.items():
            if question := self._question(target, spec, weekly and self.archive.step == DAILY, groups):
                self.questions.setdefault(target, question)
        return self

    def _spec(self, target: str, beside_total: bool = False) -> TargetSpec:
        archive = self.archive
        if target in archive.tallied:
            return TargetSpec(evidence="rows of cases were counted")
        name = f"{target} %" if target in archive.in_percent else target
        values, declared = archive.whole_grid(target), self.kinds.get(target)
        return infer_spec(name, values, archive.dates, archive.step, declared, beside_total)

    def _decode(self) -> None:
        rows = self.archive.rows
        written = rows["value"].to_numpy()
        if not (marked := (written < 0) | (written == WITHHELD)).any():
            return
        values = written.copy()
        for target in rows["target"][marked].unique():
            own = (rows["target"] == target).to_numpy()
            values[own] = decoded(written[own])
            for mark, at in zip(*np.unique(np.where(own & (values != written), written, 0), True), strict=True):
                if mark < 0:
                    self.notices.append(f"'{target}': read {mark:g} as missing.")
                elif mark and np.isfinite(values[at]):
                    self.notices.append(f"'{target}': read each withheld count, such as '*', as {values[at]:g}.")
                elif mark:
                    self.questions[target] = (
                        f"'{target}' is withheld, as with '*', in {rows['region'].iloc[at]} on "
                        f"{rows['date'].iloc[at].date()}, and no small count shows the threshold. "
                        "Write it as a range such as <5, or leave it blank."
                    )
        if np.array_equal(values, written):
            return
        blanks = pd.concat([self.archive.blanks, rows[np.isnan(values)]])
        self.archive = replace(self.archive, rows=rows.assign(value=values), blanks=blanks)
        self.archive = self.archive.where(self.archive.rows["value"].notna())

    def _fill(self, origin: pd.Timestamp, absent: str | None) -> None:
        """Targets that have rows for the same cells came from one table, and are judged together."""
        archive, tables = self.archive, dict[bytes, list[str]]()
        written = {target: archive.written(target) for target in archive.targets}
        for target in archive.targets:
            tables.setdefault(np.packbits(written[target]).tobytes(), []).append(target)
        for targets in tables.values():
            has_row = written[targets[0]]
            if archive.tallied.issuperset(targets) or absent == "zero":
                self._add_zeros(archive, targets, np.ones_like(has_row), origin)
            elif not absent and not has_row[has_row.any(axis=1)].all():
                self._infer_zeros(archive, targets, has_row, origin)

    def _infer_zeros(self, archive: Archive, targets: list[str], has_row: Mask, origin: pd.Timestamp) -> None:
        counts = [target for target in targets if self.specs[target].is_count and not self.specs[target].cumulative]
        if not counts:
            return
        largest = np.fmax.reduce([np.abs(archive.whole_grid(target)) for target in counts])
        own, period = has_row.any(axis=1), PERIOD[archive.step]
        omits_zeros = leaves_out_zeros(largest[own], has_row[own], archive.dates, archive.step)
        flows = [target for target in counts if self.specs[target].adds_over_time]
        if omits_zeros:
            cells, reason = may_be_zero(largest), "leaves out zeros"
            self._add_zeros(archive, targets, cells, origin)
        elif flows and archive.step == DAILY and (cells := between_batches(largest, has_row)).any():
            reason = f"is reported on fixed weekdays in {some(archive.regions[cells.any(axis=1)], 3)}"
            self._add_zeros(archive, flows, cells, archive.dates[-1])
        else:
            if omits_zeros is None:
                self.questions |= dict.fromkeys(
                    targets,
                    f"'{counts[0]}': {1 - has_row[own].mean():.0%} of {period}s have no row, and zeros are not "
                    "written. Give --absent zero if they had no cases, or --absent missing if they are unknown.",
                )
            return
        rows = counted(int((cells & ~has_row)[own].sum()), "absent row")
        self.notices.append(
            f"'{counts[0]}' {reason}, so read {rows} as {period}s without cases. --absent missing says otherwise."
        )

    def _add_zeros(self, archive: Archive, targets: list[str], cells: Mask, origin: pd.Timestamp) -> None:
        for target in targets:
            is_blank = archive.written(target) & np.isnan(archive.whole_grid(target))
            zeros = zero_rows(archive, target, cells & ~is_blank, origin, self.specs[target].cumulative)
            rows = pd.concat([self.archive.rows, zeros]).sort_values("as_of", kind="stable", ignore_index=True)
            self.archive = replace(archive, rows=rows)
            if not self.specs[target].cumulative:
                self.specs[target] = self._spec(target)

    def _question(self, target: str, spec: TargetSpec, to_weeks: bool, groups: pd.Series | None) -> str | None:
        def choices(*kinds: str) -> str:
            prefix = "" if len(self.specs) == 1 else f"{target}="
            return " or ".join(option("kind", prefix + kind) for kind in kinds)

        is_inferred = target not in self.kinds and target not in self.archive.tallied
        if not spec.is_sure:
            return (
                f"'{target}' could be running totals, or new counts or levels that keep rising. "
                f"Give {choices('total', 'new', 'level')}."
            )
        if to_weeks and is_inferred and could_be_level_or_new(target, spec):
            return (
                f"'{target}' could be new each day, and so summed over a week, or a level such as people in "
                f"hospital, and so averaged. Give {choices('new', 'level')}."
            )
        if to_weeks and spec.adds_over_time:
            values = self.archive.whole_grid(target)
            if values.shape[1] >= 14 and np.isnan(spec.by_week(values)).all():
                return (
                    f"No week of '{target}' has all seven days. Give --absent zero if the other days had no cases, "
                    f"or {choices('level', 'rate')} to average the days that it has."
                )
        if is_inferred and groups is not None:
            values, of_group = self.archive.whole_grid(target), groups.reindex(self.archive.regions)
            if mixed := mixes_kinds({str(g): values[at] for g, at in of_group.groupby(of_group).indices.items()}):
                return (
                    f"'{target}' holds running totals for '{mixed[0]}' but not for '{mixed[1]}'. "
                    "Name the column that tells them apart with --target-column, or give --kind."
                )
        return None
