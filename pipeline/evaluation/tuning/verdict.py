"""Keeps the last splits out of a search, and lets them decide whether its result is used."""

from dataclasses import dataclass

import pandas as pd

from pipeline.data.panel import Panel
from pipeline.evaluation.tuning.objective import Split
from pipeline.messages import UserError, counted

FEWEST_SEARCHED = 2


def divided(splits: list[Split], searched: int | None, held_out: int) -> tuple[list[Split], list[Split]]:
    """Splits to search on and splits to judge by. The search sees only what the first held-out origin saw.

    A short history holds out fewer than asked: at most half.
    """
    held_out = min(held_out, len(splits) // 2, len(splits) - FEWEST_SEARCHED)
    if held_out > 0:
        seen = Panel.as_of(splits[0].dataset, splits[-held_out].asked.origin)
        whole = [split for split in splits if split.truth["date"].max() < seen.origin]
        # A horizon that is long for the history leaves few whole splits, and the rest are then scored in part.
        earlier = whole if len(whole) >= FEWEST_SEARCHED else splits[:-held_out]
        usable = [then for split in earlier if len((then := split.as_scored_by(seen)).truth)]
        if len(usable) >= FEWEST_SEARCHED:
            return usable[-searched if searched else 0 :], splits[-held_out:]
    raise UserError(
        f"Tuning needs {FEWEST_SEARCHED + 1} weekly splits or more, and the data gives {len(splits)}. "
        "Widen --from and --to, or lower --horizon."
    )


@dataclass(frozen=True)
class Verdict:
    """Reads a table of held-out losses: `tuned`, `untuned` and `default` by splits."""

    scores: pd.DataFrame
    learner: str

    def beats(self, one: str, other: str) -> bool:
        """On every split: a win on average can be one lucky week."""
        return bool((self.scores.loc[one] < self.scores.loc[other]).all())

    @property
    def chosen(self) -> str:
        holder = "untuned" if self.beats("untuned", "default") else "default"
        gained = self.scores.loc["tuned"].mean() < self.scores.loc["untuned"].mean()
        return "tuned" if gained and self.beats("tuned", holder) else holder

    @property
    def keeps_tuned_table(self) -> bool:
        """Even beside the default model, `[booster]` serves anyone who asks for the learner by name."""
        return self.chosen == "tuned" or self.beats("tuned", "untuned")

    def __str__(self) -> str:
        against = (
            f"On the held-out splits, tuned {self.learner} was {self._against('default', 'the default')}, "
            f"and {self._against('untuned', f'untuned {self.learner}')}."
        )
        if self.chosen == "tuned":
            return f"Tuning helped. {against} The config uses it."
        if self.chosen == "untuned":
            return f"Tuning did not help. {against} The config uses untuned {self.learner}, which beat the default."
        if self.scores.loc["tuned"].mean() < self.scores.loc["default"].mean():
            against += " That may be luck: only a win on every split counts."
        spare = f" Its [booster] table is the tuned one, for --model {self.learner}." if self.keeps_tuned_table else ""
        return f"Tuning did not help. {against} The config keeps the default.{spare}"

    def _against(self, other: str, name: str) -> str:
        ours, theirs = self.scores.loc["tuned"], self.scores.loc[other]
        if ours.mean() == theirs.mean():
            return f"level with {name}"
        gap = f"{abs(ours.mean() / theirs.mean() - 1):.1%} " if theirs.mean() else ""
        gap = "slightly " if gap == "0.0% " else gap
        record = f"winning {(ours < theirs).sum()} of {counted(len(ours), 'split')}"
        return f"{gap}{'better' if ours.mean() < theirs.mean() else 'worse'} than {name} ({record})"
