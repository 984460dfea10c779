"""put unpacks, transcodes and names files; what is not text and reaches the mount is refused."""

import gzip
import io
import random
import tarfile
import zipfile

import pytest
from kit.harness import partitions, run, shufflefs, status
from kit.record_model import pair
from kit.shuffling import failure, new_job

_rng = random.Random(1)
DATA = b"".join(b"%d\t%x\n" % (i, _rng.getrandbits(64)) for i in range(20_000))


def through(*command):
    return lambda data: run(*command, input=data).stdout


def zipped(data, *more_names):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("folder/a.tsv", *more_names):
            archive.writestr(name, data)
    return packed.getvalue()


def tarred(data, *more_names):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name in ("a.tsv", *more_names):
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


PACKERS = {
    "gzip": gzip.compress,
    "zstd": through("zstd"),
    "xz": through("xz", "-1"),
    "bzip2": through("bzip2"),
    "lz4": through("lz4"),
    "ZIP": zipped,
    "tar in gzip": lambda data: gzip.compress(tarred(data)),
    "tar in zstd": lambda data: through("zstd")(tarred(data)),
}


def put(node, file, data, *flags, **settings):
    """What the partition holds, or else what put said."""
    file.write_bytes(data)
    job = new_job(node, maps=1, **settings)
    done = shufflefs("put", job, file, *flags, check=False)
    assert status(job)["maps_committed"] == (done.returncode == 0)
    return done.stderr.decode() if done.returncode else b"".join(partitions(job))


@pytest.mark.parametrize("packing", PACKERS)
def test_put_unpacks_what_the_mount_refuses(node, tmp_path, packing):
    packed = PACKERS[packing](DATA)
    assert put(node, tmp_path / "file", packed) == DATA
    assert put(node, tmp_path / "file", PACKERS[packing](b"")) == b""
    reason = failure(new_job(node), packed)
    assert packing.split()[-1] in reason and "shufflefs put" in reason


@pytest.mark.parametrize("packing", PACKERS)
def test_a_cut_or_damaged_file_commits_nothing(node, tmp_path, packing):
    packed, file = PACKERS[packing](DATA), tmp_path / "file"
    size = len(packed)
    for length in (10, 100, size // 3, size // 2, size - 9, size - 4, size - 1):
        assert isinstance(put(node, file, packed[:length]), str), length
    for at in (100, size // 3, size // 2, size - 200, size - 6, size - 2):
        damaged = packed[:at] + bytes([packed[at] ^ 0x10]) + packed[at + 1 :]
        outcome = put(node, file, damaged)
        assert isinstance(outcome, str) or (at > size - 10 and outcome == DATA), at


@pytest.mark.parametrize("packing", ["gzip", "zstd", "xz", "bzip2", "lz4"])
def test_joined_members_all_count(node, tmp_path, packing):
    member, file = PACKERS[packing](DATA[:1000] + b"\n"), tmp_path / "file"
    assert put(node, file, member * 2) == (DATA[:1000] + b"\n") * 2
    for second in (member[:2], member[:20], b"?" + member[1:]):
        assert isinstance(put(node, file, member + second), str), second


def test_an_archive_must_hold_one_file(node, tmp_path):
    file = tmp_path / "file"
    assert put(node, file, zipped(b"a\n", "__MACOSX/folder/._a.tsv")) == b"a\n"
    assert put(node, file, tarred(b"a\n")) == b"a\n"
    assert "several files" in put(node, file, zipped(b"a\n", "b.tsv"))
    assert "several files" in put(node, file, gzip.compress(tarred(b"a\n", "b.tsv")))
    assert "tar archive" in failure(new_job(node), tarred(b"a\n"))


def test_a_pipe_is_unpacked_too(node):
    for packed in (DATA, gzip.compress(DATA), PACKERS["zstd"](DATA)):
        job = new_job(node, maps=1)
        shufflefs("put", job, "/dev/stdin", input=packed)
        assert partitions(job) == [DATA]


@pytest.mark.parametrize(
    "text", [b"PAR1\t1\n", b"ORC\nORC1\n", b"BZh9\t1\n", b"begin 644 a\n#86)C\n"]
)
def test_text_that_starts_like_a_binary_file_is_text(node, tmp_path, text):
    assert put(node, tmp_path / "file", text * 100) == text * 100


def test_binary_records_are_not_taken_for_an_archive(node, tmp_path):
    data = pair(b"", b"") * 200 + pair(b"k", zipped(b"a\n"))
    assert put(node, tmp_path / "file", data, format="pairs") == data
    assert put(node, tmp_path / "file", gzip.compress(data), format="pairs") == data
    assert "gzip" in failure(new_job(node, format="pairs"), gzip.compress(data))


@pytest.mark.parametrize("encoding", ["UTF-16", "UTF-16BE", "UTF-32LE", "latin-1", "cp1252"])
def test_put_converts_an_encoding(node, tmp_path, encoding):
    text = "größe,v\n" + "Tromsø,1\n" * 60_000
    settings = {"format": "csv", "key": "größe"}
    for data in (text.encode(encoding), gzip.compress(text.encode(encoding))):
        assert put(node, tmp_path / "a", data, "--encoding", encoding, **settings) == text.encode()
        assert "--encoding" in put(node, tmp_path / "a", data, **settings)


def test_a_wrong_encoding_commits_nothing(node, tmp_path):
    file = tmp_path / "file"
    assert "byte 3" in put(node, file, b"a\n\xe9\n", "--encoding", "ASCII")
    assert "byte 5" in put(node, file, b"a\0\n\0b", "--encoding", "UTF-16LE")
    assert "iconv -l" in put(node, file, b"a\n", "--encoding", "runes")


def test_by_path_keeps_files_of_one_name_apart(node, tmp_path):
    names = {
        "dt=1/part-0.csv": "dt=1+part-0.csv",
        "./dt=2//part-0.csv": "dt=2+part-0.csv",
        "dt=1+part-0.csv": "dt=1%2Bpart-0.csv",
        "_old/part-0.csv": "%5Fold+part-0.csv",
    }
    folder, job = tmp_path / "data", new_job(node)
    for path in names:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(path + "\n")
    assert b"--by-path" in shufflefs("put", job, *names, cwd=folder, check=False).stderr
    shufflefs("put", job, "--by-path", *names, cwd=folder)
    found = {path.name: path.read_text() for path in (job / "map").iterdir()}
    assert found == {name: path + "\n" for path, name in names.items()}
