"""`shufflefs run`, on a node of its own and through a mount."""

import collections
import contextlib
import gzip
import os
import pty
import re
import shutil
import signal
import struct
import subprocess
import tempfile
from pathlib import Path

import pytest
from kit.expectations import names
from kit.harness import BINARY, BUILD, ENVIRONMENT, eventually, preloading, run, shufflefs
from kit.namespaces import mount_namespace, needs_root

COUNT = ("--combine", "count", "--partitions", "3")
LOGGED = ("--map", "echo {} >> log; cat", "--reduce", "echo $SHUFFLEFS_PARTITION >> log; cat")


@pytest.fixture(autouse=True)
def in_a_folder_of_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    for step, name in enumerate("abc", 1):
        Path("in", name).write_text("".join(f"k{i * step % 40}\n" for i in range(200)))


@pytest.fixture(params=["own node", "mount"])
def place(request):
    """The flags that say where to shuffle."""
    return () if request.param == "own node" else ("--mount", request.getfixturevalue("node").mount)


def job(*words, code=0, out="out", **options):
    """Returns what it said."""
    done = shufflefs("run", "-o", out, *words, check=False, **options)
    assert (done.returncode, done.stdout) == (code, b""), done.stderr
    return done.stderr.decode()


def lines(out="out"):
    assert Path(out, "_SUCCESS").read_bytes() == b""
    return [line for p in sorted(Path(out).glob("part-*")) for line in p.read_text().splitlines()]


def assert_counted(out="out"):
    keys = (key for path in Path("in").iterdir() for key in path.read_text().split())
    expected = [f"{key}\t{count}" for key, count in collections.Counter(keys).items()]
    assert sorted(lines(out)) == sorted(expected)
    assert sorted(os.listdir(f"{out}/.shufflefs")) == ["lock", "parts", "plan"]


def take_log():
    logged = sorted(Path("log").read_text().split())
    Path("log").unlink()
    return logged


def test_a_job_leaves_only_its_result_and_is_not_done_twice(place):
    assert job(*place, *COUNT, *LOGGED, "in") == ""
    assert_counted()
    parts = [f"part-0000{i}.tsv" for i in range(3)]
    assert sorted(os.listdir("out")) == [".shufflefs", "_SUCCESS", *parts]
    assert take_log() == ["0", "1", "2", "in/a", "in/b", "in/c"]
    assert not place or names(place[1]) == [".node"]
    assert "complete already" in job(*place, *COUNT, *LOGGED, "in")
    assert not Path("log").exists()
    Path("out", parts[1]).unlink()
    assert "parts are gone" in job(*place, *COUNT, *LOGGED, "in")
    assert_counted()


def test_only_partitions_with_records_become_parts(place):
    Path("one.csv").write_text("k\nx\n")
    Path("none.csv").write_text("k\n")
    for name, flags, count in [("one", (), 1), ("none", (), 1), ("one", ("--list-empty=true",), 9)]:
        job(*place, "--partitions", 9, *flags, f"{name}.csv", out=f"{name}{count}")
        assert len(list(Path(f"{name}{count}").glob("part-*.csv"))) == count
    assert (lines("one1"), lines("none1")) == (["k", "x"], ["k"])


def test_folders_are_walked_and_names_tell_the_format():
    Path("t/day=2/_temporary").mkdir(parents=True)
    Path("t/day=2/_temporary/x").write_text("junk")
    Path("t/.hidden").write_text("junk")
    Path("t/day=2/x.CSV.gz").write_bytes(gzip.compress(b"k,v\nb,2\n"))
    Path("t/a.csv").write_bytes("k,v\nå,1\n".encode("latin1"))
    for _ in range(2):
        job("--encoding", "latin1", "t", out="t/out")
    assert Path("t/out/part-00000.csv").read_bytes() == "k,v\nå,1\nb,2\n".encode()
    assert "give --format" in job("t/a.csv", "in/a", code=2)


def test_a_hive_folder_counts_although_its_field_starts_with_an_underscore():
    Path("t/_id=1").mkdir(parents=True)
    Path("t/_id=1/part.tsv").write_text("1\n")
    Path("t/a").write_text("2\n")
    job("t")
    assert sorted(lines()) == ["1", "2"]


