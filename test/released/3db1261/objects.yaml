---
apiVersion: cluster.x-k8s.io/v1beta1
kind: IPPoolTemplate
metadata:
  annotations:
    ippool.cluster.x-k8s.io/reserved: 10.0.0.2-10.0.0.17
  creationTimestamp: "2026-12-26T09:27:56Z"
  generation: 1
  name: nodes
  namespace: released-fleet
  ownerReferences:
  - apiVersion: cluster.x-k8s.io/v1beta2
    kind: ClusterClass
    name: bare
    uid: 913cc3f0-842a-4134-84be-a0975d32e7c2
  uid: 3b029739-2cbe-4e8e-8456-59ea96298eb0
spec:
  allowedNamespaces: {}
  carve:
    addressCount: 8
    addressCountVariable: size
    from:
    - 10.0.0.0/22
  metadata:
    labels:
      ippool.cluster.x-k8s.io/network: released-fleet
  provider:
    apiVersion: ipam.cluster.x-k8s.io/v1alpha2
    kind: InClusterIPPool
    spec:
      gateway: 10.0.0.1
      prefix: 16
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  annotations:
    ippool.cluster.x-k8s.io/stamped: prod-nodes
  creationTimestamp: "2026-12-26T09:28:19Z"
  finalizers:
  - cluster.cluster.x-k8s.io
  generation: 4
  labels:
    cluster.x-k8s.io/cluster-name: prod
    topology.cluster.x-k8s.io/owned: ""
  name: prod
  namespace: released-fleet
  uid: f4d282f4-31f4-42f0-88f6-a32dd5b204ea
spec:
  topology:
    classRef:
      name: bare
      namespace: released-fleet
    variables:
    - name: gateway
      value: 10.0.0.254
    version: v1.34.3
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  annotations:
    ippool.cluster.x-k8s.io/pausing: "2026-01-02T03:04:05.678Z"
  creationTimestamp: "2026-12-26T09:28:25Z"
  finalizers:
  - cluster.cluster.x-k8s.io
  generation: 1
  name: prod
  namespace: released-stays
  uid: 940e6b21-2297-4441-be90-fd4c3e8cf86a
spec:
  controlPlaneRef:
    apiGroup: controlplane.cluster.x-k8s.io
    kind: StandInControlPlane
    name: prod
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: StandInCluster
    name: prod
---
apiVersion: ipam.cluster.x-k8s.io/v1beta2
kind: IPAddressClaim
metadata:
  annotations:
    ippool.cluster.x-k8s.io/redirected-from: prod-nodes
  creationTimestamp: "2026-12-26T09:28:19Z"
  finalizers:
  - ipam.cluster.x-k8s.io/ReleaseAddress
  generation: 1
  labels:
    ippool.cluster.x-k8s.io/claim: 3fc177f19904d4a4
  name: node-1
  namespace: released-fleet
  ownerReferences:
  - apiVersion: cluster.x-k8s.io/v1beta2
    kind: Cluster
    name: prod
    uid: f4d282f4-31f4-42f0-88f6-a32dd5b204ea
  uid: 838b2c24-d564-455b-bf88-cf20e3ca518e
spec:
  clusterName: prod
  poolRef:
    apiGroup: ipam.cluster.x-k8s.io
    kind: InClusterIPPool
    name: prod-nodes
---
apiVersion: ipam.cluster.x-k8s.io/v1beta2
kind: IPAddressClaim
metadata:
  creationTimestamp: "2026-12-26T09:28:20Z"
  finalizers:
  - ipam.cluster.x-k8s.io/ReleaseAddress
  generation: 1
  labels:
    clusterctl.cluster.x-k8s.io/move: ippool.cluster.x-k8s.io
    clusterctl.cluster.x-k8s.io/move-hierarchy: ippool.cluster.x-k8s.io
    ippool.cluster.x-k8s.io/claim: 54aa6673821ffb06
  name: node-2
  namespace: released-fleet
  uid: 97ac135a-6f2b-4837-b820-6e872a5ab060
