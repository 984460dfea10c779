"""JOB/config."""

import errno

import pytest
from kit.expectations import fails_with, names, open_map
from kit.harness import commit, partitions, shell, status


@pytest.fixture
def job(node):
    (node.mount / "job").mkdir()
    return node.mount / "job"


def settings(job):
    return dict(line.split("=", 1) for line in (job / "config").read_text().splitlines())


def test_mkdir_gives_the_defaults(job):
    expected = dict(partitions="200", format="tsv", commit="close", key="1", partitioner="hash")
    expected |= dict(combine="none", writer="sort", compress="lz4", spill="true", sync="true")
    assert settings(job).items() >= expected.items()
    assert (job / "config").stat().st_size == len((job / "config").read_bytes())
    assert (status(job)["maps_expected"], len(status(job)["partitions"])) == (None, 200)


@pytest.mark.parametrize("interpreter", ["bash", "dash"])
def test_each_write_changes_only_the_keys_that_it_names(job, interpreter):
    script = "echo partitions=1 > config; echo maps=1 >> config; printf format=jsonl > config"
    shell(f"{script}; {{ /bin/echo key=k; /bin/echo sync=false; }} > config", interpreter, cwd=job)
    commit(job, "m", b'{"k":1}\n')
    assert names(job / "reduce") == ["part-00000.jsonl"]
    assert (settings(job)["key"], settings(job)["sync"]) == ("k", "false")


def test_a_line_may_be_cut_at_any_byte(job):
    with open(job / "config", "wb", buffering=0) as file:
        for byte in b"partitions=123\nmaps=45\n":
            file.write(bytes([byte]))
    assert (settings(job)["partitions"], settings(job)["maps"]) == ("123", "45")


def test_a_config_can_be_copied_to_another_shuffle(node, job):
    model = node.create("model", partitions=3, format="csv", key="a,b", combine="sum:c", maps=2)
    shell(f"cp {model}/config {job}/config")
    assert settings(job) == settings(model)


def test_a_bad_line_is_refused_and_changes_nothing(job):
    before = settings(job)
    for line in [
        *("nonsense", "colour=red", "=1", "partitions=0", "partitions=1048577", "partitions=-1"),
        *("partitions=3x", "maps=0", "maps=1000001", "format=xml", "commit=never", "sync=maybe"),
        *("compress=gzip", "merge_fan_in=1", "merge_fan_in=101", "delimiter=ab", "writer=none"),
        *("partitioner=unknown", "max_record=0", "partitions=3\0"),
    ]:
        for ending in ("\n", ""):
            with fails_with(errno.EINVAL):
                (job / "config").write_text(f"bypass_threshold=7\n{line}{ending}")
            assert settings(job) == before, line


@pytest.mark.parametrize("interpreter", ["bash", "dash"])
def test_a_shell_hears_of_a_bad_line_and_status_explains(job, interpreter):
    assert shell("echo colour=red > config", interpreter, cwd=job, check=False).returncode != 0
    assert "colour" in status(job)["last_error"]


@pytest.mark.parametrize("name", ["m", "m.tmp"])
def test_opening_a_map_fixes_the_settings(job, name):
    with open_map(job, name), fails_with(errno.EBUSY):
        (job / "config").write_text("partitions=3\n")
    assert settings(job)["partitions"] == "200"


def test_a_handle_from_before_the_first_map_cannot_change_them(job):
    with fails_with(errno.EBUSY), open(job / "config", "wb", buffering=0) as file:
        file.write(b"partitions=3\n")
        commit(job, "m", b"a\n")
    assert settings(job)["partitions"] == "200"


def test_settings_survive_a_restart_and_stay_fixed(node, job):
    (job / "config").write_text("partitions=1\nmaps=1\nspark.shuffle.compress=false\n")
    before = settings(job)
    assert before["compress"] == "none"
    commit(job, "m", b"a\n")
    node.restart()
    assert (settings(job), partitions(job)) == (before, [b"a\n"])
    with fails_with(errno.EBUSY):
        (job / "config").write_text("maps=2\n")
