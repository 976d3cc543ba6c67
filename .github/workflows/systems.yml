# Runs `ouzel doctor` and the quick tests on macOS and Windows.
name: Systems

on:
  workflow_dispatch:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: systems-${{ github.ref }}
  cancel-in-progress: true

jobs:
  tests:
    name: ${{ matrix.system }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: macOS, runner: macos-15, compiler: c++ }
          # No program is called `none`, so these build as a machine without a compiler does.
          - { system: macOS with Zig, runner: macos-15, compiler: none }
          - { system: Windows with Zig, runner: windows-2022, compiler: none }
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - id: install
        run: python -m pip install cmake nanobind ninja scikit-build-core --editable ".[dev]"
        env:
          CXX: ${{ matrix.compiler }}
      - run: ouzel doctor
      - run: python -m pytest -n 2
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
