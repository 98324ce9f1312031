#!/bin/bash
# Checks tracewright on an NVIDIA GPU: every primitive against the native kernels, the data-parallel example, and the
# race's workloads beside JAX on the same GPU.
set -euo pipefail
cd "$(dirname "$0")/.."

nvidia-smi --list-gpus
environment=target/gpu-python
python3 -m venv $environment
$environment/bin/pip install --quiet 'jax[cuda13]'
TRACEWRIGHT_PLUGIN=$(realpath $environment/lib/python3*/site-packages/jax_plugins/xla_cuda13/xla_cuda_plugin.so)
export TRACEWRIGHT_PLUGIN TRACEWRIGHT_GPU_PREALLOCATE=0

TRACEWRIGHT_PRECISION=highest cargo test --test suite primitives::
cargo run --release --example data_parallel

workloads=(tiny chain norm mlp-small mlp per-example cnn transformer decode rnn)
cargo bench --quiet --bench race -- "${workloads[@]}"
$environment/bin/python race/peer_jax.py "${workloads[@]}"
