"""The example plug-in and the example program of tools/examples."""

import errno
import random
from collections import Counter

import pytest
from kit.harness import BUILD, ROOT, commit, partitions, run, shufflefs, status
from kit.record_model import Shuffle, hash_partition
from kit.shuffling import by_partition, failure, filled, new_job, reduced, refusal

PLUGIN = BUILD / "example_plugin.so"
PROGRAM = BUILD / "example_program"
EXTENSIONS = {
    "partitioner": "initial",
    "combine": "longest",
    "compress": "rle",
    "writer": "buckets",
}


@pytest.fixture
def extended(make_node):
    return make_node("--memory", "2M", "--plugin", PLUGIN)


def test_a_partitioner_gets_unquoted_keys(extended):
    settings = {"format": "csv", "header": False, "partitioner": "initial", "partitions": 100}
    job = filled(extended, b'ant\n"ape"\nbee\n,x\n', **settings)
    assert by_partition(job) == {0: b",x\n", 97: b'ant\n"ape"\n', 98: b"bee\n"}


def test_a_partitioner_named_random_is_not_taken_for_the_built_in_one(make_node, tmp_path):
    source = (ROOT / "tools/examples/plugin.c").read_bytes().replace(b'"initial"', b'"random"')
    plugin = tmp_path / "random.so"
    run(
        "gcc",
        "-shared",
        "-fPIC",
        "-I",
        ROOT / "core/include",
        "-o",
        plugin,
        "-xc",
        "-",
        input=source,
    )
    node = make_node("--plugin", plugin)
    job = filled(node, b"ant\nbee\nape\n", partitioner="random", partitions=100, combine="count")
    assert by_partition(job) == {97: b"ant\t1\nape\t1\n", 98: b"bee\t1\n"}
    assert "a plug-in has that name" in refusal(node, "--partitioner=random", "--seed=7")


@pytest.mark.parametrize("on_map_side", [True, False])
def test_a_combiner_folds_records_in_order_through_spills(extended, on_map_side):
    rng, maps, longest = random.Random(1), [], {}
    for _ in range(2):
        records = [
            b"%04d\t%d\t%s\n"
            % (rng.randrange(9000), rng.randrange(10), b"x" * rng.randint(500, 502))
            for _ in range(9000)
        ]
        maps.append(b"".join(records))
        for record in records:
            longest[record[:4]] = max(longest.get(record[:4], b""), record, key=len)
    job = filled(extended, *maps, combine="longest", map_side_combine=on_map_side, merge_fan_in=2)
    assert partitions(job)[0].splitlines(keepends=True) == sorted(longest.values())
    assert status(job)["spills"] > 0


def test_a_codec_encodes_what_is_stored(extended):
    assert reduced(extended, b"aaab\n", compress="rle") == b"aaab\n"
    (stored,) = [path for path in extended.stored_files() if path.suffix == ".data"]
    assert b"\3a\1b\1\n" in stored.read_bytes()
    worst, best = b"ab" * 100000 + b"\n", b"c" * 200000 + b"\n"
    assert reduced(extended, worst, best, compress="rle") == worst + best


@pytest.mark.parametrize("mode", ["plain", "ordered", "aggregated"])
def test_a_writer_and_a_codec_give_the_same_partitions_as_the_built_in_ones(extended, mode):
    rng = random.Random(mode)
    shuffle = Shuffle(rng, "csv", mode, records=500)
    settings = {"writer": "buckets", "compress": "rle", "map_side_combine": False}
    job = new_job(extended, **settings, **shuffle.settings())
    for name, records in shuffle.maps.items():
        commit(job, name, shuffle.layout.file(rng, records))
    assert by_partition(job) == shuffle.expected()


def test_a_failed_attempt_through_a_writer_publishes_nothing(extended):
    job = new_job(extended, writer="buckets", key=2)
    assert "line 1001" in failure(job, b"a\tb\n" * 1000 + b"c\n")


def test_a_writer_cannot_combine(extended):
    flags = "--writer", "buckets", "--combine", "count"
    assert "map_side_combine=false" in refusal(extended, *flags)


def test_settings_name_only_what_the_mount_has_loaded(node):
    for setting, name in EXTENSIONS.items():
        assert "--plugin" in refusal(node, f"--{setting}", name)
        assert setting in refusal(node, f"--{setting}", PLUGIN)


def test_a_store_outlasts_a_mount_without_its_plugin(extended):
    job = filled(extended, b"a\t1\na\t22\n", map_side_combine=False, **EXTENSIONS)
    plain = filled(extended, b"b\n")
    flags, extended.flags = extended.flags, []
    extended.restart()
    assert partitions(plain) == [b"b\n"]
    with pytest.raises(OSError) as raised:
        (job / "reduce/0").read_bytes()
    assert raised.value.errno != errno.ENOENT
    extended.flags = flags
    extended.restart()
    assert partitions(job) == [b"a\t22\n"]


def test_peers_decode_each_others_blocks(make_cluster):
    first, second = make_cluster(2, "--plugin", PLUGIN)
    job = filled(first, b"a\t1\na\t22\n", map_side_combine=False, **EXTENSIONS)
    assert partitions(second.mount / job.name) == [b"a\t22\n"]


@pytest.mark.parametrize(
    ("file", "words"),
    [
        (BUILD / "absent.so", "No such file"),
        (__file__, "cannot load"),
        (BUILD / "libshufflefs.so", "exports no shufflefs_plugin"),
    ],
    ids=["absent", "not a library", "not a plug-in"],
)
def test_a_mount_refuses_what_is_no_plugin(make_node, file, words):
    node = make_node(start=False)
    done = shufflefs("mount", node.mount, "--store", node.store, "--plugin", file, check=False)
    assert done.returncode == 1 and words in done.stderr.decode()


def counted(words, partition):
    counts = Counter(word for word in words if hash_partition([word], 2) == partition)
    return b"".join(b"%s\t%d\n" % item for item in sorted(counts.items()))


def test_the_program_shuffles_without_a_mount_and_cleans_up(tmp_path):
    rng = random.Random(1)
    maps = {name: [b"word%d" % rng.randrange(30000) for _ in range(20000)] for name in "ab"}
    for name, words in maps.items():
        (tmp_path / name).write_bytes(b"\n".join(words))
    expected = b"# block 0\n" + counted(maps["a"], 0)
    for partition in range(2):
        expected += b"# partition %d\n" % partition + counted(maps["a"] + maps["b"], partition)
    for _ in range(2):
        printed = run(PROGRAM, "store", "a", "b", cwd=tmp_path).stdout
        assert printed.splitlines() == expected.splitlines()
    assert not list((tmp_path / "store").rglob("*.data"))


def test_the_program_reports_the_librarys_errors(tmp_path):
    (tmp_path / "wide").write_bytes("a\n".encode("utf-16"))
    for file, words in {"wide": b"line 1: the input is UTF-16", "absent": b"No such file"}.items():
        done = run(PROGRAM, "store", file, cwd=tmp_path, check=False)
        assert (done.returncode, done.stdout) == (1, b"") and words in done.stderr


def test_the_library_and_a_mount_take_turns_on_a_store(node, tmp_path):
    job = filled(node, b"kept\n")
    (tmp_path / "a").write_bytes(b"a\n")
    assert run(PROGRAM, node.store, tmp_path / "a", check=False).returncode == 1
    node.stop()
    assert b"a\t1\n" in run(PROGRAM, node.store, tmp_path / "a").stdout
    node.start()
    assert partitions(job) == [b"kept\n"]
