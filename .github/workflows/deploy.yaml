name: Check the deployment files

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-go@v7
        with:
          go-version: 1.26.x
      - uses: mamba-org/setup-micromamba@v3
      - run: sudo --preserve-env env "PATH=$PATH" .ci/deploy
      # .ci/deploy uses a stand-in for the golang image. This uses the real one.
      - run: docker build -f deploy/Dockerfile -t stripe-provider . && docker run --rm --read-only stripe-provider version
