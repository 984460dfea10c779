#!/bin/bash
# Usage: manual.sh SHUFFLEFS OUTPUT
# Writes the manual page: shufflefs.1.in, with each command's --help in place of @COMMANDS@.
set -euo pipefail
program=$1
template=$(dirname "$0")/shufflefs.1.in

describe() {
    "$program" "$1" --help | sed -E \
        -e '/^(Flags:|  --help .*|)$/d' \
        -e 's/\\/\\e/g; s/-/\\-/g' \
        -e 's/^Usage: (.*)/.SS "\1"/' \
        -e 's/^  (\\-\\-[^ ]+( [^ ]+)?) +(.*)/.TP\n.B \1\n\\\&\3/'
}

commands=$("$program" --help | sed -n 's/^  \([a-z]\+\) .*/\1/p')
{
    sed '/^@COMMANDS@$/,$d' "$template"
    for command in $commands; do
        describe "$command"
    done
    sed '1,/^@COMMANDS@$/d' "$template"
} >"$2"
