"""When a shuffle is complete."""

import errno

import pytest
from kit.expectations import fails_with, maps, names, open_map
from kit.harness import commit, partitions, run, shell, shufflefs, status


@pytest.fixture
def job(node):
    return node.create(partitions=1)


def assert_cannot_seal(job, cause):
    with fails_with(errno.EBUSY):
        (job / "sealed").touch()
    done = shufflefs("seal", job, check=False)
    assert done.returncode == 1 and cause in done.stderr
    assert status(job)["state"] == "open" and "sealed" not in names(job)


def test_sealing_completes_and_unsealing_reopens(node, job):
    commit(job, "a", b"a\n")
    assert status(job)["state"] == "open"
    run("touch", job / "sealed")
    run("touch", job / "sealed")
    shufflefs("seal", job)
    node.restart()
    assert "sealed" in names(job)
    assert (status(job)["state"], partitions(job)) == ("complete", [b"a\n"])
    with fails_with(errno.EROFS):
        open_map(job, "b")
    (job / "sealed").unlink()
    with fails_with(errno.ENODATA):
        (job / "reduce/0").read_bytes()
    commit(job, "b", b"b\n")
    shufflefs("seal", job)
    assert partitions(job) == [b"a\nb\n"]


def test_a_shuffle_without_maps_can_be_sealed(job):
    (job / "sealed").touch()
    assert partitions(job) == [b""]


def test_the_expected_number_of_maps_completes_it(node):
    job = node.create(partitions=1, maps=2)
    commit(job, "a", b"a\n")
    assert_cannot_seal(job, b"2")
    commit(job, "b", b"b\n")
    with fails_with(errno.EROFS):
        open_map(job, "c")
    with fails_with(errno.EROFS):
        commit(job, "c", b"c\n")
    assert (status(job)["state"], partitions(job)) == ("complete", [b"a\nb\n"])


def test_a_surplus_map_that_was_already_open_changes_nothing(node):
    job = node.create(partitions=1, maps=1)
    file = open_map(job, "late")
    file.write(b"late\n")
    commit(job, "a", b"a\n")
    try:
        file.close()
    except OSError as error:
        assert error.errno == errno.EROFS
    assert (maps(job), partitions(job)) == ({"a": b"a\n"}, [b"a\n"])


def test_an_open_map_prevents_sealing(job):
    with open_map(job, "busy") as file:
        file.write(b"a\n")
        assert_cannot_seal(job, b"busy")
    (job / "sealed").touch()
    assert partitions(job) == [b"a\n"]


def test_a_rival_of_a_committed_map_does_not(job):
    with open_map(job, "m") as rival:
        rival.write(b"a\n")
        commit(job, "m", b"a\n")
        (job / "sealed").touch()
    assert partitions(job) == [b"a\n"]


def test_a_failed_map_prevents_sealing_until_it_is_removed(job):
    shell(f"exec sh -c 'echo a; exit 1' > {job}/map/broken", check=False)
    assert_cannot_seal(job, b"broken")
    run("rm", job / "map/broken")
    assert status(job)["failed"] == []
    (job / "sealed").touch()


def test_only_a_draft_with_bytes_prevents_sealing(job):
    (job / "map/_SUCCESS").touch()
    (job / "map/.forgotten").write_bytes(b"a\n")
    assert_cannot_seal(job, b".forgotten")
    (job / "map/.forgotten").unlink()
    (job / "sealed").touch()
    assert status(job)["state"] == "complete"
