"""Users that open or make a great many files. It is a program so that a time limit can end it.

Usage: crowds.py ACTION JOB [ARGUMENT]...

An action fails if its result is wrong. If the daemon refuses some of the work, naming its limit,
the action prints how much.
"""

import errno
import json
import os
import resource
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

MIB = 1 << 20
WRITE_SIZE = 128 << 10


def require(condition: object, complaint: str) -> None:
    if not condition:
        sys.exit(f"wrong result: {complaint}")


def status(job: Path) -> Any:
    return json.loads((job / "status").read_bytes())


def require_named_limit(job: Path, error: OSError) -> None:
    said = status(job)["last_error"]
    require(error.errno == errno.ENOMEM and "--memory" in (said or ""), f"{error}: {said}")


def commit(job: Path, name: str, data: bytes) -> None:
    draft = job / "map" / f"{name}.tmp"
    draft.write_bytes(data)
    draft.rename(job / "map" / name)


def write_at_once(job: Path, count: str, source: str, repeats: str) -> None:
    """Opens all the maps, and then a thread for each writes the source so many times."""
    data = memoryview(Path(source).read_bytes())
    maps = []
    for number in range(int(count)):
        try:
            maps.append(os.open(job / "map" / str(number), os.O_WRONLY | os.O_CREAT))
        except OSError as error:
            require_named_limit(job, error)
            print(f"refused after {number:,} maps")
            break
    together = threading.Barrier(len(maps))

    def write(descriptor: int) -> None:
        together.wait()
        for _ in range(int(repeats)):
            done = 0
            while done < len(data):
                done += os.write(descriptor, data[done : done + WRITE_SIZE])
        os.close(descriptor)

    with ThreadPoolExecutor(len(maps)) as pool:
        list(pool.map(write, maps))
    while (now := status(job))["maps_committed"] < len(maps):
        failed = [each for each in now["failed"] if int(each["map"]) < len(maps)]
        require(not failed, str(failed))
        time.sleep(0.1)


def read_copies(job: Path, repeats: str, out: str) -> None:
    """After write_at_once, each partition must be one block over and over. Keeps one of each."""
    copies = status(job)["maps_committed"] * int(repeats)
    with open(out, "wb") as kept:
        for path in (job / "reduce").iterdir():
            with path.open("rb") as partition:
                block = partition.read(path.stat().st_size // copies)
                rest = (partition.read(len(block)) == block for _ in range(copies - 1))
                require(all(rest) and not partition.read(1), f"the blocks of {path} differ")
            kept.write(block)


def stray_quotes(job: Path, count: str) -> None:
    """Each map has a quote that is never closed, and then almost max_record bytes."""
    flags = os.O_WRONLY | os.O_CREAT
    maps = [os.open(job / "map" / str(number), flags) for number in range(int(count))]
    for piece in [b'k,v\na,"stray\n', *[b"key,some value.\n" * (MIB // 16)] * 15]:
        for descriptor in maps:
            with suppress(OSError):  # `status` tells why
                os.write(descriptor, piece)
    for descriptor in maps:
        with suppress(OSError):
            os.close(descriptor)
    now = status(job)
    require(now["maps_committed"] == 0 and now["failed"], "the maps did not fail")
    require(all("quote" in each["reason"] for each in now["failed"]), str(now["failed"]))


def open_statuses(job: Path, count: str) -> None:
    commit(job, "only", b"".join(b"%d\n" % key for key in range(600_000)))
    with ExitStack() as stack:
        files = [stack.enter_context((job / "status").open("rb")) for _ in range(int(count))]
        for file, start in [(file, file.read(1)) for file in files]:
            require(json.loads(start + file.read())["maps_committed"] == 1, "a status is wrong")


def long_keys(job: Path, count: str) -> None:
    """Writes each key of 16 MB twice."""

    def key(number: int) -> bytes:
        return b"%08d" % number * 2_000_000

    try:
        with (job / "map/only.tmp").open("wb") as draft:
            draft.writelines(key(number // 2) + b"\n" for number in range(2 * int(count)))
        (job / "map/only.tmp").rename(job / "map/only")
    except OSError as error:
        require_named_limit(job, error)
        print("refused")
        return
    found = []
    with (job / "reduce/0").open("rb") as partition:
        for line in partition:
            found.append(int(line[:8]))
            require(line == key(found[-1]) + b"\t2\n", "a key or its count is wrong")
    require(sorted(found) == list(range(int(count))), f"the keys are {found}")


def tiny_maps(job: Path, count: str) -> None:
    names = [f"{number:07}" for number in range(int(count))]
    for name in names:
        commit(job, name, f"{name}\n".encode())
    require((job / "reduce/0").read_text().split() == names, "the partition is wrong")


ACTIONS: list[Callable[..., None]] = [
    write_at_once,
    read_copies,
    stray_quotes,
    open_statuses,
    long_keys,
    tiny_maps,
]

if __name__ == "__main__":
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    action = next(each for each in ACTIONS if each.__name__ == sys.argv[1])
    action(Path(sys.argv[2]), *sys.argv[3:])
