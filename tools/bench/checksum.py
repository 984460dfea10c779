"""Prints a checksum of the lines of its input that does not depend on their order."""

import sys
import zlib

BATCH_BYTES = 1 << 18


def main() -> None:
    total = count = 0
    with open(sys.stdin.fileno(), "rb", buffering=BATCH_BYTES, closefd=False) as source:
        while lines := source.readlines(BATCH_BYTES):
            total += sum(map(zlib.crc32, lines))
            count += len(lines)
    print(f"{total:x} of {count} lines")


if __name__ == "__main__":
    main()
