"""The same amount of data in a million blocks and in 1,600."""

import inputs
from context import Bench
from job import Job
from measure import measure
from report import Ratio, Table


def workload(bench: Bench) -> Table:
    few, many = inputs.wide(bench), inputs.wide(bench, maps=1000)
    jobs = {}
    ratios = []
    for place, remote in (("local", False), ("remote", True)):
        large, small = f"8 x 200, {place}", f"1,000 x 1,000, {place}"
        jobs[large] = Job(bench, few, remote=remote)
        jobs[small] = Job(bench, many, {"partitions": 1000}, remote=remote)
        ratios.append(Ratio(small, large, 3))
    return Table(
        "small-blocks: repartition, maps x partitions",
        measure(bench, {name: job.trial for name, job in jobs.items()}),
        {name: job.data.size for name, job in jobs.items()},
        ratios,
    )
