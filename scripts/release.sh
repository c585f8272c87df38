#!/bin/sh
# Usage: release.sh tarball|tarball-aarch64|deb|zip|wheel [CMAKE_FLAG...]
#
# Installs what is missing, builds one package in a folder of its own, and puts it in dist/.
set -eu
cd "$(dirname "$0")/.."

[ $# -gt 0 ] || { sed -n 's/^# \(Usage\)/\1/p' "$0" >&2 && exit 2; }
kind=$1
shift
folder=build-$kind
glibc=2.35 # Ubuntu 22.04's
portable='-DTUNEMUL_PORTABLE=ON -DTUNEMUL_TESTS=OFF -DTUNEMUL_CUDA=OFF'

build() { cmake --build "$folder" --parallel "$(getconf _NPROCESSORS_ONLN)"; }

refuse() {
    echo "release.sh: $1 needs $2, so it would not run anywhere. Build on Debian 12 or Ubuntu 22.04." >&2
    exit 1
}

check_portable() {
    for file in "$folder"/bin/tunemul "$folder"/lib/*.so; do
        other=$(readelf -d "$file" | sed -n 's/.*NEEDED.*\[\(.*\)\]/\1/p' |
            grep -Ev '^(libc|libm|libgomp|ld-linux.*)\.so') && refuse "$file" "$other"
        newest=$( (echo $glibc && readelf -V "$file" | sed -n 's/.*Name: GLIBC_\([0-9.]*\) .*/\1/p') |
            sort -V | tail -n 1)
        [ "$newest" = $glibc ] || refuse "$file" "glibc $newest"
    done
}

pack() {
    rm -rf "$folder/packed"
    (cd "$folder" && cpack -B packed "$@")
    find "$folder/packed" -maxdepth 1 -type f -exec cp -v {} dist \;
}

mkdir -p dist
# shellcheck disable=SC2086 # lists of words
case $kind in
tarball)
    scripts/packages.sh install build opencl remote
    cmake -S . -B "$folder" $portable "$@"
    build
    check_portable
    pack
    ;;
tarball-aarch64)
    scripts/cross.sh "$folder" $portable -DTUNEMUL_CURL=ON "$@"
    build
    check_portable
    pack
    ;;
zip)
    scripts/cross.sh --windows "$folder" $portable "$@"
    build
    pack
    ;;
deb)
    scripts/packages.sh install build opencl remote deb
    cmake -S . -B "$folder" "$@"
    build
    pack -G DEB
    ;;
wheel)
    scripts/packages.sh install build opencl remote python
    python3 -m venv "$folder/venv"
    "$folder/venv/bin/pip" install --quiet --disable-pip-version-check wheel
    rm -rf "$folder/packed"
    CMAKE_ARGS="$*" SKBUILD_BUILD_DIR=$folder "$folder/venv/bin/pip" wheel --quiet \
        --disable-pip-version-check --no-deps --wheel-dir "$folder/packed" .
    check_portable
    "$folder/venv/bin/wheel" tags --remove --platform-tag "manylinux_$(echo $glibc | tr . _)_$(uname -m)" \
        "$folder"/packed/*.whl >/dev/null
    cp -v "$folder"/packed/*.whl dist
    ;;
*)
    echo "release.sh: unknown package '$kind'" >&2
    exit 2
    ;;
esac
