"""A running task holds off the seal, no draft is cut short unseen, and errors are current."""

import errno
import os
import subprocess

import pytest
from kit.cluster import fails_with
from kit.harness import BINARY, commit, eventually, partitions, shell, shufflefs, status


@pytest.mark.parametrize("output", ["", "seq 100000;"])
@pytest.mark.parametrize("sealer", ["the same node", "another"])
def test_a_running_command_holds_off_the_seal(make_cluster, sealer, output):
    first, second = make_cluster(2)
    job = second.create(partitions=1)
    seen = job if sealer == "the same node" else first.mount / "job"
    words = [BINARY, "map", job, "slow", "--", "sh", "-c", f"{output} cat"]
    with subprocess.Popen(words, stdin=subprocess.PIPE) as task:
        eventually(lambda: status(seen)["writing"] == ["slow"])
        assert status(job)["drafts"] == []
        assert b"'slow' is still being written" in shufflefs("seal", seen, check=False).stderr
        fails_with(errno.EBUSY, (seen / "sealed").touch)
        task.communicate(b"last\n", timeout=60)
    shufflefs("seal", seen)
    assert task.returncode == 0 and partitions(seen)[0].endswith(b"last\n")


def test_a_command_whose_daemon_dies_leaves_its_map_failed(make_cluster):
    first, second = make_cluster(2)
    words = [BINARY, "map", second.create(), "slow", "--", "cat"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as task:
        eventually(lambda: status(first.mount / "job")["writing"] == ["slow"])
        second.kill()
        task.communicate(timeout=60)
    second.start()
    assert b"'slow' failed" in shufflefs("seal", first.mount / "job", check=False).stderr


def restart(node, how):
    node.stop() if how == "unmounted" else node.kill()
    node.start()


@pytest.mark.parametrize("how", ["unmounted", "killed"])
@pytest.mark.parametrize("cure", ["rm 0.tmp", ": > 0.tmp", "truncate -s 0 0.tmp"])
@pytest.mark.parametrize("tries", [0, 2])
def test_a_draft_that_a_restart_cut_short_takes_no_more(node, how, cure, tries):
    job = node.create(partitions=1, maps=1)
    shell("seq 1 1000 >> a.tmp && mv a.tmp 0.tmp", cwd=job / "map")
    for _ in range(tries):
        restart(node, how)
        done = shell("seq 1001 2000 >> 0.tmp && mv 0.tmp 0", cwd=job / "map", check=False)
        assert done.returncode != 0 and "restarted" in status(job)["failed"][0]["reason"]
    restart(node, how)
    assert status(job)["maps_committed"] == 0
    shell(f"{cure} && seq 3 >> 0.tmp && mv 0.tmp 0", cwd=job / "map")
    assert partitions(job) == [b"1\n2\n3\n"]
    assert os.listdir(node.store / "drafts") == []


def test_a_draft_that_was_empty_committed_or_removed_leaves_no_mark(node):
    job, other = node.create(partitions=1), node.create("other")
    shell(": > 0.tmp; echo a > 1.tmp; mv 1.tmp 1; echo b > 2.tmp; rm 2.tmp", cwd=job / "map")
    (other / "map/0.tmp").write_bytes(b"a\n")
    restart(node, "killed")
    shufflefs("rm", other)
    shell("for n in 0 1 2; do echo a >> $n.tmp && mv $n.tmp m$n || exit; done", cwd=job / "map")
    assert status(job)["maps_committed"] == 4
    assert os.listdir(node.store / "drafts") == []


def test_a_lost_map_written_in_another_order_names_the_cure(node):
    job = node.create(partitions=1, maps=1)
    commit(job, "m", b"a\nb\n")
    node.stop()
    next(path for path in node.stored_files() if path.suffix == ".data").unlink()
    node.start()
    done = shufflefs("map", job, "m", "--if-missing", "--", "cat", input=b"b\na\n", check=False)
    assert done.returncode == 1 and b"rm map/m" in done.stderr
    (job / "map/m").unlink()
    shufflefs("map", job, "m", "--", "cat", input=b"b\na\n")
    assert partitions(job) == [b"b\na\n"] and status(job)["last_error"] is None


@pytest.mark.parametrize(
    "failing", ["shufflefs map . {} -- false", "shufflefs map . {} -- echo x", "echo x > map/{}"]
)
def test_the_last_error_ends_with_a_retry_on_any_node_and_names_no_draft(make_cluster, failing):
    first, second = make_cluster(2)
    job = second.create(key=2)
    for name in "ab":
        shell(failing.format(name), cwd=job, check=False)
    for retried, left in ("b", "a"), ("a", None):
        assert status(job)["last_error"].startswith(f"map '{retried}': ")
        assert f".{retried}." not in (job / "status").read_text()
        commit(first.mount / "job", retried, b"k\tv\n")
        assert [failure["map"] for failure in status(job)["failed"]] == ([left] if left else [])
    assert status(job)["last_error"] is None


def test_the_last_error_of_a_draft_a_setting_or_a_seal_ends_with_its_retry(node):
    job = node.create(maps=1, key=2)
    for wrong, right in (
        ("echo partitions=0 > config", "echo partitions=1 > config"),
        ("seq 1000 > map/a.tmp", "printf 'k\\tv\\n' > map/a.tmp"),
        ("touch sealed", "mv map/a.tmp map/a && touch sealed"),
    ):
        shell(wrong, cwd=job, check=False)
        assert status(job)["last_error"]
        shell(right, cwd=job)
        assert status(job)["last_error"] is None
