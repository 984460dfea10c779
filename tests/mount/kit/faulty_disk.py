"""Drives tests/faults/faulty_disk.c, and rebuilds a store as a crash could have left it."""

import errno
import shutil
import struct
from collections import namedtuple
from random import Random

from kit.harness import BUILD

LIBRARY = BUILD / "libfaulty_disk.so"
FOREVER = 2**31 - 1

# What was not synced, and is gone after the crash.
LOSSES = ["nothing", "everything", "all but the log", "file contents", "some"]

# Each is bytes for a file, and a dictionary of entries for a directory.
Entry = namedtuple("Entry", "synced current")


class FaultyDisk:
    """The disk under one node, which must not be running yet."""

    def __init__(self, node):
        self.node, self.folder = node, node.mount.parent / "disk"
        self.folder.mkdir()
        node.env |= {
            "LD_PRELOAD": str(LIBRARY),
            "FAULTY_DISK": str(self.folder),
            "FAULTY_DISK_STORE": str(node.store),
        }

    def wipe(self):
        if self.node.process:
            self.node.kill()
        shutil.rmtree(self.node.store, ignore_errors=True)
        shutil.rmtree(self.folder)
        self.folder.mkdir()

    def arm(self, fail=0, until=None, die=0, code=errno.EIO, of_merges=False):
        """Steps count from 1. Those from `fail` to `until` fail."""
        (self.folder / "steps").write_text("")
        plan = struct.pack("6i", 0, fail, until or fail, die, code, of_merges)
        (self.folder / "next").write_bytes(plan)
        (self.folder / "next").rename(self.folder / "plan")

    def disarm(self):
        """Returns the steps that were taken."""
        (self.folder / "plan").unlink()
        lines = (self.folder / "steps").read_text()
        return lines.replace(f"{self.node.store}/", "").splitlines()

    def crash(self):
        """Ends the daemon if it lives. Returns the store's state, for `restore`."""
        if self.node.process:
            self.node.kill()
        return self._entry(self.node.store.stat().st_ino, True, dict(self._inodes()))

    def _inodes(self):
        """The marks of drafts are links, which a power cut here always loses."""
        for path in [self.node.store, *self.node.store.rglob("*")]:
            if not path.is_symlink():
                yield path.stat().st_ino, path

    def _entry(self, inode, is_directory, paths):
        saved, path = self.folder / str(inode), paths.get(inode)
        synced = saved.read_bytes() if saved.exists() else b""
        if not is_directory:
            return Entry(synced, path.read_bytes() if path else synced)
        lines = [line.split(" ", 2) for line in synced.decode().splitlines()]
        children = sorted(c for c in path.iterdir() if not c.is_symlink()) if path else []
        return Entry(
            {name: self._entry(int(number), kind == "d", paths) for number, kind, name in lines},
            {c.name: self._entry(c.stat().st_ino, c.is_dir(), paths) for c in children},
        )

    def restore(self, state, loss, seed=0):
        """Rebuilds the store. All that it then holds counts as synced."""
        self.wipe()
        self._build(self.node.store, state, loss, Random(seed))
        for inode, path in self._inodes():
            (self.folder / str(inode)).write_bytes(
                directory_record(path) if path.is_dir() else path.read_bytes()
            )

    def _build(self, path, entry, loss, random):
        if isinstance(entry.synced, bytes):
            path.write_bytes(surviving_bytes(path.name, entry, loss, random))
            return
        path.mkdir()
        for name in sorted({*entry.synced, *entry.current}):
            kept = random.random() < 0.5 if loss == "some" else loss in ("nothing", "file contents")
            if child := (entry.current if kept else entry.synced).get(name):
                self._build(path / name, child, loss, random)


def directory_record(path):
    lines = [f"{c.stat().st_ino} {'d' if c.is_dir() else 'f'} {c.name}\n" for c in path.iterdir()]
    return "".join(lines).encode()


def surviving_bytes(name, entry, loss, random):
    synced, current = entry
    if loss == "nothing" or (loss == "all but the log" and name == "tracker.log"):
        return current
    if loss != "some":
        return synced
    cut = random.randint(min(len(synced), len(current)), len(current))
    return random.choice([synced, current, current[:cut], current[:cut].ljust(len(current), b"\0")])
