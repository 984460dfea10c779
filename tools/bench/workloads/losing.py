"""What it costs to be able to lose a machine: a second copy, and a tracker on etcd."""

import shutil
import subprocess
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import inputs
from context import Bench
from job import Job
from measure import Sample, Stopwatch, measure
from mount import Meter, Node, mounted
from process import SHORT, Arg, BenchError, free_port, run
from report import Ratio, Table

WRITERS = 64
ETCD_MEMBERS = 3
# The kernel locks a folder during a rename, so writers that share map/ commit one at a time.
WAYS = {
    "sync=true": ("true", "map@{writer}"),
    "sync=false": ("false", "map@{writer}"),
    "sync=true, one folder": ("true", "map"),
}


def replicas(bench: Bench) -> Table:
    """Both write on one of two nodes and read there, so only the copying differs."""
    data = inputs.wide(bench)
    trials = {
        f"replicas={count}": Job(bench, data, {"replicas": count}, idle_peer=True).trial
        for count in (1, 2)
    }
    ratios = [Ratio("replicas=2", "replicas=1", 1.4)]
    return Table("replicas: repartition", measure(bench, trials), data.size, ratios)


@contextmanager
def _etcd(bench: Bench) -> Iterator[str]:
    """Gives the URLs of a fresh cluster. A mount waits until it has a quorum."""
    clients = [f"http://127.0.0.1:{free_port()}" for _ in range(ETCD_MEMBERS)]
    peers = [f"http://127.0.0.1:{free_port()}" for _ in range(ETCD_MEMBERS)]
    everyone = ",".join(f"m{number}={url}" for number, url in enumerate(peers))
    with ExitStack() as stack:
        home = stack.enter_context(bench.scratch())
        for number, (client, peer) in enumerate(zip(clients, peers, strict=True)):
            words = ["etcd", f"--name=m{number}", f"--data-dir={home}/m{number}"]
            words += [f"--listen-client-urls={client}", f"--advertise-client-urls={client}"]
            words += [f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"]
            words += [f"--initial-cluster={everyone}"]
            member = stack.enter_context(subprocess.Popen(words, stderr=subprocess.DEVNULL))
            stack.callback(member.kill)
        yield ",".join(clients)


def _write_maps(job: Path, view: str, count: int, writer: int) -> None:
    folder = job / view.format(writer=writer)
    for number in range(count):
        name = f"{writer}-{number}"
        (folder / f"{name}.tmp").write_text(f"{name}\n")
        (folder / f"{name}.tmp").rename(folder / name)


def _commit(bench: Bench, uses_etcd: bool, sync: str, view: str, verify: bool) -> Sample:
    each = max(round(40 * bench.scale), 1)
    with ExitStack() as stack:

        def start(address: str, flags: Sequence[Arg]) -> Node:
            home = stack.enter_context(bench.scratch())
            return stack.enter_context(mounted(bench, home, flags=("--listen", address, *flags)))

        first, second = (f"127.0.0.1:{free_port()}" for _ in range(2))
        flags = ("--etcd", stack.enter_context(_etcd(bench))) if uses_etcd else ("--join", first)
        tracker, node = start(first, flags), start(second, flags)
        settings = ("--partitions", 1, "--maps", WRITERS * each, "--sync", sync)
        run(bench.shufflefs, "create", node.job, *settings)
        meter, watch = Meter(tracker, node), Stopwatch()
        with ThreadPoolExecutor(WRITERS) as threads:
            list(threads.map(partial(_write_maps, node.job, view, each), range(WRITERS)))
        seconds = watch.lap()
        sample = meter.sample(seconds)
        if verify:
            found = run("cat", tracker.job / "reduce/0", limit=SHORT).split()
            if len(set(found)) != len(found) or len(found) != WRITERS * each:
                raise BenchError(f"{len(found)} records came of {WRITERS * each} maps")
        return sample


def commits(bench: Bench) -> Table:
    """Half the rate is twice the time."""
    local = {f"local log, {name}": partial(_commit, bench, False, *WAYS[name]) for name in WAYS}
    through_etcd = {
        f"etcd, {name}": partial(_commit, bench, True, *way) if shutil.which("etcd") else None
        for name, way in WAYS.items()
    }
    ratios = [Ratio(f"etcd, {name}", f"local log, {name}", 2) for name in WAYS]
    rows = measure(bench, local, through_etcd)
    return Table(f"commits: {WRITERS} writers of tiny maps", rows, 0, ratios)
