name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  # Apart from the release, so that nothing it installs can write to the repository.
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

  archives:
    needs: check
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-go@v7
        with:
          go-version: 1.26.x
          cache: false # What ships is built from source alone.
      - run: make dist TARGETS='linux/amd64 linux/arm64 darwin/amd64 darwin/arm64'
      - name: Check that the tag is the changelog's newest release
        run: test -f "dist/stripe-provider_${GITHUB_REF_NAME#v}_linux_amd64.tar.gz"
      - name: Draft the release, so that a person reads it before anyone can download it
        run: gh release create "$GITHUB_REF_NAME" dist/* --draft --verify-tag --notes 'CHANGELOG.md says what you must know or do.'
        env:
          GH_TOKEN: ${{ secrets.GITHUB_TOKEN }}

  image:
    needs: archives
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v7
      # The Dockerfile cross-compiles, so no emulator is needed.
      - name: Publish the image
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker buildx create --use
          docker buildx build --push --platform linux/amd64,linux/arm64 --file deploy/Dockerfile \
            --build-arg "COMMIT=$GITHUB_SHA" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --tag "ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}" .
        env:
          TOKEN: ${{ secrets.GITHUB_TOKEN }}
