# The guard fails open, so this policy keeps a reserved IP from being handed out while no manager runs.
# It cannot see a pool's network, or that the pool has arrived. So it may refuse an address that the guard would pass.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: reserved-address
spec:
  # With Fail, every IPAddress would be refused while the IPReservation CRD is missing.
  failurePolicy: Ignore
  paramKind: {apiVersion: cluster.x-k8s.io/v1beta1, kind: IPReservation}
  matchConstraints:
    # The policy is evaluated once for each reservation, so it must not be for what the guard has passed.
    objectSelector:
      matchExpressions:
      - {key: ippool.cluster.x-k8s.io/ip, operator: DoesNotExist}
    resourceRules:
    - {apiGroups: [ipam.cluster.x-k8s.io, ipam.metal3.io], apiVersions: ["*"], resources: [ipaddresses], operations: [CREATE]}
  matchConditions:
  # A provider makes the claim an owner, and a backup tool drops owners.
  - name: is-no-copy
    expression: >-
      object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind in ['IPAddressClaim', 'IPClaim'])
      && !object.metadata.?managedFields.orValue([]).exists(entry, entry.?manager.orValue('') == 'clusterctl')
  variables:
  - name: cidrs
    expression: params.metadata.?annotations['ippool.cluster.x-k8s.io/cidrs'].orValue('').split(' ').filter(text, text != '')
  - name: isPrefix
    expression: object.?spec.poolRef.kind.orValue('').endsWith('PrefixPool')
  validations:
  - expression: >-
      !variables.cidrs.exists(text, cidr(text).containsIP(string(object.spec.address))
      || variables.isPrefix && cidr(string(object.spec.address) + '/' + string(object.spec.prefix)).containsCIDR(text))
    messageExpression: >-
      'IPReservation ' + params.metadata.name + ' has this address, and no IPPool manager has passed it: check that one is running'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: reserved-address
spec:
  policyName: reserved-address
  validationActions: [Deny]
  paramRef:
    parameterNotFoundAction: Allow
    selector: {}
