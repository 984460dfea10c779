"""Random shuffles, and what their partitions must hold, worked out in plain Python."""

import json
import struct
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal, localcontext
from functools import cmp_to_key
from typing import NamedTuple

import xxhash

# The fields of a text record. A pair has the first two.
NAMES = ["word", "amount", "rank", "part", "note"]
WORD, AMOUNT, RANK, PART, NOTE = range(5)
AWKWARD = ["", " ", "a", "ab", "A", "a\0", "a\0b", "é", "😀", "null", "shared-prefix-", "\x7f"]
NEEDS_QUOTES = ['"', 'say "hi"', "a,b", "a;b|c", "a\tb", "two\nlines", "cr\r\nlf", "\\", '\\"']


class Record(NamedTuple):
    values: list[bytes]  # unquoted
    sources: list[bytes]  # as written
    raw: bytes


def pair(key, value):
    return struct.pack(">II", len(key), len(value)) + key + value


def hash_partition(key, partitions):
    joined = key[0] if len(key) == 1 else b"".join(struct.pack(">I", len(f)) + f for f in key)
    return xxhash.xxh3_64_intdigest(joined) % partitions


def spark_partition(key, partitions):
    def times(value, factor, rotation=0):
        value = value * factor & 0xFFFFFFFF
        return (value << rotation | value >> (32 - rotation)) & 0xFFFFFFFF

    state = 42
    for field in key:
        for word in struct.unpack(f"<{len(field) // 4}i{len(field) % 4}b", field):
            state ^= times(times(word, 0xCC9E2D51, 15), 0x1B873593)
            state = (times(state, 1, 13) * 5 + 0xE6546B64) & 0xFFFFFFFF
        state ^= len(field)
        state = times(state ^ state >> 16, 0x85EBCA6B)
        state = times(state ^ state >> 13, 0xC2B2AE35)
        state ^= state >> 16
    return (state - (state >> 31 << 32)) % partitions


def mix(value):
    value = (value + 0x9E3779B97F4A7C15) % 2**64
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    value = (value ^ value >> 27) * 0x94D049BB133111EB % 2**64
    return value ^ value >> 31


def lot(seed, name, place, partition=None):
    """Of a record in its map, or with a partition, in that block."""
    start = mix(mix(seed) ^ xxhash.xxh3_64_intdigest(name.encode()))
    if partition is not None:
        start = mix(start ^ mix(partition))
    return mix(start + place * 0x9E3779B97F4A7C15)


def number(value):
    return None if value in (b"", b"null") else Decimal(value.decode())


def comparable(value, numeric):
    if not numeric:
        return value
    return Decimal("-Infinity") if number(value) is None else number(value)


def shortest(value):
    """The spelling that equal numbers share."""
    with localcontext(prec=120):
        return b"" if value is None else f"{(value + 0).normalize():f}".encode()


backwards = cmp_to_key(lambda a, b: (a < b) - (a > b))


def rank(value, numeric, descending):
    return backwards(comparable(value, numeric)) if descending else comparable(value, numeric)


def aggregate(name, values):
    if name == "count":
        return b"%d" % len(values)
    present = [value for value in values if number(value) is not None]
    if not present:
        return b""
    if name in ("min", "max"):
        return {"min": min, "max": max}[name](present, key=number)
    with localcontext(prec=120):
        total = sum(map(number, present))
    with localcontext(prec=18):
        return f"{total:f}".encode() if name == "sum" else shortest(total / len(present))


def is_null_text(record, field, format):
    return (record.sources if format == "jsonl" else record.values)[field] == b"null"


def extreme_text(name, records, field, format):
    present = [r for r in records if r.values[field] and not is_null_text(r, field, format)]
    choose = {"min": min, "max": max}[name]
    return choose(present, key=lambda r: r.values[field]).sources[field] if present else b""


def options(numeric, descending):
    return ":numeric" * numeric + ":desc" * descending


def random_number(rng):
    kind = rng.random()
    if kind < 0.6:
        return str(rng.randint(-20, 20))
    if kind < 0.85:
        return f"{rng.uniform(-20, 20):.{rng.randint(0, 4)}f}"
    if kind < 0.9:
        return f"{rng.randint(-99, 99)}.{rng.randint(0, 9)}{rng.choice('eE')}{rng.randint(-6, 6)}"
    return (
        "null" if kind < 0.95 else str(rng.randint(-1, 1) * rng.getrandbits(rng.choice([63, 99])))
    )


