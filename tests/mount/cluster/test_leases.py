"""A node answers from memory, but never with what a removal has taken away."""

import errno
import os
import subprocess
import time
from concurrent.futures import wait

import pytest
from kit.cluster import KIB, fails_with, fill, pause, read, read_until_error
from kit.harness import commit, eventually, shufflefs, status
from kit.wire import CONFIGURE, HEARTBEAT, operation_of

REMOVALS = {
    "map": lambda job: (job / "map/m0").unlink(),
    "shuffle": lambda job: shufflefs("rm", job),
}
PATHS = ["reduce/0", "blocks/m0/0", "map/m0"]


def assert_nothing_opens(job, folder):
    for path in PATHS:
        with pytest.raises(OSError):
            os.open(job / path, os.O_RDONLY)
    with pytest.raises(OSError):
        os.open("0", os.O_RDONLY, dir_fd=folder)


@pytest.mark.concurrent
@pytest.mark.parametrize("removal", REMOVALS)
@pytest.mark.parametrize("reader_is", ["alive", "paused", "deaf to heartbeats"])
def test_nothing_opens_once_its_removal_has_returned(cluster, removal, reader_is):
    tracker = cluster.add("--timeout", 3)
    proxy = cluster.proxy(cluster.tracker_address)
    reader = cluster.add(join=proxy.address)
    (data,) = fill([tracker], KIB)
    job = reader.mount / "job"
    assert [(job / path).read_bytes() for path in PATHS] == [data] * 3
    folder = os.open(job / "blocks/m0", os.O_RDONLY)
    try:
        if reader_is == "paused":
            pause(reader)
        elif reader_is != "alive":
            proxy.rule = lambda c: c.forward() if operation_of(c.body) == HEARTBEAT else c.relay()
        REMOVALS[removal](tracker.mount / "job")
        reader.resume()
        assert_nothing_opens(job, folder)
    finally:
        os.close(folder)


def test_a_restarted_tracker_waits_out_the_leases_that_it_has_forgotten(cluster):
    tracker = cluster.add()
    proxy = cluster.proxy(cluster.tracker_address)
    reader = cluster.add(join=proxy.address)
    (data,) = fill([tracker], KIB)
    assert read(reader) == data
    proxy.rule = lambda call: None if operation_of(call.body) == HEARTBEAT else call.relay()
    tracker.kill()
    tracker.start()
    (tracker.mount / "job/map/m0").unlink()
    fails_with(errno.ENODATA, read, reader)


def test_a_node_that_has_left_holds_up_no_removal(cluster):
    tracker, reader = cluster.add(), cluster.add()
    fill([tracker, reader], KIB)
    read(reader)
    reader.stop()
    removing = cluster.in_background(shufflefs, "rm", tracker.mount / "job")
    assert removing.result(30).returncode == 0
    eventually(lambda: tracker.info()["peers"] == [])


def test_an_open_file_is_read_while_writers_wait_for_the_tracker(cluster):
    tracker, node = cluster.add(), cluster.add("--timeout", 60)
    (data,) = fill([node], 64 * KIB)
    job = node.create("open", partitions=1)
    maps = [os.open(job / f"map/{n}", os.O_WRONLY | os.O_CREAT) for n in range(8)]
    # A heartbeat tells the tracker that they are open, so the next closes must be announced.
    assert len(status(tracker.mount / "open")["writing"]) == 8
    with open(node.mount / "job/reduce/0", "rb", buffering=0) as file:
        pause(tracker)
        closes = [cluster.in_background(os.close, os.dup(each)) for each in maps]
        time.sleep(0.3)
        writes = [cluster.in_background(os.write, each, b"a\n") for each in maps]
        assert [each.result(20) for each in writes] == [2] * 8
        assert cluster.in_background(file.read).result(20) == data
        assert not any(each.done() for each in closes)
    tracker.resume()
    wait(closes, 30)
    for each in maps:
        os.close(each)
    assert status(job)["maps_committed"] == 8


def test_readers_that_wait_for_the_tracker_fail_together(cluster):
    tracker, reader = cluster.add(), cluster.add("--timeout", 2)
    fill([tracker], KIB)
    read(reader)
    tracker.kill()
    eventually(lambda: read_until_error(reader.mount / "job/reduce/0")[1] == errno.EIO)
    time.sleep(0.3)
    words = ["cat", reader.mount / "job/reduce/0"]
    cats = [subprocess.Popen(words, stderr=subprocess.PIPE) for _ in range(12)]
    ends = []
    for cat in cats:
        assert b"Input/output error" in cat.communicate(timeout=60)[1]
        ends.append(time.monotonic())
    assert ends[-1] - ends[0] < 4, "one after another, they would take 22 seconds"
    tracker.start()


def test_a_change_of_settings_whose_reply_is_lost_happens_once(cluster):
    cluster.add()
    proxy, dropped = cluster.proxy(cluster.tracker_address), []
    writer = cluster.add(join=proxy.address)
    job = writer.mount / "job"
    job.mkdir()
    (job / "config").write_text("partitions=2\npartitioner=range\n")

    def drop_once(call):
        reply = call.forward()
        if operation_of(call.body) == CONFIGURE and not dropped:
            return dropped.append(True)
        return call.send(reply)

    proxy.rule = drop_once
    with open(job / "config", "a") as config:
        config.write("bound=m\n")
    assert dropped and (job / "config").read_text().count("bound=") == 1


def test_a_slow_commit_in_a_view_holds_up_nobody_else(cluster):
    tracker = cluster.add()
    proxy = cluster.proxy(cluster.tracker_address)
    node = cluster.add(join=proxy.address)
    job = node.create(partitions=1)

    def hold(call):
        if b"slow" in call.body and not proxy.released.is_set():
            proxy.holding.set()
            proxy.released.wait(60)
        call.relay()

    for folder, others in (("map@1", ["map", "map@2"]), ("map", ["map@2"])):
        (job / folder / "a.tmp").write_bytes(b"a\n")
        proxy.holding.clear(), proxy.released.clear()
        proxy.rule = hold
        slow = cluster.in_background(os.rename, job / folder / "a.tmp", job / folder / "slow")
        assert proxy.holding.wait(30)
        for other in others:
            assert "a.tmp" in cluster.in_background(os.listdir, job / other).result(20)
        shufflefs("map", job, f"beside {folder}", "--", "echo", "b", timeout=20)
        assert not slow.done()
        proxy.released.set()
        slow.result(30)
    assert status(tracker.mount / "job")["maps_committed"] == 3
    assert sorted(os.listdir(job)) == ["blocks", "config", "map", "reduce", "status"]


def test_more_shuffles_and_maps_than_a_node_remembers_all_stay_readable(make_node):
    node = make_node("--memory", "16M")
    first = node.create("first", partitions=1, sync=False)
    commit(first, "a", b"a\n")
    with open(first / "blocks/a/0", "rb") as held:
        for number in range(1500):
            (node.mount / str(number)).mkdir()
            for entry in ("config", "map", "reduce"):
                (node.mount / str(number) / entry).stat()
        for number in range(5000):
            (first / f"map@{number}").stat()
        assert os.fstat(held.fileno()).st_size == 2 and held.read() == b"a\n"
    assert (first / "blocks/a/0").read_bytes() == b"a\n"
    assert status(node.mount / "0")["state"] == "open"
