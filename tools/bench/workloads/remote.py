"""Cold reads over loopback: the reader has cached nothing, and the server's files are warm."""

from functools import partial
from pathlib import Path

import inputs
import servers
from context import Bench
from files import drain, settle, tree
from job import Job, partitions
from measure import Sample, Stopwatch, Trial, measure
from mount import Meter, Node, mounted, nodes
from process import run
from report import Ratio, Table

LOCAL = "local, lz4"
NGINX = "nginx and curl"


def _read(job: Job, server: Node, reader: Node, verify: bool) -> Sample:
    settle(tree(server.store), job.bench.work)
    meter, watch = Meter(server, reader), Stopwatch()
    drain(partitions(reader))
    sample = meter.sample(watch.lap())
    if verify:
        job.check(job.data, partitions(reader))
    return sample


def _local(job: Job, verify: bool) -> Sample:
    with job.bench.scratch() as home:
        with mounted(job.bench, home) as node:
            job.write(node)
        with mounted(job.bench, home) as node:
            return _read(job, node, node, verify)


def _remote(job: Job, transfer: str, verify: bool) -> Sample:
    with nodes(job.bench, remote=True, flags=("--transfer", transfer)) as (server, reader):
        job.write(server)
        return _read(job, server, reader, verify)


def _export(job: Job, folder: Path) -> None:
    """Copies the partitions out, so that the peers serve the very same files."""
    with nodes(job.bench, remote=False) as (node, _):
        job.write(node)
        run("cp", *partitions(node), folder)


def workload(bench: Bench) -> Table:
    data = inputs.wide(bench)
    plain, lz4 = Job(bench, data, {"compress": "none"}), Job(bench, data)
    ours: dict[str, Trial] = {LOCAL: partial(_local, lz4)}
    ratios = []
    for transfer in ("threads", "event"):
        plain_name, lz4_name = f"remote, none, {transfer}", f"remote, lz4, {transfer}"
        ours[plain_name] = partial(_remote, plain, transfer)
        ours[lz4_name] = partial(_remote, lz4, transfer)
        ratios += [Ratio(plain_name, "sshfs", 1), Ratio(plain_name, NGINX, 1)]
        ratios += [Ratio(lz4_name, LOCAL, 1.5)]
    with bench.scratch() as folder:
        if not bench.only_us:
            _export(lz4, folder)
        others = {
            "sshfs": servers.sshfs(bench, data, folder),
            NGINX: servers.nginx(bench, data, folder),
        }
        rows = measure(bench, ours, others)
    return Table("remote: cold read of every partition", rows, data.size, ratios)
