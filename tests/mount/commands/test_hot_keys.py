"""`shufflefs status JOB --hot-keys`."""

import json
import resource
import struct

import pytest
from kit.harness import BINARY, commit, run, shufflefs

KEYS = [b"hot" if i % 5 < 2 else b"k%d" % i for i in range(20000)]
ROWS = {
    "tsv": lambda i, key: b"%s\t%d\n" % (key, i),
    "csv": lambda i, key: (b'%d,"%s"\n' if i % 2 else b"%d,%s\n") % (i, key),
    "jsonl": lambda i, key: b'{"n":%d,"user":{"id":"%s"}}\n' % (i, key),
    "pairs": lambda i, key: struct.pack(">II", len(key), 1) + key + b"v",
}


def filled(node, **settings):
    job = node.create(**{"partitions": 8, "maps": 2, "format": "tsv", **settings})
    form = settings.get("format", "tsv")
    rows = [ROWS[form](i, key) for i, key in enumerate(KEYS)]
    for half in range(2):
        commit(job, f"m{half}", (b"n,Id\n" if form == "csv" else b"") + b"".join(rows[half::2]))
    return job


def hot_keys(job):
    report = json.loads(shufflefs("status", job, "--hot-keys", "--json").stdout)
    keys = [key for partition in report["partitions"] for key in partition["keys"]]
    return sorted(keys, key=lambda key: -key["records"])


def refusal(job):
    done = shufflefs("status", job, "--hot-keys", check=False)
    assert (done.returncode, done.stdout) == (1, b"")
    return done.stderr.decode()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"maps": 3},
        {"order": "random"},
        {"order": "key-desc", "order_by": "2:numeric"},
        {"partitions": 2, "partitioner": "range", "bound": "k"},
        {"combine": "sum:2", "map_side_combine": False},
        {"format": "pairs"},
        {"format": "jsonl", "key": "user.id"},
        {"format": "csv", "key": "id"},
        {"format": "csv", "key": "id", "order": "key", "partitions": 50000},
        {"format": "csv", "key": "id", "combine": "top:2", "map_side_combine": False},
        {"format": "csv", "key": 2, "output_header": False},
        {"format": "csv", "key": 2, "maps": 3},
    ],
    ids=str,
)
def test_a_key_with_two_fifths_of_the_rows_is_counted_exactly(node, settings):
    key = hot_keys(filled(node, **settings))[0]
    assert (key["key"], key["records"], key["share_of_records"]) == (["hot"], 8000, 0.4)


def test_the_text_has_the_key_and_its_share(node):
    lines = shufflefs("status", filled(node), "--hot-keys").stdout.decode().splitlines()
    words = lines[3].split()
    assert (words[0], words[1], words[-1]) == ("40.0%", "8000", "'hot'")
    assert lines[4].endswith("no key stands out")


@pytest.mark.parametrize("combine", ["count,avg:n", "first"])
def test_what_maps_have_combined_counts_once_for_each(node, combine):
    job = node.create(format="csv", key="id", combine=combine, partitions=1, maps=2)
    commit(job, "a", b"n,id\n1,x\n2,x\n3,y\n")
    commit(job, "b", b"n,id\n4,x\n")
    assert [(key["key"], key["records"]) for key in hot_keys(job)] == [(["x"], 2), (["y"], 1)]
    assert b"combined" in shufflefs("status", job, "--hot-keys").stdout


def test_keys_are_equal_where_the_shuffle_takes_them_to_be(node):
    job = node.create(format="jsonl", key="a,n:numeric", partitions=1, maps=1)
    commit(job, "m", b'{"a":null,"n":1}\n{"n":1.0,"a":null}\n{"a":"null","n":1}\n')
    counts = [(key["key"], key["records"]) for key in hot_keys(job)]
    assert counts == [([None, "1"], 2), (["null", "1"], 1)]


def test_many_short_records_are_found_beside_larger_partitions(node):
    job = node.create(partitions=16, maps=1)
    long_rows = b"".join(b"%d\t%s\n" % (i, b"v" * 2000) for i in range(600))
    commit(job, "m", b"s\n" * 400 + long_rows)
    assert hot_keys(job)[0]["key"] == ["s"]


def test_keys_print_as_text_and_long_ones_stay_apart(node):
    job = node.create(partitions=1, maps=1)
    stem = b"x" * 300000
    commit(job, "m", b"\x1b[2J\x00\xff\n" * 9 + (stem + b"a\n") * 2 + stem + b"b\n")
    assert [(key["key"], key["cut"], key["records"]) for key in hot_keys(job)] == [
        ([r"\x1b[2J\x00\xff"], False, 9),
        (["x" * 200], True, 2),
        (["x" * 200], True, 1),
    ]
    assert rb"'\x1b[2J\x00\xff'" in shufflefs("status", job, "--hot-keys").stdout


def test_memory_does_not_grow_with_distinct_keys(node):
    if b"san.so" in run("ldd", BINARY).stdout or b"san_init" in BINARY.read_bytes():
        pytest.skip("a sanitizer maps memory of its own")
    job = node.create(partitions=1, maps=1)
    commit(job, "m", b"".join(b"%040d\n" % i for i in range(600000)) + b"late\n" * 400000)

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (12 << 20, 12 << 20))

    assert b"40.0%" in shufflefs("status", job, "--hot-keys", preexec_fn=limit).stdout


def test_an_empty_shuffle_has_no_keys(node):
    assert hot_keys(node.create(format="csv", key="id")) == []


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"partitioner": "random"}, "partitioner=random"),
        ({"format": "framed"}, "format=framed has no keys"),
        ({"format": "files"}, "format=files has no keys"),
    ],
)
def test_shuffles_without_keys_are_refused(node, settings, cause):
    assert cause in refusal(node.create(**settings))


def test_a_named_key_waits_for_a_complete_shuffle(node):
    assert "until the shuffle is complete" in refusal(filled(node, format="csv", key="id", maps=3))


def test_a_mount_is_no_shuffle(node):
    assert "needs a shuffle" in refusal(node.mount)
