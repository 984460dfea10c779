"""Long and unfinished records stay within the memory budget plus 64 MiB."""

import contextlib
import errno
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from kit.harness import commit, partitions
from kit.shuffling import failure, new_job

pytestmark = pytest.mark.slow

MIB = 1 << 20


@pytest.fixture
def small(make_node):
    node = make_node("--memory", "16M")
    yield node
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{node.process.pid}/status").read_text())
    assert int(peak[1]) * 1024 < (16 + 64) * MIB


@pytest.mark.parametrize(("maps", "mib"), [(48, 8), (480, 0.5)])
def test_many_open_quotes_wait_on_disk_and_may_yet_close(small, maps, mib):
    job, text = new_job(small, format="csv", maps=1), b"a line\n" * int(mib * MIB / 7)
    with contextlib.ExitStack() as stack:
        drafts = [job / f"map/{i}.tmp" for i in range(maps)]
        files = [stack.enter_context(draft.open("wb", buffering=0)) for draft in drafts]
        for file in files:
            file.write(b'k,v\n1,"' + text)
        files[-1].write(b'"\n2,b\n')
    for draft in drafts[:-1]:
        draft.unlink()
    drafts[-1].rename(job / "map/last")
    assert list((small.store / "scratch").iterdir()) == []
    assert partitions(job) == [b'k,v\n1,"' + text + b'"\n2,b\n']


def test_a_key_too_long_for_the_budget_is_refused_with_the_limit(small):
    reason = failure(new_job(small, combine="count"), b"k" * 16_000_000 + b"\n", errno.ENOMEM)
    assert str(2 * MIB) in reason and "--memory" in reason


def test_the_longest_keys_combine_for_many_writers_and_readers(small):
    keys = [b"%02d" % i * MIB for i in range(24)]
    job = new_job(small, combine="count", maps=4, partitions=4)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: commit(job, name, b"\n".join(keys)), "abcd"))
        parts = list(pool.map(Path.read_bytes, (job / "reduce").iterdir()))
    same = sorted(b"".join(parts).splitlines()) == [key + b"\t4" for key in keys]
    assert same


@pytest.mark.parametrize("settings", [{"order": "key"}, {"combine": "first"}], ids=str)
def test_the_longest_records_with_short_keys_are_sorted(small, settings):
    records = [b"%d\t" % i + b"v" * 16_000_000 + b"\n" for i in range(4)]
    job = new_job(small, maps=2, **settings)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda name: commit(job, name, b"".join(reversed(records))), "ab"))
    copies = 1 if "combine" in settings else 2
    same = partitions(job) == [b"".join(record * copies for record in records)]
    assert same
