"""Real daemons on real mounts, for every test in this folder."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("SHUFFLEFS_BUILD", ROOT / "build")).resolve()
BINARY = BUILD / "shufflefs"
ENVIRONMENT = {**os.environ, "PATH": f"{BUILD}:{os.environ['PATH']}", "LC_ALL": "C"}
# A service has neither, so no test may depend on them.
for _name in ("SHELL", "TERM"):
    ENVIRONMENT.pop(_name, None)


def run(*words, check=True, timeout=60, **options):
    """Runs a command with the build on PATH. Its output is bytes."""
    options.setdefault("env", ENVIRONMENT)
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    words = [word if isinstance(word, bytes) else str(word) for word in words]
    done = subprocess.run(words, capture_output=True, timeout=timeout, check=False, **options)
    assert not check or done.returncode == 0, f"{words}: {done.returncode}: {done.stderr!r}"
    return done


def shufflefs(*words, **options):
    return run(BINARY, *words, **options)


def shell(script, interpreter="bash", **options):
    return run(interpreter, "-c", script, **options)


def preloading(name):
    """The environment for a library of tests/faults. The loader would ignore a missing one."""
    library = BUILD / f"lib{name}.so"
    assert library.exists(), f"{library} has not been built"
    return {"LD_PRELOAD": str(library), "ASAN_OPTIONS": "verify_asan_link_order=0"}


def eventually(condition, timeout=15):
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def status(job):
    return json.loads((job / "status").read_bytes())


def commit(job, name, data):
    """Writes a map the guaranteed way."""
    draft = job / "map" / f"{name}.tmp"
    draft.write_bytes(data)
    draft.rename(job / "map" / name)


def partitions(job):
    """The listed partitions' bytes, in order."""
    return [path.read_bytes() for path in sorted((job / "reduce").iterdir())]


class Node:
    """One daemon, run in the foreground so that its exit status and sanitizer reports show."""

    def __init__(self, folder, flags=(), prefix=(), env=None, store=None):
        self.mount = folder / "mount"
        self.store = store or folder / "store"
        self.log = folder / "log"
        self.flags = [str(flag) for flag in flags]
        self.prefix = [str(word) for word in prefix]
        self.env = {**ENVIRONMENT, **(env or {})}
        self.process = None
        self.mount.mkdir(parents=True)

    def _is_mounted(self):
        return f" {self.mount} fuse.shufflefs " in Path("/proc/mounts").read_text()

    def _answers(self):
        assert self.process.poll() is None, f"the daemon ended: {self.log_text()}"
        try:
            return self.info()["pid"] > 0
        except OSError:
            return False

    def start(self):
        words = [BINARY, "mount", self.mount, "--store", self.store, "--foreground", *self.flags]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [*self.prefix, *words],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self.env,
            )
        eventually(self._answers, timeout=60)
        return self

    def stop(self):
        """Unmounts as a user would, and requires a clean exit."""
        shufflefs("unmount", self.mount)
        code = self.process.wait(timeout=60)
        self.process = None
        assert code == 0, self.log_text()

    def kill(self):
        """Leaves a stale mount, which the next start clears."""
        self.process.kill()
        self.process.wait(timeout=60)
        self.process = None

    def restart(self):
        self.stop()
        return self.start()

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def close(self):
        """Ends it whatever its state. Returns what went wrong, or None."""
        problem = None
        try:
            if self.process:
                self.resume()
                self.process.terminate()
                if self.process.wait(timeout=30) != 0:
                    problem = f"exit status {self.process.returncode}: {self.log_text()}"
        except subprocess.TimeoutExpired:
            self.kill()
            problem = f"it ignored SIGTERM: {self.log_text()}"
        if self._is_mounted():
            run("fusermount3", "-uz", self.mount, check=False)
        return problem

    def log_text(self):
        return self.log.read_text(errors="replace")[-8000:]

    def info(self):
        return json.loads((self.mount / ".node").read_bytes())

    @property
    def address(self):
        return self.info()["address"]

    def create(self, name="job", **settings):
        """Makes a shuffle and returns its path. A list gives its flag several times."""
        words = []
        for key, value in settings.items():
            for item in value if isinstance(value, list) else [value]:
                words += [f"--{key}", str(item).lower() if isinstance(item, bool) else item]
        shufflefs("create", self.mount / name, *words)
        return self.mount / name

    def stored_files(self):
        """Every file of a map or a spill."""
        folders = (self.store / "shuffles", self.store / "scratch")
        return sorted(
            Path(top) / name for f in folders for top, _, names in os.walk(f) for name in names
        )
