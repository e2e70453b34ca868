# shellcheck shell=bash
# Unpacks Debian's packages of any release and architecture. It installs nothing, and needs no root.

# use_debian DIR SUITE ARCH: from here on, apt sees only that suite, and keeps its files in DIR.
use_debian() {
    local mirror=${VOLGROW_LAB_DEBIAN_MIRROR:-http://deb.debian.org/debian}
    mkdir -p "$1"/{etc/apt/{apt.conf,preferences}.d,var/lib/apt/lists/partial,var/cache/apt/archives/partial}
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $2 main" >"$1/etc/apt/sources.list"
    export APT_CONFIG=$1/apt.conf
    cat >"$APT_CONFIG" <<CONF
Dir "$1";
Dir::State::status "/dev/null";
APT::Architecture "$3";
APT::Architectures "$3";
APT::Install-Recommends "false";
APT::Sandbox::User "$(id -un)";
Acquire::Languages "none";
Acquire::Retries "3";
CONF
    apt-get update -qq --error-on=any
}

# with_dependencies PACKAGE...: lists all that installing them would bring.
with_dependencies() { apt-get install --simulate "$@" | awk '$1 == "Inst" { print $2 }'; }

# unpack ROOT PACKAGE...: their files, with /usr merged. No maintainer script runs.
unpack() (
    local root name
    mkdir -p "$1"/usr/{bin,sbin,lib,lib64}
    root=$(realpath "$1")
    for name in bin sbin lib lib64; do ln -sfn "usr/$name" "$root/$name"; done
    cd "$(mktemp -d -p "${APT_CONFIG%/*}")" || exit
    apt-get download -qq "${@:2}"
    for name in *.deb; do
        dpkg-deb --fsys-tarfile "$name" | tar -x --keep-directory-symlink --no-same-owner -C "$root" \
            --exclude=./usr/share/{doc,locale,man}
    done
)