@dataclass
class Layout:
    """How records are spelled."""

    format: str
    delimiter: bytes = b""
    escape: bytes = b""
    header: bool = False

    @classmethod
    def random(cls, rng, format):
        if format not in ("tsv", "csv"):
            return cls(format)
        usual = b"\t" if format == "tsv" else b","
        escape = rng.choice([b"", b"\\"]) if format == "csv" else b""
        return cls(format, rng.choice([usual, usual, b";", b"|"]), escape, rng.random() < 0.5)

    def settings(self):
        settings = {"format": self.format, "header": self.header}
        given = {"delimiter": self.delimiter.decode(), "escape": self.escape.decode()}
        return settings | {key: value for key, value in given.items() if value}

    def field_name(self, field):
        return NAMES[field] if self.header or self.format == "jsonl" else str(field + 1)

    def header_line(self, names=NAMES):
        return self.delimiter.join(name.encode() for name in names) + b"\n" if self.header else b""

    def spell(self, rng, field, value):
        if self.format == "jsonl" and field in (WORD, NOTE):
            return json.dumps(value.decode(), ensure_ascii=rng.random() < 0.5).encode()
        if self.format != "csv":
            return value
        if rng.random() < 0.9 and len(value.translate(None, b'"\r\n' + self.delimiter)) == len(
            value
        ):
            return value
        if self.escape:
            return b'"' + value.replace(b"\\", b"\\\\").replace(b'"', b'\\"') + b'"'
        return b'"' + value.replace(b'"', b'""') + b'"'

    def join(self, names, sources, ending=b"\n"):
        if self.format == "pairs":
            return pair(*sources[:2])
        if self.format != "jsonl":
            return self.delimiter.join(sources) + ending
        members = zip(names, sources, strict=True)
        return (
            b"{%s}" % b",".join(b'"%s":%s' % (n.encode(), s or b"null") for n, s in members)
            + ending
        )

    def record(self, rng, texts):
        values = [text.encode() for text in texts]
        sources = [self.spell(rng, field, value) for field, value in enumerate(values)]
        return Record(values, sources, self.join(NAMES, sources, rng.choice([b"\n", b"\r\n"])))

    def file(self, rng, records):
        """A map's input, with the noise that must make no difference."""
        if self.format == "pairs":
            return b"".join(record.raw for record in records)
        lines = [record.raw + (b"\n" if rng.random() < 0.02 else b"") for record in records]
        text = rng.choice([b"", b"\xef\xbb\xbf"]) + self.header_line() + b"".join(lines)
        return text.removesuffix(b"\n") if rng.random() < 0.5 else text


