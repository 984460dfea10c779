#!/bin/sh
# Made `store` beside this file, with the first release on PATH. A later one makes other shuffles.
set -eu
cd "$(dirname "$0")"
mount=$(mktemp -d)
shufflefs mount "$mount" --store store
shufflefs create "$mount/spark" --format jsonl --key k --partitioner spark --partitions 16 --maps 1
printf '{"k":null}\n{"k":"a"}\n{}\n' | shufflefs map "$mount/spark" a -- cat
shufflefs create "$mount/joined" --like "$mount/spark" --format jsonl --key id
printf '%s\n' a b b b b b c d | shufflefs create "$mount/sampled" --partitions 4 --sample /dev/stdin
shufflefs unmount "$mount"
rm -r "$mount" store/scratch
