"""The Debian package and `cmake --install`, used from outside the checkout."""

import json
import os
import re
import select
import shutil
from pathlib import Path

import pytest
from kit.harness import BUILD, ROOT, run, shell, shufflefs
from kit.namespaces import mount_namespace, needs_root

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (BUILD / "CPackConfig.cmake").exists(), reason="not a CMake build"),
]
needs_fuse = pytest.mark.skipif(
    not os.access("/dev/fuse", os.R_OK | os.W_OK), reason="/dev/fuse cannot be opened"
)

PROGRAM = r"""
#include <shufflefs.h>
#include <shufflefs_plugin.h>
#include <stdio.h>

int main(void)
{
    char bytes[16];
    struct shufflefs_node *node = shufflefs_start("store", NULL, NULL);
    if (!node || shufflefs_register(node, "job", "partitions=1\nmaps=1\ncombine=count\n", NULL))
        return 1;
    struct shufflefs_writer *writer = shufflefs_get_writer(node, "job", "a", NULL);
    if (!writer || shufflefs_write(writer, "k\nk\n", 4, NULL) || shufflefs_commit(writer, NULL))
        return 2;
    struct shufflefs_reader *reader = shufflefs_get_reader(node, "job", 0, NULL);
    if (!reader)
        return 3;
    printf("%.*s", (int)shufflefs_read(reader, bytes, sizeof bytes, 0, NULL), bytes);
    shufflefs_close_reader(reader);
    shufflefs_stop(node);
    return 0;
}
"""


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    if not shutil.which("dpkg-shlibdeps"):
        pytest.skip("dpkg-dev is not installed")
    folder = tmp_path_factory.mktemp("package")
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder, cwd=folder, timeout=150)
    (path,) = folder.glob("*.deb")
    return path


@pytest.fixture(scope="module")
def prefix(package):
    run("dpkg-deb", "--extract", package, package.parent / "root")
    return package.parent / "root/usr"


@pytest.fixture
def installed(prefix, tmp_path):
    """Options for `run` under which the package, and not the build, is found."""
    path = f"{prefix}/bin:/usr/sbin:/usr/bin:/sbin:/bin"
    return {"cwd": tmp_path, "env": {"PATH": path, "HOME": str(tmp_path)}}


def build_and_run_program(prefix, folder):
    (folder / "count.c").write_text(PROGRAM)
    (description,) = prefix.glob("lib*/**/pkgconfig/shufflefs.pc")
    script = """
        cc -std=c99 -Wall -Wextra -Werror count.c $(pkg-config --cflags --libs shufflefs) -o count
        LD_LIBRARY_PATH=$(pkg-config --variable=libdir shufflefs) ./count"""
    environment = {"PATH": os.environ["PATH"], "PKG_CONFIG_PATH": str(description.parent)}
    return shell(script, cwd=folder, env=environment).stdout


def commands():
    return re.findall(r"^  ([a-z]+) ", shufflefs("--help").stdout.decode(), re.MULTILINE)


def test_the_package_names_what_it_needs(package):
    depends = run("dpkg-deb", "--field", package, "Depends").stdout.decode()
    names = {item.split()[0] for item in depends.split(",")}
    assert {"fuse3", "libc6", "libexpat1", "liblz4-1", "libzstd1"} <= names


@needs_fuse
def test_the_package_runs_the_example_of_the_readme(installed, tmp_path):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    example = next(block for block in blocks if block.startswith("shufflefs mount"))
    try:
        output = shell(f"set -e\n{example}", **installed).stdout
        assert not (tmp_path / "s").is_mount()
    finally:
        run("fusermount3", "-uz", tmp_path / "s", check=False)
    assert sorted(output.splitlines()) == [b"hello\t3", b"world\t2"]


def test_the_package_runs_the_job_of_the_readme(installed):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    example = next(block for block in blocks if "shufflefs run" in block)
    assert shell(f"set -e\n{example}", **installed).stdout == b"hello\t2\nworld\t1\n"


def test_a_program_builds_against_the_package(prefix, tmp_path):
    assert build_and_run_program(prefix, tmp_path) == b"k\t2\n"


def test_cmake_installs_under_any_prefix(tmp_path):
    run("cmake", "--install", BUILD, "--prefix", tmp_path / "prefix")
    assert run(tmp_path / "prefix/bin/shufflefs", "--version").stdout.startswith(b"shufflefs ")
    assert build_and_run_program(tmp_path / "prefix", tmp_path) == b"k\t2\n"


