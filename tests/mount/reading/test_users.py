"""A node as a service: run by an ordinary user, shared between users, and stopped by a signal."""

import errno
import os
import signal
import subprocess
from pathlib import Path

import pytest
from kit.harness import BINARY, Node, commit, eventually, partitions, run, shufflefs, status
from kit.namespaces import mount_namespace, needs_root
from kit.users import ALICE, BOB, NOBODY, as_user


@needs_root
def test_an_ordinary_user_mounts_recovers_and_unmounts(public):
    (public / "dev").mkdir()
    (public / "home").mkdir()
    os.chown(public / "home", NOBODY, NOBODY)
    script = """
        cd
        shufflefs mount s --memory 64M
        shufflefs create s/job --partitions 1 --maps 2 --combine count
        echo k > s/job/map/a
        shufflefs map s/job b -- echo k
        cat s/job/reduce/*
        kill -KILL "$(jq .pid s/.node)"
        while stat -f s > /dev/null 2>&1; do sleep 0.05; done
        shufflefs mount s --memory 64M
        cat s/job/reduce/*
        shufflefs unmount s"""
    with mount_namespace() as namespace:
        # Distributions let everyone open /dev/fuse; containers often do not.
        namespace.run("mount", "-t", "tmpfs", "tmpfs", public / "dev")
        namespace.run("mknod", "-m", "666", public / "dev/fuse", "c", 10, 229)
        namespace.run("mount", "--bind", public / "dev/fuse", "/dev/fuse")
        assert namespace.run(*as_user(NOBODY, public, script)).stdout == b"k\t2\n" * 2
        assert namespace.mounts() == []
    (store,) = (public / "home/.local/state/shufflefs").iterdir()
    assert store.stat().st_uid == NOBODY


@pytest.fixture
def shared(public):
    """shared(user, script) runs in a mount with --allow-other; shared.node is its daemon."""
    node = Node(public / "node", ["--allow-other", "--memory", "64M"]).start()

    def run_as(user, script, **options):
        return run(*as_user(user, public, script), cwd=node.mount, **options)

    run_as.node = node
    yield run_as
    assert node.close() is None


ALICES_WORK = """
    shufflefs create open --partitions 1
    shufflefs map open a -- echo mine
    echo draft > open/map/b.tmp
    mkdir -p open/map/d.tmp/sub
    echo mine > open/map/d.tmp/file
    shufflefs create done --partitions 1
    shufflefs map done a -- echo mine
    shufflefs seal done
    mkdir fresh"""

CHANGES = [
    "echo theirs > open/map/c",
    "echo theirs > open/map/c.tmp",
    "echo theirs >> open/map/b.tmp",
    "truncate -s 0 open/map/b.tmp",
    "mv open/map/b.tmp open/map/b",
    "rm -f open/map/b.tmp",
    "mkdir open/map/c.tmp",
    "mkdir open/map/d.tmp/new",
    "echo theirs > open/map/d.tmp/new",
    "echo theirs >> open/map/d.tmp/file",
    "truncate -s 0 open/map/d.tmp/file",
    "mv open/map/d.tmp/file open/map/d.tmp/sub",
    "rm -f open/map/d.tmp/file",
    "rmdir open/map/d.tmp/sub",
    "mv open/map/d.tmp open/map/d",
    "rm -f open/map/a",
    "chown 61002 open",
    "chmod 777 open/map",
    "echo partitions=3 > fresh/config",
    "touch fresh/sealed",
    "rm -f done/sealed",
    "rm -rf done",
    "rmdir fresh",
    "shufflefs map open c -- echo theirs",
    "shufflefs put open /etc/os-release",
    "shufflefs seal fresh",
    "shufflefs rm done",
    "echo theirs > own/map/c.tmp; mv own/map/c.tmp open/map/c",
]


@needs_root
def test_only_the_operator_reloads(shared):
    assert b"only root and" in shared(BOB, "shufflefs reload .", check=False).stderr


@needs_root
def test_any_user_may_fetch_blocks(shared):
    shared(ALICE, ALICES_WORK)
    fetched = shared(BOB, "exec 3<> open/fetch; echo a/0 >&3; tail -c +9 <&3")
    assert fetched.stdout == b"mine\n"


