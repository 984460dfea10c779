"""The rows of the memory workload in which it is the number of things that is large."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import check
import inputs
from context import Bench
from measure import MIB, Sample, Stopwatch, Trial
from mount import Meter, Node, nodes
from process import SHORT, Arg, run

CROWDS = Path(__file__).parent.with_name("crowds.py")
LEAST = 16 * MIB
MB = 1_000_000
HOURS = 4 * 3600.0


class Session:
    """One fresh daemon, and what it has used so far."""

    def __init__(self, bench: Bench, node: Node) -> None:
        self.bench, self.job = bench, node.job
        self._meter, self._watch = Meter(node), Stopwatch()
        self._refusal = ""

    def command(self, name: str, *flags: Arg) -> None:
        run(self.bench.shufflefs, name, self.job, *flags)

    def create(self, *flags: Arg) -> None:
        self.command("create", "--sync=false", *flags)

    def act(self, action: str, *arguments: Arg) -> None:
        said = run(sys.executable, CROWDS, action, self.job, *arguments, limit=HOURS)
        self._refusal = said.strip() or self._refusal

    def sample(self) -> Sample:
        return replace(self._meter.sample(self._watch.lap()), note=self._refusal)


@contextmanager
def _session(bench: Bench, memory: int = LEAST) -> Iterator[Session]:
    with nodes(bench, remote=False, memory=memory) as (node, _):
        yield Session(bench, node)


def _one_action(bench: Bench, action: str, flags: str, count: int, _verify: bool) -> Sample:
    with _session(bench) as session:
        session.create(*flags.split())
        session.act(action, count)
        return session.sample()


def _writers(bench: Bench, memory: int, flags: str, size: int, count: int, verify: bool) -> Sample:
    source_size = min(size, 100 * MB)
    source = inputs.wide(replace(bench, scale=1), source_size // inputs.WIDE_ROW_BYTES, maps=1)
    repeats = size // source_size
    with bench.scratch() as out, _session(bench, memory) as session:
        session.create(*flags.split())
        session.act("write_at_once", count, source.files[0], repeats)
        session.command("seal")
        run(bench.shufflefs, "wait", session.job, limit=SHORT)
        session.act("read_copies", repeats, out / "result")
        sample = session.sample()
        if verify:
            check.same_records(source, [out / "result"])
        return sample


def _removed_shuffles(bench: Bench, count: int, _verify: bool) -> Sample:
    with _session(bench) as session:
        for _ in range(count):
            session.create("--partitions=1", "--maps=6000")
            session.act("tiny_maps", 6000)
            session.command("rm")
        return session.sample()


def trials(bench: Bench) -> dict[str, Trial]:
    factor = 10 if bench.tenfold else 1
    rows: dict[str, Trial] = {}

    def scaled(count: int) -> int:
        return max(1, round(count * bench.scale))

    def add(count: int, name: str, trial: Callable[[int, bool], Sample]) -> None:
        rows[f"{count:,} {name}"] = partial(trial, count)

    def action(name: str, flags: str) -> Callable[[int, bool], Sample]:
        return partial(_one_action, bench, name, flags)

    def writers(memory: int, size: int, partitions: int = 200) -> Callable[[int, bool], Sample]:
        return partial(_writers, bench, memory, f"--partitions={partitions}", size)

    quotes = action("stray_quotes", "--format=csv")
    add(scaled(48 * factor), "open CSV maps, each with a stray quote", quotes)
    statuses = action("open_statuses", "--partitions=1048576 --maps=1")
    add(scaled(16 * factor), "open status files of 1,048,576 partitions", statuses)
    add(scaled(64 * factor), "writers of 100 MB", writers(64 * MIB, 100 * MB))
    if bench.tenfold:
        add(scaled(64), "writers of 1 GB", writers(64 * MIB, 1000 * MB))
    add(scaled(300 * factor), "writers of 1 MB", writers(LEAST, MB))
    add(scaled(300 * factor), "sorting writers of 1 MB", writers(LEAST, MB, partitions=500))
    keys = action("long_keys", "--partitions=1 --maps=1 --combine=count")
    add(scaled(4 * factor), "keys of 16 MB, combine=count", keys)
    maps = scaled(40_000 * factor)
    add(maps, "tiny maps by rename", action("tiny_maps", f"--partitions=1 --maps={maps}"))
    removals = partial(_removed_shuffles, bench)
    add(scaled(8 * factor), "shuffles of 6,000 maps, each removed", removals)
    return rows
