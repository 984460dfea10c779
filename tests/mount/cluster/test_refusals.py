"""Which map a reader blames when a peer refuses a request for several."""

import errno

import pytest
from kit.cluster import KIB, fails_with, fill, read
from kit.harness import status
from kit.wire import MEASURE, READ, block_request, checksummed, decode, exchange


@pytest.mark.parametrize("sends_fields", [True, False])
def test_a_refusal_never_blames_a_sound_map(cluster, sends_fields):
    reader = cluster.add("--timeout", "1")
    owner, proxy = cluster.add_behind_proxy()
    fill([owner] * 3, KIB)

    def ask_for_another_second_attempt(call):
        node, shuffle, _, count, *numbers = decode(call.body[:-8])
        pieces = [numbers[at : at + 4] for at in range(0, 4 * count, 4)]
        pieces[1][0] += 1000
        call.body = block_request(node, shuffle, pieces)
        reply = call.forward()
        if not sends_fields:  # as release 0.1
            call.fields = {}
        call.send(reply)

    proxy.on(READ, ask_for_another_second_attempt)
    fails_with(errno.EIO, read, reader)
    message = status(reader.mount / "job")["last_error"]
    blamed = [name for name in ("m0", "m1", "m2") if f"'{name}'" in message]
    assert blamed == (["m1"] if sends_fields else []), message
    assert proxy.address in message and "does not hold" in message


def test_a_refusal_has_its_kind_and_piece_as_fields_and_the_piece_in_its_text(cluster):
    node = cluster.add()
    request = block_request(int(node.info()["id"], 16), 1, [(1, 0, 0, 1)])
    code, fields, text = exchange(node.address, MEASURE, request)
    assert (code, fields["Shufflefs-Refusal"], fields["Shufflefs-Piece"]) == (410, "not-held", "0")
    assert text.startswith(b"piece 0: ")

    code, fields, _ = exchange(node.address, MEASURE, checksummed(b""))
    assert (code, fields["Shufflefs-Refusal"], fields["Shufflefs-Piece"]) == (
        400,
        "malformed",
        None,
    )
