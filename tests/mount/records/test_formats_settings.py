"""The settings themselves: defaults, spellings and refusals."""

import errno
import random
import re

import pytest
from kit.harness import ROOT, partitions, shufflefs, status
from kit.shuffling import config, failure, filled, new_job, refusal

DEFAULTS = {
    "partitions": "200",
    "format": "tsv",
    "commit": "close",
    "delimiter": "\\t",
    "header": "false",
    "output_header": "false",
    "list_empty": "false",
    "key": "1",
    "partitioner": "hash",
    "combine": "none",
    "map_side_combine": "true",
    "order": "none",
    "writer": "sort",
    "bypass_threshold": "200",
    "consolidate": "false",
    "compress": "lz4",
    "spill": "true",
    "spill_compress": "true",
    "merge_fan_in": "64",
    "max_record": "16M",
    "sync": "true",
}
SPARK_NAMES = {
    "spark.shuffle.manager": ("hash", "writer", "hash"),
    "spark.shuffle.sort.bypassMergeThreshold": ("7", "bypass_threshold", "7"),
    "spark.shuffle.consolidateFiles": ("true", "consolidate", "true"),
    "spark.shuffle.compress": ("false", "compress", "none"),
    "spark.shuffle.spill": ("false", "spill", "false"),
    "spark.shuffle.spill.compress": ("false", "spill_compress", "false"),
}


def test_defaults_follow_the_format_and_the_work(node):
    assert config(node.create("plain")) == DEFAULTS
    csv = {"format": "csv", "delimiter": ",", "escape": "none"}
    headers = {"header": "true", "output_header": "true"}
    assert config(node.create("csv", format="csv")) == DEFAULTS | csv | headers
    assert config(node.create("counted", combine="count"))["order"] == "key"
    assert config(node.create("ordered", order_by=2))["order"] == "key"


def test_sparks_names_work_as_flags_and_in_config(node):
    given = {name: value for name, (value, _, _) in SPARK_NAMES.items()}
    expected = DEFAULTS | {key: value for _, key, value in SPARK_NAMES.values()}
    assert config(node.create("flags", **given)) == expected
    job = node.create("lines")
    (job / "config").write_text("".join(f"{name}={value}\n" for name, value in given.items()))
    assert config(job) == expected


def test_other_spellings_give_the_same_shuffle(node):
    job = node.create(map_side_combine=False, compress="lz4", writer="sort")
    flags = "--map-side-combine", "false", "--compress", "true", "--writer", "tungsten-sort"
    shufflefs("create", job, *flags)


def test_a_config_copied_to_another_shuffle_means_the_same(node):
    settings = {"format": "csv", "delimiter": " ", "escape": "\\", "partitioner": "range"}
    job, copy = node.create(partitions=3, bound=["", " \\x5c"], **settings), node.create("copy")
    (copy / "config").write_bytes((job / "config").read_bytes())
    assert (copy / "config").read_bytes() == (job / "config").read_bytes()


def test_a_bad_line_changes_nothing(node):
    job = node.create()
    with pytest.raises(OSError) as raised:
        (job / "config").write_text("partitions=3\norder=sideways\n")
    assert raised.value.errno == errno.EINVAL
    assert config(job) == DEFAULTS


def test_bad_values_and_conflicts_are_refused_by_name(node):
    cases = {
        "--partitions 0": "partitions",
        "--partitions 1048577": "partitions",
        "--maps 1000001": "maps",
        "--merge-fan-in 1": "merge_fan_in",
        "--merge-fan-in 101": "merge_fan_in",
        "--max-record 2G": "max_record",
        "--format xml": "format",
        "--colour red": "colour",
        "--header maybe": "header",
        "--delimiter ab": "delimiter",
        "--escape \\": "format=csv",
        "--format jsonl --header true": "header",
        "--output-header true": "header=true",
        "--key city": "header=true",
        "--key 1,": "key",
        "--format pairs --key 3": "pairs",
        "--format pairs --combine count,sum:2": "pairs",
        "--format framed --order key": "framed",
        "--combine average:2": "combine",
        "--combine sum": "sum:F",
        "--combine first,count": "combine",
        "--combine count --delimiter .": "delimiter",
        "--order-by 2:backwards": "order_by",
        "--order-by 2 --order none": "order_by",
        "--partitioner field": "field:F",
        "--partitioner range --partitions 3 --bound m": "2 bound",
        "--partitioner range --partitions 3 --bound m --bound c": "bound 2",
        "--partitioner range --partitions 2 --order numeric --bound m": "not a number",
        "--bound m": "partitioner=range",
        "--consolidate true": "writer=hash",
        "--writer bucket": "writer",
        "--compress snappy": "compress",
    }
    for flags, words in cases.items():
        assert words in refusal(node, *flags.split()), flags


@pytest.mark.parametrize(
    ("codec", "start"), [("lz4", b"LZ4Block"), ("zstd", b"\x28\xb5\x2f\xfd"), ("none", b"key\t")]
)
def test_compress_chooses_how_blocks_are_stored(node, codec, start):
    data = b"key\tvalue\n" * 20000
    job = filled(node, data, compress=codec)
    (stored,) = [path.read_bytes() for path in node.stored_files() if path.suffix == ".data"]
    assert stored.startswith(start)
    assert stored == data if codec == "none" else len(stored) < len(data) / 10
    assert partitions(job) == [data]


def test_spill_false_fails_a_map_at_the_budget(make_node):
    node, rng = make_node("--memory", "1M"), random.Random(1)
    data = b"".join(rng.randbytes(200).hex().encode() + b"\n" for _ in range(20000))
    job = new_job(node, spill=False, combine="count")
    assert "spill=true" in failure(job, data, errno.ENOMEM)
    assert status(filled(node, data, combine="count"))["spills"] > 0


def test_the_manual_describes_every_setting():
    flags = re.findall(r"--([a-z-]+) VALUE", shufflefs("create", "--help").stdout.decode())
    manual = (ROOT / "docs/settings.md").read_text()
    names = [flag.replace("-", "_") for flag in flags] + list(SPARK_NAMES)
    assert flags and not [name for name in names if f"`{name}`" not in manual]
