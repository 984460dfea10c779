"""What /v1/status and `shufflefs status` tell of nodes, shuffles and tasks."""

import contextlib
import errno
import os
import re
import time

import pytest
from kit.cluster import KIB, MIB, fails_with, fill, new_address, pause, requests
from kit.harness import commit, eventually, shufflefs, status
from kit.releases import FIRST_RELEASE, build_release, in_place_of_the_build
from kit.watching import get, watch
from kit.wire import HEARTBEAT, TRACKER, operation_of

BRISK = ("--timeout", "2")


def detail(node, name="job"):
    return watch(node, shuffle=name)["shuffle"]


def told(path):
    return shufflefs("status", path).stdout.decode()


def by_address(node):
    return {each["address"]: each for each in watch(node)["nodes"]}


@pytest.mark.concurrent
def test_tasks_on_any_node_show_with_their_age_and_rate(cluster, make_node):
    tracker, worker = cluster.add(), cluster.add("--zone", "rack 2")
    onlooker = make_node("--join", tracker.address)
    job = worker.create(maps=4, partitions=1)
    with open(job / "map/quiet", "wb", 0) as quiet, open(job / "map/busy.tmp", "wb", 0) as busy:
        quiet.write(b"one\n")

        def measured():
            busy.write(b"some record\n" * 1000)
            tasks = {task["name"]: task for task in detail(tracker)["tasks"]}
            return tasks.get("busy.tmp", {}).get("rate") and tasks["quiet"]["idle_ms"] and tasks

        tasks = eventually(measured)
        assert {task["address"] for task in tasks.values()} == {worker.address}
        assert (tasks["quiet"]["bytes"], tasks["quiet"]["rate"]) == (4, 0)
        assert tasks["quiet"]["age_ms"] >= tasks["quiet"]["idle_ms"] >= 400
        assert detail(tracker)["holdups"] == ["2 tasks are running", "2 maps have not been begun"]
        shown = by_address(tracker)[worker.address]
        assert (shown["zone"], shown["state"], shown["running"]) == ("rack 2", "alive", 2)
        assert shown["vitals"]["memory_budget"] == 256 * MIB
        assert shown["vitals"]["disks"][0]["size"] == worker.info()["disks"][0]["size"]
        text = told(onlooker.mount / "job")
        assert re.search(rf"running: quiet on {worker.address} for \d+ s, 4 B, at 0 B/s", text)
        assert f"running: busy.tmp on {worker.address}" in text
        assert "not finished: 2 maps have not been begun" in text
        text = told(onlooker.mount)
        assert "cluster: well\n" in text and "0 lost, 2 running\n" in text
        assert "in zone rack 2\n  2 running, " in text and "  disk 0: ok, " in text
    (job / "map/busy.tmp").rename(job / "map/busy")
    eventually(lambda: detail(tracker)["tasks"] == [])
    assert detail(tracker)["bytes"] == sum(each["bytes"] for each in status(job)["partitions"])


@pytest.mark.concurrent
def test_lost_and_under_replicated_maps_name_their_node_until_it_is_back(cluster):
    tracker, worker = cluster.add(*BRISK), cluster.add(*BRISK)
    address = worker.address
    maps = fill([tracker, worker, worker], KIB)
    fill([worker], KIB, "twice", replicas=2)
    fails_with(errno.EINVAL, commit, tracker.create("bad", key=2), "m", b"one field\n")
    shufflefs("map", tracker.mount / "bad", "n", "--", "false", check=False)
    eventually(lambda: detail(worker, "bad")["failed"] == 2)
    failed = status(tracker.mount / "bad")["failed"]
    assert detail(worker, "bad")["failed_maps"] == [
        {"map": map, "message": each["reason"]}
        for map, each in zip(["n", "m.tmp"], failed, strict=True)
    ]
    assert watch(tracker)["well"]
    pause(worker)
    eventually(lambda: not watch(tracker)["well"])
    problems = ["2 maps are lost", "1 node is silent", "1 map has too few copies"]
    assert watch(tracker)["problems"] == problems
    assert [each["name"] for each in watch(tracker)["shuffles"]] == ["job", "bad", "twice"]
    assert [each["state"] for each in watch(tracker)["nodes"]] == ["silent", "alive"]
    why = f"its copy on {address} is out of reach: the node is silent"
    assert detail(tracker)["lost_maps"] == [{"map": map, "message": why} for map in ("m1", "m2")]
    assert detail(tracker, "twice")["under_replicated_maps"] == [{"map": "m0", "message": why}]
    assert f"lost: m1: {why}\n" in told(tracker.mount / "job")
    assert "cluster: 1 node is silent\n" in told(tracker.mount)
    commit(tracker.mount / "job", "m1", maps[1])
    assert [each["map"] for each in detail(tracker)["lost_maps"]] == ["m2"]
    shufflefs("rm", tracker.mount / "twice")
    assert watch(tracker)["problems"] == ["1 map is lost", "1 node is silent"]
    worker.resume()
    eventually(lambda: watch(tracker)["well"])
    assert detail(tracker)["lost_maps"] == []

    pause(tracker)
    silence = watch(worker)
    assert (silence["tracker_answers"], silence["well"]) == (False, False)
    assert silence["problems"] == ["the tracker does not answer"]


