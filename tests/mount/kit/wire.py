"""As much of docs/protocol.md as the tests speak."""

import http.client
import struct

import xxhash

READ, MEASURE, LIST = "/v1/blocks/read", "/v1/blocks/measure", "/v1/blocks/list"
TRACKER, LEGACY_TRACKER = "/v2/tracker", "/v1/tracker"
COPY = "/v1/copy"
# The numbers of the operations' fields in tracker.proto.
HEARTBEAT, ADD_COPY, LIST_MAPS, CREATE, CONFIGURE = 20, 25, 32, 40, 41
BEGIN, CLOSING, COMMIT, REMOVE_MAP = 50, 51, 52, 54
FRAME_HEADER = struct.Struct("<QIIQQ")


def encode(*values):
    out = bytearray()
    for value in values:
        while value >= 0x80:
            out.append(value & 0x7F | 0x80)
            value >>= 7
        out.append(value)
    return bytes(out)


def decode(body):
    """Yields the numbers that a body starts with."""
    value = shift = 0
    for byte in body:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            yield value
            value = shift = 0


def checksummed(body):
    return body + struct.pack("<Q", xxhash.xxh3_64_intdigest(body))


def operation_of(tracker_request):
    """Passes over the fields before it, which are numbers, ids and messages."""
    rest = iter(tracker_request)
    numbers = decode(rest)
    while (tag := next(numbers)) >> 3 < HEARTBEAT:
        length = 8 if tag & 7 == 1 else next(numbers)
        for _ in range(length if tag & 7 else 0):
            next(rest)
    return tag >> 3


def block_request(node, shuffle, pieces):
    """A piece is (attempt, partition, offset, length)."""
    numbers = (number for piece in pieces for number in piece)
    return checksummed(encode(node, shuffle, 0, len(pieces), *numbers))


def exchange(address, path, body):
    """The reply's status, header fields and body."""
    connection = http.client.HTTPConnection(address, timeout=60)
    try:
        connection.request("POST", path, body)
        response = connection.getresponse()
        return response.status, response.headers, response.read()
    finally:
        connection.close()


def post(address, path, body):
    status, _, reply = exchange(address, path, body)
    return status, reply
