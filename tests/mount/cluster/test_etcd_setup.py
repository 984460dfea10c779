"""Moving a cluster to etcd, reaching etcd, and what a mistake in either is told."""

import runpy
import shutil
import socket

import pytest
from kit.certificates import make_certificate, tls_flags
from kit.cluster import HOST, fill, new_address, read, refusal_to_mount, set_flag
from kit.etcd import tracker_among
from kit.harness import ROOT, commit, eventually, shufflefs
from kit.releases import FIRST_RELEASE, build_release, in_place_of_the_build

RELEASED = sorted((ROOT / "tests" / "data").glob("store-v*"))


@pytest.fixture
def etcd(make_etcd):
    return make_etcd()


def switch_to_etcd(node, etcd, *flags):
    """Takes effect at the node's next start."""
    node.flags = ["--listen", node.flags[1], *etcd.flags, "--memory", "256M", *flags]
    return node


def files_of(store):
    return {path: path.read_bytes() for path in store.rglob("*") if path.is_file()}


@pytest.mark.parametrize("released", RELEASED, ids=lambda path: path.name)
def test_a_released_store_moves_whole(etcd, make_node, tmp_path, released):
    store = shutil.copytree(released / "store", tmp_path / "store", symlinks=True)
    shuffles = runpy.run_path(released / "contents.py")["SHUFFLES"]
    mover = make_node("--listen", new_address(), *etcd.flags, store=store)
    successor = make_node("--listen", new_address(), *etcd.flags)
    mover.stop()
    tracker_among([successor])
    assert not list(store.rglob("tracker.log"))
    shufflefs("check", store)
    assert "has moved" in refusal_to_mount(make_node(store=store, start=False))
    mover.start()
    assert {path.name for path in successor.mount.iterdir() if path.is_dir()} == set(shuffles)
    for name, shuffle in shuffles.items():
        for map_name, blocks in shuffle.blocks.items():
            assert (successor.mount / name / "map" / map_name).read_bytes() == b"".join(blocks)
        for number in range(len(blocks)):
            assert read(successor, name, number) == shuffle.partition(number)


def test_a_cluster_moves_node_by_node(etcd, cluster):
    tracker, early, late = nodes = [cluster.add() for _ in range(3)]
    maps = fill(nodes, 4096)
    switch_to_etcd(tracker, etcd).restart()
    assert read(late) == b"".join(maps)
    switch_to_etcd(early, etcd).restart()
    tracker.stop()
    tracker_among([early])
    tracker.start()
    # It still names the first tracker in --join, which passes its calls on.
    more = fill([late], 4096, name="more")
    assert read(early, "more") == more[0]
    assert read(switch_to_etcd(late, etcd).restart()) == b"".join(maps)


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_node_of_the_first_release_joins_through_any_node(etcd, make_node):
    first_release = in_place_of_the_build(build_release(FIRST_RELEASE))
    tracker, other = (make_node("--listen", new_address(), *etcd.flags) for _ in range(2))
    old = make_node("--listen", new_address(), "--join", other.address, prefix=first_release)
    maps = fill([old, other], 4096)
    assert read(tracker) == b"".join(maps)
    tracker.stop()
    assert read(old) == b"".join(maps)
    assert fill([old], 4096, name="more") == [read(other, "more")]


@pytest.mark.parametrize("reaches_etcd", [False, True])
def test_a_move_that_is_cut_short_is_finished_by_the_next_mount(etcd, cluster, reaches_etcd):
    node = cluster.add()
    maps, local_flags = fill([node], 4096), node.flags
    node.stop()
    relay = cluster.proxy(etcd.members[0].address)

    def die_at_the_head(call):
        if b"request_delete_range" not in call.body:
            return call.relay()
        node.process.kill()
        return reaches_etcd and call.forward()

    relay.on("/v3/kv/txn", die_at_the_head)
    set_flag(switch_to_etcd(node, etcd), "--etcd", f"http://{relay.address}")
    with pytest.raises(AssertionError, match="the daemon ended"):
        node.start()
    node.kill()
    relay.heal()
    node.flags = local_flags
    assert "has moved" in refusal_to_mount(node)
    etcd.delete("shufflefs/tracker")  # which would take a lease to expire
    assert read(switch_to_etcd(node, etcd).start()) == maps[0]
    assert not list(node.store.rglob("tracker.log"))


