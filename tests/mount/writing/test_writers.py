"""The files that each writer keeps, through failures, crashes and deletion."""

import errno
import os
import random

import pytest
from kit.harness import commit, eventually, partitions, shufflefs, status
from kit.shuffling import WRITERS, failure, new_job

every_writer = pytest.mark.parametrize("writer", WRITERS)


def job_of(node, writer, **settings):
    return new_job(node, partitions=4, partitioner="field:1", **WRITERS[writer], **settings)


def records(seed, count, among=range(4)):
    """One block for each of those partitions; random enough that the store must write it."""
    rng = random.Random(seed)
    return [
        b"".join(b"%d\t%s\n" % (r, rng.randbytes(100).hex().encode()) for _ in range(count))
        for r in among
    ]


def joined(*maps):
    return [b"".join(blocks) for blocks in zip(*maps, strict=True)]


def block_files(node):
    return [path for path in node.stored_files() if path.suffix != ".meta"]


def stored_sizes(node):
    sizes = {}
    for path in node.stored_files():
        try:
            sizes[path.name] = path.stat().st_size
        except FileNotFoundError:
            continue
    return sizes


@pytest.mark.parametrize(
    ("writer", "count"), [("sort", 6), ("bypass", 6), ("hash", 9), ("consolidated", 4)]
)
def test_how_many_files_three_maps_in_a_row_make(node, writer, count):
    job = job_of(node, writer)
    for name, among in enumerate([(0, 1, 2, 3), (1, 3), (0, 1, 2)]):
        commit(job, str(name), b"".join(records(name, 5, among)))
    assert len(block_files(node)) == count
    assert len(node.stored_files()) == count + 3


def test_consolidated_writers_that_overlap_get_a_group_of_files_each(node):
    job, maps = job_of(node, "consolidated", maps=6), [records(i, 3000) for i in range(2)] * 3
    for pair in ((0, 1), (2, 3), (4, 5)):
        with (job / "map/a.tmp").open("wb") as a, (job / "map/b.tmp").open("wb") as b:
            for r in range(4):
                a.write(maps[pair[0]][r])
                b.write(maps[pair[1]][r])
        (job / "map/a.tmp").rename(job / f"map/{pair[0]}")
        (job / "map/b.tmp").rename(job / f"map/{pair[1]}")
    assert len(block_files(node)) == 2 * 4
    assert partitions(job) == joined(*maps)


@pytest.mark.parametrize("rival", [False, True])
def test_bypass_writer_keeps_what_fits_in_memory_until_a_rival_needs_it(make_node, rival):
    node = make_node("--memory", "32M")
    job = job_of(node, "bypass", maps=2, compress="none")
    parts, last = [records(seed, 10_000) for seed in range(5)], records(5, 10)
    part_size = sum(map(len, parts[0]))
    others = joined(*parts[:2]) if rival else last
    with (job / "map/1.tmp").open("wb", buffering=0) as large:
        for part in parts:
            large.write(b"".join(part))
        assert 0 < sum(stored_sizes(node).values()) < len(parts) * part_size / 2
        commit(job, "2", b"".join(others))
        assert (sum(stored_sizes(node).values()) > 6 * part_size) == rival
        large.write(b"".join(last))
    (job / "map/1.tmp").rename(job / "map/1")
    assert partitions(job) == joined(*parts, last, others)


@every_writer
def test_a_failed_attempt_leaves_no_bytes_behind(node, writer):
    job, first, last = job_of(node, writer, maps=2), records(1, 50), records(2, 50)
    commit(job, "1", b"".join(first))
    before = stored_sizes(node)
    failure(job, b"".join(records(3, 5000)) + b"no partition\n")
    eventually(lambda: stored_sizes(node) == before)
    commit(job, "2", b"".join(last))
    assert partitions(job) == joined(first, last)


@every_writer
def test_a_repeated_attempt_leaves_no_bytes_behind(node, writer):
    job, blocks = job_of(node, writer, maps=2), records(1, 50)
    commit(job, "1", b"".join(blocks))
    before = stored_sizes(node)
    commit(job, "1", b"".join(blocks))
    with pytest.raises(FileExistsError):
        commit(job, "1", b"".join(records(2, 50)))
    (job / "map/1.tmp").unlink()
    eventually(lambda: stored_sizes(node) == before)


@every_writer
def test_a_crash_keeps_what_committed_and_cuts_off_the_rest(make_node, writer):
    node = make_node("--memory", "4M")
    job, first, last = job_of(node, writer, maps=2), records(1, 500), records(2, 500)
    commit(job, "1", b"".join(first))
    before = stored_sizes(node)
    (job / "map/2.tmp").write_bytes(b"".join(records(3, 10000)))
    eventually(lambda: sum(stored_sizes(node).values()) > sum(before.values()))
    node.kill()
    node.start()
    eventually(lambda: stored_sizes(node) == before)
    commit(job, "2", b"".join(last))
    assert partitions(job) == joined(first, last)
    node.stop()
    shufflefs("check", node.store)


@every_writer
@pytest.mark.parametrize("removed", [0, 1, 2])
def test_removing_a_map_leaves_the_others_whole(node, writer, removed):
    job, maps = job_of(node, writer, maps=3), [records(i, 400) for i in range(3)]
    for index, blocks in enumerate(maps):
        commit(job, str(index), b"".join(blocks))
    (job / f"map/{removed}").unlink()
    maps[removed] = records(9, 700)
    commit(job, str(removed), b"".join(maps[removed]))
    assert partitions(job) == joined(*maps)
    node.restart()
    assert partitions(job) == joined(*maps)


@every_writer
def test_removing_every_map_or_the_shuffle_frees_the_store(node, writer):
    job = job_of(node, writer)
    for name in "ab":
        commit(job, name, b"".join(records(name, 50)))
    for name in "ab":
        (job / "map" / name).unlink()
    eventually(lambda: not node.stored_files())
    commit(job, "c", b"".join(records(1, 50)))
    shufflefs("rm", job)
    eventually(lambda: not node.stored_files())


@pytest.mark.parametrize("writer", ["hash", "consolidated"])
def test_a_cut_block_file_loses_its_map_which_can_be_written_again(node, writer):
    job, blocks = job_of(node, writer, maps=1), records(1, 50)
    commit(job, "a", b"".join(blocks))
    node.stop()
    os.truncate(block_files(node)[0], 100)
    node.start()
    with pytest.raises(OSError) as raised:
        partitions(job)
    assert raised.value.errno == errno.EIO
    eventually(lambda: status(job)["lost"] == ["a"])
    commit(job, "a", b"".join(blocks))
    assert partitions(job) == blocks
