"""Checks of results. Every contender is held to one reference that Unix tools make of the input."""

import sys
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

from inputs import Dataset
from process import BenchError, shell

Check = Callable[[Dataset, Sequence[Path]], None]

_CHECKSUM = Path(__file__).with_name("checksum.py")
_CAT = "xargs -0 -r cat"
_SORT = 'sort -S 25% -T "$1"'
_BY_KEY = r"-s -t $'\t' -k1,1"
_SUM = r"""awk -F '\t' '{ s[$1] += $2 } END { for (k in s) printf "%s\t%.0f\n", k, s[k] }'"""
# The "" makes awk compare keys such as 1e3 and 1000 as text.
_SUM_SORTED = r"""awk -F '\t' 'function put() { if (NR > 1) printf "%s\t%.0f\n", k, s }
    $1 "" != k { put(); k = $1 ""; s = 0 } { s += $2 } END { put() }'"""


def _multiset(data: Dataset, paths: Sequence[Path], stage: str = "cat") -> str:
    script = f'{_CAT} | {stage} | "$2" "$3"'
    return shell(script, data.folder, sys.executable, _CHECKSUM, items=paths).strip()


def _expect(data: Dataset, result: Sequence[Path], name: str, stage: str) -> None:
    cached = data.folder / f"{name}.checksum"
    if not cached.exists():
        cached.write_text(_multiset(data, data.files, stage))
    wanted, found = cached.read_text(), _multiset(data, result)
    if found != wanted:
        raise BenchError(f"wrong result: the checksum is {found}, not {wanted}")


def same_records(data: Dataset, result: Sequence[Path]) -> None:
    _expect(data, result, "records", "cat")


def sums(data: Dataset, result: Sequence[Path]) -> None:
    _expect(data, result, "sums", _SUM)


def sums_of_many_keys(data: Dataset, result: Sequence[Path]) -> None:
    """The same by sorting, since awk is very slow with a table of that size."""
    _expect(data, result, "sums", f"{_SORT} {_BY_KEY} | {_SUM_SORTED}")


def first_records(data: Dataset, result: Sequence[Path]) -> None:
    _expect(data, result, "first", f"{_SORT} -u {_BY_KEY}")


def sorted_records(data: Dataset, result: Sequence[Path]) -> None:
    same_records(data, result)
    shell(f"{_CAT} | sort -c {_BY_KEY}", items=result)


def reordered(data: Dataset, result: Sequence[Path]) -> None:
    """The same records, and the first few that were written are not among the first read."""
    same_records(data, result)
    with data.files[0].open("rb") as written, result[0].open("rb") as read:
        if len(set(islice(written, 100)) & set(islice(read, 100))) > 50 and data.rows > 1000:
            raise BenchError("wrong result: the records are still in their order")
