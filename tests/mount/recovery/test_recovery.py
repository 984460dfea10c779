"""Crashes, damaged files and full disks."""

import contextlib
import errno
import itertools
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import xxhash
from kit.expectations import (
    as_map,
    assert_discarded,
    fails_with,
    failures,
    maps,
    names,
    open_map,
    records,
    split,
)
from kit.harness import commit, eventually, partitions, run, shufflefs, status

DATA = records(20000)
WRITERS = {
    "sort": {"bypass_threshold": 0},
    "bypass": {},
    "hash": {"writer": "hash"},
    "consolidated": {"writer": "hash", "consolidate": True},
}


def stored_sizes(node):
    sizes = {}
    for path in node.stored_files():
        with contextlib.suppress(FileNotFoundError):
            sizes[path] = path.stat().st_size
    return sizes


@pytest.mark.parametrize("sync", [True, False])
@pytest.mark.parametrize("writer", WRITERS)
def test_a_crash_mid_write_keeps_commits_and_leaves_no_debris(make_node, writer, sync):
    node = make_node("--memory", "16M")
    job = node.create(partitions=3, maps=2, sync=sync, **WRITERS[writer])
    commit(job, "a", DATA)
    before = stored_sizes(node)
    with contextlib.suppress(OSError), open_map(job, "b") as file, open_map(job, ".c") as draft:
        file.write(DATA * 25)
        draft.write(DATA)
        node.kill()
    assert node.process is None
    node.start()
    assert (maps(job), names(job / "map")) == ({"a": as_map(DATA, 3)}, ["a"])
    eventually(lambda: stored_sizes(node) == before)
    assert (list(failures(job)), status(job)["drafts"]) == (["b"], [])
    commit(job, "b", DATA)
    assert partitions(job) == list(split(DATA * 2, 3).values())


@pytest.mark.parametrize("writer", WRITERS)
def test_crashes_among_busy_writers_lose_no_acknowledged_map(node, writer):
    job = node.create(partitions=3, **WRITERS[writer])
    numbers, acknowledged = itertools.count(), set()

    def write():
        with contextlib.suppress(OSError):
            for number in numbers:
                commit(job, str(number), records(300, number))
                acknowledged.add(str(number))

    for delay in (0, 0.003, 0.011):
        with ThreadPoolExecutor(4) as pool:
            enough = len(acknowledged) + 4
            for _ in range(4):
                pool.submit(write)
            try:
                eventually(lambda enough=enough: len(acknowledged) >= enough, timeout=60)
                time.sleep(delay)
            finally:
                node.kill()
        node.start()
        found = maps(job)
        assert found.keys() >= acknowledged
        assert found == {name: as_map(records(300, int(name)), 3) for name in found}
    for name in found:
        (job / "map" / name).unlink()
    eventually(lambda: not any(stored_sizes(node).values()))


def test_removals_survive_a_crash(node):
    job, gone = node.create(partitions=1), node.create("gone")
    for shuffle in (job, gone):
        commit(shuffle, "m", DATA)
    (job / "map/m").unlink()
    shufflefs("rm", gone)
    node.kill()
    node.start()
    assert (names(node.mount), maps(job), status(job)["generation"]) == ([".node", "job"], {}, 1)
    eventually(lambda: not node.stored_files())


def flip(path, where=0.5):
    content = bytearray(path.read_bytes())
    content[int((len(content) - 1) * where)] ^= 1
    path.write_bytes(content)


DAMAGE = {
    "flip-first": lambda path: flip(path, 0),
    "flip-middle": flip,
    "flip-last": lambda path: flip(path, 1),
    "cut-one": lambda path: os.truncate(path, path.stat().st_size - 1),
    "cut-all": lambda path: os.truncate(path, 0),
    "missing": os.unlink,
}


def damaged_shuffles(node, suffix, **settings):
    """Stops the node, and harms map `bad` of one shuffle in each way."""
    victims = {}
    for name in DAMAGE:
        job = node.create(name, partitions=3, maps=2, **settings)
        before = set(node.stored_files())
        commit(job, "bad", DATA)
        victims[name] = min(p for p in set(node.stored_files()) - before if p.suffix == suffix)
        commit(job, "good", b"a\n")
    node.stop()
    assert shufflefs("check", node.store).stdout == b"12 maps, 0 damaged\n"
    for name, harm in DAMAGE.items():
        harm(victims[name])
    return [node.mount / name for name in DAMAGE]


