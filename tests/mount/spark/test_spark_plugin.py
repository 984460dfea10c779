"""Spark shuffling through the mount.

JVMs are slow to start, so the tests share one driver, and neighbours share an application.
Each still passes alone.
"""

import hashlib
import itertools
import os
import random
import re
import struct
import time

import pytest
from kit.harness import Node, commit, eventually, free_address
from kit.spark_driver import PLUGIN, Driver, find_pyspark, plugin_settings

pytestmark = [
    pytest.mark.engines,
    pytest.mark.timeout(600),
    pytest.mark.skipif(not find_pyspark(), reason="SHUFFLEFS_ENGINES has no pyspark"),
    pytest.mark.skipif(not PLUGIN.exists(), reason="the Spark plug-in was not built"),
]

NUMBERS = "range(0, 30000, 1, 6)"
SKEWED = f"SELECT if(id % 5 = 0, id % 500, 7) AS k, md5(string(id)) AS v FROM {NUMBERS}"
QUERIES = {
    "aggregation": f"SELECT id % 1000, count(*), sum(id) FROM {NUMBERS} GROUP BY 1",
    "sort": f"SELECT md5(string(id)) AS k, id FROM {NUMBERS} WHERE id % 4 = 0 ORDER BY k",
    "skewed join": f"SELECT * FROM ({SKEWED}) JOIN range(0, 500, 1, 2) ON k = id",
    # Past 200 partitions, Spark takes its serialized writer.
    "wide": f"SELECT /*+ REBALANCE(250, k) */ md5(string(id)) AS k FROM {NUMBERS}",
    "no rows": f"SELECT id % 3, count(*) FROM {NUMBERS} WHERE hash(id) = 1 GROUP BY 1",
}
RDD_JOBS = ["reduceByKey", "groupByKey", "sortByKey"]


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        pytest.skip("/dev/fuse cannot be opened")
    folder, tracker = tmp_path_factory.mktemp("nodes"), free_address()
    flags = ("--memory", "256M", "--timeout", "5")
    both = [
        Node(folder / "first", (*flags, "--listen", tracker)),
        Node(folder / "second", (*flags, "--listen", "127.0.0.1:0", "--join", tracker)),
    ]
    try:
        yield [node.start() for node in both]
    finally:
        problems = [problem for node in reversed(both) if (problem := node.close())]
    assert not problems, "\n".join(problems)


@pytest.fixture(scope="module")
def driver(nodes, tmp_path_factory):
    driver = Driver(tmp_path_factory.mktemp("spark"))
    yield driver
    driver.kill()


@pytest.fixture(scope="module")
def stock(driver):
    """What Spark's own shuffle gives."""
    driver.start("local[2]")
    results = {name: driver.ask("sql", query) for name, query in QUERIES.items()}
    return results | {name: driver.ask(name) for name in RDD_JOBS}


@pytest.fixture
def spark(driver, nodes):
    """Two executors. An even-numbered one uses the first mount, and an odd one the second."""
    driver.start("local-cluster[2,1,1024]", plugin_settings(*nodes))
    executors = driver.await_executors(2)
    assert {int(executor) % 2 for executor in executors} == {0, 1}
    return driver


def shuffles(node):
    return [name for name in os.listdir(node.mount) if name != ".node"]


def fetched(nodes):
    return [node.info()["fetched_bytes"] for node in nodes]


def location(node):
    return f"shufflefs-{node.info()['id']}"


def indexes(tasks):
    return sorted(task["index"] for task in tasks)


def maps_on_second_node(spark):
    maps = [task for task in spark.finished_maps() if int(task["executor"]) % 2]
    assert 0 < len(maps) < len(spark.finished_maps())
    return maps


def blamed(spark):
    return {task["blamed"] for task in spark.tasks if "blamed" in task}


@pytest.mark.parametrize("name", QUERIES)
def test_query_gives_what_stock_spark_gives(stock, spark, name):
    result = spark.ask("sql", QUERIES[name])
    assert result["rows"] == stock[name]["rows"]
    assert all(task["succeeded"] for task in spark.tasks)
    if name == "sort":
        assert result["in_order"] == stock[name]["in_order"]
    if name in ("sort", "wide"):
        assert "AQEShuffleRead coalesced" in result["plan"]
    if name == "skewed join":
        assert "skew=true" in result["plan"]


@pytest.mark.parametrize("name", RDD_JOBS)
def test_rdd_job_gives_what_stock_spark_gives(stock, spark, name):
    assert spark.ask(name) == stock[name]
    assert all(task["succeeded"] for task in spark.tasks)


def test_blocks_cross_between_the_mounts_and_metrics_count_them(spark, nodes):
    expected, before = spark.ask("expected", 40), fetched(nodes)
    spark.ask("map-stage", 4, 40)
    written = spark.total("bytes_written")
    assert fetched(nodes) == before
    assert spark.ask("reduce-stage") == expected
    crossed = [after - earlier for after, earlier in zip(fetched(nodes), before, strict=True)]
    assert min(crossed) > 0
    assert sum(crossed) >= spark.total("remote_bytes") > 0
    assert spark.total("local_bytes") + spark.total("remote_bytes") == written
    assert (spark.total("records_read"), spark.total("blocks_read")) == (6 * 40, 6 * 4)


def test_shuffle_that_spark_drops_is_removed(spark, nodes):
    suffix = f"-{spark.ask('map-stage', 2, 1)}"
    before = set(shuffles(nodes[1]))
    assert any(name.endswith(suffix) for name in before)

    def removed():
        spark.ask("forget")
        time.sleep(0.3)
        return not any(name.endswith(suffix) for name in shuffles(nodes[1]))

    eventually(removed, timeout=60)


