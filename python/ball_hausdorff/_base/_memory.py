"""How much memory is left."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
#: For cgroups 2 and 1: the limit's file, and the counts of pages that cannot be dropped.
#: A memmap's pages can, so they are not among them.
_FILES = {
    "": ("memory.max", ("anon", "shmem")),
    "memory": ("memory.limit_in_bytes", ("total_rss", "total_shmem")),
}


def available_memory() -> int:
    """Bytes that this process can still take."""
    import psutil

    left = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                left.append(limit - taken)
        left.extend(_left_in_cgroups())
    return max(0, int(min(left)))


def _left_in_cgroups() -> Iterator[int]:
    """Under each limit from this process's own group up, as containers and Slurm set them."""
    for line in _read(_MEMBERSHIP).splitlines():
        _, controller, path = line.split(":", 2)
        if controller not in _FILES:
            continue
        limit_file, held = _FILES[controller]
        group = PurePosixPath(path.lstrip("/"))
        for folder in (_CGROUPS / controller / part for part in (group, *group.parents)):
            if (limit := _read(folder / limit_file).strip()).isdigit():
                counts = dict(map(str.split, _read(folder / "memory.stat").splitlines()))
                yield int(limit) - sum(int(counts.get(name, 0)) for name in held)


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
