#!/bin/sh
# Usage: hosts.sh FOLDER
# Installs the hosts that the plug-in's tests run in, if micromamba is at hand.
set -eu

for entry in '8646 llama.cpp=8646=cpu*' '9222 llama.cpp=9222=cpu*' 'ollama ollama=0.24.0=cpu*'; do
    name=${entry% *} package=${entry#* }
    [ ! -e "$1/$name/.complete" ] || continue
    if ! command -v micromamba >/dev/null; then
        echo "Without micromamba, the tests that need a real llama.cpp or Ollama are left out." >&2
        exit 0
    fi
    echo "Installing $package from conda-forge into $1/$name" >&2
    rm -rf "${1:?}/$name"
    mkdir -p "$1"
    if micromamba create --yes --quiet --no-rc --prefix "$(cd "$1" && pwd)/$name" \
        --channel conda-forge "$package"; then
        touch "$1/$name/.complete"
    else
        echo "That failed, so the tests that need $package are left out." >&2
    fi
done
