"""What Spark does when executors, daemons and shuffles go away."""

import os
import re
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from kit.cluster import destroy, new_address, pause, set_flag
from kit.harness import BINARY, eventually, shufflefs, status
from kit.minio import CREDENTIALS
from kit.spark_driver import needs_newest, plugin_marks, plugin_settings, shuffles

pytestmark = plugin_marks("failures")

TIMEOUT = 5  # the nodes' --timeout


def location(node):
    return f"shufflefs-{node.info()['id']}"


def indexes(tasks):
    return sorted(task["index"] for task in tasks)


def maps_on_second_node(spark):
    maps = [task for task in spark.finished_maps() if int(task["executor"]) % 2]
    assert 0 < len(maps) < len(spark.finished_maps())
    return maps


def blamed(spark):
    return {task["blamed"] for task in spark.tasks if "blamed" in task}


def failures(spark):
    return [task["failure"] for task in spark.tasks if "failure" in task]


def terminate(node):
    node.process.terminate()
    assert node.process.wait(timeout=60) == 0
    node.process = None


@contextmanager
def at_gate(folder, stage, **arguments):
    """Runs the stage until a task waits at the gate. Gives its future, and what opens the gate."""
    folder.mkdir()
    with ThreadPoolExecutor(1) as threads:
        running = threads.submit(stage, gate=folder, **arguments)
        try:
            eventually(lambda: (folder / "reached").exists() or running.done(), timeout=120)
            yield running, (folder / "open").touch
        finally:
            (folder / "open").touch()


@contextmanager
def frozen(node):
    pause(node)
    try:
        yield
    finally:
        node.resume()


def test_shuffle_that_spark_drops_is_removed(spark, nodes):
    older = set(shuffles(nodes[1]))
    spark.map_stage(partitions=2, records=1)
    (name,) = set(shuffles(nodes[1])) - older

    def removed():
        spark.ask("forget")
        time.sleep(0.3)
        return name not in shuffles(nodes[1])

    eventually(removed, timeout=60)


def test_maps_of_a_cleaned_shuffle_run_again_and_nothing_fails(spark, nodes):
    older = set(shuffles(nodes[0]))
    expected = spark.map_stage(partitions=2, records=5)
    spark.ask("clean")
    assert not set(shuffles(nodes[0])) - older
    assert spark.reduce_stage() == expected
    assert (indexes(spark.finished_maps()), failures(spark)) == ([*range(6)], [])


def test_maps_of_a_shuffle_that_an_operator_removed_run_again(spark, nodes):
    older = set(shuffles(nodes[0]))
    expected = spark.map_stage(partitions=2, records=5)
    (name,) = set(shuffles(nodes[0])) - older
    shufflefs("rm", nodes[0].mount / name)
    assert spark.reduce_stage() == expected
    assert indexes(spark.finished_maps()) == [*range(6)]


def test_damage_in_mid_block_reruns_the_maps_of_that_node(spark, nodes):
    older = set(nodes[1].stored_files())
    expected = spark.map_stage(partitions=1, records=1000)
    maps = maps_on_second_node(spark)
    data = next(path for path in set(nodes[1].stored_files()) - older if path.suffix == ".data")
    with data.open("r+b") as file:
        file.seek(-100, os.SEEK_END)
        file.write(b"sixteen bad ones")
    assert spark.reduce_stage() == expected
    assert blamed(spark) == {location(nodes[1])}
    assert any(re.search(r"at byte [1-9]", failure) for failure in failures(spark))
    assert indexes(spark.finished_maps()) == indexes(maps)


def test_killing_a_daemon_reruns_only_its_maps(spark, nodes):
    expected, lost = spark.map_stage(partitions=4, records=40), location(nodes[1])
    maps = maps_on_second_node(spark)
    nodes[1].kill()
    try:
        assert spark.reduce_stage() == expected
    finally:
        nodes[1].start()
    assert blamed(spark) == {lost}
    assert indexes(spark.finished_maps()) == indexes(maps)


