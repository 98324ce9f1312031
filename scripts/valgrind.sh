#!/usr/bin/env bash
# Runs the tests of the unsafe code under valgrind: the PJRT handles, host storage, the SIMD kernels, and native plans on
# donated memory, whose tests assert that an argument was overwritten. Valgrind has no AVX-512, so the kernels run at the
# lower levels. Arguments go to each test binary.
set -euo pipefail
cd "$(dirname "$0")/.."

host=$(rustc --print host-tuple | tr 'a-z-' 'A-Z_')
export "CARGO_TARGET_${host}_RUNNER=valgrind --quiet --error-exitcode=1 --fair-sched=yes --suppressions=$PWD/scripts/valgrind.supp"
cargo test --package xla-shim --test plugin -- host_calls running::aligned running::donation running::arrays "$@"
cargo test --release --lib -- kernels:: api::jit::tests:: "$@"
cargo test --test suite -- in_place:: "$@"
