"""Jobs that would take far more than the budget if the daemon let them."""

import re
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import check
import inputs
from context import Bench
from files import drain, settle
from job import RANDOM, SUM, Job, partitions
from measure import MIB, Sample, Stopwatch, Trial, measure
from mount import Meter, nodes
from process import Arg, BenchError, run
from report import Ratio, Table
from workloads import crowded

HANDLES = Path(__file__).parent.with_name("handles.py")
TIGHT = 32 * MIB
SMALL = 64 * MIB
NARROW_ROW_BYTES = 14
SORTED = "one large partition, sorted"
SUMMED = "one large partition, combine=sum:2"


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


def _large_data(bench: Bench) -> dict[str, Trial]:
    """Inputs are made only when a row needs them."""
    wide = partial(inputs.wide, bench, 20 * TIGHT // inputs.WIDE_ROW_BYTES)
    narrow = partial(inputs.narrow, bench, 20 * TIGHT // NARROW_ROW_BYTES)
    tenfold = partial(inputs.wide, bench, 10 * TIGHT // inputs.WIDE_ROW_BYTES)
    # Nothing may shrink on the map side, or the partition would not be 20 times the budget.
    raw = {"partitions": "1", "map_side_combine": "false"}
    ordered = {"partitions": "1", "order": "key"}

    def held(remote: bool, verify: bool) -> Sample:
        job = Job(bench, inputs.wide(bench), {"partitions": 500}, memory=SMALL, remote=remote)
        return _half_read(job, verify)

    def whole(
        data: Callable[[], inputs.Dataset], settings: Mapping[str, Arg], verdict: check.Check
    ) -> Trial:
        return lambda verify: Job(bench, data(), settings, verdict, TIGHT).trial(verify)

    def crowd(verify: bool) -> Sample:
        return _all_writers_at_once(Job(bench, inputs.wide(bench, maps=64), memory=SMALL), verify)

    first = {**raw, "combine": "first"}
    return {
        SORTED: whole(wide, ordered, check.sorted_records),
        "one large partition, combine=first": whole(wide, first, check.first_records),
        SUMMED: whole(narrow, {**raw, **SUM}, check.sums),
        "one large partition, in random order": whole(
            tenfold, {"partitions": "1", **RANDOM}, check.reordered
        ),
        "64 writers at once": crowd,
        "500 partitions half-read, local": partial(held, False),
        "500 partitions half-read, remote": partial(held, True),
    }


def workload(bench: Bench) -> Table:
    trials = {**({} if bench.tenfold else _large_data(bench)), **crowded.trials(bench)}
    chosen = {name: trial for name, trial in trials.items() if re.search(bench.row, name)}
    if not chosen:
        raise BenchError("\n".join([f"no row matches '{bench.row}'; the rows are:", *trials]))
    ratios = [Ratio(SUMMED, SORTED, 1.5)] if SUMMED in chosen else []
    return Table("memory: small budgets", measure(bench, chosen), 0, ratios)
