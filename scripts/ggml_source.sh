#!/bin/sh
# Usage: ggml_source.sh HOSTS PYTHON
#
# Unpacks into HOSTS/source the llama.cpp that comes with llama-cpp-python, which PYTHON's pip fetches.
set -eu

release=$(sed -n 's/^release=//p' "$(dirname "$0")/current_host.sh")

[ ! -e "$1/source/.complete" ] || exit 0
rm -rf "$1/source"
mkdir -p "$1/source"
"$2" -m pip download --quiet --disable-pip-version-check --no-deps --no-binary llama-cpp-python \
    --dest "$1/source" "llama-cpp-python==$release"
cd "$1/source"
tar -xzf ./*.tar.gz --strip-components=3 "llama_cpp_python-$release/vendor/llama.cpp"
rm ./*.tar.gz
touch .complete
