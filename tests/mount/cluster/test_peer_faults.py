"""A peer that stalls, dies, moves or lies gives the right bytes or a timely error."""

import errno
import signal
import subprocess
import sys
import time

import pytest
from kit.cluster import (
    KIB,
    MIB,
    fails_with,
    fill,
    metrics,
    new_address,
    partition_of,
    pause,
    read,
    read_until_error,
    set_flag,
)
from kit.harness import commit, eventually, partitions, shufflefs, status
from kit.wire import FRAME_HEADER, LIST, MEASURE, READ

TIMELY = 15  # seconds, with a time-out of 2 at most


def last_error(node):
    return status(node.mount / "job")["last_error"]


@pytest.mark.concurrent
def test_a_paused_peer_stalls_only_its_own_files(cluster):
    reader, paused, healthy = cluster.add(), cluster.add(), cluster.add()
    maps = fill([paused] * 48 + [healthy], 512 * KIB)
    others = fill([healthy, reader], MIB, "other")
    blocks = [reader.mount / f"job/blocks/m{number}/0" for number in range(len(maps))]
    files = [open(path, "rb") for path in blocks[:40]]
    pause(paused)
    stuck = [cluster.in_background(file.read) for file in files]
    stuck += [cluster.in_background(path.read_bytes) for path in blocks[40:48]]
    eventually(lambda: reader.info()["fetch_requests"] >= 10)

    assert blocks[48].read_bytes() == maps[48]
    assert read(reader, "other") == b"".join(others)
    commit(reader.create("new", partitions=1, maps=1), "m", b"a\n")
    assert read(healthy, "new") == b"a\n"
    assert status(reader.mount / "job")["state"] == "complete"
    assert [result for result in stuck if result.done()] == []

    paused.resume()
    assert [result.result(60) for result in stuck] == maps[:48]
    for file in files:
        file.close()


def test_a_peer_paused_past_the_timeout_is_an_error_that_names_it(cluster):
    _, owner, reader = cluster.add(), cluster.add(), cluster.add("--timeout", 1)
    (data,) = fill([owner], MIB)
    address = owner.address
    with open(reader.mount / "job/reduce/0", "rb") as file:
        pause(owner)
        started = time.monotonic()
        fails_with(errno.EIO, file.read)
        assert 0.9 < time.monotonic() - started < TIMELY
    assert address in last_error(reader) and "'m0'" in last_error(reader)
    owner.resume()
    assert read(reader) == data


@pytest.mark.concurrent
@pytest.mark.parametrize("transfer", ["threads", "event"])
def test_a_read_outlasts_a_peer_killed_mid_transfer_and_restarted_elsewhere(cluster, transfer):
    reader = cluster.add()
    owner, proxy = cluster.add_behind_proxy("--transfer", transfer)
    (data,) = fill([owner], 3 * MIB)
    proxy.hold_reads()
    reading = cluster.in_background(read, reader)
    assert proxy.holding.wait(30)
    owner.kill()
    address = new_address()
    set_flag(owner, "--listen", address)
    set_flag(owner, "--advertise", address)
    owner.start()
    assert reading.result(TIMELY) == data
    assert [peer["address"] for peer in reader.info()["peers"]] == [address]


def test_a_peer_killed_mid_transfer_fails_the_read_and_never_shortens_it(cluster):
    _, owner, reader = cluster.add(), cluster.add(), cluster.add("--timeout", 1, "--memory", "16M")
    (data,) = fill([owner], 8 * MIB)
    received = b""
    with open(reader.mount / "job/reduce/0", "rb", buffering=0) as file:
        received += file.read(64 * KIB)
        owner.kill()
        started = time.monotonic()
        with pytest.raises(OSError) as caught:
            while part := file.read(64 * KIB):
                received += part
    assert caught.value.errno == errno.EIO
    assert time.monotonic() - started < TIMELY
    assert data.startswith(received)


def test_another_node_at_a_peers_address_is_not_taken_for_it(cluster):
    _, owner, reader = cluster.add(), cluster.add(), cluster.add("--timeout", 1)
    fill([owner], KIB)
    address = owner.address
    owner.kill()
    cluster.add(listen=address)
    fails_with(errno.EIO, read, reader)
    assert "another node" in last_error(reader)


