"""Taking a node away."""

import errno
import signal
import subprocess
import threading

import pytest
from kit.cluster import (
    KIB,
    MIB,
    destroy,
    fails_with,
    fill,
    held,
    partition_of,
    pause,
    read,
    records,
    requests,
)
from kit.harness import BINARY, commit, eventually, shufflefs, status

QUICK = ("--timeout", 3)


def peer_states(node):
    shufflefs("status", node.mount)
    return sorted(peer["state"] for peer in node.info()["peers"])


@pytest.fixture
def start_drain():
    started = []

    def start(node):
        started.append(subprocess.Popen([BINARY, "drain", node.mount], stdout=subprocess.PIPE))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.mark.concurrent
@pytest.mark.parametrize("replicas", [1, 2])
def test_a_node_is_drained_under_load_and_destroyed_and_nobody_notices(cluster, replicas):
    tracker, leaving, other = (cluster.add(*QUICK, "--merge-maps", 8) for _ in range(3))
    maps = fill([leaving, other, leaving] * 8, 100 * KIB, partitions=4, replicas=replicas)
    expected = [partition_of(maps, partition, 4) for partition in range(4)]
    stopping = threading.Event()

    def work(node, name):
        rounds = 0
        while not stopping.is_set():
            fresh = fill([node] * 2, 10 * KIB, f"{name}{rounds}", replicas=replicas)
            assert read(node, f"{name}{rounds}") == b"".join(fresh)
            block = node.mount / f"job/blocks/m{rounds % 24}/{rounds % 3}"
            assert block.read_bytes() == partition_of([maps[rounds % 24]], rounds % 3, 4)
            assert read(node, partition=rounds % 3) == expected[rounds % 3]
            rounds += 1
            stopping.wait(0.02)
        return rounds

    with open(other.mount / "job/reduce/3", "rb") as opened_before:
        load = [cluster.in_background(work, *each) for each in ((tracker, "t"), (other, "o"))]
        try:
            output = shufflefs("drain", leaving.mount).stdout
            assert leaving.info()["state"] == "left" and peer_states(other) == ["alive", "left"]
            destroy(leaving)
            assert opened_before.read() == expected[3]
            eventually(lambda: peer_states(other) == ["alive"])
        finally:
            stopping.set()
    assert all(each.result(30) > 0 for each in load)
    assert b"maps to move" in output and output.endswith(b"may be destroyed\n")
    for job in tracker.mount.glob("[!.]*"):
        assert status(job)["lost"] == status(job)["under_replicated"] == []


def test_a_drain_refuses_new_maps_and_waits_for_open_ones(cluster, start_drain):
    tracker, leaving = cluster.add(*QUICK), cluster.add(*QUICK)
    job = leaving.create(partitions=1, maps=2)
    (job / "map/a.tmp").write_bytes(b"a\n")
    with open(job / "map/b", "wb", buffering=0) as open_map:
        drain = start_drain(leaving)
        while b"2 being written" not in (line := drain.stdout.readline()):
            assert line
        refused = shufflefs("map", job, "c", "--", "echo", "c", check=False)
        assert refused.returncode == 1 and b"being drained" in refused.stderr
        fails_with(errno.EROFS, commit, job, "c", b"c\n")
        assert peer_states(tracker) == ["draining"]
        open_map.write(b"b\n")
    (job / "map/a.tmp").rename(job / "map/a")
    assert drain.wait(30) == 0
    eventually(lambda: not leaving.stored_files())
    assert read(leaving) == b"a\nb\n"
    destroy(leaving)
    assert read(tracker) == b"a\nb\n"


def test_a_drain_outlasts_an_interruption_and_restarts(cluster, start_drain):
    tracker, leaving = cluster.add(*QUICK, "--repair-rate", "2M"), cluster.add(*QUICK)
    maps = fill([leaving] * 6, MIB, compress="none")
    drain = start_drain(leaving)
    eventually(lambda: held(tracker) > 0)
    drain.send_signal(signal.SIGINT)
    drain.wait(30)
    leaving.kill()
    assert leaving.start().info()["state"] == "draining"
    tracker.kill()
    tracker.start()
    shufflefs("drain", leaving.mount)
    shufflefs("drain", leaving.mount)
    destroy(leaving)
    assert read(tracker) == b"".join(maps)
    eventually(lambda: held(tracker) == 6)


def test_a_drain_with_nowhere_to_go_says_so_and_can_be_cancelled(cluster):
    tracker, leaving = cluster.add(*QUICK), cluster.add(*QUICK)
    (data,) = fill([leaving], KIB, replicas=2)
    stuck = shufflefs("drain", leaving.mount, "--timeout", 1, check=False)
    assert stuck.returncode == 1
    assert b"cannot copy map 'm0': no other node that is alive can take a copy" in stuck.stderr
    fails_with(errno.EIO, commit, tracker.create("refused", replicas=2), "a", b"a\n")
    shufflefs("drain", leaving.mount, "--cancel")
    eventually(lambda: peer_states(tracker) == ["alive"])
    assert leaving.restart().info()["state"] == "alive"
    fill([tracker, leaving], KIB, "second", replicas=2)
    assert read(leaving) == data


def test_a_lost_map_holds_a_drain_up_until_it_is_written_again(cluster):
    tracker, leaving = cluster.add(*QUICK), cluster.add(*QUICK)
    fill([leaving], 100 * KIB)
    next(path for path in leaving.stored_files() if path.suffix == ".data").write_bytes(b"")
    stuck = shufflefs("drain", leaving.mount, "--timeout", 2, check=False)
    assert stuck.returncode == 1 and b"lost" in stuck.stderr
    commit(tracker.mount / "job", "m0", records("job0", 100 * KIB))
    shufflefs("drain", leaving.mount)


def test_open_files_neither_wait_for_a_drained_machine_nor_ask_about_each_map(cluster):
    tracker, leaving = cluster.add("--timeout", 120), cluster.add()
    maps = fill([leaving] * 100, 8 * KIB)
    with open(tracker.mount / "job/reduce/0", "rb") as file:
        shufflefs("drain", leaving.mount)
        pause(leaving)  # unlike a killed node, one that is switched off refuses no connection
        before = requests(tracker)
        assert cluster.in_background(file.read).result(30) == b"".join(maps)
        assert requests(tracker) - before < 50


def test_the_only_tracker_cannot_be_drained(cluster):
    tracker, _ = cluster.add(), cluster.add()
    refused = shufflefs("drain", tracker.mount, check=False)
    assert refused.returncode == 1 and b"is the tracker" in refused.stderr
    assert tracker.info()["state"] == "alive"