def test_a_store_among_the_inputs_is_no_input():
    flags = ("--store", "in/store", "--reduce", "cat; test -e mended", "in")
    job(*flags, code=1)
    Path("mended").touch()
    assert "starting over" not in job(*flags)
    assert len(lines()) == 600


def test_a_file_that_has_two_paths_is_warned_of():
    Path("in/latest").symlink_to("c")
    assert re.search("in/(c|latest) and in/(c|latest) are one file", job("in"))
    assert len(lines()) == 800


def test_a_part_in_another_format_is_the_users():
    job("in")
    mine = Path("out/part-00000.csv")
    mine.write_text("mine")
    assert "complete already" in job("in")
    Path("out/_SUCCESS").unlink()
    assert "holds part-00000.csv already" in job("--format", "csv", "--header=false", "in", code=1)
    job("--format", "jsonl", "--map", "echo '[1]'", "in")
    assert sorted(p.name for p in Path("out").glob("part-*")) == [mine.name, "part-00000.jsonl"]
    assert mine.read_text() == "mine"


def test_a_part_is_not_written_again_beside_its_packed_self():
    job(*COUNT, "in")
    run("gzip", "out/part-00001.tsv")
    assert "holds part-00001.tsv.gz in place of part-00001.tsv" in job(*COUNT, "in", code=1)
    run("gunzip", "out/part-00001.tsv.gz")
    assert_counted()


def test_a_changed_plug_in_voids_the_maps():
    shutil.copy(BUILD / "example_plugin.so", "p.so")
    flags = (
        *COUNT,
        "--plugin",
        "p.so",
        "--map",
        LOGGED[1],
        "--reduce",
        "cat; test -e mended",
        "in",
    )
    job(*flags, code=1)
    take_log()
    assert "starting over" not in job(*flags, code=1)
    with open("p.so", "ab") as plugin:
        plugin.write(b"\0")
    Path("mended").touch()
    assert "starting over: --plugin has changed" in job(*flags)
    assert take_log() == ["in/a", "in/b", "in/c"]


@pytest.mark.parametrize(
    "settings",
    [("--order", "random"), ("--order", "key"), ("--combine", "count"), ("--combine", "first")],
    ids="=".join,
)
def test_parts_made_on_the_fly_equal_those_that_a_command_reads(settings):
    rows = "".join(f"{i * 7919 % 50021},{'x' * 60}{i}\n" for i in range(100000))
    Path("big.csv").write_text("k,v\n" + rows)
    flags = (*settings, "--partitions", 2, "--memory", "2M", "big.csv")
    job(*flags)
    job(*flags, "--reduce", "cat", out="piped")
    assert lines() == lines("piped")
    assert len(lines()) == 2 + (100000 if settings[0] == "--order" else 50021)


def test_any_file_name_stays_text(place):
    odd = ["a b", "it's", '"$(touch owned)"', "$HOME", "*", "x\ny", "\\x41", "_a.tmp", "n" * 255]
    for name in odd:
        Path(name).write_text("k\n")
    script = """cat {} "{}" "$(echo {})" "./{}"; echo '{}'"""
    via = ("--via", "sh") if place else ()
    job(*place, *via, "--combine", "count", "--map", script, *odd)
    assert lines() == [f"k\t{4 * len(odd)}", f"{{}}\t{len(odd)}"]
    assert not Path("owned").exists()


@pytest.mark.parametrize("flags", [(), ("--map", "sed s/^/-/")], ids=["inputs", "mapped"])
def test_a_range_partitioner_samples_by_itself(flags):
    numbers = [i * 7919 % 20011 + 1 for i in range(20011)]
    Path("numbers").write_text("".join(f"{n}\n" for n in numbers))
    job(*flags, "--partitioner", "range", "--order", "numeric", "--partitions", 4, "numbers")
    assert list(map(int, lines())) == sorted(-n if flags else n for n in numbers)
    sizes = [part.read_text().count("\n") for part in Path("out").glob("part-*")]
    assert len(sizes) == 4 and max(sizes) < 5500


