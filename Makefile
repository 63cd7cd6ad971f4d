# docs/sandbox.md describes these targets and their variables.

export CGO_ENABLED := 0

SANDBOX_TOOLS := etcd kube-apiserver kube-controller-manager kubectl helm3 helm4
E2E_TOOLS := busybox postgres
NODE_TOOLS := kubelet kube-proxy kube-scheduler containerd busybox
WINDVANE := $(CURDIR)/bin/windvane

# Scenarios mostly wait, so far more of them run at once than there are cores.
PARALLEL ?= 24
PACKAGES ?= ./...

KILLS ?= 500
SEED ?= 1
LIMIT ?= 30m
HISTORIES ?= 2000

.PHONY: build build-helm tools sandbox-tools generate check-generated check test monitoring e2e realnode sweep chaos differential lint demo sandbox bench image dist FORCE

build:
	go build -ldflags '-s -w' -o $(WINDVANE) ./cmd/windvane

build-helm:
	go build -ldflags '-s -w' -o $(WINDVANE)-helm ./cmd/windvane-helm

tools: sandbox-tools
	@hack/tools.sh controller-gen golangci-lint

sandbox-tools:
	@hack/tools.sh $(SANDBOX_TOOLS)

GENERATED := api charts deploy docs/api.md docs/cli.md

generate:
	@hack/tools.sh controller-gen helm4
	.tools/controller-gen object crd paths=./api/... output:crd:dir=api/v1alpha1
	cp api/v1alpha1/windvane.dev_releases.yaml charts/windvane/files/
	hack/manifest.sh > deploy/windvane.yaml
	go run ./hack/apidocs > docs/api.md
	go run ./hack/clidocs > docs/cli.md

check-generated:
	@before=$$(mktemp -d) && trap 'rm -rf "$$before"' EXIT && tar -cf - $(GENERATED) | tar -xf - -C "$$before" && \
	$(MAKE) --no-print-directory generate && \
	for path in $(GENERATED); do \
		diff -ru "$$before/$$path" $$path || { echo 'Generated files were out of date: commit the new ones.' >&2; exit 1; }; \
	done

# A package needs a control plane if its tests import the harness.
OFFLINE_PACKAGES = $(shell go list -f '{{.ImportPath}} {{.TestImports}} {{.XTestImports}}' ./... | grep -v /test/harness | cut -d' ' -f1)

check: lint
	@hack/tools.sh helm3
	@go test $(TESTFLAGS) $(OFFLINE_PACKAGES)

test: build sandbox-tools
	WINDVANE_BINARY=$(WINDVANE) go test -timeout 15m -parallel $(PARALLEL) $(TESTFLAGS) $(PACKAGES)

# promtool comes from Debian, as the tools of e2e do.
monitoring:
	@hack/tools.sh promtool helm4
	go test -tags e2e $(TESTFLAGS) ./test/monitoring

# With a kubeconfig the tests use that cluster. Otherwise they run inside a node of their own.
e2e: build sandbox-tools $(if $(WINDVANE_E2E_KUBECONFIG),,bin/realnode)
	@hack/tools.sh $(E2E_TOOLS)
	go build -ldflags '-s -w' -o bin/e2e/ ./hack/image ./test/e2e/fixture
	cd test/e2e && WINDVANE_BINARY=$(WINDVANE) go test -tags e2e -v -timeout 20m -parallel $(PARALLEL) \
		$(if $(WINDVANE_E2E_KUBECONFIG),,-exec $(CURDIR)/bin/realnode) $(TESTFLAGS)

realnode: bin/realnode
	@bin/realnode

bin/realnode: sandbox-tools
	@hack/tools.sh $(NODE_TOOLS)
	go build -ldflags '-s -w' -o $@ ./hack/realnode

sweep: build sandbox-tools
	cd test/sweep && WINDVANE_BINARY=$(WINDVANE) go test -timeout 2h -parallel $(PARALLEL) $(TESTFLAGS) -all

chaos: build sandbox-tools
	cd test/chaos && WINDVANE_BINARY=$(WINDVANE) go test -timeout 0 -v $(TESTFLAGS) -kills $(KILLS) -seed $(SEED) -limit $(LIMIT)

differential: build sandbox-tools
	cd test/differential && WINDVANE_BINARY=$(WINDVANE) go test -timeout 0 -v -run TestHistories $(TESTFLAGS) -histories $(HISTORIES) -seed $(SEED)

# golangci-lint caches findings with their paths. From a shared cache, those of another checkout would come back
# and match other rules in .golangci.yml.
lint:
	@hack/tools.sh golangci-lint
	go vet -tags e2e ./...
	GOLANGCI_LINT_CACHE=$(CURDIR)/.tools/lint-cache .tools/golangci-lint run ./...

demo: build sandbox-tools
	@go run ./hack/demo -windvane $(WINDVANE)

# Built first: `go run` would turn the Ctrl-C that ends it into a failure.
sandbox: build sandbox-tools
	@go build -ldflags '-s -w' -o bin/sandbox ./hack/sandbox
	@bin/sandbox -windvane $(WINDVANE) $(SANDBOXFLAGS)

bench: build build-helm sandbox-tools
	@go run ./bench -windvane $(WINDVANE) $(BENCHFLAGS)

# docs/install.md describes image and dist.
VERSION ?= $(shell git describe --tags --always --dirty)
RELEASEFLAGS ?= -trimpath
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
ARCHS ?= $(shell go env GOARCH)

RELEASE_BUILD = GOOS=$(*D) GOARCH=$(*F) go build $(RELEASEFLAGS) -o $@ \
	-ldflags '-s -w -X github.com/windvane-dev/windvane/internal/cli.version=$(VERSION)' ./cmd/$(@F)

bin/%/windvane: FORCE
	$(RELEASE_BUILD)

bin/%/windvane-helm: FORCE
	$(RELEASE_BUILD)

image: $(ARCHS:%=bin/linux/%/windvane)
	@mkdir -p dist
	go run ./hack/image $(if $(IMAGE),-name $(IMAGE):$(VERSION),-name windvane:$(VERSION) -tarball dist/windvane-image.tar) $^

dist: $(PLATFORMS:%=bin/%/windvane) $(PLATFORMS:%=bin/%/windvane-helm)
	go run ./hack/release -version $(VERSION) $(filter %/windvane,$^)
