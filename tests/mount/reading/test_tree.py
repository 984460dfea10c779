"""Names, listings, attributes and reports."""

import errno
import glob
import os
import stat

import pytest
from kit.expectations import as_map, fails_with, maps, names, records, split
from kit.harness import commit, partitions, run, shufflefs, status


def test_a_new_mount_and_a_new_shuffle(node):
    assert names(node.mount) == [".node"]
    info = node.info()
    assert (info["pid"], info["peers"], info["memory_budget"]) == (node.process.pid, [], 256 << 20)
    assert (info["fetched_bytes"], info["fetch_requests"]) == (0, 0)
    assert 0 <= info["memory_used"] <= info["memory_budget"]
    job = node.create(partitions=2, maps=3)
    assert names(job) == ["blocks", "config", "map", "reduce", "status"]
    expected = dict(state="open", generation=0, maps_expected=3, maps_committed=0, spills=0)
    expected |= dict(failed=[], lost=[], drafts=[], last_error=None)
    expected |= dict(partitions=[{"bytes": 0, "records": 0}] * 2)
    assert status(job).items() >= expected.items()
    with fails_with(errno.EEXIST):
        job.mkdir()
    assert node.restart().info()["id"] == info["id"]


def test_blocks_are_readable_before_the_shuffle_is_complete(node):
    job = node.create(partitions=12, maps=2)
    data = records(10)
    commit(job, "m", data)
    blocks = [split(data, 12).get(number, b"") for number in range(12)]
    assert sorted(os.listdir(job / "blocks/m"), key=int) == [str(number) for number in range(12)]
    assert [(job / f"blocks/m/{number}").read_bytes() for number in range(12)] == blocks
    assert (job / "blocks/m/2-9").read_bytes() == b"".join(blocks[2:10])
    assert (job / "map/m").read_bytes() == as_map(data, 12)
    sizes = [{"bytes": len(block), "records": block.count(b"\n")} for block in blocks]
    assert status(job)["partitions"] == sizes


def test_only_exact_names_exist(node):
    job = node.create(partitions=3, maps=1)
    commit(job, "m", records(20))
    for path in [
        *(f"blocks/m/{name}" for name in ("3", "00", "+1", "-1", "1-", "2-1", "0-3", "x", " 1")),
        *(f"reduce/{name}" for name in ("3", "01", "part-00003.tsv", "part-0.tsv", "4294967296")),
        *("reduce/part-00000.csv", "reduce/part-incomplete.tsv", "blocks/n", "map/n", "sealed"),
    ]:
        with fails_with(errno.ENOENT):
            (job / path).stat()


def test_maps_are_joined_in_version_order(node):
    ordered = ["1", "2", "10", "a2", "a10", "a10b", "b"]
    job = node.create(partitions=1, maps=len(ordered))
    for name in sorted(ordered, reverse=True):
        commit(job, name, f"{name}\n".encode())
    assert (job / "reduce/0").read_text().split() == ordered


@pytest.mark.parametrize(
    ("form", "extension"),
    [("tsv", "tsv"), ("csv", "csv"), ("jsonl", "jsonl"), ("pairs", "bin"), ("framed", "bin")],
)
def test_an_unfinished_shuffle_never_looks_empty(node, form, extension):
    job = node.create(
        partitions=2, maps=1, format=form, **({"key": "k"} if form == "jsonl" else {})
    )
    marker = job / f"reduce/part-incomplete.{extension}"
    assert glob.glob(f"{job}/reduce/*") == [str(marker)]
    assert marker.stat().st_size > 0
    for path in (marker, job / "reduce/1", job / f"reduce/part-00000.{extension}"):
        with fails_with(errno.ENODATA):
            path.read_bytes()
    commit(job, "m", b"")
    assert partitions(job) == [b""]
    assert names(job / "reduce") == [f"part-00000.{extension}"]


@pytest.mark.parametrize("list_empty", [False, True])
def test_empty_partitions_open_whether_listed_or_not(node, list_empty):
    job = node.create(partitions=20, maps=1, list_empty=list_empty)
    data = records(5)
    commit(job, "m", data)
    expected = split(data, 20)
    listed = range(20) if list_empty else expected
    assert names(job / "reduce") == [f"part-{number:05}.tsv" for number in listed]
    for number in range(20):
        long, short = job / f"reduce/part-{number:05}.tsv", job / f"reduce/{number}"
        assert long.read_bytes() == short.read_bytes() == expected.get(number, b"")
        assert long.samefile(short)


