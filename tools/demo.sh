#!/bin/bash
# Usage: tools/demo.sh [FILE...]
# Builds shufflefs, mounts it, counts the words of the files (by default, the machine's
# licence texts), shows the result and unmounts.
set -euo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "$0")/setup.sh"

files=("$@")
(($#)) || mapfile -t files < <(find /usr/share/common-licenses -type f | sort)
for file in "${files[@]}"; do
    if [[ -d $file || ! -r $file ]]; then
        echo "$file is not a readable file. Usage: $0 [FILE...]" >&2
        exit 2
    fi
done

install_build_packages
compile shufflefs
PATH=$build:$PATH

work=$(mktemp -d)
clean_up() {
    if mountpoint -q "$work/mount"; then
        show shufflefs unmount mount
    fi
    rm -r --one-file-system "$work"
}
trap clean_up EXIT

# Prints a command and runs it, from the directory that holds the mount.
show() {
    printf '\n$ %s\n' "$*"
    (cd "$work" && "$@")
}

# Bytes above ASCII count as letters, which keeps UTF-8 words whole.
letters='A-Za-z\200-\377'

show shufflefs mount mount --store store
show shufflefs create mount/words --partitions 4 --maps "${#files[@]}" --combine count
echo
for i in "${!files[@]}"; do
    printf '%s\n' "\$ shufflefs map mount/words $i -- tr -cs '$letters' '\\n' < ${files[i]}"
    shufflefs map "$work/mount/words" "$i" -- tr -cs "$letters" '\n' <"${files[i]}"
done
show shufflefs status mount/words
show ls -l mount/words/reduce
printf '\n$ sort -k2,2nr mount/words/reduce/* | sed -n 1,10p\n'
LC_ALL=C sort -k2,2nr "$work"/mount/words/reduce/* | sed -n 1,10p
