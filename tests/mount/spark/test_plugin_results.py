"""Spark gives the same results through the mount as without it, on each of its releases."""

import hashlib
import itertools
import os
import random
import struct
import subprocess

import pytest
from kit.cluster import metrics
from kit.engines import run_with_engines
from kit.harness import commit
from kit.shuffling import framed
from kit.spark_driver import (
    JVM_OPTIONS,
    OLDER_RELEASES,
    PLUGIN,
    SETTINGS,
    Driver,
    find_pyspark,
    needs_newest,
    plugin_marks,
    plugin_settings,
    shuffles,
)

pytestmark = plugin_marks("results")

NUMBERS = "range(0, 30000, 1, 6)"
SKEWED = f"SELECT if(id % 5 = 0, id % 500, 7) AS k, md5(string(id)) AS v FROM {NUMBERS}"
QUERIES = {
    "aggregation": f"SELECT id % 1000, count(*), sum(id) FROM {NUMBERS} GROUP BY 1",
    "sort": f"SELECT md5(string(id)) AS k, id FROM {NUMBERS} WHERE id % 4 = 0 ORDER BY k",
    "skewed join": f"SELECT * FROM ({SKEWED}) JOIN range(0, 500, 1, 2) ON k = id",
    "wide": f"SELECT /*+ REBALANCE(250, k) */ md5(string(id)) AS k FROM {NUMBERS}",
    "no rows": f"SELECT id % 3, count(*) FROM {NUMBERS} WHERE hash(id) = 1 GROUP BY 1",
    "no columns": f"SELECT count(*) FROM (SELECT /*+ REPARTITION(3) */ * FROM {NUMBERS})",
    # Longer than a chunk, a frame, and a read.
    "long rows": "SELECT md5(v), length(v) FROM (SELECT /*+ REPARTITION(2) */ concat_ws('',"
    " transform(sequence(0, id * id * 2500), n -> md5(string(n)))) AS v FROM range(0, 6, 1, 2))",
}
RDD_JOBS = ["reduceByKey", "groupByKey", "sortByKey"]
KRYO = {"spark.serializer": "org.apache.spark.serializer.KryoSerializer"}
CHECKSUMS = {"spark.sql.shuffle.orderIndependentChecksum.enabled": "true"}
ENCRYPTED = {
    "spark.io.encryption.enabled": "true",
    "spark.shuffle.spill.numElementsForceSpillThreshold": "500",
}
ENCODINGS = {
    "kryo": KRYO,
    "zstd": KRYO | {"spark.io.compression.codec": "zstd"},
    "snappy": KRYO | {"spark.io.compression.codec": "snappy"},
    "lzf": KRYO | {"spark.io.compression.codec": "lzf"},
    "plain": KRYO | {"spark.shuffle.compress": "false"},
    "large lz4 blocks": KRYO | {"spark.io.compression.lz4.blockSize": "3m"},
    "encrypted, bypassing": ENCRYPTED,
    "encrypted, sorting": ENCRYPTED
    | {"spark.io.compression.codec": "zstd", "spark.shuffle.sort.bypassMergeThreshold": "1"},
}


@pytest.fixture(scope="module")
def stock(driver):
    """What Spark's own shuffle gives."""
    driver.start("local[2]")
    results = {name: driver.ask("sql", query) for name, query in QUERIES.items()}
    return results | {name: driver.ask("rdd", name) for name in RDD_JOBS}


def check_query(spark, stock, name):
    result = spark.ask("sql", QUERIES[name])
    assert result["rows"] == stock[name]["rows"]
    assert all(task["succeeded"] for task in spark.tasks)
    if name == "sort":
        assert result["in_order"] == stock[name]["in_order"]
    if name in ("sort", "wide"):
        assert "AQEShuffleRead coalesced" in result["plan"]
    if name == "skewed join":
        assert "skew=true" in result["plan"]
    return result


def check_rdd_job(spark, stock, name):
    assert spark.ask("rdd", name) == stock[name]
    assert all(task["succeeded"] for task in spark.tasks)


@pytest.mark.parametrize("name", QUERIES)
def test_query_gives_what_stock_spark_gives(stock, spark, name):
    # Adaptive execution plans by these.
    assert check_query(spark, stock, name)["statistics"] == stock[name]["statistics"]
    assert stock[name]["statistics"] or name == "no rows"


@pytest.mark.parametrize("name", RDD_JOBS)
def test_rdd_job_gives_what_stock_spark_gives(stock, spark, name):
    check_rdd_job(spark, stock, name)


