"""Runs a driver from this folder under the Python that has the engines."""

import json
import os
from pathlib import Path

import pytest

from kit.harness import ENVIRONMENT, run


def run_with_engines(driver, *words, cwd, steps=None, variables=None, timeout=170):
    """Gives it the steps as JSON on standard input, and returns the JSON that it prints last."""
    prefix = os.environ.get("SHUFFLEFS_ENGINES")
    if not prefix:
        pytest.skip("SHUFFLEFS_ENGINES is not set")
    python = Path(prefix).resolve() / "bin/python"
    environment = {
        **ENVIRONMENT,
        "PATH": f"{python.parent}:{ENVIRONMENT['PATH']}",
        "LC_ALL": "C.UTF-8",
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_DIRS": str(cwd),
        **(variables or {}),
    }
    script, request = Path(__file__).with_name(driver), json.dumps(steps, default=str).encode()
    done = run(python, script, *words, input=request, env=environment, cwd=cwd, timeout=timeout)
    return json.loads(done.stdout.splitlines()[-1])


def ask_duckdb(cwd, *queries):
    """The rows of each query, with what JSON lacks as text."""
    return run_with_engines("duckdb_driver.py", cwd=cwd, steps=queries)
