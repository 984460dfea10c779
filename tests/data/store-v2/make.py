"""Made `store` beside this file, with the first release that wrote format 2.

Do not run it again for this folder: the point of the store is that an old release wrote it.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from contents import CUT_DRAFTS, SHUFFLES

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1] / "mount"))
from kit.harness import Node, commit, eventually, shufflefs  # noqa: E402


def fill(node):
    for name, shuffle in SHUFFLES.items():
        job = node.create(name, **{"partitions": 3, **shuffle.settings})
        for map_name in list(shuffle.blocks)[:-1]:
            commit(job, map_name, shuffle.input(map_name))
    eventually(lambda: any(path.suffix == ".merged" for path in node.stored_files()))
    commit(node.create("removed"), "a", b"gone\n")

    # A clean stop leaves only a snapshot. What follows stays in the log as changes.
    node.flags = []
    node.restart()
    shufflefs("rm", node.mount / "removed")
    commit(node.mount / "framed-zstd", "removed", b"")
    (node.mount / "framed-zstd/map/removed").unlink()
    for name, shuffle in SHUFFLES.items():
        map_name = list(shuffle.blocks)[-1]
        commit(node.mount / name, map_name, shuffle.input(map_name))
        if "maps" not in shuffle.settings:
            shufflefs("seal", node.mount / name)
    for draft in CUT_DRAFTS:
        (node.mount / draft).write_bytes(b"fig\tthe first half\n")
    node.kill()


def main():
    with tempfile.TemporaryDirectory() as folder:
        node = Node(Path(folder), ("--merge-maps", 3))
        try:
            fill(node.start())
        finally:
            node.close()
        scratch = shutil.ignore_patterns("scratch")
        shutil.copytree(node.store, HERE / "store", symlinks=True, ignore=scratch)


if __name__ == "__main__":
    main()
