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
  name: ippooltemplates.cluster.x-k8s.io
spec:
  group: cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: IPPoolTemplate
    listKind: IPPoolTemplateList
    plural: ippooltemplates
    shortNames:
    - cippt
    singular: ippooltemplate
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - description: Kind of the stamped pools
      jsonPath: .spec.provider.kind
      name: Kind
      type: string
    - description: The template can serve its Clusters
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - description: Clusters that have their pool
      jsonPath: .status.clusters.served
      name: Served
      type: integer
    - description: Clusters that have none yet
      jsonPath: .status.clusters.waiting
      name: Waiting
      type: integer
    - description: Addresses left to carve
      jsonPath: .status.addresses.free
      name: Free
      type: integer
    - description: Further Clusters that fit
      jsonPath: .status.roomForClusters
      name: Room
      priority: 1
      type: integer
    - description: Time since creation
      jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: IPPoolTemplate gives each Cluster of a ClusterClass a pool of
          its own, or a range in its variables.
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
            description: spec is the desired state of the IPPoolTemplate.
            properties:
              allowedNamespaces:
                description: |-
                  allowedNamespaces selects the other namespaces whose Clusters may use the template.
                  An empty selector selects all of them. Without one, only Clusters in the template's namespace may.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              carve:
                description: carve gives each Cluster a slice of its own, as the pool's
                  spec.addresses or in the outputs.
                properties:
                  addressCount:
                    description: addressCount is the number of addresses that each
                      Cluster gets.
                    format: int32
                    maximum: 16777216
                    minimum: 1
                    type: integer
                  addressCountVariable:
                    description: |-
                      addressCountVariable names a topology variable whose value replaces addressCount for the Clusters that have it.
                      A Cluster for which it is 0 gets no pool.
                    maxLength: 256
                    minLength: 1
                    type: string
                  from:
                    description: |-
                      from lists the addresses to carve from: single IPs, ranges such as 10.0.1.0-10.0.1.99, or CIDRs.
                      It may only be appended to. Its slices get the prefix and the gateway in provider.spec. It is optional once
                      there are subnets, among which it comes first and has the name default.
                    items:
                      maxLength: 128
                      type: string
                    maxItems: 256
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: atomic
                  keepFree:
                    description: keepFree makes a slice grow within its subnet, so
                      that this many addresses stay free for a rollout's surge.
                    format: int32
                    maximum: 16777216
                    minimum: 0
                    type: integer
                  maxAddressCount:
                    description: maxAddressCount is the size past which keepFree does
                      not grow a slice. It is required with keepFree.
                    format: int32
                    maximum: 16777216
                    minimum: 1
                    type: integer
                  subnetVariable:
                    description: |-
                      subnetVariable names a topology variable whose value is the name of a Cluster's subnet.
                      A Cluster without it gets the first subnet that has room.
                    maxLength: 256
                    minLength: 1
                    type: string
                  subnets:
                    description: subnets are more addresses to carve from, each with
                      its own prefix and gateway. A slice lies in one of them.
                    items:
                      description: Subnet is addresses to carve from that share a
                        prefix and a gateway.
                      properties:
                        closed:
                          description: closed keeps new slices out of the subnet.
                            Those that it has stay, and can grow.
                          type: boolean
                        from:
                          description: from lists single IPs, ranges or CIDRs. It
                            may only be appended to.
                          items:
                            maxLength: 128
                            type: string
                          maxItems: 256
                          minItems: 1
                          type: array
                          x-kubernetes-list-type: atomic
                        gateway:
                          description: gateway becomes the pool's spec.gateway. Without
                            one, the pool has none.
                          maxLength: 128
                          type: string
                        name:
                          description: name is what subnetVariable, the status and
                            the metrics call the subnet.
                          maxLength: 63
                          minLength: 1
                          type: string
                          x-kubernetes-validations:
                          - message: must be a name in lower case and without spaces,
                              such as rack-b
                            rule: self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                        prefix:
                          description: prefix is the length of the subnet's prefix,
                            which becomes the pool's spec.prefix.
                          format: int32
                          maximum: 128
                          minimum: 1
                          type: integer
                      required:
                      - from
                      - name
                      - prefix
                      type: object
                    maxItems: 64
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                required:
                - addressCount
                type: object
              metadata:
                description: metadata is given to the pool and its IPPool, or to the
                  IPSlice.
                properties:
                  labels:
                    additionalProperties:
                      type: string
                    description: labels are put on the concrete pool and on the IPPool.
                    maxProperties: 64
                    type: object
                type: object
              outputs:
                description: outputs write each Cluster's slice into its topology
                  variables, in place of a pool.
                items:
                  description: Output puts one fact about a slice into a variable.
                  properties:
                    value:
                      description: value is what the variable gets.
                      enum:
                      - Ranges
                      - First
                      - Last
                      - CIDR
                      - Gateway
                      - Prefix
                      type: string
                    variable:
                      description: variable is a topology variable, or a part of one,
                        such as ipv4Config.addresses or lb.ranges[0].start.
                      maxLength: 256
                      minLength: 1
                      type: string
                  required:
                  - value
                  - variable
                  type: object
                maxItems: 16
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
              provider:
                description: provider describes the concrete pool that each Cluster
                  gets.
                properties:
                  apiVersion:
                    description: apiVersion is the group and version of the pool.
                      The version is ignored, as in an IPPool.
                    maxLength: 317
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: must be the group/version of an IPAM provider's pool,
                        in lower case and without spaces, such as ipam.cluster.x-k8s.io/v1alpha2
                      rule: self.matches('^[a-z0-9][-.a-z0-9]*/[a-z0-9]+$')
                  kind:
                    description: kind is a namespaced kind of pool, such as InClusterIPPool.
                    maxLength: 63
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: must be a kind without spaces or a group, such as InClusterIPPool
                      rule: self.matches('^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$')
                  spec:
                    description: spec is the pool's spec, as the storage version of
                      its CRD has it.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - apiVersion
                - kind
                type: object
                x-kubernetes-validations:
                - message: 'the group and kind are immutable: create another template'
                  rule: self.apiVersion.split('/')[0] == oldSelf.apiVersion.split('/')[0]
                    && self.kind == oldSelf.kind
              reclaimPolicy:
                description: reclaimPolicy Retain keeps a Cluster's pool or slice
                  for the next Cluster of that name. The default is Delete.
                enum:
                - Delete
                - Retain
                type: string
              variables:
                description: variables put the values of a Cluster's topology variables
                  into the pool's spec.
                items:
                  description: TemplateVariable puts one value into the pool's spec.
                  properties:
                    name:
                      description: name is a topology variable, or a field of one,
                        such as network.gateway.
                      maxLength: 256
                      minLength: 1
                      type: string
                    path:
                      description: path is the JSON pointer to the field that gets
                        the value, such as /spec/gateway.
                      maxLength: 256
                      minLength: 1
                      type: string
                  required:
                  - name
                  - path
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
            type: object
            x-kubernetes-validations:
            - fieldPath: .carve
              message: 'carve cannot be added or removed: create another template'
              rule: has(self.carve) == has(oldSelf.carve)
            - message: give either provider, for a pool, or outputs, for a range in
                the Cluster's variables
              rule: has(self.provider) != has(self.outputs)
            - fieldPath: .outputs
              message: 'outputs cannot take the place of provider, nor provider theirs:
                create another template'
              rule: has(self.outputs) == has(oldSelf.outputs)
          status:
            description: status is the observed state of the IPPoolTemplate.
            minProperties: 1
            properties:
              addresses:
                description: addresses counts the addresses in all subnets that a
                  slice can have. Used ones belong to some pool, or are reserved.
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
              clusters:
                description: clusters counts the Clusters whose class names the template.
                minProperties: 1
                properties:
                  served:
                    description: served is the number of Clusters that have what the
                      template gives.
                    format: int32
                    minimum: 0
                    type: integer
                  waiting:
                    description: waiting is the number of Clusters that do not have
                      it yet. Their IPPoolsReady condition says why.
                    format: int32
                    minimum: 0
                    type: integer
                type: object
              conditions:
                description: 'conditions are the observations of the template''s state:
                  Ready, and SlicesReclaimed if it carves.'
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
              roomForClusters:
                description: |-
                  roomForClusters is how many more Clusters of the default size are sure to get a slice.
                  With subnetVariable that is the room in the fullest open subnet.
                format: int64
                minimum: 0
                type: integer
              subnets:
                description: subnets counts the addresses of each subnet.
                items:
                  description: SubnetStatus counts the addresses of one subnet. Counts
                    are capped at 2^53-1.
                  properties:
                    carved:
                      description: carved is the number of addresses in the template's
                        slices in this management cluster.
                      format: int64
                      type: integer
                    closed:
                      description: closed is true if the subnet takes no new slices.
                      type: boolean
                    free:
                      description: free is the number of addresses left to carve.
                      format: int64
                      type: integer
                    name:
                      description: name is the subnet's, or default for carve.from.
                      maxLength: 63
                      minLength: 1
                      type: string
                    reserved:
                      description: 'reserved is the number of other addresses that
                        are taken: by slices elsewhere, by other pools or by gateways.'
                      format: int64
                      type: integer
                    roomForClusters:
                      description: roomForClusters is how many more slices of the
                        default size fit.
                      format: int64
                      type: integer
                  required:
                  - name
                  type: object
                maxItems: 65
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
