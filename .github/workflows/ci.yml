# What `make test` cannot show: that anypool builds and works on real macOS and Windows.
name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  unit-tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15, windows-2025]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - name: Install the adapters' libraries
        if: runner.os == 'Linux'
        run: scripts/install-packages pkg-config libpq-dev libffi-dev
      - name: Install the adapters' libraries
        if: runner.os == 'macOS'
        # Homebrew keeps both out of pkg-config's path, and libpq.pc requires OpenSSL's files.
        run: |
          brew install pkgconf libpq libffi
          opt=$(brew --prefix)/opt
          echo "PKG_CONFIG_PATH=$opt/libpq/lib/pkgconfig:$opt/libffi/lib/pkgconfig:$opt/openssl@3/lib/pkgconfig" >>"$GITHUB_ENV"
      - name: Build with the system's own compiler, and install
        run: |
          python -m pip install 'pip>=25.1'
          python -m pip install --group test .
      - run: python -m pytest -q -rfEs -n auto --dist worksteal tests/python
      - if: runner.os == 'Windows'
        run: python -m pytest -q tests/windows/test_windows_processes.py

  # The C suites need GNU ld's --wrap, so on the other systems the Python tests cover the core.
  c-unit-tests:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - run: cmake -S . -B build -DANYPOOL_CORE_TESTS=ON
      - run: cmake --build build -j "$(nproc)"
      - run: ctest --test-dir build -j "$(nproc)" --output-on-failure --no-tests=error

  wheels:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - run: make wheels
      - uses: actions/upload-artifact@v7
        with:
          name: dist
          path: dist
          if-no-files-found: error

  # The wheels are cross-built, so each is tried on the system that it is for.
  installed-wheels:
    needs: wheels
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v8
        with:
          name: dist
          path: dist
      - name: Install the wheel
        run: |
          python -m pip install 'pip>=25.1'
          python -m pip install --group test cffi
          python -m pip install --no-index --find-links dist --only-binary :all: anypool
      - run: python -m pytest -q tests/python/test_{promises,async_pool,items,process}.py
