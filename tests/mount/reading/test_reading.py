"""Blocks and partitions as ordinary files."""

import errno
import mmap
import os
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from kit.expectations import fails_with, records, split
from kit.harness import commit, partitions, run

KINDS = {
    "lz4": {},
    "raw": {"compress": "none"},
    "zstd": {"compress": "zstd"},
    "hash": {"writer": "hash"},
    "ordered": {"order": "key"},
    "combined": {"combine": "first"},
}
# Blocks of many frames, of a few bytes and of none, so that one read can span several.
INPUTS = [records(n, seed, width=60) for seed, n in enumerate([20000, 1, 0, 3, 9000, 900])]
BLOCKS = [split(data, 2).get(0, b"") for data in INPUTS]


def fill(node, kind, name="job"):
    """Returns partition 0, which nothing has looked at, and its bytes."""
    job = node.create(name, partitions=2, maps=len(INPUTS), sync=False, **KINDS[kind])
    for number, data in enumerate(INPUTS):
        commit(job, str(number), data)
    lines = b"".join(BLOCKS).splitlines(keepends=True)
    if kind in ("ordered", "combined"):
        lines.sort()
    return job / "reduce/part-00000.tsv", b"".join(lines)


def together(count, task):
    barrier = threading.Barrier(count)

    def start(number):
        barrier.wait(60)
        return task(number)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(start, range(count)))


def edges():
    start = 0
    for block in BLOCKS:
        yield from range(start, start + len(block), 32 << 10)
        start += len(block)
    yield start


@pytest.mark.concurrent
@pytest.mark.parametrize("kind", KINDS)
def test_sixteen_readers_cross_frame_and_block_edges(node, kind):
    path, expected = fill(node, kind)

    def read(seed):
        rng = random.Random(seed)
        # Half go round the page cache, so that the daemon sees their very offsets.
        fd = os.open(path, os.O_RDONLY | (os.O_DIRECT if seed % 2 else 0))
        try:
            for edge in rng.sample(list(edges()), len(list(edges()))):
                for reach in (1, 300, 150000):
                    start, end = max(edge - rng.randint(0, reach), 0), edge + rng.randint(1, reach)
                    assert os.pread(fd, end - start, start) == expected[start:end], (start, end)
        finally:
            os.close(fd)

    together(16, read)


def test_the_end_of_a_file_is_exact(node):
    path, expected = fill(node, "lz4")
    with open(path, "rb", buffering=0) as file:
        fd, size = file.fileno(), len(expected)
        assert os.lseek(fd, 0, os.SEEK_END) == os.lseek(fd, 0, os.SEEK_HOLE) == size
        assert os.pread(fd, 100, size - 1) == b"\n"
        assert os.pread(fd, 100, size) == os.pread(fd, 100, 1 << 40) == b""
    assert run("tac", path).stdout == b"".join(reversed(expected.splitlines(keepends=True)))


@pytest.mark.parametrize("kind", ["lz4", "combined"])
@pytest.mark.parametrize("flags", [mmap.MAP_SHARED, mmap.MAP_PRIVATE], ids=["shared", "private"])
def test_mmap(node, kind, flags):
    path, expected = fill(node, kind)
    block = path.parents[1] / "blocks/0/0"
    for source, data in [(path, expected)] + [(block, BLOCKS[0])] * (kind == "lz4"):
        with open(source, "rb") as file:
            view = mmap.mmap(file.fileno(), 0, flags, mmap.PROT_READ)
        with view:
            assert view[-5000:] == data[-5000:]
            assert view[:] == data


def test_changes_to_a_private_mapping_stay_private(node):
    path, expected = fill(node, "lz4")
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as view:
        view[:4] = b"XXXX"
        assert path.read_bytes() == expected


@pytest.mark.concurrent
@pytest.mark.parametrize("kind", ["lz4", "ordered", "combined"])
def test_parallel_readers_sendfile_a_cold_partition(node, tmp_path, kind):
    def send(number):
        # No fstat comes first, so only what the look-up said bounds the copy.
        source = os.open(path, os.O_RDONLY)
        with open(tmp_path / f"copy{number}", "w+b") as copy:
            while os.sendfile(copy.fileno(), source, None, 1 << 30):
                pass
            os.close(source)
            copy.seek(0)
            return copy.read() == expected

    for attempt, readers in enumerate([1, 8, 8, 8]):
        path, expected = fill(node, kind, f"job{attempt}")
        assert together(readers, send) == [True] * readers
    node.restart()
    assert together(8, send) == [True] * 8


def test_harmless_signals_fail_no_read(node):
    path, expected = fill(node, "combined")
    done, reader = threading.Event(), threading.get_ident()

    def pester():
        while not done.wait(0.001):
            signal.pthread_kill(reader, signal.SIGUSR1)

    previous = signal.signal(signal.SIGUSR1, lambda *_: None)
    thread = threading.Thread(target=pester)
    thread.start()
    try:
        assert path.read_bytes() == expected
    finally:
        done.set()
        thread.join()
        signal.signal(signal.SIGUSR1, previous)


def test_a_read_touches_only_nearby_frames(node):
    job = node.create(partitions=1, maps=1, compress="none")
    data = INPUTS[0] * 20
    commit(job, "m", data)

    def bytes_read():
        with open(f"/proc/{node.process.pid}/io") as counters:
            return int(counters.readline().split()[1])

    before = bytes_read()
    run("ls", "-lR", job)
    assert bytes_read() - before < 100000
    with open(job / "reduce/0", "rb", buffering=0) as file:
        assert os.pread(file.fileno(), 4096, 9000000) == data[9000000:9004096]
    assert bytes_read() - before < 2 << 20


def test_a_record_may_span_many_frames_up_to_max_record(node):
    job = node.create(partitions=3, maps=1, max_record="1M")
    with fails_with(errno.EINVAL):
        commit(job, "m", b"k\t" + b"x" * (2 << 20))
    line = b"k\t" + random.Random(1).randbytes(450000).hex().encode() + b"\n"
    commit(job, "m", line * 2)
    assert partitions(job) == [line * 2]
