"""A node's socket: the secret, TLS, limits, metrics, and blocks for curl."""

import errno
import re

import pytest
from kit.certificates import make_certificate, tls_flags
from kit.cluster import (
    HOST,
    KIB,
    MIB,
    connect,
    curl,
    fails_with,
    fill,
    metrics,
    partition_of,
    read,
    refusal_to_mount,
)
from kit.harness import commit, eventually, run, status
from kit.wire import (
    FRAME_HEADER,
    LEGACY_TRACKER,
    LIST,
    MEASURE,
    READ,
    TRACKER,
    block_request,
    checksummed,
    decode,
    encode,
    post,
)
from xxhash import xxh3_64_intdigest

both_transfers = pytest.mark.parametrize("transfer", ["threads", "event"])


def secret_flags(folder, secret):
    path = folder / f"secret-{secret.encode().hex()}"
    path.write_text(secret + "\n")
    return "--secret-file", path


@both_transfers
def test_every_route_needs_the_secret(cluster, tmp_path, transfer):
    flags = (*secret_flags(tmp_path, "c2VjcmV0+/="), "--transfer", transfer)
    owner, reader = cluster.add(*flags), cluster.add(*flags)
    (data,) = fill([owner], KIB)
    assert read(reader) == data

    base = f"http://{owner.address}"
    for path in (TRACKER, LEGACY_TRACKER, READ, MEASURE, LIST):
        assert post(owner.address, path, b"")[0] == 401, path
    for path in ("/metrics", "/v1/block/job/m0/0", "/unknown"):
        assert curl(base + path)[0] == 401, path
    for wrong in ("c2VjcmV0+/", "c2VjcmV0+/=c", "c2VjcmV0+/-", "c2VjcmV0+/=" * 2):
        assert curl(base + "/metrics", "--oauth2-bearer", wrong)[0] == 401, wrong
    assert curl(base + "/v1/block/job/m0/0", "--oauth2-bearer", "c2VjcmV0+/=") == (200, data)


def test_a_node_with_a_wrong_secret_or_none_cannot_join(cluster, tmp_path):
    tracker = cluster.add(*secret_flags(tmp_path, "any bytes: %41 é"))
    for flags in (secret_flags(tmp_path, "wrong"), ()):
        assert "secret" in refusal_to_mount(cluster.add(*flags, start=False))
    assert tracker.info()["peers"] == []
    cluster.add(*secret_flags(tmp_path, "any bytes: %41 é"))
    assert "empty" in refusal_to_mount(cluster.add(*secret_flags(tmp_path, ""), start=False))


def test_a_peer_that_refuses_the_secret_is_an_error_that_says_so(cluster, tmp_path):
    reader = cluster.add(*secret_flags(tmp_path, "right"))
    proxy = cluster.proxy(None)
    # The proxy does not pass the secret on.
    owner = cluster.add(*secret_flags(tmp_path, "right"), "--advertise", proxy.address)
    proxy.target = owner.flags[1]
    fill([owner], KIB)
    fails_with(errno.EIO, read, reader)
    message = status(reader.mount / "job")["last_error"]
    assert "secret" in message and proxy.address in message


def test_listening_beyond_loopback_needs_a_secret(make_node):
    if run("unshare", "--net", "true", check=False).returncode != 0:
        pytest.skip("a network namespace cannot be made")
    node = make_node(start=False)
    words = ["mount", node.mount, "--store", node.store, "--foreground", "--listen", "0.0.0.0:7300"]
    done = run("unshare", "--net", "shufflefs", *words, check=False)
    assert done.returncode != 0 and b"--secret-file" in done.stderr


@both_transfers
def test_tls_carries_blocks_and_refuses_plain_http(cluster, tmp_path, transfer):
    ours = make_certificate(tmp_path, "ours")
    flags = (*tls_flags(tmp_path, "node", HOST, ours, ours), "--transfer", transfer)
    nodes = [cluster.add(*flags), cluster.add(*flags)]
    maps = fill(nodes, MIB)
    assert read(nodes[0]) == read(nodes[1]) == b"".join(maps)

    url = f"{nodes[0].address}/v1/block/job/m1/0"
    assert curl(f"https://{url}", "--cacert", ours[0], "--location") == (200, maps[1])
    assert curl(f"https://{url}")[0] == curl(f"http://{url}")[0] == 0


