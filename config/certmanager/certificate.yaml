apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: self-signed
  namespace: system
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: webhook
  namespace: system
spec:
  # config/default fills in the upper-case parts.
  dnsNames:
  - SERVICE.NAMESPACE.svc
  issuerRef:
    kind: Issuer
    name: ISSUER
  secretName: capi-ippool-webhook-cert
