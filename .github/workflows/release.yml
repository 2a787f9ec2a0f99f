# Builds the wheels, the source distribution and the shell for a tag, and attaches them to a draft release.
name: Release

on:
  push:
    tags: ["v*"]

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
        product: [wheel, shell]
        runner: [ubuntu-22.04, ubuntu-22.04-arm, macos-15, macos-15-intel, windows-2025]
        include:
          - { runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - name: Check that the tag is the version
        run: '[[ $(cargo pkgid -p datafusion-evolve) == *[#@]"${GITHUB_REF_NAME#v}" ]]'
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"

      - if: matrix.product == 'wheel'
        uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          rust-toolchain: "1.95"
          manylinux: 2_28
          args: --release --strip --out dist
      - if: matrix.product == 'wheel'
        run: python -m pip install dist/*.whl && python -m datafusion_evolve -f sql/quickstart.sql

      - if: matrix.product == 'shell'
        env:
          CARGO_PROFILE_RELEASE_STRIP: symbols
          TARGET: ${{ matrix.target }}
        run: |
          cargo install --locked --no-track --path . --root shell
          shell/bin/datafusion-evolve -f sql/quickstart.sql
          cp LICENSE README.md shell/bin
          mkdir dist
          tar -czf "dist/datafusion-evolve-$GITHUB_REF_NAME-$TARGET.tar.gz" -C shell/bin .

      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.product }}-${{ matrix.target }}
          path: dist

  release:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          rust-toolchain: "1.95"
          args: --out dist
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
