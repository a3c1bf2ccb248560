---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  labels:
    cluster.x-k8s.io/v1beta1: v1beta1
    cluster.x-k8s.io/v1beta2: v1beta1
    clusterctl.cluster.x-k8s.io: ""
    clusterctl.cluster.x-k8s.io/move-hierarchy: ""
  name: ippools.cluster.x-k8s.io
spec:
  group: cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: IPPool
    listKind: IPPoolList
    plural: ippools
    shortNames:
    - cipp
    singular: ippool
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - description: Kind of the concrete pool
      jsonPath: .spec.providerRef.kind
      name: Kind
      type: string
    - description: Name of the concrete pool
      jsonPath: .spec.providerRef.name
      name: Pool
      type: string
    - description: The pool is wrapped and sound
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - description: The concrete pool is paused
      jsonPath: .status.conditions[?(@.type=="Paused")].status
      name: Paused
      type: string
    - description: A move would lose no address
      jsonPath: .status.conditions[?(@.type=="Movable")].status
      name: Movable
      priority: 10
      type: string
    - description: Addresses in the pool
      jsonPath: .status.addresses.total
      name: Total
      type: integer
    - description: Allocated addresses
      jsonPath: .status.addresses.used
      name: Used
      type: integer
    - description: Addresses left
      jsonPath: .status.addresses.free
      name: Free
      type: integer
    - description: Time since creation
      jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: IPPool wraps an IPAM provider's pool, so that the pool pauses
          with its Clusters and comes whole through a move.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: spec is the desired state of the IPPool.
            properties:
              clusterName:
                description: |-
                  clusterName names a Cluster in this namespace. The concrete pool is paused whenever that Cluster is.
                  It is immutable, and cannot be used with a cluster-scoped pool.
                maxLength: 63
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: must be the name of a Cluster, in lower case and without
                    spaces
                  rule: self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
              paused:
                description: paused stops the concrete pool from allocating and releasing
                  addresses, and readies it for a move.
                type: boolean
              preAllocations:
                description: preAllocations keep IPs for claims in this namespace
                  that do not exist yet. Each works as a pin on that claim would.
                items:
                  description: PreAllocation is one IP for one claim.
                  properties:
                    address:
                      description: address is the IP.
                      maxLength: 64
                      minLength: 1
                      type: string
                    claimName:
                      description: claimName is the name that the claim will have.
                      maxLength: 253
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: must be the name of a claim, in lower case and without
                          spaces or a namespace
                        rule: self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                  required:
                  - address
                  - claimName
                  type: object
                maxItems: 1024
                type: array
                x-kubernetes-list-map-keys:
                - claimName
                x-kubernetes-list-type: map
              providerRef:
                description: |-
                  providerRef names the concrete pool: the provider's object that allocates the addresses.
                  It is in the IPPool's namespace or cluster-scoped, and may be created later.
                properties:
                  apiVersion:
                    description: |-
                      apiVersion is the group and version of the concrete pool. The version is ignored:
                      the pool is always read and written at the storage version of its CRD.
                    maxLength: 317
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: must be the group/version of an IPAM provider's pool,
                        in lower case and without spaces, such as ipam.cluster.x-k8s.io/v1alpha2
                      rule: self.matches('^[a-z0-9][-.a-z0-9]*/[a-z0-9]+$')
                  kind:
                    description: kind is the kind of the concrete pool, such as InClusterIPPool.
                    maxLength: 63
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: must be a kind without spaces or a group, such as InClusterIPPool
                      rule: self.matches('^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$')
                  name:
                    description: name is the name of the concrete pool.
                    maxLength: 253
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: must be the name of the pool, in lower case and without
                        spaces or a namespace
                      rule: self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                required:
                - apiVersion
                - kind
                - name
                type: object
                x-kubernetes-validations:
                - message: 'the group, kind and name are immutable: delete the IPPool
                    and create it again, which leaves the pool and its addresses alone'
                  rule: self.apiVersion.split('/')[0] == oldSelf.apiVersion.split('/')[0]
                    && self.kind == oldSelf.kind && self.name == oldSelf.name
              redirectTo:
                description: |-
                  redirectTo names another IPPool in this namespace, to which new claims that name this one go.
                  Claims that exist keep their pool and their IP.
                maxLength: 253
                type: string
                x-kubernetes-validations:
                - message: must be the name of an IPPool in this namespace, in lower
                    case and without spaces
                  rule: self.matches('^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$')
            required:
            - providerRef
            type: object
            x-kubernetes-validations:
            - fieldPath: .clusterName
              message: 'clusterName is immutable: delete the IPPool and create it
                again, which leaves the pool and its addresses alone'
              rule: has(self.clusterName) == has(oldSelf.clusterName) && (!has(self.clusterName)
                || self.clusterName == oldSelf.clusterName)
          status:
            description: status is the observed state of the IPPool.
            minProperties: 1
            properties:
              addresses:
                description: addresses counts the addresses of the whole concrete
                  pool.
                minProperties: 1
                properties:
                  free:
                    description: free is the number of addresses left.
                    format: int64
                    minimum: 0
                    type: integer
                  total:
                    description: total is the number of addresses that the pool can
                      allocate.
                    format: int64
                    minimum: 0
                    type: integer
                  used:
                    description: used is the number of allocated addresses.
                    format: int64
                    minimum: 0
                    type: integer
                type: object
              claims:
                description: claims counts the claims on the concrete pool in this
                  namespace, whichever of the two pools they name.
                minProperties: 1
                properties:
                  bound:
                    description: bound is the number of claims that have an address.
                    format: int32
                    minimum: 0
                    type: integer
                  pending:
                    description: pending is the number of claims that wait for an
                      address.
                    format: int32
                    minimum: 0
                    type: integer
                type: object
              conditions:
                description: |-
                  conditions are the observations of the IPPool's state: Ready, Paused, Movable, Overlapping and Deleting,
                  UpToDate if it was stamped from a template, and Drained if it redirects.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: observedGeneration is the generation that this status
                  describes.
                format: int64
                minimum: 1
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
