# Publishes a tag such as v0.2.0: the files as a GitHub release, the image and the chart in the
# repository's registry. It has been linted, and never run.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read

jobs:
  release:
    runs-on: ubuntu-24.04
    container: rust:1.95-bookworm
    permissions:
      contents: write
      packages: write
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check the tag
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -qxF "version = \"$version\"" Cargo.toml
          grep -qxF "version: $version" deploy/chart/Chart.yaml
          grep -qxF "appVersion: $version" deploy/chart/Chart.yaml
      - name: Make the files
        run: |
          rustup target add aarch64-unknown-linux-gnu
          scripts/release --output files \
            --repository "ghcr.io/${GITHUB_REPOSITORY,,}" \
            --url "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
      - name: Publish them
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          apt-get install -y --no-install-recommends gh skopeo
          version=${GITHUB_REF_NAME#v} helm=$(scripts/setup --where helm)/helm
          skopeo login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$GH_TOKEN"
          "$helm" registry login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$GH_TOKEN"
          skopeo copy --all "oci-archive:files/volgrow-$version-image.tar" "docker://ghcr.io/${GITHUB_REPOSITORY,,}:$version"
          "$helm" push "files/volgrow-$version.tgz" "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes files/*
