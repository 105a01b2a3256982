"""Settles what the rows that an origin can see mean, and what the user must be asked."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from features.windows import steps_since
from pipeline.data.archive import Archive
from pipeline.data.cadence import DAILY, PERIOD, WEEK_ENDS
from pipeline.data.headers import CUMULATIVE, says
from pipeline.data.kinds import infer_spec, mixes_kinds
from pipeline.data.missing import Mask, between_batches, decoded, leaves_out_zeros, may_be_zero, zero_rows
from pipeline.data.spec import TargetSpec
from pipeline.messages import Answer, OpenQuestion, counted, either, some
from pipeline.settings.reading import DeclaredKind

KINDS = {
    "total": "running totals",
    "new": "new counts",
    "level": "a level, such as beds in use",
    "rolling": "sums or means over the last days",
    "rate": "a rate",
    "share": "a percentage",
}
LONGEST_WITHOUT_A_WEEK = 21
"""A series whose days have made no whole week for so long is one that weekly sums would empty."""


@dataclass
class Meaning:
    archive: Archive
    kinds: Mapping[str, DeclaredKind] = field(default_factory=dict)
    absent: str | None = None
    """These two as they were declared."""
    specs: dict[str, TargetSpec] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    questions: dict[str, tuple[set[str], OpenQuestion]] = field(default_factory=dict)
    """What the rows leave open and this run depends on, each with the targets that it concerns."""

    def settle(self, origin: pd.Timestamp) -> "Meaning":
        self._decode()
        if self.archive.rows.empty:
            return self
        self.specs = {target: self._spec(target) for target in self.archive.targets}
        totals = [name for name, spec in self.specs.items() if spec.cumulative and spec.evidence]
        if not all(says(name, CUMULATIVE, r"total\w*") for name in totals):
            self.specs |= {name: self._spec(name, beside_total=True) for name in self.specs if name not in totals}
        if self.absent != "missing" or self.archive.tallied:
            self._fill(origin)
        return self

    def for_run(
        self, week_end: int | None, adds_regions: bool, groups: pd.Series | None, bounded: Container[str]
    ) -> "Meaning":
        """With the questions of a run that makes weeks ending on that weekday, or adds regions up.

        `groups` has each series' group, by its id. A contest's own files have settled the targets that are `bounded`.
        """
        week_end = week_end if self.archive.step == DAILY else None
        for target, spec in self.specs.items():
            in_weeks = {kind if kind in ("new", "rolling") else "mean" for kind in spec.could_be}
            in_sums = {kind in ("rate", "share") for kind in spec.could_be}
            if "total" in spec.could_be or (week_end and len(in_weeks) > 1) or (adds_regions and len(in_sums) > 1):
                self.questions[target] = {target}, self.kind_question(target)
            elif week_end and not (spec.is_averaged or spec.is_rolling):
                self._leave_no_series_empty(target, week_end)
            if target not in bounded:
                self._ask_about_conflicts(target, groups)
        needs_whole_weeks = week_end and any(spec.adds_over_time or spec.cumulative for spec in self.specs.values())
        if week_end and needs_whole_weeks and (days := ((last := self.archive.dates[-1]).day_of_week - week_end) % 7):
            whole = " With --week-system iso it ends one." * (last.day_of_week == WEEK_ENDS["iso"])
            self.notices.append(f"Left out {counted(days, 'day')} of a part week, up to {last.date()}.{whole}")
        return self

    def open_questions(self, targets: Sequence[str]) -> list[OpenQuestion]:
        return [question for concerned, question in self.questions.values() if concerned.intersection(targets)]

    def kind_question(self, target: str) -> OpenQuestion:
        spec = self.specs[target]
        text = f"'{target}' could be {'; or '.join(KINDS[kind] for kind in spec.could_be)}: {spec.evidence}."
        return OpenQuestion(text, self._kind_answers(target, spec.could_be))

    def _kind_answers(self, target: str, kinds: Iterable[str]) -> list[Answer]:
        return either("kind", [kind if len(self.specs) == 1 else f"{target}={kind}" for kind in kinds])

    def _ask(self, targets: Iterable[str], text: str, answers: Sequence[Answer]) -> None:
        self.questions[text] = set(targets), OpenQuestion(text, answers)

    def _spec(self, target: str, beside_total: bool = False) -> TargetSpec:
        archive = self.archive
        if target in archive.tallied:
            return TargetSpec(evidence="rows of cases were counted")
        name = f"{target} {archive.headings.get(target, '')}".strip()
        values, declared = archive.grid(target), self.kinds.get(target)
        return infer_spec(name, values, archive.dates, archive.step, declared, beside_total)

    def _decode(self) -> None:
        if (rows := self.archive.rows)["value"].ge(0).all():
            return
        is_code = rows.groupby("target")["value"].transform(lambda own: decoded(own.to_numpy())).isna()
        for row in rows[is_code].drop_duplicates(["target", "value"]).itertuples():
            self.notices.append(f"'{row.target}': read {row.value:g} as missing.")
        self.archive = replace(self.archive, blanks=pd.concat([self.archive.blanks, rows[is_code]])).where(~is_code)

    def _fill(self, origin: pd.Timestamp) -> None:
        """Targets that have rows for the same cells came from one table, and are judged together."""
        archive, tables = self.archive, dict[bytes, list[str]]()
        written = {target: np.isfinite(archive.grid(target)) | archive.blank(target) for target in archive.targets}
        for target in archive.targets:
            tables.setdefault(np.packbits(written[target]).tobytes(), []).append(target)
        for targets in tables.values():
            has_row = written[targets[0]]
            if archive.tallied.issuperset(targets) or self.absent == "zero":
                self._add_zeros(archive, targets, np.ones_like(has_row), origin)
            elif not self.absent and not has_row[has_row.any(axis=1)].all():
                self._infer_zeros(archive, targets, has_row, origin)

    def _infer_zeros(self, archive: Archive, targets: list[str], has_row: Mask, origin: pd.Timestamp) -> None:
        """Only new counts can show that a gap is a zero, and a level's gap is never one."""
        counts = [target for target in targets if self.specs[target].is_count and self.specs[target].adds_over_time]
        if not (flows := [target for target in counts if "total" not in self.specs[target].could_be]):
            return
        largest = np.fmax.reduce([np.abs(archive.grid(target)) for target in flows])
        own, period = has_row.any(axis=1), PERIOD[archive.step]
        omits_zeros = leaves_out_zeros(largest[own], has_row[own], archive.dates, archive.step)
        if omits_zeros:
            cells, reason, until = may_be_zero(largest), "leaves out zeros", origin
            filled = [target for target in targets if self.specs[target].kind != "level"]
        else:
            cells, filled, until = between_batches(largest, has_row) & (archive.step == DAILY), flows, archive.dates[-1]
            reason = f"is reported on fixed weekdays in {some(archive.regions[cells.any(axis=1)], 3)}"
        if omits_zeros is False and not cells.any():
            return
        if not (omits_zeros or cells.any()) or all(self.specs[target].could_be for target in flows):
            text = f"'{flows[0]}': {1 - has_row[own].mean():.0%} of {period}s have no row, and zeros are not written."
            self._ask(targets, f"{text} Had they no cases, or are they unknown?", either("absent", ["zero", "missing"]))
            return
        self._add_zeros(archive, filled, cells, until)
        rows = counted(int((cells & ~has_row)[own].sum()), "absent row")
        self.notices.append(
            f"'{flows[0]}' {reason}, so read {rows} as {period}s without cases. --absent missing says otherwise."
        )

    def _add_zeros(self, archive: Archive, targets: list[str], cells: Mask, origin: pd.Timestamp) -> None:
        for target in targets:
            is_blank = archive.blank(target) & np.isnan(archive.grid(target))
            zeros = zero_rows(archive, target, cells & ~is_blank, origin, self.specs[target].cumulative)
            rows = pd.concat([self.archive.rows, zeros]).sort_values("as_of", kind="stable", ignore_index=True)
            self.archive = replace(archive, rows=rows)
            # Zeros would hide that the values only rise.
            if "total" not in (self.specs[target].kind, *self.specs[target].could_be):
                self.specs[target] = self._spec(target)

    def _leave_no_series_empty(self, target: str, week_end: int) -> None:
        """A series whose latest days make no week would be forecast from an old one, or from none."""
        archive, spec = self.archive, self.specs[target]
        values = archive.grid(target)
        seen = np.isfinite(values)
        since_week = steps_since(np.isfinite(spec.by_week(values)) & (archive.dates.day_of_week == week_end))[:, -1]
        since_start = seen.shape[1] - seen.argmax(axis=1)
        emptied = np.fmin(since_week, since_start + 7) - steps_since(seen)[:, -1] >= LONGEST_WITHOUT_A_WEEK
        if not emptied.any():
            return
        text = f"'{target}' lacks days in every recent week in {some(archive.regions[emptied], 3)}"
        others_remain = (seen.any(axis=1) & ~emptied).any()
        if self.absent == "missing" and others_remain:
            self.notices.append(f"{text}, so it has no weekly forecast there.")
            is_lost = (archive.rows["target"] == target) & archive.rows["region"].isin(archive.regions[emptied])
            self.archive = archive.where(~is_lost)
            return
        can_fill = not (archive.blank(target) & ~seen)[emptied].any()
        answers = either("absent", ["zero"] * int(can_fill) + ["missing"] * int(others_remain))
        answers += self._kind_answers(target, [] if spec.cumulative else ["rolling", "level"])
        fix = "Drop --weekly" + ", or say what those days or these numbers are" * bool(answers)
        self._ask([target], f"{text}. {fix}.", answers)

    def _ask_about_conflicts(self, target: str, groups: pd.Series | None) -> None:
        if self.kinds.get(target) == "share" and self.specs[target].upper == np.inf and not self.specs[target].signed:
            self._ask(
                [target], f"'{target}' is often over 100, so it is no share.", self._kind_answers(target, ["rate"])
            )
        if groups is not None and target not in (*self.kinds, *self.archive.tallied):
            values, of_group = self.archive.grid(target), groups.reindex(self.archive.regions)
            if mixed := mixes_kinds({str(g): values[at] for g, at in of_group.groupby(of_group).indices.items()}):
                text = f"'{target}' holds running totals for '{mixed[0]}' but not for '{mixed[1]}'."
                by_column = either("target_column", self.archive.group_columns if len(self.specs) == 1 else [])
                self._ask([target], text, by_column or self._kind_answers(target, ["total", "new", "level"]))
