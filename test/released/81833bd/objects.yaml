---
apiVersion: cluster.x-k8s.io/v1beta1
kind: IPPoolTemplate
metadata:
  annotations:
    ippool.cluster.x-k8s.io/reserved: 10.0.0.2-10.0.0.17
  creationTimestamp: "2026-12-31T09:12:17Z"
  generation: 1
  name: nodes
  namespace: second-fleet
  ownerReferences:
  - apiVersion: cluster.x-k8s.io/v1beta2
    kind: ClusterClass
    name: bare
    uid: 6e367dbd-81e0-479e-a30b-555b2cdcd5ee
  uid: 79ce5be4-02fb-4dce-bc60-62218bce4647
spec:
  carve:
    addressCount: 8
    addressCountVariable: size
    from:
    - 10.0.0.0/22
  metadata:
    labels:
      ippool.cluster.x-k8s.io/network: second-fleet
  provider:
    apiVersion: ipam.cluster.x-k8s.io/v1alpha2
    kind: InClusterIPPool
    spec:
      gateway: 10.0.0.1
      prefix: 16
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: IPAddressClaimTemplate
metadata:
  creationTimestamp: "2026-12-31T09:12:04Z"
  generation: 1
  name: api
  namespace: second-fleet
  uid: 02fb2459-b9f5-4c0e-8ff6-befbca9574d1
spec:
  controlPlaneEndpoint:
    port: 6443
  poolRef:
    apiGroup: cluster.x-k8s.io
    kind: IPPool
    name: pool
  variable: vip
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  annotations:
    addresses.ippool.cluster.x-k8s.io/api: 127.1.0.11
    ippool.cluster.x-k8s.io/claimed: '{"v":1,"cluster":"prod","templates":{"api":{"ips":["127.1.0.11"],"variable":"vip","endpoint":true}}}'
    ippool.cluster.x-k8s.io/stamped: prod-nodes
  creationTimestamp: "2026-12-31T09:12:07Z"
  finalizers:
  - cluster.cluster.x-k8s.io
  generation: 4
  labels:
    cluster.x-k8s.io/cluster-name: prod
    topology.cluster.x-k8s.io/owned: ""
  name: prod
  namespace: second-fleet
  uid: 8130debc-fc1b-47c9-b6e0-46bdb59f65fa
spec:
  controlPlaneEndpoint:
    host: 127.1.0.11
    port: 6443
  topology:
    classRef:
      name: bare
      namespace: second-fleet
    variables:
    - name: vip
      value: 127.1.0.11
    version: v1.34.3
---
apiVersion: ipam.cluster.x-k8s.io/v1alpha2
kind: InClusterIPPool
metadata:
  annotations:
    ippool.cluster.x-k8s.io/applied: '{"version":1,"spec":{"gateway":"10.0.0.1","prefix":16},"count":8,"labels":{"ippool.cluster.x-k8s.io/network":"second-fleet"}}'
    ippool.cluster.x-k8s.io/marker: '{"version":1,"pool":"InClusterIPPool.ipam.cluster.x-k8s.io/prod-nodes","uid":"328d2a13-d49c-42ff-9bcd-117a40479536"}'
  creationTimestamp: "2026-12-31T09:12:17Z"
  finalizers:
  - ipam.cluster.x-k8s.io/ProtectPool
  generation: 1
  labels:
    cluster.x-k8s.io/cluster-name: prod
    ippool.cluster.x-k8s.io/network: second-fleet
    ippool.cluster.x-k8s.io/pool: 02cd1df55a2d2adc
    ippool.cluster.x-k8s.io/template: nodes
    ippool.cluster.x-k8s.io/template-namespace: second-fleet
  name: prod-nodes
  namespace: second-fleet
  ownerReferences:
  - apiVersion: cluster.x-k8s.io/v1beta2
    kind: Cluster
    name: prod
    uid: 8130debc-fc1b-47c9-b6e0-46bdb59f65fa
  uid: 328d2a13-d49c-42ff-9bcd-117a40479536
