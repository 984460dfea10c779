"""Files as people save them give the clean file's result, or a message that names the cause."""

import contextlib
import csv
import errno
import io

import pytest
from kit.expectations import fails_with
from kit.harness import commit, partitions, status
from kit.shuffling import failure, filled, new_job, reduced

ROWS = [["city", "amount", "note"], ["Oslo", "1.5", "a, b"], ["Bergen", "2", "c;d|e"]]
ROWS += [["Oslo", "3", 'say "hi"\nand go'], ["Bodø", "", ""]]


def table(delimiter=",", ending="\n", rows=ROWS):
    """Lines within quotes end with LF whatever `ending` is, as Excel for Mac has it."""
    lines = []
    for row in rows:
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter, lineterminator="\n").writerow(row)
        lines.append(text.getvalue()[:-1] + ending)
    return "".join(lines).encode()


CLEAN = table()
LIKE_CLEAN = {
    "semicolons": table(";"),
    "tabs": table("\t"),
    "bars": table("|"),
    "Hive's delimiter": table("\x01"),
    "hint in capitals": b"SEP=;\n" + table(";"),
    "hint": b"sep=;\n" + table(";"),
    "quoted hint after a BOM": b'\xef\xbb\xbf"sep=:"\r\n' + table(":"),
    "CR": table(ending="\r"),
    "CR, semicolons and no last line end": table(";", "\r")[:-1],
    "lines of spaces": b"  \n" + CLEAN.replace(b"Bergen", b" \t \r\nBergen") + b"   ",
    "Ctrl-Z": CLEAN + b"\x1a",
    "trailing commas": table(rows=[ROWS[0], *([*row, ""] for row in ROWS[1:])]),
    "two trailing semicolons": table(";", rows=[ROWS[0], *([*row, "", ""] for row in ROWS[1:])]),
}
TITLED = {
    "title": b"Sales,,\n,,\n" + CLEAN,
    "comments": b'# Exported; 2024\n# by "us"\n\n' + table(";"),
    "odd quotes": b'"Sales" report\n"two\nlines",,\n' + CLEAN,
}
MODES = [{}, {"order": "key"}, {"combine": "count,sum:2", "map_side_combine": False}]


@pytest.mark.parametrize("case", [*LIKE_CLEAN, *TITLED])
def test_a_dialect_gives_the_clean_files_partitions(node, case):
    data = (LIKE_CLEAN | TITLED)[case]
    for key in ["city"] if case in TITLED else ["city", 1]:
        for mode in MODES:
            settings = {"format": "csv", "key": key, "partitions": 3, **mode}
            expected = partitions(filled(node, CLEAN, CLEAN, **settings))
            assert partitions(filled(node, data, CLEAN, **settings)) == expected
    total = reduced(node, data, format="csv", key="city", combine="sum:amount")
    assert total == "city,sum_amount\nBergen,2\nBodø,\nOslo,4.5\n".encode()


@pytest.mark.parametrize(
    ("settings", "clean"),
    [
        ({}, b"a\t1\nb\t2\n"),
        ({"max_record": "1K"}, b"a\t1\nb\t2\n" * 100_000),
        ({"header": True}, b"k\tv\na\t1\n"),
        ({"format": "csv", "header": False}, b'"a",1\nb,2\n'),
        ({"format": "jsonl"}, b'{"k":1}\n{"k":2}\n'),
    ],
    ids=["tsv", "longer than a record", "header", "csv", "jsonl"],
)
def test_lines_may_end_with_cr_in_every_text_format(node, settings, clean):
    assert reduced(node, clean.replace(b"\n", b"\r"), **settings) == clean


def test_a_cr_within_a_line_of_tsv_is_data(node):
    assert reduced(node, b"a\rb\rc\t1\nd\t2\n", combine="count") == b"a\rb\rc\t1\nd\t1\n"


def test_cr_cr_lf_is_one_line_end(node):
    assert reduced(node, b"k\r\r\na\r\r\n", format="csv", combine="count") == b"k,count\na,1\n"


@pytest.mark.parametrize(
    "data", [b'"k"\t"v"\n"a""b"\t"1"\n', b'k,v\n"a""b",1\n', b'T\nk\tv\n \na"b\t1']
)
def test_tsv_with_a_header_is_mended_too(node, data):
    assert reduced(node, data, header=True, key="k") == b'k\tv\na"b\t1\n'


