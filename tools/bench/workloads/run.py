"""A whole job, from files to files: by `shufflefs run`, and by hand through a mount."""

from functools import partial

import inputs
from context import Bench
from files import CORES, settle
from job import DEFAULTS, Job
from measure import MIB, Sample, Stopwatch, measure
from mount import nodes
from process import run
from report import Ratio, Table

RUN = "shufflefs run"
BY_HAND = "create, put, export and rm"


def by_run(job: Job, verify: bool) -> Sample:
    flags = [
        arg for key, value in {**DEFAULTS, **job.settings}.items() for arg in (f"--{key}", value)
    ]
    flags += ["--memory", f"{job.memory // MIB}M", "-j", CORES]
    with job.bench.scratch() as folder:
        settle(job.data.files, job.bench.work)
        watch = Stopwatch()
        run(job.bench.shufflefs, "run", *flags, "-o", folder / "out", *job.data.files)
        sample = Sample(watch.lap())
        if verify:
            job.check(job.data, sorted(folder.glob("out/part-*")))
        return sample


def _by_hand(job: Job, verify: bool) -> Sample:
    """Mounting is not timed, although `run` pays for starting its node."""
    with job.bench.scratch() as folder, nodes(job.bench, False, job.memory) as (node, _):
        settle(job.data.files, job.bench.work)
        watch = Stopwatch()
        job.create(node)
        run(job.bench.shufflefs, "put", node.job, *job.data.files)
        run(job.bench.shufflefs, "export", node.job, folder / "out")
        run(job.bench.shufflefs, "rm", node.job)
        sample = Sample(watch.lap())
        if verify:
            job.check(job.data, sorted(folder.glob("out/part-*")))
        return sample


def workload(bench: Bench) -> Table:
    job = Job(bench, inputs.wide(bench))
    rows = measure(bench, {RUN: partial(by_run, job), BY_HAND: partial(_by_hand, job)})
    title = f"run: {job.data.rows:,} records, from files to files"
    return Table(title, rows, job.data.size, [Ratio(RUN, BY_HAND, 1)])
