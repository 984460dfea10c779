"""Maps that commit at their last close."""

import errno
import os
import signal
import subprocess
import sys
import threading
import time

import pytest
from kit.expectations import (
    as_map,
    assert_discarded,
    fails_with,
    failures,
    maps,
    names,
    open_map,
    records,
)
from kit.harness import commit, eventually, partitions, run, shell, shufflefs, status

SHELLS = pytest.mark.parametrize("interpreter", ["bash", "dash"])


@pytest.fixture
def job(node):
    return node.create(partitions=1)


@SHELLS
def test_redirections_commit_everything_written(job, interpreter):
    scripts = {
        "builtin": "printf 'a\\nb\\n' > $m",
        "program": "/usr/bin/printf 'a\\nb\\n' > $m",
        "append": "printf 'a\\nb\\n' >> $m",
        "noclobber": "set -C; printf 'a\\nb\\n' > $m",
        "pipeline": "printf 'a\\nb\\n' | cat | cat > $m",
        "group": "{ /bin/echo a; sleep 0.1; /bin/echo b; } > $m",
        "subshell": "(echo a; /bin/echo b) > $m",
        "loop": "for x in a b; do /bin/echo $x; done > $m",
        "descriptor": "exec 3> $m; echo a >&3; /bin/echo b >&3; exec 3>&-",
        "exit": "exec > $m; echo a; echo b",
        "background": "{ sleep 0.1; echo a; echo b; } > $m & wait",
        "failed-bystander": "{ echo a; /bin/false; echo b; } > $m",
        "both-streams": "{ echo a; echo b >&2; } > $m 2>&1",
    }
    for name, script in scripts.items():
        shell(f"m={job}/map/{name}; {script}", interpreter)
        assert (job / "blocks" / name / "0").read_bytes() == b"a\nb\n", name
    assert failures(job) == {}


@pytest.mark.concurrent
def test_every_view_counts_a_map_once_close_has_returned(node):
    looks = [
        lambda job: partitions(job) == [b"a\n"],
        lambda job: (job / "reduce/0").read_bytes() == b"a\n",
        lambda job: (job / "blocks/m/0").read_bytes() == b"a\n",
        lambda job: names(job / "blocks") == ["m"],
        lambda job: (job / "map/m").read_bytes() == b"a\n",
        lambda job: status(job)["state"] == "complete",
        lambda job: shufflefs("wait", job, "--timeout", 0),
        lambda job: shufflefs("seal", job),
    ]
    for number, look in enumerate(looks * 5):
        job = node.create(f"job{number}", partitions=1, maps=1)
        (job / "map/m").write_bytes(b"a\n")
        assert look(job), number


def test_closing_a_duplicate_commits_nothing(job):
    with open_map(job, "m") as file:
        file.write(b"a\n")
        os.close(os.dup(file.fileno()))
        now = status(job)
        assert (now["maps_committed"], now["writing"]) == (0, ["m"])
        assert (names(job / "blocks"), names(job / "map")) == ([], ["m"])
        with fails_with(errno.ENODATA):
            (job / "map/m").read_bytes()
        file.write(b"b\n")
    assert maps(job) == {"m": b"a\nb\n"}


def test_writes_may_be_cut_at_any_byte(node):
    job = node.create(partitions=5)
    data = records(60)
    for size in (1, 2, 7, 64, 1000):
        with open_map(job, str(size)) as file:
            for start in range(0, len(data), size):
                file.write(data[start : start + size])
    assert list(maps(job).values()) == [as_map(data, 5)] * 5


@pytest.mark.parametrize("name", ["m", "m.tmp"])
def test_metadata_calls_do_not_end_the_stream(job, name):
    path = job / "map" / name
    with open_map(job, name) as file:
        file.write(b"a\nb")
        os.fsync(file.fileno())
        os.fdatasync(file.fileno())
        for target in (file.fileno(), path):
            os.chmod(target, 0o600)
            os.chown(target, os.getuid(), os.getgid())
            os.utime(target, (1, 1))
            os.truncate(target, 3)
            assert os.stat(target).st_size == 3
        assert status(job)["maps_committed"] == 0
        file.write(b"c\n")
    path.rename(job / "map/m")
    assert maps(job) == {"m": b"a\nbc\n"}


def test_truncating_to_zero_starts_afresh(job):
    with open_map(job, "m") as file:
        file.write(b"old\n")
        file.truncate(0)
        file.seek(0)
        file.write(b"new\n")
    assert maps(job) == {"m": b"new\n"}


