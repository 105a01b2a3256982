"""A whole tuning run: the search, the held-out test, and the settings that come of them."""

from contextlib import suppress
from copy import copy
from pathlib import Path
from uuid import uuid4

import pandas as pd

from features.windows import ratio
from pipeline.evaluation.history import Histories
from pipeline.evaluation.scores import ranked_on
from pipeline.evaluation.splits import Split, described, overlap, score_table
from pipeline.evaluation.stacking import OutOfFold
from pipeline.evaluation.tuning.files import Storage, opened_study, write_config
from pipeline.evaluation.tuning.search import Search, best_of, record_of
from pipeline.evaluation.tuning.space import USE, Parameters, Ranges, Space, named_boosters, space_for, tables_of
from pipeline.evaluation.tuning.verdict import Verdict
from pipeline.messages import UserError, counted, log
from pipeline.models import MODELS, Model, make_model
from pipeline.models.blend import Blend
from pipeline.parallel import in_parallel
from pipeline.settings import MODEL_TABLES, Settings, TunedOn, load_settings
from pipeline.settings.contest import FunctionMetric
from pipeline.storage.fingerprint import key_of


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