def test_a_sample_without_records_still_gives_a_sorted_result():
    flags = ("--partitioner", "range", "--partitions", 3, "--key", "k:desc,v:numeric")
    Path("none.csv").write_text("k,v\n")
    assert job(*flags, "none.csv") == ""
    assert lines() == ["k,v"]
    Path("many").mkdir()
    for i in range(64):
        Path(f"many/{i}.csv").write_text("k,v\n" + ("" if i else ",2\na,10\n,\na,9\n"))
    assert "uneven" in job(*flags, "--map", "cat", "--output-header=false", "many", out="few")
    assert lines("few") == ["a,9", "a,10", ",", ",2"]


def test_random_shards_are_the_same_here_after_retries_and_through_a_launcher(node):
    flags = ("--partitions", 3, "--partitioner", "random", "--order", "random", "--seed", 7, "in")
    job(*flags)
    job(*flags, "--map", "cat; ! mkdir {}.tried 2> /dev/null", out="retried")
    for marker in Path("in").glob("*.tried"):
        marker.rmdir()
    job(*flags, "--mount", node.mount, "--via", "tac | sh", out="via")
    job(*flags, "--seed", 8, out="other")
    assert lines() == lines("retried") == lines("via") != lines("other")


def test_partitions_follow_the_size_of_the_input():
    Path("big").write_text("".join(f"{i}\t{'x' * 1000}\n" for i in range(20000)))
    job("--reduce", "head -n 1", "big")
    assert len(lines()) == 3


def test_a_failed_task_is_named_and_only_what_is_missing_is_done_again(place):
    script = "echo {} >> log; cat; if [ {} = in/b -a ! -e mended ]; then seq 99 >&2; exit 7; fi"
    flags = (*place, *COUNT, "-j1", "--retries", 1, "--map", f"({script}) | cat", "in")
    flags += ("--reduce", "echo $SHUFFLEFS_PARTITION >> log; cat; [ $(wc -l < log) != 4 ]")
    said = job(*flags, code=1)
    assert "map in/b: the command exited with status 7\n" in said
    assert "in/b: | 99\n" in said and "| 80\n" not in said
    assert take_log() == ["in/a", "in/b", "in/b"]
    assert os.listdir("out") == [".shufflefs"]
    assert "has not finished" in job("out", out="next", code=1)
    Path("mended").touch()
    assert "reduce part-00001.tsv: the command exited with status 1; trying again" in job(*flags)
    assert take_log() == ["0", "1", "1", "2", "in/b", "in/c"]
    assert_counted()


def test_bad_input_fails_whatever_the_command_says(place):
    Path("cut.gz").write_bytes(gzip.compress(b"k\n" * 1000000)[:-6])
    assert "map cut.gz: " in job(*place, "--map", "cat; true", "cut.gz", code=1)
    said = job(*place, "--combine", "sum:1", "--map", "yes", "in/a", code=1)
    assert "map in/a: line 1" in said and "trying again" not in said
    Path("a.jsonl").write_text('{"id": 1}\n')
    said = job(*place, "--key", "di", "a.jsonl", code=1)
    assert "warning: map 'a.jsonl'" in said and re.search("reduce part-.*'di'", said)
    assert os.listdir("out") == [".shufflefs"]


def test_changes_are_noticed_and_cost_only_what_they_touch(place):
    def attempt(*flags, code=1):
        reduce = "cat; [ $SHUFFLEFS_PARTITION != 2 -o -e mended ]"
        flags = (*COUNT, "--map", LOGGED[1], "--reduce", reduce, "-j1", "--retries=0", *flags)
        return job(*place, *flags, "in", code=code)

    attempt("--partitions", 5)
    take_log()
    assert "starting over: it had partitions=5" in attempt()
    assert take_log() == ["in/a", "in/b", "in/c"]
    assert "nonsense" in attempt("--combine", "nonsense", code=1 if place else 2)
    assert "--reduce has changed" in attempt("--reduce", "sed s/k/x/; [ $SHUFFLEFS_PARTITION = 0 ]")
    assert not Path("log").exists()
    before = Path("in/b").stat()
    Path("in/b").write_text(Path("in/b").read_text().replace("k", "j"))
    os.utime("in/b", ns=(before.st_atime_ns, before.st_mtime_ns))
    Path("mended").touch()
    Path("out/notes").write_text("mine")
    attempt(code=0)
    assert (take_log(), Path("out/notes").read_text()) == (["in/b"], "mine")
    assert_counted()
    assert "finished result of another job: --map has changed" in attempt("--map", "cat")
    assert "the inputs are other files" in attempt("mended")
    assert_counted()
    assert not place or names(place[1]) == [".node"]