@pytest.mark.parametrize(
    "misstep",
    [
        lambda fd: os.pwrite(fd, b"x\n", 0),
        lambda fd: os.pwrite(fd, b"x\n", 100),
        lambda fd: os.ftruncate(fd, 2),
        lambda fd: os.ftruncate(fd, 100),
    ],
    ids=["overwrite", "hole", "shrink", "grow"],
)
def test_leaving_the_sequence_fails_the_attempt(node, job, misstep):
    file = open_map(job, "m")
    file.write(b"a\nb\n")
    fd = file.fileno()
    for call in (misstep, lambda fd: os.write(fd, b"c\n"), os.fsync, lambda _: file.close()):
        with fails_with(errno.EINVAL):
            call(fd)
    assert "sequence" in assert_discarded(node, job, "m")


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_writer_publishes_nothing(node, job, ending):
    words = ["bash", "-c", f"exec cat > {job}/map/m"]
    with subprocess.Popen(words, stdin=subprocess.PIPE) as writer:
        writer.stdin.write(records(20000))
        writer.stdin.flush()
        writer.send_signal(ending)
        writer.wait()
    assert f"signal {ending.value}" in assert_discarded(node, job, "m")


@SHELLS
@pytest.mark.parametrize(
    "script",
    [
        "sh -c 'echo a; exit 3' > $m",
        "{ sh -c 'echo a; exit 3'; echo b; } > $m",
        "sh -c 'exit 3' > $m",
        "exec 3> $m; /bin/echo a >&3; exit 3",
    ],
    ids=["wrote", "wrote-then-another-did", "left-it-empty", "closed-last"],
)
def test_a_failed_process_discards_the_attempt(node, job, interpreter, script):
    shell(f"m={job}/map/m; {script}; true", interpreter, check=False)
    assert "status 3" in assert_discarded(node, job, "m")


@SHELLS
def test_a_missing_program_leaves_no_empty_map(node, job, interpreter):
    shell(f"/no/such/program > {job}/map/m; true", interpreter)
    assert "status 127" in assert_discarded(node, job, "m")


@pytest.mark.parametrize("code", [0, 3])
def test_a_thread_writes_for_its_process(node, job, code):
    script = f"""
import os, threading
fd = os.open('{job}/map/m', os.O_WRONLY | os.O_CREAT)
thread = threading.Thread(target=os.write, args=(fd, b'a\\n'))
thread.start()
thread.join()
threading.Thread(target=threading.Event().wait).start()
os._exit({code})
"""
    run(sys.executable, "-c", script, check=False)
    assert maps(job) == ({} if code else {"m": b"a\n"})


@pytest.mark.parametrize("script", ["{ echo a; exit 1; } | cat", "echo a | cat - /no/such/file"])
def test_failures_that_close_cannot_see_still_commit(job, script):
    shell(f"{script} > {job}/map/m", check=False)
    assert maps(job) == {"m": b"a\n"}


@pytest.mark.slow  # LeakSanitizer cannot work with the /proc of another namespace
def test_a_closer_that_the_daemon_cannot_see_counts_as_failed(make_node):
    hide = ["unshare", "--pid", "--fork", "--kill-child"]
    if run(*hide, "true", check=False).returncode:
        pytest.skip("a PID namespace needs root")
    node = make_node(prefix=hide)
    job = node.create(partitions=1)
    shell(f"/bin/echo a > {job}/map/m", check=False)
    try:
        assert "write a draft" in assert_discarded(node, job, "m")
        commit(job, "m", b"a\n")
        assert maps(job) == {"m": b"a\n"}
    finally:
        run("umount", node.mount)
        assert node.process.wait(60) == 0


@SHELLS
@pytest.mark.parametrize("again", [">", ">>", "| tee"])
def test_a_writer_that_opens_its_output_again_commits_no_part(node, job, interpreter, again):
    script = f"{{ echo a; echo b {again} /dev/stdout; echo c; }} > {job}/map/m"
    shell(script, interpreter, check=False)
    assert_discarded(node, job, "m")


@pytest.mark.parametrize("script", ["cp in /dev/stdout", "sort -o /dev/stdout in"])
def test_a_program_may_write_only_through_dev_stdout(job, tmp_path, script):
    (tmp_path / "in").write_bytes(b"a\n")
    shell(f"{script} > {job}/map/m", cwd=tmp_path)
    assert (maps(job), failures(job)) == ({"m": b"a\n"}, {})


