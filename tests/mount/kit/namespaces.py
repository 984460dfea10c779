"""A private mount namespace, for tests that must see other system files than the machine's."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest

from kit.harness import run, shell

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="it needs root")


class Namespace:
    def __init__(self, pid):
        self.pid = pid
        self.enter = ["nsenter", f"--target={pid}", "--mount", "--"]

    def run(self, *words, **options):
        return run(*self.enter, *words, **options)

    def mounts(self):
        """The mount points of shufflefs in it."""
        lines = Path(f"/proc/{self.pid}/mounts").read_text().splitlines()
        return [Path(f[1]) for f in map(str.split, lines) if f[2] == "fuse.shufflefs"]


@contextlib.contextmanager
def mount_namespace(keeping=""):
    """Whatever is mounted in it goes away with it. Of FUSE mounts it has only `keeping`."""
    if shell("unshare --mount true", check=False).returncode != 0:
        pytest.skip("mount namespaces cannot be made")
    # Its copies of other tests' mounts would keep their daemons alive after an unmount.
    script = """
        for point in $(awk '$3 ~ /^fuse/ { print $2 }' /proc/self/mounts); do
            [ "$point" = "$0" ] || umount --no-canonicalize --internal-only --lazy "$point"
        done
        echo ready; exec cat"""
    words = ["unshare", "--mount", "--propagation=private", "sh", "-c", script, keeping]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"ready\n"
        namespace = Namespace(holder.pid)
        try:
            yield namespace
        finally:
            for point in namespace.mounts():
                namespace.run("umount", "--no-canonicalize", "--lazy", point, check=False)