@pytest.mark.parametrize("format", ["csv", "tsv"])
@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
def test_an_empty_line_under_one_column_is_a_null(node, format, ending):
    data = b"\ncolour\nred\n\nblue\n\n".replace(b"\n", ending)
    settings = {"format": format, "header": True}
    for on_map_side in (True, False):
        result = reduced(node, data, combine="count", map_side_combine=on_map_side, **settings)
        assert result.replace(b"\t", b",") == b"colour,count\n,2\nblue,1\nred,1\n"
    job = filled(node, data, order="key", **settings)
    assert partitions(job)[0].replace(b"\r", b"") == b"colour\n\n\nblue\nred\n"
    assert status(job)["partitions"][0]["records"] == 4


def test_skip_and_comment_leave_lines_out(node):
    data = b'"Report\n\n# a\nk\n# b,"\n"c\n# kept"\n\n#'
    assert (
        reduced(node, data, data, format="csv", skip=2, comment="#")
        == b"k\n" + b'"c\n# kept"\n\n' * 2
    )
    assert reduced(node, b"k\tv\na\t1\n", b"k\tv", skip=1) == b"a\t1\n"
    assert reduced(node, b'// x\n{"k":1}\n', format="jsonl", comment="//") == b'{"k":1}\n'
    assert "line 4" in failure(new_job(node, comment="#", key=2), b"#\na\t1\n#\nb\n")


def test_a_named_column_may_hold_another_delimiter(node):
    assert reduced(node, b"a;b\n1;2\n", format="csv", key="a;b") == b"a;b\n1;2\n"


REFUSED = {
    "one trailing comma": ({}, b"k,v\na,1\nb,2,\n", ["line 3", "trailing delimiter"]),
    "a value pushed out": ({}, b"k,v,w\na,b,1,\nc,2,\n", ["line 3", "trailing delimiter"]),
    "space before a quote": ({}, b'k, v\na, "b, c"\n', ["line 2", "space", "quote"]),
    "single quotes": ({}, b"k,v\na,'b,c'\n", ["line 2", "single quotes"]),
    "two delimiters": ({}, b"a;b|c\n", ["line 1", "several ways", "delimiter"]),
    "title with no name to go by": ({}, b"Report\nk,v\n", ["line 2", "skip"]),
    "title with a semicolon": ({}, b"Sales; 2024\nk,v\na,1\n", ["line 2", "skip"]),
    "no header below a title": ({"key": "id"}, b"Report\nk;v\na;1\n", ["line 2", "'k,v'", "'id'"]),
    "decimal comma": ({"combine": "sum:v"}, b"k;v\na;1,5\n", ["line 2", "decimal comma"]),
    "Latin-1 name": ({"key": "größe"}, "größe,v\n".encode("latin-1"), ["--encoding"]),
    "tab within tsv": ({"format": "tsv", "header": True, "key": "k"}, b'"k"\n"a\tb"\n', ["=csv"]),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_is_ambiguous_is_refused_with_its_cause(node, case):
    settings, data, words = REFUSED[case]
    reason = failure(new_job(node, **{"format": "csv", **settings}), data)
    assert all(word in reason for word in words), reason


AT_ONCE = {
    "one letter": ({"key": 2}, b"x\n", "missing"),
    "starts as ORC does": ({"key": 2}, b"ORCHID\n", "missing"),
    "json": ({"format": "jsonl"}, b"x\n", "JSON"),
    "header without the numbered field": ({"format": "csv", "key": 2}, b"x\n", "no field"),
    "gzip with no LF": ({}, b"\x1f\x8b\x08\0", "gzip"),
    "UTF-16 with no LF": ({}, "ab".encode("utf-16"), "UTF-16"),
}


def failure_of_one_write(job, data):
    with contextlib.suppress(OSError), open(job / "map/a", "wb", buffering=0) as file:
        with fails_with(errno.EINVAL):
            file.write(data)
    return status(job)["failed"][0]["reason"]


@pytest.mark.parametrize("case", AT_ONCE)
def test_a_fault_fails_the_write_that_brings_it(node, case):
    settings, data, word = AT_ONCE[case]
    assert word in failure_of_one_write(new_job(node, **settings), data)


@pytest.mark.parametrize("header", [b"x\n", b"PARENT\n"])
def test_another_header_fails_the_write_that_brings_it(node, header):
    job = new_job(node, header=True)
    commit(job, "first", b"k\n")
    assert "header" in failure_of_one_write(job, header)
