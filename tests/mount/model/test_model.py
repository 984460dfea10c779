"""Seeded random operations on a cluster, checked against the reference model in model.py.

Meanwhile nodes are killed and paused, replies from the tracker are lost, and maps are merged. A
second cluster has replicas and etcd, and its nodes are also cut off, drained and destroyed.

A failure prints its seed and the last operations. The seed fixes the operations, up to the first
kill whose outcome depends on timing. For longer runs:

    SHUFFLEFS_MODEL_OPERATIONS=100000 pytest -s tests/mount/model/test_model.py
    SHUFFLEFS_MODEL_SOAK=600 pytest -s tests/mount/model/test_model.py

SHUFFLEFS_MODEL_SOAK is in seconds, with a node killed every two to four. SHUFFLEFS_MODEL_SEED is a
number, or `random`.
"""

import itertools
import os
import secrets
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import pytest
from kit.cluster import HOST, new_address
from kit.etcd import QUICK, Etcd, require_etcd
from kit.harness import eventually
from kit.model_driver import Driver
from kit.model_relay import LossyRelay
from kit.model_replicated import TIMEOUT, ReplicatedDriver
from kit.model_user import User
from kit.network import Network

OPERATIONS = int(os.environ.get("SHUFFLEFS_MODEL_OPERATIONS", "0"))
SOAK = float(os.environ.get("SHUFFLEFS_MODEL_SOAK", "0"))
SEED = os.environ.get("SHUFFLEFS_MODEL_SEED", "1")
MIB = 1 << 20
BUDGET = 64 * MIB
FLAGS = ("--memory", BUDGET, "--merge-maps", 2)
OPERATIONS_PER_FAULT = int(os.environ.get("SHUFFLEFS_MODEL_SPACING", "75"))
ETCD_FLAGS = (*QUICK, "--auto-compaction-retention", "1m")
REPLY_LOSS = 0.02
MOST_SOCKETS = 32  # for each other node, and for etcd: connections are kept for reuse


def start_plain_cluster(stack, make_node, user, seed):
    tracker = new_address()
    nodes, relays = [make_node("--listen", tracker, *FLAGS)], {}
    for worker in (1, 2):
        relay = relays[worker] = stack.enter_context(closing(LossyRelay(tracker, seed + worker)))
        relay.loss = REPLY_LOSS
        nodes.append(make_node("--listen", f"{HOST}:0", "--join", relay.address, *FLAGS))
    return Driver(nodes, relays, user, seed)


def start_replicated_cluster(folder, stack, make_node, user, seed):
    require_etcd()
    network = stack.enter_context(Network())
    hosts = [network.add_host() for _ in range(4)]
    etcd = stack.enter_context(Etcd(folder / "etcd", 3, ETCD_FLAGS, [network.add_host()] * 3))
    (folder / "secret").write_text("secret")
    flags = (*FLAGS, *etcd.flags, "--timeout", TIMEOUT, "--secret-file", folder / "secret")
    nodes = [make_node("--listen", h.new_address(), *flags, prefix=h.enter) for h in hosts]
    stack.callback(lambda: [node.process and node.stop() for node in nodes])
    return ReplicatedDriver(nodes, hosts, network, etcd, user, seed)


@contextmanager
def driving(make_node, start_cluster=start_plain_cluster):
    seed = secrets.randbits(32) if SEED == "random" else int(SEED)
    print(f"SHUFFLEFS_MODEL_SEED={seed}")
    with ExitStack() as stack:
        # The user is forked first, so that it inherits none of the relays' sockets.
        user = stack.enter_context(closing(User()))
        driver = start_cluster(stack, make_node, user, seed)
        try:
            idle = [len(open_files(node)) for node in driver.nodes]
            yield driver
            driver.remove_everything()
            for node, count in zip(driver.nodes, idle, strict=True):
                require_no_leaks(node, count, driver.count_partners())
        except BaseException as error:
            error.add_note("\n".join([*driver.history, f"SHUFFLEFS_MODEL_SEED={seed}"]))
            for node in driver.nodes:
                print(f"{node.log}:\n{node.log_text()[-1500:]}")
            user.close()  # its descriptors would keep the mounts busy
            raise
        finally:
            print(f"{driver.done.total()} operations: {dict(driver.done)}")
            print(f"{sum(relay.dropped for relay in driver.relays.values())} dropped replies")


