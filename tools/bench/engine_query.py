"""`engine_query.py ENGINE JOB OUT FILE...` runs one query and prints its time and peak memory.

It runs under the engines' own Python, and imports them by name so that the rest of the
benchmark can be type-checked where they are not installed.
"""

import importlib
import json
import os
import resource
import sys
import time
from typing import Any

from files import CORES, PARTITIONS


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def duckdb_query(duckdb: Any, job: str, out: str, files: list[str]) -> None:
    value = "BIGINT" if job == "sum" else "VARCHAR"
    source = (
        f"read_csv([{', '.join(map(_quoted, files))}], delim='\t', header=false,"
        f" auto_detect=false, columns={{'k': 'VARCHAR', 'v': '{value}'}})"
    )
    query, options = {
        "repartition": (
            f"SELECT k, v, hash(k) % {PARTITIONS} AS p FROM {source}",
            ", PARTITION_BY (p)",
        ),
        "sum": (f"SELECT k, sum(v) FROM {source} GROUP BY k", ""),
        "sort": (f"SELECT k, v FROM {source} ORDER BY k", ""),
        "random": (f"SELECT k, v FROM {source} ORDER BY random()", ""),
    }[job]
    connection = duckdb.connect(config={"threads": CORES, "temp_directory": f"{out}.tmp"})
    connection.execute("SET enable_progress_bar = false")
    connection.execute(
        f"COPY ({query}) TO {_quoted(out)} (FORMAT csv, DELIMITER '\t', HEADER false{options})"
    )


def polars_query(pl: Any, job: str, out: str, files: list[str]) -> None:
    schema = {"k": pl.String, "v": pl.Int64 if job == "sum" else pl.String}
    frame = pl.scan_csv(files, separator="\t", has_header=False, schema=schema)
    target = out
    if job == "repartition":
        frame = frame.with_columns(p=pl.col("k").hash() % PARTITIONS)
        target = pl.PartitionBy(out, key="p", include_key=False)
    elif job == "sum":
        frame = frame.group_by("k").agg(pl.col("v").sum())
    elif job == "random":
        frame = frame.sort(pl.int_range(pl.len()).shuffle())
    else:
        frame = frame.sort("k")
    frame.sink_csv(target, separator="\t", include_header=False, mkdir=True)


def main() -> None:
    engine, job, out, *files = sys.argv[1:]
    os.environ["POLARS_MAX_THREADS"] = str(CORES)
    module = importlib.import_module(engine)
    start = time.perf_counter()
    {"duckdb": duckdb_query, "polars": polars_query}[engine](module, job, out, files)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(json.dumps({"seconds": seconds, "peak": peak}))


if __name__ == "__main__":
    main()