def test_a_mended_header_replaces_the_one_that_committed(place):
    Path("a.csv").write_text("k,typo\n1,2\n")
    Path("b.csv").write_text("k,v\n3,4\n")
    assert "header" in job(*place, "-j1", "a.csv", "b.csv", code=1)
    Path("a.csv").write_text("k,v\n1,2\n")
    job(*place, "-j1", "a.csv", "b.csv")
    assert lines() == ["k,v", "1,2", "3,4"]


def test_output_that_comes_after_the_shell_has_exited_counts():
    job(*COUNT, "--map", "exec > >(sleep 0.2; cat); cat", "in")
    assert_counted()


def test_an_input_that_changes_under_the_job_fails_it():
    assert "in/a has changed while" in job("--map", "cat; echo k >> in/a", "in/b", "in/a", code=1)


def test_misuse_makes_nothing_and_a_used_folder_is_left_alone():
    os.mkfifo("pipe")
    for words in [
        *("", "in in/a", "pipe", "-j 0 in", "--retries x in", "--maps 3 in", "--via sh in"),
        *("--combine nonsense in", "--map= in", "--mount m --memory 1G in", "in -j", "-x in"),
    ]:
        job(*words.split(), code=2)
    assert "cannot read nowhere" in job("nowhere", code=1)
    assert not Path("out").exists()
    assert "within the output folder" in job("in/a", out="in", code=2)
    Path("out").mkdir()
    Path("out/part-00000.tsv").write_text("mine")
    assert "holds part-00000.tsv already" in job("in", code=1)
    assert os.listdir("out") == ["part-00000.tsv"]


@pytest.mark.slow
def test_it_resumes_after_a_kill_at_each_step(tmp_path):
    """Of a new job, and of one that failed late and then had an input changed."""
    flags = ("--combine", "count", "--partitions", 2, "-j1", "--retries=0", "in")
    Path("in/c").unlink()
    env = {**ENVIRONMENT, **preloading("faulty_disk"), "FAULTY_DISK": str(tmp_path / "disk")}
    env["FAULTY_DISK_STORE"] = str(tmp_path / "out")
    job("--reduce", "cat; [ $SHUFFLEFS_PARTITION = 0 ]", *flags, code=1, out="failed")
    Path("in/b").write_text("other\n")
    for earlier in (None, "failed"):
        for step in range(1, 1000):
            for folder in ("out", "disk"):
                shutil.rmtree(folder, ignore_errors=True)
            if earlier:
                shutil.copytree(earlier, "out", symlinks=True)
            Path("disk").mkdir()
            Path("disk/steps").touch()
            Path("disk/plan").write_bytes(struct.pack("6i", 0, 0, 0, step, 0, 0))
            done = shufflefs("run", "-o", "out", *flags, env=env, check=False)
            if done.returncode == 0:
                break
            assert done.returncode == -signal.SIGKILL, done.stderr
            job(*flags)
            assert_counted()
        assert step > 20


