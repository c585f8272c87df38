#!/bin/sh
# Usage: packages.sh check|install GROUP...
#
# Finds which system packages of these groups are missing: build, blas, opencl, remote, python, test, opencl-test,
# oclgrind, browser, vulkan, cross, emulation, mingw, wine, lint, fuzz, deb, release-test and debootstrap. `install`
# gets them with apt where there is one. Otherwise they are listed, and only those of blas, opencl and
# remote may stay missing.
set -eu

action=$1
shift

has() { command -v "$1" >/dev/null 2>&1; }

has_compiler() {
    printf '#include <omp.h>\n#include <stdio.h>\nint main(void) { return omp_in_parallel(); }\n' |
        ${CC:-cc} -fopenmp -x c - -o /dev/null
}

has_blas() {
    [ -n "${TUNEMUL_BLAS:-}" ] || PATH="$PATH:/sbin:/usr/sbin" ldconfig -p | grep -q libopenblas.so.0
}

# need PACKAGES DESCRIPTION COMMAND...: the command succeeds if they are there, by any means.
need() {
    names=$1 description=$2
    shift 2
    if "$@" >/dev/null 2>&1; then return; fi
    packages="$packages $names"
    descriptions="$descriptions  $description (Debian: $names)\n"
    case $group in blas | opencl | remote) ;; *) required=yes ;; esac
}

need_python() {
    need python3-venv 'Python 3.10 or later with venv' python3 -c 'import ensurepip, venv'
}

need_clang_openmp() {
    need libomp-dev "clang's OpenMP" sh -c 'ls /usr/lib/llvm-*/lib/clang/*/include/omp.h'
}

need_clang() {
    need clang clang has clang
    need_clang_openmp
}

find_missing() {
    packages='' descriptions='' required=''
    for group in "$@"; do
        case $group in
        build)
            need 'gcc libc6-dev' 'a C11 compiler with OpenMP' has_compiler
            need make make has make
            need cmake 'CMake 3.18 or later' has cmake
            need pkg-config pkg-config has pkg-config
            need libhwloc-dev 'hwloc 2.4 or later' pkg-config --exists 'hwloc >= 2.4'
            need libjansson-dev 'Jansson 2.10 or later' pkg-config --exists 'jansson >= 2.10'
            ;;
        blas) need libopenblas0 'OpenBLAS, for the blas backend only' has_blas ;;
        opencl)
            need libclblast-dev "OpenCL's and CLBlast's headers, for the opencl backend only" \
                pkg-config --exists OpenCL clblast
            ;;
        remote)
            need libcurl4-openssl-dev 'libcurl 7.85 or later, for remote models only' \
                pkg-config --exists libcurl
            ;;
        opencl-test)
            need pocl-opencl-icd 'PoCL, which stands in for a GPU' test -f /etc/OpenCL/vendors/pocl.icd
            ;;
        oclgrind) need oclgrind Oclgrind has oclgrind ;;
        test)
            need libcmocka-dev 'cmocka 1.1.5 or later' pkg-config --exists 'cmocka >= 1.1.5'
            need g++ 'a C++ compiler' has c++
            need_python
            ;;
        python) need_python ;;
        browser) need chromium-headless-shell 'Chromium, to test the report' has chromium-headless-shell ;;
        vulkan)
            need mesa-vulkan-drivers "Mesa's lavapipe, which stands in for a GPU" \
                sh -c 'ls /usr/share/vulkan/icd.d/lvp_icd*.json'
            ;;
        cross)
            need 'gcc-aarch64-linux-gnu libc6-dev-arm64-cross' 'a C compiler for AArch64' \
                aarch64-linux-gnu-gcc -fsyntax-only -include gnu/stubs-lp64.h -x c /dev/null
            ;;
        emulation)
            need libsimde-dev 'SIMDe 0.7.4 or later' \
                "${CC:-cc}" -E -include simde/x86/avx512/dpwssd.h -x c /dev/null
            need qemu-user 'QEMU 7.2 or later for single programs' has qemu-aarch64
            ;;
        mingw)
            need g++-mingw-w64-x86-64-posix 'MinGW-w64 with binutils 2.38 or later' \
                has x86_64-w64-mingw32-g++-posix
            need 'bzip2 xz-utils' "the unpackers of Debian's sources" sh -c 'bzip2 -h && xz -V'
            ;;
        wine) need 'wine wine64' Wine has wine ;;
        lint)
            need clang-format clang-format has clang-format
            need clang-tidy clang-tidy has clang-tidy
            need_clang_openmp
            ;;
        fuzz)
            need_clang
            need libclang-rt-dev "clang's libFuzzer and sanitizers" \
                sh -c 'ls "$(clang -print-runtime-dir)"/libclang_rt.fuzzer*.a'
            ;;
        deb)
            need dpkg-dev "dpkg-shlibdeps, which finds a package's dependencies" has dpkg-shlibdeps
            need file file has file
            ;;
        release-test)
            need_clang
            need g++ 'a C++ compiler' has c++
            need git git has git
            need abigail-tools "libabigail's abidiff" has abidiff
            need groff-base groff has groff
            ;;
        debootstrap) need debootstrap debootstrap test -x /usr/sbin/debootstrap ;;
        *)
            echo "packages.sh: unknown group '$group'" >&2
            exit 2
            ;;
        esac
    done
}

install_with_apt() {
    sudo=''
    if [ "$(id -u)" != 0 ]; then
        has sudo || return 1
        sudo=sudo
    fi
    echo "Installing with apt:$packages" >&2
    # One broken source fails the update, though the others may have all that is needed.
    $sudo apt-get update >&2 || true
    # shellcheck disable=SC2086 # a list of words
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $packages >&2
}

find_missing "$@"
if [ -n "$packages" ] && [ "$action" = install ] && has apt-get && install_with_apt; then
    find_missing "$@"
fi
[ -n "$packages" ] || exit 0

printf 'These are missing:\n%b' "$descriptions" >&2
if has apt-get; then echo "As root, run: apt-get install$packages" >&2; fi
[ -z "$required" ]