spec:
  addresses:
  - 10.0.0.2-10.0.0.9
  gateway: 10.0.0.1
  prefix: 16
---
apiVersion: ipam.cluster.x-k8s.io/v1alpha2
kind: InClusterIPPool
metadata:
  annotations:
    ippool.cluster.x-k8s.io/marker: '{"version":1,"pool":"InClusterIPPool.ipam.cluster.x-k8s.io/vips","uid":"8f263e46-96db-49f1-923e-a39584626494"}'
    ippool.cluster.x-k8s.io/released: 2090-05-17T12:45:16Z 127.1.0.10
  creationTimestamp: "2026-12-31T09:12:05Z"
  finalizers:
  - ipam.cluster.x-k8s.io/ProtectPool
  generation: 1
  labels:
    ippool.cluster.x-k8s.io/network: second-fleet
    ippool.cluster.x-k8s.io/pool: 8f0303ad8116f0ee
  name: vips
  namespace: second-fleet
  uid: 8f263e46-96db-49f1-923e-a39584626494
spec:
  addressReuseGracePeriodSeconds: 2000000000
  addresses:
  - 127.1.0.10-127.1.0.99
  prefix: 16
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: IPPool
metadata:
  annotations:
    clusterctl.cluster.x-k8s.io/block-move: ippool.cluster.x-k8s.io
    ippool.cluster.x-k8s.io/ledger: '{"version":1,"ippool":"pool","ippoolUID":"0a859057-3235-41ac-be66-101da660d3d1","pool":"InClusterIPPool.ipam.cluster.x-k8s.io/vips","poolUID":"8f263e46-96db-49f1-923e-a39584626494","written":1798708343755,"clusters":["prod"],"own":{"ranges":"127.1.0.11"},"checksum":"1dbead7d34fd"}'
  creationTimestamp: "2026-12-31T09:12:05Z"
  finalizers:
  - ippool.cluster.x-k8s.io/marks
  generation: 1
  name: pool
  namespace: second-fleet
  uid: 0a859057-3235-41ac-be66-101da660d3d1
spec:
  providerRef:
    apiVersion: ipam.cluster.x-k8s.io/v1alpha2
    kind: InClusterIPPool
    name: vips
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: IPPool
metadata:
  annotations:
    clusterctl.cluster.x-k8s.io/block-move: ippool.cluster.x-k8s.io
    ippool.cluster.x-k8s.io/ledger: '{"version":1,"ippool":"prod-nodes","ippoolUID":"b0b43c64-9637-4bba-bbf6-f7627d9b83ad","pool":"InClusterIPPool.ipam.cluster.x-k8s.io/prod-nodes","poolUID":"328d2a13-d49c-42ff-9bcd-117a40479536","written":1798708343898,"clusters":["prod"],"own":{"ranges":"10.0.0.3-10.0.0.4"},"checksum":"b7c71cf463cd"}'
    ippool.cluster.x-k8s.io/slice: 10.0.0.2-10.0.0.9
  creationTimestamp: "2026-12-31T09:12:18Z"
  finalizers:
  - ippool.cluster.x-k8s.io/slice
  - ippool.cluster.x-k8s.io/marks
  generation: 1
  labels:
    cluster.x-k8s.io/cluster-name: prod
    ippool.cluster.x-k8s.io/network: second-fleet
    ippool.cluster.x-k8s.io/template: nodes
    ippool.cluster.x-k8s.io/template-namespace: second-fleet
  name: prod-nodes
  namespace: second-fleet
  ownerReferences:
  - apiVersion: cluster.x-k8s.io/v1beta2
    kind: Cluster
    name: prod
    uid: 8130debc-fc1b-47c9-b6e0-46bdb59f65fa
  uid: b0b43c64-9637-4bba-bbf6-f7627d9b83ad
spec:
  clusterName: prod
  providerRef:
    apiVersion: ipam.cluster.x-k8s.io/v1alpha2
    kind: InClusterIPPool
    name: prod-nodes
