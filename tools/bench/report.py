"""Results as Markdown and JSON."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from measure import ALLOWANCE, MIB, Sample


@dataclass(frozen=True)
class Ratio:
    """One contender's time over another's, and the most that it may be."""

    name: str
    baseline: str
    target: float | None = None


@dataclass(frozen=True)
class Table:
    title: str
    rows: dict[str, Sample | None]
    size: int | dict[str, int]  # input bytes, of all rows or of each; 0 for no throughput
    ratios: Sequence[Ratio] = ()

    def size_of(self, name: str) -> int:
        return self.size if isinstance(self.size, int) else self.size[name]

    def value(self, ratio: Ratio) -> float | None:
        ours, theirs = self.rows.get(ratio.name), self.rows.get(ratio.baseline)
        return ours.seconds / theirs.seconds if ours and theirs else None


def _verdict(value: float | None, limit: float | None) -> str:
    if limit is None:
        return ""
    if value is None:
        return "not measured"
    return "met" if value <= limit else "**missed**"


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def _grid(header: list[str], rows: list[list[str]]) -> str:
    rows = [row + [""] * (len(header) - len(row)) for row in rows]
    used = [column for column in range(len(header)) if any(row[column] for row in rows)]
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line[column] for column in used)} |" for line in lines)


def _sample_cells(sample: Sample, size: int) -> list[str]:
    limit = None if sample.budget is None else sample.budget + ALLOWANCE
    return [
        _number(sample.seconds),
        _number(sample.read),
        f"{size / sample.seconds / 1e6:.0f}" if size else "",
        _number(sample.cpu),
        "" if sample.peak is None else f"{sample.peak / MIB:.0f}",
        "" if limit is None else f"{limit / MIB:.0f}, {_verdict(sample.peak, limit)}",
        sample.note,
    ]


def _ratio_cells(ratio: Ratio, value: float | None) -> list[str]:
    target = "" if ratio.target is None else f"≤ {ratio.target:g}, {_verdict(value, ratio.target)}"
    return [ratio.name, ratio.baseline, _number(value) or "missing", target]


def markdown(table: Table) -> str:
    header = ["", "Time, s", "Reading, s", "MB/s", "Daemon CPU, s", "Peak, MiB", "Budget + 64 MiB"]
    header.append("Note")
    rows = [
        [name, *(_sample_cells(sample, table.size_of(name)) if sample else ["missing"])]
        for name, sample in table.rows.items()
    ]
    parts = [f"### {table.title}", _grid(header, rows)]
    ratios = [_ratio_cells(r, table.value(r)) for r in table.ratios if r.baseline in table.rows]
    if ratios:
        parts.append(_grid(["Time of", "Over that of", "Ratio", "Target"], ratios))
    return "\n\n".join(parts) + "\n"


def as_json(table: Table) -> dict[str, object]:
    return {
        "title": table.title,
        "rows": {
            name: {**asdict(sample), "input_bytes": table.size_of(name)} if sample else None
            for name, sample in table.rows.items()
        },
        "ratios": [{**asdict(ratio), "value": table.value(ratio)} for ratio in table.ratios],
    }
