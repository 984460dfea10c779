"""The recipes of docs/engines.md, run as printed by the engines themselves."""

import json
import os
import random
import re
from pathlib import Path

import pytest
from kit.harness import ENVIRONMENT, ROOT, commit, partitions, run, status

pytestmark = pytest.mark.engines

PREFIX = os.environ.get("SHUFFLEFS_ENGINES")
WRITERS = ["DuckDB", "Polars", "pandas"]
READERS = [*WRITERS, "pyarrow", "Spark"]
# What CSV readers and writers change unless they are told not to.
AWKWARD = ['"open', 'a "b" c', '""', "it's", "NA", "null", "", "007", "a,b", " x ", "#1", "é\\n\\"]


def recipe(engine):
    page = (ROOT / "docs/engines.md").read_text()
    return re.search(rf"^### {engine}\n.*?^```python\n(.*?)^```", page, re.M | re.S)[1]


def make_rows(seed):
    choose = random.Random(seed)
    keys = AWKWARD * 3 + [f"key{choose.randrange(5000)}" for _ in range(20000)]
    return [[key, choose.randrange(-(2**62), 2**62)] for key in keys]


def as_tsv(rows):
    return "".join(f"{key}\t{value}\n" for key, value in rows).encode()


@pytest.fixture
def drive(tmp_path):
    if not PREFIX:
        pytest.skip("SHUFFLEFS_ENGINES is not set")
    python = Path(PREFIX).resolve() / "bin/python"
    environment = {
        **ENVIRONMENT,
        "PATH": f"{python.parent}:{ENVIRONMENT['PATH']}",
        "LC_ALL": "C.UTF-8",
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_DIRS": str(tmp_path),
    }

    def drive(engine, *steps):
        words = (python, ROOT / "tests/mount/kit/engine_driver.py", engine, recipe(engine))
        request = json.dumps(steps, default=str).encode()
        done = run(*words, input=request, env=environment, cwd=tmp_path, timeout=170)
        return json.loads(done.stdout.splitlines()[-1])

    return drive


@pytest.mark.parametrize("engine", WRITERS)
def test_the_engine_writes_a_map(drive, node, engine):
    job = node.create(partitions=8, maps=1)
    rows = make_rows(1)
    drive(engine, ["write", job, "a", rows])
    assert status(job)["state"] == "complete"
    assert os.listdir(job / "map") == ["a"]
    assert sorted(b"".join(partitions(job)).splitlines()) == sorted(as_tsv(rows).splitlines())


@pytest.mark.parametrize("engine", READERS)
def test_the_engine_reads_cold_remote_partitions_and_only_finished_ones(
    drive, make_cluster, engine
):
    """One test, so that each engine starts once."""
    writer, reader = make_cluster(2, "--memory", "128M")
    maps = {name: make_rows(name) for name in "abc"}
    events = writer.create("events", partitions=8, maps=3)
    for name, rows in maps.items():
        commit(events, name, as_tsv(rows))
    commit(writer.create("sparse", partitions=50, maps=1), "a", b"k\t1\n")
    commit(writer.create("summed", partitions=4, maps=1, combine="sum:2"), "a", b"k\t1\nk\t2\n" * 9)
    commit(writer.create("partial", partitions=8, maps=2), "a", as_tsv(maps["a"]))
    writer.create("untouched", partitions=8)
    assert reader.info()["fetched_bytes"] == 0

    names = ["events", "sparse", "summed", "partial", "untouched"]
    whole, sparse, summed, *unfinished = drive(engine, *(["read", reader.mount / n] for n in names))

    assert "error" not in whole, whole["error"]
    assert sorted(whole["rows"], key=repr) == sorted(sum(maps.values(), []), key=repr)
    assert reader.info()["fetched_bytes"] > 0
    assert sparse == {"rows": [["k", 1]]}
    assert summed == {"rows": [["k", 27]]}
    for outcome in unfinished:
        assert re.search("part-incomplete|No data available", outcome.get("error", "")), outcome
