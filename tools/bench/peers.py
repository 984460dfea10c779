"""Other programs doing the same jobs. Each function returns None if its program is missing."""

import json
from collections.abc import Callable
from pathlib import Path
from shutil import which

from check import Check
from context import Bench
from files import CORES, PARTITIONS, drain, settle, tree
from inputs import Dataset
from measure import Sample, Stopwatch, Trial
from process import SHORT, run

ENGINE_QUERY = Path(__file__).with_name("engine_query.py")


def _trial(bench: Bench, data: Dataset, check: Check, write: Callable[[Path], Sample]) -> Trial:
    """Times `write`, which fills a folder, and then the reading of that folder."""

    def trial(verify: bool) -> Sample:
        with bench.scratch() as out:
            settle(data.files, bench.work)
            written = write(out)
            result = tree(out)
            watch = Stopwatch()
            # A peer that writes more files than we do must not pay for more processes.
            drain(result, batch=1 + (len(result) - 1) // PARTITIONS)
            reading = watch.lap()
            if verify:
                check(data, result)
            return Sample(written.seconds + reading, reading, peak=written.peak)

    return trial


def engine(bench: Bench, module: str, job: str, data: Dataset, check: Check) -> Trial | None:
    if bench.engines is None or not (python := bench.engines / "bin" / "python").exists():
        return None
    probe = f"import importlib.util as u; print(u.find_spec({module!r}) is not None)"
    if run(python, "-c", probe, limit=SHORT).strip() != "True":
        return None

    def write(out: Path) -> Sample:
        usage = json.loads(run(python, ENGINE_QUERY, module, job, out / "result", *data.files))
        return Sample(usage["seconds"], peak=usage["peak"])

    return _trial(bench, data, check, write)


def mawk_split(bench: Bench, data: Dataset, check: Check) -> Trial | None:
    def write(out: Path) -> Sample:
        watch = Stopwatch()
        run("mawk", "-v", f"out={out}/", "{ print > (out substr($0, 1, 2)) }", *data.files)
        return Sample(watch.lap())

    return _trial(bench, data, check, write) if which("mawk") else None


def gnu_sort(bench: Bench, data: Dataset, check: Check) -> Trial:
    def write(out: Path) -> Sample:
        watch = Stopwatch()
        options = ("-S", "512M", f"--parallel={CORES}", "-T", out, "-s", "-t", "\t", "-k1,1")
        run("sort", *options, "-o", out / "result", *data.files)
        return Sample(watch.lap())

    return _trial(bench, data, check, write)
