"""Spark through the plug-in and through its own shuffle: CPU in one JVM, and time on two nodes."""

import json
import re
import statistics
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from context import Bench
from files import CORES, PARTITIONS
from measure import Sample
from mount import Node, mounted
from process import LONG, BenchError, free_port, run
from report import Ratio, Table

SPARK_QUERY = Path(__file__).parents[1] / "spark_query.py"
US = "plug-in"
STOCK = "stock Spark"
SORTING = "stock Spark, bypassMergeThreshold=0"
WARM_UPS = 2

Jobs = dict[str, tuple[str, int, int]]  # the query, rows and maps
Runs = list[dict[str, float]]


@contextmanager
def _cluster(bench: Bench, workers: int) -> Iterator[list[Node]]:
    """The tracker, which Spark does not use, and then the workers."""
    tracker = f"127.0.0.1:{free_port()}"
    addresses = [tracker, *["127.0.0.1:0"] * workers]
    with ExitStack() as stack:
        homes = [stack.enter_context(bench.scratch()) for _ in addresses]
        yield [
            stack.enter_context(mounted(bench, home, flags=("--listen", own, "--join", tracker)))
            for home, own in zip(homes, addresses, strict=True)
        ]


def _measure(bench: Bench, master: str, workers: int, jobs: Jobs) -> dict[str, dict[str, Runs]]:
    """Gives the runs by job and contender, or nothing if Spark or the jar is missing."""
    jar = bench.build / "shufflefs-spark.jar"
    if bench.engines is None or not jar.exists():
        return {}
    with _cluster(bench, workers) as nodes, bench.scratch() as home:
        stock = {
            "spark.master": master,
            "spark.driver.memory": "2g",
            "spark.executor.memory": "2g",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.sql.adaptive.enabled": "false",
            "spark.sql.shuffle.partitions": str(PARTITIONS),
            # The executors stand for two machines, so neither may open the other's files.
            "spark.shuffle.readHostLocalDisk": "false",
        }
        ours = {
            "spark.driver.extraClassPath": str(jar),
            "spark.executor.extraClassPath": str(jar),
            "spark.shuffle.manager": "shufflefs.Manager",
            "spark.shuffle.sort.io.plugin.class": "shufflefs.DataIO",
            "spark.shufflefs.mount": ",".join(str(node.point) for node in nodes[1:]),
        }
        peers = {STOCK: stock, SORTING: stock | {"spark.shuffle.sort.bypassMergeThreshold": "0"}}
        plan = {
            "contenders": {US: stock | ours, **({} if bench.only_us else peers)},
            "jobs": {
                name: (query, int(rows * bench.scale), maps)
                for name, (query, rows, maps) in jobs.items()
                if re.search(bench.row, name)
            },
            "runs": bench.runs,
            "warm_ups": WARM_UPS,
            "daemons": [node.pid for node in nodes],
            "home": str(home),
        }
        python = bench.engines / "bin" / "python"
        answer = json.loads(run(python, SPARK_QUERY, json.dumps(plan), limit=LONG * bench.runs))
    if any(result != answer["results"][US] for result in answer["results"].values()):
        raise BenchError(f"the results differ: {answer['results']}")
    return dict(answer["figures"])


def _median(runs: Runs, *parts: str) -> float:
    return statistics.median(sum(run[part] for part in parts) for run in runs)


def _ratios(targets: dict[str, float]) -> list[Ratio]:
    return [
        Ratio(f"{job}, {US}", f"{job}, {peer}", target if peer == STOCK else None)
        for job, target in targets.items()
        for peer in (STOCK, SORTING)
    ]


def cpu(bench: Bench) -> Table:
    jobs = {
        "large blocks": ("repartition", 3_000_000, 4),
        "small blocks": ("repartition", 600_000, 40),
    }
    rows: dict[str, Sample | None] = {}
    for job, contenders in _measure(bench, f"local[{CORES}]", 1, jobs).items():
        for name, runs in contenders.items():
            seconds = _median(runs, "tasks", "daemons")
            per_block = seconds / (jobs[job][2] * PARTITIONS) * 1e6
            note = f"{per_block:.0f} µs a block; {_median(runs, 'jvm', 'daemons'):.2f} s with the"
            note += f" whole JVM; {_median(runs, 'wall'):.2f} s of wall time"
            rows[f"{job}, {name}"] = Sample(seconds, cpu=_median(runs, "daemons"), note=note)
    return Table(
        "spark-cpu: the time is the CPU of tasks and daemons",
        rows or {"Spark and the plug-in": None},
        0,
        _ratios({"large blocks": 0.95, "small blocks": 0.70}),
    )


def wall(bench: Bench) -> Table:
    jobs = {query: (query, 3_000_000, 4) for query in ("repartition", "sum", "sort")}
    rows: dict[str, Sample | None] = {
        f"{job}, {name}": Sample(_median(runs, "wall"), cpu=_median(runs, "daemons"))
        for job, contenders in _measure(bench, "local-cluster[2,1,2048]", 2, jobs).items()
        for name, runs in contenders.items()
    }
    return Table(
        "spark: two executors on two nodes",
        rows or {"Spark and the plug-in": None},
        0,
        _ratios(dict.fromkeys(jobs, 0.90)),
    )
