"""A whole tuning run: the search, its test on the last splits, which it never saw, and the settings that result."""

from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import numpy as np
import pandas as pd

from features.windows import ratio
from pipeline.data.cadence import WEEKLY
from pipeline.data.dataset import Dataset
from pipeline.evaluation.ranking import margin
from pipeline.evaluation.scores import Histories, ranked_on
from pipeline.evaluation.splits import Split, as_known_to, described, overlap, score_table
from pipeline.evaluation.stacking import OutOfFold
from pipeline.evaluation.tuning.files import Storage, opened_study, write_config
from pipeline.evaluation.tuning.search import Search, best_of, record_of
from pipeline.evaluation.tuning.space import USE, Parameters, Ranges, Space, named_boosters, space_for, tables_of
from pipeline.messages import UserError, counted, log
from pipeline.models import MODELS, Model, make_model
from pipeline.models.blend import Blend
from pipeline.parallel import in_parallel
from pipeline.settings import MODEL_TABLES, Settings, TunedOn, load_settings
from pipeline.settings.contest import FunctionMetric
from pipeline.storage.fingerprint import key_of

FEWEST_SEARCHED = 2
SPLITS_OF_ONE_SERIES, USUAL_SEARCHED = 96, (6, 48)
"""A split of many series costs more and is less noisy, so the first is divided by the root of their number."""
ONE_ROUND_SEARCHED = 4
"""A template is forecast once, from a short history: only its last few weeks resemble that day."""
WEEKS_APART = 4
"""Weekly splits are spread out, so that they cover whole seasons."""
SURE_OF_SETTINGS, SURE_OF_MODEL = 0.75, 0.9
"""The confidence that it takes to change a model's settings, and to put another model in the default's place."""


def run_tuning(
    settings: Settings,
    ranges: Ranges | None,
    searched: list[Split],
    held_out: list[Split],
    search: Search,
    storage: Storage,
    out: Path | None,
) -> pd.DataFrame:
    space, metric = space_for(settings, ranges, searched[-1]), ranked_on(held_out[0].metric)
    first = next(iter(space.models.values()))
    if out and not _fits_a_config(space, first):
        fix = "Drop --out, and use the result's attrs['model']."
        raise UserError(f"A config cannot hold '{first.name}' as tuned. {fix}")
    log.info("Searching on %s of %s. Held out: %s.", metric, described(searched), described(held_out))
    dates = _dates_used([*searched, *held_out], [settings, first.settings])
    if isinstance(first, Blend) and ranges is None:
        tried, best, found = [], _blend_weights(first, searched, settings), "Learnt from the members' forecasts"
    else:
        # A search on other dates may have seen these held-out splits, so its results are not carried over.
        goes_on = _dates_stored(out) == dates
        with opened_study(storage, _study_key(space, searched, settings.seed, search), goes_on) as study:
            tried = search.run(study, space, searched, settings)
        best, found = best_of(tried).params, f"The best of {counted(len(tried), 'trial')}"
    log.info("%s", found := f"{found}: {space.described(best)}.")

    models = {"default": make_model(Settings().model[0], settings), "tuned": space.model(best)}
    if (untuned := space.models[best["model"]]).identity() != models["default"].identity():
        models["untuned"] = untuned
    models["baseline"] = make_model("baseline", settings)
    scores = score_table(models, held_out, settings, "Testing on the held-out splits")
    verdict = Verdict(scores, best["model"], overlap(held_out), named_boosters(settings))

    chosen, better = copy(models[verdict.chosen]), models[verdict.better_settings]
    tuned_on = {"tuned_on": dates}
    chosen.settings = chosen.settings.model_copy(update=tuned_on)
    tables = {name: getattr(better.settings, name) for name in tables_of(better)}
    named = settings.model_copy(update=tables | tuned_on | {"model": [getattr(type(chosen), "name", None)]})
    is_whole = _fits_a_config(space, chosen) and make_model(named.model[0], named).identity() == chosen.identity()
    if out:
        write_config(named, [found, str(verdict)], out)
        if not is_whole:
            log.warning("%s holds only settings. Give it to your own model as `settings=load_settings(...)`.", out)

    means, names = scores.mean(axis=1), [model.name for model in models.values()]
    summary = {"model": names, "chosen": scores.index == verdict.chosen, metric: means}
    table = pd.DataFrame(summary).assign(relative=ratio(means, means["baseline"])).join(scores)
    table = table.reset_index(names="settings")
    table.attrs.update(
        verdict=str(verdict),
        settings=named if is_whole else named.model_copy(update={"model": [chosen]}),
        model=chosen,
        trials=[record_of(number, trial) for number, trial in enumerate(tried, 1)],
    )
    return table


def _blend_weights(blend: Blend, splits: list[Split], settings: Settings) -> Parameters:
    """Each member forecasts each split once, and no search is needed."""
    jobs, last = [(split, member) for member in blend.models for split in splits], splits[-1]
    forecasts = pd.concat(in_parallel(lambda job: Split.forecast(*job), jobs, len(jobs), settings, "Forecasting"))
    folds = OutOfFold.of(forecasts, last.levels, last.metric, blend.settings.blend.method, Histories(last.dataset))
    weights = folds.weights(folds.shared(pd.concat(split.truth for split in splits)))
    return {"model": blend.name, "weights": tuple(weights.round(3).tolist())}


def _fits_a_config(space: Space, model: Model) -> bool:
    """Whether a config can name the model, and hold all that is tuned. If not, it would stand for something else."""
    names = [getattr(type(model), "name", None), *(model.settings.blend.models if isinstance(model, Blend) else ())]
    keys = {key for name in MODEL_TABLES for key in type(getattr(model.settings, name)).model_fields}
    in_tables = all(name in keys or name.startswith(USE) for name in space.start)
    is_ours = type(model).__module__.startswith("pipeline.") and MODELS.keys() >= set(names)
    return is_ours and in_tables and not space.make


def _study_key(space: Space, splits: list[Split], seed: int, search: Search) -> str:
    """Covers all that a trial depends on, so that no study mixes scores which cannot be compared."""
    identities = [model.identity() for model in space.models.values()]
    if space.make or None in identities or isinstance(splits[0].metric, FunctionMetric):
        return uuid4().hex  # a user's own code may have been edited
    asked = [(split.panel.fingerprint, split.asked, split.metric, split.levels) for split in splits]
    truths = [int(pd.util.hash_pandas_object(split.truth, index=False).sum()) for split in splits]
    return key_of(asked, truths, space.distributions, identities, seed, type(search.sampler), type(search.pruner))


def _dates_stored(config: Path | None) -> TunedOn | None:
    """Of the search that last wrote it."""
    with suppress(UserError, OSError):
        return load_settings(config).tuned_on
    return None


def _dates_used(splits: list[Split], starts: list[Settings]) -> TunedOn:
    """The held-out dates count, since they chose the model. So do those of a tuned config that was the start."""
    days = [splits[0].asked.origin.date(), max(split.truth["date"].max() for split in splits).date()]
    days += [day for start in starts if start.tuned_on for day in (start.tuned_on.start, start.tuned_on.end)]
    return TunedOn(start=min(days), end=max(days))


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