---
apiVersion: ipam.cluster.x-k8s.io/v1beta2
kind: IPAddressClaim
metadata:
  annotations:
    ippool.cluster.x-k8s.io/record: 10.0.0.3,3fc177f19904d4a4
    ippool.cluster.x-k8s.io/redirected-from: prod-nodes
  creationTimestamp: "2026-12-31T09:12:04Z"
  finalizers:
  - ipam.cluster.x-k8s.io/ReleaseAddress
  generation: 1
  labels:
    clusterctl.cluster.x-k8s.io/move: ippool.cluster.x-k8s.io
    clusterctl.cluster.x-k8s.io/move-hierarchy: ippool.cluster.x-k8s.io
    ippool.cluster.x-k8s.io/claim: 3fc177f19904d4a4
  name: node-1
  namespace: second-fleet
  uid: b405ce15-b49b-42be-a3de-0ace045ec59b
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
  annotations:
    ippool.cluster.x-k8s.io/record: 10.0.0.4,54aa6673821ffb06
    ippool.cluster.x-k8s.io/redirected-from: prod-nodes
  creationTimestamp: "2026-12-31T09:12:05Z"
  finalizers:
  - ipam.cluster.x-k8s.io/ReleaseAddress
  generation: 1
  labels:
    clusterctl.cluster.x-k8s.io/move: ippool.cluster.x-k8s.io
    clusterctl.cluster.x-k8s.io/move-hierarchy: ippool.cluster.x-k8s.io
    ippool.cluster.x-k8s.io/claim: 54aa6673821ffb06
  name: node-2
  namespace: second-fleet
  uid: c3a5041d-cf17-45cf-8cc2-8ceb843ba2d7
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
  annotations:
    ippool.cluster.x-k8s.io/record: 127.1.0.11,dd70aa2519cc2aa0
    ippool.cluster.x-k8s.io/redirected-from: pool
  creationTimestamp: "2026-12-31T09:12:18Z"
  finalizers:
  - ipam.cluster.x-k8s.io/ReleaseAddress
  generation: 1
  labels:
    cluster.x-k8s.io/cluster-name: prod
    ippool.cluster.x-k8s.io/claim: dd70aa2519cc2aa0
    ippool.cluster.x-k8s.io/claim-template: api
  name: prod-api
  namespace: second-fleet
  ownerReferences:
  - apiVersion: cluster.x-k8s.io/v1beta2
    kind: Cluster
    name: prod
    uid: 8130debc-fc1b-47c9-b6e0-46bdb59f65fa
  uid: 175e185e-e1e6-4aa5-902d-befbec2ec0c5
spec:
  poolRef:
    apiGroup: ipam.cluster.x-k8s.io
    kind: InClusterIPPool
    name: vips
---
apiVersion: ipam.cluster.x-k8s.io/v1beta2
kind: IPAddress
metadata:
  creationTimestamp: "2026-12-31T09:12:18Z"
  finalizers:
  - ipam.cluster.x-k8s.io/ProtectAddress
  generation: 1
  name: node-1
  namespace: second-fleet
  ownerReferences:
  - apiVersion: ipam.cluster.x-k8s.io/v1alpha2
    blockOwnerDeletion: true
    controller: false
    kind: InClusterIPPool
    name: prod-nodes
    uid: 328d2a13-d49c-42ff-9bcd-117a40479536
  - apiVersion: ipam.cluster.x-k8s.io/v1beta2
    blockOwnerDeletion: true
    controller: true
    kind: IPAddressClaim
    name: node-1
    uid: b405ce15-b49b-42be-a3de-0ace045ec59b
  uid: fd177186-2daf-41a8-b555-0886839585b7
spec:
  address: 10.0.0.3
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
  creationTimestamp: "2026-12-31T09:12:18Z"
  finalizers:
  - ipam.cluster.x-k8s.io/ProtectAddress
  generation: 1
  name: node-2
  namespace: second-fleet
  ownerReferences:
  - apiVersion: ipam.cluster.x-k8s.io/v1beta2
    blockOwnerDeletion: true
    controller: true
    kind: IPAddressClaim
    name: node-2
    uid: c3a5041d-cf17-45cf-8cc2-8ceb843ba2d7
  - apiVersion: ipam.cluster.x-k8s.io/v1alpha2
    blockOwnerDeletion: true
    controller: false
    kind: InClusterIPPool
    name: prod-nodes
    uid: 328d2a13-d49c-42ff-9bcd-117a40479536
  uid: c94793c5-77c2-419c-a274-3f20fc4d95e7
