"""What work costs the tracker, in requests other than heartbeats, from a node that is not it."""

import contextlib
import os
import time

import pytest
from kit.cluster import metrics, new_address, requests
from kit.harness import commit, eventually, partitions, shell, shufflefs, status
from kit.wire import HEARTBEAT, LIST_MAPS, operation_of

ROWS = b"".join(b"%d,x\n" % number for number in range(2000))


@contextlib.contextmanager
def at_most(limit, tracker):
    before = requests(tracker)
    yield
    assert requests(tracker) - before <= limit


WAYS = {
    "close": "cat {file} > {job}/map/{name}",
    "rename": "cat {file} > {job}/map/{name}.tmp && mv {job}/map/{name}.tmp {job}/map/{name}",
    "map": "shufflefs map {job} {name} -- cat {file}",
    "map if missing": "shufflefs map {job} {name} --if-missing -- cat {file}",
    "put": "shufflefs put {job} --prefix {name} {file}",
}


@pytest.mark.parametrize("way", WAYS)
def test_a_map_costs_three_requests_and_its_writer_is_sent_no_list(cluster, tmp_path, way):
    tracker = cluster.add()
    proxy, operations = cluster.proxy(cluster.tracker_address), []
    writer = cluster.add(join=proxy.address)
    proxy.rule = lambda call: (operations.append(operation_of(call.body)), call.relay())
    job, file = writer.create(format="csv"), tmp_path / "rows"
    file.write_bytes(b"k,v\n" + ROWS)

    def write(*names):
        wanted = metrics(writer)["commits_total"] + len(names)
        shell("\n".join(WAYS[way].format(job=job, file=file, name=name) for name in names))
        eventually(lambda: metrics(writer)["commits_total"] == wanted)

    write("first", "second")
    with at_most(3 * 20, tracker):
        write(*range(20))
    assert LIST_MAPS not in operations and HEARTBEAT in operations
    assert status(tracker.mount / "job")["maps_committed"] == 22


@pytest.mark.skipif(os.geteuid() != 0, reason="only root is sure to see why a name is looked up")
def test_a_map_that_is_open_over_many_heartbeats_costs_three_too(cluster):
    tracker, writer = cluster.add(), cluster.add()
    job = writer.create(partitions=1)
    commit(job, "first", b"a\n")
    with at_most(3, tracker):
        with open(job / "map/slow", "wb", buffering=0) as file:
            file.write(b"1\n")
            time.sleep(2.2)
            file.write(b"2\n")
        eventually(lambda: metrics(writer)["commits_total"] == 2)
    assert (job / "map/slow").read_bytes() == b"1\n2\n"


@pytest.mark.parametrize("where", ["here", "on a peer"])
def test_reading_every_block_costs_a_request_for_each_map(cluster, where):
    tracker, owner = cluster.add(), cluster.add()
    reader = owner if where == "here" else cluster.add()
    job = owner.create(partitions=50, delimiter=",", sync=False)
    for number in range(100):
        commit(job, str(number), ROWS)
    blocks = reader.mount / "job/blocks"

    def read_all():
        paths = (blocks / f"{m}/{r}" for r in range(50) for m in range(100))
        return sum(len(path.read_bytes()) for path in paths)

    with at_most(150, tracker):
        assert read_all() == 100 * len(ROWS)
    with at_most(50, tracker):
        assert read_all() == 100 * len(ROWS)


def test_reading_every_partition_costs_a_few_requests(cluster):
    tracker, owner, reader = cluster.add(), cluster.add(), cluster.add()
    commit(owner.create(partitions=100, maps=1, delimiter=","), "a", ROWS)
    with at_most(10, tracker):
        assert len(b"".join(partitions(reader.mount / "job"))) == len(ROWS)


def test_joining_a_cluster_of_many_shuffles_costs_a_few_requests(cluster):
    tracker, holder = cluster.add(), cluster.add()
    for number in range(200):
        (holder.mount / f"job{number}").mkdir()
        (holder.mount / f"job{number}/config").write_text("sync=false\n")
        commit(holder.mount / f"job{number}", "a", b"a\n")
    with at_most(10, tracker):
        newcomer = cluster.add()
        assert len(os.listdir(newcomer.mount)) == 201
        time.sleep(1.2)
    with at_most(10, tracker):
        holder.restart()
    assert (newcomer.mount / "job7/map/a").read_bytes() == b"a\n"


def test_waiting_for_a_shuffle_asks_about_once_a_second(cluster):
    tracker, waiter = cluster.add(), cluster.add(listen=new_address())
    job = waiter.create(maps=1)
    with at_most(6, tracker):
        assert shufflefs("wait", job, "--timeout", 2, check=False).returncode == 1
