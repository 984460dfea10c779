"""What tests of one node write, and what they should then read."""

import contextlib
import errno
import os
import random
from collections import defaultdict

import pytest
import xxhash

from kit.harness import eventually, status


@contextlib.contextmanager
def fails_with(code):
    with pytest.raises(OSError) as caught:
        yield
    assert errno.errorcode[caught.value.errno] == errno.errorcode[code]


def records(count, seed=0, width=20, keys=1 << 40):
    """TSV whose values compress to about half."""
    rng = random.Random(seed)
    return b"".join(
        b"k%d\t%s\n" % (rng.randrange(keys), rng.randbytes(rng.randint(1, width)).hex().encode())
        for _ in range(count)
    )


def split(data, count):
    """The non-empty hash partitions of TSV, by number."""
    parts = defaultdict(list)
    for line in data.splitlines(keepends=True):
        parts[xxhash.xxh3_64_intdigest(line.split(b"\t")[0]) % count].append(line)
    return {number: b"".join(parts[number]) for number in sorted(parts)}


def as_map(data, count):
    return b"".join(split(data, count).values())


def names(folder):
    return sorted(os.listdir(folder))


def maps(job):
    """The committed maps' bytes, by name."""
    return {name: (job / "map" / name).read_bytes() for name in names(job / "blocks")}


def failures(job):
    return {entry["map"]: entry["reason"] for entry in status(job)["failed"]}


def open_map(job, name, flags=os.O_TRUNC):
    """An unbuffered file, so that each call is one system call."""
    return open(os.open(job / "map" / name, os.O_WRONLY | os.O_CREAT | flags), "wb", buffering=0)


def assert_discarded(node, job, name):
    """Returns the reason."""
    assert maps(job) == {}
    reason = eventually(lambda: failures(job).get(name))
    eventually(lambda: not node.stored_files() and not names(job / "map"))
    return reason


def fill(folder, files):
    """Writes files, given by their paths below the folder, and returns that."""
    folder.mkdir(exist_ok=True)
    for path, data in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)
    return folder


def contents(folder):
    """The reverse of fill."""
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def commit_folder(job, name, files):
    fill(job / "map" / f"{name}.tmp", files).rename(job / "map" / name)