@pytest.mark.parametrize(
    ("suffix", "settings"),
    [
        (".data", {}),
        (".data", {"compress": "none"}),
        (".data", {"compress": "zstd"}),
        (".index", {}),
        (".meta", {}),
        ("", WRITERS["hash"]),
        ("", WRITERS["consolidated"]),
    ],
    ids=["lz4", "raw", "zstd", "index", "side-file", "hash", "consolidated"],
)
def test_damage_is_eio_and_a_lost_map_until_it_is_written_again(node, suffix, settings):
    jobs = damaged_shuffles(node, suffix, **settings)
    found = shufflefs("check", node.store, check=False)
    assert found.returncode == 1
    node.start()
    for job in jobs:
        assert f"shuffle '{job.name}', map 'bad'".encode() in found.stdout
        with fails_with(errno.EIO):
            partitions(job)
        eventually(lambda job=job: status(job)["lost"] == ["bad"])
        assert status(job)["state"] == "degraded"
        assert (job / "map/good").read_bytes() == b"a\n"
        with fails_with(errno.EIO):
            (job / "map/bad").read_bytes()
        with fails_with(errno.EEXIST):
            commit(job, "bad", b"different\n")
        (job / "map/bad").write_bytes(DATA)
        assert (status(job)["state"], status(job)["lost"]) == ("complete", [])
        assert partitions(job) == list(split(DATA + b"a\n", 3).values())
    node.stop()
    shufflefs("check", node.store)


@pytest.mark.parametrize("combine", ["none", "first"])
@pytest.mark.parametrize("damage", ["flip-middle", "cut-one"])
def test_damage_under_a_running_daemon_is_never_a_short_file(node, tmp_path, damage, combine):
    job = node.create(partitions=1, maps=1, combine=combine)
    commit(job, "m", DATA)
    DAMAGE[damage](node.stored_files()[0])
    for reader in (["cat"], ["wc", "-l"], ["cp", "-t", tmp_path]):
        done = run(*reader, job / "reduce/0", check=False)
        assert done.returncode == 1 and b"Input/output error" in done.stderr
    eventually(lambda: status(job)["lost"] == ["m"])
    shufflefs("map", job, "m", "--if-missing", "--", "cat", input=DATA)
    assert sorted(partitions(job)[0].splitlines()) == sorted(DATA.splitlines())


def refusal(node):
    done = shufflefs("mount", node.mount, "--store", node.store, check=False)
    shufflefs("unmount", node.mount, check=False)
    assert done.returncode == 1
    return done.stderr.decode()


@pytest.mark.parametrize("name", ["identity", "tracker.log"])
def test_damage_to_the_records_of_the_store_refuses_the_mount(node, name):
    job = node.create(partitions=1)
    for number in range(5):
        commit(job, str(number), b"a\n")
    node.stop()
    files = stored_sizes(node)
    flip(node.store / name)
    assert name in refusal(node)
    assert shufflefs("check", node.store, check=False).returncode == 1
    assert stored_sizes(node) == files
    flip(node.store / name)
    node.start()
    assert len(maps(job)) == 5


def test_a_store_of_a_newer_format_is_refused(node):
    node.stop()
    identity = node.store / "identity"
    body = identity.read_bytes()[:-8].replace(b"shufflefs store\x02", b"shufflefs store\x7f")
    identity.write_bytes(body + xxhash.xxh3_64_intdigest(body).to_bytes(8, "little"))
    assert "format 127, newer" in refusal(node)


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if run("mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk, check=False).returncode:
        pytest.skip("mounting a tmpfs needs root")
    yield disk
    run("umount", "--lazy", disk)


@pytest.mark.parametrize("writer", WRITERS)
def test_a_full_disk_is_enospc_and_publishes_nothing(small_disk, make_node, writer):
    node = make_node("--memory", "16M", store=small_disk / "store")
    job = node.create(partitions=3, maps=1, compress="none", **WRITERS[writer])
    with fails_with(errno.ENOSPC):
        commit(job, "m", DATA * 8)
    (job / "map/m.tmp").unlink(missing_ok=True)
    with fails_with(errno.ENOSPC):
        (job / "map/m").write_bytes(DATA * 80)
    assert "No space" in assert_discarded(node, job, "m")
    commit(job, "m", DATA)
    node.restart()
    assert partitions(job) == list(split(DATA, 3).values())


@pytest.mark.parametrize("remover", [["rm", "-r"], ["shufflefs", "rm"]], ids=" ".join)
def test_a_disk_that_others_have_filled_can_be_read_and_freed(small_disk, make_node, remover):
    node = make_node(store=small_disk / "store")
    job = node.create(partitions=1)
    commit(job, "m", DATA)
    with fails_with(errno.ENOSPC):
        (small_disk / "filler").write_bytes(bytes(5 << 20))
    # Each failure takes some of what is left of the log's last page.
    for number in range(100):
        with fails_with(errno.ENOSPC):
            commit(job, f"n{number}", b"a\n")
    assert maps(job) == {"m": DATA}
    node.restart()
    assert maps(job) == {"m": DATA}
    run(*remover, job)
    eventually(lambda: not node.stored_files())
    commit(node.create(partitions=1), "m", b"a\n")
