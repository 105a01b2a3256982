"""Times whole commands, with their start-up, reading and writing. Run it on an idle machine.

python benchmarks/speed.py DATA                # everything
python benchmarks/speed.py DATA --part submit
"""

import argparse
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from boards import ILINET

from pipeline import simulate_outbreak

HERE = Path(__file__).parent
WEEKAHEAD = ["-m", "pipeline"]


def memory_of(process: psutil.Process) -> int:
    with suppress(psutil.NoSuchProcess):
        return sum(member.memory_info().rss for member in [process, *process.children(recursive=True)])
    return 0


def timed(label: str, scratch: Path, *arguments: object, cache: str | None = None) -> str:
    """Prints the time and the peak memory of all the command's processes. The cache is empty unless it is shared."""
    environment = os.environ | {"WEEKAHEAD_CACHE": str(scratch / f"cache of {cache or label}")}
    with (scratch / "out").open("w") as out, (scratch / "errors").open("w") as errors:
        command = [sys.executable, *map(str, arguments)]
        began, peak = time.perf_counter(), 0
        process = psutil.Popen(command, cwd=scratch, env=environment, stdout=out, stderr=errors)
        while process.poll() is None:
            peak = max(peak, memory_of(process))
            time.sleep(0.1)
    if process.returncode:
        sys.exit((scratch / "errors").read_text())
    print(f"{label}: {time.perf_counter() - began:.1f} s, {peak / 1e9:.2f} GB", flush=True)
    return (scratch / "out").read_text()


def season(data: Path, scratch: Path) -> None:
    print(timed("FluSight 2024-25, peer", scratch, HERE / "peer.py", data))
    print(timed("FluSight 2024-25, the default", scratch, HERE / "boards.py", data, "--board", "flusight-24"))


def submit(data: Path, scratch: Path) -> None:
    hub = [*WEEKAHEAD, "submit", data / "flusight", "--history", data / ILINET, "--out", "hub", "--round"]
    timed("FluSight round, cold", scratch, *hub, "2025-01-04", cache="hub")
    timed("FluSight round, with last week's cache", scratch, *hub, "2025-01-11", cache="hub")
    whole = [*WEEKAHEAD, "submit", data / "hubs/flusight-peaks", "--history", data / ILINET, "--out", "whole"]
    timed("FluSight round with every target and samples, cold", scratch, *whole, "--round", "2025-01-11", "--samples")
    timed("Kaggle week 4", scratch, *WEEKAHEAD, "submit", data / "kaggle-week-4", "--out", "entry.csv")
    counties = ["forecast", data / "county-cases-2020", "--as-of", "2020-10-12", "--horizon", 27]
    timed("All counties", scratch, *WEEKAHEAD, *counties, "--out", "counties.parquet")


def scaling(_: Path, scratch: Path) -> None:
    for regions, days in [(300, 200), (3000, 200), (300, 2000)]:
        simulate_outbreak(regions, days).to_parquet(scratch / "counts.parquet")
        command = ["forecast", "counts.parquet", "--horizon", 28, "--out", "forecast.parquet"]
        timed(f"{regions} simulated regions, {days} days", scratch, *WEEKAHEAD, *command)


def targets(data: Path, scratch: Path) -> None:
    nhsn = data / "files/nhsn_2025-01-15.csv"
    columns = [column for column in nhsn.read_text().partition("\n")[0].split(",") if "newadm" in column]
    for count in (1, 12):
        chosen = [f"--value-column={column}" for column in columns[:count]]
        timed(f"NHSN, {count} columns", scratch, *WEEKAHEAD, "forecast", nhsn, *chosen, "--horizon=4", "--out=nhsn.csv")


PARTS: dict[str, Callable[[Path, Path], None]] = {part.__name__: part for part in (season, submit, scaling, targets)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--part", action="append", choices=PARTS)
    given = parser.parse_args()
    with TemporaryDirectory() as scratch:
        for part in given.part or PARTS:
            PARTS[part](given.data.resolve(), Path(scratch))


if __name__ == "__main__":
    main()
