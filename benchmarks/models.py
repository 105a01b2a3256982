"""Replays a contest with each model, or times one origin of it from an empty cache.

python benchmarks/models.py DATA us-deaths                  # accuracy; --model picks models
python benchmarks/models.py DATA counties --time            # seconds for one origin
"""

import argparse
import os
import resource
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from pipeline import replay
from pipeline.models import MODELS


@dataclass(frozen=True)
class Bench:
    folder: str
    target: str
    timed_origin: str
    horizon: int
    start: str | None = None
    end: str | None = None
    models: tuple[str, ...] = tuple(MODELS)
    covariates: str | None = None
    """A folder of them, for `rt-mixed`."""


BENCHES = {
    "us-deaths": Bench("us-deaths-2020", "deaths", "2020-10-12", 27),
    "flusight": Bench("flusight", "wk inc flu hosp", "2025-02-01", 4, "2024-11-23", "2025-05-31"),
    "counties": Bench(
        "county-cases-2020",
        "cases",
        "2020-10-12",
        27,
        models=("baseline", "lightgbm", "rt-mixed"),
        covariates="county-covariates",
    ),
}
SHOWN = ["mae", "wis", "relative", "relative_log", "cover_50", "cover_95"]


def covariates_of(data: Path, bench: Bench, model: str) -> list[Path]:
    return sorted((data / bench.covariates).iterdir()) if bench.covariates and model == "rt-mixed" else []


def accuracy(data: Path, bench: Bench, model: str, out: Path | None) -> str:
    """Each model meets the real teams alone, so that our others do not shift its place."""
    folder = out and out / f"{bench.folder}-{model}"
    files = covariates_of(data, bench, model)
    board = replay(data / bench.folder, bench.start, bench.end, out=folder, model=model, covariates=files)
    board = board[board["target"] == bench.target] if "target" in board else board
    ours = board[board["ours"]].iloc[0]
    scores = ", ".join(f"{name} {value:.3f}" for name, value in ours.reindex(SHOWN).dropna().items())
    return f"place {ours['place']} of {board['place'].count()}, {scores}"


def timing(data: Path, bench: Bench, model: str) -> str:
    """The whole `forecast` command, with its start-up, reading and writing."""
    with TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "pipeline", "forecast", data / bench.folder, "--model", model]
        command += ["--target", bench.target, "--as-of", bench.timed_origin, "--horizon", str(bench.horizon)]
        command += ["--out", f"{scratch}/forecast.parquet", "--run", f"{scratch}/run"]
        command += [f"--covariates={file}" for file in covariates_of(data, bench, model)]
        before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        subprocess.run(command, env=os.environ | {"WEEKAHEAD_CACHE": scratch}, check=True, capture_output=True)
        wall, after = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return f"{wall:.1f} s, {cpu:.1f} CPU-s, largest process so far {after.ru_maxrss / 1e6:.2f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("contest", choices=BENCHES)
    parser.add_argument("--model", action="append", choices=MODELS)
    parser.add_argument("--time", action="store_true")
    parser.add_argument("--out", type=Path, help="keep the runs here, so that a stopped benchmark resumes")
    given = parser.parse_args()
    bench = BENCHES[given.contest]
    for model in given.model or bench.models:
        line = timing(given.data, bench, model) if given.time else accuracy(given.data, bench, model, given.out)
        print(f"{given.contest} {model}: {line}", flush=True)


if __name__ == "__main__":
    main()
