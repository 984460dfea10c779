"""Maps with several copies: committing, reading past a bad one, and repair."""

import errno
import threading
import time

import pytest
from kit.cluster import (
    KIB,
    MIB,
    destroy,
    fails_with,
    fill,
    held,
    metrics,
    partition_of,
    pause,
    read,
    records,
)
from kit.harness import commit, eventually, shufflefs, status
from kit.wire import ADD_COPY, COMMIT, COPY, LIST, READ, TRACKER, operation_of

QUICK = ("--timeout", 1.5)


def is_whole(node, name="job"):
    state = status(node.mount / name)
    return state["state"] == "complete" and state["under_replicated"] == []


def data_file(node):
    (path,) = (path for path in node.stored_files() if path.suffix == ".data")
    return path


def spoil(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    with path.open("r+b") as file:
        file.write(content)


@pytest.mark.parametrize(
    "settings",
    [{}, {"compress": "none", "sync": True}, {"writer": "hash", "consolidate": True}],
    ids=["sort", "plain", "consolidated"],
)
def test_a_commit_returns_when_another_node_holds_the_map(cluster, settings):
    tracker, writer = cluster.add(), cluster.add()
    maps = fill([writer] * 2, MIB, partitions=7, replicas=2, **settings)
    sizes = status(tracker.mount / "job")["partitions"]
    destroy(writer)
    for partition in range(7):
        assert read(tracker, partition=partition) == partition_of(maps, partition, 7)
    assert metrics(tracker)["copies_made_total"] == 2
    # The sizes are now counted from the copy.
    (tracker.mount / "job/map/m1").unlink()
    records_left = sum(each["records"] for each in status(tracker.mount / "job")["partitions"])
    assert records_left == maps[0].count(b"\n") == sum(each["records"] for each in sizes) // 2
    tracker.stop()
    assert shufflefs("check", tracker.store).stdout.endswith(b" 0 damaged\n")


def test_empty_maps_and_blocks_larger_than_a_request_are_copied(cluster):
    tracker, writer = cluster.add(), cluster.add()
    job = writer.create(partitions=1, maps=2, replicas=2, sync=False)
    large = records(1, 70 * MIB)
    commit(job, "empty", b"")
    (job / "map/large").write_bytes(large)
    shufflefs("wait", job)
    destroy(writer)
    assert held(tracker) == 2
    assert read(tracker) == large


def test_too_few_nodes_fail_the_commit_and_the_draft_survives(cluster):
    tracker, _ = cluster.add(), cluster.add()
    job = tracker.create(partitions=1, maps=1, replicas=3)
    fails_with(errno.EIO, commit, job, "a", b"key\n")
    (failure,) = status(job)["failed"]
    assert "replicas=3 needs as many nodes" in failure["reason"] and "only 2" in failure["reason"]
    refused = shufflefs("map", job, "a", "--", "echo", "key", check=False)
    assert refused.returncode == 1 and b"replicas=3" in refused.stderr
    third = cluster.add()
    (job / "map/a.tmp").rename(job / "map/a")
    assert read(third) == b"key\n" and is_whole(third)


def test_replicas_are_one_to_three(node):
    refused = shufflefs("create", node.mount / "job", "--replicas", 4, check=False)
    assert refused.returncode != 0 and b"1 to 3" in refused.stderr
    assert b"replicas" not in (node.create(replicas=1) / "config").read_bytes()


def test_copies_go_to_another_zone_and_spread_within_it(cluster):
    writer, neighbour = cluster.add("--zone", "a"), cluster.add("--zone", "a")
    others = [cluster.add("--zone", 'b "2"') for _ in range(2)]
    fill([writer] * 30, KIB, replicas=2)
    assert held(neighbour) == 0
    assert sum(map(held, others)) == 30 and min(map(held, others)) > 2
    assert sorted(peer["zone"] for peer in writer.info()["peers"]) == ["a", 'b "2"', 'b "2"']


def test_a_removal_deletes_every_copy(cluster):
    nodes = [cluster.add() for _ in range(3)]
    fill(nodes, KIB, replicas=3)
    assert [held(node) for node in nodes] == [3, 3, 3]
    (nodes[0].mount / "job/map/m1").unlink()
    eventually(lambda: [held(node) for node in nodes] == [2, 2, 2])
    commit(nodes[1].mount / "job", "m0", records("job0", KIB))  # a twin, which does not count
    shufflefs("rm", nodes[2].mount / "job")
    eventually(lambda: not any(node.stored_files() for node in nodes))


def test_a_reader_prefers_its_own_copy(cluster):
    tracker, writer = cluster.add(), cluster.add()
    (data,) = fill([writer], MIB, replicas=2)
    before = tracker.info()["fetched_bytes"]
    assert read(tracker) == data
    assert tracker.info()["fetched_bytes"] == before


def add_reader(cluster):
    """It does not listen, so it is given no copy."""
    return cluster.make_node("--join", cluster.tracker_address, "--timeout", 120)


@pytest.mark.concurrent
@pytest.mark.parametrize("harm", [pause, destroy])
def test_a_bad_peer_is_passed_over_long_before_the_time_out(cluster, harm):
    cluster.add("--timeout", 120)
    writer, reader = cluster.add(), add_reader(cluster)
    maps = fill([writer] * 3, 2 * MIB, replicas=2)
    with open(reader.mount / "job/reduce/0", "rb", buffering=0) as file:
        start = file.read(KIB)
        harm(writer)
        assert cluster.in_background(file.read).result(30) == b"".join(maps)[len(start) :]
    assert (
        cluster.in_background((reader.mount / "job/blocks/m1/0").read_bytes).result(30) == maps[1]
    )


def test_an_open_file_outlives_the_tracker_that_held_its_first_copy(cluster):
    tracker, _ = cluster.add(), cluster.add()
    reader = add_reader(cluster)
    (data,) = fill([tracker], 4 * MIB, replicas=2)
    with open(reader.mount / "job/reduce/0", "rb") as file:
        destroy(tracker)
        assert file.read() == data


@pytest.mark.parametrize("is_local", [True, False], ids=["local", "remote"])
def test_a_damaged_copy_is_passed_over_and_made_again(cluster, is_local):
    tracker, writer = cluster.add(*QUICK), cluster.add()
    reader = writer if is_local else add_reader(cluster)
    (data,) = fill([writer], MIB, replicas=2)
    damaged = data_file(writer)
    spoil(damaged)
    assert read(reader) == data
    eventually(lambda: not damaged.exists() and held(writer) == 1 and is_whole(tracker))
    assert data_file(writer).read_bytes() == data_file(tracker).read_bytes()


def test_when_every_copy_is_damaged_the_map_is_lost_and_can_be_written_again(cluster):
    nodes = cluster.add(*QUICK), cluster.add()
    (data,) = fill([nodes[1]], MIB, replicas=2)
    for node in nodes:
        spoil(data_file(node))
    fails_with(errno.EIO, read, nodes[0])
    assert status(nodes[0].mount / "job")["lost"] == ["m0"]
    commit(nodes[0].mount / "job", "m0", data)
    assert is_whole(nodes[0]) and read(nodes[1]) == data


def test_a_frame_that_is_spoilt_on_its_way_is_not_stored(cluster):
    tracker = cluster.add()
    writer, proxy = cluster.add_behind_proxy()
    spoilt = []

    def spoil_twice(call):
        reply = bytearray(call.forward())
        if len(spoilt) < 2:
            reply[len(reply) // 2] ^= 1
            spoilt.append(call)
        call.send(reply)

    proxy.on(READ, spoil_twice)
    fill([writer], MIB, replicas=2)
    assert len(spoilt) == 2
    assert data_file(tracker).read_bytes() == data_file(writer).read_bytes()


@pytest.mark.concurrent
def test_after_a_repair_a_second_node_may_go(cluster):
    tracker = cluster.add(*QUICK, "--merge-maps", 4)
    first, second = (cluster.add(*QUICK, "--merge-maps", 4) for _ in range(2))
    maps = fill([first, second] * 10, 20 * KIB, partitions=3, replicas=2)
    destroy(first)
    eventually(lambda: metrics(tracker)["peers_silent"] == 1 and is_whole(tracker), timeout=30)
    destroy(second)
    for partition in range(3):
        assert read(tracker, partition=partition) == partition_of(maps, partition, 3)
    names = eventually(lambda: status(tracker.mount / "job")["under_replicated"])
    assert names == [f"m{number}" for number in range(20)]
    assert status(tracker.mount / "job")["state"] == "complete"
    assert b"under_replicated: m0" in shufflefs("status", tracker.mount / "job").stdout
    late = cluster.add(*QUICK)
    eventually(lambda: is_whole(tracker), timeout=30)
    assert held(late) == 20


def test_a_node_that_returns_deletes_the_copies_that_were_replaced(cluster):
    tracker, writer, third = (cluster.add(*QUICK) for _ in range(3))
    fill([writer] * 4, KIB, replicas=2)
    writer.kill()
    eventually(lambda: held(tracker) == held(third) == 4 and is_whole(tracker))
    writer.start()
    eventually(lambda: not writer.stored_files())


def test_repair_keeps_to_its_rate(cluster):
    tracker, writer = cluster.add(*QUICK), cluster.add()
    fill([writer], 2 * MIB, replicas=2, compress="none")
    destroy(writer)
    eventually(lambda: not is_whole(tracker))
    began = time.monotonic()
    cluster.add("--repair-rate", "1M")
    eventually(lambda: is_whole(tracker))
    assert time.monotonic() - began > 1.9


STEPS = {
    "the order": lambda call: call.path == COPY,
    "the list of blocks": lambda call: call.path == LIST,
    "the frames": lambda call: call.path == READ,
    "adding the copy": lambda call: call.path == TRACKER and operation_of(call.body) == ADD_COPY,
    "the commit": lambda call: call.path == TRACKER and operation_of(call.body) == COMMIT,
}


class Trap:
    """Three workers whose every request passes a proxy, which can destroy one at a chosen step."""

    def __init__(self, cluster):
        # It is alone in its zone with the first worker, so copies go to the other two.
        self.tracker = cluster.add(*QUICK, "--zone", "a")
        self.proxies = [cluster.proxy(cluster.tracker_address)]
        self.workers = []
        for zone in "abc":
            flags = (*QUICK, "--zone", zone, "--join", self.proxies[0].address)
            worker, proxy = cluster.add_behind_proxy(*flags)
            self.workers.append(worker)
            self.proxies.append(proxy)
        self.victim, self.lock = None, threading.Lock()
        self.copier = None  # the last worker that was told to make a copy

    def set(self, step, is_answered, choose):
        def rule(call):
            if call.path == COPY:
                self.copier = self.workers[self.proxies.index(call.server) - 1]
            if not STEPS[step](call):
                return call.relay()
            reply = call.forward() if is_answered else None
            with self.lock:
                if not self.victim:
                    self.victim = choose()
                    destroy(self.victim)
            return call.send(call.forward() if reply is None else reply)

        for proxy in self.proxies:
            proxy.rule = rule


WHEN = pytest.mark.parametrize("is_answered", [False, True], ids=["before", "after"])


@pytest.mark.slow
@WHEN
@pytest.mark.parametrize("step", STEPS)
def test_the_node_that_takes_a_copy_is_destroyed_at_each_step_of_a_commit(
    cluster, step, is_answered
):
    trap = Trap(cluster)
    writer = trap.workers[0]
    trap.set(step, is_answered, lambda: trap.copier)
    (data,) = fill([writer], 300 * KIB, replicas=2)
    assert trap.victim
    eventually(lambda: metrics(trap.tracker)["peers_silent"] == 1 and is_whole(trap.tracker))
    destroy(writer)
    assert read(trap.tracker) == data


@pytest.mark.slow
@WHEN
@pytest.mark.parametrize("step", STEPS)
def test_the_writer_is_destroyed_at_each_step_of_a_commit(cluster, step, is_answered):
    """The map has not committed and leaves nothing, or it has and can be read."""
    trap = Trap(cluster)
    writer, *others = trap.workers
    trap.set(step, is_answered, lambda: writer)
    with pytest.raises(OSError):
        fill([writer], 300 * KIB, replicas=2)
    job = trap.tracker.mount / "job"
    eventually(lambda: metrics(trap.tracker)["peers_silent"] == 1)
    assert status(job)["lost"] == []
    if step == "the commit":
        assert read(trap.tracker) == records("job0", 300 * KIB)
    else:
        assert status(job)["maps_committed"] == 0
        eventually(lambda: not any(each.stored_files() for each in others))


@pytest.mark.slow
@WHEN
@pytest.mark.parametrize("step", list(STEPS)[:-1])
def test_the_node_that_takes_a_copy_is_destroyed_at_each_step_of_a_repair(
    cluster, step, is_answered
):
    trap = Trap(cluster)
    writer = trap.workers[0]
    (data,) = fill([writer], 300 * KIB, replicas=2)
    (holder,) = (each for each in trap.workers[1:] if held(each))
    trap.set(step, is_answered, lambda: trap.copier)
    destroy(holder)
    eventually(lambda: metrics(trap.tracker)["peers_silent"] == 2 and is_whole(trap.tracker))
    destroy(writer)
    assert read(trap.tracker) == data


def test_maps_of_an_unmounted_node_are_under_replicated_at_once(cluster):
    tracker, writer = cluster.add(), cluster.add()
    fill([writer] * 2, KIB, replicas=2)
    writer.stop()
    assert status(tracker.mount / "job")["under_replicated"] == ["m0", "m1"]
    writer.start()
    assert is_whole(tracker)


def test_a_zone_that_fails_is_passed_over_from_then_on(cluster):
    writer, neighbour = cluster.add("--zone", "a"), cluster.add("--zone", "a")
    _, proxy = cluster.add_behind_proxy("--zone", "b")
    orders = []
    proxy.on(COPY, orders.append)
    fill([writer] * 4, KIB, replicas=2)
    assert (len(orders), held(neighbour)) == (1, 4)


def test_a_commit_leaves_a_copy_that_crawls(cluster):
    others = cluster.add(*QUICK), cluster.add(*QUICK)
    writer, proxy = cluster.add_behind_proxy()

    def crawl_once(call):
        proxy.heal()
        reply = call.forward()
        call.send(reply, only=0)
        for at in range(len(reply)):
            if proxy.released.wait(0.2):
                break
            call.wfile.write(reply[at : at + 1])

    proxy.on(READ, crawl_once)
    cluster.in_background(lambda: fill([writer], 10 * KIB, replicas=2)).result(30)
    assert sum(map(held, others)) == 1


def test_a_staged_copy_that_a_power_cut_took_does_not_count(cluster):
    tracker = cluster.add("--zone", "a")
    target, proxy = cluster.add("--zone", "b"), cluster.proxy(cluster.tracker_address)
    writer = cluster.add("--zone", "a", join=proxy.address)

    def cut_power_before_commit(call):
        if operation_of(call.body) == COMMIT:
            proxy.heal()
            target.kill()
            for path in target.stored_files():
                path.unlink()
            target.start()
        call.relay()

    proxy.on(TRACKER, cut_power_before_commit)
    fill([writer], KIB, replicas=2)
    assert held(tracker) + held(target) == 1
