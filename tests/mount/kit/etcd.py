"""Real etcd servers, on addresses of the test's own."""

import base64
import contextlib
import json
import os
import shutil
import signal
import subprocess

import pytest

from kit.cluster import new_address
from kit.harness import eventually, run

# Its defaults, of 100 and 1000, would add a second to each start.
QUICK = ("--heartbeat-interval", "50", "--election-timeout", "500")


def require_etcd():
    if not shutil.which("etcd"):
        pytest.skip("etcd is not installed; Debian has it in etcd-server")


def encode(data):
    return base64.b64encode(data.encode() if isinstance(data, str) else data).decode()


class Member:
    """One server. `tls` is (certificate, key, authority), and clients then need a certificate."""

    def __init__(self, folder, name, host, tls):
        self.name, self.folder, self.log = name, folder / name, folder / f"{name}.log"
        self.prefix = host.enter if host else []
        self.address = host.new_address() if host else new_address()
        self.peer_url = f"http://{host.new_address() if host else new_address()}"
        self.url = f"{'https' if tls else 'http'}://{self.address}"
        self.tls = tls
        self.flags = []
        self.process = None

    def start(self):
        """Does not wait, since it answers only once it has a quorum."""
        words = [*self.prefix, "etcd", "--name", self.name, "--data-dir", self.folder, *self.flags]
        words += ["--listen-client-urls", self.url, "--advertise-client-urls", self.url]
        words += ["--listen-peer-urls", self.peer_url]
        words += ["--initial-advertise-peer-urls", self.peer_url]
        if self.tls:
            words += ["--cert-file", self.tls[0], "--key-file", self.tls[1]]
            words += ["--trusted-ca-file", self.tls[2], "--client-cert-auth"]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [str(word) for word in words],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={"PATH": os.environ["PATH"]},  # no ETCD_ variable or proxy of the user's
            )

    def kill(self):
        self.process.kill()
        self.process.wait(timeout=60)
        self.process = None

    def restart(self):
        if self.process:
            self.kill()
        self.start()

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def call(self, path, request, timeout=10):
        words = [*self.prefix, "curl", "-q", "--silent", "--show-error", "--fail-with-body"]
        words += ["--noproxy", "*", "--max-time", timeout, "--data-binary", "@-"]
        if self.tls:
            words += ["--cert", self.tls[0], "--key", self.tls[1], "--cacert", self.tls[2]]
        done = run(*words, f"{self.url}/v3/{path}", input=json.dumps(request).encode(), check=False)
        if done.returncode != 0:
            raise OSError(f"{self.url}: {done.stderr!r} {done.stdout!r}")
        return json.loads(done.stdout)

    def answers(self):
        assert self.process.poll() is None, self.log.read_text(errors="replace")[-4000:]
        try:
            return self.call("kv/range", {"key": encode("-")}, timeout=0.5)
        except OSError:
            return False

    def status(self):
        return self.call("maintenance/status", {})


class Etcd:
    """A cluster that runs within `with`. `mount` takes `*etcd.flags`.

    Members are on loopback, or else on the first `hosts` of a kit.network.Network.
    """

    def __init__(self, folder, count=1, flags=QUICK, hosts=None, tls=None):
        folder.mkdir(parents=True, exist_ok=True)
        self.members = [Member(folder, f"etcd{n}", hosts and hosts[n], tls) for n in range(count)]
        everyone = ",".join(f"{member.name}={member.peer_url}" for member in self.members)
        for member in self.members:
            member.flags = ["--initial-cluster", everyone, "--pre-vote", *flags]
        self.urls = ",".join(member.url for member in self.members)
        self.flags = ("--etcd", self.urls)

    def __enter__(self):
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            for member in self.members:
                member.start()
            self.await_members()
            on_failure.pop_all()
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        for member in self.running():
            member.kill()

    def running(self):
        return [member for member in self.members if member.process]

    def await_members(self):
        for member in self.running():
            eventually(member.answers, timeout=60)

    def leader(self):
        """The member that leads etcd itself. None may be paused."""
        self.await_members()
        statuses = {member: member.status() for member in self.running()}
        return next(m for m, s in statuses.items() if s["leader"] == s["header"]["member_id"])

    def call(self, path, request):
        return self.running()[0].call(path, request)

    def items(self, prefix):
        """The keys that start so, and their values."""
        reply = self.call("kv/range", self._range(prefix))
        return {
            base64.b64decode(pair["key"]).decode(): base64.b64decode(pair.get("value", ""))
            for pair in reply.get("kvs", [])
        }

    def put(self, key, value):
        self.call("kv/put", {"key": encode(key), "value": encode(value)})

    def delete(self, prefix):
        self.call("kv/deleterange", self._range(prefix))

    def compact(self):
        """Drops old revisions now, as --auto-compaction-retention does in time."""
        revision = self.call("kv/put", {"key": encode("-")})["header"]["revision"]
        self.call("kv/compaction", {"revision": revision, "physical": True})

    @staticmethod
    def _range(prefix):
        return {"key": encode(prefix), "range_end": encode(prefix.encode() + b"\xff")}


def tracker_among(nodes, timeout=30):
    """Waits until one of these nodes is the tracker, and returns it. None may be paused."""
    return eventually(lambda: next((n for n in nodes if n.info()["tracker"]), None), timeout)
