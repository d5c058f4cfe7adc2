# An example workflow that drills in two shards and gates the whole.
# Replace ./ci/github with OWNER/REPOSITORY/ci/github@REVISION of your copy of escape-drill.
name: Sandbox drills
on: [push, pull_request]

permissions:
  contents: read

jobs:
  drill:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    steps:
      - uses: actions/checkout@v7
      - uses: ./ci/github
        with:
          target: sandbox.toml
          waivers: waivers.toml
          shard: ${{ matrix.shard }}/2
          artifact: shard-${{ matrix.shard }}

  gate:
    needs: drill
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/download-artifact@v8
        with:
          pattern: shard-*
          path: shards
      - uses: ./ci/github
        with:
          merge: shards/*
          baseline: baseline.json
          waivers: waivers.toml
          require: fs/ credential/
          sign-key: ${{ secrets.DRILL_SIGN_KEY }}
