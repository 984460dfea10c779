"""The three main jobs in Spark, through the plug-in and through Spark's own shuffle."""

import json
import statistics
from pathlib import Path

import inputs
from context import Bench
from measure import Sample
from mount import nodes
from process import LONG, BenchError, run
from report import Ratio, Table

SPARK_QUERY = Path(__file__).parents[1] / "spark_query.py"
US = "plug-in"
STOCK = "stock Spark"
MANAGER = "spark.shuffle.manager"
DATA_IO = "spark.shuffle.sort.io.plugin.class"


def _time(bench: Bench, python: Path, jar: Path, plan: dict[str, object]) -> dict[str, Sample]:
    with nodes(bench, remote=False) as (node, _), bench.scratch() as local:
        common = {
            "spark.driver.extraClassPath": str(jar),
            "spark.driver.memory": "4g",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.local.dir": str(local),
            "spark.shufflefs.mount": str(node.point),
        }
        contenders = {US: {MANAGER: "shufflefs.Manager", DATA_IO: "shufflefs.DataIO"}}
        if not bench.only_us:
            # Spelled out, since the first application's settings stay as the JVM's defaults.
            local_disk = "org.apache.spark.shuffle.sort.io.LocalDiskShuffleDataIO"
            contenders[STOCK] = {MANAGER: "sort", DATA_IO: local_disk}
        text = json.dumps({**plan, "common": common, "contenders": contenders})
        answer = json.loads(run(python, SPARK_QUERY, text, limit=LONG * bench.runs))
    if any(result != answer["results"][US] for result in answer["results"].values()):
        raise BenchError(f"the results differ: {answer['results']}")
    return {
        f"{job}, {name}": Sample(statistics.median(seconds))
        for job, times in answer["seconds"].items()
        for name, seconds in times.items()
    }


def workload(bench: Bench) -> Table:
    jar = bench.build / "shufflefs-spark.jar"
    if bench.engines is None or not any(bench.engines.glob("lib/python3*/site-packages/pyspark")):
        return Table("spark", {"pyspark": None}, 0)
    if not jar.exists():
        return Table("spark", {jar.name: None}, 0)
    jobs = {
        "repartition": inputs.wide(bench),
        "sum": inputs.narrow(bench),
        "sort": inputs.wide(bench),
    }
    # A Spark job is several times as long as any other here, so it gets a third of the runs.
    runs = max(1, bench.runs // 3)
    files = {job: [str(path) for path in data.files] for job, data in jobs.items()}
    samples = _time(bench, bench.engines / "bin" / "python", jar, {"jobs": files, "runs": runs})
    return Table(
        f"spark: warm, into the noop sink, runs: {runs}",
        {**samples},
        {f"{job}, {name}": data.size for job, data in jobs.items() for name in (US, STOCK)},
        [Ratio(f"{job}, {US}", f"{job}, {STOCK}", 1.1) for job in jobs],
    )
