# Most webhooks fail closed, so these conditions keep them from the writes that do not need the manager.
# controller-gen has no markers for them.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: mutating-webhook-configuration
webhooks:
- name: fence-claim.ippool.cluster.x-k8s.io
  matchConditions:
  - name: not-the-manager
    expression: "!has(request.options.fieldManager) || request.options.fieldManager != 'ippool-manager'"
  - name: is-a-copy-or-drops-our-annotations
    expression: >-
      oldObject == null
      ? object.metadata.?labels['ippool.cluster.x-k8s.io/claim'].hasValue()
      : (oldObject.metadata.?annotations['ippool.cluster.x-k8s.io/fenced'].hasValue()
      && !object.metadata.?annotations['ippool.cluster.x-k8s.io/fenced'].hasValue())
      || (oldObject.metadata.?annotations['ippool.cluster.x-k8s.io/redirected-from'].hasValue()
      && !object.metadata.?annotations['ippool.cluster.x-k8s.io/redirected-from'].hasValue()
      && object.metadata.?annotations['clusterctl.cluster.x-k8s.io/delete-for-move'].hasValue())
- name: fence-ippool.ippool.cluster.x-k8s.io
  matchConditions:
  - name: not-the-manager
    expression: "!has(request.options.fieldManager) || request.options.fieldManager != 'ippool-manager'"
  - name: drops-the-ledger
    expression: >-
      oldObject.metadata.?annotations['ippool.cluster.x-k8s.io/ledger'].hasValue()
      && !object.metadata.?annotations['ippool.cluster.x-k8s.io/ledger'].hasValue()
- name: fence-pool.ippool.cluster.x-k8s.io
  objectSelector:
    matchExpressions:
    - {key: ippool.cluster.x-k8s.io/pool, operator: Exists}
  matchConditions:
  - name: not-the-manager
    expression: "!has(request.options.fieldManager) || request.options.fieldManager != 'ippool-manager'"
  - name: is-a-copy-or-replaces-the-marker-or-the-pause
    expression: >-
      oldObject == null
      || (oldObject.metadata.?annotations['cluster.x-k8s.io/paused'].orValue('ippool.cluster.x-k8s.io') != 'ippool.cluster.x-k8s.io'
      && !object.metadata.?annotations['cluster.x-k8s.io/paused'].hasValue()
      && oldObject.metadata.?annotations['ippool.cluster.x-k8s.io/marker'].orValue('').matches('"(holds|standby)":'))
      || (object.metadata.?annotations['ippool.cluster.x-k8s.io/marker'].orValue('')
      != oldObject.metadata.?annotations['ippool.cluster.x-k8s.io/marker'].orValue('')
      && (object.metadata.?annotations['ippool.cluster.x-k8s.io/marker'].hasValue()
      || object.metadata.?annotations['clusterctl.cluster.x-k8s.io/delete-for-move'].hasValue()
      || oldObject.metadata.?annotations['cluster.x-k8s.io/paused'].hasValue()
      || oldObject.metadata.?annotations['ippool.cluster.x-k8s.io/marker'].orValue('').matches('"(holds|left|arrived|granted|spare)":')))
- name: fence-record.ippool.cluster.x-k8s.io
  matchConditions:
  - name: not-the-manager
    expression: "!has(request.options.fieldManager) || request.options.fieldManager != 'ippool-manager'"
  - name: drops-the-record
    expression: >-
      oldObject.metadata.?annotations['ippool.cluster.x-k8s.io/record'].hasValue()
      && !object.metadata.?annotations['ippool.cluster.x-k8s.io/record'].hasValue()
- name: fence-template.ippool.cluster.x-k8s.io
  matchConditions:
  - name: is-about-to-be-moved
    expression: >-
      object.metadata.?annotations['clusterctl.cluster.x-k8s.io/delete-for-move'].hasValue()
      && !oldObject.metadata.?annotations['clusterctl.cluster.x-k8s.io/delete-for-move'].hasValue()
  # recover --abort must be able to remove the copies from a target whose manager is down.
  - name: is-no-copy
    expression: "object.metadata.?annotations['clusterctl.cluster.x-k8s.io/delete-for-move'].orValue('') != 'copy'"
