"""Input past each stated limit is refused early, by a daemon that has little memory to lose."""

import errno
import os
import re
import struct
from pathlib import Path

import pytest
from kit.harness import commit, partitions, shufflefs, status

pytestmark = pytest.mark.slow  # a sanitizer cannot start under the cap

MIB = 1 << 20
BUDGET = 64 * MIB


@pytest.fixture
def node(make_node):
    """The cap leaves room for thread stacks; the peak of resident memory is checked at the end."""
    node = make_node("--memory", BUDGET, prefix=["prlimit", f"--data={768 * MIB}"])
    yield node
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{node.process.pid}/status").read_text())
    assert int(peak[1]) * 1024 < BUDGET + 64 * MIB


def write_until_refused(path, start, filler, most):
    """Returns the errno, which must come before `most` bytes of filler have been taken."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    try:
        with pytest.raises(OSError) as refusal:
            os.write(descriptor, start)
            while most > 0:
                most -= os.write(descriptor, filler())
    finally:
        os.closerange(descriptor, descriptor + 1)  # which ignores the same error, given again
    return refusal.value.errno


def assert_nothing_published(node, job, cause):
    (failure,) = status(job)["failed"]
    assert cause in failure["reason"]
    assert status(job)["maps_committed"] == 0
    assert node.stored_files() == []


PAST_THE_LIMIT = [
    ("partitions", 0),
    ("partitions", 1048577),
    ("partitions", 2**32 + 1),
    ("partitions", 2**64 + 1),
    ("partitions", -1),
    ("maps", 0),
    ("maps", 1000001),
    ("merge_fan_in", 1),
    ("merge_fan_in", 101),
    ("max_record", "2G"),
    ("max_record", "17179869185G"),
    ("delimiter", "ab"),
    ("escape", "ab"),
    ("key", 2**32 + 1),
    ("key", ",".join(map(str, range(1, 18)))),
]


def test_a_setting_past_its_limit_is_refused_and_changes_nothing(node):
    job = node.create()
    before = (job / "config").read_bytes()
    for key, value in PAST_THE_LIMIT:
        refused = shufflefs("create", node.mount / "other", f"--{key}={value}", check=False)
        assert refused.returncode != 0 and key.encode() in refused.stderr, (key, value)
        with pytest.raises(OSError) as refusal:
            (job / "config").write_text(f"{key}={value}\n")
        assert refusal.value.errno == errno.EINVAL, (key, value)
    assert (job / "config").read_bytes() == before
    assert not (node.mount / "other").exists()


def test_settings_at_their_limits_work(node):
    job = node.create(partitions=1048576, maps=1, merge_fan_in=100, partitioner="field:1")
    commit(job, "a", b"0\n1048575\n")
    assert sorted(os.listdir(job / "reduce")) == ["part-0000000.tsv", "part-1048575.tsv"]
    assert partitions(job) == [b"0\n", b"1048575\n"]
    assert not (job / "reduce/1048576").exists()
    assert not (job / f"reduce/{2**32}").exists()
    assert not (job / f"blocks/a/{2**64}").exists()
    assert status(node.create("many", maps=1000000))["maps_expected"] == 1000000


def test_endless_settings_are_refused(node):
    config = node.create() / "config"
    assert write_until_refused(config, b"key=", lambda: b"x" * MIB, 40 * MIB) == errno.EFBIG


@pytest.mark.parametrize(
    ("format", "start", "filler"),
    [
        ("tsv", b"k\t", b"x"),
        ("csv", b'k,v\nk,"', b"\n"),
        ("jsonl", b'{"1":', b"["),
    ],
)
def test_an_endless_record_is_refused_at_max_record(node, format, start, filler):
    job = node.create(format=format)
    write_until_refused(job / "map/a", start, lambda: filler * MIB, 20 * MIB)
    assert_nothing_published(node, job, "max_record")


@pytest.mark.parametrize(
    ("format", "lengths"),
    [
        ("pairs", (2**32 - 1, 0)),
        ("pairs", (2**31, 2**31)),
        ("pairs", (1, 16 * MIB)),
        ("framed", (0, 2**32 - 1)),
    ],
)
def test_a_declared_length_is_refused_before_its_bytes_come(node, format, lengths):
    job = node.create(format=format)
    write_until_refused(job / "map/a", struct.pack(">II", *lengths), lambda: bytes(4096), 4096)
    assert_nothing_published(node, job, "max_record")


def test_a_record_just_within_max_record_is_kept(node):
    job = node.create(partitions=1, maps=1)
    record = b"k\t" + b"x" * (16 * MIB - 3) + b"\n"
    commit(job, "a", record)
    assert partitions(job) == [record]


@pytest.mark.parametrize(
    ("settings", "data"),
    [
        ({"format": "framed"}, struct.pack(">II", 4, 1) + b"x"),
        ({"format": "framed"}, struct.pack(">II", 2**32 - 1, 1) + b"x"),
        ({"partitioner": "field:1"}, b"4\n"),
        ({"partitioner": "field:1"}, b"%d\n" % 2**64),
        ({"combine": "sum:2"}, b"k\t" + b"9" * 310 + b"\n"),
        ({"combine": "sum:2"}, b"k\t1e999999999\n"),
        ({"combine": "sum:2"}, b"k\t1e-999999999\n"),
    ],
)
def test_a_number_out_of_range_fails_the_map(node, settings, data):
    job = node.create(partitions=4, **settings)
    with pytest.raises(OSError) as refusal:
        commit(job, "a", data)
    assert refusal.value.errno == errno.EINVAL
    assert status(job)["maps_committed"] == 0


@pytest.mark.parametrize("map_side_combine", [True, False])
def test_a_sum_that_outgrows_38_digits_does_not_wrap(node, map_side_combine):
    job = node.create(partitions=1, maps=1, combine="sum:2", map_side_combine=map_side_combine)
    commit(job, "a", b"k\t%d\n" % (10**38 - 1) * 4)
    assert partitions(job) == [b"k\t%d\n" % (4 * (10**38 - 1))]


def test_without_spills_a_map_fails_at_the_budget(node):
    job = node.create(partitions=1000, spill=False)
    lines = b"".join(b"%d\t%s\n" % (i, b"x" * 100) for i in range(10000))
    assert write_until_refused(job / "map/a", b"", lambda: lines, BUDGET + 8 * MIB) == errno.ENOMEM
    assert_nothing_published(node, job, "spill")


def test_a_map_past_the_expected_number_is_refused(node):
    job = node.create(partitions=1, maps=1)
    commit(job, "a", b"k\n")
    with pytest.raises(OSError) as refusal:
        commit(job, "b", b"k\n")
    assert refusal.value.errno == errno.EROFS
    assert partitions(job) == [b"k\n"]


def test_a_write_far_past_the_end_is_refused(node):
    job = node.create()
    descriptor = os.open(job / "map/a", os.O_WRONLY | os.O_CREAT)
    try:
        with pytest.raises(OSError):
            os.pwrite(descriptor, b"k\n", 1 << 50)
    finally:
        os.closerange(descriptor, descriptor + 1)
    assert_nothing_published(node, job, "in sequence")


def test_names_end_at_255_bytes(node):
    job = node.create("j" * 255, partitions=1, maps=1)
    for path in (node.mount / ("j" * 256), job / "map" / ("m" * 256)):
        with pytest.raises(OSError) as refusal:
            path.write_bytes(b"k\n")
        assert refusal.value.errno == errno.ENAMETOOLONG
    shufflefs("map", job, "m" * 255, "--", "echo", "k")
    assert partitions(job) == [b"k\n"]
