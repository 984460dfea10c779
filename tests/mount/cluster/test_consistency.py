"""What one node does, the others see at once."""

import errno
import os
import threading
import time

import pytest
from kit.cluster import KIB, MIB, fails_with, fill, read, read_until_error, records
from kit.harness import commit, eventually, partitions, run, shell, shufflefs, status


@pytest.mark.parametrize(
    "rounds",
    [
        pytest.param(60, marks=pytest.mark.concurrent),
        pytest.param(1000, marks=[pytest.mark.slow, pytest.mark.timeout(600)]),
    ],
)
def test_a_closed_map_is_read_elsewhere_at_once_and_never_stale(cluster, rounds):
    jobs = [cluster.add().mount / "job" for _ in range(3)]
    for number in range(rounds):
        writer, reader, remover = (jobs[(number // 2 + shift) % 3] for shift in range(3))
        if not remover.exists():
            remover.mkdir()
            (remover / "config").write_text("partitions=1\nmaps=1\nsync=false\n")
        # Sizes repeat, so that a stale page cannot be told by its length.
        data = b"%04d\n" % number * (1 + number // 4 % 3 * 1000)
        (writer / "map/m").write_bytes(data)
        looks = ["reduce/part-00000.tsv", "blocks/m/0", "reduce/0"]
        for look in looks[number % 3 :] + looks[: number % 3]:
            assert (reader / look).read_bytes() == data, f"round {number}: {look}"

        (remover / "map/m").unlink()
        if number % 5 < 3:
            remover.rmdir()
            assert read_until_error(reader / "reduce/0") == (b"", errno.ENOENT), number
        else:
            assert read_until_error(reader / "reduce/0") == (b"", errno.ENODATA), number


def race(cluster, jobs, name, contents):
    """Renames a draft on each node at the same moment, and returns each errno, or 0."""
    barrier = threading.Barrier(len(jobs))

    def rename(job):
        barrier.wait(30)
        try:
            (job / "map/draft.tmp").rename(job / "map" / name)
        except OSError as error:
            return error.errno
        return 0

    for job, data in zip(jobs, contents, strict=True):
        (job / "map/draft.tmp").write_bytes(data)
    return [result.result(60) for result in [cluster.in_background(rename, job) for job in jobs]]


@pytest.mark.concurrent
def test_of_racing_attempts_exactly_one_counts(cluster):
    nodes = [cluster.add("--merge-maps", 0) for _ in range(3)]
    nodes[0].create(partitions=1, sync=False)
    jobs = [node.mount / "job" for node in nodes]
    winners = []
    for number in range(20):
        contents = [b"%d\tleft\n" % number, b"%d\tright\n" % number]
        outcomes = race(cluster, jobs[1:], str(number), contents)
        assert sorted(outcomes) == [0, errno.EEXIST]
        winners.append(contents[outcomes.index(0)])
        (jobs[1 + outcomes.index(errno.EEXIST)] / "map/draft.tmp").unlink(missing_ok=True)
    for number in range(20, 40):
        winners.append(b"%d\tsame\n" % number)
        assert race(cluster, jobs[1:], str(number), winners[-1:] * 2) == [0, 0]

    shufflefs("seal", jobs[0])
    assert [read(node) for node in nodes] == [b"".join(winners)] * 3
    eventually(lambda: sum(p.suffix == ".data" for n in nodes for p in n.stored_files()) == 40)


def test_of_two_open_attempts_the_first_to_close_wins(cluster):
    first, second = cluster.add(), cluster.add()
    first.create(partitions=1, maps=1)
    script = f"""exec 3> {first.mount}/job/map/m 4> {second.mount}/job/map/m
        echo early >&3; echo late >&4
        exec 4>&-; read -r _ < {second.mount}/job/blocks/m/0; exec 3>&-"""
    shell(script, check=False)
    assert read(first) == read(second) == b"late\n"
    fails_with(errno.EEXIST, (first.mount / "job/map/m").write_bytes, b"again\n")


def test_settings_drafts_failures_and_sealing_across_nodes(cluster):
    here, there = cluster.add().mount / "job", cluster.add().mount / "job"
    here.mkdir()
    (there / "config").write_text("partitions=1\nkey=2\n")
    assert "partitions=1\n" in (here / "config").read_text()

    (there / "map/a.tmp").write_bytes(b"a\t1\n")
    assert os.listdir(here / "map") == status(here)["drafts"] == []
    fails_with(errno.EBUSY, (here / "config").write_text, "partitions=2\n")
    (there / "map/a.tmp").rename(there / "map/a")

    with open(there / "map/b", "wb", buffering=0) as attempt:
        attempt.write(b"b\t2\n")
        fails_with(errno.EBUSY, (here / "sealed").touch)
    fails_with(errno.EINVAL, (there / "map/c").write_bytes, b"no second field\n")
    assert [failure["map"] for failure in status(here)["failed"]] == ["c"]
    fails_with(errno.EBUSY, (here / "sealed").touch)

    (here / "map/c").unlink()
    assert os.listdir(there / "reduce") == ["part-incomplete.tsv"]
    waiting = cluster.in_background(shufflefs, "wait", there, "--timeout", 60)
    (here / "sealed").touch()
    assert partitions(there) == [b"a\t1\nb\t2\n"]
    waiting.result(60)
    fails_with(errno.EROFS, commit, there, "d", b"d\t4\n")


def test_sizes_are_right_everywhere_after_a_map_is_replaced(cluster):
    nodes = [cluster.add() for _ in range(3)]
    maps = fill(nodes, 10 * KIB)
    assert read(nodes[0]) == b"".join(maps)
    (nodes[0].mount / "job/map/m1").unlink()
    maps[1] = records("replacement", 3 * KIB)
    commit(nodes[2].mount / "job", "m1", maps[1])
    data = b"".join(maps)
    for node in nodes:
        report = status(node.mount / "job")
        assert report["generation"] == 1
        assert report["partitions"] == [{"bytes": len(data), "records": data.count(b"\n")}]
        assert read(node) == data


def test_a_handle_never_shows_the_bytes_of_a_replacement(cluster):
    owner, reader = cluster.add(), cluster.add()
    (old,) = fill([owner], 4 * MIB)
    with open(reader.mount / "job/reduce/0", "rb", buffering=0) as file:
        assert file.read(KIB) == old[:KIB]
        shufflefs("rm", owner.mount / "job")
        new = records("new", 4 * MIB)
        commit(owner.create(partitions=1, maps=1), "m0", new)
        assert read(reader) == new
        try:
            assert os.pread(file.fileno(), KIB, 3 * MIB) == old[3 * MIB :][:KIB]
        except OSError as error:
            assert error.errno == errno.ESTALE


def test_removal_empties_every_store(cluster):
    nodes = [cluster.add("--timeout", 5), cluster.add(), cluster.add()]
    fill(nodes, KIB, partitions=3)
    assert all(node.stored_files() for node in nodes)
    run("rm", "-r", nodes[1].mount / "job")
    assert not any((node.mount / "job").exists() for node in nodes)
    eventually(lambda: not any(node.stored_files() for node in nodes))


def test_ttl_deletes_a_shuffle_only_once_no_node_uses_it(cluster):
    tracker, other = cluster.add("--timeout", 3), cluster.add()
    fill([other], KIB, "lasting")
    kept = other.stored_files()
    (held,) = fill([tracker], KIB, "held", ttl=2)
    with open(other.mount / "held/reduce/0", "rb") as file:
        (busy,) = fill([other], KIB, "busy", ttl=2)
        started = time.monotonic()
        fill([other], KIB, "idle", ttl=2)
        eventually(lambda: read(other, "busy") == busy and "idle" not in os.listdir(other.mount))
        assert time.monotonic() - started >= 2
        assert {"held", "busy"} < set(os.listdir(tracker.mount))
        assert file.read() == held
    eventually(lambda: not tracker.stored_files() and other.stored_files() == kept)
    assert set(os.listdir(other.mount)) - {".node"} == {"lasting"}