def test_tls_verifies_the_tracker_and_each_peer(cluster, tmp_path):
    ours, theirs = make_certificate(tmp_path, "ours"), make_certificate(tmp_path, "theirs")
    tracker = cluster.add(*tls_flags(tmp_path, "tracker", HOST, ours, ours))
    distrustful = cluster.add(*tls_flags(tmp_path, "other", HOST, theirs, theirs), start=False)
    assert "certificate" in refusal_to_mount(distrustful)

    for name, host, signer in (("unsigned", HOST, theirs), ("misnamed", "127.0.0.2", ours)):
        fill([cluster.add(*tls_flags(tmp_path, name, host, signer, ours))], KIB, name)
        fails_with(errno.EIO, read, tracker, name)
        assert "certificate" in status(tracker.mount / name)["last_error"]
    assert tracker.info()["fetched_bytes"] == 0


def test_curl_fetches_a_block_through_any_node(cluster):
    other, owner = cluster.add(), cluster.add()
    maps = fill([owner], MIB, partitions=3)
    base = f"http://{owner.address}/v1/block"
    for number in range(3):
        assert curl(f"{base}/job/m0/{number}") == (200, partition_of(maps, number, 3))

    commit(owner.create("a b", partitions=2, partitioner="field:1"), "50%?", b"1\tone\n")
    url = f"http://{other.address}/v1/block/a%20b/50%25%3F"
    assert curl(f"{url}/1")[0] == 307
    assert curl(f"{url}/1", "--location") == (200, b"1\tone\n")
    assert curl(f"{url}/0", "--location") == (200, b"")

    for path in ("job/m0/3", "job/m0/01", "job/m0/-1", "job/m0", "job/m1/0", "none/m0/0", ""):
        assert curl(f"{base}/{path}")[0] == 404, path
    for path in ("../identity/0", "job/../0", "job/..%2F..%2Fidentity/0", "x" * 300 + "/m0/0"):
        assert curl(f"{base}/{path}", "--path-as-is")[0] in (400, 404), path


def test_curl_gets_no_damaged_block(cluster):
    owner = cluster.add()
    (data,) = fill([owner], MIB, compress="none")
    (stored,) = (path for path in owner.stored_files() if path.suffix == ".data")
    stored.write_bytes(data[:-2] + b"!\n")
    url = f"http://{owner.address}/v1/block/job/m0/0"
    done = run("curl", "-q", "--silent", "--noproxy", "*", "--fail", url, check=False)
    assert done.returncode != 0 and data.startswith(done.stdout)
    assert curl(url)[0] == 503


def ids_of_a_map(cluster, size, *flags):
    """An owner's address, its map's bytes, and the ids of node, shuffle and attempt."""
    reader = cluster.add()
    owner, proxy = cluster.add_behind_proxy(*flags)
    (data,) = fill([owner], size, compress="none")
    bodies = []
    proxy.on(MEASURE, lambda call: (bodies.append(call.body), call.relay()))
    assert read(reader) == data
    node, shuffle, _, _, attempt, *_ = decode(bodies[0])
    assert node == int(owner.info()["id"], 16)
    return proxy.target, data, node, shuffle, attempt


def test_replies_have_the_documented_form(cluster):
    address, data, node, shuffle, attempt = ids_of_a_map(cluster, 10 * KIB)
    request = block_request(node, shuffle, [(attempt, 0, 5, 10)])
    assert post(address, MEASURE, request) == (200, checksummed(encode(len(data))))
    assert post(address, LIST, request) == (200, checksummed(encode(0, len(data), 80)))
    code, reply = post(address, READ, request)
    assert code == 200 and reply[FRAME_HEADER.size :] == data
    assert FRAME_HEADER.unpack_from(reply)[:4] == (0, len(data), len(data), xxh3_64_intdigest(data))


