"""Network namespaces on one bridge, which a test can cut off from it."""

import itertools
import subprocess

import pytest

from kit.harness import run


class Host:
    """`enter` is the prefix that runs a command there."""

    def __init__(self, ip):
        self.ip = ip
        words = ["unshare", "--net", "sh", "-c", "echo && exec cat"]
        self.holder = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.holder.stdout.readline() == b"\n"
        self.enter = ["nsenter", f"--net=/proc/{self.holder.pid}/ns/net"]
        self.port = f"port{self.holder.pid}"
        self._ports = itertools.count(20000)

    def new_address(self):
        return f"{self.ip}:{next(self._ports)}"

    def configure(self, *commands):
        run(*self.enter, "ip", "-batch", "-", input="".join(f"{c}\n" for c in commands).encode())


class Network:
    """Its hosts are 10.0.0.1 and so on. It has no link to the machine's own network."""

    def __enter__(self):
        if run("unshare", "--net", "ip", "link", "add", "type", "veth", check=False).returncode:
            pytest.skip("network namespaces with veth links cannot be made")
        self.hub, self.hosts = Host(None), []
        self.hub.configure("link add hub up type bridge")
        return self

    def __exit__(self, *_):
        for host in [*self.hosts, self.hub]:
            host.holder.kill()
            host.holder.communicate(timeout=30)

    def add_host(self):
        self.hosts.append(host := Host(f"10.0.0.{len(self.hosts) + 1}"))
        self.hub.configure(
            f"link add {host.port} up master hub type veth peer eth0 netns {host.holder.pid}"
        )
        host.configure(f"address add {host.ip}/24 dev eth0", "link set eth0 up", "link set lo up")
        return host

    def cut_off(self, host):
        """Its link stays up, and its packets go nowhere."""
        self.hub.configure(f"link set {host.port} nomaster")

    def reconnect(self, host):
        self.hub.configure(f"link set {host.port} master hub")
