# Nobody can see whether the clusterctl of an aborted move is still running. These policies keep it from going on.
# They run in the API server, so they hold while no manager does.
#
# On the source, clusterctl annotates each object before it deletes it, and gives up if that is refused.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: aborted-move-source
spec:
  # With Fail, every update in the cluster would be refused while the IPPool CRD is missing.
  failurePolicy: Ignore
  paramKind: {apiVersion: cluster.x-k8s.io/v1beta1, kind: IPPool}
  matchConstraints:
    resourceRules:
    - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [UPDATE], scope: Namespaced}
  validations:
  - expression: >-
      !object.metadata.?annotations['clusterctl.cluster.x-k8s.io/delete-for-move'].hasValue()
      || oldObject.metadata.?annotations['clusterctl.cluster.x-k8s.io/delete-for-move'].hasValue()
      || has(request.options.fieldManager) && request.options.fieldManager == 'ippool-plugin'
    message: >-
      the move of this namespace was aborted, so clusterctl may delete nothing here:
      stop clusterctl, and run kubectl ippool recover to see how to go on
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: aborted-move-source
spec:
  policyName: aborted-move-source
  validationActions: [Deny]
  # The policy is evaluated once for each IPPool that this selects, on every update in its namespace. So only one has the label.
  paramRef:
    parameterNotFoundAction: Allow
    selector:
      matchExpressions:
      - {key: ippool.cluster.x-k8s.io/move-aborted, operator: Exists}
---
# On the target, clusterctl would copy a Cluster that the source has unpaused, and both sides would run it.
# A new object's fields all belong to its creator, and only a copy comes with Cluster API's finalizer.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: aborted-move-target
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    - {apiGroups: [cluster.x-k8s.io], apiVersions: ["*"], resources: [clusters], operations: [CREATE]}
  validations:
  - expression: >-
      object.?spec.paused.orValue(false)
      || !('cluster.cluster.x-k8s.io' in object.metadata.?finalizers.orValue([]))
      || !object.metadata.?managedFields.orValue([]).exists(entry, entry.?manager.orValue('') == 'clusterctl')
    message: >-
      spec.paused is not set, so this Cluster is running in the management cluster that clusterctl copies it from:
      stop clusterctl, and run kubectl ippool recover to see how to go on
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: aborted-move-target
spec:
  policyName: aborted-move-target
  validationActions: [Deny]
