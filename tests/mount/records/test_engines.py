"""The recipes of docs/engines.md, run as printed by the engines themselves."""

import csv
import io
import os
import random
import re

import pytest
from kit.engines import run_with_engines
from kit.harness import ROOT, commit, partitions, status

pytestmark = pytest.mark.engines

WRITERS = ["DuckDB", "Polars", "pandas"]
READERS = [*WRITERS, "pyarrow", "Spark"]
# What CSV readers and writers change unless they are told not to.
AWKWARD = ['"open', 'a "b" c', '""', "it's", "NA", "null", "", "007", "a,b", " x ", "#1", "é\\n\\"]
AWKWARD += ["a\tb", "two\nlines"]
CSV = {"format": "csv", "key": "key"}


def recipe(engine):
    page = (ROOT / "docs/engines.md").read_text()
    return re.search(rf"^### {engine}\n.*?^```python\n(.*?)^```", page, re.M | re.S)[1]


def make_rows(seed):
    choose = random.Random(seed)
    keys = AWKWARD * 3 + [f"key{choose.randrange(5000)}" for _ in range(20000)]
    return [[key, choose.randrange(-(2**62), 2**62)] for key in keys]


def as_csv(rows):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([["key", "value"], *rows])
    return text.getvalue().encode()


def rows_in(data):
    return [[row["key"], int(row["value"])] for row in csv.DictReader(io.StringIO(data.decode()))]


@pytest.fixture
def drive(tmp_path):
    def drive(engine, *steps):
        return run_with_engines(
            "engine_driver.py", engine, recipe(engine), steps=steps, cwd=tmp_path
        )

    return drive


@pytest.mark.parametrize("engine", WRITERS)
def test_the_engine_writes_a_map(drive, node, engine):
    job = node.create(partitions=8, maps=1, **CSV)
    rows = make_rows(1)
    drive(engine, ["write", job, "a", rows])
    assert status(job)["state"] == "complete"
    assert os.listdir(job / "map") == ["a"]
    assert sorted(row for part in partitions(job) for row in rows_in(part)) == sorted(rows)


@pytest.mark.parametrize("engine", READERS)
def test_the_engine_reads_cold_remote_partitions_and_only_finished_ones(
    drive, make_cluster, engine
):
    """One test, so that each engine starts once."""
    writer, reader = make_cluster(2, "--memory", "128M")
    maps = {name: make_rows(name) for name in "abc"}
    events = writer.create("events", partitions=8, maps=3, **CSV)
    for name, rows in maps.items():
        commit(events, name, as_csv(rows))
    commit(writer.create("sparse", partitions=50, maps=1, **CSV), "a", as_csv([["k", 1]]))
    firsts = writer.create("firsts", partitions=4, maps=1, combine="first", **CSV)
    commit(firsts, "a", as_csv([["k", 27], ["k", 2]] * 9))
    commit(writer.create("partial", partitions=8, maps=2, **CSV), "a", as_csv(maps["a"]))
    writer.create("untouched", partitions=8, **CSV)
    assert reader.info()["fetched_bytes"] == 0

    names = ["events", "sparse", "firsts", "partial", "untouched"]
    whole, sparse, firsts, *unfinished = drive(engine, *(["read", reader.mount / n] for n in names))

    assert "error" not in whole, whole["error"]
    assert sorted(whole["rows"], key=repr) == sorted(sum(maps.values(), []), key=repr)
    assert reader.info()["fetched_bytes"] > 0
    assert sparse == {"rows": [["k", 1]]}
    assert firsts == {"rows": [["k", 27]]}
    for outcome in unfinished:
        assert re.search("part-incomplete|No data available", outcome.get("error", "")), outcome
