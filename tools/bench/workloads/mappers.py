"""What a real mapper gets: grep, which writes 4 KiB at a time. Only the writing is timed."""

from functools import partial
from pathlib import Path

import inputs
from context import Bench
from files import CORES, settle, tree
from job import Job, partitions
from measure import Sample, Stopwatch, measure
from mount import Meter, nodes
from process import Arg, run
from report import Ratio, Table

PLAIN = "grep > a plain file"
DIRECT = "grep > map/NAME"
RELAYED = "shufflefs map -- grep"

# Every record of `wide` has a full stop. The script gets a program, a folder and an input file.
GREP = 'grep -F . "$2"'
SCRIPTS = {
    PLAIN: f'exec {GREP} >"$1/${{2##*/}}"',
    DIRECT: f'exec {GREP} >"$1/map/${{2##*/}}"',
    RELAYED: f'exec "$0" map "$1" "${{2##*/}}" -- {GREP}',
}


def _map_each(job: Job, name: str, folder: Path) -> None:
    script: list[Arg] = ["sh", "-c", SCRIPTS[name], job.bench.shufflefs, folder]
    run("xargs", "-0", f"-P{CORES}", "-n1", *script, items=job.data.files)


def _to_files(job: Job, verify: bool) -> Sample:
    with job.bench.scratch() as out:
        settle(job.data.files, job.bench.work)
        watch = Stopwatch()
        _map_each(job, PLAIN, out)
        sample = Sample(watch.lap())
        if verify:
            job.check(job.data, tree(out))
        return sample


def _to_maps(job: Job, name: str, verify: bool) -> Sample:
    with nodes(job.bench, remote=False) as (node, _):
        settle(job.data.files, job.bench.work)
        meter, watch = Meter(node), Stopwatch()
        job.create(node)
        _map_each(job, name, node.job)
        job.wait(node)
        sample = meter.sample(watch.lap())
        if verify:
            job.check(job.data, partitions(node))
        return sample


def workload(bench: Bench) -> Table:
    job = Job(bench, inputs.wide(bench))
    ours = {name: partial(_to_maps, job, name) for name in (DIRECT, RELAYED)}
    rows = measure(bench, ours, {PLAIN: partial(_to_files, job)})
    ratios = [Ratio(RELAYED, DIRECT, 1), Ratio(DIRECT, PLAIN), Ratio(RELAYED, PLAIN)]
    return Table("mappers: writing with grep", rows, job.data.size, ratios)
