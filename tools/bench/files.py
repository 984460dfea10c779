"""File operations that every contender shares, so that all pay the same for them."""

from collections.abc import Sequence
from pathlib import Path

from process import SHORT, run, shell

CORES = 2
PARTITIONS = 200


def listing(folder: Path) -> list[Path]:
    # Bare `ls` does not stat, which would compute combined partitions one at a time.
    return [folder / name for name in run("ls", folder).splitlines()]


def tree(folder: Path) -> list[Path]:
    """The files below a folder that is not in a mount."""
    return sorted(path for path in folder.rglob("*") if path.is_file())


def drain(paths: Sequence[Path], batch: int = 1) -> None:
    """Reads the files with one `cat` for each `batch` of them, two at a time."""
    shell(f"exec xargs -0 -r -P{CORES} -n{batch} cat >/dev/null", items=paths)


def settle(paths: Sequence[Path], disk: Path) -> None:
    """Warms `paths` and finishes earlier write-back, which would slow the next measurement."""
    shell("exec xargs -0 -r cat >/dev/null", items=paths)
    run("sync", "--file-system", disk)


def is_mounted(point: Path) -> bool:
    escaped = str(point).replace("\\", r"\134").replace(" ", r"\040").replace("\t", r"\011")
    mounts = Path("/proc/self/mounts").read_text().splitlines()
    return any(line.split(" ")[1] == escaped for line in mounts)


def detach(point: Path) -> None:
    if is_mounted(point):
        run("fusermount3", "-u", "-z", point, limit=SHORT)
