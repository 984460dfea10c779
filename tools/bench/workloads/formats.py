"""The same records in each text format."""

import inputs
from context import Bench
from job import Job
from measure import measure
from report import Ratio, Table

FORMATS = {"tsv": {}, "csv": {"header": "false"}, "jsonl": {"key": "k"}}


def workload(bench: Bench) -> Table:
    jobs = {
        name: Job(bench, inputs.wide(bench, shape=name), {"format": name, **settings})
        for name, settings in FORMATS.items()
    }
    return Table(
        "formats: repartition",
        measure(bench, {name: job.trial for name, job in jobs.items()}),
        {name: job.data.size for name, job in jobs.items()},
        [Ratio(name, "tsv") for name in FORMATS if name != "tsv"],
    )
