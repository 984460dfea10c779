"""Changing secrets, tokens and certificates under running nodes."""

import itertools
import shutil
import signal
import threading

import pytest
from kit.certificates import make_certificate, tls_flags
from kit.cluster import HOST, KIB, curl, fill, read, refusal_to_mount
from kit.harness import eventually, run, shufflefs, status

OLD, NEW, TOKEN = "old-secret", "new-secret", "view-token"


class Keys:
    """A folder of one node's credentials."""

    def __init__(self, folder, authority):
        folder.mkdir()
        self.folder = folder
        self.secret, self.token = folder / "secret", folder / "token"
        self.cert, self.key, self.ca = (folder / name for name in ("node.pem", "node.key", "ca"))
        self.secret.write_text(OLD + "\n")
        self.token.write_text(TOKEN + "\n")
        self.trust(authority)
        self.renew(authority)
        self.flags = ("--secret-file", self.secret, "--view-token-file", self.token)
        self.flags += ("--tls-cert", self.cert, "--tls-key", self.key, "--tls-ca", self.ca)

    def trust(self, *authorities):
        self.ca.write_bytes(b"".join(cert.read_bytes() for cert, _ in authorities))

    def renew(self, authority, host=HOST):
        tls_flags(self.folder, "node", host, authority, authority)


@pytest.fixture
def old(tmp_path):
    return make_certificate(tmp_path, "old")


@pytest.fixture
def new(tmp_path):
    return make_certificate(tmp_path, "new")


def answer(node, secret, authority):
    url = f"https://{node.address}/metrics"
    return curl(url, "--oauth2-bearer", secret, "--cacert", authority[0])[0]


@pytest.mark.concurrent
@pytest.mark.parametrize("transfer", ["threads", "event"])
def test_a_busy_cluster_changes_everything_and_no_read_fails(cluster, tmp_path, old, new, transfer):
    keys = [Keys(tmp_path / f"keys{number}", old) for number in range(3)]
    nodes = [cluster.add(*each.flags, "--transfer", transfer) for each in keys]
    stop, rounds = threading.Event(), []

    def work():
        for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            name = f"job{number}"
            maps = fill(nodes, 64 * KIB, name)
            for node in nodes:
                assert read(node, name) == b"".join(maps)
                assert status(node.mount / name)["last_error"] is None
            shufflefs("rm", nodes[0].mount / name)
            rounds.append(number)

    steps = [
        lambda each: (each.secret.write_text(f"{OLD}\n{NEW}\n"), each.trust(old, new)),
        lambda each: (each.secret.write_text(f"{NEW}\r\n{OLD}\r\n"), each.renew(new)),
        lambda each: (each.secret.write_text(NEW), each.trust(new)),
    ]
    working = cluster.in_background(work)
    try:
        for step, (each, node) in itertools.product(steps, zip(keys, nodes, strict=True)):
            step(each)
            shufflefs("reload", node.mount)
            wanted = len(rounds) + 2
            eventually(lambda wanted=wanted: len(rounds) >= wanted or working.done(), timeout=60)
    finally:
        stop.set()
    working.result()
    for node in nodes:
        assert [answer(node, NEW, new), answer(node, OLD, new), answer(node, NEW, old)] == [
            200,
            401,
            0,
        ]
        assert "HTTP 401" not in node.log_text()


def expire(keys, authority):
    signing = ("-CA", authority[0], "-CAkey", authority[1], "-days", "-1")
    request = run("openssl", "req", "-new", "-key", keys.key, "-subj", "/CN=node").stdout
    keys.cert.write_bytes(run("openssl", "x509", "-req", *signing, input=request).stdout)


