---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: mutating-webhook-configuration
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /adopt-address
  failurePolicy: Ignore
  matchPolicy: Equivalent
  name: adopt-address.ippool.cluster.x-k8s.io
  rules:
  - apiGroups:
    - ipam.cluster.x-k8s.io
    apiVersions:
    - '*'
    operations:
    - CREATE
    resources:
    - ipaddresses
  sideEffects: None
  timeoutSeconds: 6
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /fence-claim
  failurePolicy: Fail
  matchPolicy: Equivalent
  name: fence-claim.ippool.cluster.x-k8s.io
  rules:
  - apiGroups:
    - ipam.cluster.x-k8s.io
    apiVersions:
    - v1beta2
    operations:
    - CREATE
    - UPDATE
    resources:
    - ipaddressclaims
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /fence-ippool
  failurePolicy: Fail
  matchPolicy: Equivalent
  name: fence-ippool.ippool.cluster.x-k8s.io
  rules:
  - apiGroups:
    - cluster.x-k8s.io
    apiVersions:
    - v1beta1
    operations:
    - UPDATE
    resources:
    - ippools
  sideEffects: NoneOnDryRun
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /fence-pool
  failurePolicy: Fail
  matchPolicy: Equivalent
  name: fence-pool.ippool.cluster.x-k8s.io
  rules:
  - apiGroups:
    - ipam.cluster.x-k8s.io
    - ipam.metal3.io
    apiVersions:
    - '*'
    operations:
    - CREATE
    - UPDATE
    resources:
    - '*'
  sideEffects: NoneOnDryRun
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /fence-record
  failurePolicy: Ignore
  matchPolicy: Equivalent
  name: fence-record.ippool.cluster.x-k8s.io
  rules:
  - apiGroups:
    - ipam.cluster.x-k8s.io
    - ipam.metal3.io
    apiVersions:
    - '*'
    operations:
    - UPDATE
    resources:
    - ipaddressclaims
    - ipclaims
  sideEffects: None
  timeoutSeconds: 4
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /reserve-template
  failurePolicy: Fail
  matchPolicy: Equivalent
  name: fence-template.ippool.cluster.x-k8s.io
  rules:
  - apiGroups:
    - cluster.x-k8s.io
    apiVersions:
    - v1beta1
    operations:
    - UPDATE
    resources:
    - ippooltemplates
  sideEffects: NoneOnDryRun
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /guard-address
  failurePolicy: Ignore
  matchPolicy: Equivalent
  name: guard-address.ippool.cluster.x-k8s.io
  rules:
  - apiGroups:
    - ipam.cluster.x-k8s.io
    - ipam.metal3.io
    apiVersions:
    - '*'
    operations:
    - CREATE
    resources:
    - ipaddresses
  sideEffects: NoneOnDryRun
  timeoutSeconds: 6
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /warn-move
  failurePolicy: Ignore
  matchPolicy: Equivalent
  name: head-start.ippool.cluster.x-k8s.io
  rules:
  - apiGroups:
    - cluster.x-k8s.io
    apiVersions:
    - v1beta2
    operations:
    - UPDATE
    resources:
    - clusters
  sideEffects: None
  timeoutSeconds: 4
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /hold-cluster
  failurePolicy: Fail
  matchPolicy: Equivalent
  name: hold-cluster.ippool.cluster.x-k8s.io
  rules:
  - apiGroups:
    - cluster.x-k8s.io
    apiVersions:
    - v1beta2
    operations:
    - CREATE
    - UPDATE
    resources:
    - clusters
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /keep-cluster
  failurePolicy: Ignore
  matchPolicy: Equivalent
  name: keep-cluster.ippool.cluster.x-k8s.io
  rules:
  - apiGroups:
    - cluster.x-k8s.io
    apiVersions:
    - v1beta2
    operations:
    - CREATE
    - UPDATE
    resources:
    - clusters
  sideEffects: None
  timeoutSeconds: 4
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /redirect-claim
  failurePolicy: Fail
  matchPolicy: Equivalent
  name: redirect-claim.ippool.cluster.x-k8s.io
  rules:
  - apiGroups:
    - ipam.cluster.x-k8s.io
    apiVersions:
    - v1beta2
    operations:
    - CREATE
    - UPDATE
    resources:
    - ipaddressclaims
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /validate-reservation
  failurePolicy: Fail
  matchPolicy: Equivalent
  name: validate-reservation.ippool.cluster.x-k8s.io
  rules:
  - apiGroups:
    - cluster.x-k8s.io
    apiVersions:
    - v1beta1
    operations:
    - CREATE
    - UPDATE
    resources:
    - ipreservations
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /verify-pin
  failurePolicy: Fail
  matchPolicy: Equivalent
  name: verify-pin.ippool.cluster.x-k8s.io
  rules:
  - apiGroups:
    - ipam.cluster.x-k8s.io
    - ipam.metal3.io
    apiVersions:
    - '*'
    operations:
    - CREATE
    - UPDATE
    resources:
    - ipaddressclaims
    - ipclaims
  sideEffects: None
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: validating-webhook-configuration
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /access-ippool
  failurePolicy: Fail
  matchPolicy: Equivalent
  name: access.ippool.cluster.x-k8s.io
  rules:
  - apiGroups:
    - cluster.x-k8s.io
    apiVersions:
    - v1beta1
    operations:
    - CREATE
    - UPDATE
    resources:
    - ippools
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /protect-claim
  failurePolicy: Fail
  matchPolicy: Equivalent
  name: protect-claim.ippool.cluster.x-k8s.io
  rules:
  - apiGroups:
    - ipam.cluster.x-k8s.io
    apiVersions:
    - v1beta2
    operations:
    - DELETE
    resources:
    - ipaddressclaims
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /protect-slice
  failurePolicy: Fail
  matchPolicy: Equivalent
  name: protect-slice.ippool.cluster.x-k8s.io
  rules:
  - apiGroups:
    - cluster.x-k8s.io
    apiVersions:
    - v1beta1
    operations:
    - UPDATE
    - DELETE
    resources:
    - ipslices
  sideEffects: NoneOnDryRun
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /record-address
  failurePolicy: Ignore
  matchPolicy: Equivalent
  name: record-address.ippool.cluster.x-k8s.io
  rules:
  - apiGroups:
    - ipam.cluster.x-k8s.io
    - ipam.metal3.io
    apiVersions:
    - '*'
    operations:
    - DELETE
    resources:
    - ipaddresses
  sideEffects: NoneOnDryRun
  timeoutSeconds: 6
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /scale-down
  failurePolicy: Ignore
  matchPolicy: Equivalent
  name: scale-down.ippool.cluster.x-k8s.io
  rules:
  - apiGroups:
    - apps
    apiVersions:
    - v1
    operations:
    - UPDATE
    resources:
    - deployments
  sideEffects: NoneOnDryRun
  timeoutSeconds: 28
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /validate-claim-template
  failurePolicy: Fail
  matchPolicy: Equivalent
  name: validate-claim-template.ippool.cluster.x-k8s.io
  rules:
  - apiGroups:
    - cluster.x-k8s.io
    apiVersions:
    - v1beta1
    operations:
    - CREATE
    - UPDATE
    resources:
    - ipaddressclaimtemplates
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /validate-class
  failurePolicy: Ignore
  matchPolicy: Equivalent
  name: validate-class.ippool.cluster.x-k8s.io
  rules:
  - apiGroups:
    - cluster.x-k8s.io
    apiVersions:
    - v1beta2
    operations:
    - CREATE
    - UPDATE
    resources:
    - clusterclasses
  sideEffects: None
  timeoutSeconds: 4
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /validate-template
  failurePolicy: Fail
  matchPolicy: Equivalent
  name: validate-template.ippool.cluster.x-k8s.io
  rules:
  - apiGroups:
    - cluster.x-k8s.io
    apiVersions:
    - v1beta1
    operations:
    - CREATE
    - UPDATE
    resources:
    - ippooltemplates
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /validate-ippool
  failurePolicy: Fail
  matchPolicy: Equivalent
  name: validate.ippool.cluster.x-k8s.io
  rules:
  - apiGroups:
    - cluster.x-k8s.io
    apiVersions:
    - v1beta1
    operations:
    - CREATE
    - UPDATE
    resources:
    - ippools
  sideEffects: None
