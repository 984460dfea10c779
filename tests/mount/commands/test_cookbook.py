"""The recipes of docs/cookbook.md: as they are printed, and on more data against DuckDB."""

import gzip
import json
import os
import re
from random import Random

import pytest
from kit.engines import ask_duckdb
from kit.harness import ENVIRONMENT, ROOT, shell

PAGE = (ROOT / "docs/cookbook.md").read_text()
SECTIONS = {s.splitlines()[0]: s for s in re.split(r"^## ", PAGE, flags=re.MULTILINE)[1:]}
ROWS = 6000


def block(title, kind):
    (text,) = re.findall(f"```{kind}\n(.*?)```", SECTIONS[title], re.DOTALL)
    return text


@pytest.fixture
def cook(request, tmp_path):
    """Runs a script, with a mount only if it names one, and returns what it prints."""

    def run_script(script):
        mount = request.getfixturevalue("node").mount if "$MOUNT" in script else None
        environment = ENVIRONMENT | {"MOUNT": str(mount)}
        done = shell("set -euo pipefail\n" + script, cwd=tmp_path, env=environment)
        assert done.stderr == b""
        assert not mount or set(os.listdir(mount)) <= {".node"}
        return done.stdout.decode()

    return run_script


@pytest.mark.parametrize("title", SECTIONS)
def test_a_recipe_prints_what_the_cookbook_shows(cook, title):
    assert cook(block(title, "sh")) == block(title, "text")


def job_of(title, flags=""):
    """The recipe without the paragraphs that make its input and show its result."""
    return block(title, "sh").split("\n\n")[1].replace("shufflefs run", f"shufflefs run {flags}")


