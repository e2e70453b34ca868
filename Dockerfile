# The image that scripts/image makes, for those who build with Docker.
# It compiles natively for each platform: docker buildx build --platform linux/amd64,linux/arm64 .
FROM rust:1.95-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends libblkid-dev libclang-dev
WORKDIR /src
COPY . .
# The explicit target keeps the static flags away from build scripts and macros.
RUN target="$(rustc --print host-tuple)" && \
    PKG_CONFIG_ALL_STATIC=1 RUSTFLAGS="-C target-feature=+crt-static" \
    cargo build --release --locked --target "$target" --bin volgrow && \
    cp "target/$target/release/volgrow" /volgrow

FROM scratch
COPY --from=build /volgrow /src/LICENSE /src/NOTICE /
ENTRYPOINT ["/volgrow"]
