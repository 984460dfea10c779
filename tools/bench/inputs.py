"""Input files, generated once and kept in the work folder."""

from dataclasses import dataclass
from pathlib import Path
from shutil import rmtree

from context import Bench
from process import shell

WIDE_ROWS = 10_000_000
WIDE_ROW_BYTES = 100
NARROW_ROWS = 40_000_000
UNIQUE_ROWS = 20_000_000
MAPS = 8

# awk programs that reshape the generator's output.
SHAPES = {
    "csv": r'{ print $1 ",\"" $2 "\"" }',
    "jsonl": r'{ print "{\"k\":\"" $1 "\",\"v\":\"" $2 "\"}" }',
    "hot": r'{ print "hothothoth\t" $2 }',
}


@dataclass(frozen=True)
class Dataset:
    folder: Path
    files: list[Path]
    rows: int

    @property
    def size(self) -> int:
        return sum(path.stat().st_size for path in self.files)


def wide(bench: Bench, rows: int = WIDE_ROWS, maps: int = MAPS, shape: str = "tsv") -> Dataset:
    return _dataset(bench, "wide", rows, maps, shape)


def narrow(bench: Bench, rows: int = NARROW_ROWS) -> Dataset:
    return _dataset(bench, "narrow", rows, MAPS, "tsv")


def unique(bench: Bench) -> Dataset:
    return _dataset(bench, "unique", UNIQUE_ROWS, MAPS, "tsv")


def _dataset(bench: Bench, kind: str, rows: int, maps: int, shape: str) -> Dataset:
    each = max(1, round(rows * bench.scale / maps))
    folder = bench.work / "inputs" / f"{kind}-{maps}x{each}-{shape}"
    if not folder.exists():
        draft = folder.with_suffix(".tmp")
        rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        reshape = "" if shape == "tsv" else r'| awk -F "\t" "$6"'
        shell(
            f'for ((seed = 0; seed < $3; seed++)); do "$1" "$2" $seed "$4" {reshape} >"$5/$seed"\n'
            "done",
            *(bench.gen, kind, maps, each, draft, SHAPES.get(shape, "")),
        )
        draft.rename(folder)
    return Dataset(folder, [folder / str(seed) for seed in range(maps)], each * maps)
