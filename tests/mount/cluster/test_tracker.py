"""The tracker is away, restarted, unheard, foreign or forgetful."""

import errno
import os
import shutil
import subprocess
import time

import pytest
from kit.cluster import (
    KIB,
    MIB,
    fails_with,
    fill,
    metrics,
    new_address,
    pause,
    read,
    read_until_error,
    refusal_to_mount,
    set_flag,
)
from kit.harness import commit, eventually, shufflefs, status
from kit.wire import BEGIN, COMMIT, CREATE, REMOVE_MAP, operation_of


@pytest.mark.concurrent
def test_work_waits_for_a_killed_tracker_and_goes_on_after_its_restart(cluster):
    tracker, owner, reader = cluster.add(), cluster.add(), cluster.add()
    (data,) = fill([owner], 2 * MIB, sync=True)
    job = owner.create("open", partitions=1, maps=3)
    commit(tracker.mount / "open", "a", b"a\n")
    (job / "map/b.tmp").write_bytes(b"b\n")
    attempt = subprocess.Popen(["dd", f"of={job}/map/c", "status=none"], stdin=subprocess.PIPE)
    eventually(lambda: status(job)["writing"] == ["c"])
    with open(reader.mount / "job/reduce/0", "rb") as file:
        tracker.kill()
        assert file.read() == data
        renaming = cluster.in_background(os.rename, job / "map/b.tmp", job / "map/b")
        listing = cluster.in_background(os.listdir, reader.mount)
        time.sleep(0.3)
        assert not renaming.done() and not listing.done()
        assert reader.info()["pid"] == reader.process.pid
    tracker.start()
    attempt.communicate(b"cc\n", timeout=60)
    assert attempt.returncode == 0
    renaming.result(60)
    assert {"job", "open"} <= set(listing.result(60))
    for node in (tracker, owner, reader):
        assert read(node, "open") == b"a\nb\ncc\n"
        assert read(node) == data


def test_without_the_tracker_operations_fail_in_time_and_open_files_read(cluster):
    tracker, owner, reader = cluster.add(), cluster.add(), cluster.add("--timeout", 1)
    (data,) = fill([owner], MIB)
    with open(reader.mount / "job/reduce/0", "rb", buffering=0) as file:
        pause(tracker)
        started = time.monotonic()
        fails_with(errno.EIO, (reader.mount / "new").mkdir)
        eventually(lambda: read_until_error(reader.mount / "job/reduce/0")[1] == errno.EIO)
        assert time.monotonic() - started < 20
        assert file.read() == data
        assert os.fstat(file.fileno()).st_size == len(data)
    eventually(lambda: metrics(reader)["tracker_up"] == 0)
    assert cluster.tracker_address in reader.log_text()
    tracker.resume()
    assert status(reader.mount / "job")["state"] == "complete"


def test_the_tracker_restarts_from_a_compacted_log(cluster):
    tracker, owner = cluster.add(), cluster.add()
    maps = fill([owner, tracker], KIB)
    churn = owner.create("churn", partitions=1, sync=False)
    for _ in range(100):
        commit(churn, "m", b"a\n")
        (churn / "map/m").unlink()
    before = status(churn)
    tracker.stop()
    assert len((tracker.store / "tracker.log").read_bytes().rstrip(b"\0")) < 4 * KIB
    tracker.start()
    assert status(churn) == status(tracker.mount / "churn") == before
    assert read(tracker) == read(owner) == b"".join(maps)


def behind_a_lossy_link(cluster, *flags):
    tracker = cluster.add()
    proxy = cluster.proxy(cluster.tracker_address)
    return tracker, cluster.add(*flags, join=proxy.address), proxy


def test_a_lost_acknowledgement_changes_nothing(cluster):
    tracker, writer, proxy = behind_a_lossy_link(cluster)
    dropped = []

    def drop_every_other(call):
        reply, operation = call.forward(), operation_of(call.body)
        if operation in (CREATE, BEGIN, COMMIT, REMOVE_MAP):
            dropped.append(operation)
            if dropped.count(operation) % 2:
                return
        call.send(reply)

    proxy.rule = drop_every_other
    job = writer.mount / "job"
    job.mkdir()
    (job / "config").write_text("partitions=1\nmaps=2\n")
    commit(job, "a", b"wrong\n")
    (job / "map/a").unlink()
    commit(job, "a", b"a\n")
    (job / "map/b").write_bytes(b"b\n")
    assert read(tracker) == read(writer) == b"a\nb\n"
    report = status(tracker.mount / "job")
    assert (report["generation"], report["failed"]) == (1, [])
    assert report["partitions"] == [{"bytes": 4, "records": 2}]
    assert dropped.count(COMMIT) == 6


