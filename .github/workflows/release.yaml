# A tag vX.Y.Z publishes the image and the chart to this repository's GitHub packages, and the
# binaries to its releases.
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
      - uses: actions/checkout@v5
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
      - uses: actions/checkout@v5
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
      - uses: actions/upload-artifact@v4
        with:
          name: binary-linux-${{ matrix.arch }}
          path: dist/*.tar.gz*

  macos:
    needs: test
    runs-on: macos-15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: make archive
      - uses: actions/upload-artifact@v4
        with:
          name: binary-darwin-arm64
          path: dist/*.tar.gz*

  publish:
    needs: [linux, macos]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          pattern: binary-*
          merge-multiple: true
          path: dist
      - name: Join the images under one tag
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
      - name: Push the chart, pointed at this image and these docs
        run: |
          sed -i -e "s|^  repository: \"\"|  repository: ghcr.io/${GITHUB_REPOSITORY,,}|" \
            -e "s|^  docsUrl: \"\"|  docsUrl: $GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/docs|" \
            charts/karpenter-health/values.yaml
          make chart
          .tools/bin/helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          .tools/bin/helm push dist/*.tgz "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/* manifests/crd/karpenterhealths.yaml
