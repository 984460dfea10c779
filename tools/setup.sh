# shellcheck shell=bash
# Sourced by demo.sh, test.sh and .ci/run: the Debian and Ubuntu packages, and the build.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$(realpath -m "${SHUFFLEFS_BUILD:-$root/build}")

build_packages=(
    gcc libc6-dev cmake ninja-build pkg-config fuse3 libfuse3-dev liblz4-dev libzstd-dev
    libxxhash-dev libjansson-dev libmicrohttpd-dev libcurl4-openssl-dev uthash-dev libcmocka-dev
    libarchive-dev zlib1g-dev libprotobuf-c-dev protobuf-c-compiler nettle-dev libexpat1-dev
    libgnutls28-dev
)
test_packages=(
    python3-pytest python3-pytest-timeout python3-pytest-xdist python3-xxhash python3-lz4
    rsync curl openssl jq iproute2 parallel gawk man-db zstd xz-utils bzip2 lz4 procps dpkg-dev file
)

# install_packages PACKAGE...: runs apt only if one is missing.
install_packages() {
    local package missing=() as_root=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || as_root=(sudo)
    echo "Installing ${missing[*]}" >&2
    "${as_root[@]}" apt-get -q update
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -q install -y --no-install-recommends "${missing[@]}"
}

install_build_packages() {
    install_packages "${build_packages[@]}"
}

# install_test_packages [PACKAGE]...: all that the tests need, and these.
install_test_packages() {
    install_packages "${build_packages[@]}" "${test_packages[@]}" "$@"
}

# configure DIR [CMAKE-FLAG]...: a directory that is configured already keeps its generator.
configure() {
    CMAKE_GENERATOR=Ninja cmake -S "$root" -B "$@" --log-level=WARNING
}

# compile TARGET [CMAKE-FLAG]...: builds it in $build.
compile() {
    configure "$build" "${@:2}"
    cmake --build "$build" --parallel "$(nproc)" --target "$1"
}
