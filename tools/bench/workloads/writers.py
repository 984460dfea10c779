"""The four writers side by side."""

import inputs
from context import Bench
from job import Job
from measure import measure
from report import Ratio, Table

WRITERS = {
    "sort": {"writer": "sort", "bypass_threshold": "0"},
    "bypass": {"writer": "sort", "bypass_threshold": "200"},
    "hash": {"writer": "hash"},
    "hash, consolidated": {"writer": "hash", "consolidate": "true"},
}


def workload(bench: Bench) -> Table:
    data = inputs.wide(bench)
    trials = {name: Job(bench, data, settings).trial for name, settings in WRITERS.items()}
    targets = {"sort": 1.15}
    ratios = [Ratio(name, "bypass", targets.get(name)) for name in WRITERS if name != "bypass"]
    return Table("writers: repartition", measure(bench, trials), data.size, ratios)
