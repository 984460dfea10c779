"""tools/circles.py, on small trees of its own."""

import json

import pytest
from kit.harness import ROOT, run


def check(folder, files, *flags):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    done = run(ROOT / "tools/circles.py", *flags, *files, cwd=folder, check=False)
    assert done.stderr == b""
    return done.returncode, done.stdout.decode()


@pytest.mark.parametrize("closes", [False, True])
def test_a_circle_of_includes_is_found_across_folders_and_file_pairs(tmp_path, closes):
    files = {
        "core/base/a.h": "#include <stdio.h>\n",
        "core/base/a.c": '#include "base/a.h"\n' + '#include "net/c.h"\n' * closes,
        "core/net/b.h": '#include "base/a.h"\n#include "generated.h"\n',
        "core/net/c.h": "",
        "core/net/c.c": '#include "c.h"\n#include "b.h"\n',
    }
    circle = """circle:
    core/base/a.c includes core/net/c.h
    core/net/c.c includes core/net/b.h
    core/net/b.h includes core/base/a.h
"""
    assert check(tmp_path, files) == ((1, circle) if closes else (0, ""))


def test_a_circle_of_calls_behind_one_header_is_found_in_a_build(tmp_path):
    files = {
        "both.h": "void ping(void), pong(void);\n",
        "a.c": '#include "both.h"\nvoid ping(void) { pong(); }\n',
        "b.c": '#include "both.h"\nvoid pong(void) { ping(); }\n',
    }
    assert check(tmp_path, files) == (0, "")
    commands = [
        {"directory": str(tmp_path), "file": str(tmp_path / c), "command": f"cc -o {c}.o -c {c}"}
        for c in ("a.c", "b.c")
    ]
    (tmp_path / "compile_commands.json").write_text(json.dumps(commands))
    for entry in commands:
        run(*entry["command"].split(), cwd=tmp_path)
    circle = "circle:\n    a.c uses pong of b.c\n    b.c uses ping of a.c\n"
    assert check(tmp_path, files, "--build", ".") == (1, circle)
