"""Drafts, and maps that commit by rename."""

import errno
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from kit.expectations import as_map, fails_with, failures, maps, names, open_map, records
from kit.harness import commit, eventually, partitions, run, shell, status


@pytest.fixture
def job(node):
    return node.create(partitions=1)


@pytest.mark.parametrize("name", [".d", "_d", "tmp_d", "d.tmp"])
def test_a_draft_takes_appends_and_counts_only_once_renamed(node, name):
    job = node.create(partitions=1, maps=1)
    shell(f"echo a > {name}; printf b >> {name}; echo c >> {name}", cwd=job / "map")
    now = status(job)
    assert (now["state"], now["maps_committed"], now["drafts"]) == ("open", 0, [name])
    assert (names(job / "map"), names(job / "blocks")) == ([name], [])
    assert (job / "map" / name).stat().st_size == 5
    run("mv", job / "map" / name, job / "map/m")
    assert partitions(job) == [b"a\nbc\n"]
    assert (names(job / "map"), status(job)["drafts"]) == (["m"], [])


def test_names_that_only_resemble_drafts_are_maps(job):
    for name in ("tmp", "tmp7", "a.tmp.x", "a_", "atmp"):
        (job / "map" / name).write_bytes(b"a\n")
    assert status(job)["maps_committed"] == 5


def test_a_renamed_draft_reads_as_the_map_at_once(node):
    job = node.create(partitions=3)
    data = records(100)
    commit(job, "m", b"\n\n" + data)
    assert (job / "map/m").stat().st_size == len(data)
    assert (job / "map/m").read_bytes() == as_map(data, 3)


def test_a_draft_can_be_rewritten_renamed_and_replaced(job):
    shell("echo x > .a; echo a > .a; echo y > .b; mv .a .b; echo b >> .b", cwd=job / "map")
    assert status(job)["drafts"] == [".b"]
    (job / "map/.b").rename(job / "map/m")
    assert maps(job) == {"m": b"a\nb\n"}


def test_a_draft_cannot_be_read(job):
    (job / "map/.d").write_bytes(b"a\n")
    with fails_with(errno.EBADF):
        (job / "map/.d").read_bytes()


def test_a_draft_renamed_while_open_takes_no_more(job):
    with open_map(job, ".d") as file:
        file.write(b"a\n")
        (job / "map/.d").rename(job / "map/m")
        with fails_with(errno.EEXIST):
            file.write(b"b\n")
    assert maps(job) == {"m": b"a\n"}


def test_drafts_are_gone_after_a_restart(node, job):
    (job / "map/.d").write_bytes(records(50000))
    node.restart()
    assert (names(job / "map"), status(job)["drafts"], node.stored_files()) == ([], [], [])


def test_rename_reports_an_error_in_the_last_line(node):
    job = node.create(partitions=1, key=2)
    with fails_with(errno.EINVAL):
        commit(job, "m", b"a\t1\nb")
    assert maps(job) == {}
    assert "line 2" in failures(job)["m"]
    eventually(lambda: not node.stored_files())


def test_a_failed_draft_cannot_commit_but_can_be_rewritten(node):
    job = node.create(partitions=1, key=2)
    with fails_with(errno.EINVAL):
        (job / "map/m.tmp").write_bytes(b"a\t1\nb\n")
    assert "line 2" in failures(job)["m.tmp"]
    with fails_with(errno.EINVAL):
        (job / "map/m.tmp").rename(job / "map/m")
    commit(job, "m", b"a\t1\n")
    assert (maps(job), failures(job)) == ({"m": b"a\t1\n"}, {})


def test_renaming_over_a_map_needs_identical_blocks(node):
    job = node.create(partitions=4, maps=1)
    data = records(100)
    commit(job, "m", data)
    files, before = node.stored_files(), (job / "reduce/0").stat()
    commit(job, "m", as_map(data, 4))
    for other in (data + b"x\n", data.replace(b"\t", b"\t0", 1), b""):
        with fails_with(errno.EEXIST):
            commit(job, "m", other)
    after = (job / "reduce/0").stat()
    assert (after.st_ino, after.st_mtime_ns) == (before.st_ino, before.st_mtime_ns)
    assert maps(job) == {"m": as_map(data, 4)}
    assert (status(job)["state"], status(job)["generation"]) == ("complete", 0)
    (job / "map/m.tmp").unlink(missing_ok=True)
    eventually(lambda: node.stored_files() == files)


@pytest.mark.concurrent
def test_exactly_one_of_several_different_renames_wins(job):
    def attempt(number):
        try:
            (job / f"map/.{number}").rename(job / "map/m")
        except FileExistsError:
            return None
        return b"%d\n" % number

    for number in range(8):
        (job / f"map/.{number}").write_bytes(b"%d\n" % number)
    with ThreadPoolExecutor(8) as pool:
        assert list(filter(None, pool.map(attempt, range(8)))) == [maps(job)["m"]]


def test_commit_rename_refuses_other_writes(node):
    job = node.create(partitions=1, commit="rename")
    with fails_with(errno.EPERM):
        open_map(job, "m")
    commit(job, "m", b"a\n")
    assert (maps(job), failures(job)) == ({"m": b"a\n"}, {})


def test_only_drafts_move_and_only_within_their_folder(node, job):
    other = node.create("other")
    commit(job, "m", b"a\n")
    (job / "map/.d").write_bytes(b"b\n")
    for source, target, code in [
        (job / "map/m", job / "map/n", errno.EPERM),
        (job / "map/m", job / "map/.n", errno.EPERM),
        (job / "map/.d", other / "map/m", errno.EXDEV),
        (job / "config", job / "settings", errno.EPERM),
        (job, node.mount / "renamed", errno.EPERM),
    ]:
        with fails_with(code):
            os.rename(source, target)
    assert maps(job) == {"m": b"a\n"}
