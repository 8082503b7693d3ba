# A tag vX.Y.Z publishes the image and the chart to this repository's GitHub packages, and the
# binaries to its releases. Each is signed and has provenance, and the release has an SBOM and a krew manifest.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  version:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@fbc6f3992d24b796d5a048ff273f7fcc4a7b6c09 # v5.1.0
        with:
          persist-credentials: false
      - name: The tag is the version in Cargo.toml
        run: grep -x "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml

  test:
    needs: version
    uses: ./.github/workflows/test.yaml

  linux:
    needs: test
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@fbc6f3992d24b796d5a048ff273f7fcc4a7b6c09 # v5.1.0
        with:
          persist-credentials: false
      # The runner's own glibc is too new: its binaries would not start on Amazon Linux 2023.
      - name: Build on Debian 12
        run: docker run --rm --volume "$PWD:/source" --workdir /source rust:1.95-bookworm make archive image-root
      - name: Push the image
        env:
          ARCH: ${{ matrix.arch }}
          GH_TOKEN: ${{ github.token }}
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-$ARCH"
          docker build --file Containerfile --build-arg ROOT=prebuilt --tag "$image" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
          docker run --rm "$image" --version
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker push "$image"
      - uses: actions/upload-artifact@ea165f8d65b6e75b540449e92b4886f43607fa02 # v4.6.2
        with:
          name: binary-linux-${{ matrix.arch }}
          path: dist/*.tar.gz*

  macos:
    needs: test
    runs-on: macos-15
    steps:
      - uses: actions/checkout@fbc6f3992d24b796d5a048ff273f7fcc4a7b6c09 # v5.1.0
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: make archive
      - uses: actions/upload-artifact@ea165f8d65b6e75b540449e92b4886f43607fa02 # v4.6.2
        with:
          name: binary-darwin-arm64
          path: dist/*.tar.gz*

  publish:
    needs: [linux, macos]
    runs-on: ubuntu-24.04
    permissions:
      attestations: write
      contents: write
      id-token: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@fbc6f3992d24b796d5a048ff273f7fcc4a7b6c09 # v5.1.0
        with:
          persist-credentials: false
      - uses: actions/download-artifact@d3f86a106a0bac45b974a628896c90dbdf5c8093 # v4.3.0
        with:
          pattern: binary-*
          merge-multiple: true
          path: dist
      - uses: sigstore/cosign-installer@7e8b541eb2e61bf99390e1afd4be13a184e9ebc5 # v3.10.1
      - name: List the crates that are built in
        uses: anchore/sbom-action@e22c389904149dbc22b58101806040fa8d37a610 # v0.24.0
        with:
          file: Cargo.lock
          output-file: dist/karpenter-health.spdx.json
          upload-artifact: false
          upload-release-assets: false
      - name: Join the images under one tag, and sign it
        id: image
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
          digest=$(docker buildx imagetools inspect "$image" --format '{{json .Manifest}}' | jq --raw-output .digest)
          cosign sign --yes --recursive "${image%:*}@$digest"
          cosign attest --yes --type spdxjson --predicate dist/karpenter-health.spdx.json "${image%:*}@$digest"
          printf 'name=%s\ndigest=%s\n' "${image%:*}" "$digest" >>"$GITHUB_OUTPUT"
      - uses: actions/attest-build-provenance@977bb373ede98d70efdf65b84cb5f73e068dcc2a # v3.0.0
        with:
          subject-name: ${{ steps.image.outputs.name }}
          subject-digest: ${{ steps.image.outputs.digest }}
          push-to-registry: true
      - name: Push the chart, pointed at this image and these docs
        run: |
          sed -i -e "s|^  repository: \"\"|  repository: ghcr.io/${GITHUB_REPOSITORY,,}|" \
            -e "s|^  docsUrl: \"\"|  docsUrl: $GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/docs|" \
            charts/karpenter-health/values.yaml
          make chart
          .tools/bin/helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          charts="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
          digest=$(.tools/bin/helm push dist/*.tgz "oci://$charts" 2>&1 | sed -n 's/^Digest: //p')
          cosign sign --yes "$charts/karpenter-health@${digest:?helm pushed no chart}"
      - name: Write the krew manifest, and sign the files
        run: |
          packaging/krew-manifest dist "${GITHUB_REF_NAME#v}" "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" >dist/karpenter-health.yaml
          for file in dist/*.tar.gz dist/*.tgz dist/*.spdx.json; do
            cosign sign-blob --yes --bundle "$file.cosign.bundle" "$file"
          done
      - uses: actions/attest-build-provenance@977bb373ede98d70efdf65b84cb5f73e068dcc2a # v3.0.0
        with:
          subject-path: |
            dist/*.tar.gz
            dist/*.tgz
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/* manifests/crd/karpenterhealths.yaml
