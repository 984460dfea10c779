"""Runs SparkDriver.java under spark-submit, and talks to it."""

import contextlib
import json
import os
import select
import signal
import subprocess
from pathlib import Path

import pytest

from kit.harness import BUILD, eventually, run

PLUGIN = BUILD / "shufflefs-spark.jar"
OLDER_RELEASES = ["3.5", "4.0"]
RELEASE = os.environ.get("SHUFFLEFS_SPARK", "4.1")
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


def find_pyspark(release=RELEASE):
    engines = os.environ.get("SHUFFLEFS_ENGINES")
    place = f"spark-{release}" if release in OLDER_RELEASES else "lib/python3*/site-packages"
    return engines and next(Path(engines).glob(f"{place}/pyspark"), None)


def plugin_marks(group):
    """A module's tests stay in one process, since they share a driver."""
    return [
        pytest.mark.engines,
        pytest.mark.timeout(600),
        pytest.mark.xdist_group(group),
        pytest.mark.skipif(not find_pyspark(), reason="SHUFFLEFS_ENGINES has no pyspark"),
        pytest.mark.skipif(not PLUGIN.exists(), reason="the Spark plug-in was not built"),
    ]


needs_newest = pytest.mark.skipif(RELEASE in OLDER_RELEASES, reason="it is a test for Spark 4.1")


def shuffles(node):
    return [name for name in os.listdir(node.mount) if name != ".node"]


def plugin_settings(*nodes):
    return {
        "spark.shuffle.manager": "shufflefs.Manager",
        "spark.shuffle.sort.io.plugin.class": "shufflefs.DataIO",
        "spark.shufflefs.mount": ",".join(str(node.mount) for node in nodes),
    }


class Driver:
    """One JVM, which holds one Spark application at a time."""

    def __init__(self, folder, release=RELEASE):
        self.folder = folder
        self.release = release
        self.settings_folder = folder / "conf"
        self.settings_folder.mkdir()
        self.log = folder / "log"
        self.process = None
        self.settings = None
        self.tasks = []
        # Workers write below SPARK_HOME, so it is not the installed one.
        for name in ("bin", "jars"):
            (folder / name).symlink_to(find_pyspark(release) / name)
        sources = Path(__file__).parent.glob("*.java")
        classes = folder / "classes"
        run("javac", "-proc:none", "-cp", folder / "jars/*", "-d", classes, *sources, timeout=180)
        run("jar", "--create", "--file", folder / "driver.jar", "-C", classes, ".")

    def _launch(self):
        words = [self.folder / "bin/spark-submit", "--class", "SparkDriver"]
        if self.release == "3.5":
            words += ["--driver-class-path", PLUGIN]
            words += [f"--conf=spark.executor.extraClassPath={PLUGIN}"]
        else:
            words += ["--jars", PLUGIN]
        words += ["--driver-java-options", JVM_OPTIONS]
        words += [f"--conf={key}={value}" for key, value in SETTINGS.items()]
        environment = {
            **os.environ,
            "SPARK_HOME": str(self.folder),
            "SPARK_LOCAL_DIRS": str(self.folder / "local"),
            "SPARK_LOCAL_IP": "127.0.0.1",
            "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
            "SPARK_SCALA_VERSION": "2.12" if self.release == "3.5" else "2.13",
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
            return len(executors) == count and executors.isdisjoint(besides) and [executors]

        return eventually(arrived, timeout=120)[0]

    def map_stage(self, partitions, records, maps=6, gate=""):
        """Each map has so many records. Returns what the reduce stage should give."""
        expected = self.ask("expected", maps * records)
        self.ask("map-stage", maps, partitions, records, gate)
        return expected

    def reduce_stage(self, gate=""):
        return self.ask("reduce-stage", gate)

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
