"""A cluster of the first release upgrades node by node, tracker first, while it is in use."""

import errno
import itertools
import os
import shutil
import struct
import time
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from kit.cluster import KIB, fails_with, partition_of, read, records, refusal_to_mount
from kit.harness import BINARY, commit, eventually, run, status
from kit.model import version_order
from kit.model_looks import read_status
from kit.model_user import User
from kit.releases import FIRST_RELEASE, build_release, in_place_of_the_build

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]
PARTITIONS = 3
CREATE = os.O_WRONLY | os.O_CREAT


@pytest.fixture(scope="module")
def old_binary():
    return build_release(FIRST_RELEASE)


@pytest.fixture
def make_user():
    """Files are held in other processes: see kit.model_user."""
    with ExitStack() as stack:
        yield lambda: stack.enter_context(closing(User()))


@pytest.fixture
def old_nodes(cluster, old_binary):
    return [cluster.add(prefix=in_place_of_the_build(old_binary)) for _ in range(3)]


@pytest.fixture
def mixed_nodes(old_nodes):
    """A new tracker, a new worker and an old worker."""
    for node in old_nodes[:2]:
        upgrade(node)
    return old_nodes


def binary_of(node):
    return Path(f"/proc/{node.process.pid}/exe").resolve()


def upgrade(node):
    assert binary_of(node) != BINARY
    node.stop()
    node.prefix = []
    assert binary_of(node.start()) == BINARY


def create(node, name, *flags):
    """With the command of the node's own release."""
    run(binary_of(node), "create", node.mount / name, "--partitions", PARTITIONS, *flags)


def content(name):
    return records(name, 4 * KIB)


def require_partitions(nodes, job, maps):
    ordered = [content(name) for name in sorted(maps, key=version_order)]
    for number in range(PARTITIONS):
        expected = partition_of(ordered, number, PARTITIONS)
        for node in nodes:
            assert read(node, job, number) == expected


def write_and_read(job, writer, stop):
    """Until the file `stop` appears, commits maps both ways and reads those of all nodes. Returns
    the names that it wrote, and the writers whose maps it read."""
    job, written, seen = Path(job), [], set()
    while not os.path.exists(stop):
        name = f"{writer}-{len(written) + 1}"
        if len(written) % 2:
            commit(job, name, content(name))
        else:
            (job / "map" / name).write_bytes(content(name))
        written.append(name)
        listed = set(os.listdir(job / "blocks"))
        assert not (missing := {*seen, name} - listed), f"after {name}, {missing} are not listed"
        # Only each writer's latest, or a task that starts late would take long to catch up.
        latest = {each.split("-")[0]: each for each in sorted(listed - seen, key=version_order)}
        for fresh in latest.values():
            block = (job / "blocks" / fresh / "1").read_bytes()
            assert block == partition_of([content(fresh)], 1, PARTITIONS), fresh
        seen = listed
        time.sleep(0.01)
    return written, {name.split("-")[0] for name in seen}


class Task:
    """Runs write_and_read on a node."""

    def __init__(self, user, node, name):
        self.user, self.name, self.stop = user, name, node.log.with_name(f"stop-{name}")
        user.begin(write_and_read, node.mount / "live", name, self.stop)

    def await_progress(self, job):
        def count():
            assert not self.user.pipe.poll(), f"{self.name} ended: {self.user.finish()}"
            return sum(name.startswith(f"{self.name}-") for name in os.listdir(job / "blocks"))

        before = count()
        eventually(lambda: count() >= before + 4, timeout=60)

    def finish(self, others):
        self.stop.touch()
        code, result = self.user.finish()
        assert code == 0, f"{self.name}: {os.strerror(code)}"
        written, writers_read = result
        assert writers_read >= {task.name for task in others}
        return written


def test_a_cluster_is_read_and_written_throughout_its_upgrade(old_nodes, make_user):
    nodes, earlier, written = old_nodes, ["a", "b", "c"], []
    create(nodes[1], "earlier", "--maps", 3)
    for node, name in zip(nodes, earlier, strict=True):
        commit(node.mount / "earlier", name, content(name))
    create(nodes[2], "live")
    tasks = [Task(make_user(), node, f"old{number}") for number, node in enumerate(nodes)]

    def await_progress():
        for task in tasks * 2:  # in the second round each reads what the others wrote in the first
            task.await_progress(nodes[0].mount / "live")

    for number, node in enumerate(nodes):
        await_progress()
        # Only the node that is being replaced rests. The others must see no error.
        written += tasks[number].finish(tasks)
        upgrade(node)
        tasks[number] = Task(tasks[number].user, node, f"new{number}")
        require_partitions(nodes, "earlier", earlier)
    await_progress()
    for task in tasks:
        written += task.finish(tasks)

    (nodes[1].mount / "live/sealed").touch()
    require_partitions(nodes, "live", written)
    for node in reversed(nodes):
        node.stop()
        run(BINARY, "check", node.store)


def has_commands_after_its_snapshot(tracker):
    log = (tracker.store / "tracker.log").read_bytes()
    assert log.startswith(b"shufflefs log 1\n")
    (snapshot_length,) = struct.unpack_from("<Q", log, 32)
    return len(log) > 32 + snapshot_length


