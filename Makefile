GOLANGCI_LINT_VERSION := v2.12.2
# Outside go.mod, so that the tools' dependencies are not the product's.
TOOLS := $(shell go env GOPATH)/stripe-provider-tools
GOLANGCI_LINT := $(TOOLS)/$(GOLANGCI_LINT_VERSION)/golangci-lint

.PHONY: help build dist check format-check vet lint test test-short test-race test-release baseline fuzz simulate mutate bench check-deploy

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/stripe-provider
	CGO_ENABLED=0 go build -trimpath -o bin/ ./cmd/stripe-provider

dist: ## Build this machine's archive into dist/, as a release does. TARGETS='linux/arm64 darwin/arm64' builds others
	go run ./deploy/dist $(TARGETS)

check: format-check vet lint test-release test-race ## What CI runs

format-check: ## Fail on code that gofmt would change, or an untidy go.mod
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "Not formatted: $$unformatted"; exit 1; }
	go mod tidy -diff

vet: ## Run go vet
	go vet ./...

# A cache shared with another clone replays findings under that clone's paths,
# which the exclusions do not match.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/.tools/lint-cache
lint: $(GOLANGCI_LINT) ## Run golangci-lint, with the import rules
	$(GOLANGCI_LINT) run ./...

test: ## Run the tests
	go test ./...

test-short: ## Run the quick tests, in under a minute: no processes, browser, failover or long runs
	go test -short ./...

test-race: ## Run the tests under the race detector, apart from test-release's
	go test -race -count=1 -timeout 30m $$(go list ./... | grep -v /internal/verify/release)

# Verbose, so that a skip for lack of git history shows.
test-release: ## Check the golden lists, the released Example and stored data, and run the release beside this tree
	go test -race -count=1 -timeout 30m -v ./internal/verify/release

baseline: ## Once internal/verify/release lists a new release: rewrite the golden lists and the Example from it
	go test ./internal/verify/release -run DescribeTheRelease -update

fuzz: ## Fuzz the request decoder and the signature check, 30 s each
	go test ./contract -run '^$$' -fuzz '^FuzzParse$$' -fuzztime 30s
	go test ./contract -run '^$$' -fuzz '^FuzzVerify$$' -fuzztime 30s

simulate: ## Run the fault simulation on 100,000 keys
	go test ./internal/verify/faultsim -run '^TestSimulation$$' -timeout 0 -v -sim.keys=100000

mutate: ## Plant small faults in the money path, and list those that no test notices. ARGS=-h lists the flags
	go run ./internal/verify/mutate $(ARGS)

bench: ## Measure the figures of docs/performance.md; needs redis-server. PEER=URL compares describe with another server
	.ci/bench -peer '$(PEER)'

check-deploy: ## Validate deploy/ and the release with their own tools
	.ci/deploy

$(GOLANGCI_LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
