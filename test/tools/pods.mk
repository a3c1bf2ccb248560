# What a node needs besides the kubelet. Only make test-pods builds it.

CONTAINERD_DIR := $(CACHE)/containerd
CERT_MANAGER_DIR := $(call tool-dir,cert-manager)
PAUSE_DIR := $(CACHE)/pause
# The release that the specs upgrade from. It is built from this repository's history.
OLD_RELEASE := 81833bd
OLD_RELEASE_DIR := $(CACHE)/release-$(OLD_RELEASE)
THIS_PLATFORM = linux-$(shell go env GOARCH)

$(CONTAINERD_DIR)/usr/bin/containerd:
	$(call unpack-debian,$(CONTAINERD_DIR),containerd runc containernetworking-plugins)
$(CERT_MANAGER_DIR)/manager:
	$(call build-tool,cert-manager,.)
$(CERT_MANAGER_DIR)/components.yaml: | $(CERT_MANAGER_DIR)/manager
	@for crd in "$$(go -C test/tools/cert-manager list -m -f '{{.Dir}}' github.com/cert-manager/cert-manager)"/deploy/crds/*.yaml; do echo ---; cat "$$crd"; done > $@
$(PAUSE_DIR)/index.json:
	@go build -o $(@D)/pause-$(THIS_PLATFORM) ./test/lab/pause
	@go run ./test/tools/image -name localhost/pause:lab -out $(@D) $(@D)/pause-$(THIS_PLATFORM)
$(OLD_RELEASE_DIR)/image/index.json:
	@source=$$(mktemp -d); trap 'rm -r "$$source"' EXIT; git archive $(OLD_RELEASE) | tar -x -C "$$source"; \
	$(MAKE) --no-print-directory -C "$$source" release image OUT="$(OLD_RELEASE_DIR)" VERSION=v0.1.0-old PLATFORMS=$(THIS_PLATFORM) PLUGIN_PLATFORMS=

.PHONY: pod-tools
pod-tools: $(CONTAINERD_DIR)/usr/bin/containerd $(CERT_MANAGER_DIR)/components.yaml $(PAUSE_DIR)/index.json $(OLD_RELEASE_DIR)/image/index.json $(HELM)
	@go build -o bin/sandbox ./test/lab/sandbox
	@# The sandbox runs as another user.
	@chmod -R a+rX bin "$(PAUSE_DIR)" "$(OLD_RELEASE_DIR)"

with-pods = LAB_CACHE="$(CACHE)" LAB_CONTAINERD="$(CONTAINERD_DIR)" LAB_CERT_MANAGER="$(CERT_MANAGER_DIR)" LAB_PAUSE_IMAGE="$(PAUSE_DIR)" \
	LAB_OLD_RELEASE="$(OLD_RELEASE_DIR)" LAB_HELM="$(HELM)"
