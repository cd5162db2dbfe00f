"""The memory left under Linux's control groups, which confine containers and Slurm jobs."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

PROCESS = Path("/proc/self")


def headrooms() -> Iterator[int]:
    """The bytes left in each limited group that holds this process, from its own upwards."""
    groups = _own_groups()
    for kind, root, mount in _mounts():
        if kind not in groups:
            continue
        for group in groups[kind], *groups[kind].parents:
            # A container mounts its own group, and cannot see those above it.
            if group.is_relative_to(root) and ".." not in group.parts:
                yield from _headroom(mount / group.relative_to(root), kind)


def _own_groups() -> dict[str, PurePosixPath]:
    """This process's group by the type of its file system: "cgroup" is version 1."""
    groups = {}
    for line in _read(PROCESS / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:
            groups["cgroup2"] = PurePosixPath(path)
        elif "memory" in controllers.split(","):
            groups["cgroup"] = PurePosixPath(path)
    return groups


def _mounts() -> Iterator[tuple[str, str, Path]]:
    """Each memory hierarchy's type, the group at its top, and where that is mounted."""
    for line in _read(PROCESS / "mountinfo").split("\n"):
        place, _, system = line.partition(" - ")
        kind, options = system.partition(" ")[0], system.rpartition(" ")[2].split(",")
        if kind == "cgroup2" or (kind == "cgroup" and "memory" in options):
            root, mount = map(_unescape, place.split(" ")[3:5])
            yield kind, root, Path(mount)


def _headroom(folder: Path, kind: str) -> Iterator[int]:
    stat = dict(re.findall(r"(\w+) (\d+)", _read(folder / "memory.stat")))
    if kind == "cgroup2":
        limits = [_read(folder / "memory.max")]
        used = _read(folder / "memory.current")
        cache = ["active_file", "inactive_file", "slab_reclaimable"]
    else:
        inherited = stat.get("hierarchical_memory_limit", "")  # counts hidden ancestors too
        limits = [_read(folder / "memory.limit_in_bytes"), inherited]
        used = _read(folder / "memory.usage_in_bytes")
        cache = ["total_active_file", "total_inactive_file"]
    # The kernel drops cached files before it kills, so they do not count as used.
    held = max(int(used or 0) - sum(int(stat.get(name, 0)) for name in cache), 0)
    for limit in filter(str.isdigit, limits):
        yield max(int(limit) - held, 0)


def _unescape(text: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), text)


def _read(path: Path) -> str:
    """Empty where there is no such file, as in a group without the controller, or off Linux."""
    try:
        return os.fsdecode(path.read_bytes()).strip()
    except OSError:
        return ""
