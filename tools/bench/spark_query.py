"""`spark_query.py PLAN` times jobs under several settings, and prints the times as JSON.

PLAN is JSON: `common` settings, `contenders` (name: settings), `jobs` (name: files) and `runs`.
Every contender runs in the one JVM, so that none has warmer code than another. Like
engine_query.py, this runs under the engines' own Python.
"""

import importlib
import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from files import CORES, PARTITIONS

sql = importlib.import_module("pyspark.sql")
functions = importlib.import_module("pyspark.sql.functions")


@contextmanager
def application(settings: dict[str, str]) -> Iterator[Any]:
    builder = sql.SparkSession.Builder().master(f"local[{CORES}]").config(map=settings)
    with builder.config("spark.sql.shuffle.partitions", PARTITIONS).getOrCreate() as spark:
        yield spark


def query(spark: Any, job: str, files: list[str]) -> Any:
    schema = "k STRING, v " + ("BIGINT" if job == "sum" else "STRING")
    frame = spark.read.csv(files, schema=schema, sep="\t")
    if job == "repartition":
        return frame.repartition(PARTITIONS, "k")
    if job == "sum":
        return frame.groupBy("k").agg(functions.sum("v").alias("v"))
    return frame.orderBy("k")


def drain(frame: Any) -> float:
    start = time.perf_counter()
    frame.write.format("noop").mode("overwrite").save()
    return time.perf_counter() - start


def fingerprint(frame: Any) -> list[int]:
    """Observes the result, since an aggregate over it would let Spark drop the sort."""
    seen = sql.Observation()
    hashes = functions.sum(functions.hash("k", "v"))
    drain(frame.observe(seen, functions.count("*").alias("rows"), hashes.alias("hashes")))
    return [seen.get["rows"], seen.get["hashes"]]


def main() -> None:
    plan = json.loads(sys.argv[1])
    jobs = plan["jobs"]
    contenders = {name: plan["common"] | own for name, own in plan["contenders"].items()}
    results: dict[str, dict[str, list[int]]] = {}
    for name, settings in contenders.items():
        with application(settings) as spark:
            results[name] = {job: fingerprint(query(spark, job, jobs[job][:1])) for job in jobs}
    # The JVM's first large job also grows its heap, which would count against whoever is first.
    with application(next(iter(contenders.values()))) as spark:
        drain(query(spark, "repartition", jobs["repartition"]))
    seconds: dict[str, dict[str, list[float]]] = {job: {} for job in jobs}
    for _ in range(plan["runs"]):
        for job, files in jobs.items():
            for name, settings in contenders.items():
                with application(settings) as spark:
                    # Each application generates its code anew.
                    drain(query(spark, job, files[:1]))
                    seconds[job].setdefault(name, []).append(drain(query(spark, job, files)))
    print(json.dumps({"results": results, "seconds": seconds}))


if __name__ == "__main__":
    main()
