#!/bin/sh
# Usage: hosts.sh FOLDER
# Installs the builds of llama.cpp that the plug-in's tests run in, if micromamba is at hand.
set -eu

for build in 8646 9222; do
    host="$1/$build"
    [ ! -e "$host/.complete" ] || continue
    if ! command -v micromamba >/dev/null; then
        echo "Without micromamba, the tests that need a real llama.cpp are left out." >&2
        exit 0
    fi
    echo "Installing llama.cpp build $build from conda-forge into $host" >&2
    rm -rf "$host"
    mkdir -p "$1"
    if micromamba create --yes --quiet --no-rc --prefix "$(cd "$1" && pwd)/$build" \
        --channel conda-forge "llama.cpp=$build=cpu*"; then
        touch "$host/.complete"
    else
        echo "That failed, so the tests that need llama.cpp build $build are left out." >&2
    fi
done
