SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := help
.DELETE_ON_ERROR:

# With one set of flags, the tools, the manager and the release share their compiled dependencies.
# To debug a binary, build it with go build.
export CGO_ENABLED ?= 0
export GOFLAGS := $(sort $(shell go env GOFLAGS) -trimpath -gcflags=all=-dwarf=false)
# With false, the tests and their manager run without the race detector, and nothing is compiled twice.
RACE_DETECTOR ?= true
ifeq ($(RACE_DETECTOR),true)
GO_TEST := CGO_ENABLED=1 go test -race
E2E_BUILD := build-race
E2E_MANAGER := manager-race
else
GO_TEST := go test
E2E_BUILD := build
E2E_MANAGER := manager
endif

include test/tools/tools.mk test/tools/neighbours.mk test/tools/pods.mk

GENERATED := api/v1beta1/zz_generated.deepcopy.go config/crd/bases config/rbac/role.yaml config/webhook/manifests.yaml

# Specs that run side by side, each in a namespace of its own. They mostly wait for clusterctl.
E2E_PROCS ?= 4
# The specs to run by label, such as move or ordinary, and more flags for Ginkgo, such as --focus=VIP or --repeat=9.
LABELS ?= !soak && !neighbour && !extra && !pods
GINKGO_ARGS ?=
# The seed of the property tests and the model, and the number of the model's schedules.
SEED ?= 1
SCHEDULES ?= 10000

.PHONY: help
help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-16s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

.PHONY: demo
demo: lab-tools build plugin ## Move a pool with and without an IPPool, and compare the IPs
	@$(call with-lab,manager) go run ./test/demo

.PHONY: lab
lab: lab-tools build plugin ## Run two management clusters until Ctrl-C
	@go build -o bin/lab ./test/lab/cmd
	@$(call with-lab,manager) exec bin/lab

.PHONY: build
build: ## Build bin/manager
	@echo "==> Building the manager"
	@go build -o bin/manager .

.PHONY: plugin
plugin: ## Build bin/kubectl-ippool
	@echo "==> Building the plugin"
	@go build -o bin/kubectl-ippool ./cmd/kubectl-ippool

.PHONY: build-race
build-race:
	@echo "==> Building the manager with the race detector (minutes, the first time)"
	@CGO_ENABLED=1 go build -race -o bin/manager-race .

include config/release/release.mk

.PHONY: test
test: test-unit test-model test-main ## Run the unit, property and model tests, and one spec of each main job

.PHONY: test-all
test-all: test test-rest test-neighbours test-extras test-older test-pods ## Run all tests

.PHONY: test-main
test-main:
	@$(MAKE) --no-print-directory test-e2e LABELS=main

# The Serial specs restart managers, which is quicker in a new lab than beside all that the others have left.
REST := !main && !soak && !neighbour && !extra && !pods
SERIAL ?= Serial
.PHONY: test-rest
test-rest: test-alerts e2e-tools
	@echo "==> Running the end-to-end specs"
	@$(call run-specs,$(REST) && !Serial,$(E2E_PROCS))
	@$(call run-specs,$(REST) && $(SERIAL),1)

.PHONY: test-neighbours
test-neighbours: neighbour-tools ## Run the specs with Metal3's IPAM and Flux
	@$(with-neighbours) $(MAKE) --no-print-directory test-e2e LABELS=neighbour

.PHONY: test-extras
test-extras: extra-tools ## Run the specs with vSphere's and kubeadm's providers, Helm, Prometheus and the Cluster API operator
	@$(with-extras) $(MAKE) --no-print-directory test-e2e LABELS=extra

.PHONY: test-older
test-older: ## Run the ordinary moves with Cluster API v1.13 and the in-cluster provider v1.0
	@$(MAKE) --no-print-directory test-e2e LABELS=ordinary CLUSTER_API=cluster-api-v1.13 IN_CLUSTER=in-cluster-v1.0

.PHONY: test-pods
test-pods: ## Run the manager as pods on a node in namespaces of its own, through restarts and upgrades
ifneq ($(shell go env GOOS)$(if $(shell command -v apt-get),-apt),linux-apt)
	@echo "Skipped: a node needs Linux, and apt-get for containerd"
