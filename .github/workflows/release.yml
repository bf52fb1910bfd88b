# A tag vX.Y.Z makes a draft release of checksummed binaries. Run by hand, this only builds them.
name: release

on:
  push:
    tags: ["v[0-9]*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          # musl links statically, so these do not depend on the age of a machine's glibc.
          - {target: x86_64-unknown-linux-musl, runner: ubuntu-24.04}
          - {target: aarch64-unknown-linux-musl, runner: ubuntu-24.04-arm}
          - {target: aarch64-apple-darwin, runner: macos-15}
          - {target: x86_64-apple-darwin, runner: macos-15-intel}
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      BINARY: target/${{ matrix.target }}/release/etcdctl-provision
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install the C compiler for musl
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update -qq
          sudo apt-get install -qq musl-tools
          echo "CC_${TARGET//-/_}=musl-gcc" >>"$GITHUB_ENV"
      - name: Build
        run: |
          rustup toolchain install stable --profile minimal --target "$TARGET"
          cargo +stable build --locked --release --package etcdctl-provision --target "$TARGET"
      - name: Check that the binary is static
        if: runner.os == 'Linux'
        run: file "$BINARY" | grep -E 'statically linked|static-pie linked'
      - name: Check that the tag is the binary's version
        if: github.ref_type == 'tag'
        run: test "$("$BINARY" --version)" = "etcdctl-provision ${GITHUB_REF_NAME#v}"
      - name: Run it away from the checkout
        run: |
          cp "$BINARY" "$RUNNER_TEMP"
          cd "$RUNNER_TEMP"
          ./etcdctl-provision init
          ./etcdctl-provision validate
          ./etcdctl-provision certs init
      - name: Pack it with its manual and completions
        run: |
          version=$("$BINARY" --version)
          name=etcdctl-provision-v${version##* }-$TARGET
          mkdir -p "$name/completions"
          cp -R "$BINARY" LICENSE docs "$name"
          "$BINARY" man "$name/man1"
          "$BINARY" completions bash >"$name/completions/etcdctl-provision.bash"
          "$BINARY" completions fish >"$name/completions/etcdctl-provision.fish"
          "$BINARY" completions zsh >"$name/completions/_etcdctl-provision"
          tar -czf "$name.tar.gz" "$name"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: etcdctl-provision-*.tar.gz
          if-no-files-found: error

  publish:
    if: github.event_name == 'push'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - name: Make a draft release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum -- *.tar.gz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes ./*.tar.gz SHA256SUMS