def test_blocks_cross_between_the_mounts_and_metrics_count_them(spark, nodes):
    def fetched():
        return [node.info()["fetched_bytes"] for node in nodes]

    before = fetched()
    expected = spark.map_stage(partitions=4, records=40)
    written = spark.total("bytes_written")
    assert spark.total("records_written") == 6 * 40
    assert fetched() == before
    assert spark.reduce_stage() == expected
    crossed = [after - earlier for after, earlier in zip(fetched(), before, strict=True)]
    assert min(crossed) > 0
    assert sum(crossed) >= spark.total("remote_bytes") > 0
    assert spark.total("local_bytes") + spark.total("remote_bytes") == written
    assert (spark.total("records_read"), spark.total("blocks_read")) == (6 * 40, 6 * 4)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_encoding_gives_the_same_results(stock, driver, nodes, encoding):
    driver.start("local[2]", plugin_settings(nodes[0]) | ENCODINGS[encoding])
    assert driver.ask("sql", QUERIES["sort"])["in_order"] == stock["sort"]["in_order"]
    assert driver.ask("sql", QUERIES["long rows"])["rows"] == stock["long rows"]["rows"]
    for name in RDD_JOBS:
        check_rdd_job(driver, stock, name)


@needs_newest
def test_row_checksums_are_those_of_stock_spark(driver, nodes):
    def checksums(settings):
        driver.start("local[2]", settings | CHECKSUMS)
        driver.ask("sql", QUERIES["wide"])
        return driver.ask("row-checksums")

    sparks = checksums({})
    assert checksums(plugin_settings(nodes[0])) == sparks
    assert len(sparks) == 6 and all(sparks)


def test_sparks_codec_decodes_the_blocks_that_the_plugin_writes(driver, nodes, tmp_path):
    """It checks their checksums, which our reader leaves to the daemon."""
    driver.start("local[2]", plugin_settings(nodes[0]))
    older = set(shuffles(nodes[0]))
    driver.ask("sql", "SELECT /*+ REPARTITION(1) */ id FROM range(0, 20000, 1, 1)")
    (name,) = set(shuffles(nodes[0])) - older
    (block,) = (nodes[0].mount / name / "blocks").glob("*/0")
    rows = b"".join(struct.pack(">I", 16) + struct.pack("<QQ", 0, n) for n in range(20000))
    assert driver.ask("decode", "lz4", block) == hashlib.sha256(rows).hexdigest()


@pytest.mark.parametrize("codec", ["lz4", "zstd"])
def test_sparks_codec_decodes_the_blocks_that_the_daemon_stores(driver, node, tmp_path, codec):
    noise = random.Random(1).randbytes
    blocks = [b"hello", b"words " * 100_000, noise(300_000), b"", noise(50_000) + bytes(90_000)]
    job = node.create(format="framed", partitions=len(blocks), maps=1, compress=codec)
    commit(job, "only", framed(enumerate(blocks)))
    stored = {path.suffix: path.read_bytes() for path in node.stored_files()}
    offsets = struct.unpack(f">{len(blocks) + 1}q", stored[".index"])
    assert offsets[-1] < sum(map(len, blocks)) / 2
    for block, (start, end) in zip(blocks, itertools.pairwise(offsets), strict=True):
        (tmp_path / "block").write_bytes(stored[".data"][start:end])
        assert driver.ask("decode", codec, tmp_path / "block") == hashlib.sha256(block).hexdigest()


def test_jar_calls_nothing_that_spark_lacks(driver):
    links = driver.ask("links", PLUGIN)
    assert links["missing"] == []
    assert links["checked"] > 200


@needs_newest
@pytest.mark.parametrize("release", OLDER_RELEASES)
def test_same_jar_runs_on_an_older_release(stock, nodes, tmp_path, release):
    if not find_pyspark(release):
        pytest.skip(f"SHUFFLEFS_ENGINES has no spark-{release}")
    driver = Driver(tmp_path, release)
    try:
        test_jar_calls_nothing_that_spark_lacks(driver)
        driver.start("local-cluster[1,2,1024]", plugin_settings(*nodes))
        before = metrics(nodes[0])["commits_total"]
        for name in ("sort", "skewed join"):
            check_query(driver, stock, name)
        for name in RDD_JOBS:
            check_rdd_job(driver, stock, name)
        assert metrics(nodes[0])["commits_total"] - before >= 5 * 6
        expected = driver.map_stage(partitions=2, records=5)
        driver.ask("clean")
        assert driver.reduce_stage() == expected
        driver.stop()
    finally:
        driver.kill()


@needs_newest
@pytest.mark.xdist_group("examples")  # they start JVMs of their own
@pytest.mark.parametrize("module", ["pyspark.core.rdd", "pyspark.sql.group"])
def test_pysparks_own_examples_pass(nodes, tmp_path, module):
    settings = {key: value for key, value in SETTINGS.items() if not key.startswith("spark.sql.")}
    words = [f"--conf={key}={value}" for key, value in (settings | plugin_settings(*nodes)).items()]
    words += ["--jars", PLUGIN, "--driver-java-options", JVM_OPTIONS, "pyspark-shell"]
    variables = {
        "PYSPARK_SUBMIT_ARGS": subprocess.list2cmdline(map(os.fspath, words)),
        "PYTHONHASHSEED": "0",
        "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
    }
    before = metrics(nodes[0])["commits_total"]
    result = run_with_engines(
        "doctest_driver.py", module, cwd=tmp_path, variables=variables, timeout=550
    )
    assert result["failed"] == 0
    assert result["attempted"] > 30
    assert metrics(nodes[0])["commits_total"] - before > 30
