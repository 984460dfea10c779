"""mount --spark-dir: Spark's own shuffle files as block files."""

import csv
import errno
import hashlib
import mmap
import os
import random
import shutil
import struct
import zlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate

import lz4.block
import pytest
import xxhash
from kit.harness import ROOT, commit, eventually, partitions, run, shufflefs, status

FIXTURES = ROOT / "tests/data/spark"
CASES = ["bypass", "sort", "spilled", "incompressible", "uncompressed", "zstd"]
LZ4_END = b"LZ4Block\x15" + bytes(12)


def expected(case):
    with (FIXTURES / case / "expected.tsv").open() as table:
        return list(csv.DictReader(table, delimiter="\t"))


def block_of(node, row):
    return node.mount / f"shuffle_{row['shuffle']}" / "blocks" / row["map"] / row["reduce"]


def is_right(node, row):
    return hashlib.sha256(block_of(node, row).read_bytes()).hexdigest() == row["sha256_raw"]


def failure_of(action, *arguments):
    with pytest.raises(OSError) as caught:
        action(*arguments)
    return caught.value.errno


def lz4_stream(raw, frame=32768):
    frames = []
    for piece in (raw[at : at + frame] for at in range(0, len(raw), frame)):
        payload = lz4.block.compress(piece, store_size=False)
        checksum = xxhash.xxh32_intdigest(piece, 0x9747B28C) & 0x0FFFFFFF
        frames += [
            b"LZ4Block\x25",
            struct.pack("<III", len(payload), len(piece), checksum),
            payload,
        ]
    return b"".join([*frames, LZ4_END])


def write_map(folder, name, blocks, checksums=None, algorithm="ADLER32"):
    """Each file appears by a rename, as Spark's do."""
    offsets = [0, *accumulate(map(len, blocks))]
    files = {"index": struct.pack(f">{len(offsets)}Q", *offsets), "data": b"".join(blocks)}
    if checksums:
        files[f"checksum.{algorithm}"] = struct.pack(f">{len(checksums)}Q", *checksums)
    folder.mkdir(parents=True, exist_ok=True)
    for ending, content in files.items():
        draft = folder / f"shuffle_{name}_0.{ending}.5e1f"
        draft.write_bytes(content)
        draft.rename(draft.with_suffix(""))


def flip(path, offset):
    content = bytearray(path.read_bytes())
    content[offset] ^= 1
    path.write_bytes(content)


@pytest.fixture
def local(tmp_path):
    (tmp_path / "local").mkdir()
    return tmp_path / "local"


@pytest.fixture
def shown(make_node, local):
    return make_node("--spark-dir", local, "--memory", "32M")


def copy_case(case, local):
    """Returns the copy's files of shuffle 0, map 0 by their endings."""
    shutil.copytree(FIXTURES / case, local / "blockmgr-1")
    return {path.name.split(".")[1]: path for path in local.rglob("shuffle_0_0_0.*")}


@pytest.mark.parametrize("case", CASES)
def test_every_block_is_what_spark_reads(make_node, case):
    node = make_node("--spark-dir", FIXTURES / case)
    rows = expected(case)
    assert set(node.mount.glob("*/blocks/*/*")) == {block_of(node, row) for row in rows}
    for row in rows:
        assert block_of(node, row).stat().st_size == int(row["raw_bytes"]), row
        assert is_right(node, row), row
    assert len({block_of(node, row).stat().st_ino for row in rows}) == len(rows)
    eventually(lambda: not node.stored_files())


@pytest.mark.parametrize("case", CASES)
def test_status_sums_the_blocks(make_node, case):
    node = make_node("--spark-dir", FIXTURES / case)
    for shuffle in {row["shuffle"] for row in expected(case)}:
        rows = [row for row in expected(case) if row["shuffle"] == shuffle]
        sums = Counter()
        for row in rows:
            sums[int(row["reduce"])] += int(row["raw_bytes"])
        report = status(node.mount / f"shuffle_{shuffle}")
        assert [part["bytes"] for part in report["partitions"]] == [sums[r] for r in sorted(sums)]
        assert report["maps_committed"] == len({row["map"] for row in rows})
        assert report["stored_bytes"] == sum(int(row["stored_bytes"]) for row in rows)
        assert (report["state"], report["lost"]) == ("open", [])


