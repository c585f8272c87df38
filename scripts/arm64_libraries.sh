#!/bin/sh
# Usage: arm64_libraries.sh FOLDER
#
# Unpacks the arm64 packages that a cross build links into FOLDER. apt keeps its state there too, so
# the system's architectures and packages stay as they are.
set -eu

packages='libhwloc-dev libhwloc15 libudev1 libjansson-dev libjansson4 libcmocka-dev libcmocka0'
packages="$packages libcurl4-openssl-dev" # for its headers
[ "$(cat "$1/.complete" 2>/dev/null)" != "$packages" ] || exit 0

echo "Unpacking arm64 packages into $1: $packages" >&2
rm -rf "$1/apt"
mkdir -p "$1/apt/lists/partial"
cd "$1/apt"
: >status
# These hooks would refresh the system's own caches.
printf '#clear APT::Update::%s;\n' Post-Invoke Post-Invoke-Success >settings

private_apt() {
    apt-get -qq -c settings -o APT::Architecture=arm64 -o APT::Architectures=arm64 \
        -o Dir::State="$PWD" -o Dir::State::status="$PWD/status" -o Dir::Cache="$PWD" \
        -o Acquire::Languages=none -o APT::Sandbox::User="$(id -un)" "$@" >&2
}

# One broken source fails the update, though the others may have all that is needed.
private_apt update || true
# shellcheck disable=SC2086 # a list of words
private_apt download $packages
for package in ./*.deb; do dpkg -x "$package" ..; done
cd ..
rm -rf apt
echo "$packages" >.complete