- name: validate-reservation.ippool.cluster.x-k8s.io
  matchConditions:
  - name: neither-the-manager-nor-the-plugin
    expression: "!has(request.options.fieldManager) || !(request.options.fieldManager in ['ippool-manager', 'ippool-plugin'])"
  - name: changes-the-addresses
    expression: >-
      oldObject == null || object.?spec.addresses != oldObject.?spec.addresses
      || object.metadata.?annotations['ippool.cluster.x-k8s.io/cidrs'] != oldObject.metadata.?annotations['ippool.cluster.x-k8s.io/cidrs']
- name: guard-address.ippool.cluster.x-k8s.io
  matchConditions:
  - name: not-a-copy-by-clusterctl
    expression: "!object.metadata.?managedFields.orValue([]).exists(entry, entry.?manager.orValue('') == 'clusterctl')"
- name: adopt-address.ippool.cluster.x-k8s.io
  matchConditions:
  - name: only-its-pool-owns-it
    expression: >-
      object.metadata.?ownerReferences.orValue([]).map(owner, owner.?kind.orValue('')) == [object.?spec.poolRef.kind.orValue('')]
- name: head-start.ippool.cluster.x-k8s.io
  matchConditions:
  # clusterctl's requests name no field manager. The API server takes it from the user agent, into managedFields.
  - name: clusterctl-pauses
    expression: >-
      object.?spec.paused.orValue(false) && !oldObject.?spec.paused.orValue(false)
      && object.metadata.?managedFields.orValue([]).exists(entry,
      entry.?manager.orValue('') == 'clusterctl' && entry.?fieldsV1['f:spec']['f:paused'].hasValue())
- name: hold-cluster.ippool.cluster.x-k8s.io
  matchConditions:
  - name: not-the-manager
    expression: "!has(request.options.fieldManager) || request.options.fieldManager != 'ippool-manager'"
  - name: names-templates-or-drops-the-hold
    expression: >-
      oldObject == null
      ? object.metadata.?annotations['ippool.cluster.x-k8s.io/claims'].orValue('') != ''
      : oldObject.metadata.?annotations['ippool.cluster.x-k8s.io/held'].hasValue() && !has(oldObject.metadata.deletionTimestamp)
      && !['ippool.cluster.x-k8s.io/held', 'cluster.x-k8s.io/paused'].all(key, object.metadata.?annotations[key].hasValue())
- name: keep-cluster.ippool.cluster.x-k8s.io
  matchConditions:
  - name: not-the-manager
    expression: "!has(request.options.fieldManager) || request.options.fieldManager != 'ippool-manager'"
  - name: has-a-class-or-changes-what-has-addresses
    expression: >-
      oldObject == null
      ? object.?spec.topology.hasValue() && object.metadata.?annotations['ippool.cluster.x-k8s.io/claims'].orValue('') == ''
      : ['ippool.cluster.x-k8s.io/claims', 'ippool.cluster.x-k8s.io/skip'].exists(key, object.metadata.?annotations[key] != oldObject.metadata.?annotations[key])
      || object.?spec.topology.workers != oldObject.?spec.topology.workers
      && (object.?spec.topology.workers.machineDeployments.orValue([]) + object.?spec.topology.workers.machinePools.orValue([])).exists(part, has(part.variables))
      || ['ippool.cluster.x-k8s.io/held', 'ippool.cluster.x-k8s.io/claimed'].exists(key, oldObject.metadata.?annotations[key].hasValue())
      && (object.metadata.?annotations != oldObject.metadata.?annotations
      || object.?spec.topology.variables != oldObject.?spec.topology.variables
      || object.?spec.topology.classRef != oldObject.?spec.topology.classRef
      || object.?spec.controlPlaneEndpoint != oldObject.?spec.controlPlaneEndpoint)
- name: redirect-claim.ippool.cluster.x-k8s.io
  matchConditions:
  - name: names-an-ippool-or-a-template
    expression: >-
      string(object.?spec.poolRef.kind.orValue('')).trim().lowerAscii() in ['ippool', 'ippooltemplate']
      && string(object.?spec.poolRef.apiGroup.orValue('')).split('/')[0].trim().lowerAscii() == 'cluster.x-k8s.io'
