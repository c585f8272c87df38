#!/bin/sh
# Usage: cross.sh FOLDER [CMAKE_FLAG...]
#
# Installs what a cross build for AArch64 needs, and configures one in FOLDER.
set -eu

root=$(cd "$(dirname "$0")/.." && pwd)
folder=$1
shift

"$root/scripts/packages.sh" install build cross
"$root/scripts/arm64_libraries.sh" "$folder/arm64"
cmake -S "$root" -B "$folder" -DCMAKE_TOOLCHAIN_FILE="$root/cmake/aarch64.cmake" --no-warn-unused-cli \
    -DTUNEMUL_TESTS=ON -DTUNEMUL_WERROR=ON -DTUNEMUL_OPENCL=OFF -DTUNEMUL_CUDA=OFF "$@" >/dev/null
