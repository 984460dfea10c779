#!/bin/bash
# Usage: tools/test.sh [CMAKE-FLAG...]
# Installs what the tests need, builds, and runs them all. See docs/testing.md.
set -euo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "$0")/setup.sh"

# shellcheck disable=SC2119
install_test_packages
compile all "$@"
(cd "$build" && ctest --parallel 2 --output-on-failure --timeout 300)
cd "$root"
# The tests mostly wait, for leases, time-outs and the disk, so two cores carry four at once.
SHUFFLEFS_BUILD=$build /usr/bin/python3 -m pytest -n 4 tests/mount
