"""Every node reads the same bytes, and fetches only what it reads."""

import collections
import errno
import os
import threading
import time

import pytest
from kit.cluster import KIB, MIB, fails_with, fill, metrics, partition_of, read
from kit.harness import commit, partitions, run
from kit.wire import READ


def check_all_read_the_same(nodes):
    maps = fill(nodes * 2, 300 * KIB, partitions=4)
    expected = [partition_of(maps, number, 4) for number in range(4)]
    for node in nodes:
        job = node.mount / "job"
        assert partitions(job) == expected
        assert node.info()["fetched_bytes"] > 0
        for number, data in enumerate(maps):
            blocks = [partition_of([data], partition, 4) for partition in range(4)]
            assert (job / f"blocks/m{number}/2").read_bytes() == blocks[2]
            assert (job / f"map/m{number}").read_bytes() == b"".join(blocks)


@pytest.mark.concurrent
@pytest.mark.parametrize("transfer", ["threads", "event"])
def test_three_nodes_read_the_same_bytes(make_cluster, transfer):
    check_all_read_the_same(make_cluster(3, "--transfer", transfer, "--memory", "256M"))


def test_nodes_in_network_namespaces_read_the_same_bytes(network, make_node, tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("namespaces\n")
    flags = ["--join", "10.0.0.1:7300", "--secret-file", secret, "--memory", "256M"]
    hosts = [network.add_host() for _ in range(3)]
    nodes = [make_node("--listen", f"{host.ip}:7300", *flags, prefix=host.enter) for host in hosts]
    check_all_read_the_same(nodes)


@pytest.mark.parametrize("writer", ["sort", "hash"])
def test_combined_partitions_take_in_every_nodes_maps(cluster, writer):
    nodes = [cluster.add() for _ in range(3)]
    nodes[0].create(partitions=1, maps=3, combine="count", compress="zstd", writer=writer)
    for number, node in enumerate(nodes):
        commit(node.mount / "job", str(number), b"all\n" * (number + 1) + b"only%d\n" % number)
    for node in nodes:
        assert read(node) == b"all\t6\nonly0\t1\nonly1\t1\nonly2\t1\n"


def test_only_what_is_read_is_fetched(cluster):
    tracker, owner, reader = cluster.add(), cluster.add(), cluster.add()
    data = b"".join(fill([owner, owner], 8 * MIB))
    job = reader.mount / "job"

    run("ls", "-lR", job)
    with open(job / "reduce/0", "rb", buffering=0) as file:
        assert os.fstat(file.fileno()).st_size == len(data)
        assert reader.info()["fetched_bytes"] == reader.info()["fetch_requests"] == 0
        for offset in (0, 8 * MIB - 2 * KIB, 13 * MIB + 5):
            before = reader.info()["fetched_bytes"]
            assert os.pread(file.fileno(), 4 * KIB, offset) == data[offset : offset + 4 * KIB]
            time.sleep(0.1)  # read-ahead would show by now
            assert 0 < reader.info()["fetched_bytes"] - before < 2 * MIB

    assert read(owner) == data
    assert owner.info()["fetched_bytes"] == 0
    assert metrics(tracker)["served_bytes_total"] == metrics(tracker)["fetched_bytes_total"] == 0


@pytest.mark.concurrent
@pytest.mark.parametrize("readers", [1, 4])
def test_a_full_read_fetches_the_stored_bytes_once(cluster, readers):
    owner, reader = cluster.add(), cluster.add()
    data = b"".join(b"%d\t%s\n" % (number, b"compressible " * 9) for number in range(100_000))
    commit(owner.create(partitions=1, maps=1, sync=False), "m", data)
    stored = sum(path.stat().st_size for path in owner.stored_files() if path.suffix == ".data")
    assert stored < len(data) / 4

    for result in [cluster.in_background(read, reader) for _ in range(readers)]:
        assert result.result(60) == data
    assert 0.99 * stored < reader.info()["fetched_bytes"] < 1.2 * stored


def test_one_request_carries_many_blocks(cluster):
    owner, reader = cluster.add(), cluster.add()
    maps = fill([owner] * 100, KIB)
    assert read(reader) == b"".join(maps)
    assert reader.info()["fetch_requests"] <= 3


class Gauge:
    """Sees the replies that are owed at one time, over all proxies."""

    def __init__(self):
        self.lock = threading.Lock()
        self.owed = collections.Counter()
        self.most_bytes = self.most_peers = self.largest_reply = 0

    def __call__(self, call):
        reply = call.forward()
        with self.lock:
            self.owed[call.server.address] += len(reply)
            self.most_bytes = max(self.most_bytes, self.owed.total())
            self.most_peers = max(self.most_peers, len(+self.owed))
            self.largest_reply = max(self.largest_reply, len(reply))
        time.sleep(0.05)  # lets the reader send all that it is allowed to
        with self.lock:
            self.owed[call.server.address] -= len(reply)
        call.send(reply)


def gauge_a_read(cluster, owner_count, maps_each, size, *flags):
    reader, gauge = cluster.add(*flags), Gauge()
    owners, proxies = zip(*(cluster.add_behind_proxy() for _ in range(owner_count)), strict=True)
    for proxy in proxies:
        proxy.on(READ, gauge)
    maps = fill(owners * maps_each, size, compress="none")
    assert read(reader) == b"".join(maps)
    return gauge


@pytest.mark.concurrent
@pytest.mark.parametrize("limit", [1, 3])
def test_max_in_flight_bounds_what_peers_owe(cluster, limit):
    gauge = gauge_a_read(cluster, 2, 1, 4 * MIB, "--max-in-flight", f"{limit}M")
    assert gauge.largest_reply <= limit * MIB / 5
    assert gauge.largest_reply < gauge.most_bytes <= limit * MIB


@pytest.mark.concurrent
@pytest.mark.parametrize("limit", [1, 2])
def test_max_peers_bounds_how_many_serve_at_once(cluster, limit):
    assert gauge_a_read(cluster, 4, 8, 64 * KIB, "--max-peers", limit).most_peers == limit


def test_a_node_that_does_not_listen_can_only_read(cluster, make_node):
    (data,) = fill([cluster.add()], 10 * KIB)
    reader = make_node("--join", cluster.tracker_address)
    assert read(reader) == data
    fails_with(errno.EROFS, commit, reader.create("other"), "m", b"a\n")