spec:
  poolRef:
    apiGroup: ipam.cluster.x-k8s.io
    kind: InClusterIPPool
    name: prod-nodes
---
apiVersion: ipam.cluster.x-k8s.io/v1beta2
kind: IPAddressClaim
metadata:
  creationTimestamp: "2026-12-26T09:28:25Z"
  finalizers:
  - ipam.cluster.x-k8s.io/ReleaseAddress
  generation: 1
  labels:
    clusterctl.cluster.x-k8s.io/move: ippool.cluster.x-k8s.io
    clusterctl.cluster.x-k8s.io/move-hierarchy: ippool.cluster.x-k8s.io
    ippool.cluster.x-k8s.io/claim: 89bd26bce031f2f8
  name: vip
  namespace: released-stays
  uid: 2a73dc1b-67ee-42d0-8635-22632f8ff585
spec:
  poolRef:
    apiGroup: ipam.cluster.x-k8s.io
    kind: GlobalInClusterIPPool
    name: released-shared
---
apiVersion: ipam.cluster.x-k8s.io/v1beta2
kind: IPAddress
metadata:
  creationTimestamp: "2026-12-26T09:28:19Z"
  finalizers:
  - ipam.cluster.x-k8s.io/ProtectAddress
  generation: 1
  name: node-1
  namespace: released-fleet
  ownerReferences:
  - apiVersion: ipam.cluster.x-k8s.io/v1beta1
    blockOwnerDeletion: true
    controller: true
    kind: IPAddressClaim
    name: node-1
    uid: 838b2c24-d564-455b-bf88-cf20e3ca518e
  - apiVersion: ipam.cluster.x-k8s.io/v1alpha2
    blockOwnerDeletion: true
    controller: false
    kind: InClusterIPPool
    name: prod-nodes
    uid: ae66e1e6-be33-44b5-a876-58907bb0214f
  uid: 7da6bb20-6cdb-40f1-9ff7-722da5af8a26
spec:
  address: 10.0.0.11
  claimRef:
    name: node-1
  gateway: 10.0.0.1
  poolRef:
    apiGroup: ipam.cluster.x-k8s.io
    kind: InClusterIPPool
    name: prod-nodes
  prefix: 16
---
apiVersion: ipam.cluster.x-k8s.io/v1beta2
kind: IPAddress
metadata:
  creationTimestamp: "2026-12-26T09:28:20Z"
  finalizers:
  - ipam.cluster.x-k8s.io/ProtectAddress
  generation: 1
  name: node-2
  namespace: released-fleet
  ownerReferences:
  - apiVersion: ipam.cluster.x-k8s.io/v1beta1
    blockOwnerDeletion: true
    controller: true
    kind: IPAddressClaim
    name: node-2
    uid: 97ac135a-6f2b-4837-b820-6e872a5ab060
  - apiVersion: ipam.cluster.x-k8s.io/v1alpha2
    blockOwnerDeletion: true
    controller: false
    kind: InClusterIPPool
    name: prod-nodes
    uid: ae66e1e6-be33-44b5-a876-58907bb0214f
  uid: e2bacbbe-0522-401e-99db-b982be1e3c19
spec:
  address: 10.0.0.12
  claimRef:
    name: node-2
  gateway: 10.0.0.1
  poolRef:
    apiGroup: ipam.cluster.x-k8s.io
    kind: InClusterIPPool
    name: prod-nodes
  prefix: 16
---
apiVersion: ipam.cluster.x-k8s.io/v1beta2
kind: IPAddress
metadata:
  creationTimestamp: "2026-12-26T09:28:25Z"
  finalizers:
  - ipam.cluster.x-k8s.io/ProtectAddress
  generation: 1
  name: node-1
  namespace: released-left
  ownerReferences:
  - apiVersion: ipam.cluster.x-k8s.io/v1alpha2
    blockOwnerDeletion: true
    controller: false
    kind: GlobalInClusterIPPool
    name: released-shared
    uid: ed8e68ee-9f8a-4767-8068-76d3d6c24eda
  uid: 737b91e1-e709-4c59-b60c-aaf53e358944
