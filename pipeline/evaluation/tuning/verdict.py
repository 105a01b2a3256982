"""Keeps the last splits out of a search, and lets them decide whether its result is used."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pipeline.data.cadence import WEEKLY
from pipeline.data.dataset import Dataset
from pipeline.evaluation.comparison import margin
from pipeline.evaluation.splits import Split, as_known_to
from pipeline.messages import UserError, counted

FEWEST_SEARCHED = 2
SPLITS_OF_ONE_SERIES, USUAL_SEARCHED = 96, (6, 48)
"""A split of many series costs more and is less noisy, so the first is divided by the root of their number."""
ONE_ROUND_SEARCHED = 4
"""A template is forecast once, from a short history: only its last few weeks resemble that day."""
WEEKS_APART = 4
"""Weekly splits are spread out, so that they cover whole seasons."""
SURE_OF_SETTINGS, SURE_OF_MODEL = 0.75, 0.9
"""The confidence that it takes to change a model's settings, and to put another model in the default's place."""


def split_counts(dataset: Dataset, one_round: bool, searched: int | None, held_out: int | None) -> tuple[int, int, int]:
    """How many splits to search on and to hold out, if the history allows, and over how many origins to spread them."""
    if (searched is not None and searched < FEWEST_SEARCHED) or (held_out is not None and held_out < 1):
        raise UserError(f"Give --splits {FEWEST_SEARCHED} or more, and --held-out 1 or more.")
    usual = int(np.clip(round(SPLITS_OF_ONE_SERIES / len(dataset.archive.regions) ** 0.5), *USUAL_SEARCHED))
    searched = searched or (ONE_ROUND_SEARCHED if one_round else usual)
    held_out = held_out or max(searched // 2, 2)
    apart = WEEKS_APART if dataset.step == WEEKLY and not one_round else 1
    return searched, held_out, (searched + held_out - 1) * apart + 1


def divided(splits: list[Split], searched: int, held_out: int) -> tuple[list[Split], list[Split]]:
    """In that proportion. The search sees only what the first held-out origin saw."""
    first = max(len(splits) * searched // (searched + held_out), FEWEST_SEARCHED)
    if splits[first:] and len(known := as_known_to(splits[first].panel, splits[:first])) >= FEWEST_SEARCHED:
        return known, splits[first:]
    raise UserError(
        f"Tuning needs {FEWEST_SEARCHED + 1} weekly splits or more, and the data gives {len(splits)}. "
        "Widen --from and --to, or lower --horizon."
    )


@dataclass(frozen=True)
class Verdict:
    """Reads held-out losses by splits, of `tuned`, the `default` and, unless that is what was tuned, `untuned`."""

    scores: pd.DataFrame
    name: str
    overlap: float = 1
    default_may_win: bool = False
    """A search of the boosters asks for the best model. Any other asks for that model's best settings."""

    def beats(self, one: str, other: str, confidence: float) -> bool:
        gains = (self.scores.loc[other] - self.scores.loc[one]).to_numpy(float)
        return bool(gains.mean() > margin(gains, self.overlap, confidence))

    @property
    def start(self) -> str:
        return "untuned" if "untuned" in self.scores.index else "default"

    @property
    def better_settings(self) -> str:
        return "tuned" if self.beats("tuned", self.start, SURE_OF_SETTINGS) else self.start

    @property
    def chosen(self) -> str:
        loses = self.default_may_win and not self.beats(self.better_settings, "default", SURE_OF_MODEL)
        return "default" if loses else self.better_settings

    def __str__(self) -> str:
        names = {"default": "the default", "untuned": f"untuned {self.name}"}
        records = [self._against(role, name) for role, name in names.items() if role in self.scores.index]
        against = f"On the held-out splits, tuned {self.name} was {', and '.join(records)}."
        if self.chosen == "tuned":
            doubt = "" if self.beats("tuned", self.start, 0.95) else " The gain is likely, but not certain."
            return f"Tuning helped. {against}{doubt} The config uses it."
        if self.scores.loc["tuned"].mean() < self.scores.loc[self.chosen].mean():
            against += " That is within the reach of luck."
        kept = f"Tuning did not help. {against} The config keeps {names[self.chosen]}."
        if self.better_settings == "tuned":
            return f"{kept} Its [booster] table is the tuned one, for --model {self.name}."
        return kept

    def _against(self, other: str, name: str) -> str:
        ours, theirs = self.scores.loc["tuned"], self.scores.loc[other]
        if ours.mean() == theirs.mean():
            return f"level with {name}"
        gap = f"{abs(ours.mean() / theirs.mean() - 1):.1%} " if theirs.mean() else ""
        gap = "slightly " if gap == "0.0% " else gap
        record = f"winning {(ours < theirs).sum()} of {counted(len(ours), 'split')}"
        return f"{gap}{'better' if ours.mean() < theirs.mean() else 'worse'} than {name} ({record})"
