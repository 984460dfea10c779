"""What the store beside this file holds. Like the store, it never changes once released.

With three partitions, `hash` puts pear and kiwi in 0, fig and plum in 1, apple in 2.
"""

import struct
from dataclasses import dataclass


@dataclass
class Shuffle:
    settings: dict
    blocks: dict  # of each map, in the order in which maps are read
    inputs: dict | None = None  # of each map, unless that is the header and its blocks
    computed: list | None = None  # the partitions, unless those are the header and their blocks
    header: bytes = b""

    def input(self, name):
        return self.inputs[name] if self.inputs else self.header + b"".join(self.blocks[name])

    def partition(self, number):
        if self.computed:
            return self.computed[number]
        return self.header + b"".join(blocks[number] for blocks in self.blocks.values())


def pair(key, value):
    return struct.pack(">II", len(key), len(value)) + key + value


def frame(partition, body):
    return struct.pack(">II", partition, len(body)) + body


THREE_FRAMES = b"".join(b"fig\t%d\n" % (number % 7) for number in range(25000))

SHUFFLES = {
    "tsv-lz4": Shuffle(
        {"maps": 3},
        {
            "empty": [b"", b"", b""],
            "m9": [b"pear\t1\r\nkiwi\t\xff\n", THREE_FRAMES, b"apple\t2\n"],
            "m10": [b"kiwi\t3\n", b"plum\t4\n", b""],
        },
    ),
    "csv-zstd-hash": Shuffle(
        {"maps": 2, "format": "csv", "key": "fruit", "compress": "zstd", "writer": "hash"},
        {
            "a": [b'"x,\n""y""",pear\n', b"1,fig\n" * 12000, b""],
            "b": [b'2,"kiwi"\n', b"", b"3,apple\n"],
        },
        header=b"note,Fruit\n",
    ),
    "pairs-none-consolidated": Shuffle(
        {"format": "pairs", "compress": "none", "writer": "hash", "consolidate": True},
        {
            "a": [pair(b"pear", b"\0\n"), pair(b"fig", b""), b""],
            "b": [pair(b"kiwi", b"1"), pair(b"plum", b"2"), pair(b"apple", b"3")],
        },
    ),
    "jsonl-combined": Shuffle(
        {"maps": 2, "format": "jsonl", "key": "k", "combine": "count,sum:v"},
        {
            "a": [b'{"k":"pear","count":2,"sum_v":3.5}\n', b"", b""],
            "b": [
                b'{"k":"kiwi","count":1,"sum_v":7}\n{"k":"pear","count":1,"sum_v":0.25}\n',
                b"",
                b'{"k":"apple","count":1,"sum_v":-1}\n',
            ],
        },
        inputs={
            "a": b'{"k":"pear","v":1.5}\n{"v":2,"k":"pear"}\n',
            "b": b'{"k":"pear","v":0.25}\n{"k":"apple","v":-1}\n{"k":"kiwi","v":7}\n',
        },
        computed=[
            b'{"k":"kiwi","count":1,"sum_v":7}\n{"k":"pear","count":3,"sum_v":3.75}\n',
            b"",
            b'{"k":"apple","count":1,"sum_v":-1}\n',
        ],
    ),
    "tsv-range-ordered": Shuffle(
        {"maps": 2, "partitioner": "range", "order": "numeric", "bound": [5, 50]},
        {"a": [b"5\n-1\n", b"10\n", b""], "b": [b"2\n", b"9\n", b"1e2\n"]},
        computed=[b"-1\n2\n5\n", b"9\n10\n", b"1e2\n"],
    ),
    "jsonl-path": Shuffle(
        {"maps": 2, "format": "jsonl", "key": "fruit.name"},
        {
            "a": [b'{"fruit":{"name":"pear"}}\n', b'{"fruit":{"name":"fig"}}\n', b""],
            "b": [b'{"fruit":{"name":"kiwi"}}\n', b"", b'{"fruit":{"name":"apple"}}\n'],
        },
    ),
    "tsv-null-combined": Shuffle(
        {"maps": 2, "combine": "sum:2", "null": "NA"},
        {"a": [b"pear\t1\n", b"fig\t2\n", b""], "b": [b"pear\t4\n", b"", b""]},
        inputs={"a": b"pear\t1\nfig\t2\npear\tNA\n", "b": b"pear\tNA\npear\t4\n"},
        computed=[b"pear\t5\n", b"fig\t2\n", b""],
    ),
    "tsv-merged": Shuffle(
        {"maps": 4},
        {
            "a": [b"pear\t1\n", b"fig\t\n" * 14000, b""],
            "b9": [b"", b"", b""],
            "b10": [b"kiwi\t2\n", b"plum\t3\n", b"apple\t4\n"],
            "c": [b"pear\t5\n", b"", b"apple\t6\n"],
        },
    ),
    "framed-long-table": Shuffle(
        {"maps": 2, "format": "framed", "compress": "none", "partitions": 300},
        {"a": [b"%d" % number for number in range(300)], "b": [b""] * 299 + [b"!"]},
        inputs={
            "a": b"".join(frame(number, b"%d" % number) for number in range(300)),
            "b": frame(299, b"!"),
        },
    ),
    "framed-zstd": Shuffle(
        {"format": "framed", "compress": "zstd", "bypass_threshold": 0},
        {"a": [b"\0\1", b"", b"xyz"], "b": [b"", b"\n", b"!"]},
        inputs={
            "a": frame(2, b"x") + frame(0, b"\0\1") + frame(2, b"yz"),
            "b": frame(1, b"\n") + frame(2, b"!"),
        },
    ),
}

# Drafts that held records when the daemon was killed.
CUT_DRAFTS = ["tsv-lz4/map/cut.tmp"]
