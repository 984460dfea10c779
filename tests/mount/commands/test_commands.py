"""The commands that work on shuffles, and what all commands share."""

import contextlib
import json
import os
import pty
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from kit.expectations import as_map, assert_discarded, failures, maps, names, records
from kit.harness import BINARY, commit, partitions, shufflefs, status

COMMANDS = "run mount unmount create map put seal wait cat export rm status check task".split()


def complaint(code, *words, **options):
    done = shufflefs(*words, check=False, **options)
    assert (done.returncode, done.stdout) == (code, b""), (words, done.stderr)
    assert done.stderr
    return done.stderr.decode()


def test_help_and_version():
    overview = shufflefs("--help").stdout.decode()
    for command in COMMANDS:
        assert f"\n  {command} " in overview
        usage = shufflefs(command, "--help").stdout.decode()
        assert usage.startswith(f"Usage: shufflefs {command} ")
    assert re.fullmatch(rb"shufflefs \d+\.\d+\.\d+\n", shufflefs("--version").stdout)


def test_misuse_exits_2_and_makes_nothing(node):
    for words in [
        *("", "frobnicate", "--frobnicate", *COMMANDS),
        *(f"{command} job --frobnicate 1" for command in COMMANDS),
        *("seal a b", "rm a b", "map job m", "map job m echo", "map job m --", "put job"),
        *("map job m.tmp -- true", "map job a/b -- true", "wait job --timeout soon"),
        *("create job --partitions", "create job --partitions 0", "create job --format xml"),
        *("create job --partitions 3 --partitioner range", "create job --partitioner unknown"),
    ]:
        complaint(2, *words.split(), cwd=node.mount)
    assert names(node.mount) == [".node"]


def test_a_missing_shuffle_or_mount_exits_1(node, tmp_path):
    (tmp_path / "plain").mkdir()
    (tmp_path / "in").write_text("a\n")
    for job in (node.mount / "absent", tmp_path / "plain"):
        for command in ("seal", "wait", "rm", "status"):
            assert job.name in complaint(1, command, job)
        complaint(1, "map", job, "m", "--", "true")
        complaint(1, "put", job, tmp_path / "in")
    complaint(1, "create", tmp_path / "new")
    complaint(1, "check", tmp_path / "plain")
    assert names(tmp_path / "plain") == [] and not (tmp_path / "new").exists()


@pytest.mark.concurrent
def test_every_worker_may_create_the_same_shuffle(node):
    job = node.mount / "job"

    def work(number):
        shufflefs("create", job, "--partitions", 1, "--maps=8")
        shufflefs("map", job, number, "--", "echo", number)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    node.create(maps=8, partitions=1, format="tsv")
    assert "partitions" in complaint(1, "create", job, "--partitions", 2, "--maps", 8)
    assert partitions(job) == [b"0\n1\n2\n3\n4\n5\n6\n7\n"]


def test_like_copies_the_partitioning(node):
    model = node.create("model", partitions=7, partitioner="spark", maps=3)
    job = node.create(like=model, format="csv")
    lines = set((job / "config").read_text().splitlines())
    assert lines >= {"partitions=7", "partitioner=spark", "format=csv"}
    assert status(job)["maps_expected"] is None


def test_a_shuffle_may_be_named_by_any_path(node, tmp_path):
    shufflefs("create", "job/", "--partitions", 1, cwd=node.mount)
    (tmp_path / "link").symlink_to(node.mount / "job")
    shufflefs("map", ".", "a", "--", "echo", "a", cwd=node.mount / "job")
    shufflefs("map", "..", "b", "--", "echo", "b", cwd=node.mount / "job/map")
    shufflefs("seal", tmp_path / "link")
    assert partitions(node.mount / "job") == [b"a\nb\n"]


def test_map_passes_input_and_errors_through(node):
    job = node.create(partitions=1, commit="rename")
    done = shufflefs("map", job, "m", "--", "sh", "-c", "cat; echo --help >&2", input=b"a\n")
    assert (done.stdout, done.stderr, maps(job)) == (b"", b"--help\n", {"m": b"a\n"})


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["sh", "-c", "printf 'a\\t1\\n'; exec >&-; exit 3"], "status 3"),
        (["sh", "-c", "printf 'a\\t1\\n'; kill -9 $$"], "signal 9"),
        (["yes"], "line 1"),
        (["/no/such/program"], "No such file"),
        (["printf", "a\\t1\\nb\\n"], "line 2"),
        (["printf", "a\\t1\\nb"], "line 2"),
    ],
)
def test_map_commits_only_on_success(node, command, cause):
    job = node.create(partitions=1, key=2)
    assert cause in complaint(1, "map", job, "m", "--", *command)
    assert cause in assert_discarded(node, job, "m")
    shufflefs("map", job, "m", "--", "printf", "a\\t1\\n")
    assert (maps(job), failures(job)) == ({"m": b"a\t1\n"}, {})


@pytest.mark.parametrize("size", [100, 4096, 4 << 20])
def test_map_keeps_every_byte_whatever_the_size_of_the_writes(node, tmp_path, size):
    job, data = node.create(partitions=1), records(1000) * 200
    (tmp_path / "in").write_bytes(data)
    shufflefs("map", job, "m", "--", "dd", "if=in", f"bs={size}", "status=none", cwd=tmp_path)
    assert maps(job) == {"m": data}


def test_map_keeps_all_output_of_a_command_that_opens_it_again(node):
    job = node.create(partitions=1)
    shufflefs("map", job, "m", "--", "sh", "-c", "echo a; echo b > /dev/stdout; echo c")
    assert maps(job) == {"m": b"a\nb\nc\n"}


