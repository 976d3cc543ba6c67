# Builds the wheels of a release once it is published, and attaches them to it.
name: Release

on:
  release:
    types: [published]

permissions:
  contents: read

jobs:
  wheels:
    uses: ./.github/workflows/wheels.yml

  attach:
    needs: wheels
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          pattern: wheels-*
          path: dist
          merge-multiple: true
      - run: gh release upload "$TAG" dist/*.whl --clobber
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
          TAG: ${{ github.event.release.tag_name }}