def test_sizes_are_outlined_without_hiding_the_hot_partition(cluster):
    node = cluster.add()
    job = node.create(partitions=100_000, partitioner="field:1", maps=2, sync=False)
    commit(job, "even", b"".join(b"%05d\n" % number for number in range(0, 100_000, 10)))
    commit(job, "hot", b"77777\n" * 5000)
    for _ in ("as summed", "as logged"):
        sizes = detail(node)["sizes"]
        assert sizes["largest"][0] == {"partition": 77777, "bytes": 30000, "records": 5000}
        assert (sizes["filled"], sizes["bytes"], sum(sizes["sums"])) == (10001, 90000, 90000)
        assert len(sizes["peaks"]) == 128 and sorted(sizes["peaks"])[-2:] == [6, 30000]
        assert sizes["peaks_at"][77777 // sizes["step"]] == 77777
        node.restart()
    (job / "map/hot").unlink()
    assert detail(node)["sizes"] is None
    status(job)
    assert detail(node)["sizes"]["bytes"] == 60000


def test_shuffles_are_grouped_filtered_and_paged(cluster):
    node = cluster.add()
    names = [f"app-2026-{number % 2}-0123abcd-{number}" for number in range(60)]
    plain = ["mine", "a-0123abcd-", "-0123abcd-1", "a-0123abcg-1", "a&b=c #d", os.fsdecode(b"\xff")]
    for name in names + plain:
        (node.mount / name).mkdir()
    first, second = watch(node), watch(node, offset=50)
    groups = {group["application"]: group["shuffles"] for group in first["groups"]}
    assert groups == {"app-2026-0": 30, "app-2026-1": 30, None: len(plain)}
    listed = first["shuffles"] + second["shuffles"]
    assert len(first["shuffles"]) == 50 and first["shuffle_count"] == 66
    assert [each["name"] for each in listed] == [*names, *plain[:-1], "\\xff"][::-1]
    assert watch(node, application="app-2026-1")["shuffle_count"] == 30
    assert watch(node, uid=os.geteuid())["shuffle_count"] == len(plain)
    assert watch(node, uid=os.geteuid() + 1)["shuffles"] == []
    assert [each["name"] for each in watch(node, search="&b=")["shuffles"]] == ["a&b=c #d"]
    assert watch(node, id=listed[0]["id"])["shuffle"]["name"] == "\\xff"
    assert get(node, "/v1/status?shuffle=absent")[0] == 404
    for query in ("offset=-1", "offset=4294967296", "uid=root", "id=12", "node_offset=x"):
        assert get(node, f"/v1/status?{query}")[0] == 400, query


def test_watching_does_not_keep_a_shuffle_from_expiring(cluster):
    node = cluster.add(*BRISK)
    node.create(ttl="1s")
    eventually(lambda: get(node, "/v1/status?shuffle=job")[0] == 404)


def test_a_look_is_one_request_and_heartbeats_stay_small(cluster):
    tracker = cluster.add()
    proxy = cluster.proxy(tracker.address)
    heartbeats = []

    def measure(call):
        if operation_of(call.body) == HEARTBEAT:
            heartbeats.append(len(call.body))
        call.relay()

    proxy.on(TRACKER, measure)
    worker = cluster.add(listen=new_address(), join=proxy.address)
    eventually(lambda: len(heartbeats) >= 3)
    assert max(heartbeats) < 200
    job = worker.create(partitions=1)
    with contextlib.ExitStack() as files:
        for number in range(200):
            files.enter_context(open(job / f"map/part-{number:05}.tmp", "wb", 0)).write(b"a\n")
        eventually(lambda: detail(worker)["running"] == 200)
        assert [task["name"] for task in detail(worker)["tasks"]][0] == "part-00000.tmp"
        assert max(heartbeats) < 1000
        time.sleep(0.2)
        before = requests(tracker)
        for path in ("/v1/status", "/v1/status?shuffle=job", "/metrics", "/healthz", "/"):
            assert get(worker, path)[0] == 200
        assert requests(tracker) == before + 2
    print(f"heartbeats have from {min(heartbeats)} to {max(heartbeats)} bytes")


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_node_of_the_first_release_shows_without_vitals(cluster):
    old_binary = build_release(FIRST_RELEASE)
    tracker, old = cluster.add(), cluster.add(prefix=in_place_of_the_build(old_binary))
    tracker.create(partitions=1)
    with open(old.mount / "job/map/m", "wb", 0) as task:
        task.write(b"a\n")
        (shown,) = detail(tracker)["tasks"]
        assert (shown["name"], shown["address"], shown["age_ms"]) == ("m", old.address, None)
        assert f"running: m on {old.address}\n" in told(tracker.mount / "job")
        assert "writing: m\n" in told(old.mount / "job")
    assert by_address(tracker)[old.address]["vitals"] is None and watch(tracker)["well"]
