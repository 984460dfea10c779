"""JVMs are slow to start, so a module's tests share one driver, and neighbours share an
application. Each still passes alone."""

import os

import pytest
from kit.cluster import new_address
from kit.harness import Node
from kit.spark_driver import Driver, plugin_settings


@pytest.fixture(scope="module")
def tracker_and_nodes(tmp_path_factory):
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        pytest.skip("/dev/fuse cannot be opened")
    folder, addresses = tmp_path_factory.mktemp("nodes"), [new_address() for _ in range(3)]
    flags = ("--join", addresses[0], "--memory", "256M", "--timeout", "5")
    nodes = [
        Node(folder / address.replace(":", "-"), ("--listen", address, *flags))
        for address in addresses
    ]
    try:
        yield [node.start() for node in nodes]
    finally:
        problems = [problem for node in reversed(nodes) if (problem := node.close())]
    assert not problems, "\n".join(problems)


@pytest.fixture(scope="module")
def tracker(tracker_and_nodes):
    return tracker_and_nodes[0]


@pytest.fixture(scope="module")
def nodes(tracker_and_nodes):
    """The two that Spark uses."""
    return tracker_and_nodes[1:]


@pytest.fixture(scope="module")
def driver(nodes, tmp_path_factory):
    driver = Driver(tmp_path_factory.mktemp("spark"))
    yield driver
    driver.kill()


@pytest.fixture
def spark(driver, nodes):
    """Two executors. An even-numbered one uses the first mount, and an odd one the second."""
    driver.start("local-cluster[2,1,1024]", plugin_settings(*nodes))
    executors = driver.await_executors(2)
    assert {int(executor) % 2 for executor in executors} == {0, 1}
    return driver
