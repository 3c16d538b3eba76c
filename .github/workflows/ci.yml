name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "0 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    name: ${{ matrix.script }}
    runs-on: ubuntu-24.04
    # Debian 12, as root: what the scripts are written for. Two tests mount a disk or raise privileges.
    container:
      image: rust:1.95-bookworm
      options: --privileged
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        script: ${{ fromJSON(github.event_name == 'pull_request' && '[".ci/run"]' || '[".ci/run", "scripts/platforms"]') }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: git config --global --add safe.directory '*'
      - run: rustup component add clippy rustfmt
      - run: bash ${{ matrix.script }}
