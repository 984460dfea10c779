"""/healthz, /metrics, and the alert rules that go with them."""

import re
import shutil

import pytest
from kit.cluster import KIB, MIB, fill, metrics, new_address, pause, read
from kit.harness import ROOT, eventually, run, shufflefs
from kit.watching import get, watch

BRISK = ("--timeout", "2")
RULES = ROOT / "tools/monitoring"
WELL = (200, b"ok\n")


def promtool(*words, **options):
    if not shutil.which("promtool"):
        pytest.skip("promtool is not installed")
    run("promtool", *words, **options)


def await_health(node, answer):
    eventually(lambda: get(node, "/healthz") == answer)
    assert metrics(node)["healthy"] == (answer == WELL)


def test_health_says_why_a_node_cannot_write(cluster):
    tracker, worker, full = (cluster.add(*BRISK) for _ in range(3))
    await_health(worker, WELL)
    pause(tracker)
    await_health(worker, (503, b"the tracker does not answer\n"))
    tracker.resume()
    await_health(worker, WELL)
    shufflefs("drain", worker.mount)
    await_health(worker, (503, b"the node is being drained\n"))
    full.flags += ["--reserve", "1000T"]
    await_health(full.restart(), (503, b"the disks are full\n"))
    eventually(lambda: watch(tracker)["problems"] == ["1 disk is full"])


def test_a_node_is_healthy_while_any_disk_works(cluster, tmp_path):
    tracker, worker = cluster.add(), cluster.add("--disk", tmp_path / "second")
    run("find", tmp_path / "second", "-mindepth", "1", "-delete")
    eventually(lambda: watch(tracker)["problems"] == ["1 disk has failed or become read-only"])
    disks = watch(tracker)["nodes"][0]["vitals"]["disks"]
    assert [disk["state"] for disk in disks] == ["ok", "failed"]
    assert (metrics(worker)['disk_ok{disk="0"}'], metrics(worker)['disk_ok{disk="1"}']) == (1, 0)
    await_health(worker, WELL)
    run("find", worker.store, "-mindepth", "1", "-delete")
    await_health(worker, (503, b"no disk can be written to\n"))


def test_metrics_tell_of_storage_losses_and_times(cluster):
    tracker, worker = cluster.add(*BRISK), cluster.add(*BRISK)
    maps = fill([worker] * 3, MIB)
    fill([worker], KIB, "twice", replicas=2)
    assert read(tracker) == b"".join(maps)
    reader, writer = metrics(tracker), metrics(worker)
    assert writer["stored_bytes"] == worker.info()["stored_bytes"] > MIB
    assert 0 < writer['disk_free_bytes{disk="0"}'] < writer['disk_size_bytes{disk="0"}']
    assert writer["commit_seconds_count"] == writer['commit_seconds_bucket{le="120"}'] == 4
    assert reader["fetch_seconds_count"] == reader["fetch_requests_total"] > 0
    assert 0 < reader["fetch_seconds_sum"] < 60 and 0 < writer["commit_seconds_sum"] < 60
    assert (reader["shuffles"], reader["lost_maps"], reader["under_replicated_maps"]) == (2, 0, 0)
    worker.kill()
    eventually(lambda: metrics(tracker)["lost_maps"] == 3)
    assert metrics(tracker)["under_replicated_maps"] == 1


def test_a_failover_is_counted_and_the_new_tracker_shows_the_nodes(make_etcd, make_node):
    etcd = make_etcd()
    first, second = (make_node("--listen", new_address(), *etcd.flags) for _ in range(2))
    assert metrics(second)["tracker_failovers_total"] == 0
    first.stop()
    eventually(lambda: metrics(second)["tracker_failovers_total"] == 1)
    eventually(lambda: any(n["tracker"] and n["vitals"] for n in watch(second).get("nodes", [])))


def test_promtool_accepts_the_metrics_and_the_rules(cluster):
    node = cluster.add()
    fill([node], KIB)
    served = get(node, "/metrics")[1]
    used = set(re.findall(r"shufflefs_\w+", (RULES / "alerts.yml").read_text()))
    assert used and used <= set(re.findall(r"^\w+", served.decode(), re.MULTILINE))
    manual = (ROOT / "docs/monitoring.md").read_text()
    for name in re.findall(r"# TYPE shufflefs_(\w+)", served.decode()):
        assert f"`{name}`" in manual
    promtool("check", "metrics", input=served)
    promtool("check", "rules", RULES / "alerts.yml")
    promtool("test", "rules", RULES / "alerts_test.yml")
