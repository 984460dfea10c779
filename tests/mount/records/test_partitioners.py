"""hash, spark, range and field; create --sample and --like."""

import json
import random

import pytest
import xxhash
from kit.harness import BINARY, ROOT, commit, partitions, run, shufflefs
from kit.record_model import hash_partition, pair, spark_partition
from kit.shuffling import by_partition, config, failure, filled, new_job, refusal

KEYS = [b"key%d" % i for i in range(100)] + [b"x" * 17, b"y" * 129, b"z" * 5000]


def placed(job):
    """The partition of each line."""
    return {line: r for r, data in by_partition(job).items() for line in data.splitlines()}


def bounds(job):
    lines = (job / "config").read_text().splitlines()
    return [line.removeprefix("bound=") for line in lines if line.startswith("bound=")]


def test_hash_is_xxh3_of_the_key(node):
    job = filled(node, b"\n".join(KEYS), partitions=977)
    assert placed(job) == {key: xxhash.xxh3_64_intdigest(key) % 977 for key in KEYS}


def test_a_key_of_several_fields_has_a_length_before_each(node):
    job = filled(node, b"ab\tc\na\tbc\n", partitions=977, key="2,1")
    assert placed(job) == {
        b"ab\tc": xxhash.xxh3_64_intdigest(b"\0\0\0\1c\0\0\0\2ab") % 977,
        b"a\tbc": xxhash.xxh3_64_intdigest(b"\0\0\0\2bc\0\0\0\1a") % 977,
    }


def test_a_partition_depends_on_neither_format_nor_column(node):
    inputs = [
        (b"caf\xc3\xa9\tx\n", {}),
        (b"caf\xc3\xa9\r\n", {"key": 0}),
        (b'x,id\n1,"caf\xc3\xa9"\r\n', {"format": "csv", "key": "id"}),
        (json.dumps({"x": 1, "id": "café"}).encode(), {"format": "jsonl", "key": "id"}),
        (pair(b"x", b"caf\xc3\xa9"), {"format": "pairs", "key": 2}),
    ]
    for data, settings in inputs:
        job = filled(node, data, partitions=977, **settings)
        assert list(by_partition(job)) == [hash_partition(["café".encode()], 977)]


@pytest.mark.parametrize(("count", "column"), [(7, 2), (200, 3)])
def test_spark_places_keys_where_spark_did(node, count, column):
    table = (ROOT / "tests/data/spark_partitions.tsv").read_bytes()
    rows = {line: line.split(b"\t") for line in table.splitlines()[1:]}
    assert len(rows) == 60
    job = filled(
        node, table, header=True, output_header=False, partitioner="spark", partitions=count
    )
    assert placed(job) == {line: int(row[column]) for line, row in rows.items()}
    assert all(spark_partition(row[:1], count) == int(row[column]) for row in rows.values())


def test_field_takes_the_partition_from_the_record(node):
    job = filled(node, b"a\t2\nb\t0\nc\t2\n", partitions=3, partitioner="field:2")
    assert by_partition(job) == {0: b"b\t0\n", 2: b"a\t2\nc\t2\n"}
    for value in (b"3", b"-1", b"1.0", b"", b"4294967296"):
        reason = failure(new_job(node, partitions=3, partitioner="field:2"), b"a\t0\nb\t" + value)
        assert all(words in reason for words in ("line 2", "partitioner", "partitions=3")), reason


@pytest.mark.parametrize(
    ("order", "given", "expected"),
    [
        ("none", ["10", "5"], [b"10\n1\n", b"5\n20\n", b"9\n"]),
        ("key", ["10", "5"], [b"1\n10\n", b"20\n5\n", b"9\n"]),
        ("key-desc", ["5", "10"], [b"9\n5\n", b"20\n10\n", b"1\n"]),
        ("numeric", ["5", "1e1"], [b"1\n5\n", b"9\n10\n", b"20\n"]),
        ("numeric-desc", ["10", "5"], [b"20\n10\n", b"9\n5\n", b"1\n"]),
    ],
)
def test_a_bound_is_the_last_key_of_its_partition_in_the_order(node, order, given, expected):
    settings = {"partitions": 3, "partitioner": "range", "order": order, "bound": given}
    assert partitions(filled(node, b"9\n10\n5\n20\n1\n", **settings)) == expected


