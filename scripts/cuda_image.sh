#!/bin/sh
# Usage: cuda_image.sh OUTPUT [NVCC_FLAG...]
#
# Compiles the CUDA kernels into one fat binary: machine code for each family of GPUs from Turing on
# that $NVCC knows, which serves the family's later members too, and PTX for families to come.
set -eu

root=$(cd "$(dirname "$0")/.." && pwd)
nvcc=${NVCC:-nvcc}
output=$1
shift

codes=$("$nvcc" --list-gpu-code | grep -Ex 'sm_(75|[0-9]+0)' | grep -Evx 'sm_[1-7]0' | tr '\n' ,)
exec "$nvcc" -std=c++17 -fatbin -gencode "arch=compute_75,code=[${codes}compute_75]" "$@" \
    -I "$root/include" -I "$root/src" -o "$output" "$root/src/devices/cuda/kernels/kernels.cu"