def test_du_and_the_status_command_show_skew(shown, local):
    write_map(local, "3_7", [lz4_stream(b"a" * 100), b"", lz4_stream(b"b" * 1100)])
    job = shown.mount / "shuffle_3"
    assert run("du", "-sb", job / "blocks").stdout.split()[0] == b"1200"
    assert b"skew: partition 2 is 2.8 times the mean" in shufflefs("status", job).stdout
    assert b"shuffle shuffle_3: open, 1 maps" in shufflefs("status", shown.mount).stdout


@pytest.mark.parametrize(
    ("case", "offset", "with_checksums"),
    [
        *(("bypass", offset, False) for offset in (0, 9, 13, 17, 500)),
        ("incompressible", 500, False),
        ("zstd", 0, False),
        ("zstd", 500, True),
        ("uncompressed", 10, True),
    ],
)
def test_a_damaged_block_is_eio_and_the_others_read(shown, local, case, offset, with_checksums):
    files = copy_case(case, local)
    flip(files["data"], offset)
    if not with_checksums:
        files["checksum"].unlink()
    damaged, *others = [row for row in expected(case) if row["raw_bytes"] != "0"]
    assert failure_of(block_of(shown, damaged).read_bytes) == errno.EIO
    assert all(is_right(shown, row) for row in others)
    report = status(shown.mount / "shuffle_0")
    assert (report["state"], report["lost"]) == ("degraded", ["0"])
    assert "shuffle_0_0_0.data is damaged" in shown.log_text()


@pytest.mark.parametrize(
    "harm",
    [
        pytest.param(lambda files: os.truncate(files["data"], 20000), id="cut data"),
        pytest.param(lambda files: os.truncate(files["index"], 40), id="cut index"),
        pytest.param(lambda files: os.truncate(files["index"], 0), id="empty index"),
        pytest.param(lambda files: flip(files["index"], 8), id="offset past the end"),
        pytest.param(lambda files: flip(files["index"], 15), id="offset off by one"),
        pytest.param(lambda files: files["data"].unlink(), id="no data"),
    ],
)
def test_a_damaged_map_is_listed_and_eio(shown, local, harm):
    files = copy_case("bypass", local)
    harm(files)
    os.utime(files["index"], (0, 0))
    job = shown.mount / "shuffle_0"
    assert os.listdir(job / "blocks") == ["0", "1", "2"]
    assert failure_of((job / "blocks/0/0").read_bytes) == errno.EIO
    assert status(job)["lost"] == ["0"]
    assert "shuffle_0_0_0" in status(job)["last_error"]


def test_a_stream_without_its_end_is_eio(shown, local):
    frame = run("zstd", "--no-check", input=b"hello" * 99).stdout if shutil.which("zstd") else None
    write_map(local, "0_0", [lz4_stream(b"hello")[: -len(LZ4_END)]])
    assert failure_of((shown.mount / "shuffle_0/blocks/0/0").read_bytes) == errno.EIO
    if not frame:
        pytest.skip("zstd is not installed")
    write_map(local, "0_1", [frame[:-1], frame])
    assert failure_of((shown.mount / "shuffle_0/blocks/1/0").read_bytes) == errno.EIO
    assert (shown.mount / "shuffle_0/blocks/1/1").read_bytes() == b"hello" * 99


@pytest.mark.parametrize(
    ("algorithm", "checksum"),
    [("ADLER32", 0x091E01DE), ("CRC32", 0xCBF43926), ("CRC32C", 0xE3069283)],
)
def test_other_encodings_are_as_stored_and_checked(shown, local, algorithm, checksum):
    write_map(local, "0_0", [b"123456789", b"123456780", b""], [checksum] * 3, algorithm)
    blocks = shown.mount / "shuffle_0/blocks/0"
    assert (blocks / "0").read_bytes() == b"123456789"
    assert failure_of((blocks / "1").read_bytes) == errno.EIO
    assert failure_of((blocks / "2").read_bytes) == errno.EIO