def faults(driver, long, short_per_long):
    """Each kind in turn, so that even a short run has most."""
    short = itertools.cycle([driver.kill, driver.pause_briefly])
    for fault in itertools.cycle(long):
        yield from itertools.islice(short, short_per_long)
        yield fault


def operate(driver, operations, coming):
    merged = set()
    for count in range(1, operations + 1):
        # A kill hides leaks, so the last third has none.
        if count % OPERATIONS_PER_FAULT == 0 and count < operations * 2 / 3:
            next(coming)()
        else:
            driver.step()
        if count % 10000 == 0:
            print(f"{count} operations", flush=True)
        if count % 10 == 0 and len(merged) <= operations // 1000:
            merged |= merged_files(driver.nodes)
    assert len(merged) >= operations // 1000


def merged_files(nodes):
    return {path for node in nodes for path in node.stored_files() if path.suffix == ".merged"}


def descriptors(node):
    targets = []
    for link in Path(f"/proc/{node.process.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            targets.append(os.readlink(link))
    return targets


def open_files(node):
    """Descriptors other than those of connections and their clients."""
    return [t for t in descriptors(node) if not t.startswith(("socket:", "anon_inode:[event"))]


def leaks(node, idle_count, partners):
    files, used = open_files(node), node.info()["memory_used"]
    sockets = len(descriptors(node)) - len(files)
    found = {
        "descriptors": files if len(files) > idle_count else None,
        "sockets": sockets if sockets > MOST_SOCKETS * partners else None,
        "memory_used": used,
        "files": node.stored_files(),
        "folders": list((node.store / "shuffles").iterdir()),
    }
    return {kind: what for kind, what in found.items() if what}


def require_no_leaks(node, idle_count, partners):
    # One clean look is enough: a second could meet a file that the node opens for a moment.
    try:
        eventually(lambda: not leaks(node, idle_count, partners), timeout=45)
    except AssertionError:
        assert not leaks(node, idle_count, partners)
    assert sum(path.stat().st_blocks * 512 for path in node.store.iterdir()) < 4 * MIB
    process = Path(f"/proc/{node.process.pid}")
    if "san.so" not in (process / "maps").read_text():
        resident = int((process / "statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
        print(f"resident: {resident // MIB} MiB; descriptors: {len(descriptors(node))}")
        assert resident < BUDGET + 64 * MIB


@pytest.mark.skipif(SOAK > 0, reason="the soak runs instead")
@pytest.mark.timeout(300 + OPERATIONS // 10)
def test_random_operations_agree_with_the_model_and_leak_nothing(make_node):
    with driving(make_node) as driver:
        long = [
            driver.pause_worker,
            driver.deafen_worker,
            driver.pause_worker_and_kill_tracker,
            driver.pause_tracker,
        ]
        operate(driver, OPERATIONS or 3000, faults(driver, long, 5))


@pytest.mark.slow
@pytest.mark.skipif(SOAK > 0, reason="the soak runs instead")
@pytest.mark.timeout(300 + OPERATIONS // 10)
def test_so_do_they_with_replicas_and_etcd(make_node, tmp_path):
    with driving(make_node, partial(start_replicated_cluster, tmp_path)) as driver:
        long = [
            driver.drain,
            driver.cut_off_tracker,
            driver.kill_etcd_member,
            driver.pause_tracker,
            driver.cut_off_worker,
            driver.drain,
            driver.pause_worker,
            driver.pause_etcd_quorum,
            driver.destroy,
        ]
        operate(driver, OPERATIONS or 1200, faults(driver, long, 1))


@pytest.mark.skipif(SOAK == 0, reason="SHUFFLEFS_MODEL_SOAK is not set")
@pytest.mark.timeout(600 + SOAK)
def test_a_soak_with_frequent_kills_agrees_with_the_model_and_leaks_nothing(make_node):
    with driving(make_node) as driver:
        end = time.monotonic() + SOAK
        while time.monotonic() < end:
            next_kill = time.monotonic() + driver.random.uniform(2, 4)
            while time.monotonic() < next_kill:
                driver.step()
            driver.kill()
        for _ in range(1000):
            driver.step()