spec:
  address: 10.0.0.10
  claimRef:
    name: node-1
  poolRef:
    apiGroup: ipam.cluster.x-k8s.io
    kind: GlobalInClusterIPPool
    name: released-shared
  prefix: 24
---
apiVersion: ipam.cluster.x-k8s.io/v1beta2
kind: IPAddress
metadata:
  creationTimestamp: "2026-12-26T09:28:25Z"
  finalizers:
  - ipam.cluster.x-k8s.io/ProtectAddress
  generation: 1
  name: node-2
  namespace: released-left
  ownerReferences:
  - apiVersion: ipam.cluster.x-k8s.io/v1alpha2
    blockOwnerDeletion: true
    controller: false
    kind: GlobalInClusterIPPool
    name: released-shared
    uid: ed8e68ee-9f8a-4767-8068-76d3d6c24eda
  uid: baddfb99-126c-4b0d-aeb0-c3b111521485
spec:
  address: 10.0.0.11
  claimRef:
    name: node-2
  poolRef:
    apiGroup: ipam.cluster.x-k8s.io
    kind: GlobalInClusterIPPool
    name: released-shared
  prefix: 24
---
apiVersion: ipam.cluster.x-k8s.io/v1beta2
kind: IPAddress
metadata:
  creationTimestamp: "2026-12-26T09:28:25Z"
  finalizers:
  - ipam.cluster.x-k8s.io/ProtectAddress
  generation: 1
  name: vip
  namespace: released-stays
  ownerReferences:
  - apiVersion: ipam.cluster.x-k8s.io/v1beta1
    blockOwnerDeletion: true
    controller: true
    kind: IPAddressClaim
    name: vip
    uid: 2a73dc1b-67ee-42d0-8635-22632f8ff585
  - apiVersion: ipam.cluster.x-k8s.io/v1alpha2
    blockOwnerDeletion: true
    controller: false
    kind: GlobalInClusterIPPool
    name: released-shared
    uid: ed8e68ee-9f8a-4767-8068-76d3d6c24eda
  uid: b696834f-6a6e-452a-9e3c-270a1e6f3e4c
spec:
  address: 10.0.0.12
  claimRef:
    name: vip
  poolRef:
    apiGroup: ipam.cluster.x-k8s.io
    kind: GlobalInClusterIPPool
    name: released-shared
  prefix: 24
---
apiVersion: ipam.cluster.x-k8s.io/v1alpha2
kind: InClusterIPPool
metadata:
  annotations:
    ippool.cluster.x-k8s.io/applied: '{"version":1,"spec":{"gateway":"10.0.0.1","prefix":16},"count":8,"labels":{"ippool.cluster.x-k8s.io/network":"released-fleet"}}'
    ippool.cluster.x-k8s.io/marker: '{"version":1,"pool":"InClusterIPPool.ipam.cluster.x-k8s.io/prod-nodes","uid":"ae66e1e6-be33-44b5-a876-58907bb0214f"}'
  creationTimestamp: "2026-12-26T09:28:19Z"
  finalizers:
  - ipam.cluster.x-k8s.io/ProtectPool
  generation: 1
  labels:
    cluster.x-k8s.io/cluster-name: prod
    ippool.cluster.x-k8s.io/network: released-fleet
    ippool.cluster.x-k8s.io/pool: 02cd1df55a2d2adc
    ippool.cluster.x-k8s.io/template: nodes
    ippool.cluster.x-k8s.io/template-namespace: released-fleet
  name: prod-nodes
  namespace: released-fleet
  ownerReferences:
  - apiVersion: cluster.x-k8s.io/v1beta2
    kind: Cluster
    name: prod
    uid: f4d282f4-31f4-42f0-88f6-a32dd5b204ea
  uid: ae66e1e6-be33-44b5-a876-58907bb0214f