def test_a_running_jobs_maps_come_and_go(shown, local):
    job = shown.mount / "shuffle_0"
    assert not job.exists()
    write_map(local / "a/00", "0_0", [lz4_stream(b"first")])
    assert (job / "blocks/0/0").read_bytes() == b"first"

    write_map(local / "b/3f", "0_1", [lz4_stream(b"second")])
    data = local / "b/3f/shuffle_0_1_0.data"
    draft = data.rename(f"{data}.5e1f")
    os.utime(data.with_suffix(".index"))
    assert os.listdir(job / "blocks") == ["0"]
    assert status(job)["maps_committed"] == 1
    draft.rename(local / "a/00" / data.name)
    assert (job / "blocks/1/0").read_bytes() == b"second"

    with (job / "blocks/1/0").open("rb") as kept:
        os.posix_fadvise(kept.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        shutil.rmtree(local)
        assert os.listdir(shown.mount) == [".node"]
        assert not job.exists()
        assert kept.read() == b"second"
        assert os.fstat(kept.fileno()).st_size == 6


def test_a_replaced_map_has_new_inodes(shown, local):
    block = shown.mount / "shuffle_0/blocks/0/0"
    write_map(local, "0_0", [lz4_stream(b"old")])
    with block.open("rb") as old:
        write_map(local, "0_0", [lz4_stream(b"newer")])
        assert block.read_bytes() == b"newer"
        assert block.stat().st_ino != os.fstat(old.fileno()).st_ino
        assert old.read() == b"old"


def test_maps_of_two_applications_are_not_mixed(shown, local):
    for application in "ab":
        write_map(local / application, "0_0", [application.encode()])
    assert failure_of((shown.mount / "shuffle_0/blocks/0/0").read_bytes) == errno.EIO
    assert "two applications" in status(shown.mount / "shuffle_0")["last_error"]


def test_nothing_can_be_changed(shown, local):
    write_map(local, "0_0", [b"x"])
    job = shown.mount / "shuffle_0"
    for path in (job / "blocks/0/0", job / "status"):
        assert failure_of(path.write_bytes, b"y") == errno.EACCES
        assert failure_of(path.unlink) == errno.EPERM
    for action in (job.rmdir, (job / "new").touch, (job / "blocks/9").mkdir):
        assert failure_of(action) == errno.EPERM
    for name in ("0/1", "0/00", "0/x", "1", "00"):
        assert not (job / "blocks" / name).exists()
    assert (job / "blocks/0/0").read_bytes() == b"x"


def test_the_directory_may_hold_the_mount_and_its_store(make_node, tmp_path, local):
    write_map(local, "900_0", [b"x"])
    node = make_node("--spark-dir", tmp_path)
    job = node.create(partitions=1, maps=1)
    commit(job, "a", b"k\tv\n")
    assert partitions(job) == [b"k\tv\n"]
    assert os.listdir(node.mount) == [".node", "job", "shuffle_900"]


@pytest.mark.parametrize("name", ["missing", "file", "node0/mount"])
def test_an_unusable_directory_is_refused(make_node, tmp_path, name):
    (tmp_path / "file").touch()
    node = make_node(start=False)
    flags = ("--store", node.store, "--foreground", "--spark-dir", tmp_path / name)
    done = shufflefs("mount", node.mount, *flags, check=False)
    assert done.returncode == 1
    assert name.encode() in done.stderr


@pytest.mark.concurrent
def test_readers_get_any_range_at_once(shown, local):
    raw = random.Random(1).randbytes(1 << 20).hex().encode()
    write_map(local, "0_0", [lz4_stream(raw[:70000]) + lz4_stream(raw[70000:])])
    write_map(local, "0_1", [raw], [zlib.adler32(raw)])

    def read_ranges(seed):
        choose = random.Random(seed)
        with (shown.mount / f"shuffle_0/blocks/{seed % 2}/0").open("rb") as file:
            for _ in range(20):
                at, length = choose.randrange(len(raw)), choose.randrange(100000)
                assert os.pread(file.fileno(), length, at) == raw[at : at + length]
            with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped:
                assert mapped[:] == raw
        assert status(shown.mount / "shuffle_0")["partitions"][0]["bytes"] == 2 * len(raw)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(read_ranges, range(8)))


@pytest.mark.slow
def test_a_block_larger_than_memory_reads_within_the_budget(shown, local):
    piece, count = b"0123456789abcde\n" * 65536, 128
    write_map(local, "0_0", [lz4_stream(piece) * count])
    with (shown.mount / "shuffle_0/blocks/0/0").open("rb") as file:
        assert [chunk == piece for chunk in iter(lambda: file.read(len(piece)), b"")] == [
            True
        ] * count
    with open(f"/proc/{shown.process.pid}/status") as facts:
        peak_kib = next(int(line.split()[1]) for line in facts if line.startswith("VmHWM"))
    assert peak_kib < (32 + 64) * 1024
