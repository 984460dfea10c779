"""Folders as drafts, in the record formats."""

import errno
import mmap
import os
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from kit.expectations import (
    as_map,
    commit_folder,
    contents,
    fails_with,
    failures,
    fill,
    maps,
    names,
    records,
)
from kit.harness import commit, eventually, partitions, run, shufflefs, status


def act(top, choose):
    """One random operation. Returns its result or its errno."""

    def path():
        return top.joinpath(*choose.choices(["a", "b", "é $x"], k=choose.randint(1, 3)))

    def write(path, offset, data, flags):
        with open(os.open(path, os.O_RDWR | os.O_CREAT | flags), "r+b", buffering=0) as file:
            os.pwrite(file.fileno(), data, offset)
            return os.pread(file.fileno(), 1 << 20, 0)

    data = choose.randbytes(choose.choice([0, 10, 5000, 200_000]))
    offset, flags = choose.randrange(9000), choose.choice([0, os.O_TRUNC, os.O_APPEND, os.O_EXCL])
    action, *arguments = choose.choice(
        [
            (os.mkdir, path()),
            (os.mkdir, path()),
            (os.rmdir, path()),
            (os.unlink, path()),
            (os.rename, path(), path()),
            (os.rename, path(), path()),
            (os.truncate, path(), offset),
            (write, path(), offset, data, flags),
            (names, path()),
        ]
    )
    try:
        return action(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]


def test_it_behaves_as_a_local_folder(node, tmp_path):
    job = node.create(partitions=2)
    draft, local = fill(job / "map/a.tmp", {}), fill(tmp_path / "local", {})
    for seed in range(1500):
        assert act(draft, random.Random(seed)) == act(local, random.Random(seed)), seed
    assert contents(draft) == contents(local) != {}
    with fails_with(errno.ENOTEMPTY):
        draft.rmdir()
    shutil.rmtree(draft)
    assert names(job / "map") == []
    eventually(lambda: not node.stored_files())


def test_an_open_file_outlasts_its_name_and_can_be_mapped(node):
    job = node.create(partitions=1)
    draft = fill(job / "map/a.tmp", {"kept": b"old\n", "removed": b"gone\n"})
    with open(draft / "kept", "r+b") as kept, mmap.mmap(kept.fileno(), 0) as mapped:
        mapped[:3] = b"new"
    with open(draft / "removed", "r+b", buffering=0) as removed:
        (draft / "removed").unlink()
        removed.write(b"G")
        assert os.pread(removed.fileno(), 9, 0) == b"Gone\n"
        draft.rename(job / "map/a")
        with pytest.raises(OSError):
            removed.write(b"late\n")
    assert maps(job) == {"a": b"new\n"}