class Shuffle:
    """Random settings and maps. `mode` is plain, ordered, aggregated, first, top or random."""

    def __init__(self, rng, format, mode, records, padding=0):
        self.rng, self.mode = rng, mode
        self.layout = Layout.random(rng, format)
        self.partitions = rng.choice([1, 2, 3] if padding else [1, 2, 7, 33, 257])
        self.choose_rules(format == "pairs", many_keys=bool(padding))
        words = AWKWARD + (NEEDS_QUOTES if format != "tsv" else [])
        suffixes = records * 2 if padding else rng.choice([1, 5, 200])
        self.maps = {
            name: [self.random_record(words, suffixes, padding) for _ in range(count)]
            for name, count in {"m2": records, "m9": 0, "m10": records // 3, "n": 1}.items()
        }
        self.bounds = self.choose_bounds() if self.partitioner == "range" else []

    def choose_rules(self, is_pairs, many_keys):
        rng = self.rng
        orders = ["key", "key-desc"] + ["numeric", "numeric-desc"] * (
            not is_pairs and not many_keys
        )
        self.order = "none" if self.mode == "plain" else rng.choice(orders)
        numeric = "numeric" in self.order
        keys = [[RANK], [RANK, PART]] if numeric else [[WORD], [WORD, RANK], [PART, WORD]]
        self.has_key_options = not is_pairs and rng.random() < 0.4
        if self.has_key_options:
            self.order = "none" if self.mode == "plain" else "key"
            keys = [[WORD, RANK], [RANK, WORD]] + [[RANK], [PART, RANK]] * (not many_keys)
        self.key = [WORD] if is_pairs else rng.choice(keys)
        self.key_order = [
            (field != WORD and rng.random() < 0.8, rng.random() < 0.5)
            if self.has_key_options
            else (numeric, "desc" in self.order)
            for field in self.key
        ]
        self.partitioner = rng.choice(["hash", "spark", "range"] + ["field"] * (not is_pairs))
        self.seed = 0
        if self.mode == "random":
            self.seed = rng.choice([0, 7, rng.getrandbits(64)])
            self.partitioner, self.order = rng.choice(
                [("random", "random")] * 2
                + [("random", "none"), ("random", self.order)]
                + [(rng.choice(["hash", "spark"]), "random")]
            )
        self.aggregates, self.order_by = [], []
        self.most = rng.choice([1, 1, 2, 5]) if self.mode == "top" else 1
        if self.mode == "aggregated":
            names = ["count", "sum", "avg", "min", "max"] + ["min:text", "max:text"] * (
                not is_pairs
            )
            self.aggregates = rng.sample(names, 1 if is_pairs else rng.randint(1, 5))
        if self.mode in ("ordered", "top"):
            for field in rng.sample([AMOUNT] if is_pairs else [AMOUNT, RANK], 2 - is_pairs):
                if rng.random() < 0.6:
                    self.order_by.append((field, rng.random() < 0.7, rng.random() < 0.5))

    def random_record(self, words, suffixes, padding):
        rng = self.rng
        suffix = rng.randrange(suffixes)
        word = rng.choice(words[:2] if padding else words) + (f"{suffix:x}" if suffix else "")
        part = str(rng.randrange(self.partitions))
        fields = [word + "." * padding, random_number(rng), random_number(rng), part]
        return self.layout.record(rng, [*fields, rng.choice(words)])

    def is_unified(self, place):
        return self.has_key_options and self.key_order[place][0]

    def key_of(self, record):
        values = [record.values[field] for field in self.key]
        return tuple(shortest(number(v)) if self.is_unified(i) else v for i, v in enumerate(values))

    def rank_of(self, key):
        return [rank(value, *order) for value, order in zip(key, self.key_order, strict=True)]

    def choose_bounds(self):
        chosen = self.rng.choices(self.maps["m2"], k=self.partitions - 1)
        return sorted(map(self.key_of, chosen), key=self.rank_of)

    def combine_items(self):
        """Each aggregate's function, field and option."""
        for item in self.aggregates:
            function, colon, option = item.partition(":")
            yield function, self.layout.field_name(NOTE if option else AMOUNT), colon + option

    def combine(self):
        if self.mode == "first" or (self.mode == "top" and self.most == 1 and self.order_by):
            return "first"
        if self.mode == "top":
            return f"top:{self.most}"
        items = [f if f == "count" else f"{f}:{name}{o}" for f, name, o in self.combine_items()]
        return ",".join(items) or "none"

    def settings(self):
        name = self.layout.field_name
        key = [
            name(field) + options(*order) * self.has_key_options
            for field, order in zip(self.key, self.key_order, strict=True)
        ]
        settings = self.layout.settings() | {
            "partitions": self.partitions,
            "maps": len(self.maps),
            "key": ",".join(key),
            "partitioner": self.partitioner.replace("field", f"field:{name(PART)}"),
            "combine": self.combine(),
            "order": self.order,
            "seed": self.seed,
            "bound": [
                "\t".join("".join(f"\\x{byte:02x}" for byte in value) for value in bound)
                for bound in self.bounds
            ],
        }
        if self.order_by:
            settings["order_by"] = ",".join(
                name(field) + options(*order) for field, *order in self.order_by
            )
        return settings

    def partition_of(self, record, bounds):
        key = self.key_of(record)
        if self.partitioner == "field":
            return int(record.values[PART])
        if self.partitioner == "range":
            return bisect_left(bounds, self.rank_of(key))
        if self.partitioner == "hash":
            return hash_partition(key, self.partitions)
        null = b"null" if self.layout.format == "jsonl" else None
        present = [
            value
            for i, (field, value) in enumerate(zip(self.key, key, strict=True))
            if (value if self.is_unified(i) else record.sources[field] != null)
        ]
        return spark_partition(present, self.partitions)

    def rank_within_key(self, record):
        def value(field):
            is_none = self.mode == "top" and is_null_text(record, field, self.layout.format)
            return b"" if is_none else record.values[field]

        return [rank(value(field), *order) for field, *order in self.order_by]

    def ordered(self, records):
        return sorted(
            records, key=lambda r: (self.rank_of(self.key_of(r)), self.rank_within_key(r))
        )

    def titles(self):
        totals = [f if f == "count" else f"{f}_{name}" for f, name, _ in self.combine_items()]
        return [NAMES[field] for field in self.key] + totals if totals else NAMES

    def combined(self, group):
        if self.mode != "aggregated":
            return b"".join(record.raw for record in self.ordered(group)[: self.most])
        amounts = [record.values[AMOUNT] for record in group]
        label = [group[0].sources[field] for field in self.key]
        totals = [
            extreme_text(function, group, NOTE, self.layout.format)
            if option
            else aggregate(function, amounts)
            for function, _, option in self.combine_items()
        ]
        return self.layout.join(self.titles(), label + totals)

    def reduced(self, records):
        if self.order in ("none", "random"):
            return [record.raw for record in records]
        if self.mode in ("ordered", "random"):
            return [record.raw for record in self.ordered(records)]
        groups = defaultdict(list)
        for record in records:
            groups[self.key_of(record)].append(record)
        # Under order=numeric, equal numbers that are spelled differently stay apart, in byte order.
        keys = sorted(groups, key=lambda key: (self.rank_of(key), key))
        return [self.combined(groups[key]) for key in keys]

    def expected(self):
        """The bytes of each partition that holds records."""
        bounds = [self.rank_of(bound) for bound in self.bounds]
        partitions = defaultdict(list)
        for name, records in self.maps.items():
            blocks = defaultdict(list)
            for place, record in enumerate(records):
                if self.partitioner == "random":
                    blocks[lot(self.seed, name, place) % self.partitions].append(record)
                else:
                    blocks[self.partition_of(record, bounds)].append(record)
            for r, block in blocks.items():
                partitions[r] += [(name, place, record) for place, record in enumerate(block)]
        for r, placed in partitions.items():
            if self.order == "random":
                placed.sort(key=lambda each, r=r: lot(self.seed, *each[:2], r))
            partitions[r] = [record for _, _, record in placed]
        header = self.layout.header_line(self.titles())
        return {r: header + b"".join(self.reduced(records)) for r, records in partitions.items()}
