"""`shufflefs cat` and `shufflefs export`."""

import json
import os

import pytest
from kit.engines import ask_duckdb
from kit.harness import BINARY, commit, partitions, run, shufflefs

HEADER = b'"Line\nbreak",Land\n'
ROWS = [b"%d,c%d\n" % (i, i % 7) for i in range(50)]


@pytest.fixture
def table(node):
    job = node.create(format="csv", key="land", partitions=20, maps=1)
    commit(job, "m", HEADER + b"".join(ROWS))
    return job


def files(folder):
    assert (folder / "_SUCCESS").exists() and not (folder / ".shufflefs").exists()
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("part*")}


def test_cat_prints_the_partitions_in_order_with_one_header(table):
    bodies = [part.removeprefix(HEADER) for part in partitions(table)]
    assert len(bodies) > 1
    assert shufflefs("cat", table).stdout == HEADER + b"".join(bodies)


def test_cat_keeps_the_first_line_where_there_is_no_header(node):
    job = node.create(format="csv", output_header=False, partitions=3, maps=1)
    commit(job, "m", HEADER + b"".join(ROWS))
    assert sorted(shufflefs("cat", job).stdout.splitlines(keepends=True)) == sorted(ROWS)


def test_a_partition_of_top_records_has_the_size_of_what_is_kept(node):
    job = node.create(combine="first", order_by="2:desc", partitions=1, maps=2)
    commit(job, "a", b"k\t1\n")
    commit(job, "b", b"k\t2\n")
    assert (job / "reduce/0").stat().st_size == 4
    assert shufflefs("cat", job).stdout == b"k\t2\n"


def test_an_unfinished_shuffle_gives_nothing(node, tmp_path):
    job = node.create(maps=2)
    commit(job, "m", b"k\n")
    for words in [("cat", job), ("export", job, tmp_path / "out")]:
        done = shufflefs(*words, check=False)
        assert (done.returncode, done.stdout) == (1, b"")
        assert b"not complete" in done.stderr
    assert not (tmp_path / "out").exists()


def test_export_copies_what_is_listed_and_overwrites_nothing(table, tmp_path):
    shufflefs("export", table, tmp_path / "a/b")
    listed = {path.name: path.read_bytes() for path in (table / "reduce").iterdir()}
    assert files(tmp_path / "a/b") == listed
    assert b"new or empty" in shufflefs("export", table, tmp_path / "a/b", check=False).stderr


def test_by_key_gives_each_key_a_file_with_the_header(table, tmp_path):
    shufflefs("export", table, tmp_path / "out", "--by-key")
    expected = {f"Land=c{k}/part.csv": HEADER + b"".join(ROWS[k::7]) for k in range(7)}
    assert files(tmp_path / "out") == expected


def test_by_key_finds_the_key_of_totals(node, tmp_path):
    job = node.create(key="3,2", combine="count", maps=1)
    commit(job, "m", b"1\ta/b\tx\n2\ta/b\tx\n3\t\ty\n")
    shufflefs("export", job, tmp_path / "out", "--by-key")
    assert files(tmp_path / "out") == {
        "field3=x/field2=a%2Fb/part.tsv": b"x\ta/b\t2\n",
        "field3=y/field2=__HIVE_DEFAULT_PARTITION__/part.tsv": b"y\t\t1\n",
    }


def test_by_key_gives_a_numeric_key_one_folder_however_it_is_spelled(node, tmp_path):
    job = node.create(key="1:numeric", null="NA", maps=1)
    commit(job, "m", b"1\ta\nNA\tb\n1.0\tc\n\td\n")
    shufflefs("export", job, tmp_path / "out", "--by-key")
    assert files(tmp_path / "out") == {
        "field1=1/part.tsv": b"1\ta\n1.0\tc\n",
        "field1=__HIVE_DEFAULT_PARTITION__/part.tsv": b"NA\tb\n\td\n",
    }


def test_by_key_needs_few_descriptors_for_keys_that_are_scattered(node, tmp_path):
    job = node.create(partitioner="field:2", partitions=2, maps=1, sync=False)
    rows = [b"%d\t%d\t%s\n" % (i % 500, i // 2000, b"x" * 5000) for i in range(4000)]
    commit(job, "m", b"".join(rows))
    run("prlimit", "--nofile=24", BINARY, "export", job, tmp_path / "out", "--by-key")
    expected = {f"field1={k}/part.tsv": b"".join(rows[k::500]) for k in range(500)}
    assert files(tmp_path / "out") == expected


def test_a_key_that_cannot_name_a_folder_leaves_nothing(node, tmp_path):
    job = node.create(maps=1)
    commit(job, "m", b"short\n" + b"k" * 300 + b"\n")
    done = shufflefs("export", job, tmp_path / "out", "--by-key", check=False)
    assert done.returncode == 1 and b"too long" in done.stderr
    assert os.listdir(tmp_path / "out") == []


@pytest.mark.engines
def test_duckdb_reads_odd_keys_back_from_the_folders(node, tmp_path):
    keys = ["Côte d'Ivoire", "a/b=c", "50%25", "..", 'q"\n\\', "a+b", "NULL", "null", "", None]
    job = node.create(format="jsonl", key="at.land", maps=1)
    rows = [json.dumps({"n": n, "at": {"land": key}}) for n, key in enumerate(keys)]
    commit(job, "m", "\n".join([*rows, '{"n": 99}']).encode())
    shufflefs("export", job, tmp_path / "out", "--by-key")
    query = (
        """SELECT "at.land" FROM read_json('out/*/*.jsonl', hive_partitioning = true) ORDER BY n"""
    )
    assert ask_duckdb(tmp_path, query) == [[[key] for key in [*keys, None]]]
