"""The cores and memory that this process really has."""

from functools import cache
from pathlib import Path

import joblib
import psutil


@cache
def cores() -> int:
    """joblib heeds both the affinity mask and the cgroup's CPU quota."""
    return int(joblib.cpu_count())


def memory(root: Path = Path("/")) -> int:
    """The machine's memory, or the tightest limit on this process's cgroup (v1 or v2) and those above it."""
    limits = [psutil.virtual_memory().total]
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers in ("", "memory"):
            group = Path(path.lstrip("/"))
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            files = (root / "sys/fs/cgroup" / controllers / folder / name for folder in (group, *group.parents))
            limits += [int(text) for file in files if file.exists() and (text := file.read_text().strip()).isdigit()]
    return min(limits)
