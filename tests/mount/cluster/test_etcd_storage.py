"""What the tracker keeps in etcd, and who may write it."""

import base64
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from kit.cluster import fill, new_address, read, refusal_to_mount
from kit.etcd import tracker_among
from kit.harness import commit, eventually, shufflefs, status

TRANSACTION = "/v3/kv/txn"


def key_written_by(call):
    put = json.loads(call.body)["success"][0]["request_put"]
    return base64.b64decode(put["key"]).decode()


@pytest.fixture
def etcd(make_etcd):
    return make_etcd()


@pytest.fixture
def relay(etcd, cluster):
    return cluster.proxy(etcd.members[0].address)


def add_node(make_node, url, *flags, **options):
    return make_node("--listen", new_address(), "--etcd", url, "--memory", "64M", *flags, **options)


def hold_writes(relay, folder):
    """Keeps back the writes to that folder. Returns a list that gets etcd's replies to them."""
    replies = []

    def hold(call):
        if not key_written_by(call).startswith(folder):
            return call.relay()
        relay.holding.set()
        relay.released.wait(60)
        replies.append(json.loads(reply := call.forward()))
        return call.send(reply)

    relay.on(TRANSACTION, hold)
    return replies


def test_nothing_is_acknowledged_or_shown_before_etcd_has_it(etcd, relay, cluster, make_node):
    tracker = add_node(make_node, f"http://{relay.address}")
    worker = add_node(make_node, etcd.urls)
    job = tracker.create(partitions=1, sync=False)
    commit(job, "m", b"a\n")
    hold_writes(relay, "shufflefs/log/")
    sealing = cluster.in_background(shufflefs, "seal", job)
    assert relay.holding.wait(10)
    looking = cluster.in_background(status, worker.mount / "job")
    time.sleep(0.4)
    assert not sealing.done()
    assert not looking.done()
    relay.released.set()
    sealing.result()
    assert looking.result()["sealed"]
    tracker.stop()


def test_a_write_that_arrives_after_the_term_changes_nothing(etcd, relay, cluster, make_node):
    tracker = add_node(make_node, f"http://{relay.address}")
    log = etcd.items("shufflefs/log/")
    replies = hold_writes(relay, "shufflefs/log/")
    cluster.in_background(lambda: shufflefs("create", tracker.mount / "late", check=False))
    assert relay.holding.wait(10)
    tracker.kill()
    # The same key and value, so that only the revision tells this term from the last.
    (value,) = etcd.items("shufflefs/tracker").values()
    etcd.delete("shufflefs/tracker")
    etcd.put("shufflefs/tracker", value)
    relay.released.set()
    eventually(lambda: replies)
    assert not any(reply.get("succeeded") for reply in replies)
    assert etcd.items("shufflefs/log/") == log


def test_a_write_whose_answer_is_lost_is_read_back(etcd, relay, make_node):
    tracker = add_node(make_node, f"http://{relay.address}")
    seen = set()

    def lose_first_answers(call):
        reply = call.forward()
        if call.body in seen:
            call.send(reply)
        seen.add(call.body)

    relay.on(TRANSACTION, lose_first_answers)
    maps = fill([tracker] * 3, 4096)
    assert read(tracker.restart()) == b"".join(maps)
    tracker.stop()
    assert len(seen) > 6
    assert "term is over" not in tracker.log_text()


def write_wide_shuffle(node, name):
    """Its header alone takes more than one value in etcd."""
    job = node.create(name, partitions=1, maps=1, format="csv", header=True, key=1, sync=False)
    content = b"key," + b"x" * 300_000 + b"\na,b\n"
    commit(job, "m", content)
    return content


@pytest.mark.slow
def test_a_batch_that_was_cut_short_does_not_count(etcd, relay, cluster, make_node):
    tracker = add_node(make_node, f"http://{relay.address}", "--timeout", "2")
    successor = add_node(make_node, etcd.urls)
    cut = threading.Event()

    def pass_nothing_after_a_first_piece(call):
        if not cut.is_set():
            call.relay()
        if len(call.body) > 200_000:
            cut.set()

    relay.on(TRANSACTION, pass_nothing_after_a_first_piece)
    cluster.in_background(write_wide_shuffle, successor, "wide")
    assert cut.wait(10)
    tracker.kill()
    tracker_among([successor])
    eventually(lambda: status(successor.mount / "wide")["state"] == "complete")
    assert read(successor.restart(), "wide").endswith(b"x\na,b\n")


@pytest.mark.concurrent
def test_work_goes_on_while_a_snapshot_is_stored_and_none_is_lost(etcd, relay, make_node):
    tracker = add_node(make_node, f"http://{relay.address}")
    head = etcd.items("shufflefs/head")
    hold_writes(relay, "shufflefs/snapshot/")
    wide = write_wide_shuffle(tracker, "wide")
    assert relay.holding.wait(10)
    maps = fill([tracker] * 3, 4096)
    assert etcd.items("shufflefs/head") == head
    relay.released.set()
    eventually(lambda: etcd.items("shufflefs/head") != head)
    assert sum(map(len, etcd.items("shufflefs/log/").values())) < 10_000
    assert "term is over" not in tracker.log_text()
    tracker.restart()
    assert read(tracker, "wide") == wide
    assert read(tracker) == b"".join(maps)
    tracker.stop()


@pytest.mark.parametrize("harm", ["missing", "damaged"])
def test_a_harmed_log_is_refused_by_name(etcd, make_node, harm):
    node = add_node(make_node, etcd.urls, "--timeout", "1")
    fill([node], 4096)
    node.stop()
    key, value = list(etcd.items("shufflefs/log/").items())[2]
    etcd.delete(key) if harm == "missing" else etcd.put(key, value[::-1])
    assert f"the key '{key.removeprefix('shufflefs/')}' is {harm}" in refusal_to_mount(node)
    etcd.put(key, value)
    assert status(node.start().mount / "job")["state"] == "complete"


@pytest.mark.slow
def test_etcd_stays_level_over_1000_shuffles(etcd, make_node):
    node = add_node(make_node, etcd.urls)

    def make_and_remove(number):
        job = node.mount / f"job{number}"
        job.mkdir()
        (job / "config").write_text("partitions=4\nsync=false\n")
        commit(job, "m", b"a\n")
        (job / "map" / "m").unlink()
        job.rmdir()

    sizes, files = [], []
    with ThreadPoolExecutor(4) as threads:
        for first in range(0, 1000, 100):
            list(threads.map(make_and_remove, range(first, first + 100)))
            etcd.compact()
            sizes.append(sum(len(k) + len(v) for k, v in etcd.items("shufflefs/").items()))
            files.append(int(etcd.members[0].status()["dbSize"]))
    print(f"bytes in keys and values: {sizes}; in etcd's file: {files}")
    # Were nothing deleted, these would be over 600 kB and twice the first half's.
    assert max(sizes) < 400_000
    assert files[-1] < 1.6 * files[4]
    assert "term is over" not in node.log_text()
