"""The workloads by name. To add one, write a module here and give it a row."""

from collections.abc import Callable

from context import Bench
from report import Table
from workloads import (
    engines,
    formats,
    hot_key,
    losing,
    mappers,
    memory,
    objects,
    remote,
    run,
    small_blocks,
    spark,
    tenfold,
    writers,
)

WORKLOADS: dict[str, Callable[[Bench], Table]] = {
    "repartition": engines.repartition,
    "sum": engines.sum_by_key,
    "unique": engines.sum_unique_keys,
    "sort": engines.sort,
    "run": run.workload,
    "random": engines.random_order,
    "formats": formats.workload,
    "writers": writers.workload,
    "mappers": mappers.workload,
    "remote": remote.workload,
    "objects": objects.workload,
    "replicas": losing.replicas,
    "commits": losing.commits,
    "small-blocks": small_blocks.workload,
    "cold-blocks": small_blocks.cold_reads,
    "many-partitions": small_blocks.many_partitions,
    "tenfold": tenfold.workload,
    "memory": memory.workload,
    "hot-key": hot_key.workload,
    "spark-cpu": spark.cpu,
    "spark": spark.wall,
}