def write_inputs(folder, suffix, make_line, header=""):
    folder.mkdir()
    random = Random(1)
    for number in range(3):
        lines = (make_line(random, 3 * i + number) + "\n" for i in range(ROWS // 3))
        data = (header + "".join(lines)).encode()
        packed = gzip.compress(data) if suffix.endswith(".gz") else data
        (folder / f"{number}{suffix}").write_bytes(packed)


def assert_same_rows(folder, ours, theirs):
    found, expected = ask_duckdb(folder, *(f"FROM ({q}) ORDER BY ALL" for q in (ours, theirs)))
    assert len(expected) > 20 and found == expected


def day(random):
    return f"20{random.randrange(10, 30)}-{random.randint(1, 12):02}-{random.randint(1, 28):02}"


@pytest.mark.engines
def test_word_counts_are_duckdbs(cook, tmp_path):
    write_inputs(tmp_path / "books", ".txt", lambda r, _: f"w{r.randrange(99)} w{r.randrange(9)}")
    cook(job_of("Word count", "--partitions 4"))
    words = r"SELECT unnest(regexp_extract_all(content, '\S+')) AS w FROM read_text('books/*')"
    theirs = f"SELECT w, count(*) FROM ({words}) GROUP BY w"
    assert_same_rows(tmp_path, "FROM read_csv('counts/part-*', header = false)", theirs)


@pytest.mark.engines
def test_sessions_are_duckdbs(cook, tmp_path):
    def event(random, _):
        user = {"id": f"u{random.randrange(60)}"}
        return json.dumps({"ts": random.randrange(1500) * 100, "user": user})

    write_inputs(tmp_path / "logs", ".jsonl.gz", event)
    cook(job_of("Sessionise JSON logs", "--partitions 4"))
    theirs = """
        WITH events AS (SELECT "user".id AS id, ts FROM 'logs/*.jsonl.gz'),
        gaps AS (SELECT *, ts - lag(ts) OVER (PARTITION BY id ORDER BY ts) AS gap FROM events),
        numbered AS (
            SELECT *, count(*) FILTER (gap > 1800) OVER (PARTITION BY id ORDER BY ts) AS n
            FROM gaps)
        SELECT id, min(ts), max(ts), count(*) FROM numbered GROUP BY id, n"""
    assert_same_rows(tmp_path, "FROM 'sessions/*.jsonl'", theirs)


@pytest.mark.engines
def test_the_newest_records_are_duckdbs(cook, tmp_path):
    def event(random, number):
        time = f"{day(random)}T00:00:00.{number:06}"
        return json.dumps({"id": f"k{random.randrange(500)}", "ts": time, "state": number})

    write_inputs(tmp_path / "events", ".jsonl", event)
    cook(job_of("Keep the newest record of each key", "--partitions 4"))
    theirs = (
        "FROM 'events/*.jsonl' QUALIFY row_number() OVER (PARTITION BY id ORDER BY ts DESC) = 1"
    )
    assert_same_rows(tmp_path, "FROM 'latest/*.jsonl'", theirs)


@pytest.mark.engines
def test_totals_are_duckdbs(cook, tmp_path):
    def sale(random, number):
        amount = f"{random.randrange(-999, 99999) / 100:.2f}" if number % 9 else ""
        return f'"city, {random.randrange(90)}",{day(random)},{amount}'

    write_inputs(tmp_path / "sales", ".csv", sale, "city,day,amount\n")
    cook(job_of("Count, sum, mean and earliest date", "--partitions 4"))
    found, expected = ask_duckdb(
        tmp_path,
        """FROM read_csv('totals/*.csv', types = {'sum_amount': 'DECIMAL(18, 2)'}) ORDER BY city""",
        """SELECT city, count(*), sum(amount), avg(amount), min(day)
           FROM read_csv('sales/*.csv', types = {'amount': 'DECIMAL(18, 2)'})
           GROUP BY city ORDER BY city""",
    )
    assert len(found) == 90
    assert found == [[*row[:3], pytest.approx(row[3], rel=1e-14), row[4]] for row in expected]


@pytest.mark.engines
def test_the_sort_is_duckdbs_and_even_although_one_value_dominates(cook, tmp_path):
    def order(random, number):
        country = "US" if number % 5 < 2 else random.choice(["BR", "DE", "FR", "JP", "ZA"])
        return f"{country},{random.randrange(10**6) / 100}"

    write_inputs(tmp_path / "orders", ".csv", order, "country,amount\n")
    cook(job_of("Sort on two columns"))
    found, expected, sizes = ask_duckdb(
        tmp_path,
        "FROM 'sorted/*.csv'",
        "FROM 'orders/*.csv' ORDER BY country, amount DESC",
        "SELECT count(*) FROM read_csv('sorted/*.csv', filename = true) GROUP BY filename",
    )
    assert len(found) == ROWS and found == expected
    assert len(sizes) == 5 and max(sizes)[0] < 1.1 * ROWS / 5


@pytest.mark.engines
def test_random_shards_hold_the_rows_that_duckdb_reads(cook, tmp_path):
    write_inputs(tmp_path / "corpus", ".jsonl", lambda _, number: f'{{"n": {number}}}')
    cook(job_of("Random shards for training"))
    assert_same_rows(tmp_path, "FROM 'shards/*.jsonl'", "FROM 'corpus/*.jsonl'")


@pytest.mark.engines
def test_duckdb_reads_the_countries_as_a_hive_table(cook, tmp_path):
    countries = ["UK", "Côte d'Ivoire", '"Korea, South"', "n/a", "100%", ""]
    rows = [f"p{i},{countries[i % 6]}\n" for i in range(ROWS)]
    (tmp_path / "people.csv").write_text("name,country\n" + "".join(rows), encoding="utf-8")
    cook(job_of("A file for each country"))
    assert len(list(tmp_path.glob("countries/*/*"))) == len(countries)
    ours = "SELECT name, country FROM read_csv('countries/*/*.csv', hive_partitioning = true)"
    assert_same_rows(
        tmp_path, ours, "SELECT name, country FROM read_csv('people.csv', header = true)"
    )
