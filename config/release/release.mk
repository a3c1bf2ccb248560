# The release. VERSION must be in a series of metadata.yaml.
VERSION ?= v0.1.0
# clusterctl accepts only a name that starts with a registry.
IMAGE ?= localhost/ippool-manager:$(VERSION)
OUT ?= out
PLATFORMS ?= linux-amd64 linux-arm64
PLUGIN_PLATFORMS ?= $(PLATFORMS) darwin-amd64 darwin-arm64 windows-amd64

MANAGERS := $(PLATFORMS:%=$(OUT)/manager-%)
PLUGINS := $(PLUGIN_PLATFORMS:%=$(OUT)/kubectl-ippool-%)
CHART = $(OUT)/ippool-$(VERSION:v%=%).tgz
TEMPLATES := $(wildcard config/samples/clusterclass/*.yaml)

# $(call build-static,package) builds for the platform that the target's name ends in.
define build-static
@echo "==> Building $@ (minutes, the first time)"
@CGO_ENABLED=0 GOOS=$(word 1,$(subst -, ,$*)) GOARCH=$(word 2,$(subst -, ,$*)) go build -trimpath \
	-ldflags '-s -w -X github.com/cluster-api-ippool/ippool/internal/util/version.release=$(VERSION)' -o $@$(if $(findstring windows,$*),.exe) $(1)
endef

.PHONY: $(MANAGERS) $(PLUGINS)
$(MANAGERS): $(OUT)/manager-%: | check-version
	$(call build-static,.)
$(PLUGINS): $(OUT)/kubectl-ippool-%: | check-version
	$(call build-static,./cmd/kubectl-ippool)

.PHONY: check-version
check-version:
	@[[ "$(VERSION)" =~ ^v([0-9]+)\.([0-9]+)\.[0-9]+(-.+)?$$ ]] || { echo "VERSION: write a version such as v0.1.0, not '$(VERSION)'"; exit 1; }; \
	grep -q "major: $${BASH_REMATCH[1]}, minor: $${BASH_REMATCH[2]}," config/release/metadata.yaml || \
		{ echo "VERSION: add the series of $(VERSION) to config/release/metadata.yaml"; exit 1; }

.PHONY: release
release: $(KUSTOMIZE) $(MANAGERS) $(PLUGINS) ## Write the files of a release to out/
	@$(KUSTOMIZE) build config/default | sed 's|image: ippool-manager:dev$$|image: $(IMAGE)|' > $(OUT)/ipam-components.yaml
	@go run ./test/tools/chart -source config/chart -image $(IMAGE) -version $(VERSION) -out $(CHART) \
		-manager <($(KUSTOMIZE) build config/default) -monitoring <($(KUSTOMIZE) build config/monitoring)
	@cp config/release/metadata.yaml $(TEMPLATES) $(OUT)
	@cd $(OUT) && sha256sum ipam-components.yaml metadata.yaml $(notdir $(CHART) $(TEMPLATES) $(MANAGERS) $(PLUGINS:=*)) > checksums.txt
	@echo "==> $(VERSION) is in $(OUT)"

.PHONY: image
image: $(MANAGERS) ## Write the manager's multi-arch OCI image to out/image
	@go run ./test/tools/image -name $(IMAGE) -version $(VERSION) -out $(OUT)/image $(MANAGERS)

# The release for this machine alone, which the specs install and run.
.PHONY: local-release
local-release:
	@platform=$$(go env GOOS)-$$(go env GOARCH); \
	$(MAKE) --no-print-directory release image OUT=bin/release VERSION=v0.1.0 PLATFORMS=$$platform PLUGIN_PLATFORMS=$$platform
