"""Runs SparkDriver.java under spark-submit, and talks to it."""

import contextlib
import json
import os
import select
import signal
import subprocess
from pathlib import Path

from kit.harness import BUILD, eventually, run

PLUGIN = BUILD / "shufflefs-spark.jar"
# Short-lived JVMs on few cores.
JVM_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData"
SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.executor.extraJavaOptions": JVM_OPTIONS,
    "spark.locality.wait": "0",
    "spark.sql.shuffle.partitions": "12",
    "spark.sql.autoBroadcastJoinThreshold": "-1",
    "spark.sql.adaptive.advisoryPartitionSizeInBytes": "64k",
    "spark.sql.adaptive.coalescePartitions.minPartitionSize": "32k",
    "spark.sql.adaptive.skewJoin.skewedPartitionThresholdInBytes": "64k",
}


def find_pyspark():
    engines = os.environ.get("SHUFFLEFS_ENGINES")
    return engines and next(Path(engines).glob("lib/python3*/site-packages/pyspark"), None)


def plugin_settings(*nodes):
    return {
        "spark.shuffle.manager": "shufflefs.Manager",
        "spark.shuffle.sort.io.plugin.class": "shufflefs.DataIO",
        "spark.shufflefs.mount": ",".join(str(node.mount) for node in nodes),
    }


class Driver:
    """One JVM, which holds one Spark application at a time."""

    def __init__(self, folder):
        self.folder = folder
        self.log = folder / "log"
        self.process = None
        self.settings = None
        self.tasks = []
        # Workers write below SPARK_HOME, so it is not the installed one.
        for name in ("bin", "jars"):
            (folder / name).symlink_to(find_pyspark() / name)
        source = Path(__file__).with_name("SparkDriver.java")
        classes = folder / "classes"
        run("javac", "-proc:none", "-cp", folder / "jars/*", "-d", classes, source, timeout=180)
        run("jar", "--create", "--file", folder / "driver.jar", "-C", classes, ".")

    def _launch(self):
        words = [self.folder / "bin/spark-submit", "--class", "SparkDriver", "--jars", PLUGIN]
        words += ["--driver-java-options", JVM_OPTIONS]
        words += [f"--conf={key}={value}" for key, value in SETTINGS.items()]
        environment = {
            **os.environ,
            "SPARK_HOME": str(self.folder),
            "SPARK_LOCAL_DIRS": str(self.folder / "local"),
            "SPARK_LOCAL_IP": "127.0.0.1",
            "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
            "SPARK_SCALA_VERSION": "2.13",
        }
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [*words, self.folder / "driver.jar"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=self.folder,
                env=environment,
                start_new_session=True,
            )

    def attempt(self, *words):
        """Returns the whole answer, which has a `result` or an `error`."""
        if not self.process:
            self._launch()
        try:
            self.process.stdin.write(json.dumps([str(word) for word in words]).encode() + b"\n")
            self.process.stdin.flush()
            ready, _, _ = select.select([self.process.stdout], [], [], 300)
            line = ready and self.process.stdout.readline()
            assert line, f"no answer to {words}: {self.log.read_text()[-8000:]}"
        except BaseException:
            self.kill()
            raise
        answer = json.loads(line)
        self.tasks = answer["tasks"]
        return answer

    def ask(self, *words):
        answer = self.attempt(*words)
        assert "result" in answer, answer["error"]
        return answer["result"]

    def start(self, master, settings=None):
        """Keeps the running application if it has these settings."""
        settings = {"spark.master": master, **(settings or {})}
        if settings != self.settings:
            self.settings = None
            self.ask("start", *(f"{key}={value}" for key, value in settings.items()))
            self.settings = settings

    def stop(self):
        self.settings = None
        self.ask("stop")

    def await_executors(self, count, besides=()):
        def arrived():
            executors = set(self.ask("executors"))
            return len(executors) == count and executors.isdisjoint(besides) and executors

        return eventually(arrived, timeout=180)

    def finished_maps(self):
        """The map tasks that succeeded during the last command."""
        return [task for task in self.tasks if task["is_map"] and task["succeeded"]]

    def total(self, metric):
        return sum(task[metric] for task in self.tasks)

    def kill(self):
        """Ends the driver and its executors, with no chance to clean up."""
        if self.process:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait(timeout=60)
            self.process.stdout.close()
            with contextlib.suppress(BrokenPipeError):
                self.process.stdin.close()
        self.process = self.settings = None