def test_sampled_bounds_balance_a_total_order(node, tmp_path):
    rng = random.Random(1)
    maps = [[b"%d\n" % rng.randrange(low, 10**6) for _ in range(4000)] for low in (-(10**6), 0)]
    files = [tmp_path / "a", tmp_path / "b"]
    for file, records in zip(files, maps, strict=True):
        file.write_bytes(b"".join(records))
    job = filled(node, *map(b"".join, maps), partitions=8, order="numeric", sample=files)
    parts = partitions(job)
    assert b"".join(parts) == b"".join(sorted(maps[0] + maps[1], key=int))
    assert all(990 <= part.count(b"\n") <= 1010 for part in parts)


def test_a_large_file_is_sampled_throughout_repeatably_and_only_in_part(node, tmp_path):
    file, count = tmp_path / "sorted.csv", 100000
    file.write_bytes(b"id,text\n" + b"".join(b"%06d,%s\n" % (i, b"x" * 200) for i in range(count)))
    flags = "--format", "csv", "--key", "id", "--partitions", "4", "--sample", file
    # A shell's count of bytes read takes in those of the children that it has waited for.
    script = '"$@" && grep rchar /proc/$$/io'
    report = run("sh", "-c", script, "sh", BINARY, "create", node.mount / "job", *flags).stdout
    assert int(report.split()[1]) < file.stat().st_size / 4
    found = [int(bound) / count for bound in bounds(node.mount / "job")]
    assert found == pytest.approx([0.25, 0.5, 0.75], abs=0.02)
    shufflefs("create", node.mount / "job", *flags)


def test_sampled_bounds_can_hold_any_bytes_and_several_fields(node, tmp_path):
    records = [b",\n", b" a,\\\n", b'"a\tb",\xff\n', b'"a\nb",1\n', b'"a\nb",2 \n', b"z,z\n"]
    file = tmp_path / "keys.csv"
    file.write_bytes(b"".join(reversed(records)))
    settings = {"format": "csv", "header": False, "key": "1,2", "partitions": 6}
    assert partitions(filled(node, file.read_bytes(), sample=file, **settings)) == records


def test_a_sample_with_fewer_keys_than_partitions_leaves_some_empty(node, tmp_path):
    file = tmp_path / "few"
    file.write_bytes(b"b\na\nb\n")
    assert partitions(filled(node, b"c\nb\na\n", partitions=9, sample=file)) == [
        b"a\n",
        b"b\n",
        b"c\n",
    ]


@pytest.mark.parametrize(
    ("content", "words"), [(None, "No such file"), (b"", "no records"), (b"1\nx\n", "line 2")]
)
def test_an_unusable_sample_makes_no_shuffle(node, tmp_path, content, words):
    file, job = tmp_path / "sample", node.mount / "job"
    if content is not None:
        file.write_bytes(content)
    done = shufflefs("create", job, "--order", "numeric", "--sample", file, check=False)
    assert (done.returncode, job.exists()) == (1, False)
    assert words in done.stderr.decode()


@pytest.mark.parametrize(
    "partitioning",
    [
        {"partitions": 13},
        {"partitions": 13, "partitioner": "spark"},
        {"partitions": 3, "partitioner": "range", "order": "numeric-desc", "bound": [30, 4]},
    ],
    ids=["hash", "spark", "range"],
)
def test_like_puts_equal_keys_of_two_shuffles_in_the_same_partition(node, partitioning):
    left = filled(node, b"".join(b"%d\n" % key for key in range(50)), **partitioning)
    right = node.create("right", like=left, format="jsonl", key="id", maps=1)
    commit(right, "a", b"".join(b'{"x":0,"id":%d}\n' % key for key in range(50)))
    found = {b"%d" % json.loads(line)["id"]: r for line, r in placed(right).items()}
    assert found == placed(left)


def test_like_copies_nothing_else_and_refuses_flags_that_would_undo_it(node):
    left = node.create("left", partitions=5, format="csv", key="id", combine="count", maps=3)
    assert config(node.create("right", like=left)) == config(node.create("plain", partitions=5))
    assert "left" in refusal(node, "--like", left, "--partitions", "6")
    assert "left" in refusal(node, "--like", left, "--partitioner", "spark")
