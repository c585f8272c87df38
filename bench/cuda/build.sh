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
        src/backends/gpu/gpu.c src/backends/gpu/loader.c src/backends/gpu/names.c \
        src/backends/gpu/pool.c src/backends/gpu/resident.c src/backends/gpu/rows.c \
        src/backends/gpu/slices.c src/backends/cuda/devices.c src/backends/cuda/launch.c \
        src/backends/cuda/library.c src/backends/cuda/methods.c src/backends/cuda/session.c \
        src/backends/cuda/kernels/image.c -ldl -lpthread -lm
)
mv "$scratch/program" "$output"
