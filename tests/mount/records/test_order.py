"""order and order_by, and the cache of computed partitions."""

import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from kit.harness import commit, eventually, partitions, run, status
from kit.shuffling import failure, filled, new_job, reduced


def lines(text):
    return text.replace(":", "\t").replace(" ", "\n").encode() + b"\n"


def random_lines(count, seed=1):
    rng = random.Random(seed)
    return [rng.randbytes(100).hex().encode() + b"\n" for _ in range(count)]


def cached_files(node):
    return [path for path in node.stored_files() if "scratch" in path.relative_to(node.store).parts]


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        ("none", "10:a 9:b -1:c 9:d :e 1e1:f -20:g 10:h"),
        ("key", ":e -1:c -20:g 10:a 10:h 1e1:f 9:b 9:d"),
        ("key-desc", "9:b 9:d 1e1:f 10:a 10:h -20:g -1:c :e"),
        ("numeric", ":e -20:g -1:c 9:b 9:d 10:a 1e1:f 10:h"),
        ("numeric-desc", "10:a 1e1:f 10:h 9:b 9:d -1:c -20:g :e"),
    ],
)
def test_every_order_is_stable_and_done_when_read(node, order, expected):
    maps = lines("10:a 9:b -1:c 9:d"), lines(":e 1e1:f -20:g 10:h")
    job = filled(node, *maps, order=order)
    assert partitions(job) == [lines(expected)]
    assert (job / "blocks/0/0").read_bytes() == maps[0]


def test_numbers_compare_beyond_the_precision_of_a_double(node):
    ordered = lines(f"-1e400 -1e-400 0 1e-400 0.1 0.10000000000000000001 {2**64} {2**64 + 1} 1e400")
    backwards = b"".join(reversed(ordered.splitlines(keepends=True)))
    assert reduced(node, backwards, order="numeric") == ordered


def test_keys_of_several_fields_compare_field_by_field(node):
    data = lines("ab:a a\1:a a:z a\0:a a:b")
    assert reduced(node, data, key="1,2", order="key") == lines("a:b a:z a\0:a a\1:a ab:a")


def test_order_by_orders_within_a_key(node):
    data = lines("b:9:x a:10:x b:10:x a:9:x a:9:y")
    assert reduced(node, data, order_by=2) == lines("a:10:x a:9:x a:9:y b:10:x b:9:x")
    result = reduced(node, data, order="key-desc", order_by="2:numeric,3:desc")
    assert result == lines("b:9:x b:10:x a:9:y a:9:x a:10:x")


def test_combined_partitions_follow_the_order(node):
    result = reduced(node, lines("9 10 1.0 9 1"), combine="count", order="numeric-desc")
    assert result == lines("10:1 9:2 1:1 1.0:1")


@pytest.mark.parametrize("settings", [{"order": "numeric"}, {"order_by": "1:numeric"}], ids=str)
def test_a_non_number_fails_the_map_and_not_the_reader(node, settings):
    reason = failure(new_job(node, **settings), lines("1 two"))
    assert all(words in reason for words in ("line 2", "'two'", *settings)), reason


def test_an_ordered_partition_equals_gnu_sort(make_node):
    data = b"".join(line[:3] + b"\t" + line[3:] for line in random_lines(30000))
    job = filled(make_node("--memory", "1M"), data, order="key", merge_fan_in=2)
    assert partitions(job) == [run("sort", "-s", "-t\t", "-k1,1", input=data).stdout]
    assert status(job)["spills"] > 2


def test_only_the_stat_of_a_combined_partition_computes_it(node):
    ordered = filled(node, lines("b a b"), order="key")
    combined = filled(node, lines("b a b"), combine="count")
    assert os.listdir(combined / "reduce") == ["part-00000.tsv"]
    assert (ordered / "reduce/part-00000.tsv").stat().st_size == 6
    assert node.info()["cache_bytes"] == 0
    assert (combined / "reduce/part-00000.tsv").stat().st_size == len(lines("a:1 b:2"))
    assert node.info()["cache_bytes"] > 0


@pytest.mark.concurrent
def test_a_partition_is_computed_once_however_many_read_it(make_node):
    node, records = make_node("--memory", "1M"), random_lines(20000)
    alone, shared = (filled(node, b"".join(records), combine="first") for _ in range(2))
    spills_of_the_map = status(alone)["spills"]
    expected = b"".join(sorted(records))
    assert partitions(alone) == [expected]
    one_computation = status(alone)["spills"] - spills_of_the_map
    names = ["0", "part-00000.tsv"] * 4
    before = status(shared)["spills"]
    with ThreadPoolExecutor(len(names)) as pool:
        assert all(
            pool.map(lambda name: (shared / "reduce" / name).read_bytes() == expected, names)
        )
    assert 0 < status(shared)["spills"] - before < 2 * one_computation
    assert len(cached_files(node)) == 2


@pytest.mark.concurrent
def test_the_cache_stays_within_its_size_and_evicted_partitions_come_back(make_node):
    node, records = make_node("--cache-size", "1M"), random_lines(20000)
    job = filled(node, b"".join(records), order="key", partitions=16)
    with ThreadPoolExecutor(4) as pool:
        first = list(pool.map(lambda path: path.read_bytes(), sorted((job / "reduce").iterdir())))
    assert sorted(b"".join(first).splitlines(keepends=True)) == sorted(records)
    assert all(part.splitlines() == sorted(part.splitlines()) for part in first)
    # The kernel releases a file some time after its close has returned.
    eventually(lambda: node.info()["cache_bytes"] <= 1 << 20)
    eventually(lambda: int(run("du", "-sb", node.store / "scratch").stdout.split()[0]) < 1.1e6)
    assert partitions(job) == first


def test_a_partition_larger_than_the_cache_can_be_read(make_node):
    node, records = make_node("--cache-size", "100K"), random_lines(5000)
    assert reduced(node, b"".join(records), combine="first") == b"".join(sorted(records))
    eventually(lambda: not cached_files(node))


def test_unlinking_a_partition_drops_only_its_cached_copy(node):
    job = filled(node, lines("b a b"), combine="count")
    assert partitions(job) == [lines("a:1 b:2")]
    (job / "reduce/part-00000.tsv").unlink()
    eventually(lambda: not cached_files(node))
    assert partitions(job) == [lines("a:1 b:2")]


def test_a_replaced_map_is_never_answered_from_the_cache(node):
    job = filled(node, lines("a a"), lines("b"), combine="count")
    assert partitions(job) == [lines("a:2 b:1")]
    (job / "map/1").unlink()
    commit(job, "1", lines("a cc"))
    assert partitions(job) == [lines("a:3 cc:1")]