@pytest.mark.parametrize("arrives", [True, False])
def test_a_rename_with_an_unknown_outcome_can_be_repeated(cluster, arrives):
    tracker, writer, proxy = behind_a_lossy_link(cluster, "--timeout", 1)
    job = writer.create(partitions=1, maps=1)

    def lose_commits(call):
        if operation_of(call.body) != COMMIT:
            call.relay()
        elif arrives:
            call.forward()

    proxy.rule = lose_commits
    fails_with(errno.EIO, commit, job, "m", b"a\n")
    assert status(tracker.mount / "job")["maps_committed"] == arrives
    if arrives:
        assert read(tracker) == b"a\n"
    proxy.heal()
    (job / "map/m.tmp").rename(job / "map/m")
    assert read(tracker) == read(writer) == b"a\n"
    assert os.listdir(job / "map") == ["m"]
    assert sum(path.suffix == ".data" for path in writer.stored_files()) == 1


def test_a_commit_survives_its_writer_dying_before_the_acknowledgement(cluster):
    tracker, writer, proxy = behind_a_lossy_link(cluster)
    job = writer.create(partitions=1, maps=1)
    proxy.rule = lambda call: call.forward() if operation_of(call.body) == COMMIT else call.relay()
    committing = cluster.in_background(commit, job, "m", b"a\n")
    eventually(lambda: status(tracker.mount / "job")["maps_committed"] == 1)
    writer.kill()
    assert isinstance(committing.exception(30), OSError)
    proxy.heal()
    writer.start()
    assert read(tracker) == b"a\n"


def test_a_foreign_tracker_is_refused_and_deletes_nothing(cluster):
    tracker, member = cluster.add(), cluster.add()
    (data,) = fill([member], KIB)
    stored = member.stored_files()
    tracker.stop()
    foreign = cluster.make_node("--listen", cluster.tracker_address)

    fails_with(errno.EIO, os.listdir, member.mount)
    eventually(lambda: "another cluster" in member.log_text())
    member.stop()
    assert "another cluster" in refusal_to_mount(member)
    assert member.stored_files() == stored
    assert foreign.info()["peers"] == []

    foreign.stop()
    tracker.start()
    member.start()
    assert read(tracker) == data


def test_a_members_store_cannot_become_a_tracker(cluster):
    _, member = cluster.add(), cluster.add()
    member.stop()
    member.flags = []
    assert "--join" in refusal_to_mount(member)


@pytest.mark.parametrize("copied", ["stopped", "running"])
def test_a_tracker_that_has_gone_back_in_time_is_refused(cluster, tmp_path, copied):
    tracker, member = cluster.add(), cluster.add()
    tracker.stop() if copied == "stopped" else pause(tracker)
    shutil.copytree(tracker.store, tmp_path / "old")
    tracker.start() if copied == "stopped" else tracker.resume()
    (data,) = fill([member], KIB, sync=True)
    stored, newer = member.stored_files(), tracker.store
    tracker.stop()
    tracker.store = tmp_path / "old"
    tracker.start()
    for number in range(5):  # its history grows longer than the one that it lost
        fill([tracker], KIB, f"unrelated{number}", sync=True)

    fails_with(errno.EIO, os.listdir, member.mount)
    member.stop()
    assert "gone back in time" in refusal_to_mount(member)
    assert member.stored_files() == stored

    tracker.stop()
    tracker.store = newer
    tracker.start()
    member.start()
    assert read(tracker) == data


def test_the_tracker_can_move_to_another_address(cluster):
    tracker, member = cluster.add(), cluster.add()
    maps = fill([tracker, member], KIB)
    member.stop()
    tracker.stop()
    address = new_address()
    set_flag(tracker, "--listen", address)
    set_flag(member, "--join", address)
    tracker.start()
    member.start()
    assert read(tracker) == read(member) == b"".join(maps)


def test_mounting_waits_for_the_tracker_until_the_timeout(cluster):
    tracker = cluster.add(start=False)
    assert cluster.tracker_address in refusal_to_mount(cluster.add("--timeout", "0.3", start=False))
    early = cluster.in_background(cluster.add(start=False).start)
    time.sleep(0.2)
    tracker.start()
    assert early.result(60).address.encode() in shufflefs("status", tracker.mount).stdout
