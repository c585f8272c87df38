#!/bin/sh
# Usage: host.sh [TEST_BACKEND_OPS_FLAG...]
#
# Does under Wine what a user of Windows would: unpacks the zip, installs it in a ggml with loadable
# backends, which MinGW builds, and runs ggml's own tests through it.
set -eu
cd "$(dirname "$0")/../.."

scripts/packages.sh install mingw wine python
scripts/venv.sh build/venv tests/requirements.txt
scripts/ggml_source.sh build/hosts build/venv/bin/python
source=$PWD/build/hosts/source
build=$PWD/build-windows-host
[ -n "$(find dist -name '*.zip' 2>/dev/null)" ] || scripts/release.sh zip

cmake -S tests/windows/host -B "$build" -DCMAKE_TOOLCHAIN_FILE="$PWD/cmake/windows.cmake" \
    -DLLAMA_SOURCE="$source" >/dev/null
cmake --build "$build" --parallel "$(getconf _NPROCESSORS_ONLN)" >/dev/null

export WINEPREFIX="$build/wine" WINEDEBUG=-all
user="$build/Jürgen's files"
rm -rf "$user"
mkdir "$user"
cp -r "$build/bin" "$user/llama"
zip=$(find "$PWD/dist" -name '*.zip' | sort -V | tail -n 1)
cd "$user"
cmake -E tar -xf "$zip"

wine tunemul-*/tunemul.exe install llama
TUNEMUL_LOG=info wine llama/test-backend-ops.exe -b CPU "$@" >log 2>&1 || { tail log && exit 1; }
# It also succeeds after no case at all.
grep 'loaded CPU backend from .*ggml-cpu-tunemul.dll' log
grep -E ' ([1-9][0-9]*)/\1 tests passed' log
grep 'tunemul: ran ' log | awk '{ ours += $3; all += $5 } END { print ours, "of", all, "matmuls were ours"; exit !ours }'
wine tunemul-*/tunemul.exe uninstall llama
diff -r "$build/bin" llama
echo "Passed."
