"""format=files: partitions as folders of files that are never looked into."""

import errno
import mmap
import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from kit.expectations import commit_folder, contents, fails_with, failures, fill, names
from kit.harness import eventually, run, shufflefs, status

FRAME = 1 << 16


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


@pytest.mark.parametrize("compress", ["lz4", "none"])
def test_every_node_shows_each_maps_files_by_partition(make_cluster, compress):
    one, other = make_cluster(2, "--memory", "64M")
    job = one.create(format="files", partitions=12, maps=3, compress=compress)
    large, long_name = noise(3_000_000), "é" * 124
    many = {f"file-with-a-long-name-{n}": noise(n * 50, n) for n in range(100)}
    commit_folder(job, "m10", {"p=11/x": large, "p=11/y": b"y", "p=2/empty": b"", "_SUCCESS": b""})
    commit_folder(job, "m1", {})
    second = {f"a=b=0/{name}": data for name, data in many.items()}
    commit_folder(other.mount / "job", "m9", second | {f"q=011/{long_name}": b"z"})
    expected = {f"part=0/00001-{name}": data for name, data in many.items()}
    expected |= {"part=2/00002-empty": b"", f"part=11/00001-{long_name}": b"z"}
    expected |= {"part=11/00002-x": large, "part=11/00002-y": b"y"}
    assert [part["records"] for part in status(job)["partitions"]] == [100, 0, 1, *[0] * 8, 3]
    assert sorted(path.suffix for path in other.stored_files()) == [".data", ".index", ".meta"]
    for node in (one, other):
        reduce = node.mount / "job/reduce"
        assert (reduce / "11/00002-y").read_bytes() == b"y"
        assert os.listdir(reduce) == ["part=0", "part=2", "part=11"]
        assert contents(reduce) == expected
        assert names(reduce / "part=5") == []
        for entry in [*os.scandir(reduce), *os.scandir(reduce / "part=11")]:
            assert entry.inode() == entry.stat().st_ino
        for absent in ("part=12", "part=02", "2/00002-x", "2/00003-empty", "2/000002-empty", "2/x"):
            with fails_with(errno.ENOENT):
                (reduce / absent).stat()
        with fails_with(errno.EACCES):
            (reduce / "11/00002-y").write_bytes(b"")
    run("rm", "-r", job)
    assert names(other.mount) == [".node"]


@pytest.mark.concurrent
def test_a_read_fetches_only_the_frames_that_it_touches(make_cluster):
    writer, reader = make_cluster(2, "--memory", "64M")
    data = noise(100 * FRAME + 5)
    job = writer.create(format="files", partitions=1, maps=1)
    commit_folder(job, "a", {"p=0/a": noise(70001), "p=0/b": data})
    path = reader.mount / "job/reduce/0/00000-b"
    assert [file.stat().st_size for file in path.parent.iterdir()] == [70001, len(data)]
    assert reader.info()["fetched_bytes"] < 1000
    with path.open("rb", buffering=0) as file:
        for offset in range(0, 20 * FRAME, 4096):
            assert file.read(4096) == data[offset : offset + 4096]
        assert os.pread(file.fileno(), FRAME, 50 * FRAME) == data[50 * FRAME : 51 * FRAME]
        assert 21 * FRAME <= reader.info()["fetched_bytes"] < 22 * FRAME
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as mapped:
            assert mapped[:] == data

    def read_somewhere(seed):
        choose = random.Random(seed)
        offset, length = choose.randrange(len(data) + 9), 1 << choose.randrange(22)
        with open((writer, reader)[seed % 2].mount / "job/reduce/0/00000-b", "rb") as file:
            return os.pread(file.fileno(), length, offset) == data[offset : offset + length]

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(read_somewhere, range(200)))


def test_a_misplaced_file_is_refused_by_name(node):
    job = node.create(format="files", partitions=4)
    draft = fill(job / "map/a.tmp", {"p=1/good": b"1"})
    for path, code, reason in [
        ("loose", errno.EINVAL, "file 'loose': format=files takes only ANYNAME=R/FILE"),
        ("1/x", errno.EINVAL, "file '1/x': format=files takes only"),
        ("p=-1/x", errno.EINVAL, "file 'p=-1/x': format=files takes only"),
        ("p=1/year=2/x", errno.EINVAL, "file 'p=1/year=2/x': format=files takes only"),
        ("p=4/x", errno.EINVAL, "file 'p=4/x': partition 4 is not below partitions=4"),
        (f"p={2**32 + 1}/x", errno.EINVAL, "is not below partitions=4"),
        ("q=1/good", errno.EINVAL, "the folders 'p=1' and 'q=1' name the same partition"),
        ("p=2/" + "n" * 249, errno.ENAMETOOLONG, "at most 248 bytes"),
    ]:
        with fails_with(code):
            commit_folder(job, "a", {path: b"bad"})
        assert reason in failures(job)["a"]
        (draft / path).unlink()
    commit_folder(job, "a", {})
    shufflefs("seal", job)
    assert contents(job / "reduce") == {"part=1/00000-good": b"1"}


