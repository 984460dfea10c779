"""count, sum, avg, min, max, first and top."""

import csv
import io
import random

import pytest
from kit.engines import ask_duckdb
from kit.harness import partitions, status
from kit.record_model import pair
from kit.shuffling import failure, filled, new_job, reduced, refusal

either_side = pytest.mark.parametrize("on_map_side", [True, False])


def test_maps_store_their_own_counts_and_partitions_add_them_up(node):
    job = filled(node, b"hello\nhello\n", b"hello\nword\nword\n", combine="count")
    assert (job / "blocks/0/0").read_bytes() == b"hello\t2\n"
    assert (job / "blocks/1/0").read_bytes() == b"hello\t1\nword\t2\n"
    assert status(job)["partitions"][0]["records"] == 3
    assert partitions(job) == [b"hello\t3\nword\t2\n"]


def test_without_map_side_combine_maps_store_raw_records(node):
    job = filled(node, b"b\nb\n", b"b\na\n", combine="count", map_side_combine=False)
    assert (job / "blocks/0/0").read_bytes() == b"b\nb\n"
    assert partitions(job) == [b"a\t1\nb\t3\n"]


@either_side
def test_results_are_the_key_fields_and_one_named_field_each_in_the_input_format(node, on_map_side):
    def twice(data, **settings):
        return reduced(node, data, data, map_side_combine=on_map_side, **settings)

    named = {"key": "b,a", "combine": "max:n,count,sum:n,min:n"}
    assert twice(b'a,n,b\nx,1,"y,z"\nx,2,"y,z"\n', format="csv", **named) == (
        b'b,a,max_n,count,sum_n,min_n\n"y,z",x,2,4,6,1\n'
    )
    assert twice(
        b'{"a":[1],"n":1,"b":"y"}\n{"n":2,"b":"y","a":[1]}\n', format="jsonl", **named
    ) == (b'{"b":"y","a":[1],"max_n":2,"count":4,"sum_n":6,"min_n":1}\n')
    assert twice(b"k\tn\nx\t1\n", header=True, combine="sum:2") == b"k\tsum_2\nx\t2\n"
    assert twice(pair(b"\n", b"1.5"), format="pairs", combine="sum:2") == pair(b"\n", b"3.0")


@either_side
def test_key_0_counts_whole_records(node, on_map_side):
    def twice(data, **settings):
        settings |= {"key": 0, "combine": "count", "map_side_combine": on_map_side}
        return reduced(node, data, data, **settings)

    assert twice(b"a\tb\na\na\tb\n") == b"a\t2\na\tb\t4\n"
    assert twice(b'x,y\n"a,\nb",c\n', format="csv") == b'x,y,count\n"a,\nb",c,2\n'
    assert twice(b'{"a":1}\n', format="jsonl") == b'{"record":{"a":1},"count":2}\n'
    assert twice(b'"a"\n', format="jsonl") == b'{"record":"a","count":2}\n'


SUMS = {
    "0.1 0.2": "0.3",
    "1.50 2.5 1": "5.00",
    "+1 -3": "-2",
    ".5 5. -0.75": "4.75",
    "-0.5 0.25": "-0.25",
    "-0.0 0": "0.0",
    "1e3 2.5E-2 1.5e+1": "1015.025",
    "007 null 1": "8",
    f"{2**63 - 1} 1": str(2**63),
    f"{-(2**63)} -1 0.5": f"{-(2**63)}.5",
    "999999999999999999 " * 10: "9999999999999999990",
    f"{'9' * 38} {'9' * 38}": "1" + "9" * 37 + "8",
    f"1e37 0.{'0' * 37}1 -1e37": f"0.{'0' * 37}1",
}


@either_side
def test_sums_are_exact_decimals_with_the_most_places_seen_for_the_key(node, on_map_side):
    lines = [f"{terms}\t{term}\n".encode() for terms in SUMS for term in terms.split()]
    maps = b"".join(lines[::2]), b"".join(lines[1::2])
    result = reduced(node, *maps, combine="sum:2", map_side_combine=on_map_side).decode()
    assert dict(line.split("\t") for line in result.splitlines()) == SUMS


