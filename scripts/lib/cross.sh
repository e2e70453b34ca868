# shellcheck shell=bash
# Builds for the architecture that this machine is not.
source scripts/lib/cache.sh
source scripts/lib/debian.sh

get_sysroot() (
    say "Unpacking Debian's libblkid for $1"
    use_debian "$2/apt" bookworm "$1"
    unpack "$2" libblkid-dev uuid-dev libc6-dev linux-libc-dev
    apt-cache show --no-all-versions libblkid-dev | awk '$1 == "Version:" { print "util-linux", $2 }' >"$2/versions"
    rm -r "$2/apt"
)

get_rust_source() {
    say "Rust has no library for the target; installing its source with micromamba, from conda-forge"
    micromamba create --quiet --yes --no-deps --always-copy --prefix "$2/conda" \
        --override-channels --channel conda-forge "rust-src=$1" >&2
}

# cross_library_versions ARCH: the source and version of each C library that is linked in.
cross_library_versions() {
    dpkg-query -W -f 'glibc ${Version}\n' "libc6-dev-$1-cross"
    cat "$cache/libraries-$1/versions"
}

# prepare_cross_build CPU: sets the variables with which cargo builds for it.
prepare_cross_build() {
    local arch cpu version
    read_arch "$1"
    local target=$cpu-unknown-linux-gnu
    need_packages "gcc-${1//_/-}-linux-gnu" "libc6-dev-$arch-cross" debian-archive-keyring
    cached "$cache/libraries-$arch" get_sysroot "$arch"
    export "CARGO_TARGET_${1^^}_UNKNOWN_LINUX_GNU_LINKER=$1-linux-gnu-gcc"
    export "BINDGEN_EXTRA_CLANG_ARGS_${target//-/_}=--sysroot=$cache/libraries-$arch"
    export PKG_CONFIG_SYSROOT_DIR=$cache/libraries-$arch PKG_CONFIG_LIBDIR=$cache/libraries-$arch/usr/lib/$1-linux-gnu/pkgconfig
    export PKG_CONFIG_ALLOW_CROSS=1

    [[ ! -d $(rustc --print target-libdir --target "$target") ]] || return 0
    command -v micromamba >/dev/null || die "Rust has no library for $arch; run: rustup target add $target"
    # Without it, the library is built from its source. Cargo has no stable way to do that.
    read -r _ version _ <<<"$(rustc --version)"
    cached "$cache/rust-src-$version" get_rust_source "$version"
    export RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_BUILD_STD=std,panic_unwind
    export __CARGO_TESTS_ONLY_SRC_ROOT=$cache/rust-src-$version/conda/lib/rustlib/src/rust/library
}
