"""Holds many files open at once. It is a program so that a time limit can end it.

handles.py write SOURCE TARGET [SOURCE TARGET]...   copies all at the same time
handles.py read OUT FILE...                         reads half of each, then the rest
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from shutil import copyfileobj


def write(pairs: list[str]) -> None:
    with ExitStack() as stack:
        sources = [stack.enter_context(open(path, "rb")) for path in pairs[0::2]]
        targets = [stack.enter_context(open(path, "wb")) for path in pairs[1::2]]
        with ThreadPoolExecutor(len(targets)) as pool:
            list(pool.map(copyfileobj, sources, targets))


def read(out_path: str, paths: list[str]) -> None:
    with open(out_path, "wb") as out, ExitStack() as stack:
        files = [stack.enter_context(open(path, "rb")) for path in paths]
        for file in files:
            out.write(file.read(os.fstat(file.fileno()).st_size // 2))
            out.write(file.readline())  # keeps records whole in OUT
        for file in files:
            copyfileobj(file, out)


if __name__ == "__main__":
    if sys.argv[1] == "write":
        write(sys.argv[2:])
    else:
        read(sys.argv[2], sys.argv[3:])
