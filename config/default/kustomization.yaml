apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: capi-ippool-system
namePrefix: capi-ippool-

labels:
- includeSelectors: true
  pairs:
    cluster.x-k8s.io/provider: ipam-ippool

resources:
- namespace.yaml
- ../crd
- ../rbac
- ../manager
- ../webhook
- ../policy
- ../certmanager

# The certificate needs the Service's final name, and the webhook configurations the certificate's.
replacements:
- source: {kind: Service, name: webhook-service, fieldPath: metadata.name}
  targets:
  - select: {kind: Certificate}
    fieldPaths: [spec.dnsNames.0]
    options: {delimiter: ., index: 0}
- source: {kind: Service, name: webhook-service, fieldPath: metadata.namespace}
  targets:
  - select: {kind: Certificate}
    fieldPaths: [spec.dnsNames.0]
    options: {delimiter: ., index: 1}
- source: {kind: Issuer, name: self-signed, fieldPath: metadata.name}
  targets:
  - select: {kind: Certificate}
    fieldPaths: [spec.issuerRef.name]
- source: {kind: Certificate, name: webhook, fieldPath: metadata.namespace}
  targets:
  - select: {group: admissionregistration.k8s.io, name: .*-webhook-configuration}
    fieldPaths: ["metadata.annotations.[cert-manager.io/inject-ca-from]"]
    options: {delimiter: /, index: 0}
- source: {kind: Certificate, name: webhook, fieldPath: metadata.name}
  targets:
  - select: {group: admissionregistration.k8s.io, name: .*-webhook-configuration}
    fieldPaths: ["metadata.annotations.[cert-manager.io/inject-ca-from]"]
    options: {delimiter: /, index: 1}

# kustomize takes admission policies for namespaced, and gives them the namespace above.
transformers:
- |
  apiVersion: builtin
  kind: PatchTransformer
  metadata: {name: cluster-scoped-policies}
  target: {kind: ValidatingAdmissionPolicy.*}
  patch: '[{"op": "remove", "path": "/metadata/namespace"}]'
