"""What is accepted but odd is told by put, map and status. A key that nothing has is refused."""

import pytest
from kit.harness import commit, partitions, shufflefs, status
from kit.shuffling import filled, new_job

NESTED = b'{"id":1,"user":{"name":"a"},"amount":2}\n{"id":2,"user":{"name":"b"},"amount":3}\n'
JSONL, CSV = {"format": "jsonl"}, {"format": "csv"}
ODD = {
    "case of a key": (JSONL | {"key": "ID"}, NESTED, ["'ID'", "nearest is 'id'"]),
    "nested key": (JSONL | {"key": "name"}, NESTED, ["nearest is 'user.name'"]),
    "summed field": (JSONL | {"combine": "sum:amont"}, NESTED, ["combine", "nearest is 'amount'"]),
    "ordering field": (JSONL | {"order_by": "user.nme"}, NESTED, ["order_by", "'user.name'"]),
    "title": (CSV | {"key": "k"}, b"Report\n# by us\nk,v\na,1\n", ["skipped 2 lines"]),
    "csv as tsv": ({}, b"k,v\na,1\n", ["format=csv"]),
    "JSON as tsv": ({}, NESTED, ["format=jsonl"]),
    "footer": (CSV, b"k,v\na,1\n(1 row)\n", ["line 3", "fewer fields"]),
    "joined files": (CSV, b"k,v\na,1\nk,v\nb,2\n", ["line 3", "repeats the header"]),
    "joined files with BOMs": (CSV, b"\xef\xbb\xbfk,v\na,1\n" * 2, ["line 3", "BOM"]),
    "semicolons and commas": (CSV, b"k;weight, kg\na;1,5\n", ["';'", "delimiter"]),
    "Hive's delimiter": ({}, b"a\x011\nb\x012\n", ["delimiter=\\x01"]),
    "UTF-16 with no BOM": ({}, "Иван\t1\n".encode("utf-16-le"), ["NUL", "--encoding"]),
    "header that holds a table": ({"header": True}, b"k\ra\n", ["holds a CR"]),
    "totals": (CSV, b"k,v\na,1\nTotal,1\n", ["line 3", "totals"]),
    "Latin-1": ({}, b"Troms\xf8\t1\n", ["--encoding"]),
}


@pytest.mark.parametrize("case", ODD)
def test_a_warning_comes_from_put_map_and_status(node, tmp_path, case):
    settings, data, words = ODD[case]
    job, file = new_job(node, **settings), tmp_path / "a"
    file.write_bytes(data)
    said = [
        shufflefs("put", job, file).stderr,
        shufflefs("map", job, "b", "--", "cat", file).stderr,
    ]
    said.append(shufflefs("status", job).stdout)
    warnings = status(job)["warnings"]
    assert [warning["map"] for warning in warnings] == ["a", "b"]
    for text in (*map(bytes.decode, said), warnings[0]["message"]):
        assert all(word in text for word in words), text


def test_a_clean_map_has_no_warning(node, tmp_path):
    file = tmp_path / "a"
    file.write_bytes(b"Report\n# by us\nk;v\na;1\n")
    job = new_job(node, key="k", skip=1, comment="#", **CSV)
    assert shufflefs("put", job, file).stderr == b""
    assert status(job)["warnings"] == []


@pytest.mark.parametrize("combine", ["first", "none"])
def test_partitions_refuse_to_open_if_no_record_has_the_key(node, combine):
    job = filled(node, NESTED, b"", NESTED, key="user.name,ID", combine=combine, **JSONL)
    with pytest.raises(OSError):
        (job / "reduce/0").read_bytes()
    assert "no record has the field 'ID'" in status(job)["last_error"]


def test_one_record_with_the_key_is_enough(node):
    job = new_job(node, key="ID", combine="count", maps=2, **JSONL)
    commit(job, "a", NESTED)
    commit(job, "b", b'{"ID":7}\n')
    assert partitions(job) == [b'{"ID":7,"count":1}\n{"ID":null,"count":2}\n']
    assert [warning["map"] for warning in status(job)["warnings"]] == ["a"]
