# Pinned tools. Each directory here is a Go module that pins tools whose dependencies can coexist.
# They are built once, outside the checkout, into a directory named after the module's go.mod and source.

CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/ippool
KUBERNETES_VERSION := 1.34.3
ETCD_VERSION := 3.4.16

# The modules of the lab's Cluster API and in-cluster provider. make test-older picks the others.
CLUSTER_API ?= cluster-api
IN_CLUSTER ?= in-cluster

tool-dir = $(CACHE)/$(1)-$(firstword $(shell cat test/tools/$(1)/go.mod $(wildcard test/tools/$(1)/*.go) | cksum))
CLUSTER_API_DIR := $(call tool-dir,$(CLUSTER_API))
IN_CLUSTER_DIR := $(call tool-dir,$(IN_CLUSTER))
CODEGEN_DIR := $(call tool-dir,codegen)

CONTROLLER_GEN := $(CODEGEN_DIR)/controller-gen
KUSTOMIZE := $(CODEGEN_DIR)/kustomize
GOLANGCI_LINT := $(call tool-dir,lint)/golangci-lint
SETUP_ENVTEST := $(call tool-dir,envtest)/setup-envtest

# Where the two differ between versions: the directory of Cluster API's manager, and the flag that turns metrics off.
CORE := $(if $(filter cluster-api-v1.13,$(CLUSTER_API)),,/core)
IN_CLUSTER_FLAG := $(if $(filter in-cluster-v1.0,$(IN_CLUSTER)),--metrics-bind-address=0,--diagnostics-address=0)

# $(call build-tool,module,package)
define build-tool
@echo "==> Building $(notdir $@) of test/tools/$(1) (minutes, the first time)"
@go -C test/tools/$(1) build -o $@ $(2)
endef

# $(call render,module,upstream module,kustomization)
define render
@echo "==> Rendering the manifests of $(2)"
@$(KUSTOMIZE) build "$$(go -C test/tools/$(1) list -m -f '{{.Dir}}' $(2))/$(3)" > $@ 2> $@.log || { cat $@.log; exit 1; }
endef

$(CONTROLLER_GEN):
	$(call build-tool,codegen,sigs.k8s.io/controller-tools/cmd/controller-gen)
$(KUSTOMIZE):
	$(call build-tool,codegen,sigs.k8s.io/kustomize/kustomize/v5)
$(GOLANGCI_LINT):
	$(call build-tool,lint,github.com/golangci/golangci-lint/v2/cmd/golangci-lint)
$(SETUP_ENVTEST):
	$(call build-tool,envtest,sigs.k8s.io/controller-runtime/tools/setup-envtest)
$(CLUSTER_API_DIR)/clusterctl:
	$(call build-tool,$(CLUSTER_API),sigs.k8s.io/cluster-api/cmd/clusterctl)
$(CLUSTER_API_DIR)/manager:
	$(call build-tool,$(CLUSTER_API),sigs.k8s.io/cluster-api$(CORE))
$(IN_CLUSTER_DIR)/manager:
	$(call build-tool,$(IN_CLUSTER),sigs.k8s.io/cluster-api-ipam-provider-in-cluster)
$(CLUSTER_API_DIR)/components.yaml: | $(KUSTOMIZE) $(CLUSTER_API_DIR)/manager
	$(call render,$(CLUSTER_API),sigs.k8s.io/cluster-api,.$(CORE)/config/default)
$(IN_CLUSTER_DIR)/components.yaml: | $(KUSTOMIZE) $(IN_CLUSTER_DIR)/manager
	$(call render,$(IN_CLUSTER),sigs.k8s.io/cluster-api-ipam-provider-in-cluster,config/default)

# The CRDs and the class that the snippets in config/samples are checked against.
VSPHERE := sigs.k8s.io/cluster-api-provider-vsphere@v1.16.1
METAL3 := github.com/metal3-io/cluster-api-provider-metal3@v1.13.2
PROXMOX := github.com/ionos-cloud/cluster-api-provider-proxmox@v0.9.0
PROVIDER_CRDS := $(CACHE)/provider-crds-$(firstword $(shell echo $(VSPHERE) $(METAL3) $(PROXMOX) | cksum))

# $(call copy-file,module,path)
define copy-file
@echo "==> Fetching a manifest of $(1)"
@mkdir -p $(@D) && cd $(@D) && go mod download $(1) && cat "$$(go env GOMODCACHE)/$(1)/$(2)" > $@
endef

$(PROVIDER_CRDS)/vsphere.yaml:
	$(call copy-file,$(VSPHERE),config/default/crd/bases/infrastructure.cluster.x-k8s.io_vspheremachinetemplates.yaml)
$(PROVIDER_CRDS)/metal3.yaml:
	$(call copy-file,$(METAL3),config/crd/bases/infrastructure.cluster.x-k8s.io_metal3datatemplates.yaml)
$(PROVIDER_CRDS)/proxmox-class.yaml:
	$(call copy-file,$(PROXMOX),templates/cluster-class.yaml)

.PHONY: provider-crds
provider-crds: $(addprefix $(PROVIDER_CRDS)/,vsphere.yaml metal3.yaml proxmox-class.yaml)

# Kubernetes binaries: the user's, else conda-forge's, else setup-envtest's (which lack kube-controller-manager).
ifneq ($(KUBEBUILDER_ASSETS),)
KUBERNETES_BIN := $(abspath $(KUBEBUILDER_ASSETS))
else ifneq ($(shell command -v micromamba),)
KUBERNETES_ENV := $(CACHE)/conda-kubernetes-$(KUBERNETES_VERSION)-etcd-$(ETCD_VERSION)
KUBERNETES_BIN := $(KUBERNETES_ENV)/bin
KUBERNETES_INSTALLED := $(KUBERNETES_ENV)/installed
$(KUBERNETES_INSTALLED):
	@echo "==> Installing Kubernetes $(KUBERNETES_VERSION) and etcd from conda-forge"
	@rm -rf "$(KUBERNETES_ENV)"
	@micromamba create --quiet --yes --prefix "$(KUBERNETES_ENV)" --override-channels --channel conda-forge \
		kubernetes-server=$(KUBERNETES_VERSION) kubernetes-client=$(KUBERNETES_VERSION) etcd=$(ETCD_VERSION)
	@touch $@
else
KUBERNETES_BIN := $(CACHE)/envtest-kubernetes-$(basename $(KUBERNETES_VERSION))
KUBERNETES_INSTALLED := $(KUBERNETES_BIN)
$(KUBERNETES_INSTALLED): | $(SETUP_ENVTEST)
	@echo "==> Installing Kubernetes $(basename $(KUBERNETES_VERSION)) and etcd with setup-envtest"
	@dir=$$($(SETUP_ENVTEST) use --bin-dir "$(CACHE)/envtest" -p path $(basename $(KUBERNETES_VERSION)).x); ln -sfn "$$dir" $@
endif

# $(call unpack-debian,directory,packages,packages that only some releases have)
define unpack-debian
@echo "==> Unpacking Debian's $(2)"
@apt="apt-get -qq -o Dir::State::Lists=$(1)/lists -o Dir::Cache=$(1)/lists -o APT::Sandbox::User=$$(id -un)"; \
	mkdir -p "$(1)/lists/partial" && cd "$(1)" && $$apt update && $$apt download $(2) && { $$apt download $(3) 2> /dev/null || true; } && \
	for package in *.deb; do dpkg-deb -x $$package .; done && rm -r lists *.deb
@touch -c $@
endef

# Prometheus and promtool: the user's, else those in the distribution's Debian packages, which are unpacked and not installed.
# conda-forge's prometheus lacks promtool.
PROMTOOL := $(shell command -v promtool)
PROMETHEUS := $(shell command -v prometheus)
ifneq ($(shell command -v apt-get),)
DEBIAN_DIR := $(CACHE)/prometheus
PROMTOOL := $(or $(PROMTOOL),$(DEBIAN_DIR)/usr/bin/promtool)
PROMETHEUS := $(or $(PROMETHEUS),$(DEBIAN_DIR)/usr/bin/prometheus)
$(DEBIAN_DIR)/usr/bin/promtool $(DEBIAN_DIR)/usr/bin/prometheus:
	$(call unpack-debian,$(DEBIAN_DIR),prometheus,promtool)
endif

.PHONY: lab-tools
lab-tools: $(KUBERNETES_INSTALLED) $(KUSTOMIZE) $(CLUSTER_API_DIR)/clusterctl \
	$(CLUSTER_API_DIR)/components.yaml $(IN_CLUSTER_DIR)/components.yaml

# $(call with-lab,manager binary) is the environment that test/lab reads.
with-lab = KUBEBUILDER_ASSETS="$(KUBERNETES_BIN)" LAB_CLUSTER_API="$(CLUSTER_API_DIR)" LAB_IN_CLUSTER="$(IN_CLUSTER_DIR)" \
	LAB_IN_CLUSTER_FLAG=$(IN_CLUSTER_FLAG) \
	LAB_KUSTOMIZE="$(KUSTOMIZE)" LAB_MANAGER="$(CURDIR)/bin/$(1)" LAB_REPOSITORY="$(CURDIR)" LAB_PROVIDER_CRDS="$(PROVIDER_CRDS)"
