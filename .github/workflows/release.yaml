# Publishes a tag under the names of whichever repository runs this. docs/contributing/releasing.md has the steps.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  SOURCE_URL: ${{ github.server_url }}/${{ github.repository }}

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Check that the tag is Cargo.toml's version
        run: grep -xF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - name: Build
        run: |
          rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install "$rust" --profile minimal
          cargo "+$rust" build --release --locked
      - run: release/archive target/release/snug dist
      - if: runner.os == 'Linux'
        run: SOURCE_DATE_EPOCH=$(git log -1 --format=%ct) release/image target/release/snug dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist
          if-no-files-found: error

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      # GitHub's own registry, which accepts the workflow's token.
      REGISTRY: ghcr.io
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - name: Name the image, the charts and the downloads
        run: |
          {
            echo "IMAGE=$REGISTRY/${GITHUB_REPOSITORY,,}"
            echo "CHARTS=$REGISTRY/${GITHUB_REPOSITORY,,}/charts"
            echo "DOWNLOAD_URL=$SOURCE_URL/releases/download/$GITHUB_REF_NAME"
          } >>"$GITHUB_ENV"
      - run: release/chart dist && release/index dist
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          # Helm reads Docker's logins too.
          docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          release/publish dist
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes dist/*