def is_running(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def test_an_interruption_leaves_no_children_and_commits_no_half_map(place):
    script = """[ -e go ] && exec cat
        trap 'exit 0' TERM; head -n 5
        sh -c 'echo $$ >> pids; exec sleep 50' | cat"""
    flags = [*map(str, place), *COUNT, "-j2", "--map", script, "in"]
    Path("pids").touch()
    words = [BINARY, "run", "-o", "out", *flags]
    with subprocess.Popen(words, stderr=subprocess.PIPE) as running:
        try:
            eventually(lambda: Path("pids").read_text().count("\n") == 2, timeout=40)
            assert "another shufflefs is writing" in job(*flags, code=1)
        finally:
            running.send_signal(signal.SIGINT)
        assert b"interrupted" in running.communicate(timeout=30)[1]
    assert running.returncode == -signal.SIGINT
    assert not any(map(is_running, Path("pids").read_text().split()))
    Path("go").touch()
    job(*flags)
    assert_counted()


@needs_root
def test_a_full_disk_loses_no_finished_work(tmp_path):
    Path("disk").mkdir()
    if run("mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", "disk", check=False).returncode:
        pytest.skip("a tmpfs cannot be mounted")
    fill = "[ $(cat log | wc -l) = 1 ] && cat /dev/zero > disk/filler 2> /dev/null;"
    flags = (*COUNT, "-j1", "--map", fill + LOGGED[1], "--reduce", fill + LOGGED[3], "in")
    try:
        Path("log").touch()
        assert "No space left" in job(*flags, out="disk/out", code=1)
        Path("disk/filler").unlink()
        Path("log").write_text("\n\n")
        flags = (*flags, "--reduce", fill.replace("= 1", "= 5") + LOGGED[3])
        assert "No space left" in job(*flags, out="disk/out", code=1)
        Path("disk/filler").unlink()
        job(*flags, out="disk/out")
        assert take_log() == ["0", "1", "1", "2", "in/b", "in/c"]
        assert_counted("disk/out")
    finally:
        run("umount", "--lazy", tmp_path / "disk")


@needs_root
def test_it_needs_neither_root_nor_fuse():
    with tempfile.TemporaryDirectory() as public, mount_namespace() as namespace:
        os.chmod(public, 0o777)
        shutil.copy(BINARY, public)
        shutil.copytree("in", f"{public}/in")
        namespace.run("mount", "-t", "tmpfs", "tmpfs", "/dev")
        nobody = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")
        words = ("./shufflefs", "run", "-o", "out", *COUNT, "--map", "cat", "in")
        namespace.run(*nobody, "env", f"--chdir={public}", *words)
        assert_counted(f"{public}/out")


@pytest.mark.parametrize("via", [False, True], ids=["here", "via"])
def test_a_terminal_shows_the_rate_and_the_time_left(request, via):
    place = ("--mount", request.getfixturevalue("node").mount, "--via", "sh") if via else ("-j1",)
    script = "cat; while [ {} = in/b -a ! -e go ]; do sleep 0.05; done"
    ours, theirs = pty.openpty()
    words = [BINARY, "run", "-o", "out", *place, *COUNT, "--map", script, "in"]
    with subprocess.Popen(words, stderr=theirs) as running:
        os.close(theirs)
        shown = b""
        try:
            while not re.search(rb"map: 1 of 3 files, .* MB/s, \d+:\d\d left", shown):
                shown += os.read(ours, 4096)
        finally:
            Path("go").touch()
        with contextlib.suppress(OSError):
            while piece := os.read(ours, 4096):
                shown += piece
    os.close(ours)
    assert running.returncode == 0
    assert b"map: 3 of 3 files" in shown and b"reduce: 3 of 3 parts" in shown


def test_via_repeats_what_is_missing_whatever_the_launcher_says(node):
    flags = ("--mount", node.mount, *COUNT, "in")
    said = job(*flags, "--via", "cat >> lines", code=1)
    assert "3 of 3 map tasks are not done (in/a, in/b, in/c)" in said
    assert Path("lines").read_text().count("\n") == 9
    job(*flags, "--via", "sed -n 1p | (cd / && sh); exit 9")
    assert_counted()


def test_via_names_a_failed_task(node):
    script = "cat; [ {} != in/b ] || { echo broken >&2; exit 7; }"
    said = job("--mount", node.mount, "--via", "sh", "--retries=0", "--map", script, "in", code=1)
    assert "map in/b: the command exited with status 7\nshufflefs: in/b: | broken\n" in said
    assert "1 of 3 map tasks are not done (in/b)" in said
