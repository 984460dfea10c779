"""The recipes of docs/cluster.md, as they are printed, on two nodes of one host."""

import collections
import os
import random
import re
import shutil

import pytest
from kit.expectations import names
from kit.harness import ENVIRONMENT, ROOT, shell
from kit.namespaces import mount_namespace, needs_root
from kit.slurm import run_batch

# It stands before `tr`. On node a, it fails once, after b has gone. On node b, it does one map, and
# ends the node at its next task. Node a waits for that, so that b is sure to get two.
MAPPER = """#!/bin/sh
[ -n "$SHUFFLEFS_INPUT" ] || exec /usr/bin/tr "$@"
echo "$SHUFFLEFS_INPUT" >> "mapped-on-${{node:=$(hostname)}}"
if [ "$node" = b ] && [ "$(wc -l < mapped-on-b)" -gt 1 ]; then
    {lose_node}
    exit 1
fi
if [ "$node" = a ] && mkdir failed 2> /dev/null; then
    timeout 60 sh -c 'until [ -e lost ]; do sleep 0.05; done'
    echo 'out of luck' >&2
    exit 3
fi
exec /usr/bin/tr "$@"
"""


def recipe(heading):
    page = (ROOT / "docs/cluster.md").read_text()
    return re.search(f"^## {heading}$.*?^```bash\n(.*?)^```", page, re.MULTILINE | re.DOTALL)[1]


def write_program(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def prepare(folder, lose_node):
    """Returns the environment, and the lines of the right answer, sorted."""
    (folder / "input").mkdir()
    generator, counts = random.Random(1), collections.Counter()
    for name in ["a", "b c", "it's", "$d"]:
        words = [f"w{generator.randrange(200)}" for _ in range(1000)]
        (folder / f"input/{name}.txt").write_text(" ".join(words) + "\n")
        counts.update(words)
    write_program(folder / "bin/tr", MAPPER.format(lose_node=lose_node))
    env = {**ENVIRONMENT, "PATH": f"{folder}/bin:{ENVIRONMENT['PATH']}", "HOME": str(folder)}
    return env, sorted(f"{word}\t{count}" for word, count in counts.items())


def check_outcome(folder, expected, said):
    parts = (folder / "output").glob("part-*")
    assert sorted(line for part in parts for line in part.read_text().splitlines()) == expected
    assert (folder / "output/_SUCCESS").exists()
    lost_map = (folder / "mapped-on-b").read_text().splitlines()[0]
    assert lost_map in (folder / "mapped-on-a").read_text().splitlines(), said
    assert (folder / "failed").exists()


@needs_root
def test_the_gnu_parallel_recipe_outlives_a_task_and_a_node(make_cluster, tmp_path):
    if not shutil.which("parallel"):
        pytest.skip("GNU parallel is not installed")
    a, b = make_cluster(2, "--timeout", 3)
    env, expected = prepare(tmp_path, f"kill -9 {b.process.pid}; touch lost")
    env |= {"mount": str(a.mount), "node": "a"}
    (tmp_path / "hosts").write_text("1/:\n1/./hop b\n")
    with mount_namespace(keeping=b.mount) as namespace:
        namespace.run("mount", "--no-canonicalize", "--move", b.mount, a.mount)
        enter = " ".join(namespace.enter)
        # sshd sets SHELL, and without it parallel's remote side runs nothing.
        hop = f"""#!/bin/sh
            export SHELL=/bin/sh node=$1; shift; [ "$1" = -- ] && shift
            exec {enter} sh -c "$*"
        """
        write_program(tmp_path / "hop", hop)
        done = shell(recipe("GNU parallel"), cwd=tmp_path, env=env, timeout=110)
    b.kill()
    check_outcome(tmp_path, expected, done.stderr)
    assert names(a.mount) == [".node"]


@pytest.mark.slow
@pytest.mark.usefixtures("make_node")
def test_the_slurm_recipe_outlives_a_task_and_a_node(tmp_path):
    lose_node = """kill -9 "$(jq .pid "$work/mount/.node")"; touch lost
        scontrol update nodename=b state=down reason=lost"""
    env, expected = prepare(tmp_path, lose_node)
    batch = recipe("Slurm").replace("--foreground", "--foreground --timeout 5")
    said = run_batch(tmp_path / "slurm", batch, cwd=tmp_path, env=env)
    check_outcome(tmp_path, expected, said)
    assert "the command exited with status 3" in said and "| out of luck" in said
    assert os.listdir(tmp_path / "slurm/tmp-a") == []
    assert not list(tmp_path.glob("secret-*"))
