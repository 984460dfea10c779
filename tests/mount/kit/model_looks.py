"""Each way of looking at a shuffle, compared with the model. None changes anything."""

import json
import os
from errno import EIO, ENODATA, ENOENT

from kit.model_user import read_file


def read_status(user, job):
    status = json.loads(user.do(read_file, job / "status")[1])
    status["failed"] = sorted(entry["map"] for entry in status["failed"])
    for names in ("lost", "drafts", "writing"):
        status[names].sort()
    return status


def require_bytes(found, expected, what):
    if found != expected:
        at = len(os.path.commonprefix([found, expected]))
        raise AssertionError(
            f"{what}: {len(found)} bytes for {len(expected)}; from byte {at}, "
            f"{found[at : at + 60]} for {expected[at : at + 60]}"
        )


def require_file(user, path, expected, may_fail):
    if found := user.expect([0, EIO] if may_fail else [0], read_file, path):
        require_bytes(found[1], expected, path)
        assert found[0] == len(expected), f"{path}: st_size is {found[0]}"


def require_listing(user, path, expected):
    found = sorted(user.do(os.listdir, path))
    assert found == sorted(expected), f"{path} lists {found}, not {sorted(expected)}"


def status(user, job, shuffle, node, random):
    found, expected = read_status(user, job), shuffle.status(node)
    if shuffle.stores_raw and found["partitions_exact"]:
        expected["partitions"] = shuffle.totals()
    found = {key: found[key] for key in expected}
    assert found == expected, f"status is {found}, not {expected}"


def reduce_listing(user, job, shuffle, node, random):
    if shuffle.complete and shuffle.lost:
        assert set(user.do(os.listdir, job / "reduce")) >= set(shuffle.listing())
    else:
        require_listing(user, job / "reduce", shuffle.listing())


def blocks_listing(user, job, shuffle, node, random):
    require_listing(user, job / "blocks", shuffle.maps)


def map_listing(user, job, shuffle, node, random):
    unfinished = [a.name for a in [*shuffle.writing, *shuffle.drafts.values()] if a.node == node]
    expected, found = {*shuffle.maps, *unfinished}, set(user.do(os.listdir, job / "map"))
    surplus = {name for name in found - expected if (node, name) not in shuffle.aborted}
    assert found >= expected and not surplus, f"map/ lists {found}, not {expected}"


def partition(user, job, shuffle, node, random):
    number = random.randrange(shuffle.count)
    path = job / "reduce" / random.choice([str(number), f"part-{number:05}.tsv"])
    if shuffle.complete:
        require_file(user, path, shuffle.partition(number), shuffle.lost)
    else:
        user.expect([ENODATA], read_file, path)


def block(user, job, shuffle, node, random):
    name, number = random.choice([*shuffle.maps, "absent"]), random.randrange(shuffle.count)
    path = job / "blocks" / name / str(number)
    if name not in shuffle.maps:
        user.expect([ENOENT], read_file, path)
    elif shuffle.stores_raw:
        require_file(user, path, b"".join(shuffle.maps[name].blocks[number]), name in shuffle.lost)


def whole_map(user, job, shuffle, node, random):
    if shuffle.stores_raw and (names := sorted(shuffle.maps.keys() - shuffle.lost)):
        name = random.choice(names)
        expected = b"".join(b"".join(block) for block in shuffle.maps[name].blocks)
        require_file(user, job / "map" / name, expected, False)


# These must take in a map whose last close has returned.
SETTLING = [status, reduce_listing, blocks_listing, partition]
ALL = [*SETTLING, status, partition, partition, block, whole_map, map_listing]
