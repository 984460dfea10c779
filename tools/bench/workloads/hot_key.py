"""One key whose block is too large for 32-bit offsets."""

import json
from functools import partial

import inputs
from context import Bench
from files import settle
from job import Job
from measure import Sample, Stopwatch, measure
from mount import Meter, nodes
from process import SHORT, run
from report import Table

BLOCK_BYTES = 5 << 30


def _copy_block(job: Job, verify: bool) -> Sample:
    (source,) = job.data.files
    with job.bench.scratch() as out, nodes(job.bench, remote=False) as (node, _):
        settle([source], job.bench.work)
        meter, watch = Meter(node), Stopwatch()
        job.write(node)
        writing = watch.lap()
        status = json.loads(run("cat", node.job / "status", limit=SHORT))
        sizes = [partition["bytes"] for partition in status["partitions"]]
        run("cp", node.job / "blocks" / source.name / str(sizes.index(max(sizes))), out / "copy")
        reading = watch.lap()
        sample = meter.sample(writing + reading, reading)
        if verify:
            run("sh", "-c", 'exec cmp "$0" "$1" >&2', source, out / "copy")
        return sample


def workload(bench: Bench) -> Table:
    data = inputs.wide(bench, BLOCK_BYTES // inputs.WIDE_ROW_BYTES + 1, maps=1, shape="hot")
    rows = measure(bench, {"write, then cp": partial(_copy_block, Job(bench, data))})
    return Table(f"hot-key: one block of {data.size / (1 << 30):.2f} GiB", rows, data.size)