@both_transfers
def test_bad_and_oversized_batches_are_refused(cluster, transfer):
    address, data, node, shuffle, attempt = ids_of_a_map(cluster, MIB, "--transfer", transfer)
    byte, whole = (attempt, 0, 0, 1), (attempt, 0, 0, len(data))
    good = block_request(node, shuffle, [byte])
    for path, body, expected in [
        (MEASURE, block_request(node, shuffle, [byte] * 4096), 200),
        (MEASURE, block_request(node, shuffle, [byte] * 4097), 413),
        (READ, block_request(node, shuffle, [whole] * 65), 413),
        (READ, block_request(node, shuffle, []), 400),
        (READ, block_request(node ^ 1, shuffle, [byte]), 410),
        (READ, block_request(node, shuffle, [(attempt ^ 1 << 40, 0, 0, 1)]), 410),
        (READ, block_request(node, shuffle, [(attempt, 0, len(data), 1)]), 400),
        (READ, good[:-1] + bytes([good[-1] ^ 1]), 400),
        (READ, checksummed(good[:-10]), 400),
        (READ, b"", 400),
        (TRACKER, good, 404),
        ("/v2/blocks/read", good, 404),
        (READ, good, 200),
    ]:
        code, reply = post(address, path, body)
        assert code == expected, (path, body[:60], reply[:200])
    for path in (TRACKER, LEGACY_TRACKER):
        assert post(cluster.tracker_address, path, checksummed(b"\xff" * 40))[0] == 400
    assert curl(f"http://{cluster.tracker_address}/v1/block/job/m0/0")[0] == 307  # it is not lost


@both_transfers
def test_oversized_bodies_are_refused(cluster, transfer):
    node = cluster.add("--transfer", transfer)
    for path, length in ((READ, 256 * KIB + 1), (TRACKER, 48 * MIB + 1)):
        with connect(node.address) as link:
            link.sendall(
                f"POST {path} HTTP/1.1\r\nHost: a\r\nContent-Length: {length}\r\n\r\n".encode()
            )
            assert link.recv(12) == b"HTTP/1.1 413"
    with pytest.raises(ConnectionError):  # chunked, so the length is not announced
        post(node.address, READ, (bytes(64 * KIB) for _ in range(8)))
    assert metrics(node)["refused_requests_total"] == 2


@both_transfers
def test_idle_connections_cannot_take_all_descriptors(cluster, transfer):
    node = cluster.add("--transfer", transfer, prefix=["prlimit", "--nofile=256"])
    links = [connect(node.address) for _ in range(300)]
    (data,) = fill([node], KIB, partitions=1)
    assert read(node) == data
    for link in links:
        link.close()
    eventually(lambda: curl(f"http://{node.address}/v1/block/job/m0/0") == (200, data))


def test_metrics_are_in_prometheus_format_and_count_the_work(cluster):
    reader, owner = cluster.add(), cluster.add()
    (data,) = fill([owner], MIB)
    assert read(reader) == data
    fails_with(errno.EINVAL, commit, owner.create("bad", key=2), "m", b"one field\n")

    text = curl(f"http://{owner.address}/metrics")[1].decode()
    metric = r"# HELP (shufflefs_[a-z_]+) .+\n# TYPE \1 (counter|gauge)\n\1 \d+\n"
    assert re.match(f"(?:{metric})+# HELP shufflefs_disk_", text)
    fetching, serving = metrics(reader), metrics(owner)
    assert fetching["fetched_bytes_total"] == serving["served_bytes_total"] > MIB / 2
    assert fetching["fetch_requests_total"] == serving["served_requests_total"] > 0
    assert fetching["tracker_requests_total"] > serving["tracker_requests_total"] == 0
    assert serving["written_bytes_total"] == len(data) + len(b"one field\n")
    assert (serving["commits_total"], serving["failed_attempts_total"]) == (1, 1)
    assert (serving["peers_alive"], serving["peers_silent"], serving["tracker_up"]) == (1, 0, 1)
    assert serving["memory_budget_bytes"] == 256 * MIB
