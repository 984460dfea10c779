"""Maps in an object store: written there, moved there, read from there and removed."""

import errno
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import xxhash
from kit.cluster import (
    KIB,
    MIB,
    destroy,
    fails_with,
    fill,
    held,
    metrics,
    partition_of,
    read,
    records,
    refusal_to_mount,
)
from kit.harness import commit, eventually, partitions, shufflefs, status
from kit.minio import CREDENTIALS, SECRET_KEY, Relay


@pytest.fixture
def add(bucket, cluster):
    return lambda *flags, **options: cluster.add(*bucket.flags, *flags, env=CREDENTIALS, **options)


def gets(bucket):
    return sum(method == "GET" and "?" not in path for method, path in bucket.relay.requests)


@pytest.mark.concurrent
@pytest.mark.parametrize(
    "settings",
    [{}, {"compress": "none", "writer": "hash"}, {"compress": "zstd", "bypass_threshold": 1}],
    ids=str,
)
def test_new_workers_read_what_destroyed_workers_wrote(bucket, add, settings):
    tracker, workers = add(), [add(), add()]
    maps = fill(workers * 3, 300 * KIB, partitions=5, tier="object", **settings)
    assert len(bucket.objects()) == 6
    for worker in workers:
        destroy(worker)
    assert partitions(add().mount / "job") == [partition_of(maps, p, 5) for p in range(5)]
    assert (tracker.mount / "job/blocks/m3/2").read_bytes() == partition_of(maps[3:4], 2, 5)
    assert status(tracker.mount / "job")["lost"] == []
    assert read(tracker.restart(), partition=4) == partition_of(maps, 4, 5)


def test_a_large_map_goes_up_in_parts_and_an_empty_one_too(bucket, add):
    tracker, worker = add(), add()
    job = worker.create(partitions=2, maps=2, tier="object", compress="none")
    data = records("large", 20 * MIB)
    commit(job, "large", data)
    commit(job, "empty", b"")
    assert sum("partNumber" in path for _, path in bucket.relay.requests) == 3
    destroy(worker)
    assert partitions(tracker.mount / "job") == [partition_of([data], p, 2) for p in range(2)]


def test_ordered_and_combined_shuffles_read_from_objects(add):
    tracker, worker = add(), add()
    maps = fill([worker] * 3, 256 * KIB, name="ordered", tier="object", order="key")
    job = worker.create("counted", partitions=1, maps=2, tier="object", combine="count")
    for name in "ab":
        commit(job, name, b"k\nk\n")
    destroy(worker)
    assert read(tracker, "ordered") == b"".join(sorted(b"".join(maps).splitlines(keepends=True)))
    assert read(tracker, "counted") == b"k\t4\n"


def test_neighbouring_blocks_come_in_one_request_and_objects_side_by_side(bucket, add):
    tracker, worker = add(), add()
    maps = fill([worker] * 4, 400 * KIB, partitions=100, tier="object")
    destroy(worker)
    together = threading.Barrier(2, timeout=20)

    def first_two_meet(request):
        if "?" not in request.path and gets(bucket) <= 2:
            together.wait()

    bucket.relay.before = first_two_meet
    assert read(tracker) == partition_of(maps, 0, 100)
    assert not together.broken
    before = gets(bucket)
    whole = (tracker.mount / "job/map/m0").read_bytes()
    assert whole == b"".join(partition_of(maps[:1], p, 100) for p in range(100))
    assert gets(bucket) - before <= 5


@pytest.mark.concurrent
@pytest.mark.parametrize(("step", "memory"), [(1, "256M"), (1, "16M"), (10, "256M")])
def test_partitions_read_in_turn_are_fetched_together_and_others_alone(add, step, memory):
    add()
    worker = add()
    maps = fill([worker] * 2, 4 * MIB, partitions=200, tier="object", compress="none")
    expected = {}
    for line in b"".join(maps).splitlines(keepends=True):
        expected.setdefault(xxhash.xxh3_64_intdigest(line[:8]) % 200, []).append(line)
    shufflefs("drain", worker.mount)
    reader, wanted = add("--memory", memory), range(0, 200, step)
    with ThreadPoolExecutor(2) as threads:
        got = list(threads.map(lambda partition: read(reader, partition=partition), wanted))
    assert got == [b"".join(expected[partition]) for partition in wanted]
    counts = metrics(reader)
    assert counts["object_requests_total"] < 100
    assert counts["object_fetched_bytes_total"] < 1.3 * sum(map(len, got))


