#!/usr/bin/env bash
# Installs what the tests need to compile the kernels for AMD GPUs on a machine that has none:
# hiprtc 6.3, and clang with ROCm 7's run-time header. Also FFmpeg's and NVDEC's headers, to check
# the extension's declarations against. Needs micromamba, mamba or conda.
set -euo pipefail
tools=$(cd "$(dirname "$0")/.." && pwd)/.gpu-tools
conda=$(command -v micromamba mamba conda | head -n 1 || true)
[ -n "$conda" ] || { echo "This needs micromamba, mamba or conda." >&2; exit 1; }

create() { "$conda" create -q -y -p "$tools/$1" --override-channels -c conda-forge "${@:2}"; }
[ -e "$tools/hiprtc/lib/libhiprtc.so" ] || create hiprtc hip-runtime-amd=6.3.3
[ -e "$tools/clang/bin/clang-22" ] || create clang clang-22
for major in 8 9; do
  [ -e "$tools/ffmpeg$major/include" ] || create "ffmpeg$major" --no-deps "ffmpeg=$major"
done
[ -e "$tools/nvdec/include" ] || create nvdec --no-deps ffnvcodec-headers=13.0
[ -e "$tools/rocm7/rocm/amd_comgr/hiprtc_runtime.h" ] ||
  python3 -m pip install -q --no-deps --no-compile --target "$tools/rocm7" 'rocm-llvm-python==7.2.*'
