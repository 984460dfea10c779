"""Every record reaches its partition, and the store holds it as Spark would."""

import errno
import itertools
import os
import random
import re
import struct

import lz4.block
import pytest
import xxhash
from kit.expectations import as_map, assert_discarded, fails_with, names, records, split
from kit.harness import commit, eventually, partitions, status


def assert_partitioned(job, inputs, count):
    """Where no writer combines, a partition keeps the order of maps and of their records."""
    expected = split(b"".join(inputs), count)
    assert names(job / "reduce") == [f"part-{number:05}.tsv" for number in expected]
    assert partitions(job) == list(expected.values())
    blocks = [expected.get(number, b"") for number in range(count)]
    sizes = [{"bytes": len(block), "records": block.count(b"\n")} for block in blocks]
    assert status(job)["partitions"] == sizes


@pytest.mark.parametrize("count", [1, 128, 129, 256, 257, 32769, 65537])
def test_output_equals_input(node, count):
    job = node.create(partitions=count, maps=2)
    # The last partition is the one whose number needs another bit.
    last = next(
        k for k in itertools.count() if xxhash.xxh3_64_intdigest(b"%d" % k) % count == count - 1
    )
    inputs = [records(6000, seed, keys=2000) + b"%d\tlast\n" % last for seed in range(2)]
    for number, data in enumerate(inputs):
        (job / f"map/{number}").write_bytes(data)
    assert_partitioned(job, inputs, count)


@pytest.mark.parametrize(
    ("count", "settings"),
    [(10000, {}), (10000, {"merge_fan_in": 2, "spill_compress": False}), (200, {})],
    ids=["sort", "many-passes", "bypass"],
)
def test_spills_need_few_descriptors(make_node, count, settings):
    node = make_node("--memory", "16M", prefix=["sh", "-c", 'ulimit -n 256 && exec "$@"', "sh"])
    job = node.create(partitions=count, maps=1, **settings)
    data = records(20000, width=400) * 8
    commit(job, "m", data)
    assert count == 200 or status(job)["spills"] > 2
    assert_partitioned(job, [data], count)
    assert len(node.stored_files()) == 3


def test_more_maps_than_descriptors(make_node):
    node = make_node(prefix=["sh", "-c", 'ulimit -n 256 && exec "$@"', "sh"])
    job = node.create(partitions=2, maps=400, sync=False)
    inputs = [records(5, seed) for seed in range(400)]
    for number, data in enumerate(inputs):
        commit(job, str(number), data)
    assert_partitioned(job, inputs, 2)


def test_without_spills_a_large_map_fails_at_the_budget(make_node):
    node = make_node("--memory", "16M")
    job = node.create(partitions=1000, spill=False)
    with fails_with(errno.ENOMEM):
        (job / "map/m").write_bytes(records(1000, width=400) * 100)
    assert "spill" in assert_discarded(node, job, "m")


@pytest.mark.parametrize(
    ("settings", "files"),
    [
        ({"bypass_threshold": 0}, 3 * 2),
        ({}, 3 * 2),
        ({"writer": "hash"}, 3 * 4),
        ({"writer": "hash", "consolidate": True}, 4),
    ],
    ids=["sort", "bypass", "hash", "consolidated"],
)
def test_each_writer_keeps_its_files_and_gives_the_same_bytes(node, settings, files):
    job = node.create(partitions=4, maps=3, **settings)
    inputs = [records(10000, seed) for seed in range(3)]
    for number, data in enumerate(inputs):
        with open(job / "map/aborted.tmp", "wb") as draft:
            draft.write(data)
        os.unlink(draft.name)
        commit(job, str(number), data)
    eventually(lambda: sum(path.suffix != ".meta" for path in node.stored_files()) == files)
    node.restart()
    assert_partitioned(job, inputs, 4)
    assert (job / "map/1").read_bytes() == as_map(inputs[1], 4)


def decode_lz4_blocks(stored):
    """Reads lz4-java's stream format, with each of its checks."""
    decoded, size = b"", 0
    while stored:
        magic, token, length, size, checksum = struct.unpack_from("<8sBIII", stored)
        payload, stored = stored[21 : 21 + length], stored[21 + length :]
        assert magic == b"LZ4Block" and token >> 4 in (1, 2) and size <= 1 << (10 + (token & 15))
        raw = lz4.block.decompress(payload, size) if token >> 4 == 2 else payload
        assert len(raw) == size
        assert checksum == (xxhash.xxh32_intdigest(raw, 0x9747B28C) & 0xFFFFFFF if raw else 0)
        decoded += raw
    assert size == 0, "the end marker is missing"
    return decoded


@pytest.mark.parametrize("compress", ["lz4", "none"])
@pytest.mark.parametrize("threshold", [0, 200], ids=["sort", "bypass"])
def test_data_and_index_are_in_the_format_of_spark(node, compress, threshold):
    job = node.create(partitions=5, format="framed", compress=compress, bypass_threshold=threshold)
    blocks = [b"", b"text " * 60000, random.Random(1).randbytes(200000), b"", b"hello"]
    pieces = [(n, blocks[n][at : at + 7000]) for at in range(0, 300000, 7000) for n in (4, 1, 2)]
    commit(job, "m", b"".join(struct.pack(">II", n, len(piece)) + piece for n, piece in pieces))
    data, index, _ = node.stored_files()
    assert re.fullmatch(r"shuffle_\d+_\d+_0\.data", data.name)
    assert index == data.with_suffix(".index")
    offsets, stored = struct.unpack(">6q", index.read_bytes()), data.read_bytes()
    assert (offsets[0], offsets[1], offsets[-1]) == (0, 0, len(stored))
    decode = decode_lz4_blocks if compress == "lz4" else bytes
    assert [decode(stored[start:end]) for start, end in itertools.pairwise(offsets)] == blocks
    assert [(job / f"blocks/m/{number}").read_bytes() for number in range(5)] == blocks


def test_an_empty_map_has_an_index_of_zeros(node):
    commit(node.create(partitions=3), "m", b"")
    assert [p.read_bytes() for p in node.stored_files() if p.suffix == ".index"] == [bytes(32)]
