"""The tracker, or etcd itself, fails in the middle of a job."""

import errno
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from kit.cluster import connect, fails_with, fill, new_address, pause, read
from kit.etcd import encode, tracker_among
from kit.harness import commit, eventually, run, shufflefs, status
from kit.race import Race
from kit.wire import checksummed, post

ELECTED_TRACKER = "/v2/elected/tracker"
LONGEST_FAILOVER = 15
# With this the tracker's lease in etcd has 2 seconds, and not 6.
BRISK = ("--timeout", "10")


def add_nodes(make_node, etcd, count, *flags):
    """The first is the tracker."""
    common = (*etcd.flags, "--memory", "256M", *flags)
    return [make_node("--listen", new_address(), *common) for _ in range(count)]


def await_verdicts(race, nodes):
    """Returns how long it took until all of them were served."""
    began = time.monotonic()
    return max(eventually(lambda: race.first_verdicts_after(began, nodes), timeout=60)) - began


def run_through_failover(nodes, fail, recover):
    """While the tracker is away, the shuffle `stale` changes, which `recover` must not see."""
    tracker, *others = nodes
    assert tracker.info()["tracker"]
    tracker.create("race", partitions=1, sync=False)
    others[0].create("stale", partitions=1, maps=1)
    commit(others[0].mount / "stale", "m", b"old\n")
    with Race(nodes) as race:
        await_verdicts(race, nodes)
        time.sleep(0.3)
        assert [read(node, "stale") for node in nodes] == [b"old\n"] * len(nodes)
        fail()
        seconds = await_verdicts(race, others)
        print(f"writes went on after {seconds:.1f} s")
        assert seconds < LONGEST_FAILOVER
        successor = tracker_among(others)
        (others[0].mount / "stale/map/m").unlink()
        commit(others[1].mount / "stale", "m", b"new\n")
        recover()
        await_verdicts(race, nodes)
    assert {outcome for _, _, outcome, *_ in race.tries(others)} == {"won", "lost"}
    for node in nodes:
        assert node.info()["tracker_id"] == successor.info()["id"]
        assert read(node, "stale") == b"new\n"
    race.check(others[0])


@pytest.mark.slow
def test_the_tracker_is_killed(make_etcd, make_node):
    nodes = add_nodes(make_node, make_etcd(3), 4)
    run_through_failover(nodes, nodes[0].kill, nodes[0].start)


@pytest.mark.concurrent
def test_the_tracker_is_paused_past_its_lease(make_etcd, make_node):
    nodes = add_nodes(make_node, make_etcd(3), 4, *BRISK)
    tracker, address, body = nodes[0], nodes[0].address, checksummed(b"")
    assert post(address, ELECTED_TRACKER, body)[0] == 200

    def resume_with_questions_waiting():
        with ThreadPoolExecutor(1) as threads, connect(address) as connection:
            head = f"POST {ELECTED_TRACKER} HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}"
            connection.sendall(head.encode() + b"\r\n\r\n" + body)
            reading = threads.submit(run, "cat", tracker.mount / "stale/reduce/0")
            time.sleep(0.2)
            tracker.resume()
            assert connection.recv(12) == b"HTTP/1.1 503"
            assert reading.result().stdout == b"new\n"

    run_through_failover(nodes, lambda: pause(tracker), resume_with_questions_waiting)


@pytest.mark.slow
def test_the_trackers_machine_is_cut_off_with_its_member_of_etcd(
    network, make_etcd, make_node, tmp_path
):
    hosts = [network.add_host() for _ in range(4)]
    etcd = make_etcd(3, hosts=hosts)
    (tmp_path / "secret").write_text("partition\n")
    flags = (*etcd.flags, "--secret-file", tmp_path / "secret", "--memory", "256M", *BRISK)
    nodes = [make_node("--listen", host.new_address(), *flags, prefix=host.enter) for host in hosts]

    def reconnect_during_a_read():
        assert not nodes[0].info()["tracker"]
        assert "etcd" in nodes[0].info()["etcd_error"]
        with ThreadPoolExecutor(1) as threads:
            reading = threads.submit(run, "cat", nodes[0].mount / "stale/reduce/0", check=False)
            time.sleep(0.5)
            network.reconnect(hosts[0])
            assert reading.result().stdout in (b"new\n", b"")

    run_through_failover(nodes, lambda: network.cut_off(hosts[0]), reconnect_during_a_read)


