#!/bin/bash
# Usage: static-build.sh [amd64 | arm64]
# Builds the binary that ships from the workspace in the current folder, and prints its path.
# It links glibc statically. musl would be smaller, but its allocator is much slower.
set -euo pipefail

fail() {
  echo "error: $1" >&2
  exit 2
}

case ${1:-$(uname -m)} in
  amd64 | x86_64) cpu=x86_64 debian_name=amd64 ;;
  arm64 | aarch64) cpu=aarch64 debian_name=arm64 ;;
  *) fail "there is no build for that architecture. Fix: give amd64 or arm64" ;;
esac
target=$cpu-unknown-linux-gnu

# Panic messages hold source paths, which would differ between builders.
flags=(-Ctarget-feature=+crt-static "--remap-path-prefix=${CARGO_HOME:-$HOME/.cargo}=cargo")

if [ "$cpu" != "$(uname -m)" ]; then
  hash "$cpu-linux-gnu-gcc" 2> /dev/null ||
    fail "$cpu-linux-gnu-gcc is missing. Fix: apt-get install crossbuild-essential-$debian_name"
  [ -d "$(rustc --print target-libdir --target "$target")" ] ||
    fail "Rust has no library for $target. Fix: rustup target add $target"
  flags+=("-Clinker=$cpu-linux-gnu-gcc")
elif [ "$cpu" = x86_64 ]; then
  glibc=$(getconf GNU_LIBC_VERSION) || fail "the static binary needs glibc. Fix: build with the Containerfile"
  # All relocations are read at the start and stay resident, so packing them saves 0.7 MiB.
  # With an older glibc such a binary links, and crashes as it starts.
  if printf '%s\n' "glibc 2.36" "$glibc" | sort --version-sort --check=quiet; then
    flags+=("-Clink-arg=-Wl,-z,pack-relative-relocs")
  fi
fi

target_dir=$(realpath --canonicalize-missing "${CARGO_TARGET_DIR:-target}")
# Naming a target keeps the flags away from procedural macros, which cannot be static.
CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f' && echo "${flags[*]}") \
  "${CARGO:-cargo}" build --release --locked --package mooring --target "$target" --target-dir "$target_dir"
echo "$target_dir/$target/release/mooring"
