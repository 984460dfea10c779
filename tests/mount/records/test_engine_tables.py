"""Seeded random tables, as the engines write them by default, against their own counts and sums."""

import csv
import io
import json
import math
import os
import random
import sys
from collections import defaultdict
from decimal import Decimal
from fractions import Fraction

import pytest
from kit.engines import run_with_engines
from kit.harness import partitions, shufflefs
from kit.shuffling import failure, new_job

pytestmark = pytest.mark.engines

SEEDS = range(int(os.environ.get("SHUFFLEFS_SEEDS", "1")))
TEXTS = [None, "", " ", "a", "A", "null", "NA", "é😀", 'say "hi"', '"', "a,b", "a;b", "a\tb", "\\"]
TEXTS += ["two\nlines", "cr\r\nlf", "#1", "sep=;", "key", "007"]
EXTREMES = [5e-324, 3.0517578125000004e-41, sys.float_info.max, -sys.float_info.max, 1e21, 0.0]
COLUMNS = {
    "key": lambda rng: rng.choice(TEXTS),
    "note": lambda rng: rng.choice(TEXTS),
    "whole": lambda rng: rng.choice([None, rng.randint(-9, 9), rng.randint(-(2**63), 2**63 - 1)]),
    "real": lambda rng: rng.choice(
        [None, rng.random(), rng.choice(EXTREMES), rng.gauss(0, 1) * 10.0 ** rng.randint(-300, 300)]
    ),
    "wild": lambda rng: rng.choice([math.nan, math.inf, -math.inf, 1.5]),
    "user": lambda rng: rng.choice(
        [None, {"id": rng.choice(TEXTS), "tags": [1] * rng.randrange(3)}]
    ),
}


def random_tables(rng):
    shapes = [["key"], ["key"], ["key", "whole"], ["real", "key"]]
    shapes += [rng.sample(list(COLUMNS), len(COLUMNS)) for _ in range(3)]
    counts = [rng.choice([40, 600]) for _ in shapes]
    tables = [
        {name: [COLUMNS[name](rng) for _ in range(count)] for name in shape}
        for shape, count in zip(shapes, counts, strict=True)
    ]
    return [*tables, {"key": [None] * 3}, {"key": [None, "a", None], "whole": [None] * 3}]


def combined_rows(job, is_json):
    for text in map(bytes.decode, partitions(job)):
        if is_json:
            yield from (json.loads(line, parse_float=Decimal) for line in text.splitlines())
        else:
            yield from csv.DictReader(io.StringIO(text, newline=""))


def check_sum(found, terms, file):
    terms = [Fraction(term) for term in terms if term is not None]
    if not terms:
        assert found in ("", None), file
    elif all(term.denominator == 1 and abs(term) <= 2**63 for term in terms):
        assert Fraction(found) == sum(terms), file
    else:
        # An engine prints the shortest decimal near each double; pandas' JSON has ten digits.
        error = Fraction(1, 10**9) if "pandas.json" in file.name else Fraction(1, 10**15)
        least = error if "pandas.json" in file.name else Fraction(5e-324)
        assert abs(Fraction(found) - sum(terms)) <= sum(abs(t) * error + least for t in terms), file


def check_file(node, rng, table, file):
    is_json = file.suffix == ".json"
    key = "user.id" if is_json and "user" in table else "key"
    keys = table["key"] if key == "key" else [user and user["id"] for user in table["user"]]
    summed = [name for name in ("whole", "real") if name in table]
    job = new_job(
        node,
        format="jsonl" if is_json else "csv",
        key=key,
        combine=",".join(["count", *(f"sum:{name}" for name in summed)]),
        map_side_combine=rng.random() < 0.5,
        partitions=3,
        maps=1,
    )
    shufflefs("put", job, file)
    groups = defaultdict(list)
    for row, value in enumerate(keys):
        groups[value if is_json else value or ""].append(row)
    rows = list(combined_rows(job, is_json))
    assert len(rows) == len(groups), file
    for row in rows:
        members = groups[row[key]]
        assert int(row["count"]) == len(members), file
        for name in summed:
            check_sum(row[f"sum_{name}"], [table[name][member] for member in members], file)


@pytest.mark.parametrize("seed", SEEDS)
def test_counts_and_sums_agree_with_the_table(node, tmp_path, seed):
    rng = random.Random(seed)
    tables = random_tables(rng)
    written = run_with_engines("table_driver.py", steps=tables, cwd=tmp_path)
    assert len(written) == 8 * len(tables)
    for index, name in written:
        check_file(node, rng, tables[index], tmp_path / name)


def test_the_engines_binary_files_are_refused_by_name(node, tmp_path):
    table = {"key": [f"k{i}" for i in range(500)], "whole": list(range(500))}
    written = run_with_engines("table_driver.py", "binary", steps=[table], cwd=tmp_path)
    assert len(written) == 7
    for _, name in written:
        reason = failure(new_job(node), (tmp_path / name).read_bytes())
        assert name.removeprefix("0-") in reason and "export" in reason
