GOLANGCI_LINT_VERSION := v2.12.2
# Outside go.mod, so that the linter's dependencies are not the product's.
TOOLS := $(shell go env GOPATH)/stripe-provider-tools/$(GOLANGCI_LINT_VERSION)

.PHONY: help build check format-check vet lint test test-race fuzz simulate bench check-deploy

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/stripe-provider
	CGO_ENABLED=0 go build -trimpath -o bin/ ./cmd/stripe-provider

check: format-check vet lint test-race ## What CI runs

format-check: ## Fail on code that gofmt would change, or an untidy go.mod
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "Not formatted: $$unformatted"; exit 1; }
	go mod tidy -diff

vet: ## Run go vet
	go vet ./...

# A cache shared with another clone replays findings under that clone's paths,
# which the exclusions do not match.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/.tools/lint-cache
lint: $(TOOLS)/golangci-lint ## Run golangci-lint, with the import rules
	$(TOOLS)/golangci-lint run ./...

test: ## Run the tests
	go test ./...

test-race: ## Run the tests under the race detector
	go test -race -count=1 -timeout 30m ./...

fuzz: ## Fuzz the request decoder and the signature check, 30 s each
	go test ./contract -run '^$$' -fuzz '^FuzzParse$$' -fuzztime 30s
	go test ./contract -run '^$$' -fuzz '^FuzzVerify$$' -fuzztime 30s

simulate: ## Run the fault simulation on 100,000 keys
	go test ./stripeadapter -run '^TestSimulation$$' -timeout 0 -v -sim.keys=100000

bench: ## Measure the figures of docs/performance.md; needs redis-server. PEER=URL compares describe with another server
	go test ./cmd/stripe-provider -run '^$$' -bench . -benchtime 1x -timeout 30m -peer '$(PEER)'

check-deploy: ## Validate deploy/ and the release with their own tools
	.ci/deploy

$(TOOLS)/golangci-lint:
	GOBIN=$(TOOLS) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
