"""Whole shuffles in one call, for the tests of settings and record rules."""

import errno
import itertools
import struct

import pytest

from kit.harness import commit, partitions, shufflefs, status

WRITERS = {
    "sort": {"writer": "sort", "bypass_threshold": 0},
    "bypass": {"writer": "sort", "bypass_threshold": 1000},
    "hash": {"writer": "hash"},
    "consolidated": {"writer": "hash", "consolidate": True},
}
_numbers = itertools.count()


def new_job(node, **settings):
    return node.create(f"job{next(_numbers)}", **{"partitions": 1, "sync": False, **settings})


def filled(node, *maps, **settings):
    """A complete shuffle of these maps; of one partition unless the settings say otherwise."""
    job = new_job(node, maps=len(maps), **settings)
    for index, data in enumerate(maps):
        commit(job, str(index), data)
    return job


def reduced(node, *maps, **settings):
    return b"".join(partitions(filled(node, *maps, **settings)))


def by_partition(job):
    paths = (job / "reduce").iterdir()
    return {int(path.stem.removeprefix("part-")): path.read_bytes() for path in paths}


def failure(job, data, code=errno.EINVAL):
    """Writes a map that must fail and publish nothing, and returns the reason that status gives."""
    before = status(job)["maps_committed"]
    with pytest.raises(OSError) as raised:
        commit(job, "bad", data)
    assert raised.value.errno == code
    report = status(job)
    assert report["maps_committed"] == before
    return report["failed"][0]["reason"]


def refusal(node, *flags):
    """What `create` says of flags that it must refuse as misuse."""
    done = shufflefs("create", node.mount / "refused", *flags, check=False)
    assert done.returncode == 2, done
    assert not (node.mount / "refused").exists()
    return done.stderr.decode()


def config(job):
    return dict(line.split("=", 1) for line in (job / "config").read_text().splitlines())


def framed(records):
    """Pairs of a partition and bytes, in that format."""
    return b"".join(struct.pack(">II", partition, len(data)) + data for partition, data in records)