def test_restarting_every_daemon_in_mid_job_reruns_no_map(spark, tracker, nodes, tmp_path):
    def restart_all(running, open_gate):
        """Once while the tasks wait, and then again and again while they run."""
        for turn in range(10):
            for node in (tracker, *nodes):
                terminate(node)
                node.start()
            open_gate()
            if turn > 0 and running.done():
                break
            time.sleep(1)

    with at_gate(tmp_path / "map", spark.map_stage, partitions=8, records=2000) as (maps, go):
        restart_all(maps, go)
        expected = maps.result()
    assert indexes(spark.finished_maps()) == [*range(6)]
    with at_gate(tmp_path / "reduce", spark.reduce_stage) as (reducing, go):
        restart_all(reducing, go)
        assert reducing.result() == expected
    assert (spark.finished_maps(), blamed(spark)) == ([], set())


def test_killing_every_executor_reruns_no_map(spark):
    executors = spark.ask("executors")
    expected = spark.map_stage(partitions=4, records=40)
    assert spark.ask("kill-executors") == 2
    spark.await_executors(2, besides=executors)
    assert spark.reduce_stage() == expected
    assert [(task["is_map"], task["succeeded"]) for task in spark.tasks] == [(False, True)] * 4


def test_nothing_stays_in_the_stores_after_the_application_stops(spark, nodes):
    spark.map_stage(partitions=4, records=40)
    spark.ask("clean")
    spark.reduce_stage()
    assert all(node.stored_files() for node in nodes)
    spark.stop()
    assert [shuffles(node) for node in nodes] == [[], []]
    eventually(lambda: not any(node.stored_files() for node in nodes), timeout=60)


def succeeded(spark):
    return [task["succeeded"] for task in spark.tasks]


def test_a_node_is_drained_under_both_stages_and_no_task_notices(spark, nodes, tmp_path):
    with at_gate(tmp_path / "map", spark.map_stage, partitions=8, records=2000) as (maps, go):
        go()
        eventually(lambda: any(path.suffix == ".meta" for path in nodes[1].stored_files()))
        draining = subprocess.Popen([BINARY, "drain", nodes[1].mount], stdout=subprocess.DEVNULL)
        expected = maps.result()
    assert succeeded(spark) == [True] * 6
    try:
        with at_gate(tmp_path / "reduce", spark.reduce_stage) as (reducing, go):
            assert draining.wait(60) == 0
            destroy(nodes[1])
            go()
            assert reducing.result() == expected
    finally:
        nodes[1].process or nodes[1].start()
    assert succeeded(spark) == [True] * 8


def test_with_replicas_two_nodes_are_destroyed_in_turn_and_no_task_fails(
    driver, tracker, nodes, tmp_path
):
    settings = plugin_settings(*nodes, tracker) | {"spark.shufflefs.replicas": "2"}
    driver.start("local[2]", settings)
    expected = driver.map_stage(partitions=4, records=2000)
    (job,) = (tracker.mount / name for name in shuffles(tracker))
    try:
        with at_gate(tmp_path / "gate", driver.reduce_stage) as (reducing, go):
            destroy(nodes[0])
            go()
            assert reducing.result() == expected
        assert succeeded(driver) == [True] * 4
        eventually(lambda: any(peer["state"] == "silent" for peer in tracker.info()["peers"]))
        eventually(lambda: not status(job)["under_replicated"])
        destroy(nodes[1])
        assert driver.reduce_stage() == expected
        assert succeeded(driver) == [True] * 4
    finally:
        for node in nodes:
            node.process or node.start()
    driver.stop()


def test_with_an_object_store_every_worker_is_replaced_and_no_map_runs_again(
    bucket, cluster, driver
):
    tracker, *workers = (
        cluster.add(*bucket.flags, "--timeout", TIMEOUT, env=CREDENTIALS) for _ in range(3)
    )
    driver.start("local[2]", plugin_settings(*workers) | {"spark.shufflefs.tier": "object"})
    try:
        expected = driver.map_stage(partitions=4, records=2000)
        assert len(bucket.objects()) == len(driver.finished_maps()) > 0
        for worker in workers:
            destroy(worker)
            set_flag(worker, "--listen", new_address())
        for worker in workers:
            worker.start()
        assert driver.reduce_stage() == expected
        assert [(task["is_map"], task["succeeded"]) for task in driver.tasks] == [(False, True)] * 4
    finally:
        driver.stop()
    eventually(lambda: bucket.is_empty() and not shuffles(tracker), timeout=60)


