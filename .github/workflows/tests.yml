# The matrix of `make test-platforms`, on real machines in place of Wine and QEMU.
name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  versions:
    runs-on: ubuntu-latest
    container: debian:12 # it has Chromium and MLIR's tools as packages
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        command: [.ci/run, make test-on-newest, make test-on-oldest, make test-on-colab]
    steps:
      - run: |
          apt-get update
          apt-get install -y --no-install-recommends bzip2 ca-certificates chromium gcc git libc6-dev make mlir-22-tools
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: ${{ matrix.command }}

  systems:
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        system: [windows-latest, macos-latest, ubuntu-24.04-arm]
        python: ["3.11", "3.14"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install --editable ".[test-runtime]"
      - run: python -m pytest -q tests/runtime tests/library tests/magics tests/language