- name: verify-pin.ippool.cluster.x-k8s.io
  matchConditions:
  - name: sets-or-changes-a-pin
    expression: >-
      object.metadata.?annotations['ippool.cluster.x-k8s.io/address'].hasValue()
      && (oldObject == null
      || object.metadata.?annotations['ippool.cluster.x-k8s.io/address'] != oldObject.metadata.?annotations['ippool.cluster.x-k8s.io/address'])
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: validating-webhook-configuration
webhooks:
- name: access.ippool.cluster.x-k8s.io
  matchConditions:
  - name: steers-the-pool
    expression: >-
      oldObject == null || object.spec != oldObject.spec
      || [object, oldObject].exists(o, o.metadata.?annotations.orValue({}).exists(key,
      (key.startsWith('ippool.cluster.x-k8s.io/')
      || key in ['cluster.x-k8s.io/paused', 'clusterctl.cluster.x-k8s.io/block-move', 'clusterctl.cluster.x-k8s.io/delete-for-move'])
      && object.metadata.?annotations[key] != oldObject.metadata.?annotations[key]))
  # Administrators and the manager pass in any case, and so need no running manager.
  - name: may-not-patch-every-pool
    expression: "!authorizer.group(object.spec.providerRef.apiVersion.split('/')[0]).resource('*').check('patch').allowed()"
- name: validate.ippool.cluster.x-k8s.io
  matchConditions:
  - name: is-new-or-sets-a-redirect-or-preallocates
    expression: >-
      oldObject == null || object.spec.?redirectTo.orValue('') != '' && object.spec.?redirectTo != oldObject.spec.?redirectTo
      || has(object.spec.preAllocations) && object.spec.?preAllocations != oldObject.spec.?preAllocations
- name: validate-template.ippool.cluster.x-k8s.io
  matchConditions:
  - name: changes-the-spec-or-lists-reservations
    expression: >-
      oldObject == null || object.spec != oldObject.spec
      || object.metadata.?annotations['ippool.cluster.x-k8s.io/reserved'].hasValue()
      && object.metadata.?annotations['ippool.cluster.x-k8s.io/reserved'] != oldObject.metadata.?annotations['ippool.cluster.x-k8s.io/reserved']
- name: validate-claim-template.ippool.cluster.x-k8s.io
  matchConditions:
  - name: changes-the-spec
    expression: oldObject == null || object.spec != oldObject.spec
- name: validate-class.ippool.cluster.x-k8s.io
  matchConditions:
  - name: names-templates-and-changes-them-or-the-variables
    expression: >-
      ['ippool.cluster.x-k8s.io/claims', 'ippool.cluster.x-k8s.io/templates'].exists(key, object.metadata.?annotations[key].hasValue()
      && (oldObject == null || object.?spec.variables != oldObject.?spec.variables || object.metadata.?annotations[key] != oldObject.metadata.?annotations[key]))
- name: protect-slice.ippool.cluster.x-k8s.io
  matchConditions:
  # recover --abort must be able to remove the copies from a target whose manager is down.
  - name: is-deleted-or-about-to-be-moved
    expression: >-
      !oldObject.metadata.?annotations['clusterctl.cluster.x-k8s.io/delete-for-move'].hasValue()
      && (object == null || object.metadata.?annotations['clusterctl.cluster.x-k8s.io/delete-for-move'].orValue('copy') != 'copy')
- name: scale-down.ippool.cluster.x-k8s.io
  objectSelector:
    matchExpressions:
    - {key: cluster.x-k8s.io/provider, operator: Exists}
  matchConditions:
  - name: stops-an-ipam-provider
    expression: >-
      object.metadata.?labels['cluster.x-k8s.io/provider'].orValue('').startsWith('ipam-')
      && object.?spec.replicas.orValue(1) == 0 && oldObject.?spec.replicas.orValue(1) > 0
  # Otherwise a tenant could pause pools with a Deployment of its own.
  - name: may-delete-the-guard
    expression: authorizer.group('admissionregistration.k8s.io').resource('mutatingwebhookconfigurations').check('delete').allowed()
- name: record-address.ippool.cluster.x-k8s.io
  matchConditions:
  - name: not-moved
    expression: "!oldObject.metadata.?annotations['clusterctl.cluster.x-k8s.io/delete-for-move'].hasValue()"
- name: protect-claim.ippool.cluster.x-k8s.io
  objectSelector:
    matchExpressions:
    - {key: ippool.cluster.x-k8s.io/claim-template, operator: Exists}
  matchConditions:
  - name: has-been-given-to-its-cluster
    expression: "['cluster.x-k8s.io/cluster-name', 'ippool.cluster.x-k8s.io/retained-for'].exists(key, oldObject.metadata.?labels[key].hasValue())"
  - name: neither-moved-nor-a-waiting-copy
    expression: >-
      !['clusterctl.cluster.x-k8s.io/delete-for-move', 'ippool.cluster.x-k8s.io/fenced'].exists(key, oldObject.metadata.?annotations[key].hasValue())
