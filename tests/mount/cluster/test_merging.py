"""Small maps are merged on their owner, and nobody can tell but by the store's files."""

import errno
import threading

import pytest
from kit.cluster import metrics, partition_of, records
from kit.expectations import fails_with
from kit.harness import commit, eventually, partitions, run, shufflefs, status

PARTITIONS = 5


def suffixes(node):
    return sorted(path.suffix for path in node.stored_files())


def write_maps(job, count):
    """They commit in another order than their names'. Returns their records in name order."""
    maps = {f"m{number}": records(number, 4000) for number in range(count)}
    for name in sorted(maps, reverse=True):
        commit(job, name, maps[name])
    return maps


def expected(maps):
    return [partition_of(maps.values(), number, PARTITIONS) for number in range(PARTITIONS)]


@pytest.mark.parametrize("compress", ["lz4", "zstd", "none"])
def test_a_merged_file_replaces_its_maps_and_reads_the_same(cluster, compress):
    owner, peer = cluster.add("--merge-maps", 12), cluster.add()
    job = owner.create(partitions=PARTITIONS, maps=24, compress=compress, sync=False)
    maps = write_maps(job, 24)
    eventually(lambda: set(suffixes(owner)) == {".merged"})
    block = partition_of([maps["m7"]], 3, PARTITIONS)
    assert run("curl", "-fsS", f"http://{owner.address}/v1/block/job/m7/3").stdout == block
    for node in (peer, owner.restart()):
        assert partitions(node.mount / "job") == expected(maps)
        assert (node.mount / "job/blocks/m7/3").read_bytes() == block
        assert (node.mount / "job/map/m7").read_bytes() == b"".join(expected({"": maps["m7"]}))
    shufflefs("rm", peer.mount / "job")
    eventually(lambda: not owner.stored_files())


@pytest.mark.parametrize(
    ("flag", "settings", "size"),
    [(0, {}, 1000), (2, {"writer": "hash"}, 1000), (2, {"compress": "none"}, 100_000)],
    ids=["turned-off", "hash-writer", "large-blocks"],
)
def test_other_maps_keep_their_own_files(make_node, flag, settings, size):
    node = make_node("--merge-maps", flag)
    job = node.create(partitions=1, **settings)
    for number in range(3):
        commit(job, str(number), records(number, size))
    files = node.stored_files()
    if flag:
        write_maps(node.create("small", partitions=1), 2)
        eventually(lambda: ".merged" in suffixes(node))
    node.stop()
    assert [path for path in node.stored_files() if path.parent == files[0].parent] == files


def test_one_merged_map_can_be_removed_and_its_space_comes_back(cluster):
    peer, owner = cluster.add(), cluster.add("--merge-maps", 2)
    job = owner.create(partitions=PARTITIONS)
    maps = write_maps(job, 2)
    eventually(lambda: suffixes(owner) == [".merged"])
    before = owner.stored_files()[0].stat().st_size
    (peer.mount / "job/map/m0").unlink()
    del maps["m0"]
    owner.kill()
    owner.start()
    with fails_with(errno.ENOENT):
        (job / "blocks/m0/0").read_bytes()
    (after,) = eventually(lambda: list(owner.store.rglob("*_2.merged")))
    assert after.stat().st_size < before * 0.6
    eventually(lambda: owner.stored_files() == [after])
    shufflefs("seal", job)
    assert partitions(peer.mount / "job") == expected(maps)


@pytest.mark.parametrize(
    ("place", "lost"), [(-1, ["m3"]), (30, ["m0", "m1", "m2", "m3"])], ids=["frame", "head"]
)
def test_damage_to_a_merged_file_names_the_maps_to_write_again(make_node, place, lost):
    node = make_node("--merge-maps", 4)
    job = node.create(partitions=PARTITIONS, maps=4)
    maps = write_maps(job, 4)
    eventually(lambda: suffixes(node) == [".merged"])
    node.stop()
    assert shufflefs("check", node.store).stdout == b"4 maps, 0 damaged\n"
    (merged,) = node.stored_files()
    content = bytearray(merged.read_bytes())
    content[place] ^= 1
    merged.write_bytes(content)
    found = shufflefs("check", node.store, check=False).stdout.decode()
    assert [name for name in maps if f"map '{name}'" in found] == lost
    node.start()
    with fails_with(errno.EIO):
        partitions(job)
    eventually(lambda: status(job)["lost"] == lost)
    for name in lost:
        commit(job, name, maps[name])
    assert partitions(job) == expected(maps)
    node.stop()
    shufflefs("check", node.store)


@pytest.mark.concurrent
def test_readers_on_every_node_never_notice_a_merge(cluster):
    owner, peer = cluster.add("--merge-maps", 2), cluster.add()
    job = owner.create(partitions=PARTITIONS, sync=False)
    maps, written = {}, threading.Event()

    def read_the_latest(node):
        reads = 0
        while not written.is_set():
            for name, data in list(maps.items())[-2:]:
                number, reads = reads % PARTITIONS, reads + 1
                block = (node.mount / "job/blocks" / name / str(number)).read_bytes()
                assert block == partition_of([data], number, PARTITIONS)
        return reads

    readers = [cluster.in_background(read_the_latest, node) for node in (owner, peer)]
    try:
        for number in range(60):
            commit(job, f"m{number}", data := records(number, 4000))
            maps[f"m{number}"] = data
    finally:
        written.set()
    assert all(reader.result(timeout=60) > 0 for reader in readers)
    assert ".merged" in suffixes(owner)
    assert (status(job)["lost"], metrics(peer)["fetch_retries_total"]) == ([], 0)
