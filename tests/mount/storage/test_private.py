"""Shuffles that only their owner and root may list or read."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from kit.cluster import curl
from kit.harness import eventually
from kit.users import ALICE, BOB

WORK = "shufflefs map job a -- echo secret; echo secret > job/map/b.tmp"
FINISH = "mv job/map/b.tmp job/map/b; shufflefs seal job"
LOOKS = [
    "ls job",
    "ls job/map",
    "ls job/reduce",
    "stat job/map/a",
    "stat job/map/absent",
    "cat job/status",
    "cat job/config",
    "cat job/map/a",
    "cat job/blocks/a/0",
    "cat job/reduce/0",
    "exec 3<> job/fetch",
    "cd job",
    "shufflefs cat job",
    "shufflefs status job",
]


def assert_hidden(node):
    for look in LOOKS:
        node.run_as(ALICE, look, check=False)  # so that names and pages are cached
        refused = node.run_as(BOB, look, check=False)
        assert refused.returncode != 0, look
        assert b"Permission denied" in refused.stderr, look
        assert refused.stdout == b"", look
    assert node.run_as(ALICE, "cat job/reduce/0").stdout == b"secret\n" * 2
    assert (node.mount / "job/reduce/0").read_bytes() == b"secret\n" * 2


@pytest.mark.parametrize(
    ("flags", "making"),
    [
        ((), "shufflefs create job --partitions 1 --private true"),
        ((), "mkdir -m 700 job; echo partitions=1 > job/config"),
        ((), "umask 077; perl -e 'mkdir q(job), 0700'; echo partitions=1 > job/config"),
        (("--private",), "shufflefs create job --partitions 1"),
    ],
)
def test_another_user_can_neither_list_nor_read_on_any_node(make_shared, flags, making):
    first, second = make_shared(*flags), make_shared()
    first.run_as(ALICE, f"{making}; {WORK}; {FINISH}")
    assert_hidden(first)
    assert_hidden(second)
    assert_hidden(first.restart())
    assert second.run_as(BOB, "stat -c %a job").stdout == b"700\n"


def test_chmod_sets_and_clears_it_at_once_on_every_node(make_shared):
    nodes = make_shared(), make_shared()
    nodes[0].run_as(ALICE, f"shufflefs create job --partitions 1; {WORK}; {FINISH}")
    for changer in nodes:
        for node in nodes:
            assert node.run_as(BOB, "cat job/reduce/0").stdout == b"secret\n" * 2
        assert changer.run_as(BOB, "chmod 700 job", check=False).returncode == 1
        changer.run_as(ALICE, "chmod 700 job")
        for node in nodes:
            assert_hidden(node)
            assert b"private=true" in node.run_as(ALICE, "cat job/config").stdout
        changer.run_as(ALICE, "chmod 755 job")


def test_a_folder_that_was_entered_before_gives_nothing_afterwards(make_shared, public):
    node = make_shared()
    node.run_as(ALICE, f"shufflefs create job --partitions 1; {WORK}; {FINISH}")
    for gate in ("entered", "closed"):
        (public / gate).touch(0o666)
        (public / gate).chmod(0o666)
    waiting = f"cd job/reduce; cat 0; echo > {public}/entered"
    waiting += f"; until [ -s {public}/closed ]; do sleep 0.02; done; ls || true; cat 0"
    with ThreadPoolExecutor(1) as threads:
        bob = threads.submit(node.run_as, BOB, waiting, check=False)
        eventually(lambda: (public / "entered").read_bytes())
        node.run_as(ALICE, f"chmod 700 job; cat job/reduce/0; echo > {public}/closed")
    assert bob.result().stdout == b"secret\n" * 2
    assert bob.result().stderr.count(b"Permission denied") == 2


def test_the_flag_is_only_a_default(make_shared):
    node = make_shared("--private")
    node.run_as(ALICE, f"shufflefs create job --partitions 1 --private false; {WORK}; {FINISH}")
    assert node.run_as(BOB, "cat job/reduce/0").stdout == b"secret\n" * 2


def test_its_blocks_are_not_served_by_name_without_a_secret(make_shared):
    node = make_shared()
    node.run_as(ALICE, f"shufflefs create job --partitions 1 --private true; {WORK}")
    code, body = curl(f"http://{node.address}/v1/block/job/a/0")
    assert code == 401
    assert b"private" in body
