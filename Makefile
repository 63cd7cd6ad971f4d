# docs/sandbox.md describes these targets and their variables.

export CGO_ENABLED := 0

SANDBOX_TOOLS := etcd kube-apiserver kube-controller-manager kubectl helm3 helm4
WINDVANE := $(CURDIR)/bin/windvane

# Scenarios mostly wait, so far more of them run at once than there are cores.
PARALLEL ?= 24
PACKAGES ?= ./...

KILLS ?= 500
SEED ?= 1
LIMIT ?= 30m

.PHONY: build tools sandbox-tools generate check-generated test sweep chaos lint demo sandbox bench

build:
	go build -ldflags '-s -w' -o $(WINDVANE) ./cmd/windvane

tools: sandbox-tools
	@hack/tools.sh controller-gen golangci-lint

sandbox-tools:
	@hack/tools.sh $(SANDBOX_TOOLS)

generate:
	@hack/tools.sh controller-gen
	.tools/controller-gen object crd paths=./api/... output:crd:dir=api/v1alpha1

check-generated:
	@before=$$(mktemp -d) && trap 'rm -rf "$$before"' EXIT && cp -R api "$$before" && \
	$(MAKE) --no-print-directory generate && \
	{ diff -ru "$$before/api" api || { echo 'Generated files were out of date: commit the new ones.' >&2; exit 1; }; }

test: build sandbox-tools
	WINDVANE_BINARY=$(WINDVANE) go test -timeout 15m -parallel $(PARALLEL) $(TESTFLAGS) $(PACKAGES)

sweep: build sandbox-tools
	cd test/sweep && WINDVANE_BINARY=$(WINDVANE) go test -timeout 2h -parallel $(PARALLEL) $(TESTFLAGS) -all

chaos: build sandbox-tools
	cd test/chaos && WINDVANE_BINARY=$(WINDVANE) go test -timeout 0 -v $(TESTFLAGS) -kills $(KILLS) -seed $(SEED) -limit $(LIMIT)

lint:
	@hack/tools.sh golangci-lint
	go vet ./...
	.tools/golangci-lint run ./...

demo: build sandbox-tools
	@go run ./hack/demo -windvane $(WINDVANE)

# Built first: `go run` would turn the Ctrl-C that ends it into a failure.
sandbox: build sandbox-tools
	@go build -ldflags '-s -w' -o bin/sandbox ./hack/sandbox
	@bin/sandbox -windvane $(WINDVANE) $(SANDBOXFLAGS)

bench: build sandbox-tools
	@go run ./bench -windvane $(WINDVANE) $(BENCHFLAGS)
