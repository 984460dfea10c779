"""Runs the recipes of docs/cookbook.md: each `sh` block must print the `text` block after it."""

import os
import re

import pytest
from kit.harness import ENVIRONMENT, ROOT, shell

SECTIONS = re.split(r"^## ", (ROOT / "docs/cookbook.md").read_text(), flags=re.MULTILINE)[1:]


@pytest.mark.parametrize("section", SECTIONS, ids=lambda section: section.splitlines()[0])
def test_a_recipe_prints_what_the_cookbook_shows(node, tmp_path, section):
    (script,) = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)
    (shown,) = re.findall(r"```text\n(.*?)```", section, re.DOTALL)
    environment = ENVIRONMENT | {"MOUNT": str(node.mount)}
    done = shell("set -euo pipefail\n" + script, cwd=tmp_path, env=environment)
    assert (done.stdout.decode(), done.stderr) == (shown, b"")
    assert set(os.listdir(node.mount)) <= {".node"}
