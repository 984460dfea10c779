"""How settings name fields, and what nulls and extreme numbers in them mean."""

import csv
import io
import json
import sys
from decimal import Decimal
from fractions import Fraction

import pytest
from kit.record_model import hash_partition, spark_partition
from kit.shuffling import by_partition, failure, filled, new_job, reduced, refusal

either_side = pytest.mark.parametrize("on_map_side", [True, False])


def lines(*records):
    return b"".join(json.dumps(record).encode() + b"\n" for record in records)


def objects(data):
    return [json.loads(line) for line in data.splitlines()]


@either_side
def test_a_dotted_path_works_in_every_setting(node, on_map_side):
    records = [{"user": {"id": i % 50, "at": {"p": i % 2, "n": -i}}} for i in range(500)]
    data, settings = lines(*records), {"format": "jsonl", "map_side_combine": on_map_side}
    by_id = {"key": "user.id", "order": "numeric", **settings}
    assert objects(reduced(node, data, combine="first", **by_id)) == records[:50]
    first = objects(reduced(node, data, combine="sum:user.at.n,min:user.at.n", **by_id))[0]
    assert first == {"user.id": 0, "sum_user.at.n": -2250, "min_user.at.n": -450}
    ordered = objects(reduced(node, data, order_by="user.at.n:numeric", **by_id))
    assert ordered[:10] == records[450::-50]
    job = filled(node, data, partitioner="field:user.at.p", partitions=2, **settings)
    assert by_partition(job) == {0: lines(*records[::2]), 1: lines(*records[1::2])}


def test_a_member_with_the_dotted_name_goes_before_the_path(node):
    keys = {
        b'{"a.b.c":1,"a":{"b":{"c":9}}}': b"1",
        b'{"a":{"b":{"c":9}},"a.b.c":2}': b"2",
        b'{"a":{"b.c":3,"b":{"c":9}}}': b"3",
        b'{"a.b":{"c":"\\u0034"},"a":{"x":9}}': b"4",
        b'{"\\u0061" : { "b" : { "\\u0063" : [5] } }}': b"[5]",
        b'{"a":[{"b":{"c":9}}]}': b"null",
        b'{"a":"{\\"b.c\\":9}"}': b"null",
    }
    job = filled(node, b"\n".join(keys), format="jsonl", key="a.b.c", partitions=5000)
    found = {line: r for r, data in by_partition(job).items() for line in data.splitlines()}
    assert found == {line: hash_partition([key], 5000) for line, key in keys.items()}


NAMES = ["dc:title", "12:30", "a b", "a=b", "#id", "a.b", "desc", "first", 'say "x"', "größe"]
QUOTED = ["weight, kg", "2024", "x:desc", '"a"', ""]


@pytest.mark.parametrize("format", ["csv", "jsonl"])
@pytest.mark.parametrize("name", NAMES + QUOTED)
def test_any_name_works_in_every_setting(node, format, name):
    def spell(rows):
        if format == "jsonl":
            return b"".join(lines(dict(zip(rows[0], row, strict=True))) for row in rows[1:])
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(rows)
        return text.getvalue().encode()

    def result(**settings):
        data = reduced(node, spell([["k", name], ["a", 0], ["a", 1]]), format=format, **settings)
        if format == "jsonl":
            return objects(data)
        rows = csv.DictReader(io.StringIO(data.decode()))
        return [{k: int(v) if v.isdigit() else v for k, v in row.items()} for row in rows]

    field = name if name in NAMES else '"{}"'.format(name.replace('"', '""'))
    assert [row[name] for row in result(key=f"k,{field}", combine="count")] == [0, 1]
    assert result(combine=f"sum:{field},count") == [{"k": "a", f"sum_{name}": 1, "count": 2}]
    assert [row[name] for row in result(order_by=f"{field}:numeric:desc,k")] == [1, 0]
    by_field = result(partitioner=f"field:{field}", partitions=2)
    assert (by_field[0][name], by_field[-1][name]) == (0, 1)


def test_a_misspelt_option_is_not_taken_for_a_name(node):
    assert "order_by" in refusal(node, "--format", "jsonl", "--order-by", "time:descending")


