"""Writes tables as each engine does by default, under the engines' own Python.

It takes a JSON list of tables on standard input, each a dict of columns, and prints a JSON list of
[TABLE, FILE]. `table_driver.py binary` writes the first one in the engines' binary formats instead.
"""

import json
import sys

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.orc
import pyarrow.parquet

TYPES = {
    "key": pa.string(),
    "note": pa.string(),
    "whole": pa.int64(),
    "real": pa.float64(),
    "wild": pa.float64(),
    "user": pa.struct({"id": pa.string(), "tags": pa.list_(pa.int64())}),
}


def with_duckdb(table, path):
    duckdb.from_arrow(table).query("t", f"COPY t TO '{path}'")


def as_pandas(table):
    return table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)


def as_arrow_stream(table, path):
    with pa.ipc.new_stream(path, table.schema) as stream:
        stream.write(table)


def as_duckdb_database(table, path):
    with duckdb.connect(path) as database:
        database.from_arrow(table).create("t")


TEXT = {
    "duckdb.csv": with_duckdb,
    "duckdb.json": with_duckdb,
    "polars.csv": lambda table, path: pl.from_arrow(table).write_csv(path),
    "polars.json": lambda table, path: pl.from_arrow(table).write_ndjson(path),
    "pandas.csv": lambda table, path: as_pandas(table).to_csv(path, index=False),
    "pandas-indexed.csv": lambda table, path: as_pandas(table).to_csv(path),
    "pandas.json": lambda table, path: as_pandas(table).to_json(path, orient="records", lines=True),
    "pyarrow.csv": pa.csv.write_csv,
}
BINARY = {
    "Parquet": pa.parquet.write_table,
    "ORC": pa.orc.write_table,
    "Feather": pa.feather.write_feather,
    "Arrow": as_arrow_stream,
    "Avro": lambda table, path: pl.from_arrow(table).write_avro(path),
    "DuckDB": as_duckdb_database,
    "pickle": lambda table, path: as_pandas(table).to_pickle(path),
}


def main():
    written = []
    for index, columns in enumerate(json.load(sys.stdin)):
        table = pa.table({name: pa.array(values, TYPES[name]) for name, values in columns.items()})
        flat = table.select([name for name in columns if name != "user"])
        for name, write in (BINARY if sys.argv[1:] == ["binary"] else TEXT).items():
            write(table if name.endswith(".json") else flat, f"{index}-{name}")
            written.append([index, f"{index}-{name}"])
    print(json.dumps(written))


if __name__ == "__main__":
    main()
