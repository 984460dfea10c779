"""Addresses, sample shuffles and what the cluster tests ask of a node."""

import errno
import itertools
import json
import os
import random
import shutil
import socket
from pathlib import Path

import pytest
import xxhash

from kit.harness import commit, eventually, run

KIB, MIB = 1 << 10, 1 << 20

# A loopback address for this process alone, so that no other test takes a port that is left idle.
HOST = ".".join(map(str, (127, *(os.getpid() + (1 << 22)).to_bytes(3, "big"))))
_ports = itertools.count(20000)


def new_address():
    return f"{HOST}:{next(_ports)}"


def pause(node):
    """Returns once every thread has stopped, which on a busy machine is not at once."""
    node.pause()

    def is_stopped(thread):
        try:
            return "\nState:\tT" in (thread / "status").read_text()
        except (FileNotFoundError, ProcessLookupError):
            return True

    eventually(lambda: all(map(is_stopped, Path(f"/proc/{node.process.pid}/task").iterdir())))


def set_flag(node, flag, value):
    """Takes effect at the node's next start."""
    node.flags[node.flags.index(flag) + 1] = value


def records(seed, size):
    """About `size` bytes of 128-byte lines that compress badly."""
    text = random.Random(seed).randbytes(size // 128 * 63).hex().encode()
    return b"".join(
        b"%s\t%s\n" % (text[at : at + 8], text[at + 8 : at + 126])
        for at in range(0, len(text), 126)
    )


def partition_of(maps, partition, count):
    """What the hash partitioner must give for these maps' records."""
    lines = (line for data in maps for line in data.splitlines(keepends=True))
    return b"".join(
        line for line in lines if xxhash.xxh3_64_intdigest(line[:8]) % count == partition
    )


def fill(owners, size, name="job", **settings):
    """Makes a complete shuffle with the map `mN` on owner N, and returns the maps' records."""
    owners[0].create(name, **{"partitions": 1, "maps": len(owners), "sync": False, **settings})
    maps = [records(f"{name}{number}", size) for number in range(len(owners))]
    for number, (owner, data) in enumerate(zip(owners, maps, strict=True)):
        commit(owner.mount / name, f"m{number}", data)
    return maps


def read(node, name="job", partition=0):
    return (node.mount / name / "reduce" / str(partition)).read_bytes()


def fails_with(code, function, *arguments):
    with pytest.raises(OSError) as caught:
        function(*arguments)
    assert errno.errorcode[caught.value.errno] == errno.errorcode[code]


def read_until_error(path):
    """The bytes that came, and the errno that ended them, or 0."""
    parts = []
    try:
        with open(path, "rb", buffering=0) as file:
            while part := file.read(128 * KIB):
                parts.append(part)
    except OSError as error:
        return b"".join(parts), error.errno
    return b"".join(parts), 0


def refusal_to_mount(node):
    """Starts a node that must not come up, and returns what it says."""
    words = ["shufflefs", "mount", node.mount, "--store", node.store, *node.flags]
    done = run(*words, check=False, env=node.env)
    if done.returncode == 0:
        run("shufflefs", "unmount", node.mount)
    assert done.returncode == 1, done.stderr
    assert not os.path.ismount(node.mount)
    return done.stderr.decode()


def curl(url, *options):
    """The status, which is 0 if no answer came, and the body."""
    words = ["curl", "-q", "--silent", "--noproxy", "*", "--write-out", "%{http_code}"]
    output = run(*words, *options, url, check=False).stdout
    return int(output[-3:]), output[:-3]


def metrics(node):
    code, body = curl(f"http://{node.flags[1]}/metrics")
    assert code == 200
    samples = (line.split() for line in body.decode().splitlines() if not line.startswith("#"))
    return {name.removeprefix("shufflefs_"): json.loads(value) for name, value in samples}


def requests(tracker):
    """How many it has answered, heartbeats aside."""
    counts = metrics(tracker)
    return counts["tracker_requests_total"] - counts["tracker_heartbeats_total"]


def connect(address):
    host, port = address.split(":")
    return socket.create_connection((host, int(port)), timeout=30)


def destroy(node):
    """The machine is gone, with its disk."""
    node.kill()
    shutil.rmtree(node.store)


def held(node):
    """How many outputs its store has, unless they are merged."""
    return sum(path.suffix == ".meta" for path in node.stored_files())
