"""Everyday programs as writers and readers."""

import shutil

import pytest
from kit.expectations import as_map, failures, maps, names, records, split
from kit.harness import commit, run, shell

DATA = b"".join(sorted(records(20000).splitlines(keepends=True)))


def require(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


@pytest.mark.parametrize(
    "script",
    [
        "cp in $m",
        "cp -p in $m",
        "cp -a in $m",
        "install -m 600 in $m",
        "rsync in $m",
        "rsync -a in $m",
        "rsync --inplace in $m",
        "dd if=in of=$m bs=4097",
        "dd if=in of=$m bs=1M conv=fsync",
        "tee $m < in > /dev/null",
        "tee -a $m < in > /dev/null",
        "sort -o $m in",
        "mv in $m",
        "awk -v m=$m '{ print > m }' in",
        "tar cf - --transform s/in/m/ in | tar xf - -C ${m%/m}",
    ],
)
def test_a_tool_writes_a_map(node, tmp_path, script):
    require(script.split()[0])
    job = node.create(partitions=7, maps=1)
    (tmp_path / "in").write_bytes(DATA)
    done = shell(f"m={job}/map/m; {script}", cwd=tmp_path)
    assert script.startswith("dd") or done.stderr == b""
    assert (maps(job), failures(job)) == ({"m": as_map(DATA, 7)}, {})
    assert names(job / "map") == ["m"]


def test_split_writes_many_maps(node):
    job = node.create(partitions=1, maps=10)
    run("split", "-l", 2000, "-d", "-", job / "map/x", input=DATA)
    assert (job / "reduce/0").read_bytes() == DATA


def test_cp_does_not_replace_a_map_but_mv_removes_it_first(node, tmp_path):
    job = node.create(partitions=1)
    commit(job, "m", b"old\n")
    (tmp_path / "in").write_bytes(b"new\n")
    assert b"File exists" in run("cp", tmp_path / "in", job / "map/m", check=False).stderr
    assert maps(job) == {"m": b"old\n"}
    run("mv", tmp_path / "in", job / "map/m")
    assert maps(job) == {"m": b"new\n"}


@pytest.mark.parametrize(
    "script",
    ["cp -a $r/. out", "rsync -a $r/ out", "tar cSf - -C $r . | tar xf - -C out"],
)
def test_a_tool_copies_the_partitions(node, tmp_path, script):
    require(script.split()[0])
    job = node.create(partitions=3, maps=1)
    commit(job, "m", DATA)
    (tmp_path / "out").mkdir()
    assert shell(f"r={job}/reduce; {script}", cwd=tmp_path).stderr == b""
    copies = sorted((tmp_path / "out").iterdir())
    assert [path.read_bytes() for path in copies] == list(split(DATA, 3).values())


def test_one_shuffle_feeds_the_next(node):
    first, second = node.create("a", partitions=3, maps=1), node.create("b", partitions=1, maps=3)
    commit(first, "m", DATA)
    shell(f"cp {first}/reduce/* {second}/map/")
    assert (second / "reduce/0").read_bytes() == as_map(DATA, 3)


def test_the_word_count_example(node, tmp_path):
    (tmp_path / "a.txt").write_text("hello hello\n")
    (tmp_path / "b.txt").write_text("hello word word\n")
    script = f"""set -e; job={node.mount}/words
        shufflefs create $job --partitions 4 --maps 2 --combine count
        tr -s ' ' '\\n' < a.txt > $job/map/a
        shufflefs map $job b -- tr -s ' ' '\\n' < b.txt
        cat $job/reduce/* | sort"""
    assert shell(script, cwd=tmp_path).stdout == b"hello\t3\nword\t2\n"
