"""Times whole commands, with their start-up, reading and writing. Run it on an idle machine.

python benchmarks/speed.py DATA
python benchmarks/speed.py DATA --part small --part counties --against CHECKOUT

With `--against`, each command is also run on the code in that folder, such as a checkout of the last release.
"""

import argparse
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, mkdtemp

import psutil
from boards import BOARDS, ILINET, fetched

from pipeline import simulate_outbreak

HERE = Path(__file__).resolve().parent
RUNS = 3
"""Each in an empty folder. A command of a few seconds varies by a fifth from run to run, so their median is given."""


def memory_of(process: psutil.Process) -> int:
    with suppress(psutil.NoSuchProcess):
        return sum(member.memory_info().rss for member in [process, *process.children(recursive=True)])
    return 0


def measured(arguments: list[object], code: Path, folder: Path) -> tuple[float, float, float]:
    """The time, the CPU time and the peak memory of all the command's processes."""
    folder.mkdir(exist_ok=True)
    # Release 0.3.0 keeps a cache, which must start empty.
    environment = os.environ | {"WEEKAHEAD_CACHE": str(folder / "cache"), "PYTHONPATH": str(code)}
    with (folder / "output").open("w") as output:
        command, before, peak = [sys.executable, *map(str, arguments)], os.times(), 0
        process = psutil.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
        while process.poll() is None:
            peak = max(peak, memory_of(process))
            time.sleep(0.05)
    if process.returncode:
        sys.exit((folder / "output").read_text())
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return after.elapsed - before.elapsed, cpu, peak / 1e9


def cell(*runs: tuple[float, float, float]) -> str:
    return "{:.1f} s, {:.1f} s of CPU, {:.2f} GB".format(*map(median, zip(*runs, strict=True)))


@dataclass(frozen=True)
class Timer:
    scratch: Path
    checkouts: list[Path]

    def __call__(self, label: str, *arguments: object) -> None:
        """Prints a row of the table."""
        cells = []
        for code in self.checkouts:
            folders = (Path(mkdtemp(dir=self.scratch)) for _ in range(RUNS))
            cells.append(cell(*(measured(["-m", "pipeline", *arguments], code, folder) for folder in folders)))
        print(f"| {label} | {' | '.join(cells)} |", flush=True)


def small(_: Path, timed: Timer) -> None:
    simulate_outbreak().to_csv(file := timed.scratch / "small.csv", index=False)
    timed("A small file", "forecast", file, "--horizon=14", "--out=forecast.csv")


def season(data: Path, timed: Timer) -> None:
    board = BOARDS["flusight-24"]
    folder, options = board.inputs(data)
    options |= {"from": board.start, "to": board.end}
    chosen = [f"--{name}={value}" for name, value in options.items() if value]
    timed("FluSight 2024-25, replayed", "replay", folder, *chosen, "--out=replay")


def peer(data: Path, timed: Timer) -> None:
    once = measured([HERE / "peer.py", data], HERE.parent, timed.scratch / "peer")
    print(f"| FluSight 2024-25, by mlforecast | {cell(once)} |", flush=True)


def counties(data: Path, timed: Timer) -> None:
    command = ["forecast", fetched(data, "county-cases-2020"), "--as-of=2020-10-12"]
    timed("One origin, 3,141 counties", *command, "--horizon=27", "--out=counties.parquet")


def workbook(data: Path, timed: Timer) -> None:
    command = ["forecast", fetched(data, "county-cases-2020"), "--as-of=2020-10-12", "--model=baseline", "--weekly"]
    for ending in ("parquet", "xlsx"):
        timed(f"All counties' baseline for 12 weeks, as {ending}", *command, "--horizon=12", f"--out=counties.{ending}")


def targets(data: Path, timed: Timer) -> None:
    nhsn = data / "files/nhsn_2025-01-15.csv"
    columns = [column for column in nhsn.read_text().partition("\n")[0].split(",") if "newadm" in column]
    for count in (1, 12):
        chosen = [f"--value-column={column}" for column in columns[:count]]
        timed(f"NHSN, {count} of its columns", "forecast", nhsn, *chosen, "--horizon=4", "--out=nhsn.csv")


def submit(data: Path, timed: Timer) -> None:
    hub = ["submit", fetched(data, "flusight"), "--history", data / ILINET, "--out=hub", "--round"]
    timed("A FluSight round", *hub, "2025-01-04")
    whole = ["submit", fetched(data, "hubs/flusight-peaks"), "--history", data / ILINET, "--out=whole"]
    timed("A FluSight round with every target and samples, cold", *whole, "--round=2025-01-11", "--samples")
    timed("Kaggle week 4", "submit", fetched(data, "kaggle-week-4"), "--out=entry.csv")


def scaling(_: Path, timed: Timer) -> None:
    for regions, days in [(300, 200), (3000, 200), (300, 2000)]:
        simulate_outbreak(regions, days).to_parquet(file := timed.scratch / "counts.parquet")
        timed(f"{regions} simulated regions, {days} days", "forecast", file, "--horizon=28", "--out=forecast.parquet")


PARTS: dict[str, Callable[[Path, Timer], None]] = {
    part.__name__: part for part in (small, season, counties, targets, workbook, submit, scaling, peer)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--part", action="append", choices=PARTS, help="`peer` takes several minutes")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    given = parser.parse_args()
    checkouts = [HERE.parent, *([given.against.resolve()] if given.against else [])]
    print(f"| Job | {' | '.join(code.name for code in checkouts)} |\n{'|---' * (len(checkouts) + 1)}|")
    with TemporaryDirectory() as scratch:
        for part in given.part or PARTS:
            PARTS[part](given.data.resolve(), Timer(Path(scratch), checkouts))


if __name__ == "__main__":
    main()