def flipped(reply, at):
    return reply[:at] + bytes([reply[at] ^ 4]) + reply[at + 1 :]


def first_frame(reply):
    return reply[: FRAME_HEADER.size + FRAME_HEADER.unpack_from(reply)[2]]


SPOILERS = {
    "flipped header": lambda call, reply: call.send(flipped(reply, 1)),
    "flipped data": lambda call, reply: call.send(flipped(reply, len(reply) // 2)),
    "flipped end": lambda call, reply: call.send(flipped(reply, len(reply) - 1)),
    "cut connection": lambda call, reply: call.send(reply, only=len(reply) // 2),
    "short": lambda call, reply: call.send(reply[:-1]),
    "empty": lambda call, reply: call.send(b""),
    "long": lambda call, reply: call.send(reply + b"more"),
    "none": lambda call, reply: None,
}
FRAME_SPOILERS = {
    "first frame only": lambda call, reply: call.send(first_frame(reply)),
    "first frame missing": lambda call, reply: call.send(reply[len(first_frame(reply)) :]),
    "first frame twice": lambda call, reply: call.send(first_frame(reply) + reply),
}


@pytest.mark.parametrize("compress", ["lz4", "none"])
def test_a_spoiled_reply_is_fetched_again(cluster, compress):
    reader = cluster.add()
    owner, proxy = cluster.add_behind_proxy()
    cases = [(path, *each) for path in (READ, MEASURE, LIST) for each in SPOILERS.items()]
    cases += [(READ, *each) for each in FRAME_SPOILERS.items()]
    for number, (path, name, spoiler) in enumerate(cases):
        pending = [spoiler]

        def spoil_once(call, pending=pending):
            pending.pop()(call, call.forward()) if pending else call.relay()

        (data,) = fill([owner], 300 * KIB, str(number), compress=compress)
        proxy.on(path, spoil_once)
        job = reader.mount / str(number)
        assert (job / ("map/m0" if path == LIST else "reduce/0")).read_bytes() == data, (path, name)
        assert not pending, (path, name)
        assert status(job)["lost"] == []
    assert metrics(reader)["fetch_retries_total"] >= len(SPOILERS)


@pytest.mark.parametrize("name", ["flipped data", "short"])
def test_replies_that_stay_spoiled_are_an_error_but_lose_no_map(cluster, name):
    cluster.add()
    reader = cluster.add("--timeout", 1)
    owner, proxy = cluster.add_behind_proxy()
    (data,) = fill([owner], 300 * KIB, compress="none")
    proxy.on(READ, lambda call: SPOILERS[name](call, call.forward()))
    reading = cluster.in_background(read_until_error, reader.mount / "job/reduce/0")
    received, code = reading.result(TIMELY)
    assert code == errno.EIO and data.startswith(received)
    assert proxy.address in last_error(reader) and "'m0'" in last_error(reader)
    assert status(reader.mount / "job")["lost"] == []
    proxy.heal()
    assert read(reader) == data


def test_another_blocks_reply_is_not_accepted(cluster):
    reader = cluster.add()
    owner, proxy = cluster.add_behind_proxy()
    maps = fill([owner, owner], 10 * KIB, compress="none")
    replies = []

    def replay_the_first_once(call):
        replies.append(call.forward())
        call.send(replies[0] if len(replies) == 2 else replies[-1])

    proxy.on(READ, replay_the_first_once)
    assert [(reader.mount / f"job/blocks/m{n}/0").read_bytes() for n in range(2)] == maps
    assert len(replies) == 3


def stall(cluster, stage):
    """A reader whose time-out is far off, and a peer that holds its answers at that stage."""
    reader = cluster.add("--timeout", 100)
    owner, proxy = cluster.add_behind_proxy()
    (data,) = fill([owner], MIB, **({"order": "key"} if stage == "computing" else {}))

    def hold_sizes(call):
        proxy.holding.set()
        proxy.released.wait(120)
        call.relay()

    proxy.on(MEASURE, hold_sizes) if stage == "opening" else proxy.hold_reads()
    expected = b"".join(sorted(data.splitlines(keepends=True))) if stage == "computing" else data
    return reader.mount / "job/reduce/0", proxy, expected


@pytest.mark.concurrent
@pytest.mark.parametrize("stage", ["opening", "reading", "computing"])
def test_a_killed_reader_goes_at_once(cluster, stage):
    path, proxy, expected = stall(cluster, stage)
    for number in (signal.SIGKILL, signal.SIGTERM):
        proxy.holding.clear()
        cat = subprocess.Popen(["cat", path], stdout=subprocess.DEVNULL)
        proxy.holding.wait(30 if number == signal.SIGKILL else 0.5)
        cat.send_signal(number)
        assert cat.wait(TIMELY) == -number
    proxy.released.set()
    assert path.read_bytes() == expected


# Through libc, since Python would hide an EINTR by trying again.
READER_WITH_HANDLER = """
import ctypes, os, signal, sys
signal.signal(signal.SIGUSR1, lambda *_: None)
libc = ctypes.CDLL(None, use_errno=True)
room = ctypes.create_string_buffer(1 << 16)
fd = libc.open(sys.argv[1].encode(), os.O_RDONLY)
while fd >= 0 and (count := libc.read(fd, room, len(room))) > 0:
    sys.stdout.buffer.write(room.raw[:count])
sys.exit(os.strerror(ctypes.get_errno()) if fd < 0 or count < 0 else 0)
"""


@pytest.mark.parametrize("stage", ["opening", "reading", "computing"])
def test_harmless_signals_fail_nothing(cluster, stage):
    path, proxy, expected = stall(cluster, stage)
    words = [sys.executable, "-c", READER_WITH_HANDLER, path]
    process = subprocess.Popen(words, stdout=subprocess.PIPE)
    assert proxy.holding.wait(30)
    for number in (signal.SIGUSR1, signal.SIGWINCH, signal.SIGSTOP, signal.SIGCONT):
        process.send_signal(number)
        time.sleep(0.12)
    proxy.released.set()
    output, _ = process.communicate(timeout=60)
    assert process.returncode == 0 and output == expected


def test_a_dead_nodes_map_is_named_redone_elsewhere_and_read(cluster):
    tracker, doomed, spare = cluster.add("--timeout", 2), cluster.add(), cluster.add()
    maps = fill([tracker, doomed], 200 * KIB)
    job, address = spare.mount / "job", doomed.address
    unfinished = tracker.create("unfinished")
    attempt = subprocess.Popen(
        ["tee", doomed.mount / "unfinished/map/u"], stdin=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    eventually(lambda: status(unfinished)["writing"] == ["u"])
    doomed.kill()
    attempt.communicate(timeout=30)

    eventually(lambda: status(job)["lost"] == ["m1"])
    assert status(job)["state"] == "degraded"
    assert [failure["map"] for failure in status(unfinished)["failed"]] == ["u"]
    assert b"m1" in shufflefs("status", job, check=False).stdout
    assert address.encode() in shufflefs("status", spare.mount).stdout
    assert {peer["address"]: peer["state"] for peer in spare.info()["peers"]}[address] == "silent"
    assert metrics(spare)["peers_silent"] == 1
    assert shufflefs("wait", job, "--timeout", "0.1", check=False).returncode == 1
    fails_with(errno.EIO, read, spare)
    assert address in last_error(spare) and "'m1'" in last_error(spare)
    assert (job / "blocks/m0/0").read_bytes() == maps[0]

    fails_with(errno.EEXIST, commit, job, "m1", b"other\trecords\n")
    shufflefs("map", job, "m0", "--if-missing", "--", "false")
    shufflefs("map", job, "m1", "--if-missing", "--", "cat", input=maps[1])
    assert (status(job)["state"], status(job)["generation"]) == ("complete", 0)
    assert read(tracker) == read(spare) == b"".join(maps)

    doomed.start()
    eventually(lambda: not doomed.stored_files())
    assert read(doomed) == b"".join(maps)


def test_a_silent_node_that_returns_has_its_maps_again(cluster):
    tracker, owner = cluster.add("--timeout", 1), cluster.add()
    (data,) = fill([owner], 10 * KIB)
    pause(owner)
    eventually(lambda: status(tracker.mount / "job")["lost"] == ["m0"])
    owner.resume()
    eventually(lambda: status(tracker.mount / "job")["state"] == "complete")
    assert read(tracker) == data


def test_damage_on_a_peers_disk_is_a_lost_map(cluster):
    reader, owner = cluster.add(), cluster.add()
    (data,) = fill([owner], 200 * KIB, compress="none")
    (stored,) = (path for path in owner.stored_files() if path.suffix == ".data")
    stored.write_bytes(flipped(stored.read_bytes(), 100 * KIB))
    started = time.monotonic()
    fails_with(errno.EIO, read, reader)
    assert time.monotonic() - started < TIMELY
    assert status(reader.mount / "job")["lost"] == ["m0"]
    (reader.mount / "job/map/m0").write_bytes(data)
    assert read(owner) == read(reader) == data


def test_a_returning_node_drops_what_was_deleted_and_reports_what_it_lacks(cluster):
    tracker, owner = cluster.add(), cluster.add()
    fill([owner], KIB, "emptied")
    vanishing = owner.stored_files()
    (data,) = fill([owner], KIB, "kept")
    kept = sorted(set(owner.stored_files()) - set(vanishing))
    fill([owner], KIB, "removed")
    fill([owner], KIB, "replaced")
    owner.kill()
    for path in vanishing:
        path.unlink()
    shufflefs("rm", tracker.mount / "removed")
    shufflefs("rm", tracker.mount / "replaced")
    replaced = tracker.create("replaced", partitions=1, maps=1)

    owner.start()
    assert owner.stored_files() == kept
    assert status(replaced)["maps_committed"] == 0
    assert status(tracker.mount / "emptied")["lost"] == ["m0"]
    assert read(tracker, "kept") == data


def test_an_attempt_whose_node_was_silent_too_long_commits_nothing(cluster):
    tracker, writer = cluster.add("--timeout", 1), cluster.add()
    job = tracker.create(partitions=1, maps=1)
    words = ["dd", f"of={writer.mount}/job/map/m", "status=none"]
    attempt = subprocess.Popen(words, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL)
    eventually(lambda: status(job)["writing"] == ["m"])
    pause(writer)
    eventually(lambda: status(job)["failed"])
    writer.resume()
    attempt.communicate(b"late\n", timeout=60)
    assert attempt.returncode != 0
    assert status(job)["maps_committed"] == 0
    eventually(lambda: not writer.stored_files())


@pytest.mark.concurrent
def test_partitions_being_ordered_from_a_paused_peer_do_not_stall_others(cluster):
    reader, owner = cluster.add("--memory", "32M", "--timeout", 60), cluster.add()
    (data,) = fill([owner], MIB, partitions=12, order="key")
    (local,) = fill([reader], 10 * KIB, "local", order="key")
    files = [open(reader.mount / f"job/reduce/{number}", "rb") for number in range(12)]
    pause(owner)
    stuck = [cluster.in_background(file.read) for file in files]
    eventually(lambda: reader.info()["fetch_requests"] >= 4)

    ordered = cluster.in_background(read, reader, "local").result(TIMELY)
    assert ordered.splitlines() == sorted(local.splitlines())
    owner.resume()
    assert sum(len(result.result(60)) for result in stuck) == len(data)
    for file in files:
        file.close()


def test_a_degraded_shuffle_never_looks_empty(cluster):
    tracker, owner = cluster.add("--timeout", 1), cluster.add()
    maps = fill([tracker, owner], 10 * KIB, partitions=3)
    job = tracker.mount / "job"
    owner.kill()
    # After a removal the partitions' sizes must be summed again, and one owner cannot tell its.
    (job / "map/m0").unlink()
    commit(job, "m0", maps[0])
    eventually(lambda: status(job)["lost"] == ["m1"])
    listed = list((job / "reduce").iterdir())
    assert listed and all(read_until_error(path) == (b"", errno.EIO) for path in listed)
    owner.start()
    assert partitions(job) == [partition_of(maps, number, 3) for number in range(3)]