def test_damage_in_mid_block_reruns_the_maps_of_that_node(spark, nodes):
    expected = spark.ask("expected", 1000)
    older = set(nodes[1].stored_files())
    spark.ask("map-stage", 1, 1000)
    maps = maps_on_second_node(spark)
    data = next(path for path in set(nodes[1].stored_files()) - older if path.suffix == ".data")
    with data.open("r+b") as file:
        file.seek(-100, os.SEEK_END)
        file.write(bytes(16))
    assert spark.ask("reduce-stage") == expected
    assert blamed(spark) == {location(nodes[1])}
    assert any(re.search(r"at byte [1-9]", task.get("failure", "")) for task in spark.tasks)
    assert indexes(spark.finished_maps()) == indexes(maps)


def test_killing_a_daemon_reruns_only_its_maps(spark, nodes):
    expected, lost = spark.ask("expected", 40), location(nodes[1])
    spark.ask("map-stage", 4, 40)
    maps = maps_on_second_node(spark)
    nodes[1].kill()
    try:
        assert spark.ask("reduce-stage") == expected
    finally:
        nodes[1].start()
    assert blamed(spark) == {lost}
    assert indexes(spark.finished_maps()) == indexes(maps)


def test_killing_every_executor_reruns_no_map(spark):
    expected, executors = spark.ask("expected", 40), spark.ask("executors")
    spark.ask("map-stage", 4, 40)
    assert spark.ask("kill-executors") == 2
    spark.await_executors(2, besides=executors)
    assert spark.ask("reduce-stage") == expected
    assert [(task["is_map"], task["succeeded"]) for task in spark.tasks] == [(False, True)] * 4


def test_nothing_stays_in_the_stores_after_the_application_stops(spark, nodes):
    spark.ask("map-stage", 4, 40)
    assert all(node.stored_files() for node in nodes)
    spark.stop()
    assert [shuffles(node) for node in nodes] == [[], []]
    eventually(lambda: not any(node.stored_files() for node in nodes), timeout=60)


def test_reader_whose_own_daemon_dies_blames_no_other_node(driver, nodes):
    owner, reader = nodes
    driver.start("local[1,4]", plugin_settings(reader, owner))
    expected = driver.ask("expected", 1000)
    reader.stop()
    try:
        driver.ask("map-stage", 1, 1000)
    finally:
        reader.start()
    try:
        assert driver.ask("reduce-stage-killing", reader.process.pid) == expected
    finally:
        reader.kill()
        reader.start()
    assert "this mount's daemon has died" in driver.tasks[0]["failure"]
    assert not blamed(driver)
    assert not driver.finished_maps()


def test_encrypted_blocks_and_spilled_maps_give_the_same_results(stock, driver, nodes):
    settings = {
        "spark.io.encryption.enabled": "true",
        "spark.io.compression.codec": "zstd",
        "spark.shuffle.sort.bypassMergeThreshold": "1",
        "spark.shuffle.spill.numElementsForceSpillThreshold": "500",
    }
    driver.start("local[2]", plugin_settings(nodes[0]) | settings)
    assert driver.ask("sql", QUERIES["sort"])["in_order"] == stock["sort"]["in_order"]
    assert driver.ask("sortByKey") == stock["sortByKey"]


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("spark.shuffle.manager", "sort", "needs spark.shuffle.manager=shufflefs.Manager"),
        ("spark.shuffle.sort.io.plugin.class", "x", "io.plugin.class=shufflefs.DataIO"),
        ("spark.shufflefs.mount", "", "must be the absolute path"),
    ],
)
def test_half_a_configuration_is_refused_at_the_start(driver, nodes, key, value, message):
    with pytest.raises(AssertionError, match=message):
        driver.start("local[1]", plugin_settings(nodes[0]) | {key: value})


def test_folder_that_is_no_mount_is_left_alone(driver, nodes, tmp_path):
    wrong = {"spark.shufflefs.mount": tmp_path, "spark.shufflefs.mountTimeout": "0s"}
    driver.start("local[1]", plugin_settings(nodes[0]) | wrong)
    assert "No shufflefs mount answers" in driver.attempt("map-stage", 1, 1)["error"]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("codec", ["lz4", "zstd"])
def test_sparks_codec_decodes_the_blocks_that_our_writer_stores(driver, node, tmp_path, codec):
    noise = random.Random(1).randbytes
    blocks = [b"hello", b"words " * 100_000, noise(300_000), b"", noise(50_000) + bytes(90_000)]
    job = node.create(format="framed", partitions=len(blocks), maps=1, compress=codec)
    records = [struct.pack(">II", r, len(block)) + block for r, block in enumerate(blocks)]
    commit(job, "only", b"".join(records))
    stored = {path.suffix: path.read_bytes() for path in node.stored_files()}
    offsets = struct.unpack(f">{len(blocks) + 1}q", stored[".index"])
    assert offsets[-1] < sum(map(len, blocks)) / 2
    for block, (start, end) in zip(blocks, itertools.pairwise(offsets), strict=True):
        (tmp_path / "block").write_bytes(stored[".data"][start:end])
        assert driver.ask("decode", codec, tmp_path / "block") == hashlib.sha256(block).hexdigest()


def test_shuffle_outlasts_its_ttl_only_while_the_driver_lives(driver, node):
    driver.start("local[2]", plugin_settings(node) | {"spark.shufflefs.ttl": "6s"})
    expected = driver.ask("expected", 5)
    driver.ask("map-stage", 2, 5)
    time.sleep(9)
    assert driver.ask("reduce-stage") == expected
    assert not driver.finished_maps()
    driver.kill()
    assert node.stored_files()
    eventually(lambda: not node.stored_files(), timeout=90)
    assert not shuffles(node)
