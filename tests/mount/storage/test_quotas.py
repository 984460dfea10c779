"""What one shuffle and one user may store."""

import errno

import pytest
from kit.cluster import KIB, MIB, fails_with, read, records
from kit.harness import commit, eventually, shufflefs, status
from kit.users import ALICE, BOB


def reason(job):
    failure = status(job)["failed"][-1]
    return failure["reason"]


@pytest.mark.parametrize("partitions", [1, 300])
def test_a_shuffles_quota_publishes_nothing_and_holds_across_a_restart(node, partitions):
    job = node.create(partitions=partitions, quota="1M", compress="none")
    free = node.create("free", partitions=1, compress="none")
    commit(job, "a", records("a", 600 * KIB))
    for _ in range(2):
        fails_with(errno.EDQUOT, commit, job, "b", records("b", 600 * KIB))
        assert "quota=1.0 MiB" in reason(job)
        assert "it uses " in reason(job)
        assert status(job)["maps_committed"] == 1
        node.restart()
    commit(free, "a", records("a", 2 * MIB))
    (job / "map/a").unlink()
    eventually(lambda: node.info()["stored_bytes"] < 2.2 * MIB)
    commit(job, "b", records("b", 600 * KIB))


def test_spills_count_before_the_map_ends(make_node):
    node = make_node("--memory", "16M")
    job = node.create(partitions=300, quota="4M", compress="none")
    fails_with(errno.EDQUOT, (job / "map/a.tmp").write_bytes, records("a", 64 * MIB))
    eventually(lambda: not node.stored_files())
    commit(job, "a", records("a", 3 * MIB))


def test_files_of_a_draft_folder_count(node):
    job = node.create(partitions=1, quota="1M", compress="none")
    (job / "map/a.tmp").mkdir()
    fails_with(errno.EDQUOT, (job / "map/a.tmp/part").write_bytes, records("a", 4 * MIB))


def test_the_quota_is_for_each_node(cluster):
    first, second = cluster.add(), cluster.add()
    first.create(partitions=1, maps=2, quota="1M", compress="none")
    maps = [records(name, 700 * KIB) for name in "ab"]
    commit(first.mount / "job", "a", maps[0])
    commit(second.mount / "job", "b", maps[1])
    assert read(first) == b"".join(maps)


def test_a_users_quota_covers_all_their_shuffles_and_harms_nobody_else(make_shared):
    node = make_shared("--user-quota", "1M")
    write = "shufflefs create {0} --partitions 1 --compress none || true"
    write += "; shufflefs map {0} m -- seq 100000"
    node.run_as(ALICE, write.format("first"))
    for _ in range(2):
        refused = node.run_as(ALICE, write.format("second"), check=False)
        assert refused.returncode == 1
        assert b"--user-quota 1.0 MiB" in refused.stderr
        assert b"user %d uses " % ALICE in refused.stderr
        assert status(node.mount / "second")["maps_committed"] == 0
        node.restart()
    node.run_as(BOB, write.format("bobs"))
    shufflefs("rm", node.mount / "first")
    eventually(lambda: node.run_as(ALICE, write.format("second"), check=False).returncode == 0)
