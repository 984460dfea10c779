"""Subprocesses, each with a checked status and a time limit.

Whatever touches a mount goes through here, so that a hung mount cannot hang the harness.
"""

import os
import select
import shlex
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

Arg = str | int | Path

SHORT = 60.0
LONG = 900.0
ENV = {**os.environ, "LC_ALL": "C"}


class BenchError(Exception):
    """A command failed or a result was wrong."""


def exited(pidfd: int, limit: float) -> bool:
    return bool(select.select([pidfd], [], [], limit)[0])


def _wait(child: subprocess.Popen[bytes], limit: float) -> int | None:
    # Popen.wait polls when given a time-out, which would add up to 50 ms to a measurement.
    pidfd = os.pidfd_open(child.pid)
    try:
        return child.wait() if exited(pidfd, limit) else None
    finally:
        os.close(pidfd)


def _stop(child: subprocess.Popen[bytes]) -> None:
    for sig in (signal.SIGTERM, signal.SIGKILL):
        if child.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, sig)
            _wait(child, 5)


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")


def _failure(argv: list[str], what: str, log: IO[bytes]) -> BenchError:
    return BenchError(f"{shlex.join(argv)[:400]}: {what}\n{_text(log)[-2000:]}".strip())


def run(*command: Arg, items: Iterable[Arg] = (), limit: float = LONG) -> str:
    """Returns the command's output. `items` go to its input, separated for `xargs -0`."""
    argv = [str(arg) for arg in command]
    # Files, not pipes: a daemon that inherits a pipe would keep it open.
    with (
        tempfile.TemporaryFile() as source,
        tempfile.TemporaryFile() as out,
        tempfile.TemporaryFile() as err,
    ):
        source.write(b"".join(os.fsencode(str(item)) + b"\0" for item in items))
        source.seek(0)
        child = subprocess.Popen(
            argv, stdin=source, stdout=out, stderr=err, env=ENV, start_new_session=True
        )
        try:
            status = _wait(child, limit)
        finally:
            _stop(child)
        if status is None:
            raise _failure(argv, f"still running after {limit:g} s", err)
        if status != 0:
            raise _failure(argv, f"exit status {status}", err)
        return _text(out)


def shell(script: str, *args: Arg, items: Iterable[Arg] = ()) -> str:
    """Runs a script that fails if any stage of a pipeline does."""
    return run("bash", "-e", "-o", "pipefail", "-c", script, "bench", *args, items=items)


@contextmanager
def service(*command: Arg, ready: Callable[[], bool]) -> Iterator[None]:
    """Keeps a server running for the length of the block."""
    argv = [str(arg) for arg in command]
    with tempfile.TemporaryFile() as log:
        child = subprocess.Popen(
            argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=ENV, start_new_session=True
        )
        try:
            deadline = time.monotonic() + SHORT
            while not ready():
                if child.poll() is not None or time.monotonic() > deadline:
                    raise _failure(argv, "did not start", log)
                time.sleep(0.02)
            yield
            if child.poll():
                raise _failure(argv, f"exit status {child.returncode}", log)
        finally:
            _stop(child)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
