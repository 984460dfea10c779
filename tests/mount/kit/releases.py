"""Builds earlier releases from the history, and runs nodes on them."""

import fcntl
import os
import shutil

import pytest

from kit.harness import BUILD, ROOT, run

FIRST_RELEASE = "8ecf2f1"


def build_release(commit):
    """Its `shufflefs`, which is kept in the build directory for later runs."""
    folder = BUILD / "releases" / commit
    binary, source, build = folder / "shufflefs", folder / "source", folder / "build"
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # tests run in several processes
        if binary.exists():
            return binary
        if not shutil.which("git"):
            pytest.skip("git is not installed")
        archive = run("git", "-C", ROOT, "archive", commit, check=False)
        if archive.returncode != 0:
            pytest.skip(f"the history lacks {commit}: {archive.stderr.decode().strip()}")
        source.mkdir(exist_ok=True)
        run("tar", "-x", "-C", source, input=archive.stdout)
        # Without optimisation it builds several times as fast.
        options = ["-DCMAKE_BUILD_TYPE=None", "-DBUILD_TESTING=OFF"]
        run("cmake", "-S", source, "-B", build, *options, timeout=120)
        run("cmake", "--build", build, "--target", "shufflefs", "-j", os.cpu_count(), timeout=400)
        (build / "shufflefs").rename(binary)
        shutil.rmtree(source)
        shutil.rmtree(build)
    return binary


def in_place_of_the_build(binary):
    """A Node's `prefix` that runs this binary. Without it, the node's next start is an upgrade."""
    return ["sh", "-c", 'shift; exec "$0" "$@"', binary]
