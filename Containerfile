# `compiled` builds the binary here. `prebuilt` takes what `make image` laid out in dist/image-root.
ARG ROOT=compiled

FROM docker.io/library/rust:1.95-bookworm AS compiled
WORKDIR /source
COPY . .
RUN cargo build --locked --profile small -p karpenter-health \
 && packaging/image-root target/small/karpenter-health /image-root

FROM scratch AS prebuilt
COPY dist/image-root /image-root

FROM ${ROOT} AS chosen

FROM scratch
COPY --from=chosen /image-root /
LABEL org.opencontainers.image.title="karpenter-health" \
      org.opencontainers.image.description="Names the root cause when Karpenter breaks on EKS" \
      org.opencontainers.image.licenses="Apache-2.0"
ENV PATH=/usr/local/bin
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/karpenter-health"]
CMD ["operator"]
