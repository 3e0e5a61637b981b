version: "2"

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - depguard
    - errorlint
    - exhaustive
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
    exhaustive: # A new kind of operation must be handled wherever the kinds are told apart.
      ignore-enum-types: ^(net/|reflect\.|time\.|github\.com/|stripe-provider/(internal/|idem\.|mapping\.|contract\.(Code|St|Ph|Ch|Re)))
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
        plumbing:
          files: ["**/internal/stripeapi/ratelimit/*.go", "**/internal/parallel/*.go", "**/internal/printable/*.go", "!$test"]
          deny:
            - { pkg: stripe-provider/, desc: it imports nothing from the project }
        stripeapi:
          files: ["**/internal/stripeapi/**", "**/internal/attemptfeed/*.go", "!$test"]
          list-mode: lax
          allow: [stripe-provider/contract, stripe-provider/mapping, stripe-provider/internal/stripeapi, stripe-provider/internal/parallel]
          deny:
            - { pkg: stripe-provider/, desc: it only talks to Stripe and knows nothing of the routes or the ledger }
        watcher:
          files: ["**/internal/watcher/*.go", "!$test"]
          list-mode: lax
          allow: [stripe-provider/contract, stripe-provider/mapping, stripe-provider/cache, stripe-provider/idem, stripe-provider/internal/stripeapi, stripe-provider/internal/parallel]
          deny:
            - { pkg: stripe-provider/, desc: the watcher knows nothing of HTTP or the adapter }
        stripeadapter:
          files: ["**/stripeadapter/*.go", "!$test"]
          list-mode: lax
          allow:
            - stripe-provider/contract
            - stripe-provider/mapping
            - stripe-provider/idem
            - stripe-provider/cache
            - stripe-provider/internal/attemptfeed
            - stripe-provider/internal/parallel
            - stripe-provider/internal/stripeapi
            - stripe-provider/internal/watcher
          deny:
            - { pkg: stripe-provider/, desc: "stripeadapter knows nothing of the server, the commands or the console" }
        explain:
          files: ["**/internal/explain/*.go", "!$test"]
          list-mode: lax
          allow: [stripe-provider/contract, stripe-provider/mapping, stripe-provider/idem]
          deny:
            - { pkg: stripe-provider/, desc: explain reads nothing }
            - { pkg: github.com/redis/, desc: explain reads nothing }
        events:
          files: ["**/internal/alert/*.go", "**/internal/inbox/*.go", "!$test"]
          deny:
            - { pkg: stripe-provider/internal/ops, desc: staff's tools use alerts and events }
            - { pkg: stripe-provider/internal/setup, desc: the setup commands come later }
            - { pkg: stripe-provider/internal/server, desc: the server joins the parts }
        ops:
          files: ["**/internal/ops/**", "!$test"]
          deny:
            - { pkg: stripe-provider/internal/setup, desc: the setup commands come later }
            - { pkg: stripe-provider/internal/server, desc: the server joins the parts }
        setup:
          files: ["**/internal/setup/**", "!$test"]
          deny:
            - { pkg: stripe-provider/internal/server, desc: the server joins the parts }
        production:
          files: ["$all", "!$test", "!**/cmd/stripe-provider-demo/*.go", "!**/internal/testkit/**", "!**/internal/verify/**"]
          deny:
            - { pkg: stripe-provider/internal/stripesim, desc: the production binary links no simulator }
            - { pkg: stripe-provider/internal/testkit, desc: the production binary links no test support }
            - { pkg: stripe-provider/internal/verify, desc: the production binary links no test support }
            - { pkg: github.com/alicebob/miniredis, desc: the production binary links no embedded Redis }
  exclusions:
    rules:
      - path: (_test\.go|^cmd/|^internal/testkit/|^internal/verify/mutate/)
        linters: [forbidigo]
      - path: _test\.go # Tests hold made-up secrets and seeded randomness, and talk to loopback.
        linters: [gosec, noctx]
      - path: ^(internal/verify/mutate|deploy/dist)/ # They read the sources, and build them.
        linters: [gosec]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [stripe-provider]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
