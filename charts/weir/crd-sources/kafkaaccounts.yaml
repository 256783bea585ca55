apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    servicebinding.io/provisioned-service: "true"
  name: kafkaaccounts.weir.dev
spec:
  group: weir.dev
  names:
    categories:
    - weir
    kind: KafkaAccount
    plural: kafkaaccounts
    shortNames:
    - kacc
    singular: kafkaaccount
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.principal
      name: Principal
      type: string
    - jsonPath: .status.binding.name
      name: Secret
      type: string
    - jsonPath: .status.passwordVersion
      name: Password
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "A SCRAM user for a service account, and a Secret with its password and client configuration. It creates no ACLs: EventStreams and EventSubscriptions do. Created by application teams."
        properties:
          spec:
            description: SCRAM credentials and client configuration for a service account.
            properties:
              adopt:
                description: |-
                  Adopt an existing SCRAM user, and its existing values of the declared `quotas`. Replacing its password is a
                  held change, which requires a confirmation.
                type: boolean
              cluster:
                description: "The name of the KafkaCluster. Default: `default`. Immutable."
                maxLength: 253
                nullable: true
                type: string
              passwordVersion:
                description: |-
                  To rotate the password, increase this above its highest previous value. The old password stops working
                  immediately, so pods must restart. Default: 1.
                format: int64
                minimum: 0.0
                nullable: true
                type: integer
              quotas:
                description: "The user's client quotas. Default: those of the namespace's tenant in the StreamPolicy."
                nullable: true
                properties:
                  consumerByteRate:
                    description: The bytes per second that the user may fetch, such as `10Mi`.
                    nullable: true
                    x-kubernetes-int-or-string: true
                  controllerMutationRate:
                    description: The partitions per second that the user may create or delete.
                    format: double
                    nullable: true
                    type: number
                  producerByteRate:
                    description: The bytes per second that the user may produce, such as `10Mi`.
                    nullable: true
                    x-kubernetes-int-or-string: true
                  requestPercentage:
                    description: >-
                      The time that the user may take on request handler and network threads, in
                      percent of one thread.
                    format: double
                    nullable: true
                    type: number
                type: object
              secretName:
                description: "The name of the Secret that weir creates in this namespace. Default: `<metadata.name>-kafka`."
                nullable: true
                type: string
              secretTemplate:
                description: >-
                  The labels and annotations to set on the Secret, such as those of a reloader or
                  a replicator.
                nullable: true
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: The annotations. One that is removed here is removed from the Secret.
                    nullable: true
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    description: The labels. One that is removed here is removed from the Secret.
                    nullable: true
                    type: object
                type: object
              serviceAccount:
                description: The name of the service's service account in this namespace. Immutable.
                type: string
            required:
            - serviceAccount
            type: object
            x-kubernetes-validations:
            - fieldPath: .serviceAccount
              message: >-
                field is immutable, because weir does not migrate Kafka resources; create a new
                KafkaAccount for a different serviceAccount
              rule: "!has(oldSelf.serviceAccount) || has(self.serviceAccount) && self.serviceAccount == oldSelf.serviceAccount"
            - fieldPath: .cluster
              message: >-
                field is immutable, because weir does not migrate Kafka resources; create a new
                KafkaAccount for a different cluster
              rule: "(has(self.cluster) ? self.cluster : 'default') == (has(oldSelf.cluster) ? oldSelf.cluster : 'default')"
          status:
            default:
              observedGeneration: -1
            description: The result of the most recent reconciliation.
            properties:
              binding:
                description: >-
                  The Secret with the password and the client configuration, in the Service
                  Binding format.
                nullable: true
                properties:
                  name:
                    description: The name of the Secret.
                    type: string
                required:
                - name
                type: object
              conditions:
                description: |-
                  Ready: clients can start. Reconciling: weir is waiting for a dependency or a retry. Stalled: the object
                  requires an edit or a confirmation. Compliant and Healthy are independent of Ready and never affect it.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              findings:
                description: Every rule violation, warning, note and pending confirmation, up to 500.
                items:
                  description: One thing that weir has found about an object.
                  properties:
                    confirmation:
                      description: The token for the `weir.dev/confirm` annotation that resolves the finding.
                      nullable: true
                      type: string
                    field:
                      description: The spec field that the finding is about.
                      nullable: true
                      type: string
                    level:
                      description: |-
                        Error: the spec is rejected. Held: a change waits for `confirmation`. Warning: the object is not compliant.
                        Note: for information.
                      enum:
                      - Error
                      - Held
                      - Warning
                      - Note
                      type: string
                    message:
                      description: The problem and how to resolve it.
                      type: string
                    reason:
                      description: The rule ID, or a condition reason. `weir explain` describes both.
                      type: string
                  required:
                  - level
                  - message
                  - reason
                  type: object
                type: array
              observedGeneration:
                description: >-
                  The generation that the conditions describe; -1 until weir has reconciled the
                  object.
                format: int64
                type: integer
              passwordVersion:
                description: The highest `passwordVersion` so far whose password is set in Kafka.
                format: int64
                nullable: true
                type: integer
              principal:
                description: The principal of the SCRAM user.
                nullable: true
                type: string
              quotas:
                additionalProperties:
                  type: string
                description: For a KafkaAccount, the client quotas that weir sets, by their Kafka key.
                nullable: true
                type: object
            required:
            - observedGeneration
            type: object
        required:
        - spec
        title: KafkaAccount
        type: object
    served: true
    storage: true
    subresources:
      status: {}
