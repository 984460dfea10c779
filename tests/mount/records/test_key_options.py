"""key=F[:numeric][:desc],..."""

import random

import pytest
from kit.harness import partitions, shufflefs, status
from kit.shuffling import by_partition, failure, filled, new_job, reduced, refusal


def test_each_key_field_has_its_own_order(node):
    data = b"a\t9\nb\t1\na\t10\na\t\nb\t-1\n"
    assert reduced(node, data, key="1:desc,2:numeric") == b"b\t-1\nb\t1\na\t\na\t9\na\t10\n"
    assert reduced(node, data, key="1,2:numeric:desc") == b"a\t10\na\t9\na\t\nb\t1\nb\t-1\n"


SPELLINGS = [
    ["", "null", "NA"],
    ["-1e50", "-10e49", "-1" + "0" * 50],
    ["-1.0", "-01", "-.1e1"],
    ["0.0", "-0", "0e9"],
    ["1.5e-50", "15e-51", "0." + "0" * 49 + "15"],
    ["0.050", ".05", "5E-2"],
    ["1200", " +1200.00", "1.2e3"],
]


@pytest.mark.parametrize("on_map_side", [True, False])
@pytest.mark.parametrize("partitioner", ["hash", "spark"])
def test_a_number_is_one_key_however_it_is_spelled(node, partitioner, on_map_side):
    maps = ["".join(f"{same[i]}\tx\n" for same in SPELLINGS).encode() for i in range(3)]
    settings = {"partitioner": partitioner, "map_side_combine": on_map_side, "null": "NA,-1"}
    result = reduced(node, *maps, key="1:numeric", combine="count", partitions=50, **settings)
    assert sorted(result.decode().splitlines()) == sorted(f"{same[0]}\t3" for same in SPELLINGS)


def test_whole_numbers_go_where_their_plain_text_does(node):
    plain = filled(node, b"".join(b"%d\n" % i for i in range(200)), partitions=7)
    spelled = b"".join(b"%d.0\n" % i for i in range(200))
    numeric = filled(node, spelled, partitions=7, key="1:numeric", order="none")
    found = {r: data.replace(b".0", b"") for r, data in by_partition(numeric).items()}
    assert found == by_partition(plain)


@pytest.mark.parametrize("settings", [{}, {"order": "none"}, {"combine": "count"}])
def test_a_key_that_is_no_number_fails_the_map(node, settings):
    reason = failure(new_job(node, key="1:numeric", **settings), b"1\nx\n")
    assert all(words in reason for words in ("line 2", "which key reads", "not a number"))


def test_other_colons_and_quoted_options_are_part_of_a_name(node):
    data = b"dc:title,a:desc\nb,1\na,2\n"
    assert reduced(node, data, format="csv", key="dc:title") == data
    assert reduced(node, data, format="csv", key='"a:desc"', order="key") == data
    assert reduced(node, data, format="csv", key='"a:desc":desc').endswith(b"a,2\nb,1\n")


def test_an_order_for_all_fields_is_refused_beside_their_own(node):
    assert "leave order unset" in refusal(node, "--key", "1:desc,2", "--order", "numeric")


def test_like_wants_the_same_options(node):
    hashed = new_job(node, key="1:numeric", partitions=2)
    ranged = new_job(node, key="1:desc", partitions=2, partitioner="range", bound="m")
    new_job(node, like=hashed, partitions=2, key="3:numeric:desc")
    new_job(node, like=ranged, partitions=2, key="3:desc")
    for job in (hashed, ranged):
        assert ":numeric and :desc" in refusal(node, "--like", job, "--key", "3")


def test_sampled_bounds_split_a_value_that_holds_two_rows_in_five(node, tmp_path):
    rng, file = random.Random(1), tmp_path / "file"
    rows = [
        ("us" if rng.random() < 0.4 else f"{rng.randrange(200):x}", rng.randrange(-9999, 99999))
        for _ in range(200_000)
    ]

    def text(rows):
        return "".join(f"{country},{cents / 100},filler\n" for country, cents in rows).encode()

    file.write_bytes(text(rows))
    settings = {"format": "csv", "header": False, "key": "1,2:numeric:desc", "partitions": 16}
    job = new_job(node, maps=1, sample=file, **settings)
    shufflefs("put", job, file)
    counts = [partition["records"] for partition in status(job)["partitions"]]
    assert counts == pytest.approx([len(rows) / 16] * 16, rel=0.1)
    in_order = b"".join(partitions(job)) == text(sorted(rows, key=lambda row: (row[0], -row[1])))
    assert in_order
