"""A daemon dies at, or is refused, each write, sync, rename and removal of a merge in turn.

Each death is followed by several kinds of loss, and none may cost a map or bring one back.
"""

import itertools
import os
from contextlib import suppress

import pytest
from kit.cluster import set_flag
from kit.faulty_disk import LIBRARY, FaultyDisk
from kit.harness import commit, eventually, partitions, shufflefs, status

SEEDS = int(os.environ.get("SHUFFLEFS_CRASH_SEEDS", "1"))
OUTCOMES = [("nothing", 0), ("everything", 0), ("file contents", 0)]
OUTCOMES += [("some", seed) for seed in range(SEEDS)]
WHOLE_STATES = [["0.data", "0.index", "0.meta"] * 2, ["1.merged"], ["2.merged"]]

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(300 * SEEDS),
    pytest.mark.skipif(not LIBRARY.exists(), reason=f"{LIBRARY.name} has not been built"),
]


@pytest.fixture
def disk(make_node):
    disk = FaultyDisk(make_node("--memory", "64M", "--merge-maps", 2, start=False))
    yield disk
    disk.wipe()


def block(name, number):
    return b"".join(b"%d\t%s-%d\n" % (number, name.encode(), i * i) for i in range(200))


def write(job, name):
    commit(job, name, block(name, 0) + block(name, 1))


def endings(node):
    return [path.name.rpartition("_")[2] for path in node.stored_files()]


def begin_merge(disk, **plan):
    """Returns the maps that must survive, and how the new file's name will end."""
    job = disk.node.start().create(partitions=2, partitioner="field:1")
    write(job, "b")
    disk.arm(of_merges=True, **plan)
    # The merge begins once the map has committed, which may be before the writer hears of that.
    with suppress(OSError):
        write(job, "a")
    return ["a", "b"], "1.merged"


def begin_rewrite(disk, **plan):
    job = disk.node.start().create(partitions=2, partitioner="field:1")
    for name in "ab":
        write(job, name)
    eventually(lambda: endings(disk.node) == ["1.merged"])
    disk.arm(of_merges=True, **plan)
    (job / "map/a").unlink()
    return ["b"], "2.merged"


def require_all(node, names):
    job = node.mount / "job"
    assert (sorted(os.listdir(job / "blocks")), status(job)["lost"]) == (names, [])
    (job / "sealed").touch()
    assert partitions(job) == [b"".join(block(name, r) for name in names) for r in range(2)]


def require_recovery(disk, names, outcomes, context):
    state, node = disk.crash(), disk.node
    set_flag(node, "--merge-maps", "0")
    for loss, seed in outcomes:
        try:
            disk.restore(state, loss, f"{seed} {context}")
            node.start()
            eventually(lambda: endings(node) in WHOLE_STATES)
            require_all(node, names)
            shufflefs("rm", node.mount / "job")
            eventually(lambda: not node.stored_files())
        except Exception as error:
            error.add_note(f"{context}, then losing {loss} (seed {seed})")
            raise
    disk.wipe()
    set_flag(node, "--merge-maps", "2")


@pytest.mark.parametrize("begin", [begin_merge, begin_rewrite], ids=["merge", "rewrite"])
def test_death_at_each_step_of_a_merge_loses_nothing(disk, begin):
    node = disk.node
    for step in itertools.count(1):
        names, ending = begin(disk, die=step)
        eventually(lambda end=ending: node.process.poll() is not None or endings(node) == [end])
        steps = disk.disarm()
        require_recovery(disk, names, OUTCOMES, (step, steps))
        if len(steps) < step:
            break
    assert {step.split()[0] for step in steps} == {"write", "sync", "rename", "remove"}


def test_failure_of_each_step_of_a_merge_loses_nothing(disk):
    def is_over(step):
        taken = len((disk.folder / "steps").read_text().splitlines())
        return taken >= step or endings(disk.node) == ["1.merged"]

    for step in itertools.count(1):
        names, _ = begin_merge(disk, fail=step)
        eventually(lambda step=step: is_over(step))
        require_all(disk.node, names)
        disk.node.stop()
        steps = disk.disarm()
        require_recovery(disk, names, [("everything", 0)], (step, steps))
        if len(steps) < step:
            break
    assert step > 10
