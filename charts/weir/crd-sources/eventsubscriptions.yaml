apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: eventsubscriptions.weir.dev
spec:
  group: weir.dev
  names:
    categories:
    - weir
    kind: EventSubscription
    plural: eventsubscriptions
    shortNames:
    - esub
    singular: eventsubscription
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.topic
      name: Topic
      type: string
    - jsonPath: .spec.group
      name: Group
      type: string
    - jsonPath: .status.topicCount
      name: Topics
      type: integer
    - jsonPath: .status.aclCount
      name: ACLs
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Compliant")].status
      name: Compliant
      type: string
    - jsonPath: .status.conditions[?(@.type=="Healthy")].status
      name: Healthy
      type: string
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
          A consumer group on another team's stream, with its own retry chain. Created by
          the consuming team. The stream's `spec.subscribers` must authorize it.
        properties:
          spec:
            description: A consumer group that consumes another team's stream.
            properties:
              adopt:
                description: Adopt existing topics of the retry chain.
                type: boolean
              alerts:
                description: The alert thresholds of this group.
                nullable: true
                properties:
                  maxDeadLettersPerHour:
                    description: "The threshold for new dead letters per hour. Default: 10."
                    format: int64
                    minimum: 0.0
                    nullable: true
                    type: integer
                  maxLag:
                    description: |-
                      The consumer lag threshold, in records. Default: 10000. Typical values are 1000 for payments and 100000 for
                      analytics.
                    format: int64
                    minimum: 0.0
                    nullable: true
                    type: integer
                type: object
              cluster:
                description: "The name of the KafkaCluster. Default: `default`. Immutable."
                maxLength: 253
                nullable: true
                type: string
              concurrency:
                description: >-
                  The number of concurrent consumers in the group. Consumers in excess of
                  `partitions` would be idle.
                format: int32
                minimum: 1.0
                nullable: true
                type: integer
              deletionPolicy:
                description: |-
                  What happens to the retry chain when the grace period after this object's deletion ends: Retain (the
                  default) or Delete. The stream's main topic is never affected.
                enum:
                - Retain
                - Delete
                - null
                nullable: true
                type: string
              group:
                description: |-
                  The consumer group ID, as `<serviceAccount>-<purpose>`. For Kafka Streams, the `application.id`. Immutable
                  in an EventSubscription.
                maxLength: 1024
                nullable: true
                type: string
              maxDowntime:
                description: >-
                  The maximum expected downtime of the group, such as `3d`. `retention` must be
                  at least this long.
                nullable: true
                type: string
              namespace:
                description: |-
                  The namespace of the service account. Default: this object's namespace, which is the only value allowed in
                  an EventSubscription.
                nullable: true
                type: string
              previousGroup:
                description: |-
                  The group that `group` replaces. When `group` is first declared, weir waits until this group has no members,
                  copies its offsets, and only then creates the new group's ACLs.
                maxLength: 1024
                nullable: true
                type: string
              retry:
                description: Overrides of the stream's `retry` for an Own chain.
                nullable: true
                properties:
                  attempts:
                    description: |-
                      The total number of processing attempts, including the first. Default: the number of delays plus one.
                      Additional attempts repeat the last delay.
                    format: int32
                    nullable: true
                    type: integer
                  deadLetterRetention:
                    description: "How long dead letters are retained after they are appended. Default: the longer of 30d and `retention`."
                    nullable: true
                    type: string
                  deadLetterSuffix:
                    description: "The suffix of the dead-letter queue's name. Default: `.dlq`. Spring Kafka's default is `-dlt`."
                    nullable: true
                    type: string
                  delays:
                    description: |-
                      The delay of each retry topic, in ascending order. Default: `[1m, 10m]`. `[]` creates only a dead-letter
                      queue, which is allowed for a Strict stream.
                    items:
                      type: string
                    nullable: true
                    type: array
                  enabled:
                    description: |-
                      Whether the retry chain is created. Default: true; false for Strict, State and Technical streams without
                      `delays`.
                    nullable: true
                    type: boolean
                  keepSettings:
                    description: |-
                      Do not change the configs or the partition counts of the chain's existing topics. `weir import` sets this if
                      a chain differs from the one that weir would create. Remove it to derive both from the main topic.
                    type: boolean
                  retrySuffix:
                    description: |-
                      The suffix of a retry topic's name. It may contain `{delay}` (1m), `{millis}` (60000), `{index}` (from 0)
                      and `{ordinal}` (from 1). Default: `.retry-{delay}`. Spring Kafka's default is `-retry-{millis}`.
                    nullable: true
                    type: string
                type: object
              retryChain:
                description: |-
                  The retry chain that the group uses. Stream: the chain named after the topic. Own: a chain named
                  `<topic>.<group>`. None: no chain. Default: Stream for the first consumer that retries; Own for later
                  consumers and for EventSubscriptions, which cannot use Stream.
                enum:
                - Stream
                - Own
                - None
                - null
                nullable: true
                type: string
              serviceAccount:
                description: The name of the service's service account.
                type: string
              streamsApplication:
                description: |-
                  The consumer is a Kafka Streams application: also create ACLs for the topics and transactional IDs that
                  start with `<group>-`. Its retry chain has only a dead-letter queue.
                type: boolean
              topic:
                description: The stream's main topic. Immutable.
                maxLength: 1024
                type: string
            required:
            - serviceAccount
            - topic
            type: object
            x-kubernetes-validations:
            - fieldPath: .topic
              message: >-
                field is immutable, because weir does not migrate Kafka resources; create a new
                EventSubscription for a different topic
              rule: "!has(oldSelf.topic) || has(self.topic) && self.topic == oldSelf.topic"
            - fieldPath: .group
              message: >-
                field is immutable, because weir does not migrate Kafka resources; create a new
                EventSubscription for a different group
              rule: "!has(oldSelf.group) || has(self.group) && self.group == oldSelf.group"
            - fieldPath: .cluster
              message: >-
                field is immutable, because weir does not migrate Kafka resources; create a new
                EventSubscription for a different cluster
              rule: "(has(self.cluster) ? self.cluster : 'default') == (has(oldSelf.cluster) ? oldSelf.cluster : 'default')"
          status:
            default:
              observedGeneration: -1
            description: The result of the most recent reconciliation.
            properties:
              aclCount:
                description: The number of ACLs that the object declares.
                format: int32
                nullable: true
                type: integer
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
              consumers:
                description: >-
                  The consumers, with the principal, group and topic names for their client
                  configuration.
                items:
                  description: The Kafka principal, group and retry chain of a consumer.
                  properties:
                    account:
                      description: The service account, as namespace/name.
                      type: string
                    attempts:
                      description: >-
                        The total number of processing attempts before a record is sent to the
                        dead-letter queue.
                      format: int32
                      nullable: true
                      type: integer
                    chain:
                      description: The retry topics in order, then the dead-letter queue.
                      items:
                        description: One topic of a consumer's retry chain.
                        properties:
                          delay:
                            description: >-
                              The delay before a record on this topic is retried; absent for the dead-letter
                              queue.
                            nullable: true
                            type: string
                          group:
                            description: The consumer group that is authorized to consume the topic.
                            type: string
                          topic:
                            description: The topic name.
                            type: string
                        required:
                        - group
                        - topic
                        type: object
                      type: array
                    group:
                      description: The consumer group of the main topic.
                      type: string
                    principal:
                      description: The principal as which the consumer must authenticate.
                      type: string
                    retryChain:
                      description: "The consumer's effective `retryChain`: Stream, Own or None."
                      enum:
                      - Stream
                      - Own
                      - None
                      - null
                      nullable: true
                      type: string
                  required:
                  - account
                  - group
                  - principal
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
              retiring:
                description: The names that the spec no longer declares, and that an account may still use.
                items:
                  description: |-
                    The old names of one account. Their ACLs are deleted once `deadline` has passed, no member uses them, and their
                    retry topics have no unread record.
                  properties:
                    account:
                      description: The service account, as namespace/name.
                      type: string
                    confirmation:
                      description: The token for the `weir.dev/confirm` annotation that deletes the ACLs now.
                      type: string
                    deadline:
                      description: The end of the grace period.
                      format: date-time
                      nullable: true
                      type: string
                    resources:
                      description: The resources, such as `topic orders.confirmed.retry-1m`.
                      items:
                        type: string
                      type: array
                  required:
                  - account
                  - confirmation
                  type: object
                type: array
              topicCount:
                description: The number of topics that the object owns.
                format: int32
                nullable: true
                type: integer
              topics:
                description: The topics that the object owns. A stream's main topic is first.
                items:
                  description: A topic in Kafka.
                  properties:
                    confirmation:
                      description: |-
                        For a retired topic that has no client ACL left: the token for the `weir.dev/confirm` annotation that
                        deletes it with its records.
                      nullable: true
                      type: string
                    id:
                      description: The Kafka topic ID, which changes if the topic is recreated.
                      type: string
                    name:
                      description: The topic name.
                      type: string
                    partitions:
                      description: The number of partitions.
                      format: int32
                      type: integer
                    replicas:
                      description: The replication factor.
                      format: int32
                      type: integer
                    retentionBytes:
                      description: >-
                        The `retention.bytes` that weir has set on the topic. Absent if there is no
                        limit.
                      format: int64
                      nullable: true
                      type: integer
                    role:
                      description: >-
                        Main, Retry or DeadLetter; Retired for a topic that the spec no longer declares
                        and that weir retains.
                      enum:
                      - Main
                      - Retry
                      - DeadLetter
                      - Retired
                      type: string
                  required:
                  - id
                  - name
                  - partitions
                  - replicas
                  - role
                  type: object
                type: array
            required:
            - observedGeneration
            type: object
        required:
        - spec
        title: EventSubscription
        type: object
    served: true
    storage: true
    subresources:
      status: {}