else
	@$(MAKE) --no-print-directory e2e-tools pod-tools
	@echo "==> Running the specs with pods"
	@$(with-pods) $(call with-lab,$(E2E_MANAGER)) bin/sandbox bin/e2e.test -test.timeout=0 -ginkgo.label-filter=pods $(GINKGO_ARGS:--%=-ginkgo.%)
endif

.PHONY: test-unit
test-unit: ## Run the unit and property tests
	@echo "==> Running the unit and property tests"
	RAPID_SEED=$(SEED) $(GO_TEST) $$(go list ./... | grep -v -e /test/ -e /model$$)

.PHONY: test-model
test-model: ## Check the promises of a move in SCHEDULES random schedules of a model
	@echo "==> Running $(SCHEDULES) schedules of the model, from seed $(SEED)"
	go test -v -count=1 -timeout=0 ./internal/pool/plan/model -rapid.seed=$(SEED) -rapid.checks=$$(($(SCHEDULES) / 2))

.PHONY: test-alerts
test-alerts: $(PROMTOOL) ## Test the alerts with promtool
	@echo "==> Testing the alerts"
ifneq ($(PROMTOOL),)
	@mkdir -p bin && sed -n '/^  groups:/,$$s/^  //p' config/monitoring/alerts.yaml > bin/alerts.yaml
	$(PROMTOOL) check rules bin/alerts.yaml
	$(PROMTOOL) test rules test/alerts/alerts_test.yaml
else
	@echo "Skipped: neither promtool nor apt-get is on PATH"; test -z "$${CI:-}"
endif

.PHONY: e2e-tools
e2e-tools: lab-tools provider-crds $(E2E_BUILD) local-release
	@echo "==> Compiling the end-to-end specs"
	@$(GO_TEST) -c -o bin/e2e.test ./test/e2e

# Runs the specs with the labels $1 in $2 processes.
run-specs = $(call with-lab,$(E2E_MANAGER)) go tool ginkgo --procs=$2 --timeout=2h --fail-on-empty --label-filter='$1' $(GINKGO_ARGS) bin/e2e.test

.PHONY: test-e2e
test-e2e: e2e-tools ## Run the end-to-end specs against two management clusters
	@echo "==> Running the end-to-end specs"
	@$(call run-specs,$(LABELS),$(E2E_PROCS))

.PHONY: soak
soak: ## Run a million schedules of the model, and real moves that are killed at random
	@$(MAKE) --no-print-directory test-model SCHEDULES=1000000
	@$(MAKE) --no-print-directory test-e2e LABELS='soak && !retire' GINKGO_ARGS=--seed=$(SEED)
	@$(MAKE) --no-print-directory test-e2e LABELS='soak && retire' GINKGO_ARGS=--seed=$(SEED) E2E_PROCS=1

.PHONY: bench
bench: lab-tools build plugin ## Measure the manager at fleet scale; ONLY=claims,move picks stages
	@$(call with-lab,manager) go run ./test/bench -only='$(ONLY)'

.PHONY: lint
lint: $(GOLANGCI_LINT) ## Run go vet and golangci-lint
	go build ./...
	go vet ./...
	$(GOLANGCI_LINT) run
	for module in $(dir $(wildcard test/tools/*/main.go)); do \
		if [ -f $$module/go.mod ]; then (cd $$module && go vet . && $(GOLANGCI_LINT) run); fi; \
	done

.PHONY: generate
generate: $(CONTROLLER_GEN) ## Write deep copies, the CRDs, RBAC and webhook configurations
	$(CONTROLLER_GEN) object crd rbac:roleName=manager-role webhook \
		paths=. paths=./api/... paths=./controllers/... paths=./internal/... paths=./webhooks/... \
		output:crd:dir=config/crd/bases output:rbac:dir=config/rbac output:webhook:dir=config/webhook

.PHONY: verify
verify: generate ## Fail if generated files or go.mod are stale
	go mod tidy -diff
	@stale=$$(git status --porcelain -- $(GENERATED)); \
	if [ -n "$$stale" ]; then echo "Generated files differ from the commit; run make generate and commit:"; echo "$$stale"; exit 1; fi