spec:
  address: 10.0.0.4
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
  creationTimestamp: "2026-12-31T09:12:18Z"
  finalizers:
  - ipam.cluster.x-k8s.io/ProtectAddress
  generation: 1
  labels:
    cluster.x-k8s.io/cluster-name: prod
  name: prod-api
  namespace: second-fleet
  ownerReferences:
  - apiVersion: ipam.cluster.x-k8s.io/v1beta2
    blockOwnerDeletion: true
    controller: true
    kind: IPAddressClaim
    name: prod-api
    uid: 175e185e-e1e6-4aa5-902d-befbec2ec0c5
  - apiVersion: ipam.cluster.x-k8s.io/v1alpha2
    blockOwnerDeletion: true
    controller: false
    kind: InClusterIPPool
    name: vips
    uid: 8f263e46-96db-49f1-923e-a39584626494
  uid: 2919ebde-5be1-4a84-8fdc-cdef3ee2ffbf
spec:
  address: 127.1.0.11
  claimRef:
    name: prod-api
  poolRef:
    apiGroup: ipam.cluster.x-k8s.io
    kind: InClusterIPPool
    name: vips
  prefix: 16
---
apiVersion: ipam.cluster.x-k8s.io/v1alpha2
kind: GlobalInClusterIPPool
metadata:
  annotations:
    ippool.cluster.x-k8s.io/marker: '{"version":1,"pool":"GlobalInClusterIPPool.ipam.cluster.x-k8s.io/second-shared","uid":"ce0d15df-8a07-407b-8aaf-c897e952f965","left":["second-left"]}'
  creationTimestamp: "2026-12-31T09:12:24Z"
  finalizers:
  - ipam.cluster.x-k8s.io/ProtectPool
  generation: 1
  labels:
    ippool.cluster.x-k8s.io/network: second-left
    ippool.cluster.x-k8s.io/pool: 560b7ebab8caad86
  name: second-shared
  uid: ce0d15df-8a07-407b-8aaf-c897e952f965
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
    ippool.cluster.x-k8s.io/ledger: '{"version":1,"ippool":"pool","ippoolUID":"48ef0016-24ba-4b21-b417-9f706f39fad5","pool":"GlobalInClusterIPPool.ipam.cluster.x-k8s.io/second-shared","poolUID":"ce0d15df-8a07-407b-8aaf-c897e952f965","written":1798708352793,"own":{"ranges":"10.0.0.12"},"rest":{"ranges":"10.0.0.10-10.0.0.11"},"checksum":"e93328fcc8d0"}'
  creationTimestamp: "2026-12-31T09:12:25Z"
  finalizers:
  - ippool.cluster.x-k8s.io/marks
  generation: 1
  name: pool
  namespace: second-stays
  uid: 48ef0016-24ba-4b21-b417-9f706f39fad5
spec:
  providerRef:
    apiVersion: ipam.cluster.x-k8s.io/v1alpha2
    kind: GlobalInClusterIPPool
    name: second-shared
---
apiVersion: ipam.cluster.x-k8s.io/v1beta2
kind: IPAddressClaim
metadata:
  annotations:
    ippool.cluster.x-k8s.io/record: 10.0.0.12,7af50999a0a7f52a
    ippool.cluster.x-k8s.io/redirected-from: pool
  creationTimestamp: "2026-12-31T09:12:25Z"
  finalizers:
  - ipam.cluster.x-k8s.io/ReleaseAddress
  generation: 1
  labels:
    clusterctl.cluster.x-k8s.io/move: ippool.cluster.x-k8s.io
    clusterctl.cluster.x-k8s.io/move-hierarchy: ippool.cluster.x-k8s.io
    ippool.cluster.x-k8s.io/claim: 7af50999a0a7f52a
  name: vip
  namespace: second-stays
  uid: 84cf0de6-23e5-4142-a464-2a632f04d4cd
