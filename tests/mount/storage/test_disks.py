"""A node with several disks, which fill, fail and change places."""

import contextlib
import errno
import os
import runpy
import shutil

import pytest
from kit.cluster import MIB, fails_with, fill, partition_of, read, records, refusal_to_mount
from kit.harness import ROOT, commit, eventually, partitions, run, shufflefs, status


def on_disks(add, disks, *flags, **options):
    further = [word for disk in disks[1:] for word in ("--disk", disk)]
    return add(*further, *flags, store=disks[0], **options)


def used(disk):
    return shutil.disk_usage(disk).used


def maps_on(disk):
    return len(list((disk / "shuffles").rglob("*.meta")))


def state_of(node, disk):
    return next(each["state"] for each in node.info()["disks"] if each["path"] == str(disk))


def break_disk(disk, how):
    if how == "read-only":
        eventually(lambda: run("mount", "-o", "remount,ro", disk, check=False).returncode == 0)
    else:
        run("find", disk, "-mindepth", "1", "-delete")


def test_a_shuffle_larger_than_any_disk_completes_and_df_shows_the_sum(make_disk, make_node):
    disks = [make_disk("24M") for _ in range(3)]
    node = on_disks(make_node, disks, "--reserve", "1M")
    assert shutil.disk_usage(node.mount).total == 72 * MIB
    maps = fill([node] * 12, 4 * MIB, partitions=3, compress="none")
    assert all(used(disk) > 8 * MIB for disk in disks)
    assert partitions(node.mount / "job") == [partition_of(maps, p, 3) for p in range(3)]
    assert shutil.disk_usage(node.mount).used == sum(map(used, disks))
    node.stop()
    assert b"12 " in shufflefs("check", node.store).stdout


def test_the_spills_of_one_map_spread(make_disk, make_node):
    disks = [make_disk("200M") for _ in range(3)]
    node = on_disks(make_node, disks, "--memory", "16M")
    job = node.create(partitions=300, maps=1, order="key", compress="none", sync=False)
    data = records("big", 80 * MIB)
    with open(job / "map/m.tmp", "wb") as draft:
        draft.write(data)
        draft.flush()
        assert all(used(disk) > 4 * MIB for disk in disks)
    (job / "map/m.tmp").rename(job / "map/m")
    assert sorted(b"".join(partitions(job)).splitlines()) == sorted(data.splitlines())


def test_a_map_goes_to_the_disk_that_has_room(make_disk, make_node):
    disks = [make_disk("2M"), make_disk("2M"), make_disk("64M")]
    node = on_disks(make_node, disks)
    maps = fill([node] * 8, 3 * MIB, compress="none")
    assert read(node) == b"".join(maps)


@pytest.mark.concurrent
@pytest.mark.parametrize("how", ["failed", "read-only"])
def test_a_disk_that_breaks_in_mid_job_loses_only_its_own_copies(make_disk, make_node, how):
    disks = [make_disk("32M") for _ in range(3)]
    node = on_disks(make_node, disks, "--merge-maps", "0")
    job = node.create(partitions=1, maps=12, sync=False)
    maps = {f"m{number:02}": records(number, 64 << 10) for number in range(12)}
    for name in list(maps)[:6]:
        commit(job, name, maps[name])
    doomed = maps_on(disks[1])
    assert 0 < doomed < 6
    break_disk(disks[1], how)
    for name in list(maps)[6:]:
        commit(job, name, maps[name])
    eventually(lambda: state_of(node, disks[1]) == how)
    assert [state_of(node, disk) for disk in disks[::2]] == ["ok", "ok"]
    lost = doomed if how == "failed" else 0
    eventually(lambda: len(status(job)["lost"]) == lost)
    for name in status(job)["lost"]:
        commit(job, name, maps[name])
    assert read(node) == b"".join(maps.values())


