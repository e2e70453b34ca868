# shellcheck shell=bash disable=SC2154
# Gets the lab's programs at pinned versions: from PATH, else by micromamba, else from the official
# releases or crates. Each get_* function fills the directory it is given.
kubernetes_version=${VOLGROW_LAB_KUBERNETES:-1.34.3}
kubernetes_version=${kubernetes_version#[vV]}
etcd_version=3.4.16
helm_version=4.2.0
helm3_version=3.19.0
actionlint_version=1.7.12
cargo_deny_version=0.19.0
cargo_fuzz_version=0.13.2

kubernetes_url=${VOLGROW_LAB_KUBERNETES_URL:-https://dl.k8s.io/release}
etcd_url=${VOLGROW_LAB_ETCD_URL:-https://github.com/etcd-io/etcd/releases/download}
helm_url=${VOLGROW_LAB_HELM_URL:-https://get.helm.sh}

# The first x.y.z that PROGRAM reports about itself.
version_of() {
    case $1 in
    kubectl) kubectl version --client ;;
    helm) helm version --short ;;
    *) "$1" --version ;;
    esac 2>/dev/null | grep -oE '[0-9]+\.[0-9]+\.[0-9]+' | head -n 1
}

# from_path DIR VERSION PROGRAM...: fails unless PATH has them all at VERSION.
from_path() {
    local program
    for program in "${@:3}"; do
        [[ $(version_of "$program") == "$2" ]] || return 1
    done
    say "Copying from PATH: ${*:3} $2"
    for program in "${@:3}"; do
        cp "$(command -v "$program")" "$1/" || die "cannot copy $program"
    done
}

# from_conda DIR PACKAGE=VERSION...: fails if there is no micromamba, or no such package.
from_conda() {
    command -v micromamba >/dev/null || return 1
    say "Installing with micromamba, from conda-forge: ${*:2}"
    micromamba create --quiet --yes --no-deps --always-copy --prefix "$1/conda" \
        --override-channels --channel conda-forge "${@:2}" >&2 &&
        mv "$1"/conda/bin/* "$1/" && rm -rf "$1/conda"
}

# download FILE URL CHECKSUM_URL: the checksums are a bare hash, or sha256sum's output.
download() {
    local curl=(curl --fail --silent --show-error --location --retry 3) expected
    command -v curl >/dev/null || need_packages curl ca-certificates
    say "Downloading $2"
    "${curl[@]}" --output "$1" "$2" || die "cannot download $2"
    expected=$("${curl[@]}" "$3" | awk -v name="${2##*/}" 'NF == 1 || $2 == name { print $1 }') ||
        die "cannot download $3"
    [[ $(sha256sum <"$1") == "$expected  -" ]] || die "$2 does not match its checksum in $3"
}

get_kubernetes() {
    local version=$kubernetes_version program url
    local programs=(kube-apiserver kube-controller-manager kube-scheduler kubelet kubectl)
    from_path "$1" "$version" "${programs[@]}" && return
    from_conda "$1" kubernetes-{server,node,client}="$version" && return
    for program in "${programs[@]}"; do
        url=$kubernetes_url/v$version/bin/linux/amd64/$program
        download "$1/$program" "$url" "$url.sha256"
        chmod +x "$1/$program"
    done
}

get_etcd() {
    local name=etcd-v$etcd_version-linux-amd64 url=$etcd_url/v$etcd_version
    from_path "$1" "$etcd_version" etcd && return
    from_conda "$1" "etcd=$etcd_version" && return
    download "$1/archive" "$url/$name.tar.gz" "$url/SHA256SUMS"
    tar -xzf "$1/archive" -C "$1" --strip-components=1 "$name/etcd"
    rm "$1/archive"
}

get_helm() {
    local url=$helm_url/helm-v$helm_version-linux-amd64.tar.gz
    from_path "$1" "$helm_version" helm && return
    from_conda "$1" "kubernetes-helm=$helm_version" && return
    download "$1/archive" "$url" "$url.sha256sum"
    tar -xzf "$1/archive" -C "$1" --strip-components=1 linux-amd64/helm
    rm "$1/archive"
}

get_helm3() { helm_version=$helm3_version get_helm "$1"; }

get_actionlint() {
    local url=https://github.com/rhysd/actionlint/releases/download/v$actionlint_version/actionlint_$actionlint_version
    from_path "$1" "$actionlint_version" actionlint && return
    from_conda "$1" "actionlint=$actionlint_version" && return
    download "$1/archive" "${url}_linux_amd64.tar.gz" "${url}_checksums.txt"
    tar -xzf "$1/archive" -C "$1" actionlint
    rm "$1/archive"
}

# from_crate DIR NAME VERSION: unoptimised, since these tools take far longer to build than to run.
from_crate() {
    say "Building with cargo install (a few minutes): $2 $3"
    CARGO_PROFILE_DEV_DEBUG=false cargo install --quiet --locked --debug --root "$1/crate" "$2@$3" >&2
    mv "$1/crate/bin/$2" "$1/"
    rm -r "$1/crate"
}

get_cargo-deny() {
    from_path "$1" "$cargo_deny_version" cargo-deny && return
    from_conda "$1" "cargo-deny=$cargo_deny_version" && return
    from_crate "$1" cargo-deny "$cargo_deny_version"
}

get_cargo-fuzz() {
    from_path "$1" "$cargo_fuzz_version" cargo-fuzz && return
    from_crate "$1" cargo-fuzz "$cargo_fuzz_version"
}

# The distribution's build, unpacked rather than installed, which would start a service.
get_prometheus() (
    cd "$1" || exit
    say "Unpacking with apt-get download: prometheus"
    as_root apt-get update -qq >&2 || true
    apt-get download -qq prometheus >&2
    # Newer releases have promtool in a package of its own.
    [[ $(dpkg-deb --contents prometheus_*.deb) == *bin/promtool* ]] || apt-get download -qq promtool >&2
    for package in *.deb; do dpkg-deb --extract "$package" tree; done
    mv tree/usr/bin/{prometheus,promtool} .
    rm -r tree ./*.deb
)