spec:
  poolRef:
    apiGroup: ipam.cluster.x-k8s.io
    kind: GlobalInClusterIPPool
    name: second-shared
---
apiVersion: ipam.cluster.x-k8s.io/v1beta2
kind: IPAddress
metadata:
  creationTimestamp: "2026-12-31T09:12:25Z"
  finalizers:
  - ipam.cluster.x-k8s.io/ProtectAddress
  generation: 1
  name: vip
  namespace: second-stays
  ownerReferences:
  - apiVersion: ipam.cluster.x-k8s.io/v1beta2
    blockOwnerDeletion: true
    controller: true
    kind: IPAddressClaim
    name: vip
    uid: 84cf0de6-23e5-4142-a464-2a632f04d4cd
  - apiVersion: ipam.cluster.x-k8s.io/v1alpha2
    blockOwnerDeletion: true
    controller: false
    kind: GlobalInClusterIPPool
    name: second-shared
    uid: ce0d15df-8a07-407b-8aaf-c897e952f965
  uid: 179d6975-1f0c-4633-a8ca-bfec3c2fbbc6
spec:
  address: 10.0.0.12
  claimRef:
    name: vip
  poolRef:
    apiGroup: ipam.cluster.x-k8s.io
    kind: GlobalInClusterIPPool
    name: second-shared
  prefix: 24
---
apiVersion: ipam.cluster.x-k8s.io/v1beta2
kind: IPAddress
metadata:
  creationTimestamp: "2026-12-31T09:12:33Z"
  generation: 1
  labels:
    ippool.cluster.x-k8s.io/moved-from: second-left
  name: moved-05988b4bae247c73
  namespace: capi-ippool-system
  uid: 4af93497-53cd-473e-abb8-4bf8d9fa8150
spec:
  address: 10.0.0.10
  claimRef:
    name: moved-05988b4bae247c73
  poolRef:
    apiGroup: ipam.cluster.x-k8s.io
    kind: GlobalInClusterIPPool
    name: second-shared
  prefix: 24
---
apiVersion: ipam.cluster.x-k8s.io/v1beta2
kind: IPAddress
metadata:
  creationTimestamp: "2026-12-31T09:12:33Z"
  generation: 1
  labels:
    ippool.cluster.x-k8s.io/moved-from: second-left
  name: moved-38188d2ff5cba2c2
  namespace: capi-ippool-system
  uid: 5a384e03-343d-4e4c-8ad6-57c97b1b551a
spec:
  address: 10.0.0.11
  claimRef:
    name: moved-38188d2ff5cba2c2
  poolRef:
    apiGroup: ipam.cluster.x-k8s.io
    kind: GlobalInClusterIPPool
    name: second-shared
  prefix: 24
---
apiVersion: v1
data:
  slices: '{"version":1,"carved":[{"template":{"namespace":"second-fleet","name":"nodes"},"cluster":{"namespace":"second-fleet","name":"prod"},"clusterUID":"43132b02-843d-4580-ad99-c00eed2989fd","network":"second-fleet","ranges":"10.0.0.2-10.0.0.9"}],"backups":[{"template":{"namespace":"second-fleet","name":"nodes"},"uid":"e171a7ed-67f7-4ac5-8edb-75a6b965eac2","network":"second-fleet","ranges":"10.0.0.2-10.0.0.17"},{"template":{"namespace":"second-gone","name":"nodes"},"uid":"9192b09f-328f-498e-b139-9eb85e6c57bb","network":"second-gone","ranges":"10.0.0.2-10.0.0.9"}]}'
kind: ConfigMap
metadata:
  creationTimestamp: "2026-12-31T09:11:53Z"
  name: ippool-slices
  namespace: capi-ippool-system
  uid: 581d094e-27a7-4dca-b6d1-b12bbf1a5c12