def test_the_library_exports_only_its_interface(prefix):
    (library,) = prefix.glob("lib*/**/libshufflefs.so")
    lines = run("nm", "--dynamic", "--defined-only", library).stdout.decode().splitlines()
    names = [line.split()[-1] for line in lines]
    assert "shufflefs_start" in names
    assert [name for name in names if not name.startswith(("shufflefs_", "_"))] == []


def test_the_manual_page_covers_every_command_and_flag(installed):
    page = shell("MANWIDTH=200 man --warnings shufflefs", **installed)
    assert page.stderr == b""
    for command in commands():
        assert f"shufflefs {command} ".encode() in page.stdout
        for flag in re.findall(rb"^  (--\S+)", shufflefs(command, "--help").stdout, re.MULTILINE):
            assert flag in page.stdout


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("m", ["mount", "map"]),
        ("mount dir --max", ["--max-in-flight", "--max-peers"]),
        ("create job --parti", ["--partitions", "--partitioner"]),
        ("mount dir --s3", ["--s3-endpoint"]),
        ("status job --hot", ["--hot-keys"]),
        ("put job fi", []),
        ("map job a -- sort --i", []),
    ],
)
def test_bash_completes_commands_and_flags(prefix, installed, line, expected):
    script = f"""
        source {prefix}/share/bash-completion/completions/shufflefs
        COMP_WORDS=(shufflefs {line}) COMP_CWORD={len(line.split())}
        _shufflefs shufflefs {line.split()[-1]}
        echo "${{COMPREPLY[@]}}" """
    assert shell(script, **installed).stdout.decode().split() == expected


@needs_root
@needs_fuse
def test_the_command_of_the_systemd_unit_mounts(prefix, installed, tmp_path):
    unit = (prefix / "lib/systemd/system/shufflefs.service").read_text()
    command = re.search(r"^ExecStart=(.*)", unit, re.MULTILINE)[1]
    settings = (
        f"MOUNT_POINT={tmp_path}/mount STORE=store LOG=log FLAGS='--memory 64M --disk a --disk b'"
    )
    (tmp_path / "a").mkdir()
    (tmp_path / "b").mkdir()
    shell(f"{settings}; {command}", **installed)
    try:
        assert json.loads((tmp_path / "mount/.node").read_bytes())["memory_budget"] == 64 << 20
    finally:
        shufflefs("unmount", tmp_path / "mount")
    assert b"3 disks" in shufflefs("check", tmp_path / "store").stdout


def test_the_unit_waits_for_its_paths_and_systemd_accepts_it(prefix, tmp_path):
    unit = (prefix / "lib/systemd/system/shufflefs.service").read_text()
    awaited = re.search(r"^RequiresMountsFor=(.*)", unit, re.MULTILINE)[1].split()
    default = dict(re.findall(r"\b([A-Z_]+)=(/\S+)", unit))
    assert default["STORE"] in awaited
    assert {os.path.dirname(default[name]) for name in ("LOG", "MOUNT_POINT")} <= set(awaited)
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd is not installed")
    copy = tmp_path / "shufflefs.service"
    copy.write_text(unit.replace("=shufflefs ", f"={prefix}/bin/shufflefs "))
    assert b"shufflefs" not in run("systemd-analyze", "verify", "--man=no", copy).stderr


@needs_root
@needs_fuse
@pytest.mark.parametrize("way", ["type", "fstab"])
def test_mount_8_mounts_and_umount_ends_the_daemon(prefix, tmp_path, way):
    store, point, fstab = tmp_path / "store", tmp_path / "mount", tmp_path / "fstab"
    point.mkdir()
    fstab.write_text(f"{store} {point} fuse.shufflefs _netdev,nofail,allow_other,memory=64M 0 0\n")
    words = {
        "type": ["-t", "fuse.shufflefs", store, point, "-o", "allow_other,memory=64M"],
        "fstab": ["--fstab", fstab, point],
    }
    with mount_namespace() as namespace:
        # mount(8) looks for the program in the system's directories only.
        namespace.run("mount", "--bind", prefix / "bin", "/usr/local/sbin")
        namespace.run("mount", *words[way])
        node = json.loads(namespace.run("cat", point / ".node").stdout)
        assert node["memory_budget"] == 64 << 20
        assert "allow_other" in Path(f"/proc/{namespace.pid}/mounts").read_text()
        with open(os.pidfd_open(node["pid"]), "rb") as daemon:
            namespace.run("umount", point)
            assert select.select([daemon], [], [], 60)[0]
    shufflefs("check", store)
