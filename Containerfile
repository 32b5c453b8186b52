# The image of `cargo xtask dist`, for Podman, Buildah or Docker:
#   podman build --platform linux/arm64 --tag registry.example.com/mooring:0.2.0 .
ARG BUILDER=rust:1.95-bookworm

# It runs on the builder's own architecture and cross-compiles, so it needs no emulator.
FROM --platform=$BUILDPLATFORM $BUILDER AS build
# Some engines set it only with --platform.
ARG TARGETARCH
RUN if [ -n "$TARGETARCH" ] && [ "$TARGETARCH" != "$(dpkg --print-architecture)" ]; then \
      apt-get update && \
      apt-get install --yes --no-install-recommends "crossbuild-essential-$TARGETARCH" && \
      rustup target add aarch64-unknown-linux-gnu x86_64-unknown-linux-gnu; \
    fi
WORKDIR /source
COPY . .
RUN binary=$(deploy/image/static-build.sh "$TARGETARCH") && \
    install -D --mode=755 "$binary" /image/bin/mooring && \
    install -D --mode=644 --target-directory=/image/etc deploy/image/etc/* && \
    install --mode=644 LICENSE /image/LICENSE && \
    for provider in aws openstack vsphere; do ln -s mooring "/image/bin/$provider-cloud-controller-manager"; done

FROM scratch
COPY --from=build /image /
LABEL org.opencontainers.image.title=Mooring
LABEL org.opencontainers.image.version=0.2.0
LABEL org.opencontainers.image.licenses=Apache-2.0
ENV PATH=/bin
USER 65532:65532
ENTRYPOINT ["/bin/mooring"]