@needs_root
def test_one_user_cannot_change_or_remove_anothers_shuffle(shared):
    shared(ALICE, ALICES_WORK)
    shared(BOB, "mkdir own")
    look = "cat {open,done,fresh}/{status,config} open/map/a; stat -c '%n %s %u' open/map/*"
    look += "; ls -R open/map/d.tmp; cat open/map/d.tmp/file"
    before = shared(ALICE, look).stdout
    for change in CHANGES:
        refused = shared(BOB, change, check=False)
        assert refused.returncode != 0, change
        assert b"Permission denied" in refused.stderr or b"belongs to" in refused.stderr, change
        assert shared(ALICE, look).stdout == before, change
    assert shared(BOB, "mv done taken", check=False).returncode != 0
    finish = "rm -r open/map/d.tmp; mv open/map/b.tmp open/map/b; touch open/sealed; "
    finish += "cat open/reduce/* done/reduce/*"
    assert shared(ALICE, finish).stdout == b"mine\ndraft\nmine\n"


@needs_root
def test_everyone_reads_and_the_owner_or_root_removes(shared):
    shared(ALICE, ALICES_WORK)
    shared.node.restart()
    assert shared(BOB, "stat -c %u done; cat done/reduce/*").stdout == b"%d\nmine\n" % ALICE
    assert shared(BOB, "shufflefs rm done", check=False).returncode == 1
    shared(ALICE, "rm -r done")
    shufflefs("rm", shared.node.mount / "open")
    assert shared(BOB, "ls").stdout == b"fresh\n"


@needs_root
def test_without_allow_other_the_mount_and_its_store_are_private(public):
    node = Node(public / "node", ["--memory", "64M"]).start()
    try:
        commit(node.create(partitions=1), "a", b"secret\n")
        for path in [node.mount / "job/map/a", *node.stored_files()]:
            refused = run(*as_user(BOB, public, f"cat {path}"), check=False)
            assert b"Permission denied" in refused.stderr, path
    finally:
        assert node.close() is None


def end_with(node, number):
    node.process.send_signal(number)
    assert node.process.wait(timeout=60) == 0, node.log_text()
    assert f" {node.mount} " not in Path("/proc/mounts").read_text()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_unmounts_and_keeps_closed_maps(node, number):
    job = node.create(partitions=1, maps=2)
    commit(job, "a", b"renamed\n")
    (job / "map/b").write_bytes(b"closed\n")
    assert status(job)["state"] == "complete"
    end_with(node, number)
    shufflefs("check", node.store)
    node.start()
    assert partitions(job) == [b"renamed\nclosed\n"]


@pytest.mark.concurrent
def test_sigterm_unmounts_a_busy_node_and_publishes_nothing_in_part(node):
    done, job = node.create("done", partitions=1, maps=1), node.create(partitions=1, maps=1)
    commit(done, "a", b"kept\n" * 1000)
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    users = [
        subprocess.Popen([BINARY, "wait", job], **quiet),
        subprocess.Popen(["sh", "-ec", "while :; do cat reduce/0; done"], cwd=done, **quiet),
        subprocess.Popen(["sh", "-ec", "while :; do echo k; done > map/b.tmp"], cwd=job, **quiet),
    ]
    reader = os.open(done / "reduce/0", os.O_RDONLY)
    writer = os.open(job / "map/a", os.O_WRONLY | os.O_CREAT)
    try:
        os.write(writer, b"half\n")
        eventually(lambda: status(job)["drafts"])
        end_with(node, signal.SIGTERM)
        assert all(user.wait(timeout=60) != 0 for user in users)
        with pytest.raises(OSError) as refusal:
            os.write(writer, b"more\n")
        assert refusal.value.errno == errno.ENOTCONN
    finally:
        for user in users:
            user.kill()
            user.wait(timeout=60)
        for descriptor in (reader, writer):
            os.closerange(descriptor, descriptor + 1)  # which ignores the dead mount's error
    node.start()
    assert (status(job)["maps_committed"], status(job)["drafts"]) == (0, [])
    assert partitions(done) == [b"kept\n" * 1000]
