# shellcheck shell=bash disable=SC2154
# The files of a release. Each function writes into $work/files, and reads scripts/release's variables.
summary='grows ext4, XFS, Btrfs and raw block volumes online'

# make_manuals PROGRAM: leaves a tree for /usr/share in $work/share.
make_manuals() {
    mkdir -p "$work"/share/{man/man1,bash-completion/completions,zsh/vendor-completions,fish/vendor_completions.d}
    "$1" man-pages "$work/share/man/man1"
    gzip -9n "$work"/share/man/man1/*
    "$1" completions bash >"$work/share/bash-completion/completions/volgrow"
    "$1" completions zsh >"$work/share/zsh/vendor-completions/_volgrow"
    "$1" completions fish >"$work/share/fish/vendor_completions.d/volgrow.fish"
    # Under /usr/local, zsh looks in another directory.
    pack -C "$work" --transform s/vendor-completions/site-functions/ share | gzip -9n >"$work/files/volgrow-$version-manuals.tar.gz"
}

# make_archives PROGRAMS_DIR: also leaves the image's tree in $work/image-ARCH.
make_archives() {
    local plugin=$work/plugin-$arch image=$work/image-$arch
    mkdir "$plugin" "$image"
    install "$1/volgrow" "$work/files/volgrow-$version-linux-$arch"
    install "$1/volgrow" "$image/"
    install "$1/kubectl-volgrow" "$plugin/"
    ln -s kubectl-volgrow "$plugin/kubectl_complete-volgrow"
    cp LICENSE NOTICE "$plugin/"
    cp LICENSE NOTICE "$image/"
    (cd "$plugin" && pack LICENSE NOTICE kubectl-volgrow kubectl_complete-volgrow) |
        gzip -9n >"$work/files/kubectl-volgrow-$version-linux-$arch.tar.gz"
}

# make_deb PROGRAMS_DIR
make_deb() {
    local root=$work/deb-$arch
    mkdir -p "$root"/{DEBIAN,usr/bin}
    install "$1/volgrow" "$1/kubectl-volgrow" "$root/usr/bin/"
    ln -s kubectl-volgrow "$root/usr/bin/kubectl_complete-volgrow"
    cp -r "$work/share" "$root/usr/"
    cat NOTICE LICENSE | install -D -m 644 /dev/stdin "$root/usr/share/doc/volgrow/copyright"
    cat >"$root/DEBIAN/control" <<CONTROL
Package: volgrow
Version: $version
Architecture: $arch
Maintainer: The volgrow project
Installed-Size: $(($(cat "$1/volgrow" "$1/kubectl-volgrow" | wc -c) / 1024))
Section: admin
Priority: optional
Suggests: lvm2
Description: $summary
 volgrow finds where a volume's space stops, from the disk through partitions,
 LVM and LUKS to the filesystem, and grows each layer. The package also has the
 plugin for kubectl. It starts no service.
CONTROL
    SOURCE_DATE_EPOCH=1 dpkg-deb --build --root-owner-group -Zgzip "$root" "$work/files/volgrow_${version}_$arch.deb" >/dev/null
}

# The crates and the C libraries that are linked into the programs, as CycloneDX.
make_sbom() {
    local libraries=(libc6-dev libblkid-dev) versions
    if [[ $cpu == "$(uname -m)" ]]; then
        versions=$(dpkg-query -W -f '${source:Package} ${source:Version}\n' "${libraries[@]/%/:$arch}")
    else
        source scripts/lib/cross.sh
        versions=$(cross_library_versions "$arch")
    fi
    cargo tree --locked --package volgrow --target "$cpu-unknown-linux-gnu" --edges normal,no-proc-macro \
        --prefix none --no-dedupe --format '{p}|{l}' | grep -v '^volgrow ' | sort -u |
        jq --raw-input --null-input --arg version "$version" --arg libraries "$versions" \
            --arg rust "$(rustc --version | cut -d' ' -f2)" '
            def library($name; $version): {type: "library", name: $name, version: $version};
            {
                bomFormat: "CycloneDX", specVersion: "1.5", version: 1,
                metadata: {component: {type: "application", name: "volgrow", version: $version, licenses: [{expression: "Apache-2.0"}]}},
                components: [
                    (inputs | capture("^(?<name>[^ ]+) v(?<version>[^ |]+).*[|](?<licence>.*)")
                        | library(.name; .version) + {purl: "pkg:cargo/\(.name)@\(.version | @uri)", licenses: [{expression: (.licence | gsub(" ?/ ?"; " OR "))}]}),
                    library("rust-std"; $rust) + {licenses: [{expression: "MIT OR Apache-2.0"}]},
                    ($libraries | split("\n")[] | split(" ") | library(.[0]; .[1])
                        + {purl: "pkg:deb/debian/\(.[0])@\(.[1] | @uri)?arch=source", licenses: [{expression: "LGPL-2.1-or-later"}]})
                ]
            }' >"$work/files/volgrow-$version-linux-$arch.cdx.json"
}

make_image() {
    local name roots=()
    for name in "${architectures[@]}"; do roots+=("$name=$work/image-$name"); done
    name=$repository:$version
    say "$name, $(scripts/lib/pack-image "$name" '["/volgrow"]' "$work/files/volgrow-$version-image.tar" "${roots[@]}")"
}

# helm's own package holds the time at which it was made.
make_chart() {
    cp -r deploy/chart "$work/volgrow"
    sed -i "s|^\( *repository:\) localhost/volgrow\$|\1 $repository|" "$work/volgrow/values.yaml"
    (cd "$work" && find volgrow -type f | sort | pack --files-from -) | gzip -9n >"$work/files/volgrow-$version.tgz"
    scripts/manifest --set "image.repository=$repository" >"$work/files/volgrow.yaml"
}

make_krew_manifest() {
    local name archive
    {
        cat <<YAML
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: volgrow
spec:
  version: v$version
  shortDescription: See, explain and drive the expansion of volumes
  description: |
    Shows the size that each persistent volume claim really has and how full it
    is, explains what holds an expansion up, and resizes claims and StatefulSets.
    Sizes come from the volgrow agent, which must run in the cluster.
  platforms:
YAML
        for name in "${architectures[@]}"; do
            archive=kubectl-volgrow-$version-linux-$name.tar.gz
            cat <<YAML
    - selector:
        matchLabels: {os: linux, arch: $name}
      uri: $url/$archive
      sha256: $(sha256sum <"$work/files/$archive" | cut -d' ' -f1)
      bin: kubectl-volgrow
YAML
        done
    } >"$work/files/krew-volgrow.yaml"
}
