"""Peers that are known by name, through a preloaded resolver that asks nobody."""

import errno
import time

import pytest
from kit.certificates import make_certificate, tls_flags
from kit.cluster import (
    HOST,
    KIB,
    fails_with,
    fill,
    new_address,
    read,
    set_flag,
)
from kit.harness import preloading, status

OTHER_HOST = "127.200." + HOST.split(".", 2)[2]


class Resolver:
    def __init__(self, folder):
        self.folder = folder
        self.env = {**preloading("mock_resolver"), "MOCK_RESOLVER": str(folder)}

    def answer(self, name, address, delay=0):
        (self.folder / "next").write_text(f"{delay} {address}")
        (self.folder / "next").rename(self.folder / name)


@pytest.fixture
def resolver(tmp_path):
    return Resolver(tmp_path)


def add_named(cluster, resolver, name, *flags):
    listen = new_address()
    advertised = listen.replace(HOST, name)
    return cluster.add("--advertise", advertised, *flags, listen=listen, env=resolver.env)


def test_a_peer_that_returns_under_its_name_is_found_at_its_new_address(cluster, resolver):
    resolver.answer("owner.test", HOST)
    reader = cluster.add("--timeout", "4", env=resolver.env)
    owner = add_named(cluster, resolver, "owner.test")
    first, second = fill([owner], KIB, "a"), fill([owner], KIB, "b")
    assert [read(reader, "a")] == first
    owner.stop()
    set_flag(owner, "--listen", owner.flags[1].replace(HOST, OTHER_HOST))
    resolver.answer("owner.test", OTHER_HOST)
    owner.start()
    assert [read(reader, "b")] == second


def test_a_connection_to_an_old_address_that_never_answers_is_given_up(cluster, resolver):
    resolver.answer("tracker.test", OTHER_HOST)
    tracker = cluster.add()
    port = int(tracker.address.split(":")[1])
    old = cluster.proxy(tracker.address, at=(OTHER_HOST, port))
    worker = cluster.add("--timeout", "4", join=f"tracker.test:{port}", env=resolver.env)
    old.rule = lambda call: old.released.wait(60)
    resolver.answer("tracker.test", HOST)
    worker.create("job")
    assert (tracker.mount / "job").is_dir()


def test_a_slow_resolver_costs_no_more_than_the_time_out(cluster, resolver):
    resolver.answer("owner.test", HOST, delay=60)
    reader = cluster.add("--timeout", "2", env=resolver.env)
    fill([add_named(cluster, resolver, "owner.test")], KIB)
    started = time.monotonic()
    fails_with(errno.EIO, read, reader)
    assert time.monotonic() - started < 20
    assert "resolved" in status(reader.mount / "job")["last_error"]


def test_the_last_answer_serves_while_the_resolver_is_slow(cluster, resolver):
    resolver.answer("owner.test", HOST)
    reader = cluster.add("--timeout", "2", env=resolver.env)
    owner = add_named(cluster, resolver, "owner.test")
    first, second = fill([owner], KIB, "a"), fill([owner], KIB, "b")
    assert [read(reader, "a")] == first
    resolver.answer("owner.test", HOST, delay=60)
    time.sleep(0.6)  # an answer lasts a quarter of the time-out
    assert [read(reader, "b")] == second


def test_an_unknown_name_is_an_error_that_says_so(cluster, resolver):
    reader = cluster.add("--timeout", "1", env=resolver.env)
    fill([add_named(cluster, resolver, "unknown.test")], KIB)
    fails_with(errno.EIO, read, reader)
    assert "cannot resolve unknown.test" in status(reader.mount / "job")["last_error"]


def test_a_certificate_must_name_the_host(cluster, resolver, tmp_path):
    ours = make_certificate(tmp_path, "ours")
    reader = cluster.add(*tls_flags(tmp_path, "reader", HOST, ours, ours), env=resolver.env)
    flags = tls_flags(tmp_path, "owner", "right.test", ours, ours)
    for name in ("right.test", "wrong.test"):
        resolver.answer(name, HOST)
        maps = fill([add_named(cluster, resolver, name, *flags)], KIB, name)
    fails_with(errno.EIO, read, reader, "wrong.test")
    assert "certificate" in status(reader.mount / "wrong.test")["last_error"]
    assert len(read(reader, "right.test")) == len(maps[0])
