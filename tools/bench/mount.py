"""shufflefs daemons: starting and stopping them, and what they use."""

import json
import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from context import Bench
from files import detach
from measure import MIB, Sample
from process import SHORT, Arg, BenchError, exited, free_port, run

DEFAULT_MEMORY = 512 * MIB


@dataclass(frozen=True)
class Node:
    point: Path
    store: Path
    pid: int
    budget: int

    @property
    def job(self) -> Path:
        return self.point / "job"

    def cpu(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def peak(self) -> int:
        for line in Path(f"/proc/{self.pid}/status").read_text().splitlines():
            if line.startswith("VmHWM:"):
                return int(line.split()[1]) * 1024
        raise BenchError(f"the daemon of {self.point} has died")


class Meter:
    """What daemons use from now on: their CPU time together, and the highest peak of any."""

    def __init__(self, *nodes: Node) -> None:
        self._nodes = set(nodes)
        self._start = self._cpu()

    def _cpu(self) -> float:
        return sum(node.cpu() for node in self._nodes)

    def sample(self, seconds: float, read: float | None = None) -> Sample:
        peak = max(node.peak() for node in self._nodes)
        budget = min(node.budget for node in self._nodes)
        return Sample(seconds, read, self._cpu() - self._start, peak, budget)


def _end(pidfd: int) -> None:
    if not exited(pidfd, 5):
        with suppress(ProcessLookupError):
            signal.pidfd_send_signal(pidfd, signal.SIGKILL)
        exited(pidfd, 5)
    os.close(pidfd)


@contextmanager
def mounted(
    bench: Bench, home: Path, memory: int = DEFAULT_MEMORY, flags: Sequence[Arg] = ()
) -> Iterator[Node]:
    """Mounts on `home`/mnt. Mounting the same `home` again finds the same store."""
    point, store, log = home / "mnt", home / "store", home / "log"
    point.mkdir(exist_ok=True)
    with ExitStack() as cleanup:
        cleanup.callback(detach, point)
        try:
            options = ("--store", store, "--memory", f"{memory // MIB}M", "--log", log, *flags)
            run(bench.shufflefs, "mount", point, *options, limit=SHORT)
            pid = int(json.loads(run("cat", point / ".node", limit=SHORT))["pid"])
            cleanup.callback(_end, os.pidfd_open(pid))
            try:
                yield Node(point, store, pid, memory)
            except BaseException:
                # A second failure must not hide the first; the callbacks finish the job.
                with suppress(BenchError):
                    run(bench.shufflefs, "unmount", point, limit=10)
                raise
            run(bench.shufflefs, "unmount", point, limit=SHORT)
        except BenchError as error:
            tail = log.read_text(errors="replace")[-2000:] if log.exists() else ""
            raise BenchError(f"{error}\n{tail}".strip()) from error


@contextmanager
def nodes(
    bench: Bench, remote: bool, memory: int = DEFAULT_MEMORY, flags: Sequence[Arg] = ()
) -> Iterator[tuple[Node, Node]]:
    """A fresh node to write on and one to read on: two on loopback if `remote`, else the same."""
    with ExitStack() as stack:

        def start(*network: str) -> Node:
            home = stack.enter_context(bench.scratch())
            return stack.enter_context(mounted(bench, home, memory, (*flags, *network)))

        if remote:
            tracker = f"127.0.0.1:{free_port()}"
            writer = start("--listen", tracker)
            yield writer, start("--listen", f"127.0.0.1:{free_port()}", "--join", tracker)
        else:
            node = start()
            yield node, node
