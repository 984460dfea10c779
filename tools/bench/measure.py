"""Runs contenders in turn and keeps their medians."""

import statistics
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from context import Bench
from process import BenchError

MIB = 1 << 20
ALLOWANCE = 64 * MIB


@dataclass(frozen=True)
class Sample:
    """Times are seconds and sizes bytes; None where a figure does not apply."""

    seconds: float
    read: float | None = None
    cpu: float | None = None
    peak: int | None = None
    budget: int | None = None
    note: str = ""


# One run of one contender. Its argument says whether to check the result too.
Trial = Callable[[bool], Sample]


class Stopwatch:
    def __init__(self) -> None:
        self._last = time.perf_counter()

    def lap(self) -> float:
        start, self._last = self._last, time.perf_counter()
        return self._last - start


def measure(
    bench: Bench, ours: Mapping[str, Trial], peers: Mapping[str, Trial | None] | None = None
) -> dict[str, Sample | None]:
    """Interleaves the runs, so that drift hits all alike. A peer that is None is missing."""
    trials = {**ours, **({} if bench.only_us or peers is None else peers)}
    samples: dict[str, list[Sample]] = {name: [] for name in trials}
    for turn in range(bench.runs):
        for name, trial in trials.items():
            if trial is None:
                continue
            try:
                sample = trial(turn == 0)
            except BenchError as error:
                raise BenchError(f"{name}: {error}") from error
            print(f"  {name}: {sample.seconds:.2f} s", file=sys.stderr)
            samples[name].append(sample)
    return {name: _summary(runs) if runs else None for name, runs in samples.items()}


def _median(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.median(known) if known else None


def _summary(runs: list[Sample]) -> Sample:
    return Sample(
        seconds=statistics.median(run.seconds for run in runs),
        read=_median([run.read for run in runs]),
        cpu=_median([run.cpu for run in runs]),
        # The budget is a promise for every run, so the worst one counts.
        peak=max((run.peak for run in runs if run.peak is not None), default=None),
        budget=runs[0].budget,
        note=runs[0].note,
    )
