"""Searches the boosters' settings, and tests the best on splits that the search never saw."""

import math
import time
from pathlib import Path
from typing import Unpack

import pandas as pd

from features.windows import ratio
from pipeline.api.inputs import Inputs
from pipeline.api.options import Day, FilePath, ForecastOptions, with_keywords
from pipeline.data.dataset import Data
from pipeline.data.panel import Panel
from pipeline.evaluation.ranking import ranked_on
from pipeline.evaluation.stability import groups_with_features
from pipeline.evaluation.tuning.config import config_bytes, refuse_losing
from pipeline.evaluation.tuning.objective import Split, score_table
from pipeline.evaluation.tuning.search import Budget, best_of, record_of, search
from pipeline.evaluation.tuning.space import LEARNERS, Space
from pipeline.evaluation.tuning.studies import Storage, file_of, opened_study
from pipeline.evaluation.tuning.verdict import FEWEST_SEARCHED, Verdict, divided
from pipeline.messages import UserError, counted, log
from pipeline.models import make_model
from pipeline.models.lightgbm import LightGBM
from pipeline.settings import Settings, TunedOn
from pipeline.storage.cache import key_of
from pipeline.storage.writes import refuse_overwriting, write_whole

DEFAULT_TRIALS = 30
SEARCHED, HELD_OUT = 6, 3
# A template is forecast once, from a short history: only its last few weeks resemble that day.
TEMPLATE_SEARCHED, TEMPLATE_HELD_OUT = 4, 2


class TuneOptions(ForecastOptions, total=False):
    scheduler: str | None


@with_keywords
def tune(
    data: Data,
    trials: int | None = None,
    out: FilePath | None = None,
    *,
    horizon: int | None = None,
    minutes: float | None = None,
    start: Day = None,
    end: Day = None,
    splits: int | None = None,
    held_out: int | None = None,
    metric: str | None = None,
    storage: Storage = None,
    **options: Unpack[TuneOptions],
) -> pd.DataFrame:
    """Held-out scores of the tuned booster, the untuned one, the default and the baseline.

    The frame's `attrs` hold the `verdict` in words, the chosen `settings` and a record of the `trials`.
    The study is kept in `storage`, a file or a database URL: by default beside `out`, or else in memory.
    """
    budget, inputs = _budget(trials, minutes), Inputs.read(tune, data, options)
    settings, dataset, contest = inputs.settings, inputs.dataset, inputs.contest if inputs.has_contest else None
    learners = _learners(settings)
    if (splits is not None and splits < FEWEST_SEARCHED) or (held_out is not None and held_out < 1):
        raise UserError(f"Give --splits {FEWEST_SEARCHED} or more, and --held-out 1 or more.")
    storage = _checked_places(out, storage, inputs.files)

    usual = (TEMPLATE_SEARCHED, TEMPLATE_HELD_OUT) if contest and contest.has_one_round else (SEARCHED, HELD_OUT)
    wanted, kept = splits or usual[0], held_out or usual[1]
    reach = horizon or (contest.rounds()[-1].horizon if contest else 1)
    count = wanted + math.ceil(reach * dataset.step / 7) - 1 + kept
    planned = inputs.plan_splits(horizon, start, end, count, metric)
    searched, unseen = divided(planned, splits if start else wanted, kept)
    log.info("Searching on %s of %s. Held out: %s.", ranked_on(planned[0].metric), _span(searched), _span(unseen))

    space = Space(settings, learners, groups_with_features(LightGBM(settings), searched[-1]))
    with opened_study(storage, _study_key(space, searched)) as study:
        tried = search(study, space, searched, budget)
    best = best_of(tried).params
    found = f"The best of {counted(len(tried), 'trial')}: {space.described(best)}."
    log.info("%s", found)
    table, verdict, chosen = _put_to_the_test(space.settings(best), settings, unseen)
    chosen = chosen.model_copy(update={"tuned_on": _dates_used([*searched, *unseen], settings.tuned_on)})
    if out:
        write_whole({Path(out): config_bytes(chosen, [found, verdict], Path(out))})
        log.info("Wrote %s", out)
    table.attrs.update(verdict=verdict, settings=chosen, trials=[record_of(trial) for trial in tried])
    return table


def _budget(trials: int | None, minutes: float | None) -> Budget:
    if (trials is not None and trials < 1) or (minutes is not None and not 0 < minutes < math.inf):
        raise UserError("--trials and --minutes must be above zero.")
    if minutes is None:
        return Budget(trials or DEFAULT_TRIALS, math.inf)
    return Budget(trials or math.inf, time.time() + 60 * minutes)


def _learners(settings: Settings) -> tuple[str, ...]:
    if settings.model == Settings().model:
        return LEARNERS
    for choice in settings.model:
        if choice not in LEARNERS:
            name = getattr(choice, "name", choice)
            raise UserError(f"'{name}' cannot be tuned. Drop --model, or give these by name: {', '.join(LEARNERS)}.")
    return tuple(learner for learner in LEARNERS if learner in settings.model)


def _checked_places(out: FilePath | None, storage: Storage, inputs: list[Path]) -> Storage:
    """Where the study is kept, once it is known that neither it nor the config would replace anything."""
    if out:
        refuse_losing(Path(out), inputs)
        storage = storage or Path(out).absolute().with_suffix(".study.db")
    if file := file_of(storage):
        refuse_overwriting(file, inputs)
        if out and file.resolve() == Path(out).resolve():
            raise UserError(f"{out} cannot hold both the config and the study. Choose another --storage.")
    return storage


def _span(splits: list[Split]) -> str:
    days = dict.fromkeys([splits[0].day, splits[-1].day])
    return f"{counted(len(splits), 'split')}, {' to '.join(days)}"


def _study_key(space: Space, splits: list[Split]) -> str:
    """Covers all that a trial's score depends on, so that no study mixes scores which cannot be compared."""
    scored = [
        (
            Panel.as_of(split.dataset, split.asked.origin).fingerprint,
            int(pd.util.hash_pandas_object(split.truth, index=False).sum()),
            (split.asked, split.metric, split.levels),
        )
        for split in splits
    ]
    return key_of(scored, space.distributions, LightGBM(space.start).identity())


def _put_to_the_test(tuned: Settings, start: Settings, unseen: list[Split]) -> tuple[pd.DataFrame, str, Settings]:
    """The held-out scores, the verdict in words, and the settings to use."""
    learner, default = tuned.model[0], Settings().model[0]
    names = {"default": default, "tuned": learner, "untuned": learner, "baseline": "baseline"}
    models = {role: make_model(name, tuned if role == "tuned" else start) for role, name in names.items()}
    scores = score_table(models, unseen, start, "Testing on the held-out splits")
    verdict, means = Verdict(scores, learner), scores.mean(axis=1)
    summary = {
        "model": pd.Series(names),
        "chosen": scores.index == verdict.chosen,
        ranked_on(unseen[0].metric): means,
        "relative": ratio(means, means["baseline"]),
    }
    table = pd.DataFrame(summary).join(scores).rename_axis("settings").reset_index()
    booster = (tuned if verdict.keeps_tuned_table else start).booster
    return table, str(verdict), start.model_copy(update={"model": [names[verdict.chosen]], "booster": booster})


def _dates_used(splits: list[Split], before: TunedOn | None) -> TunedOn:
    """The held-out dates count, since they chose the model. So do those of a tuned config that was the start."""
    days = [splits[0].asked.origin.date(), splits[-1].truth["date"].max().date()]
    days += [before.start, before.end] if before else []
    return TunedOn(start=min(days), end=max(days))
