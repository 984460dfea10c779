"""Seeded random operations on three nodes, checked against the reference model in model.py.

Meanwhile nodes are killed and paused, replies from the tracker are lost, and maps are merged.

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
from pathlib import Path

import pytest
from kit.cluster import new_address
from kit.harness import eventually
from kit.model_driver import Driver
from kit.model_relay import LossyRelay
from kit.model_user import User

OPERATIONS = int(os.environ.get("SHUFFLEFS_MODEL_OPERATIONS", "3000"))
SOAK = float(os.environ.get("SHUFFLEFS_MODEL_SOAK", "0"))
SEED = os.environ.get("SHUFFLEFS_MODEL_SEED", "1")
MIB = 1 << 20
BUDGET = 64 * MIB
FLAGS = ("--memory", BUDGET, "--merge-maps", 2)
OPERATIONS_PER_FAULT = int(os.environ.get("SHUFFLEFS_MODEL_SPACING", "75"))
SHORT_FAULTS_PER_LONG = 5
REPLY_LOSS = 0.02
MOST_SOCKETS = 64  # connections to peers are kept for reuse


@contextmanager
def driving(make_node):
    seed = secrets.randbits(32) if SEED == "random" else int(SEED)
    print(f"SHUFFLEFS_MODEL_SEED={seed}")
    with ExitStack() as stack:
        # The user is forked first, so that it inherits none of the relays' sockets.
        user, tracker = stack.enter_context(closing(User())), new_address()
        nodes, relays = [make_node("--listen", tracker, *FLAGS)], {}
        for worker in (1, 2):
            relay = relays[worker] = stack.enter_context(
                closing(LossyRelay(tracker, seed + worker))
            )
            relay.loss = REPLY_LOSS
            joining = ("--listen", "127.0.0.1:0", "--join", relay.address)
            nodes.append(make_node(*joining, *FLAGS))
        driver = Driver(nodes, relays, user, seed)
        try:
            idle = [len(open_files(node)) for node in nodes]
            yield driver
            driver.remove_everything()
            for node, count in zip(nodes, idle, strict=True):
                require_no_leaks(node, count)
        except BaseException as error:
            error.add_note("\n".join([*driver.history, f"SHUFFLEFS_MODEL_SEED={seed}"]))
            for node in nodes:
                print(f"{node.log}:\n{node.log_text()[-1500:]}")
            raise
        finally:
            print(f"{driver.done.total()} operations: {dict(driver.done)}")
            print(f"{sum(relay.dropped for relay in relays.values())} dropped replies")


def faults(driver):
    """Each kind in turn, so that even a short run has them all."""
    short = itertools.cycle([driver.kill, driver.pause_briefly])
    long = [
        driver.pause_worker,
        driver.deafen_worker,
        driver.pause_worker_and_kill_tracker,
        driver.pause_tracker,
    ]
    for fault in itertools.cycle(long):
        yield from itertools.islice(short, SHORT_FAULTS_PER_LONG)
        yield fault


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


def leaks(node, idle_count):
    files, used = open_files(node), node.info()["memory_used"]
    found = {
        "descriptors": files if len(files) > idle_count else None,
        "sockets": len(descriptors(node)) - len(files) > MOST_SOCKETS,
        "memory_used": used,
        "files": node.stored_files(),
        "folders": list((node.store / "shuffles").iterdir()),
    }
    return {kind: what for kind, what in found.items() if what}


def require_no_leaks(node, idle_count):
    # One clean look is enough: a second could meet a file that the node opens for a moment.
    try:
        eventually(lambda: not leaks(node, idle_count), timeout=45)
    except AssertionError:
        assert not leaks(node, idle_count)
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
        coming, merged = faults(driver), set()
        for count in range(1, OPERATIONS + 1):
            # A kill hides leaks, so the last third has only lost replies.
            if count % OPERATIONS_PER_FAULT == 0 and count < OPERATIONS * 2 / 3:
                next(coming)()
            else:
                driver.step()
            if count % 10000 == 0:
                print(f"{count} operations", flush=True)
            if count % 10 == 0:
                merged |= merged_files(driver.nodes)
        print(f"{len(merged)} merged files were seen")
        assert len(merged) >= OPERATIONS // 1000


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
