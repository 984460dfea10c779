"""Jobs that would take far more than the budget if the daemon let them."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import check
import inputs
from context import Bench
from files import drain, settle
from job import SUM, Job, partitions
from measure import MIB, Sample, Stopwatch, measure
from mount import Meter, nodes
from process import run
from report import Table

HANDLES = Path(__file__).parent.with_name("handles.py")
TIGHT = 32 * MIB
SMALL = 64 * MIB
NARROW_ROW_BYTES = 14


def _all_writers_at_once(job: Job, verify: bool) -> Sample:
    with nodes(job.bench, job.remote, job.memory) as (writer, reader):
        settle(job.data.files, job.bench.work)
        meter, watch = Meter(writer, reader), Stopwatch()
        job.create(writer)
        run(sys.executable, HANDLES, "write", *job.copies(writer))
        job.wait(writer)
        drain(partitions(reader))
        sample = meter.sample(watch.lap())
        if verify:
            job.check(job.data, partitions(reader))
        return sample


def _half_read(job: Job, verify: bool) -> Sample:
    with job.bench.scratch() as out, nodes(job.bench, job.remote, job.memory) as (writer, reader):
        settle(job.data.files, job.bench.work)
        meter, watch = Meter(writer, reader), Stopwatch()
        job.write(writer)
        run(sys.executable, HANDLES, "read", out / "result", *partitions(reader))
        sample = meter.sample(watch.lap())
        if verify:
            job.check(job.data, [out / "result"])
        return sample


def workload(bench: Bench) -> Table:
    wide = inputs.wide(bench, 20 * TIGHT // inputs.WIDE_ROW_BYTES)
    narrow = inputs.narrow(bench, 20 * TIGHT // NARROW_ROW_BYTES)
    # Nothing may shrink on the map side, or the partition would not be 20 times the budget.
    raw = {"partitions": "1", "map_side_combine": "false"}
    ordered = Job(bench, wide, {"partitions": 1, "order": "key"}, check.sorted_records, TIGHT)
    first = Job(bench, wide, {**raw, "combine": "first"}, check.first_records, TIGHT)
    summed = Job(bench, narrow, {**raw, **SUM}, check.sums, TIGHT)
    crowd = Job(bench, inputs.wide(bench, maps=64), memory=SMALL)
    held = partial(Job, bench, inputs.wide(bench), {"partitions": 500}, memory=SMALL)
    cases: dict[str, tuple[Callable[[Job, bool], Sample], Job]] = {
        "one large partition, sorted": (Job.trial, ordered),
        "one large partition, combine=first": (Job.trial, first),
        "one large partition, combine=sum:2": (Job.trial, summed),
        "64 writers at once": (_all_writers_at_once, crowd),
        "500 partitions half-read, local": (_half_read, held()),
        "500 partitions half-read, remote": (_half_read, held(remote=True)),
    }
    return Table(
        "memory: small budgets",
        measure(bench, {name: partial(trial, job) for name, (trial, job) in cases.items()}),
        {name: job.data.size for name, (_, job) in cases.items()},
    )