@either_side
@pytest.mark.parametrize(
    ("key", "combine", "data", "expected"),
    [
        ("count", "count", b'{"count":7}\n', b'{"count":7,"count_2":2}\n'),
        ("1", "count", b'{"count":7}\n', b'{"1":7,"count":2}\n'),
        ("k,1", "count", b'{"k":7}\n', b'{"k":7,"1":7,"count":2}\n'),
        ("k,k", "count,count", b'{"k":7}\n', b'{"k":7,"k_2":7,"count":2,"count_2":2}\n'),
        ("1", "count", b"Count\n7\n", b"Count,count_2\n7,2\n"),
        ("sum_v", "sum:v", b"sum_v,v\n7,1\n", b"sum_v,sum_v_2\n7,2\n"),
        ("0", "count", b"count,count_2\n7,8\n", b"count,count_2,count_3\n7,8,2\n"),
    ],
)
def test_output_names_never_repeat(node, on_map_side, key, combine, data, expected):
    settings = {"format": "jsonl" if data.startswith(b"{") else "csv", "key": key}
    assert (
        reduced(node, data, data, combine=combine, map_side_combine=on_map_side, **settings)
        == expected
    )


@either_side
@pytest.mark.parametrize("order", ["key", "key-desc"])
@pytest.mark.parametrize("key", ["k", "j,k"])
def test_null_and_the_text_null_are_two_keys(node, on_map_side, order, key):
    values = [None, "null", "null\0", "nulls"][:: 1 if order == "key" else -1]
    maps = [lines({"j": 0, "k": value}) for value in values] + [
        lines(*({"j": 0, "k": v} for v in values))
    ]
    settings = {"format": "jsonl", "key": key, "order": order, "map_side_combine": on_map_side}
    assert [
        row["k"] for row in objects(reduced(node, *maps, combine="first", **settings))
    ] == values
    counted = objects(reduced(node, *maps, combine="count", **settings))
    assert [(row["k"], row["count"]) for row in counted] == [(value, 2) for value in values]
    assert [row["k"] for row in objects(reduced(node, *maps, **settings))[::2]] == values


def test_the_spark_partitioner_puts_nulls_where_spark_does(node):
    settings = {"partitioner": "spark", "partitions": 16}
    nulls, text = b'{"k":null}\n{"j":"a"}\n', b'{"k":"null"}\n'
    job = filled(node, nulls + text, format="jsonl", key="k", **settings)
    assert by_partition(job) == {10: nulls, 9: text}
    job = filled(node, b'{"j":"a","k":null}\n', format="jsonl", key="k,j", **settings)
    assert list(by_partition(job)) == [spark_partition([b"a"], 16)]
    assert list(by_partition(filled(node, b"\\N\t1\n\t2\n", null='\\N,""', **settings))) == [10]


@either_side
def test_null_markers_are_no_value(node, on_map_side):
    data = b"a\t\\N\na\t-500\nb\t NA \na\t-999\na\t-499\n"
    settings = {"null": "\\N, NA,-999", "map_side_combine": on_map_side}
    result = reduced(node, data, combine="count,sum:2,min:2", **settings)
    assert result == b"a\t4\t-999\t-500\nb\t1\t\t\n"
    result = reduced(node, data, order_by="2:numeric", **settings)
    assert result == b"a\t\\N\na\t-999\na\t-500\na\t-499\nb\t NA \n"
    result = reduced(node, data, key=2, order="numeric", combine="count", **settings)
    assert result == b" NA \t1\n-999\t1\n\\N\t1\n-500\t1\n-499\t1\n"


@pytest.mark.parametrize("marker", ["\\N", "NA", "NULL"])
def test_the_refusal_of_a_marker_names_the_setting(node, marker):
    for settings in ({"combine": "sum:2"}, {"order_by": "2:numeric"}):
        assert f"null={marker}" in failure(new_job(node, **settings), f"a\t{marker}\n".encode())


def test_json_may_hold_nan_and_infinity(node):
    data = b'{"k":1,"x":NaN,"y":[Infinity,{"z":-Infinity}]}\n'
    assert reduced(node, data, format="jsonl", key="k", order="key") == data
    settings = {"format": "jsonl", "key": "k", "combine": "sum:x"}
    assert "null=NaN" in failure(new_job(node, **settings), data)
    assert reduced(node, data, null="NaN", **settings) == b'{"k":1,"sum_x":null}\n'


@either_side
def test_every_finite_double_is_a_term(node, on_map_side):
    most = repr(sys.float_info.max)
    terms = ["0.5", "3.0517578125000004e-41", most, most, "-5e-324", f"{Decimal(5e-324):f}", "-7"]
    maps = [f"k\t{term}\n".encode() * 3 for term in terms]
    result = reduced(node, b"".join(maps), *maps, combine="sum:2", map_side_combine=on_map_side)
    assert Fraction(result.split()[1].decode()) == 6 * sum(map(Fraction, terms))
