version: "2"

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - depguard
    - errorlint
    - forbidigo
    - gocritic
    - gosec
    - nilerr
    - noctx
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    errcheck:
      exclude-functions: # A terminal that cannot be written to has nobody to tell.
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    forbidigo:
      forbid:
        - pattern: ^os\.(Getenv|LookupEnv)$
          msg: settings are read in cmd and passed down
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      rules: # Imports point one way; docs/architecture.md draws them.
        contract:
          files: ["**/contract/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd]
        mapping:
          files: ["**/mapping/*.go", "!$test"]
          list-mode: lax
          allow: [stripe-provider/contract]
          deny:
            - { pkg: stripe-provider/, desc: mapping imports only contract }
            - { pkg: github.com/redis/, desc: mapping is pure }
        idem:
          files: ["**/idem/*.go", "!$test"]
          list-mode: lax
          allow: [stripe-provider/contract]
          deny:
            - { pkg: stripe-provider/, desc: idem imports only contract }
            - { pkg: github.com/stripe/, desc: the ledger knows nothing of Stripe }
        cache:
          files: ["**/cache/*.go", "!$test"]
          deny:
            - { pkg: stripe-provider/, desc: cache imports nothing from the project }
        stripeadapter:
          files: ["**/stripeadapter/*.go", "!$test"]
          list-mode: lax
          allow: [stripe-provider/contract, stripe-provider/mapping, stripe-provider/idem, stripe-provider/cache]
          deny:
            - { pkg: stripe-provider/, desc: "stripeadapter imports only contract, mapping, idem and cache" }
        production:
          files: ["$all", "!$test", "!**/cmd/stripe-provider-demo/*.go", "!**/internal/*test/*.go"]
          deny:
            - { pkg: stripe-provider/internal/stripesim, desc: the production binary links no simulator }
            - { pkg: github.com/alicebob/miniredis, desc: the production binary links no embedded Redis }
  exclusions:
    rules:
      - path: (_test\.go|^cmd/|^internal/\w+test/)
        linters: [forbidigo]
      - path: _test\.go # Tests hold made-up secrets and seeded randomness, and talk to loopback.
        linters: [gosec, noctx]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [stripe-provider]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
