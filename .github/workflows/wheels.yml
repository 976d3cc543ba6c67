# Builds a wheel for each system and Python, and runs tests/wheel/smoke.py on it.
# The settings are in pyproject.toml. release.yml calls this, and publishes the wheels.
name: Wheels

on:
  workflow_dispatch:
  workflow_call:
  pull_request:
    paths:
      - .github/workflows/wheels.yml
      - CMakeLists.txt
      - native/**
      - pyproject.toml
      - tests/wheel/**

permissions:
  contents: read

concurrency:
  group: wheels-${{ github.ref }}
  cancel-in-progress: true

jobs:
  wheels:
    name: ${{ matrix.system }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: linux-x86_64, runner: ubuntu-24.04 }
          - { system: linux-aarch64, runner: ubuntu-24.04-arm }
          - { system: macos-arm64, runner: macos-15 }
          - { system: macos-x86_64, runner: macos-15-intel }
          - { system: windows-x86_64, runner: windows-2022 }
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install cibuildwheel==4.4.0
      - run: python -m cibuildwheel --output-dir dist
      - uses: actions/upload-artifact@v6
        with:
          name: wheels-${{ matrix.system }}
          path: dist/*.whl
          if-no-files-found: error
