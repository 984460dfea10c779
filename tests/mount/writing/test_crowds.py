"""More writers than the memory budget has room for."""

import errno
import os
import re
import struct
from pathlib import Path

import pytest
from kit.cluster import KIB, MIB, fails_with, partition_of, records
from kit.harness import commit, partitions, status

BUDGET = 16 * MIB


@pytest.fixture
def node(make_node):
    return make_node("--memory", BUDGET)


def assert_within_limit(node):
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{node.process.pid}/status").read_text())
    assert int(peak[1]) * KIB < BUDGET + 64 * MIB


def open_draft(job, number):
    return (job / "map" / f"{number:04}.tmp").open("wb", buffering=0)


def rename_all(drafts):
    for draft in drafts:
        draft.close()
        os.rename(draft.name, draft.name.removesuffix(".tmp"))


def write_in_turns(job, maps, step):
    drafts = [open_draft(job, number) for number in range(len(maps))]
    for at in range(0, max(map(len, maps)), step):
        for draft, data in zip(drafts, maps, strict=True):
            draft.write(data[at : at + step])
    rename_all(drafts)


@pytest.mark.parametrize(
    "settings",
    [{}, {"spill_compress": False}, {"writer": "hash"}, {"writer": "hash", "consolidate": True}],
    ids=str,
)
def test_writers_that_run_out_of_buffers_midway_give_the_same_blocks(node, settings):
    count, long_record = 5, b"longlong\t" + b"x" * 200 * KIB + b"\n"
    maps = [records(number, 200 * KIB) + long_record + records(-1, KIB) for number in range(60)]
    job = node.create(partitions=count, maps=len(maps), sync=False, **settings)
    write_in_turns(job, maps, 50_001)
    assert partitions(job) == [partition_of(maps, number, count) for number in range(count)]
    lines = sum(data.count(b"\n") for data in maps)
    assert sum(each["records"] for each in status(job)["partitions"]) == lines
    assert not os.listdir(node.store / "scratch")


@pytest.mark.slow  # a sanitizer's memory is not the daemon's
@pytest.mark.parametrize("settings", [{}, {"partitions": 500}, {"combine": "first"}], ids=str)
def test_hundreds_of_writers_stay_within_the_memory_limit(node, settings):
    count, data = 600, records(0, 160 * KIB)
    job = node.create(maps=count, sync=False, **settings)
    write_in_turns(job, [data] * count, 80 * KIB)
    copies = 1 if "combine" in settings else count
    total = settings.get("partitions", 200)
    number = next(number for number in range(total) if partition_of([data], number, total))
    found = (job / "reduce" / str(number)).read_bytes()
    wanted = partition_of([data], number, total) * copies
    assert sorted(found.splitlines()) == sorted(wanted.splitlines())
    assert_within_limit(node)


def test_one_open_map_too_many_is_refused_until_another_ends(node):
    job = node.create(partitions=1, sync=False)
    most = 3072
    for number in range(most):
        (job / "map" / f"{number}.tmp").write_bytes(b"k\n")
    fails_with(errno.ENOMEM, commit, job, "extra", b"k\n")
    assert re.search(f"{most} maps are open.*--memory", str(status(job)))
    (job / "map/0.tmp").unlink()
    commit(job, "extra", b"k\n")


@pytest.mark.slow
def test_a_crowd_that_may_not_spill_is_refused_at_the_limit(node):
    job = node.create(partitions=500, spill=False)
    with pytest.raises(OSError) as refusal:
        for number in range(1000):
            (job / "map" / f"{number}.tmp").write_bytes(records(0, 96 * KIB))
    assert refusal.value.errno == errno.ENOMEM
    assert "--memory" in status(job)["last_error"]
    assert_within_limit(node)


@pytest.mark.slow
def test_a_map_whose_list_of_frames_cannot_fit_is_refused(node):
    count = 1 << 20
    job = node.create(partitions=count, format="framed")
    data = b"".join(struct.pack(">IIc", number, 1, b"x") for number in range(count))
    fails_with(errno.ENOMEM, commit, job, "m", data)
    assert_within_limit(node)
    assert re.search(r"more than \d+ frames.*--memory", status(job)["last_error"])


@pytest.mark.concurrent
def test_maps_that_close_faster_than_they_commit_wait_their_turn_and_all_commit(node):
    job = node.create(partitions=200, maps=500)
    maps = [records(number, 8 * KIB) for number in range(500)]
    files = [(job / "map" / str(number)).open("wb", buffering=0) for number in range(len(maps))]
    for file, data in zip(files, maps, strict=True):
        file.write(data)
    for file in files:
        file.close()
    assert (job / "reduce/7").read_bytes() == partition_of(maps, 7, 200)
    assert status(job)["failed"] == []