def lengthen_log(etcd, count):
    """Adds batches of one change that has only a field which means nothing."""
    first = int(max(etcd.items("shufflefs/log/")).rpartition("/")[2], 16) + 1
    value = encode(checksummed(bytes([0, 100, 15 << 3 | 2, 98]) + bytes(98)))
    puts = [
        {"request_put": {"key": encode(f"shufflefs/log/{number:016x}"), "value": value}}
        for number in range(first, first + count)
    ]
    for start in range(0, count, 128):
        etcd.call("kv/txn", {"success": puts[start : start + 128]})


def peak_mib(node):
    facts = Path(f"/proc/{node.process.pid}/status").read_text()
    return int(facts.split("VmHWM:")[1].split()[0]) / 1024


@pytest.mark.skipif(not os.environ.get("SHUFFLEFS_LONG"), reason="SHUFFLEFS_LONG is not set")
@pytest.mark.slow
@pytest.mark.timeout(900)
def test_100000_maps_delay_neither_a_failover_nor_a_snapshot(make_etcd, make_node, tmp_path):
    etcd = make_etcd(3)
    run("simulate-tracker", tmp_path / "simulated", 10, 100_000, 8, timeout=600)
    mover = make_node()
    mover.stop()
    (tmp_path / "simulated/tracker.log").replace(mover.store / "tracker.log")
    mover.flags = ["--listen", new_address(), *etcd.flags, "--memory", "32M"]
    mover.start().stop()
    # Nearly as long as it gets before the next snapshot, and in the shortest batches.
    lengthen_log(etcd, sum(map(len, etcd.items("shufflefs/snapshot/").values())) // 400)
    nodes = [mover.start(), *add_nodes(make_node, etcd, 3, "--memory", "32M")]
    run_through_failover(nodes, mover.kill, mover.start)

    tracker, head = tracker_among(nodes), etcd.items("shufflefs/head")
    with Race(nodes) as race:
        for number in range(8):
            job = mover.create(f"wide{number}", format="csv", header=True, key=1)
            commit(job, "m", b"key," + b"x" * 300_000 + b"\na,b\n")
        eventually(lambda: etcd.items("shufflefs/head") != head, timeout=60)
        await_verdicts(race, nodes)
    longest = max(ended - began for *_, began, ended in race.tries(nodes))
    print(f"beside a snapshot a commit took up to {longest:.2f} s; {peak_mib(tracker):.0f} MiB")
    assert longest < 2
    assert peak_mib(tracker) < 32 + 64
    assert tracker.info()["tracker"]
    assert status(mover.mount / "job")["maps_committed"] == 100_000


def test_a_tracker_that_is_unmounted_hands_over_at_once(make_etcd, make_node):
    first, second = add_nodes(make_node, make_etcd(), 2)
    maps = fill([second], 4096)
    first.stop()
    began = time.monotonic()
    second.create("next")
    assert time.monotonic() - began < 2.5  # waiting out either kind of lease takes 3 or more
    assert second.info()["tracker"]
    assert second.info()["peers"] == []
    assert read(first.start()) == maps[0]
    lines = shufflefs("status", first.mount).stdout.decode().splitlines()
    assert f"peer {second.address}: alive, the tracker" in lines


def test_a_tracker_that_is_drained_hands_over_unless_nobody_else_may(make_etcd, make_node):
    etcd = make_etcd()
    first, second = add_nodes(make_node, etcd, 2)
    (worker,) = add_nodes(make_node, etcd, 1, "--never-tracker")
    maps = fill([first], 4096)
    shufflefs("drain", first.mount)
    assert second.info()["tracker"]
    first.stop()
    refused = shufflefs("drain", second.mount, check=False)
    assert refused.returncode == 1 and b"no other node can be the tracker" in refused.stderr
    assert read(worker) == maps[0]
    (third,) = add_nodes(make_node, etcd, 1)
    shufflefs("drain", second.mount)
    assert third.info()["tracker"]


def test_a_dead_tracker_falls_silent_and_never_tracker_is_not_elected(make_etcd, make_node):
    etcd = make_etcd()
    (tracker,) = add_nodes(make_node, etcd, 1, "--timeout", "2")
    (worker,) = add_nodes(make_node, etcd, 1, "--timeout", "1", "--never-tracker")
    fill([tracker, worker], 4096)
    tracker.kill()
    eventually(lambda: worker.info()["tracker_id"] is None)
    assert b"has no tracker" in shufflefs("create", worker.mount / "x", check=False).stderr
    add_nodes(make_node, etcd, 1, "--timeout", "2")
    eventually(lambda: worker.info()["tracker_answers"])
    eventually(lambda: status(worker.mount / "job")["lost"] == ["m0"])
    tracker.start()
    eventually(lambda: status(worker.mount / "job")["state"] == "complete")


@pytest.mark.slow
def test_losing_one_member_of_etcd_goes_unnoticed(make_etcd, make_node):
    etcd = make_etcd(3)
    nodes = add_nodes(make_node, etcd, 2)
    nodes[0].create("race", partitions=1, sync=False)
    elected = etcd.call("kv/range", {"key": encode("shufflefs/tracker")})["kvs"]
    with Race(nodes) as race:
        await_verdicts(race, nodes)
        etcd.members[0].pause()  # the one that the nodes have been asking
        assert await_verdicts(race, nodes) < 5
        etcd.members[0].resume()
        etcd.leader().kill()
        assert await_verdicts(race, nodes) < 5
        time.sleep(1)
    assert {outcome for _, _, outcome, *_ in race.tries(nodes)} == {"won", "lost"}
    assert etcd.call("kv/range", {"key": encode("shufflefs/tracker")})["kvs"] == elected
    race.check(nodes[1])


@pytest.mark.slow
def test_without_a_quorum_changes_stop_and_open_files_keep_reading(make_etcd, make_node):
    etcd = make_etcd(3)
    nodes = add_nodes(make_node, etcd, 2, "--timeout", "3")
    maps = fill(nodes, 1 << 20)
    job = nodes[1].create("more", partitions=1, sync=False)
    (job / "map/a.tmp").write_bytes(b"a\n")
    with open(nodes[1].mount / "job/reduce/0", "rb", buffering=0) as file:
        for member in etcd.members[:2]:
            member.kill()
        fails_with(errno.EIO, os.rename, job / "map/a.tmp", job / "map/a")
        with ThreadPoolExecutor(2) as threads:
            commands = [["create", nodes[0].mount / "x"], ["create", nodes[1].mount / "x"]]
            for done in threads.map(lambda words: shufflefs(*words, check=False), commands):
                assert b"etcd is out of reach, or has lost its quorum" in done.stderr
        assert b"lost its quorum" in shufflefs("status", nodes[1].mount, check=False).stderr
        assert file.read() == b"".join(maps)
    etcd.members[0].start()
    eventually(lambda: all(node.info()["tracker_answers"] for node in nodes), timeout=30)
    commit(job, "b", b"b\n")
    assert (nodes[0].mount / "more/map/b").read_bytes() == b"b\n"
    assert read(nodes[0]) == b"".join(maps)
    assert nodes[1].info()["etcd_error"] is None
