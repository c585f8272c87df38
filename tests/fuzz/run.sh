#!/bin/sh
# Fuzzes the readers with libFuzzer and the sanitizers. Needs clang, and the Python of `make test`.
# Usage: tests/fuzz/run.sh [CPU_SECONDS [FORMAT...]]
# The corpus grows in build-fuzz/corpus, and an input that fails is left in build-fuzz/findings.
set -eu
cd "$(dirname "$0")/../.."
seconds=${1:-600}
[ $# -gt 1 ] && shift || set -- gguf ggjt store profile

CC=${CC:-clang} cmake -S . -B build-fuzz -DTUNEMUL_TESTS=ON -DTUNEMUL_SANITIZE=ON -DTUNEMUL_FUZZ=ON \
    -DCMAKE_C_FLAGS=-fsanitize=fuzzer-no-link -DCMAKE_C_FLAGS_RELEASE=-O1 >/dev/null
PYTHONPATH=tests:bench "${PYTHON:-build/venv/bin/python}" tests/fuzz_seeds.py build-fuzz/corpus
mkdir -p build-fuzz/findings
[ -w /dev/shm ] && export TMPDIR=/dev/shm # each input is written to a file, and a store is synced

for format; do
    cmake --build build-fuzz --target "fuzz_$format"
    (
        ulimit -S -t "$seconds"
        exec "build-fuzz/tests/fuzz/fuzz_$format" -max_len=8192 -timeout=25 -malloc_limit_mb=256 \
            -print_final_stats=1 -artifact_prefix="build-fuzz/findings/$format-" \
            "build-fuzz/corpus/$format"
    )
done
