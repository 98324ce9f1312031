#!/usr/bin/env bash
# Uses the committed tree as an outsider would, before a release: as a git dependency, from `cargo package`'s output,
# as a binary shipped with the plugin, and with no features and no plugin.
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export CARGO_TARGET_DIR="$repository/target/outside" CARGO_PROFILE_DEV_DEBUG=false
app="$CARGO_TARGET_DIR/debug/app"

# Builds the program on standard input, with these lines as its dependencies.
build() {
    mkdir -p "$work/app/src"
    cat >"$work/app/src/main.rs"
    printf '[package]\nname = "app"\nedition = "2024"\n[dependencies]\n%s\n' "$1" >"$work/app/Cargo.toml"
    cargo build --quiet --manifest-path "$work/app/Cargo.toml"
}

first_example() {
    awk '/^```$/ && inside { exit } inside; /^```rust/ { inside = 1 }' "$repository/README.md"
}

echo "== from git, with an empty cache folder"
first_example | build "tracewright = { git = \"file://$repository\", rev = \"$(git -C "$repository" rev-parse HEAD)\" }"
XDG_CACHE_HOME="$work/first" "$app" | grep '12\.0'

echo "== with pip settings that contradict a target, beside a folder named pip"
mkdir -p "$work/settings/pip"
touch "$work/settings/pip/__init__.py"
echo 'open("hijacked", "w")' >"$work/settings/pip/__main__.py"
for setting in PIP_PREFIX PIP_ROOT; do
    (cd "$work/settings" && env "$setting=$work/elsewhere" XDG_CACHE_HOME="$work/$setting" "$app" | grep '12\.0')
done
test ! -e "$work/settings/hijacked" -a ! -e "$work/elsewhere"

echo "== as on a system without a plugin"
env -u HOME PATH=/nonexistent TRACEWRIGHT_PLUGIN=none "$app" | grep '12\.0'

echo "== from packages, with an empty cache folder"
(cd "$repository" && cargo package --quiet --no-verify -p xla-shim -p tracewright-macros -p tracewright-numerics -p tracewright)
for name in xla-shim tracewright-macros tracewright-numerics tracewright; do
    mkdir "$work/$name"
    tar -xzmf "$CARGO_TARGET_DIR/package/$name"-[0-9]*.crate -C "$work/$name" --strip-components 1
    test -f "$work/$name/LICENSE-MIT" -a -f "$work/$name/LICENSE-APACHE"
done
patches=$'[patch.crates-io]\nxla-shim.path = "../xla-shim"\ntracewright-macros.path = "../tracewright-macros"'
patches+=$'\ntracewright-numerics.path = "../tracewright-numerics"'
first_example | build "tracewright.path = \"../tracewright\""$'\n'"$patches"
XDG_CACHE_HOME="$work/second" "$app" | grep '12\.0'

echo "== beside its plugin, with no pip"
mkdir "$work/shipped"
cp "$app" "$(find "$work/second" -name xla_cpu_pjrt.so)" "$work/shipped"
PATH=/nonexistent XDG_CACHE_HOME="$work/third" TRACEWRIGHT_OFFLINE=1 "$work/shipped/app" | grep '12\.0'

echo "== eagerly, with no features and no plugin"
echo 'use tracewright::prelude::*; fn main() { println!("{:.1}", grad(|x| x.square(), &Tensor::from(1.5))); }' |
    build "tracewright = { path = \"../tracewright\", default-features = false }"$'\n'"$patches"
PATH=/nonexistent XDG_CACHE_HOME="$work/fourth" TRACEWRIGHT_OFFLINE=1 "$app" | grep '3\.0'
