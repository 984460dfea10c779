"""Starting the plug-in, falling back from it, and what it costs in requests and memory."""

import re
from pathlib import Path

import pytest
from kit.cluster import MIB, metrics, requests
from kit.spark_driver import Driver, plugin_marks, plugin_settings, shuffles

pytestmark = plugin_marks("running")

AUTO = {"spark.shufflefs.fallback": "auto"}
DYNAMIC = {
    "spark.dynamicAllocation.enabled": "true",
    "spark.dynamicAllocation.executorIdleTimeout": "1s",
}
TRACKING_WARNING = "set spark.dynamicAllocation.shuffleTracking.enabled=false"


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("spark.shuffle.manager", "sort", "needs spark.shuffle.manager=shufflefs.Manager"),
        ("spark.shuffle.sort.io.plugin.class", "x", "io.plugin.class=shufflefs.DataIO"),
        ("spark.shufflefs.mount", "", "must be the absolute path"),
        ("spark.shufflefs.fallback", "true", "must be never or auto"),
    ],
)
def test_half_a_configuration_is_refused_at_the_start(driver, nodes, key, value, message):
    with pytest.raises(AssertionError, match=message):
        driver.start("local[1]", plugin_settings(nodes[0]) | {key: value})


def test_folder_that_is_no_mount_is_refused_at_the_start_and_left_alone(driver, nodes, tmp_path):
    wrong = {"spark.shufflefs.mount": tmp_path, "spark.shufflefs.mountTimeout": "0s"}
    with pytest.raises(AssertionError, match=re.escape(f"mount answers at [{tmp_path}]")):
        driver.start("local[1]", plugin_settings(nodes[0]) | wrong)
    assert not list(tmp_path.iterdir())


def test_another_release_of_spark_is_refused_at_the_start(nodes, tmp_path):
    driver = Driver(tmp_path)
    (driver.settings_folder / "spark-version-info.properties").write_text("version=4.2.0\n")
    try:
        with pytest.raises(AssertionError, match="works with Spark 3.5, 4.0 and 4.1, not 4.2.0"):
            driver.start("local[1]", plugin_settings(nodes[0]))
    finally:
        driver.kill()


def replies(node):
    """Each FUSE request is answered by one call of this kind, and a reader makes few others."""
    return int(re.search(r"syscw: (\d+)", Path(f"/proc/{node.process.pid}/io").read_text())[1])


def test_reduce_task_costs_requests_by_its_bytes_and_not_its_blocks(driver, tracker, nodes):
    driver.start("local[2]", plugin_settings(nodes[0]))
    tasks, maps = 4, 150
    expected = driver.map_stage(maps=maps, partitions=tasks, records=tasks)
    before = requests(tracker), replies(nodes[0])
    assert driver.reduce_stage() == expected
    assert driver.total("blocks_read") == maps * tasks
    assert requests(tracker) - before[0] <= tasks
    assert replies(nodes[0]) - before[1] <= 15 * tasks + driver.total("local_bytes") / MIB

    before = requests(tracker)
    driver.stop()
    assert requests(tracker) - before <= 3
    assert not shuffles(nodes[0])


def test_shuffle_falls_back_only_while_the_mount_does_not_answer(driver, nodes):
    nodes[0].stop()
    try:
        driver.start("local-cluster[2,1,1024]", plugin_settings(nodes[0]) | AUTO)
        driver.await_executors(2)
        expected = driver.map_stage(partitions=2, records=40)
        sorted_keys = driver.ask("rdd", "sortByKey")
    finally:
        nodes[0].start()
    assert "falls back to Spark's own shuffle" in driver.log.read_text()
    assert driver.reduce_stage() == expected
    assert driver.total("blocks_read") == 12
    assert metrics(nodes[0])["commits_total"] == 0
    assert driver.ask("rdd", "sortByKey") == sorted_keys
    assert metrics(nodes[0])["commits_total"] == 6


def test_idle_executors_go_and_their_maps_stay(driver, nodes):
    untracked = DYNAMIC | {"spark.dynamicAllocation.shuffleTracking.enabled": "false"}
    driver.start("local-cluster[1,1,1024]", plugin_settings(nodes[0]) | untracked)
    expected = driver.map_stage(partitions=2, records=5)
    driver.await_executors(0)
    assert driver.reduce_stage() == expected
    assert [(task["is_map"], task["succeeded"]) for task in driver.tasks] == [(False, True)] * 2
    assert TRACKING_WARNING not in driver.log.read_text()
    driver.start("local-cluster[1,1,1024]", plugin_settings(nodes[0]) | DYNAMIC)
    assert TRACKING_WARNING in driver.log.read_text()


HEAP = 160 * MIB


@pytest.fixture
def cramped(driver, nodes):
    """A leak of Spark's execution memory fails the task, as in Spark's own tests."""
    settings = {
        "spark.executor.memory": f"{HEAP // MIB}m",
        "spark.testing.reservedMemory": "0",
        "spark.network.maxRemoteBlockSizeFetchToMem": "10m",
        "spark.memory.fraction": "0.3",
        "spark.unsafe.exceptionOnMemoryLeak": "true",
    }
    driver.start(f"local-cluster[1,1,{HEAP // MIB}]", plugin_settings(nodes[0]) | settings)
    driver.await_executors(1)
    return driver


def check_spilled_within_the_heap(spark):
    assert all(task["succeeded"] for task in spark.tasks)
    assert all(task["spilled_bytes"] > 0 for task in spark.finished_maps())
    assert all(0 < task["peak_memory"] < HEAP / 2 for task in spark.finished_maps())


def test_map_of_ten_times_the_heap(cramped):
    expected = cramped.map_stage(maps=1, partitions=8, records=10 * HEAP // 10_000)
    check_spilled_within_the_heap(cramped)
    assert cramped.total("bytes_written") > 10 * HEAP * 0.99
    assert cramped.reduce_stage() == expected
    assert not list(cramped.folder.glob("**/temp_shuffle_*"))


def test_twenty_thousand_partitions_below_an_operator_that_wants_memory_too(cramped):
    rows = "SELECT id, md5(string(id)) AS k FROM range(0, 1500000, 1, 1) SORT BY k"
    numbered = f"SELECT *, monotonically_increasing_id() AS n FROM ({rows})"
    spread = f"SELECT /*+ REBALANCE(20000, k) */ * FROM ({numbered})"
    cramped.ask("sql", "SET spark.sql.adaptive.advisoryPartitionSizeInBytes=32m")
    totals = cramped.ask("sql", f"SELECT count(k), sum(id), sum(n) FROM ({spread})")
    assert cramped.total("blocks_read") > 0
    assert "hashpartitioning(k" in totals["plan"] and ", 20000)" in totals["plan"]
    assert all(task["succeeded"] for task in cramped.tasks)
    assert cramped.finished_maps()[0]["spilled_bytes"] > 0
    total = sum(range(1500000))
    assert totals["rows"] == cramped.ask("sql", f"SELECT 1500000, {total}, {total}")["rows"]
