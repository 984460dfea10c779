"""New commands beside shuffles that the first release made."""

import os
import shutil

import pytest
from kit.harness import ROOT, commit, shufflefs
from kit.shuffling import by_partition, config, filled, refusal

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="the stored shuffles belong to root")
NULLS_AS_TEXT, OF_A, NULLS = 9, 2, 10


@pytest.fixture
def node(make_node, tmp_path):
    store = shutil.copytree(ROOT / "tests/data/first-edition/store", tmp_path / "store")
    return make_node(store=store)


def joined(node, name, like, data, **settings):
    job = node.create(name, like=like, maps=1, **settings)
    commit(job, "a", data)
    return by_partition(job)


def test_like_puts_null_keys_where_the_old_shuffle_has_them(node):
    old, data = node.mount / "spark", b'{"u":{"id":"a"}}\n{}\n'
    assert by_partition(old) == {NULLS_AS_TEXT: b'{"k":null}\n{}\n', OF_A: b'{"k":"a"}\n'}
    expected = {NULLS_AS_TEXT: b"{}\n", OF_A: b'{"u":{"id":"a"}}\n'}
    assert joined(node, "new", old, data, format="jsonl", key="u.id") == expected
    assert joined(node, "newer", node.mount / "new", data, format="jsonl", key="u.id") == expected
    assert joined(node, "marked", old, b"NA\n", null="NA") == {NULLS_AS_TEXT: b"NA\n"}
    assert "otherwise" in refusal(node, "--like", old, "--null-as-text", "false")


def test_a_copied_config_puts_them_there_too(node):
    copy = node.mount / "copy"
    copy.mkdir()
    (copy / "config").write_bytes((node.mount / "spark/config").read_bytes())
    commit(copy, "a", b'{"k":null}\n')
    assert by_partition(copy) == {NULLS_AS_TEXT: b'{"k":null}\n'}


def test_like_fails_on_a_shuffle_that_has_its_nulls_elsewhere(node):
    job = node.create(format="jsonl", partitioner="spark", partitions=16)
    done = shufflefs("create", job, "--like", node.mount / "spark", "--format=jsonl", check=False)
    assert done.returncode == 1 and b"null keys" in done.stderr


def test_like_copies_the_markers_that_spark_takes_for_nulls(node):
    first = filled(node, b"NA\n", partitioner="spark", partitions=16, null="NA")
    assert by_partition(first) == joined(node, "second", first, b"NA\n") == {NULLS: b"NA\n"}


def test_the_commands_that_made_them_succeed_again(node):
    old = node.create("spark", format="jsonl", key="k", partitioner="spark", partitions=16, maps=1)
    node.create("joined", like=old, format="jsonl", key="id")

    def sample(name, keys, *flags):
        words = ["create", node.mount / name, "--partitions=4", "--sample", "/dev/stdin", *flags]
        return shufflefs(*words, input=keys, check=False).returncode

    keys = b"a\nb\nb\nb\nb\nb\nc\nd\n"
    assert (sample("sampled", keys), sample("fresh", keys)) == (0, 0)
    assert [config(node.mount / name)["bound"] for name in ("sampled", "fresh")] == ["b", "c"]
    assert sample("sampled", keys, "--order=key") == 1
    assert sample("fresh", b"w\nx\ny\nz\n") == 1
