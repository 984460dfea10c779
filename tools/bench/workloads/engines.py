"""The main jobs, beside DuckDB, Polars and Unix tools."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import check
import inputs
import peers
from context import Bench
from job import RANDOM, SORT, SUM, Job
from measure import Trial, measure
from report import Ratio, Table
from workloads.run import RUN, by_run

US = "shufflefs"
US_SYNCED = "shufflefs, sync=true"


def _compare(
    name: str,
    job: Job,
    target: float,
    tools: Mapping[str, Trial | None],
    other_ways: Mapping[str, Trial] | None = None,
) -> Table:
    synced = replace(job, settings={**job.settings, "sync": "true"})
    others = {
        "DuckDB": peers.engine(job.bench, "duckdb", name, job.data, job.check),
        "Polars": peers.engine(job.bench, "polars", name, job.data, job.check),
        **tools,
    }
    rows = measure(
        job.bench, {US: job.trial, US_SYNCED: synced.trial, **(other_ways or {})}, others
    )
    ratios = [Ratio(US, "DuckDB", target), Ratio(US_SYNCED, "DuckDB")]
    ratios += [Ratio(way, "DuckDB", target) for way in other_ways or {}]
    ratios += [Ratio(US, other) for other in others if other != "DuckDB"]
    return Table(f"{name}: {job.data.rows:,} records", rows, job.data.size, ratios)


def repartition(bench: Bench) -> Table:
    job = Job(bench, inputs.wide(bench))
    return _compare(
        "repartition", job, 0.45, {"mawk": peers.mawk_split(bench, job.data, job.check)}
    )


def sum_by_key(bench: Bench) -> Table:
    return _compare("sum", Job(bench, inputs.narrow(bench), SUM, check.sums), 0.35, {})


def sum_unique_keys(bench: Bench) -> Table:
    table = _compare(
        "sum", Job(bench, inputs.unique(bench), SUM, check.sums_of_many_keys), 0.60, {}
    )
    return replace(table, title=f"{table.title} whose keys hardly repeat")


def sort(bench: Bench) -> Table:
    job = Job(bench, inputs.wide(bench), SORT, check.sorted_records)
    return _compare("sort", job, 0.40, {"GNU sort": peers.gnu_sort(bench, job.data, job.check)})


def random_order(bench: Bench) -> Table:
    job = Job(bench, inputs.wide(bench), RANDOM, check.reordered)
    plain = replace(job, settings={**RANDOM, "compress": "none"})
    ways = {RUN: partial(by_run, job), f"{RUN}, compress=none": partial(by_run, plain)}
    return _compare("random", job, 0.50, {}, ways)
