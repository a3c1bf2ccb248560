# The programs that IPPool lives beside. Only make test-all builds them.

METAL3_DIR := $(call tool-dir,metal3)
VSPHERE_DIR := $(call tool-dir,vsphere)
OPERATOR_DIR := $(call tool-dir,operator)
KUBEADM_DIRS := $(CLUSTER_API_DIR)/controlplane $(CLUSTER_API_DIR)/bootstrap
FLUX := $(call tool-dir,flux)/flux
VCENTER := $(call tool-dir,vcenter)/vcenter
HELM := $(call tool-dir,helm)/helm

$(METAL3_DIR)/manager:
	$(call build-tool,metal3,github.com/metal3-io/ip-address-manager)
$(VSPHERE_DIR)/manager:
	$(call build-tool,vsphere,sigs.k8s.io/cluster-api-provider-vsphere)
$(OPERATOR_DIR)/manager:
	$(call build-tool,operator,sigs.k8s.io/cluster-api-operator/cmd)
$(KUBEADM_DIRS:=/manager): $(CLUSTER_API_DIR)/%/manager:
	$(call build-tool,$(CLUSTER_API),sigs.k8s.io/cluster-api/$*/kubeadm)
$(KUBEADM_DIRS:=/components.yaml): $(CLUSTER_API_DIR)/%/components.yaml: | $(KUSTOMIZE) $(CLUSTER_API_DIR)/%/manager
	$(call render,$(CLUSTER_API),sigs.k8s.io/cluster-api,$*/kubeadm/config/default)
$(FLUX):
	$(call build-tool,flux,.)
$(VCENTER):
	$(call build-tool,vcenter,.)
$(HELM):
	$(call build-tool,helm,helm.sh/helm/v4/cmd/helm)
$(METAL3_DIR)/components.yaml: | $(KUSTOMIZE) $(METAL3_DIR)/manager
	$(call render,metal3,github.com/metal3-io/ip-address-manager,config/default)
$(VSPHERE_DIR)/components.yaml: | $(KUSTOMIZE) $(VSPHERE_DIR)/manager
	$(call render,vsphere,sigs.k8s.io/cluster-api-provider-vsphere,config/default)
$(OPERATOR_DIR)/components.yaml: | $(KUSTOMIZE) $(OPERATOR_DIR)/manager
	$(call render,operator,sigs.k8s.io/cluster-api-operator,config/default)

.PHONY: neighbour-tools extra-tools
neighbour-tools: $(METAL3_DIR)/components.yaml $(FLUX)
extra-tools: $(METAL3_DIR)/components.yaml $(KUBEADM_DIRS:=/components.yaml) $(VSPHERE_DIR)/components.yaml $(VCENTER) $(OPERATOR_DIR)/components.yaml $(HELM) $(PROMETHEUS)

with-neighbours = LAB_METAL3="$(METAL3_DIR)" LAB_FLUX="$(FLUX)"
with-extras = LAB_METAL3="$(METAL3_DIR)" LAB_VSPHERE="$(VSPHERE_DIR)" LAB_VCENTER="$(VCENTER)" LAB_OPERATOR="$(OPERATOR_DIR)" LAB_HELM="$(HELM)" LAB_PROMETHEUS="$(PROMETHEUS)"
