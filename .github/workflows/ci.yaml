name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # The tests build the released commit.
      - uses: actions/setup-go@v7
        with:
          go-version: 1.26.x
      - run: .ci/run