def test_the_next_partitions_travel_before_they_are_asked_for(bucket, add):
    add()
    worker = add()
    maps = fill([worker], 4 * MIB, partitions=200, tier="object", compress="none")
    destroy(worker)
    reader = add()
    got = [read(reader, partition=partition) for partition in range(60)]
    # A chunk is 512 KiB here, and without the next one less than that would be spare.
    spare = 512 * KIB + sum(map(len, got))
    eventually(lambda: metrics(reader)["object_fetched_bytes_total"] > spare)
    bucket.relay.before = lambda _: Relay.HANG_UP
    assert read(reader, partition=80) == partition_of(maps, 80, 200)


def test_a_shuffle_of_three_times_the_disks_completes_by_moving_maps_out(bucket, make_disk, add):
    disks = [make_disk("12M"), make_disk("12M")]
    node = add("--disk", disks[1], store=disks[0])
    maps = fill([node] * 36, 2 * MIB, partitions=3, compress="none")
    assert 24 <= len(bucket.objects()) < 36
    assert partitions(node.mount / "job") == [partition_of(maps, p, 3) for p in range(3)]
    shufflefs("rm", node.mount / "job")
    eventually(bucket.is_empty)


def test_a_drained_node_moves_its_maps_there(bucket, add):
    tracker, worker = add(), add()
    maps = fill([worker] * 4, 64 * KIB)
    shufflefs("drain", worker.mount)
    destroy(worker)
    assert (len(bucket.objects()), held(tracker)) == (4, 0)
    assert read(tracker) == b"".join(maps)


def test_removal_expiry_and_replacement_leave_no_object(bucket, add):
    tracker, worker = add("--timeout", "3"), add("--timeout", "3")
    assert bucket.minio.ask("PUT", f"{bucket.name}/theirs", "x")[0] == 200
    job = worker.create(partitions=1, tier="object")
    for text in (b"first\n", b"second\n"):
        commit(job, "a", text)
        assert (job / "map/a").read_bytes() == text
        eventually(lambda: len(bucket.objects()) == 2)
        (job / "map/a").unlink()
    fill([worker] * 2, KIB, name="removed", tier="object")
    fill([worker] * 2, KIB, name="brief", tier="object", ttl=2)
    destroy(worker)
    shufflefs("rm", tracker.mount / "removed")
    eventually(lambda: bucket.objects() == ["theirs"], timeout=30)


@pytest.mark.parametrize("step", ["partNumber=2", "?uploadId"])
def test_a_writer_that_dies_leaves_no_upload_and_no_object(bucket, add, step):
    add("--timeout", "2")
    worker = add("--timeout", "2")
    job = worker.create(partitions=1, tier="object", compress="none")

    def kill_writer(request, *_):
        if step in request.path and request.command != "DELETE":
            assert not bucket.is_empty()
            worker.kill()
            return Relay.HANG_UP
        return None

    bucket.relay.after = kill_writer
    with pytest.raises(OSError):
        commit(job, "a", records("a", 17 * MIB))
    eventually(bucket.is_empty, timeout=40)


@pytest.mark.slow
def test_more_objects_than_one_page_lists_are_kept_and_removed(bucket, add, cluster):
    node = add()
    job = node.create(partitions=1, tier="object", sync=False)
    names = [f"m{number:04}" for number in range(1100)]
    list(cluster.threads.map(lambda name: commit(job, name, name.encode() + b"\n"), names))
    node.restart()
    eventually(lambda: any("continuation-token" in path for _, path in bucket.relay.requests))
    assert len(bucket.objects()) == 1000
    shufflefs("rm", job)
    eventually(bucket.is_empty, timeout=60)


def test_a_node_without_the_store_says_what_it_lacks(add, cluster):
    add("--timeout", "3")
    worker, plain = add("--timeout", "3"), cluster.add("--timeout", "3")
    fill([worker], KIB, tier="object")
    job = plain.create("other", partitions=1, tier="object")
    with pytest.raises(OSError):
        commit(job, "a", b"k\n")
    assert "--object-store" in str(status(job)["failed"]) + plain.log_text()
    destroy(worker)
    fails_with(errno.EIO, read, plain)
    assert "mount this node with --object-store" in plain.log_text()


def test_bad_credentials_and_buckets_are_refused_and_no_credential_is_shown(bucket, make_node):
    wrong = CREDENTIALS | {"AWS_SECRET_ACCESS_KEY": f"not-{SECRET_KEY}"}
    absent = ("--object-store", "s3://absent", *bucket.flags[2:])
    for flags, environment, cause in (
        (bucket.flags, {"AWS_ACCESS_KEY_ID": ""}, "needs AWS_ACCESS_KEY_ID"),
        (bucket.flags, wrong, "SignatureDoesNotMatch"),
        (bucket.flags, CREDENTIALS | {"AWS_SESSION_TOKEN": SECRET_KEY}, "InvalidToken"),
        (absent, CREDENTIALS, "NoSuchBucket"),
    ):
        said = refusal_to_mount(make_node(*flags, env=environment, start=False))
        assert cause in said
        assert SECRET_KEY not in said
