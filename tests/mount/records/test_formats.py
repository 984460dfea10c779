"""How each format is cut into records and fields, and what is refused."""

import errno
import gzip
import struct

import pytest
from kit.harness import commit, partitions, status
from kit.record_model import hash_partition, pair
from kit.shuffling import by_partition, failure, filled, new_job, reduced

CSV = {"format": "csv", "header": False}
JSONL = {"format": "jsonl", "key": "k"}


def test_records_keep_their_bytes(node):
    data = b'\xff\xfe\x80 latin \xe9\t\0\r\n \n\t\n"open\tquote\n'
    assert reduced(node, b"a\n" + data) == b"a\n" + data
    data = b'"a",b\n5" nail,"two\r\nlines"\r\n'
    assert reduced(node, data, **CSV) == data
    data = b' { "k" : 1.0 , "x" : [ {"k": "}"} ] } \r\n'
    assert reduced(node, data, **JSONL) == data


@pytest.mark.parametrize(
    ("settings", "line"), [({}, b"a\tb"), (CSV, b'a,"b"'), (JSONL, b'{"k":1}')], ids=str
)
def test_a_bom_and_empty_lines_are_dropped_and_the_last_newline_is_added(node, settings, line):
    data = b"\xef\xbb\xbf\n" + line + b"\n\n\r\n" + line
    assert reduced(node, data, b"\xef\xbb\xbf", b"\n\n", data, **settings) == (line + b"\n") * 4


def test_a_cr_before_the_line_end_belongs_to_no_field(node):
    assert reduced(node, b"x\ta\r\ny\ta\n", key=2, combine="count") == b"a\t2\n"
    assert reduced(node, b"a\tb\r\na\tb\n", key=0, combine="count") == b"a\tb\t2\n"
    assert reduced(node, b'x,a\r\ny,"a"\r\nz,a\n', key=2, combine="count", **CSV) == b"a,3\n"


def test_a_csv_key_is_its_unquoted_value(node):
    data = b'a,1\n"a",1\n"b ""c"", d\ne",1\n"b ""c"", d\ne",1\n'
    assert reduced(node, data, combine="count", **CSV) == b'a,2\n"b ""c"", d\ne",2\n'


def test_escape_reads_the_csv_that_spark_writes(node):
    data = b'"say \\"hi\\", \\\\",1\n'
    job = filled(node, data, escape="\\", partitions=1000, **CSV)
    assert by_partition(job) == {hash_partition([b'say "hi", \\'], 1000): data}


def test_tsv_has_no_quoting(node):
    assert reduced(node, b'"a\tb"\na\tb\n', combine="count") == b'"a\t1\na\t1\n'


@pytest.mark.parametrize(
    ("spelled", "byte"), [(";", b";"), (" ", b" "), ("\\t", b"\t"), ("\\x01", b"\1")]
)
def test_any_byte_can_be_the_delimiter(node, spelled, byte):
    for format in ("tsv", "csv"):
        settings = {"format": format, "header": False, "delimiter": spelled, "combine": "sum:2"}
        assert reduced(node, b"a_1\na_2\n".replace(b"_", byte), **settings) == b"a%s3\n" % byte


def test_a_json_key_is_the_unescaped_string_or_the_source_text(node):
    keys = {
        rb'{"k":"\u00e9\n\"\/\ud83d\ude00"}': 'é\n"/😀'.encode(),
        rb'{"\u006b":"escaped name"}': b"escaped name",
        b'{"k":1.50}': b"1.50",
        b'{"k": true }': b"true",
        b'{"k":[1, {"a":"]"}]}': b'[1, {"a":"]"}]',
        b'{"k":null}': b"null",
        b'{"K":1,"inner":{"k":2}}': b"null",
        b"{}": b"null",
    }
    job = filled(node, b"\n".join(keys), partitions=5000, **JSONL)
    found = {line: r for r, data in by_partition(job).items() for line in data.splitlines()}
    assert found == {line: hash_partition([key], 5000) for line, key in keys.items()}


def test_a_field_number_in_json_counts_members_or_elements(node):
    data = b'{"a":1,"b":"x"}\n[2,"x"]\n'
    assert reduced(node, data, format="jsonl", key=2, combine="count") == b'{"b":"x","count":2}\n'


def test_each_partition_starts_with_the_header_once_and_blocks_have_none(node):
    maps = b"p,v\n0,a\n1,b\n", b"p,v\n", b"", b"p,v\n0,c\n"
    job = filled(node, *maps, format="csv", partitions=3, partitioner="field:p")
    assert by_partition(job) == {0: b"p,v\n0,a\n0,c\n", 1: b"p,v\n1,b\n"}
    assert (job / "reduce/2").read_bytes() == b"p,v\n"
    assert (job / "blocks/0/0").read_bytes() == b"0,a\n"
    assert [partition["records"] for partition in status(job)["partitions"]] == [2, 1, 0]


def test_output_header_false_leaves_the_header_off(node):
    settings = {"format": "csv", "output_header": False, "key": "k"}
    assert reduced(node, b"k\nb\na\n", **settings) == b"b\na\n"
    assert reduced(node, b"k\nb\na\n", order="key", **settings) == b"a\nb\n"
    assert reduced(node, b"k\nb\nb\n", combine="count", **settings) == b"b,2\n"


def test_list_empty_lists_every_partition(node):
    job = filled(node, b"1\n", partitions=3, partitioner="field:1", list_empty=True)
    assert partitions(job) == [b"", b"1\n", b""]


def test_partitions_are_named_for_their_format(node):
    extensions = {"tsv": "tsv", "csv": "csv", "jsonl": "jsonl", "pairs": "bin", "framed": "bin"}
    for format, extension in extensions.items():
        listed = (filled(node, b"", format=format) / "reduce").iterdir()
        assert [path.name for path in listed] == [f"part-00000.{extension}"]


