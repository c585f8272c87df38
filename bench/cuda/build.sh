#!/bin/sh
# Usage: build.sh [OUTPUT [IMAGE]]
#
# Builds the program that checks and times the CUDA backend, with nothing but nvcc and the C
# compiler that it uses. IMAGE is the output of scripts/cuda_image.sh, if that has been run already.
set -eu

root=$(cd "$(dirname "$0")/../.." && pwd)
nvcc=${NVCC:-nvcc}
output=${1:-cuda_check}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

if [ $# -ge 2 ]; then
    cp "$2" "$scratch/image"
else
    "$root/scripts/cuda_image.sh" "$scratch/image" -lineinfo
fi

# A copy keeps the name of the checkout's folder, whatever it is, out of nvcc's own command lines.
cp -R "$root/include" "$root/src" "$root/bench/cuda" "$scratch"
(
    cd "$scratch"
    "$nvcc" -O1 -cudart none -D_GNU_SOURCE -DTM_CUDA_IMAGE=\\\"image\\\" -Iinclude -Isrc -o program \
        cuda/*.c src/types/*.c src/backends/product.c src/backends/reference.c \
        src/base/log.c src/base/memory.c src/base/statistics.c src/base/status.c \
        src/base/text.c src/base/unicode.c src/base/posix/files.c src/base/posix/libraries.c \
        src/base/posix/process.c src/base/posix/runtime.c src/base/posix/signals.c \
        src/base/posix/threads.c \
        src/devices/gpu/gpu.c src/devices/gpu/loader.c src/devices/gpu/names.c \
        src/devices/gpu/pool.c src/devices/gpu/resident.c src/devices/gpu/rows.c \
        src/devices/gpu/slices.c src/devices/cuda/devices.c src/devices/cuda/launch.c \
        src/devices/cuda/library.c src/devices/cuda/methods.c src/devices/cuda/driver.c \
        src/devices/cuda/kernels/image.c -ldl -lpthread -lm
)
mv "$scratch/program" "$output"
