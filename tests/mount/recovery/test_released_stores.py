"""Stores that earlier releases wrote stay readable, and their maps stay the same maps."""

import errno
import os
import runpy
import shutil
import struct

import pytest
from kit.cluster import fails_with
from kit.harness import ROOT, commit, shufflefs, status
from kit.wire import decode

LOG_HEADER_SIZE = 32
RELEASED = sorted((ROOT / "tests" / "data").glob("store-v*"))
needs_owner = pytest.mark.skipif(os.geteuid() != 0, reason="the stored shuffles belong to root")


@pytest.fixture(params=RELEASED, ids=lambda path: path.name)
def released(request):
    return request.param


@pytest.fixture
def shuffles(released):
    return runpy.run_path(released / "contents.py")["SHUFFLES"]


@pytest.fixture
def store(released, tmp_path):
    return shutil.copytree(released / "store", tmp_path / "store", symlinks=True)


def files_of(store):
    return {p.relative_to(store): p.read_bytes() for p in store.rglob("*") if p.is_file()}


def assert_holds(node, shuffles):
    assert {path.name for path in node.mount.iterdir() if path.is_dir()} == set(shuffles)
    for name, shuffle in shuffles.items():
        job = node.mount / name
        assert status(job)["state"] == "complete"
        assert {path.name for path in (job / "map").iterdir()} == set(shuffle.blocks)
        for map_name, blocks in shuffle.blocks.items():
            assert (job / "map" / map_name).read_bytes() == b"".join(blocks)
            for number, block in enumerate(blocks):
                assert (job / "blocks" / map_name / str(number)).read_bytes() == block
        for number, totals in enumerate(status(job)["partitions"]):
            assert (job / "reduce" / str(number)).read_bytes() == shuffle.partition(number)
            assert totals["bytes"] == sum(len(blocks[number]) for blocks in shuffle.blocks.values())


def snapshot_end(log):
    """Format 1 has a snapshot of one record. Later ones end theirs with an empty record."""
    offset = LOG_HEADER_SIZE
    while True:
        (length,) = struct.unpack_from("<Q", log, offset)
        number_and_body = log[offset + 8 : offset + length - 8]
        offset += length
        if log.startswith(b"shufflefs log 1\n") or len(list(decode(number_and_body))) == 1:
            return offset


def test_the_sample_has_every_layout_and_records_after_its_snapshot(released):
    newer = ["*.merged"] if released != RELEASED[0] else []
    for pattern in ("*.data", "shuffle_*_2", "merged_shuffle_*", *newer):
        assert list((released / "store" / "shuffles").rglob(pattern))
    log = (released / "store" / "tracker.log").read_bytes()
    (durable,) = struct.unpack_from("<Q", log, 16)
    assert snapshot_end(log) < durable <= len(log)


def test_every_byte_reads_back_also_after_a_restart(make_node, store, shuffles):
    node = make_node(store=store)
    assert_holds(node, shuffles)
    assert_holds(node.restart(), shuffles)
    node.stop()
    shufflefs("check", store)


def test_check_passes_it_and_changes_nothing(released, store, shuffles):
    maps = sum(len(shuffle.blocks) for shuffle in shuffles.values())
    assert shufflefs("check", store).stdout == b"%d maps, 0 damaged\n" % maps
    assert files_of(store) == files_of(released / "store")


def test_check_notices_a_changed_byte_in_any_file(store):
    for path, content in files_of(store).items():
        changed = bytearray(content)
        changed[len(content) // 2] ^= 1
        (store / path).write_bytes(changed)
        assert shufflefs("check", store, check=False).returncode == 1, path
        (store / path).write_bytes(content)


@needs_owner
def test_the_same_input_still_gives_the_same_maps(make_node, store, shuffles):
    """Fails if the digest, a partitioner or a header's fingerprint has changed."""
    node = make_node(store=store)
    for name, shuffle in shuffles.items():
        for map_name in shuffle.blocks:
            commit(node.mount / name, map_name, shuffle.input(map_name))
        first, *_, last = shuffle.blocks
        with pytest.raises(FileExistsError):
            commit(node.mount / name, first, shuffle.input(last))
        (node.mount / name / "map" / f"{first}.tmp").unlink()
    assert_holds(node, shuffles)


@needs_owner
def test_new_maps_join_the_old_ones(make_node, store, shuffles):
    node = make_node(store=store)
    for name, shuffle in shuffles.items():
        first = next(iter(shuffle.blocks))
        (node.mount / name / "map" / first).unlink()
        commit(node.mount / name, first, shuffle.input(first))
        shufflefs("seal", node.mount / name)
    assert_holds(node.restart(), shuffles)


@needs_owner
@pytest.mark.parametrize("released", RELEASED[1:], ids=lambda path: path.name)
def test_a_draft_that_was_cut_short_takes_no_second_half(make_node, store, released):
    """Format 1 has no marks of drafts."""

    def append(path):
        with open(path, "ab") as file:
            file.write(b"fig\tthe second half\n")

    node = make_node(store=store)
    for draft in runpy.run_path(released / "contents.py")["CUT_DRAFTS"]:
        fails_with(errno.EIO, append, node.mount / draft)
