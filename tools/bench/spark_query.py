"""`spark_query.py PLAN` measures jobs under several settings, and prints the figures as JSON.

PLAN is JSON: `contenders` (name: settings), `jobs` (name: [query, rows, maps]), `runs`, `warm_ups`,
the process ids of the `daemons`, and a `home` for Spark's workers. Each contender has an
application and a JVM of its own, and they take turns. Like engine_query.py, this runs under the
engines' own Python.
"""

import importlib
import json
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from files import PARTITIONS

pyspark = importlib.import_module("pyspark")
sql = importlib.import_module("pyspark.sql")
functions = importlib.import_module("pyspark.sql.functions")

# About 50 bytes a row in Spark's LZ4.
COLUMNS = [
    "id",
    "pmod(xxhash64(id), 1000000) AS k",
    "int(id % 1000) AS quantity",
    "id % 10007 * 0.25D AS price",
    "date_add(DATE'2020-01-01', int(id % 1500)) AS day",
    "id % 3 = 0 AS flag",
    "hash(id) AS ticket",
    "concat('user-', id % 50000) AS name",
    "concat('region-', id % 400) AS region",
]
# The kernel keeps 15 bytes of a name. The plug-in's threads work for the tasks.
TASK_THREADS = ("Executor task l", "shufflefs-")


def start(settings: dict[str, str]) -> None:
    sql.SparkSession.Builder().config(map=settings).getOrCreate()


def session() -> Any:
    return sql.SparkSession.getActiveSession()


def stop() -> None:
    session().stop()


def frame_of(query: str, rows: int, maps: int) -> Any:
    frame = session().range(0, rows, 1, maps).selectExpr(*COLUMNS)
    if query == "repartition":
        return frame.repartition(PARTITIONS, "k")
    if query == "sum":
        return frame.groupBy("k").sum("quantity", "ticket")
    return frame.orderBy("k")


def drain(frame: Any) -> None:
    frame.write.format("noop").mode("overwrite").save()


def process_cpu(pid: int) -> float:
    """As clock_getcpuclockid gives it."""
    return time.clock_gettime(~pid << 3 | 2)


def task_cpu(jvm: int) -> dict[str, float]:
    seconds = {}
    for thread in Path(f"/proc/{jvm}/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):
            if (thread / "comm").read_text().startswith(TASK_THREADS):
                seconds[thread.name] = int((thread / "schedstat").read_text().split()[0]) / 1e9
    return seconds


def measure(job: tuple[str, int, int], daemons: list[int]) -> dict[str, float]:
    """The figures for tasks and the JVM are of the driver's, which has the tasks in local mode."""
    frame, jvm = frame_of(*job), session()._jvm.ProcessHandle.current().pid()
    tasks, whole, others = task_cpu(jvm), process_cpu(jvm), sum(map(process_cpu, daemons))
    began = time.perf_counter()
    drain(frame)
    return {
        "wall": time.perf_counter() - began,
        "tasks": sum(now - tasks.get(thread, 0) for thread, now in task_cpu(jvm).items()),
        "jvm": process_cpu(jvm) - whole,
        "daemons": sum(map(process_cpu, daemons)) - others,
    }


def fingerprint(job: tuple[str, int, int]) -> list[int]:
    """Observes the result, since an aggregate over it would let Spark drop the sort."""
    frame, seen = frame_of(*job), sql.Observation()
    hashes = functions.sum(functions.hash(*frame.columns))
    drain(frame.observe(seen, functions.count("*").alias("rows"), hashes.alias("hashes")))
    return [seen.get["rows"], seen.get["hashes"]]


def use_home(home: Path) -> None:
    """Workers write below SPARK_HOME, so it is not the installed one."""
    installed = Path(str(pyspark.__file__)).parent
    for name in ("bin", "jars", "python"):
        (home / name).symlink_to(installed / name)
    os.environ.update(SPARK_HOME=str(home), SPARK_SCALA_VERSION="2.13")
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="127.0.0.1")
    os.environ.update(SPARK_LOCAL_DIRS=str(home / "local"))


def main() -> None:
    plan = json.loads(sys.argv[1])
    use_home(Path(plan["home"]))
    results: dict[str, dict[str, list[int]]] = {name: {} for name in plan["contenders"]}
    figures: dict[str, dict[str, list[dict[str, float]]]] = {job: {} for job in plan["jobs"]}
    with ExitStack() as stack:
        drivers = {name: stack.enter_context(ProcessPoolExecutor(1)) for name in results}
        for name, driver in drivers.items():
            driver.submit(start, plan["contenders"][name]).result()
            stack.callback(driver.submit, stop)
        for title, job in plan["jobs"].items():
            for name, driver in drivers.items():
                results[name][title] = driver.submit(fingerprint, job).result()
            for turn in range(-plan["warm_ups"], plan["runs"]):
                for name, driver in drivers.items():
                    run = driver.submit(measure, job, plan["daemons"]).result()
                    print(title, name, turn, run, file=sys.stderr, flush=True)
                    if turn >= 0:
                        figures[title].setdefault(name, []).append(run)
    print(json.dumps({"results": results, "figures": figures}))


if __name__ == "__main__":
    main()
