"""A daemon dies at, or is refused, each write, sync and rename of a commit in turn.

What was acknowledged must survive, and anything else must be whole or absent. Each death is
followed by every kind of loss in faulty_disk.LOSSES. The loss "some" is random; to try it with
many seeds at each step:

    SHUFFLEFS_CRASH_SEEDS=50 pytest tests/mount/recovery/test_crashes.py
"""

import errno
import itertools
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from kit.cluster import HOST, new_address
from kit.faulty_disk import FOREVER, LIBRARY, LOSSES, FaultyDisk
from kit.harness import commit, eventually, partitions, shufflefs, status

SEEDS = int(os.environ.get("SHUFFLEFS_CRASH_SEEDS", "1"))
OUTCOMES = [(loss, 0) for loss in LOSSES] + [("some", seed) for seed in range(1, SEEDS)]
WRITERS = {
    "sort": {"bypass_threshold": 1},
    "bypass": {},
    "hash": {"writer": "hash"},
    "consolidated": {"writer": "hash", "consolidate": True},
}

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(300 * SEEDS),
    pytest.mark.skipif(not LIBRARY.exists(), reason=f"{LIBRARY.name} has not been built"),
]


@pytest.fixture
def disk(make_node):
    disk = FaultyDisk(make_node("--memory", "64M", start=False))
    yield disk
    disk.wipe()


@contextmanager
def noting(*context):
    try:
        yield
    except Exception as error:
        error.add_note(" ".join(map(str, context)))
        raise


def block(name, number):
    return b"".join(b"%d\t%s-%d\n" % (number, name.encode(), i * i) for i in range(200))


def records(name, count=2):
    return b"".join(block(name, number) for number in range(count))


def prepare(node, count=2, **settings):
    """A shuffle with the map `old`, which every test expects to find again."""
    job = node.create(partitions=count, partitioner="field:1", **settings)
    commit(job, "old", records("old", count))
    return job


def succeeds(function, *arguments):
    try:
        function(*arguments)
    except OSError:
        return False
    return True


def commit_by_close(job, name, data):
    """A close promises nothing, but a look that counts the map does."""
    (job / "map" / name).write_bytes(data)
    if name not in os.listdir(job / "blocks"):
        raise OSError(errno.EIO, "the map has not committed")


def require_whole_or_absent(job, acknowledged, count=2):
    names, report = sorted(os.listdir(job / "blocks")), status(job)
    assert names in ([["new", "old"]] if acknowledged else [["new", "old"], ["old"]])
    assert (report["lost"], report["maps_committed"]) == ([], len(names))
    for name, number in itertools.product(names, range(count)):
        assert (job / "blocks" / name / str(number)).read_bytes() == block(name, number)


def require_retry_finishes(job, count=2):
    commit(job, "new", records("new", count))
    (job / "sealed").touch()
    assert partitions(job) == [block("new", r) + block("old", r) for r in range(count)]


def require_removal_frees_all(job, *nodes):
    for name in ("old", "new"):
        (job / "map" / name).unlink()
    eventually(lambda: not any(node.stored_files() for node in nodes), timeout=45)


def require_recovery(disk, acknowledged, context, outcomes=OUTCOMES, count=2):
    state, job = disk.crash(), disk.node.mount / "job"
    for loss, seed in outcomes:
        with noting(context, f"then losing {loss} (seed {seed})"):
            disk.restore(state, loss, f"{seed} {context[0]}")
            disk.node.start()
            require_whole_or_absent(job, acknowledged, count)
            require_retry_finishes(job, count)
            require_removal_frees_all(job, disk.node)


def each_commit(disk, plan_for, write=commit, first=1, **settings):
    """Commits `new` on a fresh store with a fault at each step, and lastly with none."""
    for step in itertools.count(first):
        disk.wipe()
        job = prepare(disk.node.start(), **settings)
        disk.arm(**plan_for(step))
        acknowledged = succeeds(write, job, "new", records("new"))
        steps = disk.disarm()
        yield job, acknowledged, (step, steps)
        if len(steps) < step:
            assert acknowledged and step > 3, steps
            return


@pytest.mark.parametrize("writer", WRITERS)
def test_death_at_each_step_of_a_commit_leaves_the_map_whole_or_absent(disk, writer):
    for _, acknowledged, context in each_commit(disk, lambda n: {"die": n}, **WRITERS[writer]):
        require_recovery(disk, acknowledged, context)


def test_death_at_each_step_of_a_commit_by_close_leaves_the_map_whole_or_absent(disk):
    for _, acknowledged, context in each_commit(disk, lambda n: {"die": n}, commit_by_close):
        require_recovery(disk, acknowledged, context, [("everything", 0), ("all but the log", 0)])


