"""The recipes of docs/cluster.md, as they are printed, on one host."""

import collections
import os
import random
import re
import shutil

import pytest
from kit.harness import ENVIRONMENT, ROOT, run, shell

STAND_INS = {
    "scontrol": "echo 127.0.0.1",
    "srun": 'shift 2; SLURMD_NODENAME=127.0.0.1 SLURM_PROCID=0 SLURM_NTASKS=1 exec "$@"',
}


def recipe(heading):
    page = (ROOT / "docs/cluster.md").read_text()
    return re.search(f"^## {heading}$.*?^```bash\n(.*?)^```", page, re.MULTILINE | re.DOTALL)[1]


def write_input(folder):
    """Returns the lines of the right answer, sorted."""
    (folder / "input").mkdir()
    generator, counts = random.Random(1), collections.Counter()
    for name in "abc":
        words = [f"w{generator.randrange(200)}" for _ in range(1000)]
        (folder / f"input/{name}.txt").write_text(" ".join(words) + "\n")
        counts.update(words)
    return sorted(f"{word}\t{count}" for word, count in counts.items())


def output(folder):
    return sorted(
        line for f in (folder / "output").iterdir() for line in f.read_text().splitlines()
    )


def test_the_gnu_parallel_recipe_counts_words(make_cluster, tmp_path):
    if not shutil.which("parallel"):
        pytest.skip("GNU parallel is not installed")
    expected = write_input(tmp_path)
    (tmp_path / "hosts").write_text(":\n")  # this host, without ssh
    env = {**ENVIRONMENT, "mount": str(make_cluster(2)[1].mount), "HOME": str(tmp_path)}
    shell("set -e\n" + recipe("GNU parallel"), cwd=tmp_path, env=env)
    assert output(tmp_path) == expected


@pytest.mark.usefixtures("make_node")
def test_the_slurm_recipe_counts_words_and_cleans_up(tmp_path):
    if run("unshare", "--net", "true", check=False).returncode != 0:
        pytest.skip("a network namespace cannot be made")
    expected = write_input(tmp_path)
    (tmp_path / "bin").mkdir()
    for name, script in STAND_INS.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    env = {**ENVIRONMENT, "SLURM_JOB_ID": "1", "TMPDIR": str(tmp_path)}
    env["PATH"] = f"{tmp_path}/bin:{env['PATH']}"
    script = "ip link set lo up\n" + recipe("Slurm")
    run("timeout", 50, "unshare", "--net", "bash", "-c", script, cwd=tmp_path, env=env)
    assert output(tmp_path) == expected
    assert sorted(os.listdir(tmp_path)) == ["bin", "input", "output"]