def test_single_files_and_settings_about_records_are_refused(node, tmp_path):
    job = node.create(format="files", partitions=2)
    for name in ("a", "a.tmp"):
        with fails_with(errno.EPERM):
            (job / "map" / name).write_bytes(b"k\n")
    assert "takes folders" in status(job)["last_error"]
    source = fill(tmp_path / "input", {"x": b"k\n"}) / "x"
    for words in (["put", job, source], ["map", job, "a", "--", "true"]):
        done = shufflefs(*words, check=False)
        assert done.returncode != 0 and b"takes folders" in done.stderr
    assert (names(job / "map"), failures(job)) == ([], {})
    commit_folder(job, "a", {"p=1/x": b"x"})
    shufflefs("seal", job)
    for words in (["cat", job], ["export", job, tmp_path / "out"]):
        done = shufflefs(*words, check=False)
        assert done.returncode != 0 and b"needs a format of records" in done.stderr
    for setting in ("--key=2", "--combine=count", "--partitioner=spark", "--writer=hash"):
        done = shufflefs("create", node.mount / "other", "--format=files", setting, check=False)
        assert b"format=files keeps files" in done.stderr


def assert_cannot_be_read(folder, code):
    for pattern in ("*.parquet", "*.arrow", "*.orc"):
        files = list(folder.glob(pattern))
        assert len(files) == 1 and files[0].stat().st_size > 0
        with fails_with(code):
            files[0].read_bytes()


def test_no_partition_of_an_unfinished_shuffle_looks_empty(node):
    job = node.create(format="files", partitions=3, maps=2)
    commit_folder(job, "b", {"p=1/x.parquet": b"old"})
    assert names(job / "reduce") == ["part=0", "part=1", "part=2"]
    for folder in (job / "reduce").iterdir():
        assert_cannot_be_read(folder, errno.ENODATA)
    commit_folder(job, "c", {})
    assert contents(job / "reduce") == {"part=1/00000-x.parquet": b"old"}
    (job / "map/c").unlink()
    with fails_with(errno.ENODATA):
        (job / "reduce/1/00000-x.parquet").read_bytes()
    commit_folder(job, "a", {"p=1/x.parquet": b"newer"})
    expected = {"part=1/00000-x.parquet": b"newer", "part=1/00001-x.parquet": b"old"}
    assert contents(job / "reduce") == expected


def test_no_partition_looks_empty_while_a_map_is_out_of_reach(make_cluster):
    reader, writer = make_cluster(2, "--memory", "64M", "--timeout", "4")
    job = reader.create(format="files", partitions=1, maps=1)
    commit_folder(writer.mount / "job", "a", {"p=0/x.parquet": b"x"})
    writer.kill()
    assert_cannot_be_read(job / "reduce/part=0", errno.EIO)
    eventually(lambda: status(job)["state"] == "degraded")
    assert_cannot_be_read(job / "reduce/part=0", errno.EIO)
    assert "map 'a'" in status(job)["last_error"]
    writer.start()
    eventually(lambda: names(job / "reduce/part=0") == ["00000-x.parquet"])


def test_files_are_read_from_copies_that_have_been_merged(make_cluster):
    reader, writer = make_cluster(2, "--memory", "64M", "--merge-maps", "2")
    job = writer.create(format="files", partitions=2, maps=4, replicas=2)
    expected = {}
    for n in range(4):
        files = {(r, name): noise(900, f"{n}{r}{name}") for r in range(2) for name in "xy"}
        commit_folder(job, f"m{n}", {f"p={r}/{name}": data for (r, name), data in files.items()})
        expected |= {f"part={r}/{n:05}-{name}": data for (r, name), data in files.items()}
    eventually(lambda: any(path.suffix == ".merged" for path in reader.stored_files()))
    writer.kill()
    assert contents(reader.restart().mount / "job/reduce") == expected