@pytest.mark.parametrize("how", ["failed", "read-only"])
def test_a_worker_goes_on_without_its_first_disk(make_disk, cluster, tmp_path, how):
    disks = [make_disk("8M"), make_disk("8M")]
    tracker, worker = cluster.add(), on_disks(cluster.add, disks)
    break_disk(disks[0], how)
    maps = fill([worker] * 4, 8192, sync=True)
    assert read(tracker) == b"".join(maps)
    eventually(lambda: state_of(worker, disks[0]) == how)
    worker.stop()
    on_disks(cluster.add, [tmp_path / "new", disks[1]])
    assert (tracker.mount / "job/map/m3").read_bytes() == maps[3]
    assert status(tracker.mount / "job")["lost"] == []


def test_a_worker_mounts_with_a_first_disk_that_is_read_only(make_disk, cluster):
    disks = [make_disk("8M"), make_disk("8M")]
    tracker, worker = cluster.add(), on_disks(cluster.add, disks)
    maps = fill([worker] * 4, 8192)
    assert maps_on(disks[0]) > 0
    worker.stop()
    break_disk(disks[0], "read-only")
    assert state_of(worker.start(), disks[0]) == "read-only"
    assert read(tracker) == b"".join(maps)
    assert fill([worker], 8192, name="later", sync=True) == [read(tracker, "later")]


def test_a_tracker_whose_log_is_on_a_read_only_disk_is_refused(make_disk, make_node):
    disks = [make_disk("8M"), make_disk("8M")]
    node = on_disks(make_node, disks)
    node.stop()
    break_disk(disks[0], "read-only")
    assert "Read-only file system" in refusal_to_mount(node)


def test_a_first_disk_that_was_replaced_may_come_back(cluster, tmp_path):
    old, further, new = (tmp_path / name for name in ("old", "further", "new"))
    tracker, worker = cluster.add(), on_disks(cluster.add, [old, further])
    maps = fill([worker] * 4, 8192)
    worker.stop()
    worker = on_disks(cluster.add, [new, further])
    eventually(lambda: status(tracker.mount / "job")["lost"])
    worker.stop()
    on_disks(cluster.add, [new, further, old])
    eventually(lambda: not status(tracker.mount / "job")["lost"])
    assert read(tracker) == b"".join(maps)


def test_a_disk_that_fails_under_a_spilling_writer_gives_no_wrong_byte(make_disk, make_node):
    disks = [make_disk("200M") for _ in range(2)]
    node = on_disks(make_node, disks, "--memory", "16M")
    job = node.create(partitions=300, maps=1, order="key", compress="none", sync=False)
    data = records("big", 48 * MIB)
    with contextlib.suppress(OSError), open(job / "map/m.tmp", "wb", buffering=0) as draft:
        draft.write(data[: 32 * MIB])
        break_disk(disks[1], "failed")
        draft.write(data[32 * MIB :])
        (job / "map/m.tmp").rename(job / "map/m")
    eventually(lambda: state_of(node, disks[1]) == "failed")
    if not status(job)["maps_committed"]:
        commit(job, "m", data)
    assert sorted(b"".join(partitions(job)).splitlines()) == sorted(data.splitlines())


def test_a_disk_that_takes_writes_again_is_cleared_and_used_again(make_disk, make_node):
    disks = [make_disk("8M"), make_disk("8M")]
    node = on_disks(make_node, disks)
    fill([node] * 4, 4096, name="removed")
    node.restart()  # it holds no file open for writing now
    break_disk(disks[1], "read-only")
    eventually(lambda: state_of(node, disks[1]) == "read-only")
    shufflefs("rm", node.mount / "removed")
    eventually(lambda: maps_on(disks[0]) == 0)
    assert maps_on(disks[1]) > 0
    run("mount", "-o", "remount,rw", disks[1])
    eventually(lambda: state_of(node, disks[1]) == "ok" and maps_on(disks[1]) == 0)
    fill([node] * 4, 4096)
    assert maps_on(disks[1]) > 0


def test_copies_on_a_failed_disk_are_made_again(make_disk, cluster):
    disks = [make_disk("16M"), make_disk("16M")]
    tracker, worker = cluster.add(), on_disks(cluster.add, disks, "--merge-maps", "0")
    maps = fill([worker] * 6, 64 << 10, replicas=2)
    break_disk(disks[1], "failed")
    assert read(worker) == b"".join(maps)
    eventually(lambda: maps_on(disks[0]) == 6, timeout=30)
    assert status(tracker.mount / "job")["lost"] == []


