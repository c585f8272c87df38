#!/bin/sh
# Usage: windows_libraries.sh FOLDER
#
# Builds static hwloc, Jansson and cmocka for Windows into FOLDER. Debian has none for MinGW, so they
# come from its source packages. apt keeps its state in FOLDER too, and the system's stays as it is.
set -eu

packages='hwloc jansson cmocka'
[ "$(cat "$1/.complete" 2>/dev/null)" != "$packages" ] || exit 0

echo "Building for Windows into $1: $packages" >&2
toolchain=$(cd "$(dirname "$0")/../cmake" && pwd)/windows.cmake
rm -rf "$1"
mkdir -p "$1/source/lists/partial" "$1/source/parts"
prefix=$(cd "$1" && pwd)
cd "$prefix/source"
: >status
# These hooks would refresh the system's own caches.
printf '#clear APT::Update::%s;\n' Post-Invoke Post-Invoke-Success >settings
for list in /etc/apt/sources.list /etc/apt/sources.list.d/*; do
    [ ! -f "$list" ] || sed 's/^deb /deb-src /; s/^Types: deb$/&-src/' "$list" >"parts/${list##*/}"
done

private_apt() {
    apt-get -qq -c settings -o Dir::State="$PWD" -o Dir::State::status="$PWD/status" \
        -o Dir::Cache="$PWD" -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts="$PWD/parts" \
        -o Acquire::Languages=none -o APT::Sandbox::User="$(id -un)" "$@" >&2
}

# One broken source fails the update, though the others may have all that is needed.
private_apt update || true
for package in $packages; do
    private_apt source --download-only "$package"
    mkdir "$package"
    tar -xf "$package"_*.orig.tar.*[z2] -C "$package" --strip-components=1
done

# build SOURCE CMAKE_FLAG...
build() {
    source=$1
    shift
    cmake -S "$source" -B "$source/build" -DCMAKE_TOOLCHAIN_FILE="$toolchain" --no-warn-unused-cli \
        -DCMAKE_INSTALL_PREFIX="$prefix" -DCMAKE_INSTALL_LIBDIR=lib -DCMAKE_BUILD_TYPE=Release \
        -DCMAKE_C_FLAGS_RELEASE='-O1 -DNDEBUG -w' "$@" >log 2>&1 || { cat log >&2 && exit 1; }
    cmake --build "$source/build" --parallel "$(getconf _NPROCESSORS_ONLN)" --target install >/dev/null
}

sed -i s/BaseTsd/basetsd/ hwloc/contrib/windows/hwloc_config.h # file names have case here
build hwloc/contrib/windows-cmake -DHWLOC_ENABLE_TESTING=OFF -DHWLOC_SKIP_TOOLS=ON -DHWLOC_SKIP_LSTOPO=ON
build jansson -DJANSSON_BUILD_DOCS=OFF -DJANSSON_EXAMPLES=OFF -DJANSSON_WITHOUT_TESTS=ON
build cmocka -DWITH_EXAMPLES=OFF -DPICKY_DEVELOPER=OFF -DCMAKE_SHARED_LINKER_FLAGS=-static

# For the sake of two types, hwloc would bring all of Windows' macros into each of our files.
header=../include/hwloc/autogen/config.h
sed -i '/#include </d; s/HANDLE/void */; s/DWORDLONG/unsigned long long/' $header
version=$(sed -n 's/^#define HWLOC_VERSION "\([0-9.]*\).*/\1/p' $header)
printf '%s\n' 'Name: hwloc' 'Description: Topology' "Version: $version" \
    "Cflags: -I$prefix/include" "Libs: -L$prefix/lib -lhwloc" >../lib/pkgconfig/hwloc.pc
# We print with MinGW's printf, and not Microsoft's.
sed -i 's/"I64d"/"lld"/' ../include/jansson*.h

cd "$prefix"
rm -rf source
echo "$packages" >.complete
