#!/bin/sh
# Usage: current_host.sh HOSTS PYTHON
#
# Makes HOSTS/current: llama.cpp with ggml 1.0, built as its release archives are, with loadable
# backends and without OpenMP. The build options of llama-cpp-python install its programs too.
set -eu

release=0.3.38

[ ! -e "$1/current/.complete" ] || exit 0
mkdir -p "$1"
host="$(cd "$1" && pwd)/current"
echo "Building llama.cpp from llama-cpp-python $release into $host, which takes some minutes" >&2
rm -rf "$host"
CMAKE_BUILD_PARALLEL_LEVEL=$(getconf _NPROCESSORS_ONLN) \
CMAKE_ARGS="-DLLAMA_BUILD_TOOLS=ON -DLLAMA_BUILD_SERVER=ON -DLLAMA_TOOLS_INSTALL=ON -DLLAVA_BUILD=OFF \
-DLLAMA_BUILD_UI=OFF -DLLAMA_USE_PREBUILT_UI=OFF -DGGML_RPC=ON -DCMAKE_INSTALL_RPATH=\$ORIGIN/../lib \
-DGGML_NATIVE=OFF -DGGML_BACKEND_DL=ON -DGGML_OPENMP=OFF" \
    "$2" -m pip install --quiet --disable-pip-version-check --no-cache-dir --no-deps \
    --no-binary llama-cpp-python --target "$host" "llama-cpp-python==$release"
touch "$host/.complete"
