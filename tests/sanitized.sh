#!/bin/sh
# Runs the tests of compiled code under the sanitizer in $SANITIZER_LIBRARY. Arguments go to pytest.
set -eu
tests=$(dirname "$0")
[ $# -gt 0 ] || set -- "$tests/core/reduction" "$tests/core/data" "$tests/core/results" "$tests/plugins"

# Python is not linked against the sanitizer, which must come first and must find C++'s throw.
preload="$(gcc -print-file-name="$SANITIZER_LIBRARY") $(gcc -print-file-name=libstdc++.so)"
# Older sanitizers need addresses that are not randomized. A bounds check that fails in a nogil
# kernel can only warn. A sanitizer's report would be lost if pytest captured the descriptors.
exec setarch -R env LD_PRELOAD="$preload" "$(command -v python)" -m pytest "$@" -q -m "not mpi" \
    -W error::pytest.PytestUnraisableExceptionWarning --capture=sys --timeout=600
