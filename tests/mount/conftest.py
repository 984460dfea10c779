import contextlib
import itertools
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from kit.cluster import HOST, new_address
from kit.cluster_fixture import Cluster
from kit.etcd import Etcd, require_etcd
from kit.harness import BINARY, Node, eventually
from kit.minio import Bucket, Minio
from kit.network import Network


def pytest_configure():
    """A shell's background job ignores these, and so would every program that a test starts."""
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_collection_modifyitems(items):
    """Groups take minutes in one worker, so they start first and the other tests fill the gaps."""
    items.sort(key=lambda item: not item.get_closest_marker("xdist_group"))


@pytest.fixture
def make_node(tmp_path):
    """make_node(*flags, prefix=, env=, store=, start=) gives a Node that the test's end stops."""
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        pytest.skip("/dev/fuse cannot be opened")
    nodes = []

    def make(*flags, start=True, **options):
        nodes.append(Node(tmp_path / f"node{len(nodes)}", flags, **options))
        return nodes[-1].start() if start else nodes[-1]

    yield make
    problems = [problem for node in reversed(nodes) if (problem := node.close())]
    assert not problems, "\n".join(problems)


@pytest.fixture
def node(make_node):
    return make_node("--memory", "256M")


@pytest.fixture
def make_cluster(make_node):
    """make_cluster(count, *flags) gives nodes on loopback; the first is the tracker."""

    def make(count, *flags):
        tracker = new_address()
        first = make_node("--listen", tracker, *flags)
        joining = ("--listen", f"{HOST}:0", "--join", tracker, *flags)
        return [first, *(make_node(*joining) for _ in range(count - 1))]

    return make


@pytest.fixture
def cluster(make_node):
    made = Cluster(make_node)
    yield made
    made.close()


@pytest.fixture
def network():
    """Ask for it before `make_node`, so that it outlasts the nodes."""
    with Network() as made:
        yield made


@pytest.fixture
def make_etcd(tmp_path):
    """make_etcd(count, ...) gives a running Etcd. Ask for it before `make_node`."""
    require_etcd()
    with contextlib.ExitStack() as running:
        yield lambda *given, **options: running.enter_context(
            Etcd(tmp_path / "etcd", *given, **options)
        )


@pytest.fixture
def public():
    """A folder that every user can enter, unlike tmp_path, with the program in it."""
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        pytest.skip("/dev/fuse cannot be opened")
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        os.chmod(name, 0o755)
        shutil.copy(BINARY, name)
        yield Path(name)


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with contextlib.closing(Minio(tmp_path_factory.mktemp("minio"))) as server:
        eventually(server.answers, timeout=60)
        yield server


_bucket_numbers = itertools.count()


@pytest.fixture
def bucket(minio):
    """Ask for it before `make_node`."""
    made = Bucket(minio, f"bucket{next(_bucket_numbers)}")
    yield made
    made.relay.close()