def test_header_names_match_regardless_of_case_and_outer_spaces(node):
    maps = 'N," Größe É "\n1,b\n'.encode(), "n,größe é\r\n2,a\r\n".encode()
    result = reduced(node, *maps, format="csv", key="GRößE É", order="key")
    assert result == 'N," Größe É "\n2,a\r\n1,b\n'.encode()


def test_the_header_is_spelled_as_in_the_first_commit_until_no_map_is_left(node):
    job = new_job(node, format="csv", maps=2)
    commit(job, "2", b"K\nb\n")
    commit(job, "1", b"k\na\n")
    assert partitions(job) == [b"K\na\nb\n"]
    for name in "12":
        (job / "map" / name).unlink()
    for name in "12":
        commit(job, name, b"other\nc\n")
    assert partitions(job) == [b"other\nc\nc\n"]


@pytest.mark.parametrize("other", [b"v,k\n1,a\n", b"k,v,w\na,1,2\n", b"k,w\n"])
def test_headers_that_differ_between_maps_fail_the_later_one(node, other):
    job = new_job(node, format="csv", key="k")
    commit(job, "good", b"k,v\na,1\n")
    assert "header" in failure(job, other)


def test_pairs_hold_any_bytes(node):
    records = [pair(b"\xef\xbb\xbf\n", b"\0\r\n"), pair(b"", b""), pair(b"\0", b"v" * 70000)]
    result = reduced(node, b"".join(records), format="pairs", order="key")
    assert result == records[1] + records[2] + records[0]


def test_max_record_is_the_longest_record_without_its_line_end(node):
    assert reduced(node, b"x" * 100 + b"\r\n", max_record=100) == b"x" * 100 + b"\r\n"
    reason = failure(new_job(node, max_record=100), b"a\n" + b"x" * 101 + b"\n")
    assert "line 2" in reason and "max_record=100" in reason


@pytest.mark.parametrize(
    ("format", "start"),
    [
        ("tsv", b"x" * 2000),
        ("csv", b'"' + b"x\n" * 1000),
        ("pairs", struct.pack(">II", 0xFFFFFFFF, 0xFFFFFFFF)),
        ("framed", struct.pack(">II", 0, 1025)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_long_record_is_refused_before_it_ends(node, format, start):
    job = new_job(node, format=format, max_record="1K")
    with pytest.raises(OSError) as raised, (job / "map/a.tmp").open("wb", buffering=0) as file:
        file.write(start)
        pytest.fail("the write was accepted")
    assert raised.value.errno == errno.EINVAL
    assert "max_record=1024" in status(job)["failed"][0]["reason"]


HEADED = {"format": "csv"}
REFUSED = {
    "missing key field": ({"key": 2}, b"a\tb\n\nc\n", ["line 3", "field 2", "key", "delimiter"]),
    "missing summed field": ({"combine": "sum:3"}, b"a\tb\n", ["line 1", "field 3", "combine"]),
    "missing order field": ({"order_by": 2}, b"a\n", ["line 1", "field 2", "order_by"]),
    "line after a quoted newline": (CSV | {"key": 2}, b'"a\nb",1\nc\n', ["line 3", "missing"]),
    "unclosed quote": (CSV, b'a\n"b\nc\n', ["line 2", "quote is not closed", "escape"]),
    "backslash escapes": (CSV, b'a\n"b\\"c"\n', ["line 2", "closing quote", "escape=\\"]),
    "other delimiter": (HEADED | {"delimiter": ","}, b"a;b\n1;2\n", ["line 1", "delimiter=;"]),
    "title above the header": (HEADED, b"Report\na,b\n", ["line 2", "title", "header"]),
    "unknown name": (HEADED | {"key": "id"}, b"a,b\n", ["line 1", "no field 'id'", "key"]),
    "repeated name": (HEADED | {"key": "a"}, b"a,A\n", ["line 1", "twice", "key"]),
    "CR after LF line ends": (HEADED, b"a\n1\r2\r", ["line 2", "CR"]),
    "UTF-16": ({}, "a\tb\n".encode("utf-16"), ["line 1", "UTF-16", "iconv"]),
    "UTF-16 with no BOM": (HEADED, "a,b\n".encode("utf-16-be"), ["line 1", "UTF-16"]),
    "gzip": (JSONL, gzip.compress(b"{}\n"), ["line 1", "gzip"]),
    "broken JSON": (JSONL, b'{"k":1}\n{"k":1,}\n', ["line 2", "invalid JSON"]),
    "JSON over several lines": (JSONL, b'{\n"k":1\n}\n', ["line 1", "jq -c"]),
    "JSON array": (JSONL, b'[{"k":1}]\n', ["line 1", "not a JSON object"]),
    "cut pair": ({"format": "pairs"}, pair(b"a", b"b") + pair(b"c", b"d")[:-1], ["record 2"]),
    "frame past the partitions": ({"format": "framed"}, struct.pack(">II", 1, 0), ["partitions=1"]),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_refusal_names_the_cause_the_line_and_the_setting(node, case):
    settings, data, words = REFUSED[case]
    reason = failure(new_job(node, **settings), data)
    assert all(word in reason for word in words), reason


@pytest.mark.parametrize(("format", "delimiter"), [("csv", b","), ("tsv", b"\t")])
def test_a_record_with_more_fields_than_the_header_is_refused(node, format, delimiter):
    job = new_job(node, format=format, header=True, combine="sum:amount")
    reason = failure(job, b"city,note,amount\nOslo,room,12,500\n".replace(b",", delimiter))
    assert "line 2" in reason and "4 fields" in reason