spec:
  addresses:
  - 10.0.0.10-10.0.0.17
  gateway: 10.0.0.1
  prefix: 16
---
apiVersion: ipam.cluster.x-k8s.io/v1alpha2
kind: GlobalInClusterIPPool
metadata:
  annotations:
    ippool.cluster.x-k8s.io/marker: '{"version":1,"pool":"GlobalInClusterIPPool.ipam.cluster.x-k8s.io/released-shared","uid":"ed8e68ee-9f8a-4767-8068-76d3d6c24eda","left":["released-left"]}'
  creationTimestamp: "2026-12-26T09:28:25Z"
  finalizers:
  - ipam.cluster.x-k8s.io/ProtectPool
  generation: 1
  labels:
    ippool.cluster.x-k8s.io/network: released-left
    ippool.cluster.x-k8s.io/pool: 1ad2e0d5a2765abe
  name: released-shared
  uid: ed8e68ee-9f8a-4767-8068-76d3d6c24eda
spec:
  addresses:
  - 10.0.0.10-10.0.0.99
  prefix: 24
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: IPPool
metadata:
  annotations:
    clusterctl.cluster.x-k8s.io/block-move: ippool.cluster.x-k8s.io
    ippool.cluster.x-k8s.io/ledger: '{"version":1,"ippool":"prod-nodes","ippoolUID":"845cfe86-e553-42d6-b0b4-b548b0450d8c","pool":"InClusterIPPool.ipam.cluster.x-k8s.io/prod-nodes","poolUID":"ae66e1e6-be33-44b5-a876-58907bb0214f","written":1798277304507,"clusters":["prod"],"own":{"ranges":"10.0.0.11-10.0.0.12"},"checksum":"2d6f02715fed"}'
    ippool.cluster.x-k8s.io/slice: 10.0.0.10-10.0.0.17
  creationTimestamp: "2026-12-26T09:28:19Z"
  finalizers:
  - ippool.cluster.x-k8s.io/slice
  - ippool.cluster.x-k8s.io/marks
  generation: 1
  labels:
    cluster.x-k8s.io/cluster-name: prod
    ippool.cluster.x-k8s.io/network: released-fleet
    ippool.cluster.x-k8s.io/template: nodes
    ippool.cluster.x-k8s.io/template-namespace: released-fleet
  name: prod-nodes
  namespace: released-fleet
  ownerReferences:
  - apiVersion: cluster.x-k8s.io/v1beta2
    kind: Cluster
    name: prod
    uid: f4d282f4-31f4-42f0-88f6-a32dd5b204ea
  uid: 845cfe86-e553-42d6-b0b4-b548b0450d8c
spec:
  clusterName: prod
  providerRef:
    apiVersion: ipam.cluster.x-k8s.io/v1alpha2
    kind: InClusterIPPool
    name: prod-nodes
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: IPPool
metadata:
  annotations:
    clusterctl.cluster.x-k8s.io/block-move: ippool.cluster.x-k8s.io
    ippool.cluster.x-k8s.io/ledger: '{"version":1,"ippool":"pool","ippoolUID":"3d5f1813-7d31-4271-a0d3-6ad603f7831e","pool":"GlobalInClusterIPPool.ipam.cluster.x-k8s.io/released-shared","poolUID":"ed8e68ee-9f8a-4767-8068-76d3d6c24eda","written":1798277310896,"clusters":["prod"],"own":{"ranges":"10.0.0.12"},"rest":{"ranges":"10.0.0.10-10.0.0.11"},"checksum":"610bffda4ebe"}'
  creationTimestamp: "2026-12-26T09:28:25Z"
  finalizers:
  - ippool.cluster.x-k8s.io/marks
  generation: 1
  name: pool
  namespace: released-stays
  uid: 3d5f1813-7d31-4271-a0d3-6ad603f7831e
spec:
  providerRef:
    apiVersion: ipam.cluster.x-k8s.io/v1alpha2
    kind: GlobalInClusterIPPool
    name: released-shared