@either_side
def test_empty_values_and_null_are_skipped_but_counted(node, on_map_side):
    settings = {"combine": "count,sum:2,min:2,max:2", "map_side_combine": on_map_side}
    result = reduced(node, b"a\t\nb\tnull\n", b"a\t 4 \nb\t\n", **settings)
    assert result == b"a\t2\t4\t4\t4\nb\t2\t\t\t\n"
    settings |= {"format": "jsonl", "key": "k", "combine": "sum:n"}
    result = reduced(node, b'{"k":1}\n{"k":2,"n":"3"}\n', b'{"k":1,"n":null}\n', **settings)
    assert result == b'{"k":1,"sum_n":null}\n{"k":2,"sum_n":3}\n'


@either_side
def test_min_and_max_compare_numbers_and_keep_the_first_spelling(node, on_map_side):
    maps = b"a\t9\na\t1e1\na\t-2.50\n", b"a\t10.0\na\t-2.5\n"
    result = reduced(node, *maps, combine="min:2,max:2", map_side_combine=on_map_side)
    assert result == b"a\t-2.50\t1e1\n"


@either_side
def test_first_keeps_the_earliest_whole_record_in_the_order_of_maps(node, on_map_side):
    maps = [b"b\t%d\r\nb\tlater\n" % i for i in range(2, 11)]
    result = reduced(
        node, b"", b"", *maps, b"a\tz\n", combine="first", map_side_combine=on_map_side
    )
    assert result == b"a\tz\nb\t2\r\n"


MEANS = {
    "1 2": "1.5",
    "2.00 4.00": "3",
    "100": "100",
    "0 0 1": "0.333333333333333333",
    "0 0 -2": "-0.666666666666666667",
    "1 -1": "0",
    "7 null": "7",
    "null null": "",
    "0.001 0 0 0": "0.00025",
    "1.000000000000000005": "1",
    "1.000000000000000015": "1.00000000000000002",
    "1.0000000000000000050001": "1.00000000000000001",
    "9" * 19: "1" + "0" * 19,
    "1e308 2e308": "1.5e308",
    "1e-300 0": "5e-301",
    "1e30 1 -1e30": "0.333333333333333333",
}


@either_side
def test_means_are_rounded_once_to_18_digits(node, on_map_side):
    lines = [f"{terms}\t{term}\n".encode() for terms in MEANS for term in terms.split()]
    maps = b"".join(lines[::2]), b"".join(lines[1::2])
    result = reduced(node, *maps, combine="avg:2", map_side_combine=on_map_side).decode()
    assert dict(line.split("\t") for line in result.splitlines()) == MEANS


def test_blocks_hold_a_mean_as_its_sum_and_count(node):
    maps = b'{"k":1,"n":1.50}\n{"k":1,"n":2}\n{"k":2}\n', b'{"k":1,"n":4}\n'
    job = filled(node, *maps, format="jsonl", key="k", combine="avg:n")
    assert (job / "blocks/0/0").read_bytes() == b'{"k":1,"avg_n":"3.50_2"}\n{"k":2,"avg_n":null}\n'
    assert partitions(job) == [b'{"k":1,"avg_n":2.5}\n{"k":2,"avg_n":null}\n']


@either_side
def test_text_extremes_compare_values_skip_nulls_and_keep_the_spelling(node, on_map_side):
    settings = {"key": "k", "combine": "min:d:text,max:d:text", "map_side_combine": on_map_side}
    maps = b'k,d\na,"9,x"\na,NA\nb,\n', b"k,d\na,10\na,null\na,\n"
    result = reduced(node, *maps, format="csv", null="NA", **settings)
    assert result == b'k,min_d,max_d\na,10,"9,x"\nb,,\n'
    maps = b'{"k":1,"d":"\\u0062"}\n{"k":1}\n', b'{"k":1,"d":"null"}\n{"k":1,"d":"c"}\n'
    result = reduced(node, *maps, format="jsonl", **settings)
    assert result == b'{"k":1,"min_d":"\\u0062","max_d":"null"}\n'
    maps = b"k\td\tz\na\tx\r\t\n", b"k\td\tz\na\tx\t\n"
    assert reduced(node, *maps, header=True, **settings).endswith(b"\na\tx\tx\r\r\n")


@either_side
def test_first_in_an_order_keeps_the_newest_and_of_equals_the_earliest(node, on_map_side):
    maps = (
        b'{"k":1,"ts":"2024-01"}\n{"k":1}\n{"k":2,"ts":null}\n{"k":1,"ts":"2024-03","n":1}\n',
        b'{"k":1,"ts":"2024-03","n":2}\n{"k":1,"ts":"2024-02"}\n',
    )
    settings = {"key": "k", "order_by": "ts:desc", "map_side_combine": on_map_side}
    result = reduced(node, *maps, format="jsonl", combine="first", **settings)
    assert result == b'{"k":1,"ts":"2024-03","n":1}\n{"k":2,"ts":null}\n'


