"""Seeded random shuffles against record_model. SHUFFLEFS_SEEDS=N runs N seeds of each."""

import os
import random
import struct

import pytest
from kit.harness import status
from kit.record_model import Shuffle
from kit.shuffling import WRITERS, by_partition, new_job

SEEDS = range(int(os.environ.get("SHUFFLEFS_SEEDS", "1")))
FORMATS = ["tsv", "csv", "jsonl", "pairs"]
MODES = ["plain", "ordered", "aggregated", "first", "top", "random"]


def write_in_pieces(rng, job, name, data):
    longest = max(rng.choice([3, 100, 5000, 1 << 20]), len(data) // 100)
    draft = job / "map" / f"{name}.tmp"
    with draft.open("wb", buffering=0) as file:
        done = 0
        while done < len(data):
            done += file.write(data[done : done + rng.randint(1, longest)])
    draft.rename(job / "map" / name)


def written(node, rng, files, **settings):
    """Settings that must not change the result are chosen here."""
    job = new_job(
        node,
        compress=rng.choice(["lz4", "zstd", "none"]),
        spill_compress=rng.random() < 0.5,
        merge_fan_in=rng.choice([2, 2, 3, 64]),
        **settings,
    )
    for name in rng.sample(list(files), len(files)):
        write_in_pieces(rng, job, name, files[name])
    return job


def assert_holds(job, expected):
    found, settings = by_partition(job), (job / "config").read_text()[:600]
    assert sorted(found) == sorted(expected), settings
    for partition, data in expected.items():
        # A diff of megabytes would outlast the test's time limit.
        if found[partition] != data:
            at = max(len(os.path.commonprefix([found[partition], data])) - 100, 0)
            assert found[partition][at : at + 300] == data[at : at + 300], settings


def check_every_writer(node, rng, shuffle):
    """Returns how often each one spilled."""
    files = {name: shuffle.layout.file(rng, records) for name, records in shuffle.maps.items()}
    expected, blocks, spills = shuffle.expected(), {}, []
    for writer, on_map_side in zip(WRITERS, rng.sample([True, False] * 2, 4), strict=True):
        settings = shuffle.settings() | WRITERS[writer] | {"map_side_combine": on_map_side}
        job = written(node, rng, files, **settings)
        assert_holds(job, expected)
        stored = [(job / "map" / name).read_bytes() for name in files]
        same = stored == blocks.setdefault(on_map_side and settings["combine"] != "none", stored)
        assert same, f"the {writer} writer stored other blocks"
        spills.append(status(job)["spills"])
    return spills


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("format", FORMATS)
def test_every_writer_matches_the_reference(node, format, seed):
    for mode in MODES:
        for records in (8, 150, 700):
            rng = random.Random(f"{format} {mode} {records} {seed}")
            check_every_writer(node, rng, Shuffle(rng, format, mode, records))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("mode", MODES)
def test_spills_and_merges_of_several_passes_change_nothing(make_node, mode, seed):
    rng = random.Random(f"{mode} {seed}")
    format = FORMATS[(MODES.index(mode) + seed) % len(FORMATS)]
    shuffle = Shuffle(rng, format, mode, records=9000, padding=600)
    spills = check_every_writer(make_node("--memory", "1M"), rng, shuffle)
    assert max(spills) > 3


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("memory", ["1M", "256M"])
def test_framed_bytes_reach_the_partitions_that_they_name(make_node, memory, seed):
    node, rng = make_node("--memory", memory), random.Random(f"{memory} {seed}")
    count = rng.choice([3, 40, 300])
    files, expected = {}, {}
    for name in ("1", "2", "10"):
        frames = []
        for _ in range(300):
            partition = rng.randrange(count)
            body = rng.randbytes(rng.choice([0, 1, 100, 70000]) // rng.randint(1, 9))
            frames.append(struct.pack(">II", partition, len(body)) + body)
            if body:
                expected[partition] = expected.get(partition, b"") + body
        files[name] = b"".join(frames)
    for writer in WRITERS.values():
        job = written(node, rng, files, format="framed", partitions=count, maps=3, **writer)
        assert_holds(job, expected)
