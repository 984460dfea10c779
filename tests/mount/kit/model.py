"""What a shuffle must hold and answer, with no I/O. Methods return the errno due, or 0."""

import re
from collections import Counter
from dataclasses import dataclass, field
from errno import EBUSY, EEXIST, EINVAL, EROFS

from xxhash import xxh3_64_intdigest


def key_of(record):
    return record[:-1].split(b"\t", 1)[0]


def counted(records):
    return [b"%s\t%d\n" % pair for pair in sorted(Counter(map(key_of, records)).items())]


def version_order(name):
    """As strverscmp, for names whose numbers have no leading zeros."""
    return [int(part) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


@dataclass(eq=False)
class Attempt:
    node: int
    name: str
    plan: bytes  # what its task means to write
    written: int = 0
    state: str = "live"  # or failed, aborted, committed
    refused: bool = False  # a rename of it was; it takes no more bytes
    appends: bool = False
    descriptors: list = field(default_factory=list)

    @property
    def is_draft(self):
        return self.name.endswith(".tmp")


@dataclass
class Map:
    node: int
    blocks: list  # of lists of records
    lost: bool = False


class Shuffle:
    def __init__(self, name, settings, seed):
        self.name, self.settings, self.seed = name, settings, seed
        self.count = settings["partitions"]
        self.expected = settings.get("maps")
        self.combines = settings.get("combine") == "count"
        self.stores_raw = not (self.combines and settings["map_side_combine"])
        self.maps, self.failed = {}, set()
        self.writing, self.drafts = [], {}
        self.aborted = set()  # (node, name): the node may list it until its writer closes
        self.sealed = self.removed = self.has_lost_maps = False
        self.generation = 0

    @property
    def complete(self):
        return self.sealed or (self.expected is not None and len(self.maps) >= self.expected)

    @property
    def lost(self):
        return {name for name, entry in self.maps.items() if entry.lost}

    def split(self, data):
        blocks = [[] for _ in range(self.count)]
        for line in filter(None, data.split(b"\n")):
            record = line + b"\n"
            blocks[xxh3_64_intdigest(key_of(record)) % self.count].append(record)
        return blocks

    def stored(self, blocks):
        return blocks if self.stores_raw else [counted(block) for block in blocks]

    def partition(self, number):
        names = sorted(self.maps, key=version_order)
        records = [record for name in names for record in self.maps[name].blocks[number]]
        if self.combines:
            records = counted(records)
        elif self.settings.get("order") == "key":
            records.sort(key=key_of)
        return b"".join(records)

    def listing(self):
        if not self.complete:
            return ["part-incomplete.tsv"]
        used = [r for r in range(self.count) if any(m.blocks[r] for m in self.maps.values())]
        return [f"part-{r:05}.tsv" for r in used or [0]]

    def drafts_on(self, node):
        return [draft for draft in self.drafts.values() if draft.node == node]

    def status(self, node):
        broken = {draft.name for draft in self.drafts_on(node) if draft.state == "failed"}
        return {
            "state": "degraded" if self.lost else "complete" if self.complete else "open",
            "generation": self.generation,
            "maps_expected": self.expected,
            "maps_committed": len(self.maps),
            "failed": sorted(self.failed | broken),
            "lost": sorted(self.lost),
            "drafts": sorted(draft.name for draft in self.drafts_on(node)),
        }

    def totals(self):
        blocks = [self.stored(entry.blocks) for entry in self.maps.values()]
        return [
            {
                "bytes": sum(len(record) for each in blocks for record in each[r]),
                "records": sum(len(each[r]) for each in blocks),
            }
            for r in range(self.count)
        ]

    def begin(self, attempt):
        if attempt.is_draft:
            self.drop_draft(attempt.node, attempt.name)
            self.drafts[attempt.node, attempt.name] = attempt
            return 0
        if attempt.name in self.maps and attempt.name not in self.lost:
            return EEXIST
        if attempt.name not in self.maps and self.complete:
            return EROFS
        self.writing.append(attempt)
        return 0

    def drop_draft(self, node, name):
        if draft := self.drafts.pop((node, name), None):
            draft.state = "aborted"

    def note_failure(self, name):
        if name not in self.maps:
            self.failed.add(name)

    def fail(self, attempt):
        attempt.state = "failed"
        if not attempt.is_draft:
            self.writing.remove(attempt)
            self.note_failure(attempt.name)

    def verdict(self, attempt, name):
        if attempt.state == "failed":
            return EINVAL
        if name not in self.maps:
            return EROFS if self.complete else 0
        blocks = self.split(attempt.plan[: attempt.written])
        return 0 if self.stored(blocks) == self.stored(self.maps[name].blocks) else EEXIST

    def publish(self, attempt, name):
        if name not in self.maps or self.maps[name].lost:
            self.maps[name] = Map(attempt.node, self.split(attempt.plan[: attempt.written]))
        self.failed.discard(name)
        attempt.state = "committed"

    def close(self, attempt):
        if self.verdict(attempt, attempt.name):
            self.fail(attempt)
        else:
            self.writing.remove(attempt)
            self.publish(attempt, attempt.name)

    def rename(self, draft, name):
        code = self.verdict(draft, name)
        if code == 0:
            del self.drafts[draft.node, draft.name]
            self.publish(draft, name)
        elif code == EINVAL and not self.complete:
            self.note_failure(name)
        draft.refused = code != 0
        return code

    def knows(self, name):
        return name in self.maps or name in self.failed or name in self.names_being_written()

    def names_being_written(self):
        return {attempt.name for attempt in self.writing}

    def remove_map(self, name):
        if self.maps.pop(name, None):
            self.generation += 1
            self.sealed = False
        self.failed.discard(name)
        for attempt in [attempt for attempt in self.writing if attempt.name == name]:
            attempt.state = "aborted"
            self.aborted.add((attempt.node, name))
            self.writing.remove(attempt)

    def seal(self, node):
        if not self.sealed and (
            len(self.maps) < (self.expected or 0)
            or self.failed
            or self.names_being_written() - self.maps.keys()
            or any(draft.written for draft in self.drafts_on(node))
        ):
            return EBUSY
        self.sealed = True
        return 0

    def unseal(self):
        self.sealed = False
        self.generation += 1

    def remove(self):
        self.removed = True
        for attempt in [*self.writing, *self.drafts.values()]:
            attempt.state = "aborted"

    def crash(self, node, loses_files):
        for attempt in [attempt for attempt in self.writing if attempt.node == node]:
            self.fail(attempt)
        for draft in self.drafts_on(node):
            self.drop_draft(node, draft.name)
        for entry in self.maps.values():
            entry.lost |= loses_files and entry.node == node
        self.has_lost_maps |= bool(self.lost)
