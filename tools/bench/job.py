"""A shuffle through the mount, driven as a user would drive it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from check import Check, same_records
from context import Bench
from files import CORES, PARTITIONS, drain, listing, settle
from inputs import Dataset
from measure import Sample, Stopwatch
from mount import DEFAULT_MEMORY, Meter, Node, nodes
from process import SHORT, Arg, run

DEFAULTS: Mapping[str, Arg] = {"partitions": PARTITIONS, "compress": "lz4", "sync": "false"}
SUM: Mapping[str, Arg] = {"combine": "sum:2"}
SORT: Mapping[str, Arg] = {"partitioner": "range", "order": "key"}
RANDOM: Mapping[str, Arg] = {"partitioner": "random", "order": "random", "seed": 7}


@dataclass(frozen=True)
class Job:
    bench: Bench
    data: Dataset
    settings: Mapping[str, Arg] = field(default_factory=dict)
    check: Check = same_records
    memory: int = DEFAULT_MEMORY
    remote: bool = False
    idle_peer: bool = False  # a second node, which neither writes nor reads

    def create(self, node: Node) -> None:
        settings = {**DEFAULTS, "maps": len(self.data.files), **self.settings}
        flags = [arg for key, value in settings.items() for arg in (_flag(key), value)]
        if settings.get("partitioner") == "range":
            flags += [arg for path in self.data.files for arg in ("--sample", path)]
        run(self.bench.shufflefs, "create", node.job, *flags)

    def copies(self, node: Node) -> list[Path]:
        """Each input file, followed by the map that it becomes."""
        return [end for path in self.data.files for end in (path, node.job / "map" / path.name)]

    def wait(self, node: Node) -> None:
        run(self.bench.shufflefs, "wait", node.job, limit=SHORT)

    def write(self, node: Node) -> None:
        self.create(node)
        copy = 'exec cat "$0" >"$1"'
        run("xargs", "-0", f"-P{CORES}", "-n2", "sh", "-c", copy, items=self.copies(node))
        self.wait(node)

    def trial(self, verify: bool) -> Sample:
        """Times the whole job, from `create` to the last byte read."""
        with nodes(self.bench, self.remote or self.idle_peer, self.memory) as (writer, peer):
            reader = writer if self.idle_peer else peer
            settle(self.data.files, self.bench.work)
            meter, watch = Meter(writer, peer), Stopwatch()
            self.write(writer)
            writing = watch.lap()
            drain(partitions(reader))
            reading = watch.lap()
            sample = meter.sample(writing + reading, reading)
            if verify:
                self.check(self.data, partitions(reader))
            return sample


def partitions(node: Node) -> list[Path]:
    return listing(node.job / "reduce")


def _flag(key: str) -> str:
    return "--" + key.replace("_", "-")
