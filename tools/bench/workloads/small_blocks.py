"""Shuffles of very many small blocks."""

import os
import random
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import inputs
from context import Bench
from files import CORES, drain, settle, tree
from job import Job, partitions
from measure import MIB, Sample, Stopwatch, measure
from mount import Meter, mounted
from process import Arg, BenchError, run
from report import Ratio, Table

MANY = 1000
UNMERGED = ("--merge-maps", 0)
MERGE_WAIT = 60.0


def _processes_alone(job: Job, _verify: bool) -> Sample:
    """The job's own processes, with no mount: all that they write and read is thrown away."""
    settle(job.data.files, job.bench.work)
    watch = Stopwatch()
    run(
        "xargs",
        "-0",
        f"-P{CORES}",
        "-n1",
        "sh",
        "-c",
        'exec cat "$0" >/dev/null',
        items=job.data.files,
    )
    writing = watch.lap()
    drain(job.data.files)
    reading = watch.lap()
    return Sample(writing + reading, reading)


def workload(bench: Bench) -> Table:
    """The same amount of data in a million blocks and in 1,600."""
    few, many = inputs.wide(bench), inputs.wide(bench, maps=MANY)
    jobs = {}
    ratios = []
    for place, remote in (("local", False), ("remote", True)):
        large, small = f"8 x 200, {place}", f"1,000 x 1,000, {place}"
        jobs[large] = Job(bench, few, remote=remote)
        jobs[small] = Job(bench, many, {"partitions": MANY}, remote=remote)
        ratios.append(Ratio(small, large, 1.5))
    floor = {"its 2,000 processes alone": partial(_processes_alone, Job(bench, many))}
    return Table(
        "small-blocks: repartition, maps x partitions",
        measure(bench, {name: job.trial for name, job in jobs.items()}, floor),
        many.size,
        ratios,
    )


def _await_merging(store: Path, maps: int) -> None:
    """A node leaves fewer than 16 small maps as they are."""
    deadline = time.monotonic() + MERGE_WAIT
    while sum(path.suffix in (".meta", ".merging") for path in tree(store)) >= min(maps, 16):
        if time.monotonic() > deadline:
            raise BenchError("the maps were not merged")
        time.sleep(0.1)


def _evict(store: Path) -> None:
    run("sync", "--file-system", store)
    for path in tree(store):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _disk_reads(path: Path) -> int:
    """The read requests that the device under `path` has completed, for any process."""
    device = path.stat().st_dev
    counters = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat")
    if not counters.exists():
        raise BenchError(f"{path} is not on a block device; give another --work")
    return int(counters.read_text().split()[0])


def _cold(job: Job, merged: bool, verify: bool) -> Sample:
    flags = () if merged else UNMERGED
    with job.bench.scratch() as home:
        with mounted(job.bench, home, flags=flags) as node:
            job.write(node)
            if merged:
                _await_merging(node.store, MANY)
        _evict(node.store)
        before = _disk_reads(home)
        with mounted(job.bench, home, flags=flags) as node:
            # Reducers do not run in order, and the kernel's read-ahead would flatter those that do.
            paths = partitions(node)
            random.Random(1).shuffle(paths)
            meter, watch = Meter(node), Stopwatch()
            drain(paths)
            sample = meter.sample(watch.lap())
            reads = _disk_reads(home) - before
            if verify:
                job.check(job.data, paths)
    most = MANY * MANY // 10
    verdict = f"; at most {most:,}, {'met' if reads <= most else '**missed**'}" if merged else ""
    return replace(sample, note=f"{reads:,} disk reads{verdict}")


def cold_reads(bench: Bench) -> Table:
    job = Job(bench, inputs.wide(bench, maps=MANY), {"partitions": MANY})
    trials = {"merged": partial(_cold, job, True), "not merged": partial(_cold, job, False)}
    title = "cold-blocks: 1,000 x 1,000 from the disk, partitions in random order"
    return Table(title, measure(bench, trials), job.data.size)


def _some_partitions(job: Job, flags: tuple[Arg, ...], verify: bool) -> Sample:
    with job.bench.scratch() as home, mounted(job.bench, home, job.memory, flags) as node:
        job.write(node)
        if flags != UNMERGED:
            _await_merging(node.store, len(job.data.files))
        paths = partitions(node)
        some = random.Random(1).sample(paths, min(5000, len(paths)))
        settle(tree(node.store), job.bench.work)
        meter, watch = Meter(node), Stopwatch()
        drain(some, batch=500)
        sample = meter.sample(watch.lap())
        if verify:
            job.check(job.data, paths)
        return sample


def many_partitions(bench: Bench) -> Table:
    """The whole frame tables of ten maps would fit the budget, and those of twenty would not."""

    def trial(maps: int, flags: tuple[Arg, ...]) -> partial[Sample]:
        data = inputs.wide(bench, rows=maps * 150_000, maps=maps)
        return partial(
            _some_partitions, Job(bench, data, {"partitions": 50_000}, memory=32 * MIB), flags
        )

    trials = {
        "10 maps": trial(10, UNMERGED),
        "20 maps": trial(20, ()),
        "20 maps, not merged": trial(20, UNMERGED),
    }
    return Table(
        "many-partitions: reading 5,000 partitions of 50,000 in random order",
        measure(bench, trials),
        0,
        [Ratio(name, "10 maps", 2.5) for name in trials if name != "10 maps"],
    )
