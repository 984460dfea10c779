import os

import pytest
from kit.cluster import new_address
from kit.harness import Node, run
from kit.users import as_user


@pytest.fixture
def make_disk(tmp_path):
    """make_disk("32M") gives a filesystem of that size. Ask for it before `make_node`."""
    made = []

    def make(size):
        disk = tmp_path / f"disk{len(made)}"
        disk.mkdir()
        if run("mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", disk, check=False).returncode:
            pytest.skip("tmpfs cannot be mounted")
        made.append(disk)
        return disk

    yield make
    for disk in made:
        run("umount", "--lazy", disk)


@pytest.fixture
def make_shared(public):
    """make_shared(*flags) gives a node of one cluster that all users may use, with
    node.run_as(user, script)."""
    if os.geteuid() != 0:
        pytest.skip("it needs root")
    nodes = []

    def make(*flags):
        joining = ("--join", nodes[0].flags[1]) if nodes else ()
        flags = ["--listen", new_address(), *joining, "--allow-other", "--memory", "64M", *flags]
        node = Node(public / f"node{len(nodes)}", flags)
        node.run_as = lambda user, script, **options: run(
            *as_user(user, public, script), cwd=node.mount, **options
        )
        nodes.append(node)
        return node.start()

    yield make
    problems = [problem for node in reversed(nodes) if (problem := node.close())]
    assert not problems, "\n".join(problems)
