"""Trains the default's trees ahead, on the corpus or on any weekly or monthly series."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from features import Builder, Signals
from pipeline.api.inputs import Inputs
from pipeline.api.options import Day, FilePath, parse_day, takes
from pipeline.boards.corpus import TRAINING_END
from pipeline.data.cadence import MONTHLY, date_grid
from pipeline.data.dataset import Data
from pipeline.messages import UserError, log
from pipeline.models.ensemble.examples import FEWEST_STEPS
from pipeline.models.ensemble.pretraining import EXAMPLES, Pretraining
from pipeline.settings import READING, load_settings
from pipeline.storage.writes import refuse_overwriting, write_outputs

FEWEST_EXAMPLES = 100


@takes(READING, "seed")
def pretrain(
    data: Data,
    out: FilePath,
    *,
    as_of: Day = None,
    examples: int | None = None,
    extra_features: Sequence[Builder] = (),
    **options: Any,
) -> Path:
    """Writes trees for the `[ensemble]` setting `pretrained`, and returns their path.

    `data` is the folder that `fetch corpus` builds, or files or frames of counts, each of which is read by itself.
    Only what was published by `as_of` is used. For the corpus that defaults to the shipped trees' last day.
    `examples` is how many panels are drawn from them: by default 16,000.
    Trees with `extra_features` need an `Ensemble` with the same.
    """
    examples = EXAMPLES if examples is None else examples
    if examples < FEWEST_EXAMPLES:
        raise UserError(f"--examples is {examples}, and the trees need at least {FEWEST_EXAMPLES}.")
    settings, day, panels = load_settings(**options), parse_day(as_of, "--as-of"), dict[str, Signals]()
    for number, source in enumerate(data if isinstance(data, list | tuple) else [data]):
        if isinstance(source, str | Path) and (Path(source) / "panels.csv").exists():
            refuse_overwriting(Path(out), Path(source).iterdir())
            panels |= _corpus(Path(source), day or pd.Timestamp(TRAINING_END))
        else:
            inputs = Inputs.read(pretrain, source, options)
            refuse_overwriting(Path(out), inputs.files)
            panels |= _targets(inputs, day, str(number))
    panels = {name: one for name, one in panels.items() if len(one.dates) >= FEWEST_STEPS and np.nansum(one.new)}
    if not panels:
        raise UserError(f"No series has cases and {FEWEST_STEPS} or more weeks or months to learn from.")
    log.info(f"Training on {examples:,} examples from {len(panels)} panels.")
    trees = Pretraining(panels, tuple(extra_features), examples, settings.seed, settings.jobs or -1).run()
    write_outputs({Path(out): trees.to_bytes()})
    return Path(out)


def _corpus(folder: Path, day: pd.Timestamp) -> Iterator[tuple[str, Signals]]:
    rows, panels = pd.read_parquet(folder / "series.parquet"), pd.read_csv(folder / "panels.csv", index_col="panel")
    for name, series in rows[rows["date"] < day].groupby("panel", observed=True):
        step = 7 if panels.loc[name, "cadence"] == "weekly" else MONTHLY
        dates = date_grid(series["date"].min(), series["date"].max(), step)
        new = series.pivot(index="region", columns="date", values="value").reindex(columns=dates).to_numpy(float)
        yield str(name), Signals(new, np.nancumsum(new, axis=1), dates, step)


def _targets(inputs: Inputs, day: pd.Timestamp | None, source: str) -> Iterator[tuple[str, Signals]]:
    panel = inputs.panel_at(day)
    if panel.step == 1:
        raise UserError("The trees are trained on weeks or months, and this data is daily. Add --weekly.")
    for target in panel.published(inputs.dataset.targets(inputs.settings.target)):
        panel.require_settled([target])
        signals = panel.on(target).signals(target)
        yield f"{source}/{target}", Signals(signals.new, signals.total, signals.dates, signals.step)
