# shellcheck shell=bash
# Shared by the scripts. Sourcing it moves to the top of the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
PATH=$PATH:/usr/sbin:/sbin
target_dir=${CARGO_TARGET_DIR:-$PWD/target}
lab_profile=${VOLGROW_LAB_PROFILE:-lab}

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
    # One unreachable third-party source fails the update but not the install.
    as_root apt-get update -qq >&2 || true
    local install=(apt-get install --no-install-recommends "${missing[@]}") plan removed answer
    plan=$("${install[@]}" --simulate) || die "apt-get cannot install: ${missing[*]}"
    say "Installing with apt-get: $(awk '$1 == "Inst" { print $2 }' <<<"$plan" | xargs)"
    removed=$(awk '$1 == "Remv" { print $2 }' <<<"$plan" | xargs)
    if [[ $removed ]]; then
        say "That removes: $removed"
        [[ ! -t 0 ]] || { read -rp "Go on? [y/N] " answer && [[ ${answer,,} == y?(es) ]]; } || die "nothing was installed"
    fi
    as_root env DEBIAN_FRONTEND=noninteractive "${install[@]}" -qq >&2
}

app_version() { sed -n 's/^appVersion: //p' deploy/chart/Chart.yaml; }

# What the volgrow crate needs to compile.
need_build_packages() {
    command -v cargo >/dev/null || die "cargo is not on PATH; install Rust from https://rustup.rs"
    need_packages gcc libc6-dev pkg-config libblkid-dev libclang-dev
}

# read_arch NAME: sets $arch and $cpu, Debian's and Rust's names for an architecture.
# shellcheck disable=SC2034
read_arch() {
    case ${1,,} in
    amd64 | x86_64) arch=amd64 cpu=x86_64 ;;
    arm64 | aarch64) arch=arm64 cpu=aarch64 ;;
    *) die "no such architecture: $1; choose amd64 or arm64" ;;
    esac
}

# need_program_for ARCH FILE
need_program_for() {
    local -A elf_machine=([amd64]=62 [arm64]=183)
    [[ $(od -An -tu2 -j18 -N2 "$2") -eq ${elf_machine[$1]} ]] || die "$2 is not a program for $1"
}

# static_dir ARCH [PROFILE]: where the static programs are left.
static_dir() { echo "$target_dir/$1-unknown-linux-gnu/${2:-release}"; }

# cargo_static ARCH COMMAND ARGUMENT...: runs cargo for fully static programs.
cargo_static() (
    if [[ $1 != "$(uname -m)" ]]; then
        source scripts/lib/cross.sh
        prepare_cross_build "$1"
    fi
    # No path of this machine goes into the programs, so that a release can be reproduced.
    local flags=(-C target-feature=+crt-static "--remap-path-prefix=$HOME=/home"
        "--remap-path-prefix=${CARGO_HOME:-$HOME/.cargo}=/cargo" "--remap-path-prefix=$target_dir=/target")
    PKG_CONFIG_ALL_STATIC=1 CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f' && echo "${flags[*]}") \
        cargo "$2" --target "$1-unknown-linux-gnu" "${@:3}"
)

# build_static ARCH CARGO_ARGUMENT...
build_static() { cargo_static "$1" build --release "${@:2}"; }

# Builds the programs that run in the guest: volgrow and the lab's own.
build_lab() {
    source scripts/lib/kernels.sh
    cargo_static "$guest_cpu" build --profile "$lab_profile" --workspace --bins --examples
}

# some_tests COMMAND...: runs a `cargo test`, which by itself passes when it finds no test.
some_tests() (
    log=$(mktemp)
    trap 'rm -f "$log"' EXIT
    "$@" | tee "$log" || exit
    grep -aqE '^test result: .* [1-9][0-9]* passed;' "$log" || die "no test was run by: $*"
)
