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
  name: ipreservations.cluster.x-k8s.io
spec:
  group: cluster.x-k8s.io
  names:
    kind: IPReservation
    listKind: IPReservationList
    plural: ipreservations
    shortNames:
    - cipr
    singular: ipreservation
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - description: Network of the addresses
      jsonPath: .metadata.labels.ippool\.cluster\.x-k8s\.io/network
      name: Network
      type: string
    - description: Why the manager or the plugin wrote it
      jsonPath: .metadata.labels.ippool\.cluster\.x-k8s\.io/reason
      name: Reason
      type: string
    - description: Addresses that are elsewhere
      jsonPath: .spec.addresses
      name: Addresses
      type: string
    - description: Time since creation
      jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - description: Who has the addresses
      jsonPath: .spec.description
      name: Description
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: |-
          IPReservation says that IPs are elsewhere. This management cluster gives them to no new claim and no new slice on their network.
          clusterctl does not move it.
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
            description: spec is the desired state of the IPReservation.
            properties:
              addresses:
                description: addresses lists single IPs, ranges or CIDRs, of either
                  family.
                items:
                  maxLength: 128
                  type: string
                maxItems: 10000
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
              description:
                description: description says who has the addresses.
                maxLength: 1024
                type: string
            required:
            - addresses
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
