"""An object store that throttles, lies, forgets and goes away."""

import errno
import itertools
import shutil
import time
import urllib.parse

import pytest
from kit.cluster import KIB, MIB, destroy, fails_with, fill, read, read_until_error, records
from kit.harness import commit, eventually, shufflefs, status
from kit.minio import CREDENTIALS, Relay, s3_error

TIMEOUT = 3


@pytest.fixture
def nodes(bucket, cluster):
    return [cluster.add(*bucket.flags, "--timeout", TIMEOUT, env=CREDENTIALS) for _ in range(2)]


def first_try(answer, applies=lambda request: True):
    """Answers so to each request that it has not seen before."""
    seen = set()

    def fault(request, *_):
        key = (request.command, request.path, request.headers["Range"])
        if key in seen or not applies(request):
            return None
        seen.add(key)
        return answer

    return fault


@pytest.mark.parametrize(
    ("when", "answer", "methods"),
    [
        ("before", (503, s3_error("SlowDown")), "GET PUT POST"),
        ("before", (500, b"<html>a proxy's page"), "GET PUT POST"),
        ("before", (200, s3_error("InternalError")), "POST"),
        ("before", (200, b"  \n "), "POST"),
        ("after", Relay.HANG_UP, "GET PUT POST"),
    ],
    ids=["throttled", "proxy", "error with 200", "cut after 200", "answer lost"],
)
def test_a_failed_request_is_tried_again(bucket, nodes, when, answer, methods):
    setattr(bucket.relay, when, first_try(answer, lambda request: request.command in methods))
    job = nodes[1].create(partitions=1, maps=2, tier="object", compress="none")
    maps = [records("large", 9 * MIB), records("small", KIB)]
    for name, data in zip("ab", maps, strict=True):
        commit(job, name, data)
    destroy(nodes[1])
    assert read(nodes[0]) == b"".join(maps)
    shufflefs("rm", nodes[0].mount / "job")
    eventually(bucket.is_empty, timeout=30)


@pytest.mark.parametrize("outage", [Relay.HANG_UP, "silence"])
def test_an_outage_gives_a_clear_error_in_time_and_loses_nothing(bucket, cluster, nodes, outage):
    maps = fill([nodes[1]] * 2, 64 * KIB, tier="object")
    destroy(nodes[1])
    node = nodes[0]
    job = node.create("later", partitions=1, maps=1, tier="object")
    bucket.relay.before = lambda _: time.sleep(3 * TIMEOUT * (outage == "silence")) or Relay.HANG_UP
    began = time.monotonic()
    reading = cluster.in_background(read_until_error, node.mount / "job/reduce/0")
    fails_with(errno.EIO, commit, job, "a", b"k\n")
    assert reading.result() == (b"", errno.EIO)
    assert time.monotonic() - began < 10 * TIMEOUT
    assert "the object store s3://" in status(job)["failed"][0]["reason"]
    assert "the object store s3://" in node.info()["object_store_error"]
    assert status(job)["maps_committed"] == 0
    assert fill([node], KIB, name="local") == [read(node, "local")]
    bucket.relay.mend()
    commit(job, "a", b"k\n")
    assert (read(node), read(node, "later")) == (b"".join(maps), b"k\n")
    assert node.info()["object_store_error"] is None


def test_a_node_mounts_during_an_outage(bucket, nodes):
    maps = fill(nodes, KIB, tier="object")
    bucket.relay.before = lambda _: (503, s3_error("ServiceUnavailable"))
    assert read(nodes[1].restart()) == b"".join(maps)


@pytest.mark.parametrize("times", [1, None])
def test_spoiled_bytes_are_never_passed_on(bucket, nodes, times):
    maps = fill([nodes[1]], 256 * KIB, tier="object", compress="none")
    destroy(nodes[1])
    count = itertools.count(1)

    def spoil(_, code, body):
        if len(body) > 32 * KIB and (not times or next(count) <= times):
            return code, body[:-9] + bytes([body[-9] ^ 1]) + body[-8:]
        return None

    bucket.relay.after = spoil
    got, code = read_until_error(nodes[0].mount / "job/reduce/0")
    assert maps[0].startswith(got)
    assert (code, got == maps[0]) == ((0, True) if times else (errno.EIO, False))


def test_a_map_whose_object_was_deleted_is_lost_and_can_be_written_again(bucket, nodes):
    maps = fill([nodes[1]], KIB, tier="object")
    destroy(nodes[1])
    (key,) = bucket.objects()
    assert bucket.minio.ask("DELETE", f"{bucket.name}/{urllib.parse.quote(key)}")[0] == 204
    fails_with(errno.EIO, read, nodes[0])
    job = nodes[0].mount / "job"
    eventually(lambda: status(job)["lost"] == ["m0"])
    commit(job, "m0", maps[0])
    assert read(nodes[0]) == maps[0]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_tracker_from_an_older_store_deletes_no_newer_object(bucket, nodes, tmp_path, restarts):
    tracker, worker = nodes
    fill([worker], KIB, name="early", tier="object", sync=True)
    older = shutil.copytree(tracker.store, tmp_path / "older")
    if restarts:
        tracker.restart()
    maps = fill([worker] * 3, KIB, tier="object", sync=True)
    destroy(worker)
    tracker.stop()
    newer, tracker.store = tracker.store, older
    tracker.start()
    eventually(lambda: "3 objects in s3://" in tracker.log_text())
    fill([tracker], KIB, name="brief", tier="object")
    shufflefs("rm", tracker.mount / "brief")
    eventually(lambda: len(bucket.objects()) == 4)
    tracker.stop()
    tracker.store = newer
    assert read(tracker.start()) == b"".join(maps)
    for name in ("job", "early"):
        shufflefs("rm", tracker.mount / name)
    eventually(bucket.is_empty)


def test_a_copy_is_not_given_up_for_an_object_that_has_vanished(bucket, nodes):
    tracker, worker = nodes
    maps = fill([worker], KIB, tier="object")
    (key,) = bucket.objects()
    hidden = (404, s3_error("NoSuchKey"))
    bucket.relay.before = lambda request: (
        hidden if request.path.endswith(key.rsplit("/")[-1]) and request.command == "GET" else None
    )
    shufflefs("drain", worker.mount)
    destroy(worker)
    assert read(tracker) == b"".join(maps)


@pytest.mark.parametrize("obstacle", ["an outage", "a node without it"])
def test_a_drain_copies_to_a_node_what_the_store_cannot_take(bucket, cluster, nodes, obstacle):
    reader, worker = nodes
    maps = fill([worker], KIB, tier="object")
    if obstacle == "an outage":
        bucket.relay.before = lambda _: (503, s3_error("ServiceUnavailable"))
    else:
        reader = cluster.add()
    shufflefs("drain", worker.mount)
    destroy(worker)
    assert read(reader) == b"".join(maps)
