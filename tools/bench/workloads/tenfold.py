"""Ten times the data in the same memory. The maps grow past the budget; their number stays."""

import inputs
from context import Bench
from job import Job
from measure import measure
from report import Ratio, Table


def workload(bench: Bench) -> Table:
    jobs = {
        "1 x": Job(bench, inputs.wide(bench)),
        "10 x": Job(bench, inputs.wide(bench, 10 * inputs.WIDE_ROWS)),
    }
    return Table(
        "tenfold: repartition",
        measure(bench, {name: job.trial for name, job in jobs.items()}),
        {name: job.data.size for name, job in jobs.items()},
        [Ratio("10 x", "1 x", 11)],
    )
