"""A whole tuning run: the search, the held-out test, and the settings that come of them."""

from copy import copy
from pathlib import Path
from uuid import uuid4

import pandas as pd

from features.windows import ratio
from pipeline.evaluation.scores import ranked_on
from pipeline.evaluation.splits import Split, described, on_medians, overlap
from pipeline.evaluation.tuning.files import Storage, opened_study, write_config
from pipeline.evaluation.tuning.search import Strategy, best_of, loss_on, record_of, search
from pipeline.evaluation.tuning.space import USE, WEIGHT, Ranges, Space, named_boosters, space_for
from pipeline.evaluation.tuning.verdict import Verdict
from pipeline.messages import UserError, counted, log
from pipeline.models import MODELS, Model, make_model
from pipeline.parallel import Pool, pool_holding, with_spinner
from pipeline.settings import MODEL_TABLES, Settings, TunedOn
from pipeline.settings.contest import FunctionMetric
from pipeline.storage.fingerprint import key_of

DEFAULT = Settings().model[0]


def run_tuning(
    settings: Settings,
    ranges: Ranges | None,
    splits: tuple[list[Split], list[Split]],
    strategy: Strategy,
    *,
    quickly: bool,
    storage: Storage,
    out: Path | None,
) -> pd.DataFrame:
    """`splits` are those to search on and those held out. `quickly` lets the search score medians alone."""
    searched, held_out = splits
    space = space_for(settings, ranges, searched[-1])
    first = next(iter(space.models.values()))
    if out and not _fits_a_config(space, first):
        raise UserError(
            f"A config cannot hold '{first.name}' as tuned. Drop --out, and use the result's attrs['model']."
        )
    searched = on_medians(searched, first) if quickly else searched
    log.info("Searching on %s of %s. Held out: %s.", ranked_on(searched[0].metric), *map(described, splits))
    key, every_split = _study_key(space, searched, settings.seed, strategy), [*searched, *held_out]
    with opened_study(storage, key) as study, pool_holding(every_split, settings, 2 * len(every_split)) as pool:
        tried = search(study, space, searched, strategy, pool, settings.seed)
        best = best_of(tried).params
        log.info("%s", found := f"The best of {counted(len(tried), 'trial')}: {space.described(best)}.")
        models = {"default": make_model(DEFAULT, settings), "tuned": space.model(best)}
        if (untuned := space.models[best["model"]]).identity() != models["default"].identity():
            models["untuned"] = untuned
        models["baseline"] = make_model("baseline", settings)
        scores = _held_out_scores(models, held_out, len(searched), pool)
    verdict = Verdict(scores, best["model"], overlap(held_out), space.make is None and named_boosters(settings))

    chosen, tuned_on = models[verdict.chosen], _dates_used(every_split, [settings, untuned.settings])
    stored = _with_tables_of(models[verdict.better_settings], settings).model_copy(update={"tuned_on": tuned_on})
    named = stored.model_copy(update={"model": [getattr(type(chosen), "name", None)]})
    whole = _fits_a_config(space, chosen) and make_model(named.model[0], named).identity() == chosen.identity()
    if out:
        write_config(named, [found, str(verdict)], out)
        if not whole:
            log.warning("%s holds only settings. Give it to your own model as `settings=load_settings(...)`.", out)
    chosen = _stamped(chosen, tuned_on)
    table = _summary(scores, models, verdict.chosen, ranked_on(held_out[0].metric))
    usable = named if whole else stored.model_copy(update={"model": [chosen]})
    table.attrs.update(verdict=str(verdict), settings=usable, model=chosen, trials=[*map(record_of, tried)])
    return table


def _held_out_scores(models: dict[str, Model], held_out: list[Split], first: int, pool: Pool) -> pd.DataFrame:
    """Models by splits. The pool holds these splits from place `first` on."""
    begun = {
        role: {split.day: pool.submit(loss_on, model, at) for at, split in enumerate(held_out, first)}
        for role, model in models.items()
    }
    with with_spinner("Testing on the held-out splits"):
        return pd.DataFrame({role: {day: result() for day, result in own.items()} for role, own in begun.items()}).T


def _summary(scores: pd.DataFrame, models: dict[str, Model], chosen: str, metric: str) -> pd.DataFrame:
    means = scores.mean(axis=1)
    summary = {
        "model": pd.Series({role: model.name for role, model in models.items()}),
        "chosen": scores.index == chosen,
        metric: means,
        "relative": ratio(means, means["baseline"]),
    }
    return pd.DataFrame(summary).join(scores).rename_axis("settings").reset_index()


def _with_tables_of(model: Model, settings: Settings) -> Settings:
    """The run's settings, with the model's own tables in place of any that it reads."""
    own = ["blend"] if "blend" in model.uses else MODEL_TABLES.intersection(model.uses)
    return settings.model_copy(update={name: getattr(model.settings, name) for name in own})


def _fits_a_config(space: Space, model: Model) -> bool:
    """Whether a config can name the model, and hold all that is tuned. If not, it would stand for something else."""
    names = [getattr(type(model), "name", None), *(model.settings.blend.models if "blend" in model.uses else ())]
    keys = {key for name in MODEL_TABLES for key in type(getattr(model.settings, name)).model_fields}
    in_tables = all(name in keys or name.startswith((USE, WEIGHT)) for name in space.ranges)
    is_ours = type(model).__module__.startswith("pipeline.") and MODELS.keys() >= set(names)
    return is_ours and in_tables and not space.make


def _stamped(model: Model, tuned_on: TunedOn) -> Model:
    """So that standings say when they overlap the dates that chose it."""
    stamped = copy(model)
    stamped.settings = model.settings.model_copy(update={"tuned_on": tuned_on})
    return stamped


def _study_key(space: Space, splits: list[Split], seed: int, strategy: Strategy) -> str:
    """Covers all that a trial depends on, so that no study mixes scores which cannot be compared."""
    identities = [model.identity() for model in space.models.values()]
    if space.make or None in identities or isinstance(splits[0].metric, FunctionMetric):
        return uuid4().hex  # a user's own code may have been edited
    scored = [
        (
            split.panel.fingerprint,
            int(pd.util.hash_pandas_object(split.truth, index=False).sum()),
            (split.asked, split.metric, split.levels),
        )
        for split in splits
    ]
    return key_of(
        scored, space.distributions, space.local, identities, seed, type(strategy.sampler), type(strategy.pruner)
    )


def _dates_used(splits: list[Split], starts: list[Settings]) -> TunedOn:
    """The held-out dates count, since they chose the model. So do those of a tuned config that was the start."""
    days = [splits[0].asked.origin.date(), max(split.truth["date"].max() for split in splits).date()]
    days += [day for start in starts if start.tuned_on for day in (start.tuned_on.start, start.tuned_on.end)]
    return TunedOn(start=min(days), end=max(days))