def test_it_does_not_commit_without_what_is_still_in_a_mapping(node):
    job = node.create(partitions=1)
    draft = fill(job / "map/a.tmp", {"sub/x": b"old\n", ".lock": b""})
    with open(draft / "sub/x", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[:3] = b"new"
        with fails_with(errno.EBUSY):
            draft.rename(job / "map/a")
    assert "file 'sub/x' is still mapped" in status(job)["last_error"]
    with open(draft / ".lock", "r+b"), open(draft / "sub/x", "rb"):
        draft.rename(job / "map/a")
    assert (maps(job), status(job)["last_error"]) == ({"a": b"new\n"}, None)


def test_nothing_leads_out_of_it(node):
    job = node.create(partitions=1)
    draft, other = fill(job / "map/a.tmp", {"x": b"k\n"}), fill(job / "map/b.tmp", {"y": b""})
    with fails_with(errno.EPERM):
        (draft / "link").symlink_to("/")
    with fails_with(errno.EPERM):
        os.link(draft / "x", draft / "link")
    for target in (other / "x", job / "map/x"):
        with fails_with(errno.EXDEV):
            (draft / "x").rename(target)
    with fails_with(errno.ENOTEMPTY):
        draft.rename(other)
    with fails_with(errno.EPERM):
        (job / "map/a").mkdir()
    assert "a.tmp" in status(job)["last_error"]
    assert contents(job / "map") == {"a.tmp/x": b"k\n", "b.tmp/y": b""}


def test_its_files_in_name_order_are_one_map(node):
    job = node.create(partitions=4, maps=1)
    files = {name: records(20000, name) for name in ("2", "9/1", "9/x/1", "10", "a")}
    hidden = {name: b"\0bad" for name in ("_SUCCESS", ".2.crc", "_temporary/0/p=1/x", "9/.x/y")}
    draft = fill(job / "map@a/a.tmp", dict(reversed(files.items())) | hidden | {"empty": b""})
    os.truncate(draft / "2", len(files["2"]) - 1)
    assert status(job)["drafts"] == ["a.tmp"]
    run("mv", draft, job / "map@a/b.tmp")
    assert names(job / "map/b.tmp/9") == [".x", "1", "x"]
    run("mv", job / "map@a/b.tmp", job / "map@a/a")
    assert maps(job) == {"a": as_map(b"".join(files.values()), 4)}
    assert names(job / "map") == ["a"]
    assert names(node.store / "scratch") == names(node.store / "drafts") == []


def test_a_write_of_sparks_that_has_not_finished_is_refused(node):
    job = node.create(partitions=1, maps=1)
    draft = fill(job / "map/a.tmp", {"part-0": b"a\n", "_temporary/0/task_1_m_1/part-1": b"b\n"})
    with pytest.raises(OSError) as refused:
        draft.rename(job / "map/a")
    assert refused.value.errno == errno.EINVAL and "has not finished" in status(job)["last_error"]
    (draft / "_SUCCESS").touch()
    draft.rename(job / "map/a")
    assert partitions(job) == [b"a\n"]


def test_a_spark_task_needs_its_driver_on_the_same_node(node):
    job = node.create(partitions=1, maps=1)
    attempt = job / "map/a.tmp/_temporary/0/_temporary/attempt_1"

    def task():
        Path("/proc/thread-self/comm").write_text("Executor task launch worker for task 0.0")
        attempt.mkdir(parents=True)

    with ThreadPoolExecutor(1) as executor:
        for _ in range(2):
            assert executor.submit(task).exception().errno == errno.EPERM
        assert "its driver has a draft on another node" in status(job)["last_error"]
        attempt.parent.parent.mkdir(parents=True)
        executor.submit(task).result()
    assert attempt.is_dir()


def test_each_file_has_its_own_header_and_dialect(node):
    job = node.create(format="csv", key="k", partitions=1, maps=1)
    files = {"0": b"", "1": b"k,v\na,1", "2": b"\xef\xbb\xbfTitle\nK;V\nb;2\n", "3": b"k,v\n"}
    commit_folder(job, "a", files)
    assert partitions(job) == [b"k,v\na,1\nb,2\n"]
    [warning] = status(job)["warnings"]
    assert warning["message"].startswith("file '2': skipped 1 line")


@pytest.mark.parametrize("setting", [{"partitioner": "random"}, {"combine": "count"}], ids=str)
def test_where_the_files_are_cut_makes_no_difference(node, setting):
    whole, cut = (node.create(n, format="csv", partitions=5, maps=1, **setting) for n in "ab")
    pieces = [records(3000, seed, keys=500).replace(b"\t", b",") for seed in range(3)]
    commit(whole, "m", b"k,v\n" + b"".join(pieces))
    commit_folder(cut, "m", {str(n): b"k,v\n" + piece for n, piece in enumerate(pieces)})
    assert partitions(cut) == partitions(whole)


def test_a_key_is_absent_only_if_no_file_has_it(node):
    some, none = (node.create(name, format="jsonl", key="k", partitions=1, maps=1) for name in "ab")
    commit_folder(some, "a", {"1": b'{"k":1}\n', "2": b'{"x":1}\n'})
    assert partitions(some) == [b'{"k":1}\n{"x":1}\n']
    commit_folder(none, "a", {"1": b'{"x":1}\n', "2": b""})
    with fails_with(errno.EINVAL):
        partitions(none)


@pytest.mark.parametrize(
    ("path", "data", "reason"),
    [
        ("x/2", b'k,v\nb,2\n"open\n', "file 'x/2': line 3"),
        ("2", b"k,other\nb,2\n", "file '2': the header differs from the earlier files' 'k,v'"),
        ("_day=1/2", b"k,v\nb,2\n", "file '_day=1/2': its folder looks like a partition's"),
        ("/".join(["d" * 200] * 3), b'"', f"file '.../{'d' * 200}': line 1"),
    ],
    ids=["record", "header", "hidden partition", "long path"],
)
def test_a_refused_folder_can_be_mended(node, path, data, reason):
    job = node.create(format="csv", key="k", partitions=1)
    files = {"1": b"k,v\na,1\n", path: data}
    draft = fill(job / "map/a.tmp", files)
    with fails_with(errno.EINVAL):
        draft.rename(job / "map/a")
    assert reason in failures(job)["a"]
    assert maps(job) == {}
    assert contents(draft) == files
    (draft / path).unlink()
    commit_folder(job, "a", {"3": b"k,v\nc,3\n"})
    assert maps(job) == {"a": b"a,1\nc,3\n"}
    assert (failures(job), status(job)["last_error"]) == ({}, None)


def test_a_header_that_differs_from_other_maps_can_be_mended(node):
    job = node.create(format="csv", key="k", partitions=1)
    commit_folder(job, "a", {"1": b"k,v\na,1\n"})
    with fails_with(errno.EINVAL):
        commit_folder(job, "b", {"1": b"k,other\nb,2\n"})
    assert "the header differs from the other maps' 'k,v'" in failures(job)["b"]
    commit_folder(job, "b", {"1": b"k,v\nb,2\n"})
    commit_folder(job, "c", {"1": b""})
    assert (maps(job), failures(job)) == ({"a": b"a,1\n", "b": b"b,2\n", "c": b""}, {})


def test_a_file_that_missed_a_write_does_not_commit(make_node):
    node = make_node(prefix=["bash", "-c", 'trap "" XFSZ; ulimit -f 1024; exec "$@"', "-"])
    job = node.create(partitions=1)
    with fails_with(errno.EFBIG):
        fill(job / "map/a.tmp", {"x": b"k\n" * (1 << 20)})
    with fails_with(errno.EFBIG):
        commit_folder(job, "a", {})
    assert "file 'x': it must be written again" in failures(job)["a"]
    commit_folder(job, "a", {"x": b"k\n"})
    assert maps(job) == {"a": b"k\n"}


@pytest.mark.slow
def test_names_are_held_to_the_memory_budget(make_node):
    node = make_node("--memory", "16M")
    job = node.create(partitions=1)
    draft = fill(job / "map/a.tmp", {})
    with fails_with(errno.ENOMEM):
        for number in range(40000):
            (draft / str(number)).mkdir()
    assert "fill its memory budget" in status(job)["last_error"]
    shufflefs("rm", job)
    commit_folder(node.create(partitions=1), "a", {"1": b"k\n"})
    assert maps(job) == {"a": b"k\n"}


def test_the_first_commit_wins(node):
    if os.geteuid() != 0:
        pytest.skip("only root is sure to see what a process is calling")
    job = node.create(partitions=1)
    commit_folder(job, "a", {"1": b"x\ny\n"})
    commit_folder(job, "a", {"1": b"x\n", "2": b"y\n"})
    with fails_with(errno.EEXIST):
        commit_folder(job, "a", {"1": b"other\n", "2": b"rows\n"})
    (job / "map/a.tmp/2").unlink()
    with fails_with(errno.EBUSY):
        (job / "map/a.tmp").rename(job / "map/b")
    shutil.rmtree(job / "map/a.tmp")
    assert maps(job) == {"a": b"x\ny\n"}


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_what_a_restart_has_cut_short_cannot_be_carried_on(node, end):
    job = node.create(partitions=1)
    name = "d" * 251 + ".tmp"
    draft = fill(job / "map" / name, {"sub/1": b"first\n"})
    fill(job / "map/empty.tmp", {})
    getattr(node, end)()
    node.start()
    assert names(job / "map") == [name]
    assert "restarted" in failures(job)[name]
    for files in ({"2": b"second\n"}, {"sub/2": b"second\n"}):
        with fails_with(errno.EIO):
            fill(draft, files)
    with fails_with(errno.EIO):
        draft.rename(job / "map/a")
    shutil.rmtree(draft)
    fill(draft, {"1": b"whole\n"}).rename(job / "map/a")
    assert maps(job) == {"a": b"whole\n"}
    assert names(node.restart().mount / "job/map") == ["a"]


@pytest.mark.parametrize("remove", [["rm", "-r"], ["shufflefs", "rm"]])
def test_it_holds_off_a_seal_and_goes_with_its_shuffle(node, remove):
    job = node.create(partitions=1)
    fill(job / "map/a.tmp", {"sub/1": b"k\n"})
    assert b"a.tmp" in shufflefs("seal", job, check=False).stderr
    assert not status(job)["sealed"]
    run(*remove, job)
    assert names(node.mount) == [".node"]
    eventually(lambda: not node.stored_files() and not names(node.store / "drafts"))


def test_a_drain_waits_for_it_and_takes_no_new_one(make_cluster):
    stays, leaves = make_cluster(2, "--memory", "64M")
    job = leaves.create(partitions=1, maps=1)
    fill(job / "map/a.tmp", {"1": b"x\n"})
    with ThreadPoolExecutor() as pool:
        drain = pool.submit(shufflefs, "drain", leaves.mount)
        eventually(lambda: leaves.info()["state"] == "draining")
        with fails_with(errno.EROFS):
            (job / "map/b.tmp").mkdir()
        assert not drain.done()
        commit_folder(job, "a", {"2": b"y\n"})
        drain.result()
    leaves.stop()
    assert partitions(stays.mount / "job") == [b"x\ny\n"]


@pytest.mark.concurrent
def test_a_commit_takes_every_write_that_has_returned_and_no_other(node):
    job = node.create(partitions=1)
    draft = fill(job / "map/a.tmp", {})

    def write_until_refused(name):
        with open(draft / name, "wb", buffering=0) as file, pytest.raises(OSError):
            for count in range(10**7):  # noqa: B007
                file.write(name.encode() * 7 + b"\n")
        return (name.encode() * 7 + b"\n") * count

    with ThreadPoolExecutor() as pool:
        written = pool.map(write_until_refused, "xyz")
        eventually(lambda: sum(path.stat().st_size > 0 for path in draft.iterdir()) == 3)
        draft.rename(job / "map/a")
        assert maps(job) == {"a": b"".join(written)}