def test_a_map_of_many_files_survives_a_power_cut(disk):
    job = prepare(disk.node.start(), 40, writer="hash")
    commit(job, "new", records("new", 40))
    require_recovery(disk, True, ["after the commit"], count=40)


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("lasting", [False, True], ids=["one-error", "disk-stays-full"])
def test_failure_of_each_step_of_a_commit_spoils_nothing(disk, writer, lasting):
    def plan_for(step):
        return {"fail": step} | ({"until": FOREVER, "code": errno.ENOSPC} if lasting else {})

    for job, acknowledged, context in each_commit(disk, plan_for, **WRITERS[writer]):
        with noting(context):
            require_whole_or_absent(job, acknowledged)
            require_retry_finishes(job)
        require_recovery(disk, True, context, [("everything", 0)])


def test_a_commit_acknowledged_despite_a_failure_survives_a_power_cut(disk):
    for _, acknowledged, context in each_commit(disk, lambda n: {"fail": n}):
        require_recovery(disk, acknowledged, context, [("everything", 0), ("all but the log", 0)])


def test_death_while_the_log_is_rewritten_after_a_failed_sync_loses_nothing(disk):
    job = prepare(disk.node.start())
    disk.arm()
    commit(job, "new", records("new"))
    failure = disk.disarm().index("sync tracker.log") + 1
    calls = set()
    for _, acknowledged, context in each_commit(
        disk, lambda n: {"fail": failure, "die": n}, first=failure + 1
    ):
        calls |= {step.split()[0] for step in context[1]}
        require_recovery(disk, acknowledged, context)
    assert "rename" in calls


@pytest.mark.parametrize("fault", ["die", "fail"])
def test_a_fault_at_each_step_of_unmounting_loses_nothing(disk, fault):
    for step in itertools.count(1):
        disk.wipe()
        commit(prepare(disk.node.start()), "new", records("new"))
        disk.arm(**{fault: step})
        shufflefs("unmount", disk.node.mount, check=False)
        disk.node.process.wait(timeout=60)
        steps = disk.disarm()
        require_recovery(
            disk, True, (step, steps), [("nothing", 0), ("everything", 0), ("some", 0)]
        )
        if len(steps) < step:
            break
    assert any(step.startswith("rename") for step in steps)


def test_without_sync_a_commit_survives_the_death_of_the_daemon(disk):
    for _, acknowledged, context in each_commit(disk, lambda n: {"die": n}, sync=False):
        require_recovery(disk, acknowledged, context, [("nothing", 0)])


def test_without_sync_a_torn_map_is_lost_and_can_be_written_again(disk):
    job = prepare(disk.node.start(), sync=False)
    disk.restore(disk.crash(), "all but the log")
    disk.node.start()
    assert (status(job)["state"], status(job)["lost"]) == ("degraded", ["old"])
    with pytest.raises(OSError) as refusal:
        (job / "blocks" / "old" / "0").read_bytes()
    assert refusal.value.errno == errno.EIO
    commit(job, "old", records("old"))
    require_retry_finishes(job)


def test_seals_and_removals_survive_a_power_cut(disk):
    def power_cut():
        disk.restore(disk.crash(), "everything")
        disk.node.start()

    job = prepare(disk.node.start())
    (job / "sealed").touch()
    power_cut()
    assert status(job)["state"] == "complete"
    (job / "map" / "old").unlink()
    power_cut()
    assert [status(job)[key] for key in ("state", "generation", "maps_committed")] == ["open", 1, 0]
    shufflefs("rm", job)
    power_cut()
    assert not job.exists()


def await_answer_or_death(call, node):
    eventually(lambda: call.done() or node.process.poll() is not None, timeout=60)


@pytest.mark.parametrize("victim", ["tracker", "writer"])
def test_a_power_cut_at_each_step_of_a_commit_between_two_nodes(make_node, victim):
    address = new_address()
    tracker = FaultyDisk(make_node("--listen", address, start=False))
    writer = FaultyDisk(make_node("--listen", f"{HOST}:0", "--join", address, start=False))
    disk = tracker if victim == "tracker" else writer
    for step in itertools.count(1):
        writer.wipe()
        tracker.wipe()
        tracker.node.start()
        job = prepare(writer.node.start())
        draft = job / "map" / "new.tmp"
        draft.write_bytes(records("new"))
        disk.arm(die=step)
        with ThreadPoolExecutor(1) as pool:
            renaming = pool.submit(succeeds, draft.rename, job / "map" / "new")
            await_answer_or_death(renaming, disk.node)
            state, steps = disk.crash(), disk.disarm()
            disk.restore(state, "everything")
            disk.node.start()
        with noting(step, steps):
            require_whole_or_absent(tracker.node.mount / "job", renaming.result())
            require_retry_finishes(job)
            require_removal_frees_all(job, tracker.node, writer.node)
        if len(steps) < step:
            break
    assert step > 3
