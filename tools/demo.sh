#!/bin/bash
# Usage: tools/demo.sh [FILE...]
# Builds shufflefs, and counts the words of the files (by default, the machine's licence texts):
# with one command, and then through a mount if this machine allows one.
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
    (cd "$work" && LC_ALL=C bash -o pipefail -c "$*")
}

# Bytes above ASCII count as letters, which keeps UTF-8 words whole.
letters='A-Za-z\200-\377'

# Copies, since a pipe can be read only once.
mkdir "$work/texts"
for i in "${!files[@]}"; do
    cat -- "${files[i]}" >"$work/texts/$i.txt"
done

show "shufflefs run -o counts --partitions 4 --combine count --map \"tr -cs '$letters' '\n'\" texts"
show ls -l counts
show 'sort -k2,2nr counts/part-* | sed -n 1,10p'

if [[ ! -r /dev/fuse || ! -w /dev/fuse ]]; then
    printf '\nThe rest of the demo needs /dev/fuse, which cannot be opened here.\n'
    exit 0
fi
show shufflefs mount mount --store store
show shufflefs create mount/words --partitions 4 --maps "${#files[@]}" --combine count
for i in "${!files[@]}"; do
    show "shufflefs map mount/words $i -- tr -cs '$letters' '\n' < texts/$i.txt"
done
show shufflefs status mount/words
show ls -l mount/words/reduce
show 'shufflefs cat mount/words | sort -k2,2nr | sed -n 1,10p'
