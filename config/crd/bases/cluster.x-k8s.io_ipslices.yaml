---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  labels:
    clusterctl.cluster.x-k8s.io: ""
    clusterctl.cluster.x-k8s.io/move: ""
  name: ipslices.cluster.x-k8s.io
spec:
  group: cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: IPSlice
    listKind: IPSliceList
    plural: ipslices
    singular: ipslice
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - description: Cluster that has the slice
      jsonPath: .metadata.labels['cluster\.x-k8s\.io/cluster-name']
      name: Cluster
      type: string
    - description: Ranges of the slice
      jsonPath: .spec.addresses
      name: Addresses
      type: string
    - description: Time since creation
      jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: |-
          IPSlice keeps the range that an IPPoolTemplate with outputs has given a Cluster. The manager writes it.
          It moves with its namespace, and can outlive the Cluster.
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
            description: spec is the slice.
            properties:
              addresses:
                description: addresses lists the slice's ranges.
                items:
                  maxLength: 128
                  type: string
                maxItems: 1024
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
              gateway:
                description: gateway is the subnet's.
                maxLength: 128
                type: string
              prefix:
                description: prefix is the length of the subnet's prefix.
                format: int32
                maximum: 128
                minimum: 1
                type: integer
            required:
            - addresses
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
