#!/usr/bin/env bash
# Runs the tests of the unsafe code under valgrind: the PJRT handles, host storage, the SIMD kernels, and native plans that
# overwrite their inputs. Valgrind has no AVX-512, so the kernels run at the lower levels. Arguments go to each test binary.
set -euo pipefail
cd "$(dirname "$0")/.."

host=$(rustc --print host-tuple | tr 'a-z-' 'A-Z_')
export "CARGO_TARGET_${host}_RUNNER=valgrind --quiet --error-exitcode=1 --fair-sched=yes --suppressions=$PWD/scripts/valgrind.supp"
cargo test --release --package xla-shim --test plugin -- "$@"
cargo test --release --lib -- "$@"
cargo test --release --test suite -- in_place recurrent "$@"
