"""create --sample on files that cannot be read from the middle, and on skewed keys."""

import gzip
import random

import pytest
from kit.harness import shufflefs, status
from kit.shuffling import new_job


def records_by_partition(node, file, *flags, **settings):
    encoding = {"encoding": flags[1]} if flags else {}
    job = new_job(node, maps=1, sample=file, **settings, **encoding)
    shufflefs("put", job, file, *flags)
    return [partition["records"] for partition in status(job)["partitions"]]


NOTE = b'"' + b"a line, with a comma\n" * 30 + b'"'
PLAIN = b"id,note\n" + b"".join(b"%06d,%s\n" % (i, b"x" * 300) for i in range(16_000))
FILES = {
    "quoted lines": lambda: PLAIN.replace(b"x" * 300, NOTE),
    "quoted lines, late": lambda: PLAIN[:100_000] + PLAIN[100_000:].replace(b"x" * 300, NOTE),
    "gzip": lambda: gzip.compress(PLAIN),
    "semicolons": lambda: PLAIN.replace(b",", b";"),
    "CR": lambda: PLAIN.replace(b"\n", b"\r"),
    "title": lambda: b"Report\n" + PLAIN,
    "UTF-16": lambda: PLAIN.decode().encode("utf-16"),
}


@pytest.mark.parametrize("case", FILES)
def test_a_sorted_file_gives_even_partitions(node, tmp_path, case):
    file, flags = tmp_path / "file", ["--encoding", case] * (case == "UTF-16")
    file.write_bytes(FILES[case]())
    counts = records_by_partition(node, file, *flags, format="csv", key="id", partitions=8)
    assert counts == pytest.approx([2000] * 8, rel=0.2)


@pytest.mark.parametrize("hot", [[0], [5000], [9999], [2000, 2001], [10, 5000, 9990]])
def test_hot_keys_waste_no_partition(node, tmp_path, hot):
    rng, file = random.Random(1), tmp_path / "file"
    keys = [rng.choice(hot) if rng.random() < 0.4 else rng.randrange(10_000) for _ in range(50_000)]
    file.write_bytes(b"".join(b"%04d\n" % key for key in keys))
    counts = sorted(records_by_partition(node, file, partitions=16))
    assert counts[0] > 0
    assert counts[-len(hot) - 1] < 1.4 * 30_000 / (16 - len(hot))


def test_sample_takes_the_files_of_a_glob(node, tmp_path):
    files = [tmp_path / f"{i}.jsonl" for i in range(3)]
    for i, file in enumerate(files):
        file.write_text(f'{{"user":{{"id":{i}}}}}\n')
    job, flags = node.mount / "job", ["--format", "jsonl", "--key", "user.id", "--partitions", "3"]
    shufflefs("create", job, "--sample", *files, *flags)
    shufflefs("create", *flags, "--sample", *files, job)
    assert (job / "config").read_text().endswith("bound=0\nbound=1\n")
    assert shufflefs("create", job, files[0], check=False).returncode == 2