def test_maps_store_only_their_own_top_records(node):
    maps = b"a\t9\na\t10\nb\t1\na\t2\n", b"a\t9.5\n"
    job = filled(node, *maps, combine="top:2", order_by="2:numeric:desc")
    assert (job / "blocks/0/0").read_bytes() == b"a\t10\na\t9\nb\t1\n"
    assert status(job)["partitions"][0]["records"] == 4
    assert partitions(job) == [b"a\t10\na\t9.5\nb\t1\n"]


def test_one_key_may_keep_more_records_than_fit_in_memory(make_node):
    lines = [b"hot\t%06d%s\n" % (i * 7919 % 40_000, b"." * 100) for i in range(40_000)]
    job = filled(make_node("--memory", "1M"), b"".join(lines), combine="top:30000", order_by=2)
    assert partitions(job) == [b"".join(sorted(lines)[:30_000])]
    assert status(job)["spills"] > 3


def test_combinations_that_mean_nothing_are_refused_and_not_ignored(node):
    assert "order_by" in refusal(node, "--combine", "count", "--order-by", "2:desc")
    for combine in ("top", "top:0", "top:x", "top:2,count", "count,top:2", "avg"):
        assert "top:N" in refusal(node, "--combine", combine)
    assert "single fields" in refusal(node, "--combine", "max:0:text")
    assert "single fields" in refusal(node, "--key", "0", "--combine", "max:2:text")


@either_side
@pytest.mark.parametrize("combine", ["sum:2", "avg:2", "max:2"])
def test_a_non_number_fails_the_map_and_not_the_reader(node, combine, on_map_side):
    for value in [
        "n/a",
        "NaN",
        "inf",
        "1,5",
        "1 000",
        "0x10",
        "1e",
        "--1",
        ".",
        "-",
        "1.2.3",
        "５",
    ]:
        job = new_job(node, combine=combine, map_side_combine=on_map_side)
        reason = failure(job, f"a\t1\na\t{value}\n".encode())
        assert all(w in reason for w in ("line 2", f"'{value}' is not a number", "combine")), reason


@either_side
def test_a_term_that_cannot_be_summed_exactly_is_refused(node, on_map_side):
    for value in (b"1" + b"0" * 309, b"1e-1075", b"1e999999999999"):
        job = new_job(node, combine="sum:2", map_side_combine=on_map_side)
        assert "line 1" in failure(job, b"a\t" + value)


def test_a_header_taken_for_a_record_is_pointed_out(node):
    assert "header=true" in failure(new_job(node, combine="sum:2"), b"city\tamount\nOslo\t1\n")


@pytest.mark.engines
def test_duckdb_agrees(node, tmp_path):
    rng = random.Random(1)

    def line(serial):
        key = rng.choice(["%d", "%d.0", "%de0"]) % rng.randrange(50)
        amount = rng.choice(["", rng.randrange(-(10**6), 10**6) / 100, rng.randrange(9)])
        day = rng.choice(["", f"2024-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}"])
        return f"{key},{amount},{day},{serial}\n"

    maps = ["k,n,day,id\n" + "".join(map(line, range(at, at + 900))) for at in (0, 900, 1800)]
    for index, text in enumerate(maps):
        (tmp_path / f"{index}.csv").write_text(text)

    def ours(**settings):
        data = reduced(node, *map(str.encode, maps), format="csv", key="k:numeric", **settings)
        return list(csv.reader(io.StringIO(data.decode())))[1:]

    table = "read_csv('*.csv', types = {'k': 'DOUBLE', 'n': 'DECIMAL(18, 2)'})"
    ranked = "row_number() OVER (PARTITION BY k ORDER BY day DESC, id)"
    totals, newest = ask_duckdb(
        tmp_path,
        f"SELECT avg(n), min(day), max(day) FROM {table} GROUP BY k ORDER BY k",
        f"SELECT id FROM {table} QUALIFY {ranked} <= 3 ORDER BY k, day DESC, id",
    )
    found = [[float(row[1]), *row[2:]] for row in ours(combine="avg:n,min:day:text,max:day:text")]
    assert found == [[pytest.approx(mean, rel=1e-13), *days] for mean, *days in totals]
    assert [[int(row[3])] for row in ours(combine="top:3", order_by="day:desc")] == newest
