"""The tracker's state grows with maps plus partitions, not with their product."""

import re

import pytest
from kit.harness import BUILD, run


def simulate(folder, nodes, maps, partitions):
    program = BUILD / "simulate-tracker"
    if not program.exists():
        pytest.skip("simulate-tracker is not built")
    output = run(program, folder / f"{nodes}-{maps}-{partitions}", nodes, maps, partitions).stdout
    rows = re.findall(r"^(\D+?) +(\d[\d ]*)$", output.decode(), re.MULTILINE)
    return {name.split("\n")[-1]: list(map(int, numbers.split())) for name, numbers in rows}


def test_state_grows_with_maps_plus_partitions(tmp_path):
    def state(maps, partitions):
        return simulate(tmp_path, 4, maps, partitions)["log, compacted"][0]

    small = state(100, 100)
    assert state(1100, 100) - small < 1000 * 100
    assert state(100, 1100) - small < 1000 * 12
    assert state(1100, 1100) - small < 1000 * 112


def test_a_heartbeats_reply_does_not_grow_with_the_cluster(tmp_path):
    requests, _, _, largest_reply, _ = simulate(tmp_path, 300, 600, 10)["heartbeats"]
    assert requests == 300 and largest_reply < 64


def test_only_readers_are_sent_the_maps_and_at_a_few_bytes_each(tmp_path):
    nodes, maps = 50, 40000
    traffic = simulate(tmp_path, nodes, maps, nodes)
    requests, _, _, largest_reply, pages = traffic["mapping"]
    assert requests < 3 * maps + 2 * nodes and largest_reply < 200 and pages == 0
    _, _, reply_bytes, _, pages = traffic["reading"]
    assert pages == 2 * nodes and reply_bytes < 4 * maps * nodes
