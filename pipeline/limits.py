"""Sizes past which input is refused, before anything is allocated for it."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from pipeline.messages import UserError

MAX_FILE_BYTES = 2_000_000_000
MAX_ROWS = 50_000_000
MAX_REGIONS = 100_000
MAX_SPAN_DAYS = 50 * 366
MAX_GRID_CELLS = 50_000_000
MAX_HORIZON_DAYS = 6 * 366
MAX_FORECAST_ROWS = 100_000_000

BYTES_TO_READ_A_CELL = 140
BYTES_TO_FORECAST_A_CELL = {1: 400, 7: 800, 30: 800}
"""By step. A cell is a region on a date, whether or not it has a row. Reading costs that for each target."""


def refuse_past(limit: int, amount: int, what: str, fix: str) -> None:
    if amount > limit:
        raise UserError(f"{what}: {amount:,} is over the limit of {limit:,}. {fix}")


def refuse_past_memory(needed: float, what: str, fix: str) -> None:
    if needed > (free := memory_left()):
        raise UserError(
            f"{what} needs about {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is to be had. {fix}"
        )


def memory_left() -> float:
    """Bytes that this process may yet take: the machine's, or fewer under `ulimit` or in a container."""
    if sys.platform == "win32":
        return float("inf")
    import resource

    page, statm = os.sysconf("SC_PAGE_SIZE"), Path("/proc/self/statm")
    mapped, resident, *_, data, _ = (page * int(n) for n in statm.read_text().split()) if statm.exists() else [0] * 7
    left = [cap - resident for cap in (page * os.sysconf("SC_PHYS_PAGES"), *_container_caps())]
    for kind, used in ((resource.RLIMIT_AS, mapped), (resource.RLIMIT_DATA, data)):
        if (cap := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            left.append(cap - used)
    return max(min(left), 0)


def _container_caps(groups: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> list[int]:
    """The limits of this process's control group and of those above it, in either version's layout."""
    caps = []
    for line in groups.read_text().splitlines() if groups.exists() else []:
        _, controllers, name = line.split(":", 2)
        if controllers in ("", "memory"):
            group = Path(name.lstrip("/"))
            for folder in (group, *group.parents):
                with suppress(OSError, ValueError):
                    file = "memory.limit_in_bytes" if controllers else "memory.max"
                    caps.append(int((root / controllers / folder / file).read_text()))
    return caps