def test_map_ends_with_its_command_though_another_process_has_the_output(node):
    job = node.create(partitions=1)
    # The second process lives until this test closes its input.
    script = "exec 3<&0; cat <&3 & echo a"
    words = [BINARY, "map", job, "m", "--", "sh", "-c", script]
    with subprocess.Popen(words, stdin=subprocess.PIPE) as process:
        assert process.wait(60) == 0
    assert maps(job) == {"m": b"a\n"}


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_map_command_leaves_no_draft(node, ending):
    job = node.create(partitions=1)
    words = [BINARY, "map", job, "m", "--", "sh", "-c", "echo a; echo >&2; exec cat"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stderr.readline()
        process.send_signal(ending)
        assert process.wait(60) != 0
    assert "killed" in assert_discarded(node, job, "m")


def test_map_again_needs_the_same_output_or_if_missing(node, tmp_path):
    job = node.create(partitions=1, maps=1)
    for _ in range(2):
        shufflefs("map", job, "m", "--", "echo", "a")
    complaint(1, "map", job, "m", "--", "echo", "b")
    shufflefs("map", job, "m", "--if-missing", "--", "touch", tmp_path / "ran")
    assert "complete" in complaint(1, "map", job, "n", "--", "touch", tmp_path / "ran")
    assert not (tmp_path / "ran").exists()
    assert (maps(job), names(job / "map"), failures(job)) == ({"m": b"a\n"}, ["m"], {})


@pytest.mark.concurrent
def test_put_commits_each_file_under_its_base_name(node, tmp_path):
    job = node.create(partitions=3)
    inputs = {f"file {number}": records(number * 500, number) for number in range(12)}
    for name, data in inputs.items():
        (tmp_path / name).write_bytes(data)
    done = shufflefs("put", job, "--prefix", "host-", *(tmp_path / name for name in inputs))
    assert done.stdout + done.stderr == b""
    assert maps(job) == {f"host-{name}": as_map(data, 3) for name, data in inputs.items()}


def test_put_checks_its_files_before_it_starts(node, tmp_path):
    job = node.create(partitions=1)
    (tmp_path / "sub").mkdir()
    for name in ("a", "sub/a", "_b"):
        (tmp_path / name).write_text("a\n")
    for code, second in [(2, "sub/a"), (2, "_b"), (1, "absent"), (1, "sub")]:
        assert os.path.basename(second) in complaint(code, "put", job, "a", second, cwd=tmp_path)
    assert names(job / "map") == []


def test_put_names_the_file_and_line_at_fault(node, tmp_path):
    job = node.create(partitions=1, key=2)
    (tmp_path / "good").write_text("a\t1\n")
    (tmp_path / "bad").write_text("a\t1\nb\n")
    assert re.search("bad.*line 2", complaint(1, "put", job, "good", "bad", cwd=tmp_path))
    assert (list(maps(job)), list(failures(job))) == (["good"], ["bad"])
    (tmp_path / "good").write_text("changed\t1\n")
    (tmp_path / "bad").write_text("b\t2\n")
    shufflefs("put", job, "--if-missing", "good", "bad", cwd=tmp_path)
    assert maps(job) == {"good": b"a\t1\n", "bad": b"b\t2\n"}


def test_put_shows_progress_on_a_terminal(node, tmp_path):
    (tmp_path / "in").write_bytes(records(100))
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:
        words = [BINARY, "put", node.create(), tmp_path / "in"]
        subprocess.run(words, stderr=terminal, check=True, timeout=60)
        assert re.search(rb"\d of 1|\d/1", screen.read(4096))


@contextlib.contextmanager
def waiting(job):
    with subprocess.Popen([BINARY, "wait", job], stderr=subprocess.DEVNULL) as process:
        try:
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.3)
            yield process
        finally:
            process.kill()


def test_wait_returns_once_the_shuffle_is_complete(node):
    job = node.create(partitions=1, maps=1)
    complaint(1, "map", job, "broken", "--", "false")
    assert "broken" in complaint(1, "wait", job, "--timeout", "0.1")
    with waiting(job) as process:
        commit(job, "broken", b"a\n")
        assert process.wait(30) == 0


def test_wait_ends_when_killed_or_when_the_shuffle_is_removed(node):
    job = node.create()
    with waiting(job) as process:
        process.terminate()
        assert process.wait(10) == -signal.SIGTERM
    with waiting(job) as process:
        shufflefs("rm", job)
        assert process.wait(30) == 1


def test_status_shows_progress_failures_and_skew(node):
    job = node.create(partitions=3, maps=2, partitioner="field:1")
    commit(job, "a", b"0\n" * 100 + b"1\n" * 1000)
    complaint(1, "map", job, "broken", "--", "false")
    text = shufflefs("status", job).stdout.decode()
    assert "open" in text and "1 of 2" in text and re.search("broken.*status 1", text)
    small, large = (len(bar) for bar in re.findall("#+", text))
    assert 8 * small <= large <= 12 * small
    assert json.loads(shufflefs("status", job, "--json").stdout) == status(job)
    assert json.loads(shufflefs("status", node.mount, "--json").stdout)["pid"] == node.process.pid
    assert b"job" in shufflefs("status", node.mount).stdout


def test_status_speaks_of_skew_only_if_there_is_some(node):
    job = node.create(partitions=2, partitioner="field:1")
    commit(job, "even", b"0\n" * 100 + b"1\n" * 103)
    assert b"skew:" not in shufflefs("status", job).stdout
    commit(job, "hot", b"1\n" * 197)
    assert b"skew: partition 1 is 1.5 times the mean" in shufflefs("status", job).stdout