def test_an_empty_retry_right_after_a_failure_commits(job):
    shell("for m in $(seq 150); do sh -c 'exit 1' > $m; : > $m; done", cwd=job / "map")
    assert (status(job)["maps_committed"], failures(job)) == (150, {})


def test_stat_right_after_close_describes_the_committed_map(job):
    for number in range(50):
        path = job / f"map/{number}"
        path.write_bytes(b"a\n\n\nb")
        assert path.stat().st_size == len(b"a\nb\n")


def test_a_bad_record_fails_with_its_line_until_the_name_commits(node):
    job = node.create(partitions=1, key=2)
    with fails_with(errno.EINVAL):
        (job / "map/m").write_bytes(b"a\t1\nb\t2\nc\nd\t4\n")
    reason = assert_discarded(node, job, "m")
    assert "line 3" in reason and "field" in reason
    assert "line 3" in status(job)["last_error"]
    (job / "map/m").write_bytes(b"a\t1\n")
    assert (maps(job), failures(job)) == ({"m": b"a\t1\n"}, {})


def test_a_bad_unfinished_last_line_is_listed(node):
    job = node.create(partitions=1, key=2)
    shell(f"printf 'a\\t1\\nb' > {job}/map/m", check=False)
    assert "line 2" in assert_discarded(node, job, "m")


def test_empty_maps_are_valid(node):
    job = node.create(partitions=3, maps=5)
    shell("touch a; : > b; grep x /dev/null > c; printf '\\n\\n' > d", cwd=job / "map")
    commit(job, "e", b"")
    assert status(job)["state"] == "complete"
    assert maps(job) == dict.fromkeys("abcde", b"")
    assert names(job / "reduce") == ["part-00000.tsv"]
    assert [(job / "reduce" / number).read_bytes() for number in "012"] == [b""] * 3


def test_an_empty_file_opened_again_takes_the_second_content(job):
    (job / "map/m").write_bytes(b"")
    with open_map(job, "m") as file:
        time.sleep(1.2)
        file.write(b"a\n")
    assert (maps(job), failures(job)) == ({"m": b"a\n"}, {})


def test_an_empty_file_commits_with_nobody_looking(node, job):
    (job / "map/m").touch()
    eventually(lambda: any(path.suffix == ".index" for path in node.stored_files()))
    assert maps(job) == {"m": b""}


def test_touching_an_open_map_does_not_empty_it(job):
    with open_map(job, "m") as file:
        file.write(b"a\n")
        run("touch", job / "map/m")
        assert maps(job) == {}
    assert maps(job) == {"m": b"a\n"}


def test_a_committed_map_cannot_be_written(job):
    (job / "map/m").write_bytes(b"a\n")
    for flags in (0, os.O_TRUNC, os.O_APPEND, os.O_EXCL):
        with fails_with(errno.EEXIST):
            open_map(job, "m", flags)
    with fails_with(errno.EEXIST):
        os.truncate(job / "map/m", 0)
    assert (maps(job), failures(job)) == ({"m": b"a\n"}, {})


@pytest.mark.parametrize("late", [b"first\n", b"other\n"])
def test_the_first_of_two_open_attempts_to_close_wins(node, job, late):
    with open_map(job, "m") as loser:
        loser.write(late)
        (job / "map/m").write_bytes(b"first\n")
        assert maps(job) == {"m": b"first\n"}
        files = [path for path in node.stored_files() if path.suffix == ".index"]
    assert (maps(job), failures(job)) == ({"m": b"first\n"}, {})
    eventually(lambda: [path for path in node.stored_files() if path.suffix == ".index"] == files)


@pytest.mark.concurrent
def test_racing_attempts_never_mix(node):
    job = node.create(partitions=4)
    inputs = [records(2000, seed) for seed in range(6)]
    files = [open_map(job, "m") for _ in inputs]
    barrier = threading.Barrier(len(files))

    def write(file, data):
        with file:
            for start in range(0, len(data), 999):
                file.write(data[start : start + 999])
            barrier.wait(60)

    threads = [threading.Thread(target=write, args=p) for p in zip(files, inputs, strict=True)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert maps(job)["m"] in [as_map(data, 4) for data in inputs]
    eventually(lambda: len(node.stored_files()) == 3)


def test_a_failing_rival_does_not_harm_an_open_attempt(job):
    with open_map(job, "m") as file:
        file.write(b"a\n")
        shell(f"exec sh -c 'echo x; exit 1' > {job}/map/m", check=False)
        file.write(b"b\n")
    assert (maps(job), failures(job)) == ({"m": b"a\nb\n"}, {})
