"""Nodes leave, come back from old copies of their stores, or are cloned."""

import errno
import os
import shutil

import pytest
from kit.cluster import (
    KIB,
    fails_with,
    fill,
    metrics,
    new_address,
    read,
    refusal_to_mount,
    requests,
)
from kit.harness import commit, eventually, run, shufflefs, status
from kit.wire import COMMIT, HEARTBEAT, operation_of


def swap(store, other):
    spare = store.with_name("spare")
    store.rename(spare), other.rename(store), spare.rename(other)


def test_maps_heal_when_the_right_store_is_back(cluster, tmp_path):
    tracker, owner = cluster.add(), cluster.add()
    owner.stop()
    old = shutil.copytree(owner.store, tmp_path / "old")
    (data,) = fill([owner.start()], 64 * KIB)
    owner.stop()
    swap(owner.store, old)
    owner.start()
    assert status(tracker.mount / "job")["lost"] == ["m0"]
    fails_with(errno.EIO, read, tracker)
    owner.stop()
    swap(owner.store, old)
    owner.start()
    report = status(tracker.mount / "job")
    assert (report["state"], report["lost"], report["last_error"]) == ("complete", [], None)
    assert read(tracker) == read(owner) == data


@pytest.mark.parametrize("of", ["a worker", "the tracker"])
def test_a_copy_of_a_running_nodes_store_is_refused(cluster, tmp_path, of):
    tracker, worker = cluster.add(), cluster.add()
    original = worker if of == "a worker" else tracker
    copy = shutil.copytree(original.store, tmp_path / "copy")
    (data,) = fill([original], KIB)
    clone = cluster.add(store=copy, start=False)
    assert f"is running at {original.address}" in refusal_to_mount(clone)
    assert status(tracker.mount / "job")["lost"] == []
    assert read(tracker) == read(worker) == data


def test_a_store_that_moves_after_its_node_died_is_accepted(cluster, tmp_path):
    tracker, worker = cluster.add("--timeout", 5), cluster.add()
    (data,) = fill([worker], KIB)
    worker.kill()
    moved = cluster.add(store=shutil.copytree(worker.store, tmp_path / "moved"))
    assert read(tracker) == read(moved) == data


def test_nodes_that_hold_nothing_leave(cluster):
    tracker, watcher, holder = cluster.add("--timeout", 0.5), cluster.add(), cluster.add()
    fill([holder], KIB)
    address = holder.address
    for node in [holder, *(cluster.add() for _ in range(5))]:
        node.stop()
    cluster.add().kill()

    def peers():
        return {(p["address"], p["state"]) for p in watcher.info()["peers"] if not p["tracker"]}

    eventually(lambda: peers() == {(address, "silent")}, timeout=30)
    shufflefs("rm", tracker.mount / "job")
    eventually(lambda: peers() == set() and metrics(tracker)["peers_silent"] == 0)
    holder.start()
    eventually(lambda: peers() == {(address, "alive")} and holder.stored_files() == [])


@pytest.mark.parametrize("maps", [1, 5])
def test_a_tracker_that_has_lost_the_latest_commits_is_refused(cluster, tmp_path, maps):
    tracker, worker = cluster.add(), cluster.add()
    job = worker.create(partitions=1)
    old = shutil.copytree(tracker.store, tmp_path / "old")
    for number in range(maps):
        commit(job, str(number), b"a\n")
    worker.kill(), tracker.kill()
    stored = worker.stored_files()
    swap(tracker.store, old)
    tracker.start()
    assert "gone back in time" in refusal_to_mount(worker)
    assert worker.stored_files() == stored and len(stored) == 3 * maps


@pytest.mark.parametrize("way", ["map", "close"])
def test_a_lost_map_whose_new_writer_falls_silent_counts_or_fails(cluster, way):
    tracker, owner = cluster.add("--timeout", 1), cluster.add()
    proxy = cluster.proxy(cluster.tracker_address)
    redoer = cluster.add(join=proxy.address)
    (data,) = fill([owner], KIB)
    owner.kill()
    job = redoer.mount / "job"
    eventually(lambda: status(job)["lost"] == ["m0"])

    def fall_silent_before_committing(call):
        if operation_of(call.body) == COMMIT and not proxy.holding.is_set():
            proxy.holding.set()
            eventually(lambda: status(tracker.mount / "job")["writing"] == [])
            proxy.heal()
            eventually(lambda: metrics(tracker)["peers_alive"] == 1)
        if not (operation_of(call.body) == HEARTBEAT and proxy.holding.is_set()):
            call.relay()

    proxy.rule = fall_silent_before_committing
    if way == "map":
        shufflefs("map", job, "m0", "--", "cat", input=data)
        assert read(tracker) == data
    else:
        (job / "map/m0").write_bytes(data)
        report = status(job)
        assert report["lost"] == ["m0"] and "silent" in report["last_error"]


@pytest.mark.slow
def test_a_node_whose_maps_were_all_deleted_reports_them_in_a_few_requests(cluster):
    tracker, owner = cluster.add(), cluster.add()
    job = owner.create(partitions=1, sync=False)
    for number in range(3000):
        commit(job, str(number), b"a\n")
    owner.stop()
    shutil.rmtree(owner.store / "shuffles")
    before = requests(tracker)
    owner.start()
    assert requests(tracker) - before <= 4
    assert len(status(job)["lost"]) == 3000


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if run("mount", "-t", "tmpfs", "-o", "size=4M", "tmpfs", disk, check=False).returncode:
        pytest.skip("a tmpfs cannot be mounted")
    yield disk
    run("umount", "-l", disk)


@pytest.mark.parametrize("role", ["worker", "tracker"])
def test_a_node_on_a_full_disk_mounts_serves_and_frees_what_is_removed(small_disk, cluster, role):
    store = {"store": small_disk / "store"}
    tracker = cluster.add(**store if role == "tracker" else {})
    worker = cluster.add(listen=new_address(), **store if role == "worker" else {})
    full, other = (worker, tracker) if role == "worker" else (tracker, worker)
    (data,) = fill([full], 256 * KIB, sync=True)
    full.stop()
    fails_with(errno.ENOSPC, (small_disk / "filler").write_bytes, bytes(8 << 20))
    full.start()
    assert read(other) == data
    shufflefs("rm", other.mount / "job")
    eventually(lambda: full.stored_files() == [] and os.statvfs(small_disk).f_bavail > 0)
