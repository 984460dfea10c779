"""`mount` as users run it, in the background, and `unmount`."""

import json
import os
import select
import signal
from pathlib import Path

import pytest
from kit.expectations import maps, names
from kit.harness import ENVIRONMENT, commit, run, shufflefs


@pytest.fixture
def mount(make_node, tmp_path):
    """mount(DIR, *flags), relative to tmp_path, which is also the home directory."""
    environment = {**ENVIRONMENT, "HOME": str(tmp_path), "XDG_STATE_HOME": ""}
    points = set()

    def start(point, *flags, check=True, **variables):
        points.add(tmp_path / point)
        env = environment | variables
        return shufflefs("mount", point, *flags, check=check, env=env, cwd=tmp_path)

    yield start
    for point in points:
        if shufflefs("unmount", point, check=False).returncode:
            run("fusermount3", "-uz", point, check=False)


def info(point):
    return json.loads((point / ".node").read_bytes())


def crash(point):
    with open(os.pidfd_open(info(point)["pid"])) as daemon:
        signal.pidfd_send_signal(daemon.fileno(), signal.SIGKILL)
        assert select.select([daemon], [], [], 30)[0]


def test_each_mount_point_has_a_default_store_that_lasts(mount, tmp_path):
    point = tmp_path / "a b"
    done = mount("a b")
    assert done.stdout + done.stderr == b""
    assert Path(info(point)["store"]).parent == tmp_path / ".local/state/shufflefs"
    shufflefs("create", point / "job", "--partitions", 1)
    (point / "job/map/m").write_bytes(b"a\n")
    (point / "job/map/empty").touch()
    shufflefs("unmount", point)
    assert names(point) == []
    mount(f"{point}/")
    assert maps(point / "job") == {"m": b"a\n", "empty": b""}
    mount("other")
    assert names(tmp_path / "other") == [".node"]


def test_xdg_state_home_moves_the_default_store(mount, tmp_path):
    mount("m", XDG_STATE_HOME=str(tmp_path / "state"))
    assert Path(info(tmp_path / "m")["store"]).parent == tmp_path / "state/shufflefs"


def test_a_stale_mount_is_cleared_by_either_command(mount, tmp_path):
    point = tmp_path / "m"
    mount("m", "--store", "store", "--log", "log")
    shufflefs("create", point / "job", "--partitions", 1)
    commit(point / "job", "m", b"a\n")
    crash(point)
    mount("m", "--store", "store")
    assert maps(point / "job") == {"m": b"a\n"}
    crash(point)
    shufflefs("unmount", point)
    assert names(point) == []
    assert (tmp_path / "log").read_text()


def test_the_default_budget_follows_the_fractions(mount, tmp_path):
    mount("a")
    mount("b", "--memory-fraction", 0.1, "--safety-fraction", 0.4)
    default, quarter = (info(tmp_path / name)["memory_budget"] for name in "ab")
    assert default == pytest.approx(4 * quarter)


def test_a_mount_that_fails_says_why(mount, node, tmp_path):
    (tmp_path / "file").touch()
    for words, code, cause in [
        (["m", "--store", node.store], 1, b"in use"),
        (["m", "--store", "m/inner"], 1, b"within the mount point"),
        (["m", "--store", "file"], 1, b"file"),
        (["m", "--log", "absent/log"], 1, b"absent/log"),
        (["m", "--plugin", "absent.so"], 1, b"absent.so"),
        (["file"], 1, b"not a directory"),
        (["absent/m"], 1, b"No such file"),
        (["m", "--memory", "lots"], 2, b"--memory"),
        (["m", "--transfer", "pigeon"], 2, b"--transfer"),
        (["m", "--tls-key", "file"], 2, b"--tls-cert"),
    ]:
        done = mount(*words, check=False)
        assert done.returncode == code and cause in done.stderr, (words, done.stderr)
        assert not (tmp_path / "m").is_mount()
    again = shufflefs("mount", node.mount, "--store", tmp_path / "second", check=False)
    assert again.returncode == 1 and b"mounted already" in again.stderr


def test_unmount_refuses_a_busy_mount_and_a_plain_directory(node, tmp_path):
    with open(node.mount / ".node"):
        busy = shufflefs("unmount", node.mount, check=False)
    assert busy.returncode == 1 and b"busy" in busy.stderr
    assert node.info()["pid"] == node.process.pid
    assert shufflefs("unmount", tmp_path, check=False).returncode == 1


def test_check_works_only_once_the_store_is_let_go(node):
    commit(node.create(), "m", b"a\n")
    in_use = shufflefs("check", node.store, check=False)
    assert in_use.returncode == 1 and b"in use" in in_use.stderr
    shufflefs("unmount", node.mount)
    assert shufflefs("check", node.store).stdout == b"1 maps, 0 damaged\n"
    assert node.process.wait(60) == 0
