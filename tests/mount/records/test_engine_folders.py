"""Engines that write folders, by the recipes of docs/engines.md."""

import csv
import io
import re

import pytest
from kit.engines import run_with_engines
from kit.harness import ROOT, partitions

pytestmark = pytest.mark.engines

ENGINES = ["DuckDB", "Polars", "pyarrow", "Spark"]
AWKWARD = ['"open', 'a "b" c', "NA", "", "007", "a,b", " x ", "é\\", "two\nlines"]


def test_engines_exchange_parquet_between_nodes_and_spark_writes_csv(make_cluster, tmp_path):
    """One test, so that Spark starts once."""
    writer, reader = make_cluster(2, "--memory", "128M")
    for name in [*ENGINES, "unfinished"]:
        writer.create(name, format="files", partitions=3, maps=2)
    for name in ["names", *(f"wide-{engine}" for engine in ENGINES)]:
        writer.create(name, format="files", partitions=3, maps=1)
    writer.create("csv", format="csv", key="key", partitions=4, maps=1)
    page = (ROOT / "docs/engines.md").read_text()
    recipes = dict(re.findall(r"^### ([^\n]*)\n.*?^```python\n(.*?)^```", page, re.M | re.S))
    keys = AWKWARD * 5
    request = {
        "recipes": {heading: text for heading, text in recipes.items() if heading != "pandas"},
        "csv": {"key": keys, "value": list(range(len(keys)))},
    }

    seen = run_with_engines(
        "folder_driver.py", writer.mount, reader.mount, steps=request, cwd=tmp_path
    )

    assert seen["exchange_types"] == [[wrote, reads] for wrote in ENGINES for reads in ENGINES]
    for engine, error in seen["read_unfinished"].items():
        assert re.search("part-incomplete|No data available", error or ""), (engine, error)
    for engine, share in seen["read_two_columns"].items():
        assert 0.05 <= share <= 0.25, engine
    joined = [[f"{n % 50:03}", n, n % 50] for n in range(500) if n % 50 >= 40]
    assert sorted(seen["join"]) == sorted(joined)
    rows = [
        (int(row["value"]), row["key"])
        for part in partitions(reader.mount / "csv")
        for row in csv.DictReader(io.StringIO(part.decode()))
    ]
    assert sorted(rows) == list(enumerate(keys))
