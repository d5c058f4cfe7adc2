# Builds and checks the packages. For a tag, it attaches them to a draft release, which a maintainer then publishes.
name: Release
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  package:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Build the packages
        run: ci/with-rust ci/package dist
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: test -f dist/escape_drill-"${GITHUB_REF_NAME#v}"-*.whl
      - name: Drill with each package
        run: |
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
          sudo ci/check-packages dist
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.runner }}
          path: dist

  draft:
    needs: package
    if: github.ref_type == 'tag'
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          path: built
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          cat built/*/SHA256SUMS >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes "See CHANGELOG.md." \
            SHA256SUMS built/*/escape*
