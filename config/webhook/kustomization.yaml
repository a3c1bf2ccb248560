apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
- manifests.yaml
- service.yaml

patches:
- path: match_conditions.yaml
- target: {group: admissionregistration.k8s.io}
  patch: |
    - op: add
      path: /metadata/annotations
      value: {cert-manager.io/inject-ca-from: NAMESPACE/CERTIFICATE}
