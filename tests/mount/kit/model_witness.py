"""Reads content on every node, to check later that none of them still opens it once it is gone."""

import os
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from errno import ENODATA, ENOENT, ESTALE

from kit.model_looks import require_bytes

GONE = [ENOENT, ENODATA, ESTALE]
UNMODELLED = object()  # the file opens, and the model does not know its bytes

# `file` is within the shuffle. It is opened as `path`, from the descriptor `folder` if any.
Route = namedtuple("Route", "node file folder path")


def try_reading(folder, path):
    """The errno of the open, or 0, and the bytes or the errno of the read."""
    try:
        descriptor = os.open(path, os.O_RDONLY, dir_fd=folder)
    except OSError as error:
        return error.errno, None
    with open(descriptor, "rb", buffering=0) as file:
        try:
            return 0, file.read()
        except OSError as error:
            return 0, error.errno


def try_reading_at_once(places):
    """So each open is already waiting when a paused node resumes."""
    with ThreadPoolExecutor(len(places)) as threads:
        return list(threads.map(lambda place: try_reading(*place), places))


def try_reading_in_turn(places):
    return [try_reading(*place) for place in places]


class Witness:
    """Watches a block, its map and its partition, by path and through held directories."""

    def __init__(self, user, jobs, shuffle, name, random):
        self.user, self.name, self.number = user, name, random.randrange(shuffle.count)
        self.shuffle, self.map = shuffle, shuffle.maps[name]
        self.routes = []
        files = [file for file, content in self.contents(shuffle).items() if content is not None]
        for node, job in jobs.items():
            for file in files:
                path = job / file
                held = random.choice([job, path.parent])
                folder = user.do(os.open, held, os.O_RDONLY | os.O_DIRECTORY)
                self.routes.append(Route(node, file, None, str(path)))
                self.routes.append(Route(node, file, folder, str(path.relative_to(held))))
        random.shuffle(self.routes)
        self.check(shuffle)

    def contents(self, shuffle):
        """What each file must hold, or None if it must not open."""
        block = whole = partition = None
        if shuffle and (entry := shuffle.maps.get(self.name)):
            blocks = [b"".join(records) for records in entry.blocks]
            block = blocks[self.number] if shuffle.stores_raw else UNMODELLED
            whole = b"".join(blocks) if shuffle.stores_raw else UNMODELLED
        if shuffle and shuffle.complete:
            partition = shuffle.partition(self.number)
        return {
            f"blocks/{self.name}/{self.number}": block,
            f"map/{self.name}": whole,
            f"reduce/{self.number}": partition,
        }

    def holds_removed_folder(self, route):
        replaced = self.shuffle.maps.get(self.name) is not self.map
        in_map = route.file.startswith("blocks/") and "/" not in route.path
        return route.folder is not None and (self.shuffle.removed or (replaced and in_map))

    def check(self, shuffle, reading=try_reading_in_turn):
        """`shuffle` is the one that has the name now, if any has."""
        contents = self.contents(shuffle)
        outcomes = self.user.do(reading, [(route.folder, route.path) for route in self.routes])
        for route, (code, found) in zip(self.routes, outcomes, strict=True):
            expected = contents[route.file]
            if expected is None:
                assert code in GONE, f"{route} is gone, but gave errno {code} and {found!r:.60}"
            elif code not in GONE or not self.holds_removed_folder(route):
                assert isinstance(found, bytes), f"{route}: {os.strerror(code or found)}"
                if expected is not UNMODELLED:
                    require_bytes(found, expected, route)

    def release(self, nodes):
        for route in self.routes:
            if route.node in nodes and route.folder is not None:
                self.user.call(os.close, route.folder)
        self.routes = [route for route in self.routes if route.node not in nodes]
