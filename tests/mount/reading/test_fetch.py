"""JOB/fetch, which gives any list of blocks as one stream."""

import errno
import json
import os
import random
import struct

import pytest
from kit.cluster import MIB, fails_with, requests
from kit.harness import commit, shell, shufflefs
from kit.shuffling import framed

PARTITIONS = 12


def blocks_of(seed):
    rng = random.Random(seed)
    return [rng.randbytes(rng.choice([0, 1, 300, 70_000, 400_000])) for _ in range(PARTITIONS)]


def write_maps(owners, names, **settings):
    """The shuffle stays open, as an engine's does."""
    owners[0].create(format="framed", partitions=PARTITIONS, sync=False, **settings)
    maps = {name: blocks_of(name) for name in names}
    for number, (name, blocks) in enumerate(maps.items()):
        commit(owners[number % len(owners)].mount / "job", name, framed(enumerate(blocks)))
    return maps


def asking(node, request):
    file = open(node.mount / "job/fetch", "r+b", buffering=0)  # noqa: SIM115
    file.write(request.encode())
    return file


def fetch(node, request):
    with asking(node, request) as file:
        return b"".join(iter(lambda: file.read(MIB), b""))


def answer(*parts):
    return struct.pack(f">{len(parts)}Q", *map(len, parts)) + b"".join(parts)


def cause(node, request, code):
    with asking(node, request) as file:
        fails_with(code, file.readall)
        fails_with(code, file.read, 1)
        file.write(b"why\n")
        return json.loads(file.read(MIB))


@pytest.mark.concurrent
@pytest.mark.parametrize("compress", ["none", "lz4"])
def test_random_lists_give_what_the_block_files_give(cluster, compress):
    nodes = [cluster.add() for _ in range(3)]
    maps = write_maps(nodes, ["2", "10", "a b", "line\nend", "why\n"], compress=compress)
    rng = random.Random(1)
    for _ in range(15):
        ranges = [
            (rng.choice(list(maps)), *sorted(rng.choices(range(PARTITIONS), k=2)))
            for _ in range(rng.randint(1, 8))
        ]
        request = "".join(f"{name}/{first}-{last}\n" for name, first, last in ranges)
        wanted = [b"".join(maps[name][first : last + 1]) for name, first, last in ranges]
        assert fetch(rng.choice(nodes), request) == answer(*wanted)


def test_answer_follows_the_request_and_is_read_at_any_offset(node):
    maps, request = write_maps([node], ["a", "b"]), "b/0-11\na/3\n"
    whole = answer(b"".join(maps["b"]), maps["a"][3])
    with asking(node, request[:4]) as file:
        file.write(request[4:].encode())
        for offset in (len(whole) - 5, 3, 100_000, len(whole)):
            assert os.pread(file.fileno(), 999, len(request) + offset) == whole[offset:][:999]
        fails_with(errno.EINVAL, os.pread, file.fileno(), 1, 0)
        fails_with(errno.EINVAL, file.write, b"a/1\n")
    script = f"exec 3<>{node.mount}/job/fetch; printf '{request}' >&3; cat <&3"
    assert shell(script).stdout == whole
    assert "fetch" not in os.listdir(node.mount / "job")


def test_maps_are_listed_once_and_again_only_for_one_that_is_new(cluster):
    tracker, reader = cluster.add(), cluster.add()
    maps = write_maps([tracker], "abc")
    os.stat(reader.mount / "job")
    before = requests(tracker)
    for partition in range(PARTITIONS):
        request = "".join(f"{name}/{partition}\n" for name in maps)
        assert fetch(reader, request) == answer(*(maps[name][partition] for name in maps))
    assert requests(tracker) - before == 1
    (tracker.mount / "job/map/closed").write_bytes(framed([(0, b"late")]))
    assert fetch(reader, "closed/0\n") == answer(b"late")


def test_map_that_is_removed_and_written_again_gives_its_new_bytes(cluster):
    writer, reader = cluster.add(), cluster.add()
    maps = write_maps([writer], "a")
    assert fetch(reader, "a/0-11\n") == answer(b"".join(maps["a"]))
    (writer.mount / "job/map/a").unlink()
    assert cause(reader, "a/0\n", errno.ENOENT) == {"map": "a", "message": "there is no map 'a'"}
    commit(writer.mount / "job", "a", framed([(5, b"new")]))
    assert fetch(reader, "a/0-11\n") == answer(b"new")


@pytest.mark.parametrize("bad", ["a/0", "a\n", "/0\n", "a/12\n", "a/3-2\n", "a/01\n", "a/0\r\n"])
def test_bad_line_is_named_and_blames_no_map(node, bad):
    write_maps([node], "a")
    found = cause(node, f"a/0\n{bad}", errno.EINVAL)
    assert found["map"] is None
    assert found["message"].startswith("line 2 of the request")


def test_list_that_cannot_fit_names_the_limit(make_node):
    node = make_node("--memory", "16M")
    commit(node.create(format="framed", partitions=1 << 20), "a", framed([(9, b"x")]))
    assert "--memory" in cause(node, "a/0-1048575\n" * 100, errno.ENOMEM)["message"]
    assert fetch(node, "a/0-99999\n") == answer(b"x")


@pytest.mark.parametrize("reader", [0, 1], ids=["local", "remote"])
def test_damaged_map_is_the_one_named(cluster, reader):
    nodes = [cluster.add("--timeout", "3") for _ in range(2)]
    write_maps(nodes[:1], "a")
    older = set(nodes[0].stored_files())
    commit(nodes[0].mount / "job", "b", framed([(0, random.Random(1).randbytes(3 * MIB))]))
    (data,) = (path for path in set(nodes[0].stored_files()) - older if path.suffix == ".data")
    with data.open("r+b") as file:
        file.seek(-1000, os.SEEK_END)
        file.write(bytes(16))
    assert cause(nodes[reader], "a/0-11\nb/0\na/0-11\n", errno.EIO)["map"] == "b"


def test_dead_peer_is_blamed_by_its_map_and_an_absent_tracker_is_not(cluster):
    tracker, reader, peer = (cluster.add("--timeout", "1") for _ in range(3))
    write_maps([reader, peer], ["own", "theirs"])
    peer.kill()
    assert cause(reader, "own/0-11\ntheirs/0-11\n", errno.EIO)["map"] == "theirs"
    with asking(reader, "own/0-11\nunheard of/0\n") as file:
        tracker.stop()
        fails_with(errno.EIO, file.read, 1)
        file.write(b"why\n")
        found = json.loads(file.read(MIB))
    assert found["map"] is None
    assert "the tracker" in found["message"]


def test_shuffle_that_is_removed_after_the_open_blames_a_map(node):
    write_maps([node], "ab")
    with asking(node, "b/0\na/0\n") as file:
        shufflefs("rm", node.mount / "job")
        fails_with(errno.ENOENT, file.read, 1)
        file.write(b"why\n")
        assert json.loads(file.read(MIB))["map"] == "b"
