#!/bin/sh
# Usage: cross.sh [--windows] FOLDER [CMAKE_FLAG...]
#
# Installs what a cross build for AArch64, or for Windows, needs, and configures one in FOLDER.
set -eu

root=$(cd "$(dirname "$0")/.." && pwd)
target=aarch64 group=cross libraries=arm64
if [ "$1" = --windows ]; then
    target=windows group=mingw libraries=windows
    shift
fi
folder=$1
shift

"$root/scripts/packages.sh" install build $group
"$root/scripts/${libraries}_libraries.sh" "$folder/$libraries"
cmake -S "$root" -B "$folder" -DCMAKE_TOOLCHAIN_FILE="$root/cmake/$target.cmake" --no-warn-unused-cli \
    -DTUNEMUL_TESTS=ON -DTUNEMUL_WERROR=ON -DTUNEMUL_OPENCL=OFF -DTUNEMUL_CUDA=OFF \
    -DTUNEMUL_CURL=OFF "$@" >/dev/null
