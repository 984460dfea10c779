"""Many callers that wait at once: they must not take each other's turn, bytes or descriptors."""

import os
import subprocess
import threading
import time

import pytest
from kit.cluster import KIB, MIB, fill, partition_of, read, records
from kit.harness import commit, eventually, preloading, run
from kit.proxy import Call


def add_behind_gate(cluster, *flags, **options):
    """A worker, and the proxy through which it reaches the tracker."""
    proxy = cluster.proxy(cluster.add().address)
    return cluster.add(*flags, join=proxy.address, **options), proxy


def test_look_ups_in_one_directory_wait_side_by_side(cluster):
    worker, proxy = add_behind_gate(cluster)
    names = [f"missing-{number}" for number in range(8)]
    asked, all_asked = set(), threading.Event()

    def hold_until_all_have_asked(call):
        if name := next((name for name in names if name.encode() in call.body), None):
            asked.add(name)
            if len(asked) == len(names):
                all_asked.set()
            all_asked.wait(20)
        call.relay()

    proxy.rule = hold_until_all_have_asked
    looks = [cluster.in_background((worker.mount / name).exists) for name in names]
    side_by_side = all_asked.wait(10)
    all_asked.set()
    assert side_by_side and not any(look.result() for look in looks)


@pytest.mark.slow  # a sanitizer brings its own malloc
def test_a_waiting_request_keeps_its_bytes_wherever_its_buffer_lies(cluster):
    worker, proxy = add_behind_gate(cluster, env=preloading("unlucky_buffers"))
    jobs = [worker.create(f"job{number}", partitions=1, sync=False) for number in range(24)]
    names = [f"{number}-{'long' * 20}" for number in range(4)]
    data = records(0, 256 * KIB)

    def delay(call):
        time.sleep(0.02)
        Call.relay(call)

    def write_maps(job):
        for name in names:
            commit(job, name, data)
        return sorted(os.listdir(job / "map"))

    proxy.rule = delay
    assert list(cluster.threads.map(write_maps, jobs)) == [names] * len(jobs)


@pytest.mark.parametrize("transfer", ["threads", "event"])
def test_with_few_descriptors_a_burst_of_reads_leaves_some_for_writing(cluster, transfer):
    flags = ("--transfer", transfer)
    owners = [cluster.add(*flags) for _ in range(3)]
    starved = cluster.add(*flags, prefix=["prlimit", "--nofile=64:64"])
    count = 48
    maps = fill([*owners, starved], MIB, partitions=count)
    reads = [
        (number, cluster.in_background(read, reader, "job", number))
        for reader in (starved, owners[0])
        for number in range(count)
    ]
    during = fill([starved] * 8, KIB, "during")
    for number, reading in reads:
        assert reading.result() == partition_of(maps, number, count)
    after = fill([starved] * 8, KIB, "after")
    assert read(owners[1], "during") + read(owners[1], "after") == b"".join(during + after)


@pytest.mark.slow  # LeakSanitizer cannot work with the /proc of another namespace
def test_a_killed_caller_that_the_daemon_cannot_see_ends_with_the_time_out(cluster):
    hide = ["unshare", "--pid", "--fork", "--kill-child"]
    if run(*hide, "true", check=False).returncode:
        pytest.skip("a PID namespace needs root")
    worker, proxy = add_behind_gate(cluster, "--timeout", "2", prefix=hide)
    asked = []

    def hold(call):
        if b"missing" in call.body:
            asked.append(call)
            proxy.released.wait(60)
        call.relay()

    proxy.rule = hold
    try:
        with subprocess.Popen(["stat", worker.mount / "missing"]) as caller:
            eventually(lambda: asked)
            caller.kill()
            assert caller.wait(20) == -9
    finally:
        run("umount", worker.mount)
        assert worker.process.wait(60) == 0