def test_a_store_that_does_not_belong_is_refused_and_loses_nothing(etcd, cluster, make_node):
    tracker, worker = nodes = [cluster.add(), cluster.add()]
    maps = fill(nodes, 4096)
    worker.stop()
    tracker.stop()
    make_node("--listen", new_address(), *etcd.flags, "--cluster", "theirs")
    before = files_of(tracker.store), files_of(worker.store)

    def refusal(node, *flags):
        return refusal_to_mount(switch_to_etcd(node, etcd, *flags))

    assert f"'ours' in etcd at {etcd.urls} is empty" in refusal(worker, "--cluster", "ours")
    assert "without --never-tracker" in refusal(tracker, "--cluster", "ours", "--never-tracker")
    for node in nodes:
        message = refusal(node, "--cluster", "theirs")
        assert "'theirs'" in message
        assert "belongs to another cluster" in message
    assert (files_of(tracker.store), files_of(worker.store)) == before
    assert not etcd.items("ours/")

    copy = shutil.copytree(tracker.store, tracker.store.with_name("copy"))
    for node in nodes:
        switch_to_etcd(node, etcd, "--cluster", "ours").start()
    assert read(worker) == b"".join(maps)
    twin = make_node("--listen", new_address(), store=copy, start=False)
    assert "has been moved there from a copy" in refusal(twin, "--cluster", "ours")


def test_nodes_found_no_new_cluster_when_etcd_is_emptied(etcd, make_node):
    node = make_node("--listen", new_address(), *etcd.flags, "--timeout", "5")
    fill([node], 4096)
    files = node.stored_files()
    etcd.delete("shufflefs/")
    eventually(lambda: "is empty" in (node.info()["etcd_error"] or ""))
    assert b"is empty" in shufflefs("create", node.mount / "x", check=False).stderr
    assert not etcd.items("shufflefs/")
    assert node.stored_files() == files


def test_a_wrong_url_or_cluster_is_named(etcd, cluster, make_node):
    def refusal(url, *flags):
        return refusal_to_mount(make_node("--etcd", url, "--timeout", "0.5", *flags, start=False))

    with socket.socket() as closed:
        closed.bind((HOST, 0))
        url = f"http://{HOST}:{closed.getsockname()[1]}"
        assert f"check --etcd: etcd at {url}" in refusal(url)
        make_node("--listen", new_address(), "--etcd", f"{url},{etcd.urls}/").create()
    url = f"http://{cluster.add().address}"
    assert f"check --etcd: etcd at {url}" in refusal(url)
    assert f"'typo' in etcd at {etcd.urls} has no tracker" in refusal(
        etcd.urls, "--cluster", "typo"
    )
    etcd.put("other/head", "of another program")
    assert "is not shufflefs's; check --cluster" in refusal(etcd.urls, "--cluster", "other")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--etcd 127.0.0.1:1", "'127.0.0.1:1' is not http://HOST:PORT"),
        ("--etcd http://127.0.0.1:1,", "'' is not http://HOST:PORT"),
        ("--etcd http://127.0.0.1:1 --etcd https://127.0.0.1:1", "all URLs have https"),
        ("--etcd http://127.0.0.1:1 --join 127.0.0.1:1", "takes the place of --join"),
        ("--etcd http://127.0.0.1:1 --cluster a/b", "'a/b' has a slash"),
        ("--etcd http://127.0.0.1:1 --etcd-ca ca.pem", "need URLs with https"),
        ("--etcd https://127.0.0.1:1 --etcd-cert a.pem", "go together"),
        ("--cluster a", "need --etcd"),
        ("--never-tracker", "needs --etcd"),
    ],
)
def test_flags_that_do_not_fit_are_misuse(tmp_path, flags, words):
    places = [tmp_path / "mount", "--store", tmp_path / "store"]
    done = shufflefs("mount", *places, *flags.split(), check=False)
    assert done.returncode == 2
    assert words in done.stderr.decode()


def test_the_mount_helper_takes_a_list_of_urls(etcd, make_node):
    tracker = make_node("--listen", new_address(), *etcd.flags, "--cluster", "fstab")
    node = make_node(start=False)
    options = f"etcd=http://{new_address()},{etcd.urls},cluster=fstab,never_tracker,_netdev"
    shufflefs(node.store, node.mount, "-o", options)
    try:
        assert node.info()["tracker_address"] == tracker.address
    finally:
        shufflefs("unmount", node.mount)


def test_tls_with_a_certificate_for_each_side(make_etcd, make_node, tmp_path):
    ours, theirs = (make_certificate(tmp_path, name) for name in ("ours", "theirs"))

    def flags(name, signer=ours, trusted=ours):
        words = tls_flags(tmp_path, name, HOST, signer, trusted)
        return [str(word).replace("--tls-", "--etcd-") for word in words]

    etcd = make_etcd(tls=flags("server")[1::2])
    node = make_node("--listen", new_address(), *etcd.flags, *flags("client"))
    commit(node.create(partitions=1, maps=1), "m", b"a\n")
    assert read(node.restart()) == b"a\n"

    def refusal(*given):
        return refusal_to_mount(make_node(*etcd.flags, "--timeout", "1", *given, start=False))

    assert "SSL certificate problem" in refusal(*flags("doubter", trusted=theirs))
    for given in (flags("stranger", signer=theirs), ["--etcd-ca", ours[0]]):
        assert f"the certificate of --etcd-cert: etcd at {etcd.urls}" in refusal(*given)
    assert "absent.pem" in refusal("--etcd-ca", tmp_path / "absent.pem")
    assert "theirs.key" in refusal("--etcd-cert", ours[0], "--etcd-key", theirs[1])
