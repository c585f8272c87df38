#!/bin/sh
# Runs the tests of threads under ThreadSanitizer. Needs clang and libomp, whose Archer tells the
# sanitizer how OpenMP synchronizes; GCC's runtime does not.
set -eu
cd "$(dirname "$0")/.."

CC=${CC:-clang} cmake -S . -B build-races -DTUNEMUL_TESTS=ON -DTUNEMUL_ROLLED=ON \
    -DCMAKE_C_FLAGS='-g1 -fsanitize=thread' -DCMAKE_C_FLAGS_RELEASE=-O1 >/dev/null
cmake --build build-races --target test_concurrency test_threads test_store

export TUNEMUL_LONG_TESTS=1 OMP_WAIT_POLICY=passive
export TSAN_OPTIONS=halt_on_error=1:ignore_noninstrumented_modules=1
build-races/tests/test_concurrency
build-races/tests/test_threads
build-races/tests/test_store '*at_once*'

if ! TUNEMUL_RACE_ON_PURPOSE=1 build-races/tests/test_concurrency 2>&1 | grep -q 'data race'; then
    echo "ThreadSanitizer missed a race that was made on purpose." >&2
    exit 1
fi
echo "No races, and one that was made on purpose was found."