@pytest.mark.parametrize("kills", [True, False], ids=["commands", "snapshot"])
def test_the_old_trackers_log_is_taken_over_whole(old_nodes, make_user, kills):
    tracker, worker, loser = old_nodes
    user, job = make_user(), worker.mount / "job"
    create(tracker, "job")
    commit(tracker.mount / "job", "early", content("early"))
    tracker.restart()

    commit(loser.mount / "job", "lost", content("lost"))
    loser.stop()
    for folder in (loser.store / "shuffles").iterdir():
        shutil.rmtree(folder)
    loser.start()
    create(worker, "removed")
    commit(worker.mount / "removed", "a", content("a"))
    run("rm", "-r", loser.mount / "removed")
    for name in ("kept", "removed"):
        commit(job, name, content(name))
    (job / "sealed").touch()
    (tracker.mount / "job/map/removed").unlink()
    for name in ("failed", "forgiven"):
        descriptor = user.do(os.open, job / "map" / name, CREATE)
        user.expect([errno.EINVAL], os.pwrite, descriptor, b"misplaced\n", 1)
        user.call(os.close, descriptor)
    eventually(lambda: len(status(tracker.mount / "job")["failed"]) == 2)
    (job / "map/forgiven").unlink()
    held = user.do(os.open, job / "map/open", CREATE)
    user.do(os.write, held, content("open")[:1000])

    def essentials(node):
        found = read_status(user, node.mount / "job")
        return {key: found[key] for key in expected}

    expected = {
        "state": "degraded",
        "generation": 1,
        "sealed": False,
        "maps_committed": 3,
        "failed": ["failed"],
        "lost": ["lost"],
        "writing": ["open"],
    }
    eventually(lambda: essentials(tracker) == expected)
    failures = status(job)["failed"]
    tracker.kill() if kills else tracker.stop()
    assert has_commands_after_its_snapshot(tracker) == kills
    tracker.prefix = []
    # The second start reads the log that the first one converted.
    for _ in range(2):
        assert binary_of(tracker.start()) == BINARY
        for node in old_nodes:
            assert essentials(node) == expected
            assert status(node.mount / "job")["failed"] == failures
            assert sorted(os.listdir(node.mount)) == [".node", "job"]
        tracker.kill()
    tracker.start()

    user.do(os.write, held, content("open")[1000:])
    user.do(os.close, held)
    fails_with(errno.EEXIST, commit, tracker.mount / "job", "lost", content("other"))
    for name in ("lost", "failed"):
        commit(tracker.mount / "job", name, content(name))
    (job / "sealed").touch()
    require_partitions(old_nodes, "job", ["early", "failed", "kept", "lost", "open"])


def test_a_close_on_either_release_is_seen_at_once_on_the_other(mixed_nodes):
    for number, (writer, reader) in enumerate(list(itertools.permutations(mixed_nodes, 2)) * 5):
        job = f"job{number}"
        create(reader, job, "--maps", 1)
        fails_with(errno.ENODATA, read, reader, job)
        (writer.mount / job / "map/a").write_bytes(content("a"))
        require_partitions([reader], job, ["a"])


def test_a_removal_on_either_release_is_never_stale_on_the_other(mixed_nodes):
    for number, (remover, reader) in enumerate(list(itertools.permutations(mixed_nodes, 2)) * 3):
        there, here = remover.mount / "job", reader.mount / "job"
        first, second = f"first{number}", f"second{number}"
        create(remover, "job")
        commit(there, "a", content(first))
        (there / "sealed").touch()
        assert read(reader) == partition_of([content(first)], 0, PARTITIONS)
        (there / "sealed").unlink()
        fails_with(errno.ENODATA, read, reader)

        block = here / "blocks/a/0"
        assert block.read_bytes() == partition_of([content(first)], 0, PARTITIONS)
        (there / "map/a").unlink()
        fails_with(errno.ENOENT, block.read_bytes)

        commit(there, "a", content(second))
        assert block.read_bytes() == partition_of([content(second)], 0, PARTITIONS)
        run(binary_of(remover), "rm", there)
        fails_with(errno.ENOENT, block.read_bytes)


def test_a_shuffle_with_a_newer_setting_is_hidden_from_old_nodes(mixed_nodes):
    tracker, new, old = mixed_nodes
    create(new, "plain", "--maps", 1)
    create(new, "newer", "--maps", 1, "--null", "NA")
    for job in ("plain", "newer"):
        commit(new.mount / job, "a", content("a"))

    assert sorted(os.listdir(old.mount)) == [".node", "plain"]
    fails_with(errno.ENOENT, read, old, "newer")
    fails_with(errno.EEXIST, os.mkdir, old.mount / "newer")
    require_partitions(mixed_nodes, "plain", ["a"])
    require_partitions([tracker, new], "newer", ["a"])
    upgrade(old)
    require_partitions([old], "newer", ["a"])


def test_a_secret_of_two_lines_works_between_the_releases(cluster, old_binary, tmp_path):
    (tmp_path / "secret").write_text("a" * 64 + "\n" + "b" * 24 + "\n")
    flags = ("--secret-file", tmp_path / "secret")
    nodes = [cluster.add(*flags), cluster.add(*flags, prefix=in_place_of_the_build(old_binary))]
    create(nodes[0], "job", "--maps", 2)
    for node, name in zip(nodes, "ab", strict=True):
        commit(node.mount / "job", name, content(name))
    require_partitions(nodes, "job", "ab")


def test_a_new_worker_refuses_an_old_tracker_and_can_go_back(old_nodes):
    tracker, worker, _ = old_nodes
    create(tracker, "job", "--maps", 1)
    commit(worker.mount / "job", "a", content("a"))
    worker.stop()
    assert "upgrade the tracker first" in refusal_to_mount(worker)
    worker.start()
    require_partitions(old_nodes, "job", ["a"])
