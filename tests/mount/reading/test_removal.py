"""Removing maps and shuffles."""

import contextlib
import errno
import os
import shutil

import pytest
from kit.expectations import fails_with, failures, maps, names, open_map, records
from kit.harness import commit, eventually, partitions, run, shell, shufflefs, status

REMOVERS = {
    "rm -r": lambda job: run("rm", "-r", job),
    "rm -rf": lambda job: run("rm", "-rf", job),
    "find -delete": lambda job: run("find", job, "-delete"),
    "rmtree": shutil.rmtree,
    "shufflefs rm": lambda job: shufflefs("rm", job),
}
STATES = "new open complete combined sealed sealed-empty drafts failed writing reading lost".split()


def bring_to(state, node, held):
    before = set(node.stored_files())
    settings = {"maps": 1} if state in ("complete", "combined", "reading", "lost") else {}
    job = node.create(
        state, partitions=3, **settings, combine="count" if state == "combined" else "none"
    )
    if state not in ("new", "sealed-empty"):
        commit(job, "m", records(100))
    if state.startswith("sealed"):
        (job / "sealed").touch()
    elif state == "combined":
        partitions(job)
    elif state == "drafts":
        (job / "map/.d").write_bytes(b"a\n")
    elif state == "failed":
        shell(f"exec sh -c 'echo a; exit 1' > {job}/map/broken", check=False)
    elif state == "writing":
        held.enter_context(contextlib.suppress(OSError))
        held.enter_context(open_map(job, "open")).write(b"a\n")
    elif state == "reading":
        held.enter_context(open(job / "reduce/0", "rb"))
    elif state == "lost":
        (data,) = (path for path in set(node.stored_files()) - before if path.suffix == ".data")
        data.write_bytes(b"")
        with fails_with(errno.EIO):
            partitions(job)
    return job


@pytest.mark.parametrize("remover", REMOVERS)
def test_a_shuffle_can_be_removed_in_every_state(node, remover):
    for state in STATES:
        with contextlib.ExitStack() as held:
            REMOVERS[remover](bring_to(state, node, held))
            assert names(node.mount) == [".node"], state
        eventually(lambda: not node.stored_files())
    assert names(node.restart().mount) == [".node"]


def test_rmdir_needs_the_maps_gone(node):
    job = node.create(partitions=1)
    commit(job, "m", b"a\n")
    with fails_with(errno.ENOTEMPTY):
        job.rmdir()
    (job / "map/m").unlink()
    job.rmdir()
    assert not job.exists()


@pytest.mark.parametrize("combine", ["none", "count"])
def test_removing_anything_else_loses_nothing(node, combine):
    job = node.create(partitions=2, maps=1, combine=combine)
    commit(job, "m", records(100))
    before = partitions(job), maps(job), status(job), (job / "config").read_bytes()
    run("rm", "-r", *(job / name for name in ("reduce", "blocks", "config", "status")))
    (job / "map").rmdir()
    assert (partitions(job), maps(job), status(job), (job / "config").read_bytes()) == before


@pytest.mark.parametrize("settings", [{"maps": 2}, {}], ids=["counted", "sealed"])
def test_removing_a_map_reopens_the_shuffle(node, settings):
    job = node.create(partitions=1, **settings)
    commit(job, "a", b"a\n")
    commit(job, "b", b"old\n")
    shufflefs("seal", job)
    assert partitions(job) == [b"a\nold\n"]
    (job / "map/b").unlink()
    now = status(job)
    assert (now["state"], now["generation"], now["maps_committed"]) == ("open", 1, 1)
    assert names(job / "reduce") == ["part-incomplete.tsv"]
    with fails_with(errno.ENODATA):
        (job / "reduce/part-00000.tsv").read_bytes()
    with fails_with(errno.ENOENT):
        (job / "blocks/b/0").read_bytes()
    commit(job, "b", b"new\n")
    shufflefs("seal", job)
    assert (partitions(job), (job / "blocks/b/0").read_bytes()) == ([b"a\nnew\n"], b"new\n")


@pytest.mark.parametrize("name", ["m", "m.tmp"])
def test_unlinking_aborts_an_open_attempt(node, name):
    job = node.create(partitions=1)
    file = open_map(job, name)
    file.write(records(20000))
    (job / "map" / name).unlink()
    with fails_with(errno.ESTALE):
        file.write(b"a\n")
    with contextlib.suppress(OSError):
        file.close()
    assert (names(job / "map"), maps(job), failures(job)) == ([], {}, {})
    eventually(lambda: not node.stored_files())


def test_a_writer_to_a_removed_shuffle_cannot_reach_its_successor(node):
    job = node.create(partitions=1)
    with contextlib.suppress(OSError), open_map(job, "m") as file:
        file.write(b"old\n")
        shufflefs("rm", job)
        node.create(partitions=1)
    assert (maps(job), failures(job)) == ({}, {})


@pytest.mark.parametrize("whole", [False, True], ids=["map", "shuffle"])
@pytest.mark.parametrize("path", ["reduce/0", "blocks/m/0", "map/m"])
def test_an_old_handle_gives_old_bytes_or_estale(node, path, whole):
    old = records(60000)
    new = old.replace(b"k", b"n")
    job = node.create(partitions=1, maps=1)
    commit(job, "m", old)
    with open(job / path, "rb", buffering=0) as file:
        assert file.read(100) == old[:100]
        if whole:
            shufflefs("rm", job)
            node.create(partitions=1, maps=1)
        else:
            (job / "map/m").unlink()
        commit(job, "m", new)
        assert (job / path).read_bytes() == new
        for offset in range(0, len(old), 100000):
            try:
                assert os.pread(file.fileno(), 100, offset) == old[offset : offset + 100]
            except OSError as error:
                assert error.errno == errno.ESTALE
