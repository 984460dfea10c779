"""Reads from MinIO on loopback, by a node that has nothing cached, after the writer has gone."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import inputs
from context import Bench
from files import CORES, drain, settle, tree
from job import Job, partitions
from measure import Sample, Stopwatch, Trial, measure
from mount import Meter, Node, mounted
from process import ENV, BenchError, free_port, run, service
from report import Ratio, Table

KEY_ID, SECRET_KEY = "benchmark", "benchmark-secret"
CURL = ("curl", "-q", "-fsS", "--noproxy", "*", "--aws-sigv4", "aws:amz:us-east-1:s3")
SIGNED_CURL = (*CURL, "--user", f"{KEY_ID}:{SECRET_KEY}", "-Hx-amz-content-sha256:UNSIGNED-PAYLOAD")


def _makes_bucket(url: str) -> bool:
    try:
        run(*SIGNED_CURL, "-X", "PUT", f"{url}/bucket")
    except BenchError:
        return False
    return True


@contextmanager
def _minio(program: Path, folder: Path) -> Iterator[str]:
    address = f"127.0.0.1:{free_port()}"
    settings = (f"MINIO_ROOT_USER={KEY_ID}", f"MINIO_ROOT_PASSWORD={SECRET_KEY}", f"HOME={folder}")
    server = (program, "server", "--quiet", "--address", address, folder / "data")
    ready = partial(_makes_bucket, f"http://{address}")
    with service("env", *settings, "MINIO_UPDATE=off", "MINIO_BROWSER=off", *server, ready=ready):
        yield f"http://{address}"


def _requests(node: Node) -> int:
    return int(json.loads(run("cat", node.point / ".node"))["object_requests"])


def _ours(job: Job, flags: tuple[str, ...], folder: Path, verify: bool) -> Sample:
    with job.bench.scratch() as home, mounted(job.bench, home, flags=flags) as reader:
        settle(tree(folder / "data/bucket"), job.bench.work)
        before, meter, watch = _requests(reader), Meter(reader), Stopwatch()
        drain(partitions(reader))
        sample = replace(meter.sample(watch.lap()), note=f"{_requests(reader) - before} requests")
        if verify:
            job.check(job.data, partitions(reader))
        return sample


def _curl(bench: Bench, url: str, folder: Path, _verify: bool) -> Sample:
    keys = re.findall("<Key>(.*?)</Key>", run(*SIGNED_CURL, f"{url}/bucket?list-type=2"))
    settle(tree(folder / "data/bucket"), bench.work)
    watch = Stopwatch()
    fetch = ("xargs", "-0", f"-P{CORES}", "-n1", *SIGNED_CURL, "-o", os.devnull)
    run(*fetch, items=[f"{url}/bucket/{key}" for key in keys])
    return Sample(watch.lap(), note=f"{len(keys)} requests")


def _compare(job: Job, program: Path, names: tuple[str, str]) -> dict[str, Sample | None]:
    bench, tracker = job.bench, f"127.0.0.1:{free_port()}"
    with bench.scratch() as folder, _minio(program, folder) as url:
        store = ("--object-store", "s3://bucket/bench", "--s3-endpoint", url)
        member = (*store, "--listen", "127.0.0.1:0", "--join", tracker)
        with mounted(bench, folder, flags=(*store, "--listen", tracker)):
            with bench.scratch() as home, mounted(bench, home, flags=member) as writer:
                job.write(writer)
                run(bench.shufflefs, "drain", writer.point)
            ours: dict[str, Trial] = {names[0]: partial(_ours, job, member, folder)}
            return measure(bench, ours, {names[1]: partial(_curl, bench, url, folder)})


def workload(bench: Bench) -> Table:
    ENV.update(AWS_ACCESS_KEY_ID=KEY_ID, AWS_SECRET_ACCESS_KEY=SECRET_KEY, AWS_SESSION_TOKEN="")
    ENV.update(AWS_REGION="us-east-1")
    data = inputs.wide(bench)
    program = bench.engines / "minio/bin/minio" if bench.engines else None
    rows: dict[str, Sample | None] = {}
    ratios = []
    for codec in ("none", "lz4"):
        names = (f"shufflefs, {codec}", f"curl, {codec}")
        job = Job(bench, data, {"compress": codec, "tier": "object"})
        rows |= (
            _compare(job, program, names) if program and program.exists() else dict.fromkeys(names)
        )
        ratios.append(Ratio(*names, 1.5))
    return Table("objects: every partition from an object store", rows, data.size, ratios)
