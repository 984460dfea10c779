#!/usr/bin/env python3
"""Fails if the project's C files depend on each other in a circle.

x.c and x.h are one module. It looks for circles of includes and, with --build, for circles of
object files that use each other's functions and variables.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict, deque
from pathlib import Path

# Where a quoted include is sought, after the folder of the file itself.
INCLUDE_FOLDERS = ("core", "core/include", "fs")
INCLUDE = re.compile(r'^\s*#\s*include\s*"([^"]+)"', re.MULTILINE)

# For each module, those that it depends on, and one reason for each.
Graph = dict[str, dict[str, str]]


def module_of(path: str) -> str:
    return os.path.splitext(path)[0]


def depend(graph: Graph, user: str, used: str, reason: str) -> None:
    if module_of(user) != module_of(used):
        graph.setdefault(module_of(user), {}).setdefault(module_of(used), f"{user} {reason}")


def include_graph(sources: set[str]) -> Graph:
    graph: Graph = {}
    for source in sorted(sources):
        for name in INCLUDE.findall(Path(source).read_text()):
            folders = (os.path.dirname(source), *INCLUDE_FOLDERS)
            places = (os.path.normpath(os.path.join(folder, name)) for folder in folders)
            if header := next((place for place in places if place in sources), None):
                depend(graph, source, header, f"includes {header}")
    return graph


def objects_of(build: Path, sources: set[str]) -> dict[str, Path]:
    objects = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        output = Path(entry["directory"], words[words.index("-o") + 1])
        source = os.path.relpath(os.path.realpath(entry["file"]))
        if source in sources and output.exists():
            objects[source] = output
    if not objects:
        sys.exit(f"nothing has been built in {build}")
    return objects


def call_graph(objects: dict[str, Path]) -> Graph:
    graph: Graph = {}
    definers: dict[str, list[str]] = defaultdict(list)
    users: dict[str, list[str]] = defaultdict(list)
    for source, output in objects.items():
        listing = subprocess.check_output(["nm", "--extern-only", "--portability", output])
        for symbol, kind, *_ in map(str.split, listing.decode().splitlines()):
            (users if kind in "Uwv" else definers)[symbol].append(source)
    for symbol, sources in sorted(users.items()):
        # Several programs may each define one name. A user means the one that is nearest to it.
        for user in sources:
            if found := definers[symbol]:
                definer = max(found, key=lambda path: len(os.path.commonpath([path, user])))
                depend(graph, user, definer, f"uses {symbol} of {definer}")
    return graph


def shortest_circle(graph: Graph, start: str) -> list[str]:
    """The modules of a circle through `start`, in order; none if there is no such circle."""
    seen, paths = {start}, deque([[start]])
    while paths:
        path = paths.popleft()
        for module in graph.get(path[-1], {}):
            if module == start:
                return path
            if module not in seen:
                seen.add(module)
                paths.append([*path, module])
    return []


def report_circles(graph: Graph) -> bool:
    """Prints enough circles to name every module that is in one. True if there are any."""
    named: set[str] = set()
    for module in sorted(graph):
        if module not in named and (circle := shortest_circle(graph, module)):
            named.update(circle)
            print("circle:")
            for user, used in zip(circle, [*circle[1:], module], strict=True):
                print(f"    {graph[user][used]}")
    return bool(named)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, metavar="DIR", help="a finished CMake build")
    parser.add_argument("files", nargs="+", metavar="FILE", help="all .c and .h, from the root")
    args = parser.parse_args()
    sources = {os.path.normpath(file) for file in args.files}
    found = report_circles(include_graph(sources))
    if args.build:
        found |= report_circles(call_graph(objects_of(args.build, sources)))
    return int(found)


if __name__ == "__main__":
    sys.exit(main())
