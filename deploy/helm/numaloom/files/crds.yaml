apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gpuclassparameters.gpu.numaloom.dev
spec:
  group: gpu.numaloom.dev
  names:
    categories:
    - numaloom
    kind: GPUClassParameters
    listKind: GPUClassParametersList
    plural: gpuclassparameters
    shortNames:
    - gpuclass
    singular: gpuclassparameter
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.vendor
      name: Vendor
      type: string
    - jsonPath: .spec.product
      name: Product
      type: string
    - jsonPath: .spec.minMemory
      name: Min-Memory
      type: string
    - jsonPath: .spec.allowSharing
      name: Sharing
      type: boolean
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Satisfiable')].status
      name: Satisfiable
      type: string
    - jsonPath: .status.conditions[?(@.type=='Satisfiable')].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Says which of numaloom's GPUs make up the DeviceClass of the same name.
        properties:
          spec:
            default: {}
            description: A GPU is in the class if it meets all that is set.
            properties:
              allowSharing:
                default: true
                description: False leaves out the GPUs that their nodes offer for sharing.
                type: boolean
              minMemory:
                description: The least memory. A GPU that is sold as 80GB has less than 80Gi.
                maxLength: 32
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be an amount of bytes, such as 80G or 512Mi
                  rule: "type(self) == int ? self >= 0 : self.matches('^([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[kMGTPE]|[eE][+]?[0-9]{1,2})?$')"
              product:
                description: The whole product name, as NodeGPUSlices shows it.
                maxLength: 256
                minLength: 1
                type: string
              vendor:
                description: nvidia, amd, intel, or another vendor's PCI id in four hex digits.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be one lower-case word, such as nvidia, amd or intel
                  rule: self.matches('^[a-z0-9]+$')
            type: object
          status:
            description: What the controller has made of it.
            properties:
              conditions:
                description: >-
                  Ready says that the DeviceClass is up to date, and Satisfiable that it has a
                  GPU.
                items:
                  description: One aspect of the object's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, for people.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation of the spec that this is about.
                      format: int64
                      minimum: 0.0
                      type: integer
                    reason:
                      description: Why, as one word.
                      maxLength: 1024
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: The aspect.
                      maxLength: 316
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation of the spec that this is about.
                format: int64
                minimum: 0.0
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gpurequirements.gpu.numaloom.dev
spec:
  group: gpu.numaloom.dev
  names:
    categories:
    - numaloom
    kind: GPURequirements
    listKind: GPURequirementsList
    plural: gpurequirements
    shortNames:
    - gpureq
    singular: gpurequirement
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.count
      name: GPUs
      type: integer
    - jsonPath: .spec.alignment
      name: Alignment
      type: string
    - jsonPath: .spec.className
      name: Class
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Satisfiable')].status
      name: Satisfiable
      type: string
    - jsonPath: .status.conditions[?(@.type=='Satisfiable')].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=='Satisfiable')].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Asks for GPUs, and CPUs, memory and a NIC near each. A pod names it as its
          resourceClaimTemplateName.
        properties:
          spec:
            description: What one pod needs, all on one node.
            properties:
              alignment:
                default: numa
                description: >-
                  Where a GPU's CPUs, memory and hugepages lie. numa is on its NUMA node, socket
                  is on its socket, single-numa puts all GPUs and the rest on one NUMA node,
                  preferred is numa where there is room, and none is anywhere.
                enum:
                - numa
                - single-numa
                - socket
                - preferred
                - none
                type: string
              className:
                default: gpu.numaloom.dev
                description: Their DeviceClass, which may be another driver's.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              count:
                description: How many GPUs.
                format: int32
                maximum: 32.0
                minimum: 1.0
                type: integer
              cpusPerGPU:
                description: Exclusive CPUs for each GPU.
                maxLength: 32
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a whole number of CPUs
                  rule: "type(self) == int ? self >= 0 : self.matches('^[0-9]{1,9}$')"
              hostMemoryPerGPU:
                description: The host's memory for each GPU.
                maxLength: 32
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be an amount of bytes, such as 80G or 512Mi
                  rule: "type(self) == int ? self >= 0 : self.matches('^([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[kMGTPE]|[eE][+]?[0-9]{1,2})?$')"
              hugepagesPerGPU:
                additionalProperties:
                  description: Rounded up to whole pages.
                  maxLength: 32
                  x-kubernetes-int-or-string: true
                  x-kubernetes-validations:
                  - message: must be an amount of bytes, such as 80G or 512Mi
                    rule: "type(self) == int ? self >= 0 : self.matches('^([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[kMGTPE]|[eE][+]?[0-9]{1,2})?$')"
                description: Bytes of hugepages for each GPU, by page size.
                maxProperties: 8
                type: object
                x-kubernetes-validations:
                - message: the keys must be page sizes, such as 2Mi or 1Gi
                  rule: self.all(pageSize, pageSize.matches('^[1-9][0-9]{0,3}[KMG]i$'))
              linked:
                description: Whether all the GPUs must have a fast link, such as NVLink, between them.
                type: boolean
              memory:
                description: >-
                  The least memory of each GPU. One that is sold as 80GB has less than 80Gi. With
                  shared, how much of each is taken.
                maxLength: 32
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be an amount of bytes, such as 80G or 512Mi
                  rule: "type(self) == int ? self >= 0 : self.matches('^([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[kMGTPE]|[eE][+]?[0-9]{1,2})?$')"
              nics:
                description: A NIC for each GPU, from another driver.
                properties:
                  alignment:
                    default: pcie-root
                    description: What each has in common with its GPU.
                    enum:
                    - pcie-root
                    - numa
                    type: string
                  className:
                    description: Their DeviceClass.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                required:
                - className
                type: object
              shared:
                description: >-
                  Whether to take only the amount in memory of each GPU, on a node that shares
                  its GPUs.
                type: boolean
            required:
            - count
            type: object
            x-kubernetes-validations:
            - fieldPath: .count
              message: >-
                a claim holds at most 32 devices, and each GPU takes one, one more for its CPUs
                and memory, and one more for a NIC
              rule: "self.count * (has(self.nics) ? 2 : 1) + ((has(self.cpusPerGPU) && (type(self.cpusPerGPU) == int ? self.cpusPerGPU > 0 : self.cpusPerGPU.matches('^[0.]*[1-9]')) || has(self.hostMemoryPerGPU) && (type(self.hostMemoryPerGPU) == int ? self.hostMemoryPerGPU > 0 : self.hostMemoryPerGPU.matches('^[0.]*[1-9]')) || has(self.hugepagesPerGPU) && self.hugepagesPerGPU.exists(pageSize, (type(self.hugepagesPerGPU[pageSize]) == int ? self.hugepagesPerGPU[pageSize] > 0 : self.hugepagesPerGPU[pageSize].matches('^[0.]*[1-9]')))) ? (self.alignment == 'single-numa' ? 1 : self.count) : 0) <= 32"
            - fieldPath: .memory
              message: with shared, it says how much of each GPU to take
              reason: FieldValueRequired
              rule: "!(has(self.shared) && self.shared) || has(self.memory) && (type(self.memory) == int ? self.memory > 0 : self.memory.matches('^[0.]*[1-9]'))"
          status:
            description: What the controller has made of it.
            properties:
              conditions:
                description: >-
                  Ready says that the ResourceClaimTemplate is up to date, and Satisfiable that
                  some node could serve it if nothing else ran there.
                items:
                  description: One aspect of the object's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, for people.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation of the spec that this is about.
                      format: int64
                      minimum: 0.0
                      type: integer
                    reason:
                      description: Why, as one word.
                      maxLength: 1024
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: The aspect.
                      maxLength: 316
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation of the spec that this is about.
                format: int64
                minimum: 0.0
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodegpuslices.gpu.numaloom.dev
spec:
  group: gpu.numaloom.dev
  names:
    categories:
    - numaloom
    kind: NodeGPUSlices
    listKind: NodeGPUSlicesList
    plural: nodegpuslices
    shortNames:
    - nodegpus
    singular: nodegpuslice
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.total
      name: GPUs
      type: integer
    - jsonPath: .status.offered
      name: Offered
      type: integer
    - jsonPath: .status.allocated
      name: Allocated
      type: integer
    - jsonPath: .status.conditions[?(@.type=='Healthy')].status
      name: Healthy
      type: string
    - jsonPath: .status.gpus[0].product
      name: Product
      type: string
    - jsonPath: .status.conditions[?(@.type=='Healthy')].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          One node's GPUs, their health and their claims. Its agent writes it, and it
          decides nothing.
        properties:
          spec:
            description: Which node the report is about.
            properties:
              nodeName:
                description: The node's name.
                maxLength: 253
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: cannot be changed
                  rule: self == oldSelf
            required:
            - nodeName
            type: object
          status:
            description: What the node's agent sees.
            properties:
              allocated:
                description: How many of them have a claim.
                format: int32
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
              conditions:
                description: Healthy says that all of the GPUs are.
                items:
                  description: One aspect of the object's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, for people.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation of the spec that this is about.
                      format: int64
                      minimum: 0.0
                      type: integer
                    reason:
                      description: Why, as one word.
                      maxLength: 1024
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: The aspect.
                      maxLength: 316
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              gpus:
                description: The GPUs, in PCI order.
                items:
                  description: One GPU. What is not known is left out.
                  properties:
                    claims:
                      description: The claims that are allocated on it.
                      items:
                        description: A ResourceClaim's use of a GPU.
                        properties:
                          device:
                            description: Which of the GPU's devices it has.
                            type: string
                          name:
                            description: The claim's name.
                            type: string
                          namespace:
                            description: The claim's namespace.
                            type: string
                          pods:
                            description: The node's pods that name it.
                            items:
                              type: string
                            type: array
                          prepared:
                            description: Whether the node has prepared it. Until then it is only allocated.
                            type: boolean
                          uid:
                            description: The claim's UID.
                            type: string
                        required:
                        - namespace
                        - name
                        type: object
                      type: array
                    devices:
                      description: "The devices as which it is published: itself, or its MIG instances."
                      items:
                        type: string
                      type: array
                    health:
                      default: Unknown
                      description: Whether it can be used.
                      enum:
                      - Unknown
                      - Healthy
                      - Unhealthy
                      type: string
                    healthMessage:
                      description: Why it cannot.
                      type: string
                    linkGroup:
                      description: GPUs with the same value have a fast link between them.
                      type: string
                    memory:
                      description: Its own memory.
                      maxLength: 32
                      x-kubernetes-int-or-string: true
                    numaNode:
                      description: Its NUMA node.
                      format: int32
                      maximum: 2147483647.0
                      minimum: 0.0
                      type: integer
                    pciAddress:
                      description: Its PCI function.
                      type: string
                    product:
                      description: As a class's product names it.
                      type: string
                    uuid:
                      description: The vendor's UUID for it.
                      type: string
                    vendor:
                      description: As a class's vendor names it.
                      type: string
                  required:
                  - pciAddress
                  type: object
                type: array
              offered:
                description: How many of them are published to the scheduler.
                format: int32
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
              total:
                description: How many GPUs there are.
                format: int32
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
