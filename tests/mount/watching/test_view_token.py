"""The view token opens the views and nothing else, and those show it no data."""

import errno
import json

import pytest
from kit.cluster import curl, fails_with, refusal_to_mount
from kit.harness import commit, eventually, shufflefs, status
from kit.watching import SECRET, TOKEN, credential_flags, get, watch
from kit.wire import COPY, LEGACY_TRACKER, LIST, MEASURE, READ, TRACKER

VIEWS = ["/", "/page/main.js", "/page/style.css", "/v1/status", "/metrics"]
OTHERS = [TRACKER, LEGACY_TRACKER, "/v2/elected/tracker", READ, MEASURE, LIST, COPY]
AS_BEARER, AS_PASSWORD = ("--oauth2-bearer", TOKEN), ("--user", f"anybody:{TOKEN}")


@pytest.mark.parametrize("transfer", ["threads", "event"])
def test_the_token_opens_only_the_views(cluster, tmp_path, transfer):
    node = cluster.add(*credential_flags(tmp_path), "--transfer", transfer)
    job = node.create(partitions=1, maps=1)
    commit(job, "m", b"record\n")
    before = status(job)
    blocks = ["/v1/block/job/m/0", "/page/../v1/block/job/m/0", "/page/%2e%2e/v1/block/job/m/0"]
    for credential in (AS_BEARER, AS_PASSWORD):
        for path in VIEWS:
            assert get(node, path, None, *credential)[0] == 200, path
        for path in [*VIEWS, "/healthz", "/page/tracker", *OTHERS]:
            for method in ("POST", "PUT", "DELETE"):
                assert get(node, path, None, *credential, "-X", method)[0] == 401, (method, path)
        for path in [*OTHERS, *blocks, "/unknown"]:
            code, body = get(node, path, None, *credential, "--path-as-is")
            assert code == (404 if path.startswith("/page/") else 401), path
            assert b"record" not in body
    assert status(job) == before
    assert get(node, blocks[0], SECRET) == (200, b"record\n")
    # A browser would send this to any route that another site points it to.
    assert get(node, blocks[0], None, "--user", f":{SECRET}")[0] == 401
    assert get(node, "/v1/status", None, "--user", f":{SECRET}")[0] == 200


def test_views_ask_for_a_password_and_forbid_foreign_content(cluster, tmp_path):
    node = cluster.add(*credential_flags(tmp_path))
    for path in VIEWS:
        for wrong in ((), ("--user", f"{TOKEN}:"), ("--oauth2-bearer", TOKEN + "x")):
            code, reply = get(node, path, None, "--include", *wrong)
            assert code == 401 and b"WWW-Authenticate: Basic realm=" in reply
        reply = get(node, path, TOKEN, "--include")[1]
        assert b"Content-Security-Policy: default-src 'none'; script-src 'self';" in reply
        assert b"X-Content-Type-Options: nosniff" in reply
    assert curl(f"http://{node.address}/healthz") == (200, b"ok\n")


def test_the_token_is_shown_no_data_and_nothing_within_a_private_shuffle(cluster, tmp_path):
    node = cluster.add(*credential_flags(tmp_path))
    for name in ("open", "private"):
        job = node.create(name, format="csv", header=True, combine="sum:2", partitions=2)
        commit(job, f"{name}-map", b"a,b\nCONFIDENTIAL-KEY,1\n")
        fails_with(errno.EINVAL, commit, job, f"{name}-bad", b"a,b\nk,CONFIDENTIAL-VALUE\n")
    (node.mount / "private").chmod(0o700)
    titled = node.create("titled", format="csv", header=True, key=0, partitions=1)
    commit(titled, "m", b"CONFIDENTIAL TITLE,,\na,b,c\n1,2,3\n")
    node.create("ranged", partitioner="range", bound="CONFIDENTIAL-BOUND", partitions=2)

    names = ("open", "private", "titled", "ranged")
    eventually(lambda: watch(node, SECRET, shuffle="private")["shuffle"]["failed"])
    full = {name: watch(node, SECRET, shuffle=name)["shuffle"] for name in names}
    assert "CONFIDENTIAL" in full["open"]["failed_maps"][0]["message"]
    assert "CONFIDENTIAL" in full["private"]["failed_maps"][0]["message"]
    assert "CONFIDENTIAL" in json.dumps(full["titled"]["warnings"])
    paths = [*VIEWS, "/healthz", *(f"/v1/status?shuffle={name}" for name in names)]
    for path in paths + [f"/v1/status?id={each['id']}" for each in full.values()]:
        code, body = get(node, path, TOKEN)
        assert code == 200 and b"CONFIDENTIAL" not in body and b"private-" not in body, path
    gist = [{"map": "open-bad.tmp", "message": "a record does not fit the settings"}]
    assert watch(node, TOKEN, shuffle="open")["shuffle"]["failed_maps"] == gist
    private = watch(node, TOKEN, shuffle="private")["shuffle"]
    assert (private["shown"], private["failed"]) == ("counts", 1) and "sizes" not in private


def test_a_node_without_a_secret_hides_private_shuffles(cluster):
    node = cluster.add()
    node.create("private", private=True)
    node.create("open")
    assert watch(node, shuffle="private")["shuffle"]["shown"] == "counts"
    assert watch(node, shuffle="open")["shuffle"]["shown"] == "all"


def test_a_token_that_would_protect_nothing_is_refused(cluster, tmp_path):
    flags = credential_flags(tmp_path)
    same = cluster.add(*flags[:3], flags[1], start=False)
    alone = shufflefs("mount", same.mount, "--store", same.store, *flags[2:], check=False)
    assert alone.returncode == 2 and b"needs --listen and --secret-file" in alone.stderr
    assert "must differ from the secret" in refusal_to_mount(same)
