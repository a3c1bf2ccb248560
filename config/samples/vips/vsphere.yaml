# vSphere with kube-vip: a whole class, with the variable that the provider's own class has for the VIP.
# It needs an IPPool named vips. Each Cluster also gets a slice of 10.20.0.0/22 for its nodes.
apiVersion: cluster.x-k8s.io/v1beta1
kind: IPAddressClaimTemplate
metadata:
  name: api
spec:
  poolRef: {apiGroup: cluster.x-k8s.io, kind: IPPool, name: vips}
  variable: controlPlaneIpAddr
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: IPPoolTemplate
metadata:
  name: nodes
spec:
  provider:
    apiVersion: ipam.cluster.x-k8s.io/v1alpha2
    kind: InClusterIPPool
    spec: {prefix: 16, gateway: 10.20.0.1}
  carve:
    from: [10.20.0.0/22]
    addressCount: 16
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: VSphereClusterTemplate
metadata:
  name: vsphere
spec:
  template:
    spec:
      server: ${VSPHERE_SERVER}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: VSphereMachineTemplate
metadata:
  name: vsphere
spec:
  template:
    spec:
      server: ${VSPHERE_SERVER}
      datacenter: ${VSPHERE_DATACENTER}
      resourcePool: ${VSPHERE_RESOURCE_POOL}
      template: ${VSPHERE_TEMPLATE}
      cloneMode: fullClone
      network:
        devices:
        - networkName: ${VSPHERE_NETWORK}
          addressesFromPools:
          - {apiGroup: cluster.x-k8s.io, kind: IPPoolTemplate, name: nodes}
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlaneTemplate
metadata:
  name: vsphere
spec:
  template:
    spec:
      kubeadmConfigSpec:
        files:
        - {path: /etc/kube-vip.hosts, content: 127.0.0.1 localhost kubernetes}
        # While kubeadm init runs, admin.conf has no rights yet, so kube-vip gets super-admin.conf for that time.
        preKubeadmCommands:
        - "test ! -f /run/kubeadm/kubeadm.yaml || sed -i '/hostPath/s/admin.conf/super-admin.conf/' /etc/kubernetes/manifests/kube-vip.yaml"
        postKubeadmCommands:
        - "sed -i 's/super-admin.conf/admin.conf/' /etc/kubernetes/manifests/kube-vip.yaml"
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata:
  name: vsphere
  annotations:
    ippool.cluster.x-k8s.io/claims: api
    ippool.cluster.x-k8s.io/templates: nodes
spec:
  infrastructure:
    templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: VSphereClusterTemplate, name: vsphere}
  controlPlane:
    templateRef: {apiVersion: controlplane.cluster.x-k8s.io/v1beta2, kind: KubeadmControlPlaneTemplate, name: vsphere}
    machineInfrastructure:
      templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: VSphereMachineTemplate, name: vsphere}
  variables:
  - name: controlPlaneIpAddr
    required: true
    schema:
      openAPIV3Schema: {type: string}
  - name: controlPlanePort
    required: true
    schema:
      openAPIV3Schema: {type: integer, default: 6443}
  patches:
  - name: vip
    definitions:
    - selector:
        apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
        kind: VSphereClusterTemplate
        matchResources: {infrastructureCluster: true}
      jsonPatches:
      - op: add
        path: /spec/template/spec/controlPlaneEndpoint
        valueFrom:
          template: '{host: "{{ .controlPlaneIpAddr }}", port: {{ .controlPlanePort }}}'
    - selector:
        apiVersion: controlplane.cluster.x-k8s.io/v1beta2
        kind: KubeadmControlPlaneTemplate
        matchResources: {controlPlane: true}
      jsonPatches:
      - op: add
        path: /spec/template/spec/kubeadmConfigSpec/files/-
        valueFrom:
          template: |
            path: /etc/kubernetes/manifests/kube-vip.yaml
            content: |
              apiVersion: v1
              kind: Pod
              metadata: {name: kube-vip, namespace: kube-system}
              spec:
                hostNetwork: true
                containers:
                - name: kube-vip
                  image: ${KUBE_VIP_IMAGE}
                  args: [manager]
                  env:
                  - {name: address, value: "{{ .controlPlaneIpAddr }}"}
                  - {name: port, value: "{{ .controlPlanePort }}"}
                  - {name: cp_enable, value: "true"}
                  - {name: vip_arp, value: "true"}
                  - {name: vip_leaderelection, value: "true"}
                  securityContext:
                    capabilities: {add: [NET_ADMIN, NET_RAW]}
                  volumeMounts:
                  - {name: kubeconfig, mountPath: /etc/kubernetes/admin.conf}
                  - {name: hosts, mountPath: /etc/hosts}
                volumes:
                - {name: kubeconfig, hostPath: {path: /etc/kubernetes/admin.conf}}
                - {name: hosts, hostPath: {path: /etc/kube-vip.hosts}}