@pytest.mark.parametrize(("count", "width"), [(100000, 5), (100001, 6), (1048576, 7)])
def test_the_padding_widens(node, count, width):
    job = node.create(partitions=count, maps=1, partitioner="field:1")
    commit(job, "m", b"7\n%d\n" % (count - 1))
    assert names(job / "reduce") == [f"part-{7:0{width}}.tsv", f"part-{count - 1}.tsv"]
    assert partitions(job) == [b"7\n", b"%d\n" % (count - 1)]


def test_attributes_are_exact_and_survive_a_restart(node):
    job = node.create(partitions=2, maps=1)
    commit(job, "m", records(5000))
    paths = [job / name for name in ("map/m", "blocks/m/0", "blocks/m/1", "reduce/0", "reduce/1")]

    def identities():
        return [(path.stat().st_ino, path.stat().st_mtime_ns) for path in paths]

    before = identities()
    assert len({inode for inode, _ in before}) == len(paths)
    for path in paths:
        size, found = len(path.read_bytes()), path.stat()
        assert (found.st_size, found.st_blocks) == (size, (size + 511) // 512)
        assert found.st_mode == stat.S_IFREG | 0o444
    for folder in ("map", "blocks", "blocks/m", "reduce"):
        assert all(entry.inode() == entry.stat().st_ino for entry in os.scandir(job / folder))
    node.restart()
    assert identities() == before


def test_bare_ls_does_not_compute_a_combined_partition_but_stat_does(node):
    job = node.create(partitions=1, maps=2, combine="count")
    commit(job, "a", b"x\n" * 9)
    commit(job, "b", b"x\n")
    assert run("ls", job / "reduce").stdout == b"part-00000.tsv\n"
    assert node.info()["cache_bytes"] == 0
    assert (job / "reduce/0").stat().st_size == len(b"x\t10\n")


def test_the_tree_takes_nothing_else(node):
    job = node.create(partitions=2, maps=1)
    commit(job, "m", b"a\n")
    for folder in (job, job / "map", job / "blocks", job / "blocks/m", job / "reduce"):
        with fails_with(errno.EPERM):
            (folder / "new").mkdir()
    for folder in (node.mount, job, job / "blocks", job / "blocks/m", job / "reduce"):
        with fails_with(errno.EPERM):
            (folder / "new").write_bytes(b"a\n")
    for path in (node.mount / ".node", job / "status", job / "blocks/m/0", job / "reduce/0"):
        with fails_with(errno.EACCES):
            path.write_bytes(b"a\n")
    new = job / "map/new"
    for make in (lambda: new.symlink_to("m"), lambda: new.hardlink_to(job / "map/m")):
        with fails_with(errno.EPERM):
            make()
    with fails_with(errno.EPERM):
        os.mkfifo(new)


def test_df_shows_the_disk_of_the_store(node):
    ours, disk = os.statvfs(node.mount), os.statvfs(node.store)
    assert ours.f_blocks * ours.f_frsize == disk.f_blocks * disk.f_frsize


def test_any_file_name_serves_for_a_shuffle_or_a_map(node):
    odd = ["héllo 世界", os.fsdecode(b"\xff\xfe"), "a\nb", '"\\', "-rf", "%s%n", " ", "x" * 255]
    for name in odd:
        job = node.create(name, partitions=1, maps=2)
        (job / "map" / name).write_bytes(b"a\n")
        shufflefs("map", job, "z", "--", "echo", "b")
    node.restart()
    assert names(node.mount) == sorted([".node", *odd])
    for name in odd:
        job = node.mount / name
        assert maps(job) == {name: b"a\n", "z": b"b\n"}
        (job / "map" / name).unlink()
        (job / "map" / f".{name[:254]}").write_bytes(b"a\n")
        assert len(status(job)["drafts"]) == 1
        shufflefs("status", job)
        run("rm", "-r", job)
    with fails_with(errno.ENAMETOOLONG):
        (node.mount / ("x" * 256)).mkdir()
