"""Sizes past which input is refused, before anything is allocated for it."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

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
OWN_CGROUPS, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
CGROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}
"""By controller, which version 2 leaves blank: the limit, the use, and the part of it that is only cached files."""


def refuse_past(limit: int, amount: int, what: str, fix: str) -> None:
    if amount > limit:
        raise UserError(f"{what}: {amount:,} is over the limit of {limit:,}. {fix}")


def refuse_past_memory(needed: float, what: str, fix: str) -> None:
    if needed > (free := memory_left()):
        raise UserError(f"{what} needs about {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is free. {fix}")


def memory_left() -> float:
    """Bytes that this process may yet take: those that are free, or fewer under `ulimit` or in a container."""
    free, process = psutil.virtual_memory().available, psutil.Process()
    if not psutil.LINUX:
        return free
    used = process.memory_info()
    caps = [(process.rlimit(psutil.RLIMIT_AS)[0], used.vms), (process.rlimit(psutil.RLIMIT_DATA)[0], used.data)]
    return min([free, *(max(cap - taken, 0) for cap, taken in [*caps, *_cgroup_caps()] if cap > 0)])


def _cgroup_caps() -> Iterator[tuple[int, int]]:
    """The limit and use of this process's control group and those above it. A container sees its own as the root."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []:
        _, controller, own = line.split(":", 2)
        if controller not in CGROUP_FILES:
            continue
        limit, use, cached = CGROUP_FILES[controller]
        for group in (Path(own), *Path(own).parents):
            folder = CGROUPS / controller / group.relative_to("/")
            with suppress(OSError, ValueError):  # A group with no limit has no such file, or "max" in it.
                sizes = dict(row.split() for row in (folder / "memory.stat").read_text().splitlines())
                yield int((folder / limit).read_text()), int((folder / use).read_text()) - int(sizes.get(cached, 0))
