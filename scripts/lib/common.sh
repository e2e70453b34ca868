# shellcheck shell=bash
# Shared by the scripts. Sourcing it moves to the top of the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
PATH=$PATH:/usr/sbin:/sbin
target_dir=${CARGO_TARGET_DIR:-$PWD/target}

say() { printf '==> %s\n' "$*" >&2; }

die() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo --preserve-env=http_proxy,VOLGROW_LAB_DEBIAN_MIRROR "$@"; fi
}

# need_packages PACKAGE...: installs the Debian packages that are missing.
need_packages() {
    command -v dpkg-query >/dev/null || {
        say "Not Debian or Ubuntu: assuming that the equivalents of these are installed: $*"
        return
    }
    local package installed missing=()
    installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' "$@" 2>/dev/null || true)
    for package; do
        grep -qxF "installed $package" <<<"$installed" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    say "Installing with apt-get: ${missing[*]}"
    # One unreachable third-party source fails the update but not the install.
    as_root apt-get update -qq >&2 || true
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >&2
}

app_version() { sed -n 's/^appVersion: //p' deploy/chart/Chart.yaml; }

# What the volgrow crate needs to compile.
need_build_packages() {
    command -v cargo >/dev/null || die "cargo is not on PATH; install Rust from https://rustup.rs"
    need_packages gcc libc6-dev pkg-config libblkid-dev libclang-dev
}

# static_dir ARCH: where build_static leaves its programs.
static_dir() { echo "$target_dir/$1-unknown-linux-gnu/release"; }

# cargo_static ARCH COMMAND ARGUMENT...: runs cargo for fully static programs.
cargo_static() {
    PKG_CONFIG_ALL_STATIC=1 RUSTFLAGS="-C target-feature=+crt-static" \
        cargo "$2" --target "$1-unknown-linux-gnu" "${@:3}"
}

# build_static ARCH CARGO_ARGUMENT...
build_static() { cargo_static "$1" build --release "${@:2}"; }

# Builds the programs that run in the guest: volgrow and the lab's own.
build_lab() { build_static x86_64 --workspace --bins --examples; }
