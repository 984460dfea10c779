"""Runs the recipes of docs/engines.md that write folders, under the engines' own Python.

`folder_driver.py WRITER_MOUNT READER_MOUNT` takes the recipes, by heading, as JSON on standard
input. It prints what the engines read, as JSON. The test has made the shuffles.
"""

import datetime
import decimal
import functools
import json
import random
import sys
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
from engine_driver import start_spark
from pyarrow import dataset, parquet

ENGINES = ["DuckDB", "Polars", "pyarrow", "Spark"]
PARTITIONS = 3
SCHEMA = pa.schema(
    {
        "key": pa.string(),
        "value": pa.int64(),
        "price": pa.decimal128(12, 2),
        "day": pa.date32(),
        "ratio": pa.float64(),
        "paid": pa.bool_(),
        "tags": pa.list_(pa.int32()),
    }
)


def make_rows(numbers):
    day = datetime.date(2020, 1, 1)
    return [
        (
            f"{n % 50:03}",
            2**60 + n,
            decimal.Decimal(n).scaleb(-2),
            day + datetime.timedelta(n),
            n / 7 if n % 5 else None,
            n % 2 == 0,
            [n, -n],
        )
        for n in numbers
    ]


def as_table(rows):
    return pa.table(list(map(list, zip(*rows, strict=True))), schema=SCHEMA)


def spelled(rows):
    """Equal only if the types are."""
    return sorted(repr(tuple(row)) for row in rows)


class Engines:
    def __init__(self, sources):
        self.spark = start_spark()
        self.recipes = {heading: {} for heading in sources}
        for heading, source in sources.items():
            exec(source, self.recipes[heading])

    def frame(self, engine, table):
        makers = {"DuckDB": duckdb.from_arrow, "Polars": pl.from_arrow, "pyarrow": pa.table}
        return makers.get(engine, self.spark.createDataFrame)(table)

    def write(self, engine, job, name, table):
        write = self.recipes[f"Parquet with {engine}"]["write_map"]
        write(str(job), name, self.frame(engine, table), PARTITIONS)

    def read(self, engine, job, columns):
        read = self.recipes[f"Parquet with {engine}"]["read_result"]
        if engine == "Spark":
            return read(self.spark, job).select(*columns).collect()
        if engine == "DuckDB":
            return read(job).select(*columns).fetchall()
        if engine == "Polars":
            return read(job).select(columns).collect().rows()
        return list(zip(*read(job).to_table(columns).to_pydict().values(), strict=True))


def error_of(action):
    try:
        action()
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def exchange_types(engines, writer, reader):
    """The pairs of a writing and a reading engine between which all rows came through."""
    maps = {"a": make_rows(range(300)), "b": make_rows(range(300, 500))}
    for engine in ENGINES:
        for name, rows in maps.items():
            engines.write(engine, writer / engine, name, as_table(rows))
    expected = spelled(maps["a"] + maps["b"])
    return [
        [wrote, reads]
        for wrote in ENGINES
        for reads in ENGINES
        if spelled(engines.read(reads, reader / wrote, SCHEMA.names)) == expected
    ]


def read_unfinished(engines, writer, reader):
    job = reader / "unfinished"
    engines.write("DuckDB", writer / "unfinished", "a", as_table(make_rows(range(100))))
    reads = {name: functools.partial(engines.read, name, job, ["key"]) for name in ENGINES}
    # With a schema and a filter, an engine opens only the files of that partition.
    typed = engines.spark.read.schema("key STRING, part INT")
    reads["Spark, filtered"] = lambda: typed.parquet(f"{job}/reduce").where("part = 1").count()
    schema = pa.schema({"key": pa.string(), "part": pa.int32()})
    reads["pyarrow, filtered"] = lambda: dataset.dataset(
        job / "reduce", schema, partitioning="hive"
    ).to_table(filter=dataset.field("part") == 1)
    return {name: error_of(read) for name, read in reads.items()}


def read_two_columns(engines, writer, reader):
    """The share of the table's bytes that each engine fetches. Each reads a copy of its own."""
    choose, rows = random.Random(1), 30000
    columns = {
        f"c{n}": pa.Array.from_buffers(
            pa.int64(), rows, [None, pa.py_buffer(choose.randbytes(8 * rows))]
        )
        for n in range(40)
    }
    stream = pa.BufferOutputStream()
    parquet.write_table(pa.table(columns), stream, use_dictionary=False)
    data = stream.getvalue()
    expected = sorted(zip(columns["c3"].to_pylist(), columns["c17"].to_pylist(), strict=True))

    def fetched():
        return json.loads((reader / ".node").read_bytes())["fetched_bytes"]

    shares = {}
    for engine in ENGINES:
        draft = writer / f"wide-{engine}/map/a.tmp"
        (draft / "part=1").mkdir(parents=True)
        (draft / "part=1/wide.parquet").write_bytes(data)
        draft.rename(draft.with_name("a"))
        before = fetched()
        got = engines.read(engine, reader / f"wide-{engine}", ["c3", "c17"])
        assert sorted(map(tuple, got)) == expected
        shares[engine] = (fetched() - before) / len(data)
    return shares


def join(engines, writer, reader):
    names = pa.table({"key": [f"{n:03}" for n in range(40, 60)], "name": list(range(40, 60))})
    engines.write("DuckDB", writer / "names", "a", names)
    engines.recipes["Joining two tables"]["join"](reader / "DuckDB", reader / "names", "joined")
    return duckdb.sql(
        "SELECT key, value - (1::BIGINT << 60), name FROM 'joined/*.parquet'"
    ).fetchall()


def write_csv(engines, job, rows):
    frame = engines.spark.createDataFrame(pa.table(rows)).repartition(3)
    (job / "map/a.tmp/stale").mkdir(parents=True)
    (job / "map/a.tmp/stale/old.csv").write_text("key,value\nstale,0\n")
    engines.recipes["Spark"]["write_map"](job, "a", frame)


def main():
    writer, reader = map(Path, sys.argv[1:])
    request = json.load(sys.stdin)
    engines = Engines(request["recipes"])
    steps = [exchange_types, read_unfinished, read_two_columns, join]
    outcomes = {step.__name__: step(engines, writer, reader) for step in steps}
    write_csv(engines, writer / "csv", request["csv"])
    engines.spark.stop()
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main()
