#!/bin/bash
# Usage: tools/lint.sh
# Runs every linter on the files that git tracks, and fails if any objects. It needs clang-format,
# clang-tidy and shellcheck, and ruff and mypy on PATH or in $SHUFFLEFS_ENGINES/bin.
set -euo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "$0")/setup.sh"
cd "$root"
PATH=$PATH${SHUFFLEFS_ENGINES:+:$SHUFFLEFS_ENGINES/bin}

failed=()

# lint COMMAND PATHSPEC...: runs the command, split at spaces, on those files.
lint() {
    local words
    read -ra words <<<"$1"
    echo "$1"
    git ls-files -z -- "${@:2}" | xargs -0r "${words[@]}" || failed+=("$1")
}

lint "clang-format --dry-run --Werror" '*.c' '*.h'
lint tools/circles.py '*.c' '*.h'
lint "shellcheck --external-sources" '*.sh' '*.bash' .ci/run
lint "ruff check" '*.py'
lint "ruff format --check" '*.py'
# Each folder of tools/ is a program of its own, and their module names may repeat.
for folder in $(git ls-files 'tools/*.py' | cut -d/ -f1,2 | sort -u); do
    echo "mypy --strict $folder"
    mypy --strict "$folder" || failed+=("mypy $folder")
done

# Only a configuration with the fuzzers knows how to compile every file. Nothing is compiled in it.
echo clang-tidy
CC=clang configure build-lint -DSHUFFLEFS_FUZZ=ON
cmake --build build-lint --target messages >/dev/null
# Most of the time goes to a few functions with very many paths. With the analyzer's default of
# 225,000 steps for each function, it takes several times as long.
limit=(--extra-arg={-Xclang,-analyzer-config,-Xclang,max-nodes=50000})
git ls-files -z '*.c' |
    xargs -0 -n 4 -P "$(nproc)" clang-tidy --quiet -p build-lint "${limit[@]}" 2>&1 |
    sed '/^[0-9]* warnings\? generated\.$/d' || failed+=(clang-tidy)

if ((${#failed[@]})); then
    printf 'failed: %s\n' "${failed[@]}" >&2
    exit 1
fi
