"""partitioner=random, order=random and seed."""

import errno
import itertools
import re
from collections import Counter
from pathlib import Path

import pytest
from kit.harness import commit, partitions, shufflefs, status
from kit.shuffling import failure, filled, new_job, reduced

RANDOM = {"partitioner": "random", "order": "random", "seed": 7}


def numbered(numbers, padding=0):
    return b"".join(b"%d%s\n" % (number, b" " * padding) for number in numbers)


def numbers_in(job):
    return [[int(line) for line in data.splitlines()] for data in partitions(job)]


def assert_uniform(counts, cells):
    """Chi-squared lies within four standard deviations of its mean: neither lumpy nor too even."""
    assert len(counts) == cells
    expected = counts.total() / cells
    chi_squared = sum((count - expected) ** 2 / expected for count in counts.values())
    assert abs(chi_squared - (cells - 1)) < 4 * (2 * (cells - 1)) ** 0.5


def test_a_seed_gives_the_same_shuffle_in_every_release(node):
    job = filled(node, numbered(range(6)), numbered(range(6, 12)), partitions=2, **RANDOM)
    assert numbers_in(job) == [[3, 4, 11, 9, 5], [10, 6, 2, 0, 1, 7, 8]]


@pytest.mark.parametrize("seed", [0, 1, 2**64 - 1])
def test_records_go_anywhere_alike_and_neighbours_part(node, seed):
    maps = [numbered(range(start, start + 25_000)) for start in range(0, 100_000, 25_000)]
    shards = numbers_in(filled(node, *maps, partitions=10, **RANDOM | {"seed": seed}))
    order = list(itertools.chain(*shards))
    assert sorted(order) == list(range(100_000))
    assert_uniform(Counter((n // 5000, at // 5000) for at, n in enumerate(order)), 400)
    shard_of = {n: r for r, shard in enumerate(shards) for n in shard}
    for distance, firsts in ((1, range(0, 100_000, 2)), (25_000, range(25_000))):
        assert_uniform(Counter((shard_of[n], shard_of[n + distance]) for n in firsts), 100)
    fours = zip(*[iter(order)] * 4, strict=True)
    assert_uniform(Counter(tuple(sorted(range(4), key=four.__getitem__)) for four in fours), 24)


def test_only_the_seed_the_name_and_the_place_count(node):
    def shuffled(*maps, **settings):
        return numbers_in(filled(node, *maps, partitions=3, **RANDOM | settings))

    alone = shuffled(numbered(range(500)))
    assert shuffled(numbered(range(500), padding=300)) == alone
    with_more = shuffled(numbered(range(500)), numbered(range(500, 900)))
    assert [[n for n in shard if n < 500] for shard in with_more] == alone
    assert shuffled(numbered(range(500)), seed=8) != alone
    assert shuffled(b"", numbered(range(500))) != alone


def test_nodes_retries_spills_and_ways_of_writing_change_nothing(node, make_cluster):
    maps = [numbered(range(i, 30_000, 3), padding=200) + b"1" * 300_000 + b"\n" for i in range(3)]
    expected = partitions(filled(node, *maps, partitions=2, **RANDOM))
    nodes = make_cluster(3, "--memory", "1M")
    name = new_job(nodes[0], maps=3, partitions=2, **RANDOM).name
    jobs = [each.mount / name for each in nodes]
    (jobs[0] / "map/2.tmp").write_bytes(maps[2][:100_000])
    (jobs[0] / "map/2.tmp").unlink()
    commit(jobs[1], "2", maps[2])
    shufflefs("map", jobs[2], "2", "--", "cat", input=maps[2])
    (jobs[2] / "map/1").write_bytes(maps[1])
    (jobs[0] / "map/_other").write_bytes(maps[0])
    (jobs[0] / "map/_other").rename(jobs[0] / "map/0")
    for job in jobs:
        shufflefs("wait", job)
        same = partitions(job) == expected
        assert same
    assert status(jobs[0])["spills"] > 3


def test_a_draft_that_was_placed_for_one_name_cannot_take_another(node):
    job = new_job(node, partitions=4, **RANDOM)
    commit(job, "a", b"1\n")
    with pytest.raises(FileExistsError):
        commit(job, "a", numbered(range(100)))
    with pytest.raises(OSError) as raised:
        (job / "map/a.tmp").rename(job / "map/b")
    assert raised.value.errno == errno.EINVAL
    assert any("write it again" in failed["reason"] for failed in status(job)["failed"])


def test_a_draft_is_checked_while_it_waits_for_its_name(node):
    assert "line 2" in failure(new_job(node, format="jsonl", **RANDOM), b"{}\n{\n")
    assert reduced(node, b"", format="csv", **RANDOM) == b""


def test_records_need_no_key_field(node):
    result = reduced(node, b'"text"\n{}\n7\n', format="jsonl", **RANDOM)
    assert sorted(result.split()) == [b'"text"', b"7", b"{}"]


@pytest.mark.slow
def test_ten_times_the_budget_stays_within_the_bound(make_node):
    node = make_node("--memory", "16M")
    data = numbered(range(10_000), padding=95) * 170
    job = filled(node, data, **RANDOM)
    assert (job / "reduce/0").stat().st_size == len(partitions(job)[0]) == len(data)
    facts = Path(f"/proc/{node.process.pid}/status").read_text()
    assert int(re.search(r"VmHWM:\s*(\d+) kB", facts)[1]) < (16 + 64) * 1024
