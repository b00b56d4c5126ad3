"""How much memory this process holds, and how much it may use."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_MEMBERSHIP = Path("/proc/self/cgroup")
_CONTROL_GROUPS = Path("/sys/fs/cgroup")


def resident_memory() -> int:
    return int(psutil.Process().memory_info().rss)


def usable_memory() -> int:
    """The bytes that this process may hold in all: what is free, within any container's limit."""
    return min([psutil.virtual_memory().available + resident_memory(), *_container_limits()])


def _container_limits() -> Iterator[int]:
    """The limits of this process's control group and its ancestors, in cgroups v2 and v1."""
    try:
        memberships = _MEMBERSHIP.read_text().splitlines()
    except OSError:  # Only Linux has them.
        return
    for membership in memberships:
        _, controllers, name = membership.split(":", 2)
        if not controllers:
            root, files = _CONTROL_GROUPS, ["memory.max", "memory.high"]
        elif "memory" in controllers.split(","):
            root, files = _CONTROL_GROUPS / "memory", ["memory.limit_in_bytes"]
        else:
            continue
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            for file in files:
                with suppress(OSError, ValueError):  # "max" means no limit.
                    yield int((root / folder / file).read_text())
