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
  name: ipaddressclaimtemplates.cluster.x-k8s.io
spec:
  group: cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: IPAddressClaimTemplate
    listKind: IPAddressClaimTemplateList
    plural: ipaddressclaimtemplates
    shortNames:
    - ipact
    singular: ipaddressclaimtemplate
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - description: Pool that the claims name
      jsonPath: .spec.poolRef.name
      name: Pool
      type: string
    - description: Topology variable that gets the IP
      jsonPath: .spec.variable
      name: Variable
      type: string
    - description: The template can serve its Clusters
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - description: Clusters that have their addresses
      jsonPath: .status.clusters.served
      name: Served
      type: integer
    - description: Clusters that do not
      jsonPath: .status.clusters.waiting
      name: Waiting
      type: integer
    - description: Time since creation
      jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: IPAddressClaimTemplate gives each Cluster that names it addresses
          from a pool, such as its control plane's VIP.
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
            description: spec is the desired state of the IPAddressClaimTemplate.
            properties:
              allowedNamespaces:
                description: |-
                  allowedNamespaces selects the other namespaces whose Clusters may use the template through their class.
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
              controlPlaneEndpoint:
                description: controlPlaneEndpoint makes the IP the host of the Cluster's
                  spec.controlPlaneEndpoint.
                properties:
                  port:
                    default: 6443
                    description: port is for the Clusters that give none.
                    format: int32
                    maximum: 65535
                    minimum: 1
                    type: integer
                type: object
              count:
                description: count gives each Cluster that many claims, and the variable
                  a list. Raising it appends, and lowering it releases nothing that
                  a Cluster has been given.
                format: int32
                maximum: 64
                minimum: 1
                type: integer
              metadata:
                description: metadata is given to new claims.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: annotations are put on each claim.
                    maxProperties: 64
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    description: labels are put on each claim.
                    maxProperties: 64
                    type: object
                type: object
              poolRef:
                description: |-
                  poolRef is whatever a claim in the Cluster's namespace may name: an IPPool, an IPPoolTemplate or a provider's pool.
                  Claims that exist keep their pool when it changes.
                properties:
                  apiGroup:
                    description: |-
                      apiGroup of the IPPool.
                      apiGroup must be fully qualified domain name.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  kind:
                    description: |-
                      kind of the IPPool.
                      kind must consist of alphanumeric characters or '-', start with an alphabetic character, and end with an alphanumeric character.
                    maxLength: 63
                    minLength: 1
                    pattern: ^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$
                    type: string
                  name:
                    description: |-
                      name of the IPPool.
                      name must consist of lower case alphanumeric characters, '-' or '.', and must start and end with an alphanumeric character.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                required:
                - apiGroup
                - kind
                - name
                type: object
              reclaimPolicy:
                description: reclaimPolicy Retain keeps a Cluster's claims for the
                  next Cluster of that name. The default is Delete.
                enum:
                - Delete
                - Retain
                type: string
              variable:
                description: variable names the topology variable that gets the IP,
                  or a field of one, such as controlPlaneEndpoint.host.
                maxLength: 256
                minLength: 1
                type: string
            required:
            - poolRef
            type: object
            x-kubernetes-validations:
            - fieldPath: .count
              message: 'an endpoint has one IP: remove count, or use another template
                for controlPlaneEndpoint'
              rule: '!has(self.count) || !has(self.controlPlaneEndpoint)'
            - fieldPath: .count
              message: 'count cannot be added or removed, because the claims'' names
                depend on it: create another template'
              rule: has(self.count) == has(oldSelf.count)
          status:
            description: status is the observed state of the IPAddressClaimTemplate.
            minProperties: 1
            properties:
              clusters:
                description: clusters counts the Clusters that name the template,
                  themselves or through their class.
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
                  Ready.'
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
