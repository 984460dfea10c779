"""in_order=true, which stores framed records as they come."""

import errno
import random

import pytest
from kit.cluster import fails_with
from kit.harness import commit, partitions, shufflefs, status
from kit.shuffling import framed


@pytest.mark.parametrize("compress", ["none", "lz4"])
def test_it_gives_what_grouping_gives_and_never_spills(make_node, compress):
    node, rng = make_node("--memory", "16M"), random.Random(1)
    numbers = sorted(rng.choices(range(1000), k=400))
    data = framed((r, rng.randbytes(rng.choice([0, 9, 65_536, 200_000]))) for r in numbers)
    settings = {"format": "framed", "partitions": 1000, "maps": 1, "compress": compress}
    grouped, ordered = node.create("a", **settings), node.create("b", in_order=True, **settings)
    commit(grouped, "m", data)
    commit(ordered, "m", data)
    assert partitions(ordered) == partitions(grouped)
    assert status(ordered)["partitions"] == status(grouped)["partitions"]
    assert status(ordered)["spills"] == 0 < status(grouped)["spills"]


def test_record_out_of_order_fails_the_map(node):
    job = node.create(format="framed", partitions=4, in_order=True)
    fails_with(errno.EINVAL, commit, job, "m", framed([(0, b"a"), (2, b"b"), (1, b"c")]))
    assert "record 3: partition 1 comes after 2" in status(job)["failed"][0]["reason"]
    assert status(job)["maps_committed"] == 0


@pytest.mark.parametrize("flags", [(), ("--format", "framed", "--writer", "hash")])
def test_other_formats_and_writers_are_refused(node, flags):
    done = shufflefs("create", node.mount / "job", "--in-order", "true", *flags, check=False)
    assert done.returncode != 0
    assert b"in_order=true needs format=framed and writer=sort" in done.stderr