BAD_FILES = {
    "is empty": lambda keys, old, new: keys.secret.write_text("\n"),
    "No such file": lambda keys, old, new: keys.token.unlink(),
    "must differ": lambda keys, old, new: keys.token.write_text(f"other\n{NEW}\n"),
    "does not hold PEM": lambda keys, old, new: keys.ca.write_bytes(keys.ca.read_bytes()[:200]),
    "not a matching": lambda keys, old, new: shutil.copy(new[1], keys.key),
    "trusted authorities": lambda keys, old, new: keys.renew(new),
    "does not name the host": lambda keys, old, new: keys.renew(old, "127.0.0.2"),
    "has expired": lambda keys, old, new: expire(keys, old),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_refused_and_all_the_old_ones_stay(cluster, tmp_path, old, new, cause):
    keys = Keys(tmp_path / "keys", old)
    node = cluster.add(*keys.flags)
    keys.secret.write_text(NEW)
    BAD_FILES[cause](keys, old, new)
    refused = shufflefs("reload", node.mount, check=False)
    assert refused.returncode == 1
    assert cause in refused.stderr.decode()
    assert [answer(node, secret, old) for secret in (OLD, TOKEN, NEW)] == [200, 200, 401]
    assert NEW not in node.log_text() + refused.stderr.decode()


def test_sighup_reloads_and_a_read_only_mount_can_too(cluster, tmp_path, old):
    keys = Keys(tmp_path / "keys", old)
    node = cluster.add(*keys.flags, "--options", "ro")
    keys.token.write_text("second")
    node.process.send_signal(signal.SIGHUP)
    eventually(lambda: answer(node, "second", old) == 200)
    keys.token.write_text("third")
    shufflefs("reload", node.mount)
    assert [answer(node, token, old) for token in (TOKEN, "second", "third")] == [401, 401, 200]


def test_files_that_are_swapped_through_a_link_count_only_at_a_reload(cluster, tmp_path, old):
    """As Kubernetes does it. The paths are relative, and the daemon leaves that folder."""
    keys, link = Keys(tmp_path / "first", old), tmp_path / "current"
    link.symlink_to("first")
    tracker = cluster.add(*keys.flags)
    relative = (str(word).replace(str(keys.folder), "current") for word in keys.flags)
    node = cluster.add(*relative, start=False)
    shufflefs("mount", node.mount, "--store", node.store, *node.flags, cwd=tmp_path)
    try:
        (keys.folder.rename(tmp_path / "second") / "token").write_text("second")
        link.unlink()
        link.symlink_to("second")
        moved = (str(word).replace("/first/", "/second/") for word in keys.flags)
        assert fill([cluster.add(*moved)], KIB) == [read(node)] == [read(tracker)]
        assert answer(node, "second", old) == 401
        shufflefs("reload", node.mount)
        assert answer(node, "second", old) == 200
    finally:
        shufflefs("unmount", node.mount)


@pytest.mark.parametrize(
    "content",
    [b"a\n\xfe\x01" + b"b" * 30, b"A" * 64 + b"\nQQ==", b"one\ntwo\nthree"],
    ids=["random bytes", "wrapped", "three lines"],
)
def test_a_line_of_one_secret_is_no_secret(cluster, tmp_path, content):
    (tmp_path / "secret").write_bytes(content)
    nodes = [cluster.add("--secret-file", tmp_path / "secret") for _ in range(2)]
    assert fill(nodes[:1], KIB) == [read(nodes[1])]
    for line in content.split(b"\n"):
        (tmp_path / "line").write_bytes(line)
        assert "secret" in refusal_to_mount(
            cluster.add("--secret-file", tmp_path / "line", start=False)
        )


def test_tls_before_1_2_is_refused(cluster, tmp_path, old):
    node = cluster.add(*Keys(tmp_path / "keys", old).flags)
    for version in ("1", "1_1", "1_2", "1_3"):
        words = ("-connect", node.address, f"-tls{version}", "-cipher", "ALL@SECLEVEL=0")
        done = run("openssl", "s_client", *words, check=False)
        assert (done.returncode == 0) == (version in ("1_2", "1_3")), version
