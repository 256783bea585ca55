apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: streampolicies.weir.dev
spec:
  group: weir.dev
  names:
    categories:
    - weir
    kind: StreamPolicy
    plural: streampolicies
    shortNames:
    - spol
    singular: streampolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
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
        description: >-
          The standard for KafkaClusters that reference it in `spec.policy`. Created by
          the platform team.
        properties:
          spec:
            description: Tenants, partition budgets, limits, waivers and custom rules.
            properties:
              limits:
                description: The numeric limits and word lists that the built-in rules use.
                nullable: true
                properties:
                  envelope:
                    description: "The fields that every event schema must have. Default: eventId, eventType and occurredAt."
                    items:
                      type: string
                    nullable: true
                    type: array
                  maxAttempts:
                    description: "The maximum `retry.attempts` of a retry chain that has retry topics. Default: 5."
                    format: int32
                    minimum: 1.0
                    nullable: true
                    type: integer
                  maxDeadLettersPerHour:
                    description: "The maximum `alerts.maxDeadLettersPerHour`. Default: 1000."
                    format: int64
                    minimum: 0.0
                    nullable: true
                    type: integer
                  maxLag:
                    description: "The maximum `alerts.maxLag`. Default: 1000000."
                    format: int64
                    minimum: 0.0
                    nullable: true
                    type: integer
                  maxMessageSize:
                    description: "The maximum `max.message.bytes`. Default: 1Mi."
                    nullable: true
                    x-kubernetes-int-or-string: true
                  maxPartitionsPerObject:
                    description: |-
                      The maximum number of partitions of one stream or subscription, including its retry chains and its retired
                      topics. Default: 5000.
                    format: int64
                    minimum: 1.0
                    nullable: true
                    type: integer
                  minAttempts:
                    description: "The minimum `retry.attempts` of a retry chain that has retry topics. Default: 3."
                    format: int32
                    minimum: 1.0
                    nullable: true
                    type: integer
                  minInSyncReplicas:
                    description: "The minimum `min.insync.replicas` in Production. Default: 2."
                    format: int32
                    minimum: 1.0
                    nullable: true
                    type: integer
                  minReplicas:
                    description: "The minimum replication factor in Production. Default: 3."
                    format: int32
                    minimum: 1.0
                    nullable: true
                    type: integer
                  minTopicSegments:
                    description: "The minimum number of dot-separated segments in a topic name. Default: 2."
                    format: int32
                    minimum: 1.0
                    nullable: true
                    type: integer
                  pastTenseWords:
                    description: >-
                      Additional words that are accepted as past tense in event names, such as words
                      of another language.
                    items:
                      type: string
                    type: array
                  personalFields:
                    description: |-
                      The words that identify a schema field as personal data. They replace the built-in list, which `weir explain
                      R-KFK-EVT-X3` shows.
                    items:
                      type: string
                    nullable: true
                    type: array
                  recommendedEnvelope:
                    description: |-
                      The fields whose absence from an event schema causes a warning. Default: aggregateType and aggregateId; none
                      if `envelope` is set.
                    items:
                      type: string
                    nullable: true
                    type: array
                  retentionBytes:
                    description: |-
                      The `retention.bytes` (per partition) of every topic that weir creates, unless a stream declares a lower
                      value for its main topic. Set it to limit disk usage on the brokers. Default: no limit.
                    nullable: true
                    x-kubernetes-int-or-string: true
                  sharedAccounts:
                    description: |-
                      Service accounts that several services share, and that therefore must not be granted ACLs. Default:
                      `[default]`.
                    items:
                      type: string
                    nullable: true
                    type: array
                type: object
              rules:
                description: Custom validation rules, written in CEL.
                items:
                  description: A custom validation rule.
                  properties:
                    expression:
                      description: |-
                        A CEL expression over `object` (`metadata` and `spec`, without defaults) that is true if the object is
                        valid.
                      type: string
                    id:
                      description: The rule ID that findings, `severities` and `waivers` use, such as `ACME-1`.
                      type: string
                    kinds:
                      description: "The kinds that the rule validates. Default: `[EventStream]`."
                      items:
                        enum:
                        - EventStream
                        - EventSubscription
                        - KafkaAccount
                        - KafkaCluster
                        type: string
                      nullable: true
                      type: array
                    message:
                      description: The message for a violation, which should say how to fix it.
                      type: string
                  required:
                  - expression
                  - id
                  - message
                  type: object
                type: array
              severities:
                additionalProperties:
                  enum:
                  - Deny
                  - Warn
                  - Ignore
                  type: string
                description: "The severity of a violation, by rule ID: Deny (the default), Warn or Ignore."
                nullable: true
                type: object
              tenants:
                description: |-
                  The name prefixes that each namespace may use. If the list is empty, any namespace may create any unused
                  name. Otherwise an unlisted namespace has the prefix `<namespace>.`, unless that overlaps a listed prefix.
                items:
                  description: The name prefixes and the partition budget of one namespace.
                  properties:
                    maxPartitions:
                      description: |-
                        The maximum total number of partitions that the namespace's streams and subscriptions may declare on one
                        cluster, including retry chains and retired topics. Default: no limit.
                      format: int64
                      minimum: 0.0
                      nullable: true
                      type: integer
                    namespace:
                      description: The name of the namespace.
                      type: string
                    prefixes:
                      description: |-
                        The allowed prefixes of the namespace's topics and prefixed ACLs, such as `orders.`. The prefixes of
                        different tenants must not overlap.
                      items:
                        type: string
                      type: array
                    quotas:
                      description: The client quotas of each of the namespace's KafkaAccounts.
                      nullable: true
                      properties:
                        default:
                          description: "The quotas of an account that doesn't declare them. Default: those in `max`."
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
                        max:
                          description: "The highest quotas that an account may declare. Default: no limit."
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
                      type: object
                  required:
                  - namespace
                  type: object
                type: array
              waivers:
                description: Exemptions from individual rules, each with a reason.
                items:
                  description: >-
                    An exemption from one rule. It applies to the objects that match all of the
                    fields that are set.
                  properties:
                    findings:
                      description: |-
                        The fingerprints of the findings to which the waiver applies, as `weir import` writes them. Each covers one
                        violation on one stream, and none that is worse. Default: all findings of the rule.
                      items:
                        type: string
                      type: array
                    namespace:
                      description: "The namespace to which the waiver applies. Default: all namespaces."
                      nullable: true
                      type: string
                    reason:
                      description: The reason for the exemption. It is shown in the stream's status.
                      type: string
                    rule:
                      description: The rule ID, such as `R-KFK-OBX-3`.
                      type: string
                    topic:
                      description: "The main topic to which the waiver applies. Default: those in `topics`, or all topics if that is empty."
                      nullable: true
                      type: string
                    topics:
                      description: Additional main topics to which the waiver applies.
                      items:
                        type: string
                      type: array
                    until:
                      description: |-
                        The last day on which the waiver applies, in UTC (`2027-06-30`), or its expiry time
                        (`2027-06-30T12:00:00Z`). Default: no expiry.
                      nullable: true
                      type: string
                  required:
                  - reason
                  - rule
                  type: object
                type: array
            type: object
          status:
            default:
              observedGeneration: -1
            description: Whether the policy is in effect.
            properties:
              accepted:
                description: The last valid spec.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              conditions:
                description: "Ready: this spec is in effect. Stalled: it is invalid, and the last valid spec remains in effect."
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
              observedGeneration:
                description: >-
                  The generation that the conditions describe; -1 until weir has reconciled the
                  object.
                format: int64
                type: integer
            required:
            - observedGeneration
            type: object
        required:
        - spec
        title: StreamPolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
