#!/bin/sh
# Usage: variants.sh [x86] [arm] [arm-optimized] [windows] [windows-optimized]
#
# Tests the kernels of every instruction set on any x86-64 machine: the x86 ones through SIMDe, and
# the Arm ones under QEMU, which also shows that older CPUs get what they can run. Those for Windows
# run under Wine, as far as this CPU has their instruction sets. With no argument it does x86, arm and
# windows. That leaves the kernels rolled up, where the optimized families build them as released.
set -eu
cd "$(dirname "$0")/.."

[ $# -gt 0 ] || set -- x86 arm windows
build=${TUNEMUL_BUILD:-build}
jobs=$(getconf _NPROCESSORS_ONLN)
runs=''

# add_run VARIANT COMMAND...: tests/unit/support_variant.h says what the variant does to a test.
add_run() {
    runs="${runs}TUNEMUL_TEST_VARIANT=$*
"
}

add_x86() {
    scripts/packages.sh install build test emulation
    cmake -S . -B "$build" -DTUNEMUL_TESTS=ON >/dev/null
    cmake --build "$build" --parallel "$jobs" --target test_kernels
    cmake --build "$build" --parallel "$jobs" --target emulated_tests
    for variant in avx512 avx512vnni avx512bf16 amx avx2 avxvnni; do
        add_run "$variant" "$build/tests/emulated/test_kernels"
    done
    add_run amx "$build/tests/emulated/test_amx"
    # The later sets have only matmul kernels of their own.
    for variant in avx512 avx2; do
        add_run "$variant" "$build/tests/emulated/test_attention"
        add_run "$variant" "$build/tests/emulated/test_op_kernels"
    done
    add_run generic qemu-x86_64 -cpu qemu64 "$build/tests/test_kernels" ragged_columns
    add_run generic qemu-x86_64 -cpu SandyBridge "$build/tests/test_kernels" ragged_columns
    add_run avx2 qemu-x86_64 -cpu Haswell "$build/tests/test_kernels" ragged_columns
}

add_arm() {
    folder=$1
    scripts/packages.sh install emulation
    scripts/cross.sh "$@" -DCMAKE_RULE_MESSAGES=OFF
    cmake --build "$folder" --parallel "$jobs" --target tunemul tunemul_cli ggml-tunemul \
        tunemul-preload test_kernels test_attention test_op_kernels
    libraries=$folder/arm64/usr/lib/aarch64-linux-gnu
    qemu="qemu-aarch64 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH=$libraries -cpu"
    add_run dotprod "$qemu" cortex-a76 "$folder/tests/test_kernels"
    add_run i8mm "$qemu" max "$folder/tests/test_kernels"
    # Nor has i8mm.
    add_run dotprod "$qemu" cortex-a76 "$folder/tests/test_attention"
    add_run dotprod "$qemu" cortex-a76 "$folder/tests/test_op_kernels"
    add_run generic "$qemu" cortex-a53 "$folder/tests/test_kernels" ragged_columns
}

add_windows() {
    folder=$1
    scripts/packages.sh install wine
    scripts/cross.sh --windows "$@" -DCMAKE_RULE_MESSAGES=OFF
    cmake --build "$folder" --parallel "$jobs"
    # A move that takes the stack for aligned crashes only now and then, so it is looked for.
    if x86_64-w64-mingw32-objdump -d "$folder/bin/ggml-tunemul.dll" | grep -E 'vmov(ap|dqa).*\(%r[sb]p'; then
        exit 1
    fi
    WINEPREFIX=$(cd "$folder" && pwd)/wine
    export WINEPREFIX WINEDEBUG=-all
    wine "$folder/bin/tunemul.exe" tune --type q4_K --shape 64x256 --effort quick --max-batch 2 --force
    for name in kernels attention op_kernels system; do
        add_run '' OMP_WAIT_POLICY=passive LC_ALL=C.UTF-8 wine "$folder/tests/windows/test_$name.exe"
    done
}

for family in "$@"; do
    case $family in
    x86) add_x86 ;;
    arm) add_arm "$build-aarch64" -DTUNEMUL_ROLLED=ON -DCMAKE_C_FLAGS_RELEASE=-O1 ;;
    arm-optimized) add_arm "$build-aarch64-optimized" ;;
    windows) add_windows "$build-windows" -DTUNEMUL_ROLLED=ON -DCMAKE_C_FLAGS_RELEASE=-O1 ;;
    windows-optimized) add_windows "$build-windows-optimized" ;;
    *)
        echo "variants.sh: unknown family '$family'" >&2
        exit 2
        ;;
    esac
done

# cmocka also succeeds when it skips a test, or when a pattern matches none.
# shellcheck disable=SC2016 # for the inner shell
printf %s "$runs" | xargs -L 1 -P "$jobs" sh -c '
    if output=$(timeout 600 env "$@" 2>&1) && ! echo "$output" | grep -q SKIPPED &&
        echo "$output" | grep -q "PASSED  ] [1-9]"; then
        echo "Passed: $*"
    else
        printf "%s\nFAILED: %s\n" "$output" "$*" >&2
        exit 1
    fi' run