def test_disks_may_come_in_another_order_and_at_other_paths(make_node, tmp_path):
    disks = [tmp_path / name for name in "abc"]
    node = on_disks(make_node, disks)
    maps, identity = fill([node] * 9, 8192), node.info()["id"]
    node.stop()
    moved = [disk.rename(disk.with_suffix(".moved")) for disk in reversed(disks)]
    node = on_disks(make_node, moved)
    assert (node.info()["id"], read(node)) == (identity, b"".join(maps))


def test_a_disk_that_is_left_out_loses_its_maps_until_it_is_back(make_node, tmp_path):
    disks = [tmp_path / name for name in "ab"]
    node = on_disks(make_node, disks, "--merge-maps", "0")
    maps = fill([node] * 6, 8192)
    node.stop()
    alone = on_disks(make_node, disks[:1])
    eventually(lambda: len(status(alone.mount / "job")["lost"]) == maps_on(disks[1]) > 0)
    fails_with(errno.EIO, read, alone)
    alone.stop()
    node.start()
    eventually(lambda: not status(node.mount / "job")["lost"])
    assert read(node) == b"".join(maps)


def test_a_disk_of_another_node_or_given_twice_is_refused(make_node, tmp_path):
    other = on_disks(make_node, [tmp_path / "a", tmp_path / "b"])
    other.stop()
    make_node(store=tmp_path / "c").stop()
    for disks, cause in (("cb", "different nodes"), ("cdd", "given twice"), ("b", "further disk")):
        node = on_disks(make_node, [tmp_path / name for name in disks], start=False)
        assert cause in refusal_to_mount(node)


def test_a_second_store_flag_warns_of_disk(make_node, tmp_path):
    assert "--disk" in make_node("--store", tmp_path / "second").log_text()


@pytest.mark.skipif(os.geteuid() != 0, reason="the stored shuffles belong to root")
def test_a_released_store_takes_further_disks(make_node, tmp_path):
    released = ROOT / "tests/data/store-v1"
    store = shutil.copytree(released / "store", tmp_path / "store", symlinks=True)
    node = on_disks(make_node, [store, tmp_path / "further"])
    maps = fill([node] * 4, 8192, name="new")
    assert maps_on(tmp_path / "further") > 0
    node.restart()
    assert read(node, "new") == b"".join(maps)
    for name, shuffle in runpy.run_path(released / "contents.py")["SHUFFLES"].items():
        assert read(node, name) == shuffle.partition(0)


def test_check_finds_damage_on_a_further_disk(make_node, tmp_path):
    node = on_disks(make_node, [tmp_path / "a", tmp_path / "b"], "--merge-maps", "0")
    fill([node] * 4, 8192)
    node.stop()
    victim = next((tmp_path / "b/shuffles").rglob("*.data"))
    victim.write_bytes(victim.read_bytes()[::-1])
    found = shufflefs("check", node.store, check=False)
    assert found.returncode == 1
    assert str(tmp_path / "b").encode() in found.stdout + found.stderr
    moved = (tmp_path / "b").rename(tmp_path / "c")
    assert shufflefs("check", node.store, check=False).returncode == 1
    assert shufflefs("check", node.store, "--disk", moved, check=False).returncode == 1


def test_with_every_disk_at_its_reserve_the_node_mounts_serves_and_deletes(make_disk, make_node):
    disks = [make_disk("8M"), make_disk("8M")]
    node = on_disks(make_node, disks, "--reserve", "2M")
    kept, job = fill([node], 8192, name="kept"), node.create(partitions=1, compress="none")
    with pytest.raises(OSError) as refusal:
        for number in range(200):
            commit(job, f"m{number}", records(number, 128 << 10))
    assert refusal.value.errno == errno.ENOSPC
    assert "--reserve" in str(status(job)["failed"])
    assert all(1.8 * MIB < shutil.disk_usage(disk).free < 2.3 * MIB for disk in disks)
    node.restart()
    assert read(node, "kept") == kept[0]
    shufflefs("rm", job)
    eventually(lambda: all(used(disk) < MIB for disk in disks))
    assert fill([node], 2 * MIB, name="later") == [read(node, "later")]
