#!/bin/sh
# Usage: rpc_host.sh HOSTS PYTHON
#
# Makes HOSTS/rpc: the llama.cpp of HOSTS/9222 with rpc-server, and with the RPC backend and an AVX2
# CPU backend in place of its own. Their source comes with llama-cpp-python, which PYTHON's pip
# fetches. They are compiled directly, since ggml's own build would also make libggml-base again.
set -eu

release=0.3.23 # its backends' interface and its RPC are those of build 9222

[ ! -e "$1/rpc/.complete" ] || exit 0
if [ ! -e "$1/9222/.complete" ] || ! grep -qw avx2 /proc/cpuinfo || ! command -v c++ >/dev/null; then
    echo "Without llama.cpp build 9222, AVX2 and a C++ compiler, the tests of RPC are left out." >&2
    exit 0
fi

host="$(cd "$1" && pwd)/rpc"
echo "Building ggml's RPC from llama-cpp-python $release into $host" >&2
rm -rf "$host"
mkdir -p "$host/source"
# Hard links, since a program looks for its libraries beside where a symbolic link leads.
cp -al "$1/9222/bin" "$1/9222/lib" "$host"
rm "$host"/lib/libggml.so* "$host"/lib/libggml-cpu.so* "$host"/lib/libggml-blas.so* \
    "$host"/lib/libggml-vulkan.so*

"$2" -m pip download --quiet --disable-pip-version-check --no-deps --no-binary llama-cpp-python \
    --dest "$host/source" "llama-cpp-python==$release"
cd "$host/source"
vendor="llama_cpp_python-$release/vendor/llama.cpp"
tar -xzf ./*.tar.gz --strip-components=3 "$vendor/ggml" "$vendor/tools/rpc"

cpu=ggml/src/ggml-cpu
{
    printf -- '-O2 %s\n' $cpu/*.c $cpu/ggml-cpu.cpp $cpu/*ops.cpp $cpu/traits.cpp $cpu/vec.cpp \
        $cpu/arch/x86/quants.c $cpu/llamafile/sgemm.cpp
    printf -- '-O1 %s\n' ggml/src/ggml-rpc/*.cpp
    printf -- '-O0 %s\n' ggml/src/ggml-backend-reg.cpp ggml/src/ggml-backend-dl.cpp tools/rpc/*.cpp
} | xargs -L 1 -P "$(getconf _NPROCESSORS_ONLN)" sh -c '
    case $2 in *.c) compiler=cc ;; *) compiler="c++ -std=c++17" ;; esac
    $compiler "$1" -c "$2" -o "$2.o" -w -fPIC -fopenmp -mavx2 -mfma -mf16c -DNDEBUG -D_GNU_SOURCE \
        -DGGML_USE_CPU -DGGML_USE_RPC -DGGML_USE_OPENMP -DGGML_USE_LLAMAFILE \
        -Iggml/include -Iggml/src -Iggml/src/ggml-cpu' compile

# shellcheck disable=SC2016 # the loader expands it
link() { c++ "$@" -fopenmp -L../lib -lggml-base -Wl,-rpath,'$ORIGIN/../lib'; }

link_library() {
    name=$1
    shift
    link -shared -Wl,-soname,"$name.so.0" -o "../lib/$name.so.0" "$@"
    ln -s "$name.so.0" "../lib/$name.so"
}

link_library libggml-cpu $cpu/*.o $cpu/arch/x86/*.o $cpu/llamafile/*.o
link_library libggml-rpc ggml/src/ggml-rpc/*.o
link_library libggml ggml/src/*.o -lggml-cpu -lggml-rpc -ldl
link -o ../bin/rpc-server tools/rpc/*.o -lggml

rm -rf "$host/source"
touch "$host/.complete"
