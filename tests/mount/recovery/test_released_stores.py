"""Stores that earlier releases wrote stay readable, and their maps stay the same maps."""

import os
import runpy
import shutil
import struct

import pytest
from kit.harness import ROOT, commit, shufflefs, status

RELEASED = sorted((ROOT / "tests" / "data").glob("store-v*"))
pytestmark = pytest.mark.parametrize("released", RELEASED, ids=lambda path: path.name)
needs_owner = pytest.mark.skipif(os.geteuid() != 0, reason="the stored shuffles belong to root")


@pytest.fixture
def shuffles(released):
    return runpy.run_path(released / "contents.py")["SHUFFLES"]


@pytest.fixture
def store(released, tmp_path):
    return shutil.copytree(released / "store", tmp_path / "store")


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


def test_the_sample_has_every_layout_and_commands_after_its_snapshot(released):
    for pattern in ("*.data", "shuffle_*_2", "merged_shuffle_*"):
        assert list((released / "store" / "shuffles").rglob(pattern))
    log = (released / "store" / "tracker.log").read_bytes()
    durable, _, snapshot = struct.unpack_from("<QQQ", log, 16)
    assert 32 + snapshot < durable <= len(log)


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
