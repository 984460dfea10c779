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
SHUFFLEFS_BUILD=$build /usr/bin/python3 -m pytest -n 2 tests/mount
