"""mount(8), fstab, generic mount options and SIGHUP."""

import errno
import json
import os
import select
import shutil
import signal

import pytest
from kit.cluster import fill, new_address
from kit.harness import BINARY, ENVIRONMENT, Node, commit, eventually, run, shufflefs
from kit.namespaces import mount_namespace, needs_root


class Machine:
    """A mount namespace with an fstab of one line."""

    def __init__(self, namespace, folder):
        self.run = namespace.run
        self.namespace = namespace
        self.store, self.point, self.fstab = folder / "store", folder / "mount", folder / "fstab"
        self.point.mkdir()

    def write_fstab(self, options, source=None):
        source = str(source or self.store).replace(" ", r"\040")
        self.fstab.write_text(f"{source} {self.point} fuse.shufflefs {options} 0 0\n")

    def mount(self, *words, **options):
        return self.run("mount", "--fstab", self.fstab, *words, **options)

    def shown(self, column):
        return self.run("findmnt", "-no", column, self.point).stdout.decode().strip()

    def options(self):
        return set(self.shown("OPTIONS").split(","))

    def unmount(self):
        self.run(BINARY, "unmount", self.point)


@pytest.fixture
def machine(tmp_path):
    if not os.access("/dev/fuse", os.R_OK | os.W_OK) or not shutil.which("mount.fuse3"):
        pytest.skip("mount(8) cannot mount FUSE filesystems")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/shufflefs").symlink_to(BINARY)
    with mount_namespace() as namespace:
        # mount(8) looks for the program in the system's directories only.
        namespace.run("mount", "--bind", tmp_path / "bin", "/usr/local/sbin")
        yield Machine(namespace, tmp_path)


@needs_root
@pytest.mark.parametrize("source", ["{}/store", "{}/store/", "{}/link/store", "{}/a, b", "none"])
def test_mounting_all_twice_has_nothing_to_do(machine, tmp_path, source):
    (tmp_path / "link").symlink_to(tmp_path)
    machine.write_fstab("defaults", source.format(tmp_path))
    for _ in range(2):
        machine.mount("-a", env={**ENVIRONMENT, "XDG_STATE_HOME": str(tmp_path)})
    assert machine.namespace.mounts() == [machine.point]
    machine.unmount()


@needs_root
def test_generic_options_reach_the_kernel(machine):
    wanted = {"ro", "noexec", "sync", "dirsync", "nodiratime", "lazytime", "nosymfollow"}
    idle = "strictatime,iversion,silent,nomand,nofail,comment=c,X-a.b=c,x-d,suid,dev"
    machine.write_fstab(",".join([*wanted, idle]))
    machine.mount("-a")
    assert wanted | {"nosuid", "nodev", "noatime"} <= machine.options()
    assert b"Read-only" in machine.run("mkdir", machine.point / "job", check=False).stderr
    machine.unmount()


@needs_root
@pytest.mark.parametrize("in_fstab", [True, False])
def test_a_remount_changes_options_under_the_same_daemon(machine, in_fstab):
    machine.write_fstab("allow_other,memory=64M")
    machine.mount("-a")
    if not in_fstab:
        machine.fstab.write_text("")
    job = machine.point / "job"
    machine.run(BINARY, "create", job, "--partitions=1", "--maps=1")
    machine.run(BINARY, "map", job, "m", "--", "echo", "kept")
    pid = json.loads(machine.run("cat", machine.point / ".node").stdout)["pid"]

    note = machine.mount("-o", "remount,ro,noexec", machine.point).stderr
    assert (b"memory" in note) == in_fstab
    assert {"ro", "noexec", "nosuid", "nodev", "allow_other"} <= machine.options()
    assert machine.run("cat", job / "reduce/0").stdout == b"kept\n"
    assert machine.run(BINARY, "rm", job, check=False).returncode == 1

    machine.mount("-o", "remount,rw,exec", machine.point)
    assert not {"ro", "noexec"} & machine.options()
    machine.run(BINARY, "rm", job)
    assert machine.mount("-o", "remount,nonsense", machine.point, check=False).returncode != 0
    with open(os.pidfd_open(pid), "rb") as daemon:
        assert not select.select([daemon], [], [], 0)[0]
    machine.unmount()


@needs_root
def test_the_flags_of_storage_and_monitoring_are_options(machine, tmp_path):
    for disk in "ab":
        (tmp_path / disk).mkdir()
    for name in ("secret", "token"):
        (tmp_path / name).write_text(name * 8)
        (tmp_path / name).chmod(0o600)
    machine.write_fstab(
        f"disk={tmp_path}/a,disk={tmp_path}/b,reserve=1M,user_quota=1M,private_shuffles,"
        f"object_store=s3://bucket/p,s3_endpoint=http://{new_address()},timeout=1,"
        f"listen={new_address()},secret_file={tmp_path}/secret,view_token_file={tmp_path}/token"
    )
    keys = {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "key"}
    machine.mount("-a", env={**ENVIRONMENT, **keys})
    machine.run(BINARY, "create", machine.point / "job")
    assert b"private=true" in machine.run("cat", machine.point / "job/config").stdout
    machine.unmount()
    assert b"3 disks" in shufflefs("check", machine.store).stdout


def test_the_command_takes_generic_options(node, tmp_path):
    other = Node(tmp_path / "other", ["--options", "ro,lazytime", "--source", "a,b\\c"])
    try:
        other.start()
        assert run("findmnt", "-no", "SOURCE", other.mount).stdout == b"a,b\\c\n"
        with pytest.raises(OSError) as refusal:
            (other.mount / "job").mkdir()
        assert refusal.value.errno == errno.EROFS
        other.stop()
    finally:
        assert other.close() is None
    done = shufflefs("mount", node.mount, "--options", "ro,fast", check=False)
    assert done.returncode == 2 and b"'fast'" in done.stderr


def test_commands_that_only_look_work_on_a_read_only_mount(cluster):
    writer, reader = cluster.add(), cluster.add("--options", "ro")
    maps, job = fill([writer], 4096), reader.mount / "job"
    shufflefs("wait", job)
    assert shufflefs("cat", job).stdout == maps[0]
    assert b"complete" in shufflefs("status", job).stdout
    assert b"job" in shufflefs("status", reader.mount).stdout
    for change in (("rm", job), ("create", reader.mount / "new"), ("map", job, "m", "--", "true")):
        assert b"Read-only" in shufflefs(*change, check=False).stderr
    assert job.exists()


def test_only_a_node_is_remounted(tmp_path):
    done = shufflefs("mount", tmp_path, "--options", "remount,ro", check=False)
    assert done.returncode == 1 and b"no node is running" in done.stderr


def test_sighup_leaves_the_node_mounted_and_its_writers_alone(node):
    job = node.create(partitions=1, maps=2)
    with (job / "map/a").open("wb", buffering=0) as writer:
        writer.write(b"before\n")
        for count in (1, 2):
            node.process.send_signal(signal.SIGHUP)
            eventually(lambda count=count: node.log_text().count("credentials again") == count)
        writer.write(b"after\n")
    commit(job, "b", b"")
    assert (job / "reduce/0").read_bytes() == b"before\nafter\n"