@pytest.mark.parametrize("how", ["terminated", "killed"])
def test_read_waits_for_its_own_daemon_and_goes_on(driver, nodes, tmp_path, how):
    driver.start("local[1]", plugin_settings(nodes[0]))
    expected = driver.map_stage(partitions=1, records=200)
    with at_gate(tmp_path / "gate", driver.reduce_stage) as (reducing, open_gate):
        terminate(nodes[0]) if how == "terminated" else nodes[0].kill()
        open_gate()
        time.sleep(0.5)
        assert not reducing.done()
        nodes[0].start()
        assert reducing.result() == expected
    assert [(task["is_map"], task["succeeded"]) for task in driver.tasks] == [(False, True)]


def test_time_that_a_frozen_daemon_takes_counts_as_write_time(driver, nodes, tmp_path):
    driver.start("local[1]", plugin_settings(nodes[0]))
    with at_gate(tmp_path / "gate", driver.map_stage, partitions=2, records=5) as (maps, open_gate):
        with frozen(nodes[0]):
            open_gate()
            time.sleep(3)
        maps.result()
    assert driver.total("write_ns") > 1.5e9


def test_absent_tracker_costs_no_map_and_holds_up_the_stop_only_once(driver, tracker, nodes):
    driver.start("local[1]", plugin_settings(nodes[0]))
    for _ in range(6):
        expected = driver.map_stage(partitions=1, records=1)
    tracker.stop()
    try:
        assert "error" in driver.attempt("reduce-stage", "")
        assert failures(driver) and not blamed(driver)
    finally:
        tracker.start()
    assert driver.reduce_stage() == expected
    assert not driver.finished_maps()
    tracker.stop()
    try:
        began = time.monotonic()
        driver.stop()
        assert time.monotonic() - began < 4 * TIMEOUT
    finally:
        tracker.start()
    for name in shuffles(nodes[0]):
        shufflefs("rm", nodes[0].mount / name)


@pytest.mark.parametrize("stage", ["map", "reduce"])
def test_task_gives_up_on_a_frozen_daemon_after_the_mount_timeout(driver, nodes, tmp_path, stage):
    driver.start("local[1]", plugin_settings(nodes[0]) | {"spark.shufflefs.mountTimeout": "2s"})
    expected = driver.map_stage(partitions=1, records=200)
    words = ("map-stage", 6, 1, 200) if stage == "map" else ("reduce-stage",)
    with at_gate(tmp_path / "gate", lambda gate: driver.attempt(*words, gate)) as (job, open_gate):
        with frozen(nodes[0]):
            open_gate()
            assert "has not answered" in job.result(timeout=30)["error"]
    assert not blamed(driver)
    assert driver.reduce_stage() == expected


@needs_newest
def test_second_collect_runs_the_maps_again_after_sparks_file_cleanup(driver, nodes):
    cleanup = {"spark.sql.classic.shuffleDependency.fileCleanup.enabled": "true"}
    driver.start("local[2]", plugin_settings(nodes[0]) | cleanup)
    first = driver.ask("group-frame")
    eventually(lambda: not shuffles(nodes[0]))
    assert driver.ask("collect-again")["rows"] == first["rows"]
    assert len(driver.finished_maps()) == 3


def test_shuffle_outlasts_its_ttl_only_while_the_driver_runs(driver, node):
    driver.start("local[2]", plugin_settings(node) | {"spark.shufflefs.ttl": "4s"})
    expected = driver.map_stage(partitions=2, records=5)
    time.sleep(6)
    assert driver.reduce_stage() == expected
    assert not driver.finished_maps()

    os.killpg(driver.process.pid, signal.SIGSTOP)
    try:
        eventually(lambda: not shuffles(node), timeout=60)
    finally:
        os.killpg(driver.process.pid, signal.SIGCONT)
    assert driver.reduce_stage() == expected
    assert len(driver.finished_maps()) == 6

    driver.kill()
    assert node.stored_files()
    eventually(lambda: not node.stored_files(), timeout=90)
    assert not shuffles(node)
