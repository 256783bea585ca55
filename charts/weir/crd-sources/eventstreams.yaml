apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: eventstreams.weir.dev
spec:
  group: weir.dev
  names:
    categories:
    - weir
    kind: EventStream
    plural: eventstreams
    shortNames:
    - stream
    - streams
    singular: eventstream
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.topic
      name: Topic
      type: string
    - jsonPath: .status.topics[0].partitions
      name: Partitions
      type: integer
    - jsonPath: .status.retention
      name: Retention
      type: string
    - jsonPath: .status.subscriptionCount
      name: Subscriptions
      priority: 1
      type: integer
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
          A Kafka topic with its retry topics, dead-letter queue and ACLs. The owning
          team writes it.
        properties:
          spec:
            description: A topic, its retry topics and dead-letter queue, and who writes and reads them.
            properties:
              adopt:
                description: >-
                  Take over topics that exist already. A shorter retention or another cleanup
                  policy is held until confirmed.
                type: boolean
              cluster:
                description: "The KafkaCluster's name. Default: `default`. It can't be edited."
                maxLength: 253
                nullable: true
                type: string
              config:
                description: |-
                  Any other topic setting, such as `compression.type: zstd`. Values are strings, numbers, booleans or lists;
                  times and sizes may be written as `1h` and `1Gi`.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              consumers:
                description: The consumer groups that read the main topic.
                items:
                  description: A consumer group that reads the main topic.
                  properties:
                    alerts:
                      description: The thresholds at which this group should alert.
                      nullable: true
                      properties:
                        maxDeadLettersPerHour:
                          description: "New dead letters in an hour. Default: 10."
                          format: int64
                          minimum: 0.0
                          nullable: true
                          type: integer
                        maxLag:
                          description: "Unread records. Default: 10000. About 1000 suits money, and 100000 analytics."
                          format: int64
                          minimum: 0.0
                          nullable: true
                          type: integer
                      type: object
                    concurrency:
                      description: >-
                        How many consumers the group runs at once. More than `partitions` would stand
                        idle.
                      format: int32
                      minimum: 1.0
                      nullable: true
                      type: integer
                    group:
                      description: |-
                        The consumer group, as `<serviceAccount>-<purpose>`. For Kafka Streams, the `application.id`. A
                        subscription's can't be edited.
                      maxLength: 1024
                      nullable: true
                      type: string
                    maxDowntime:
                      description: The longest that the group may be down, such as `3d`. `retention` must cover it.
                      nullable: true
                      type: string
                    namespace:
                      description: "The account's namespace. Default: this object's, which is the only one that a subscription may name."
                      nullable: true
                      type: string
                    retry:
                      description: Settings for an Own chain, where they differ from the stream's `retry`.
                      nullable: true
                      properties:
                        attempts:
                          description: "Tries in all, the first included. Default: one more than the delays. Further attempts repeat the last delay."
                          format: int32
                          nullable: true
                          type: integer
                        deadLetterRetention:
                          description: "How long dead letters are kept, from their arrival. Default: the longer of 30d and `retention`."
                          nullable: true
                          type: string
                        deadLetterSuffix:
                          description: "What the dead-letter queue's name ends with. Default: `.dlq`. Stock Spring Kafka uses `-dlt`."
                          nullable: true
                          type: string
                        delays:
                          description: |-
                            The wait before each retry tier, rising. Default: `[1m, 10m]`. `[]` is a dead-letter queue alone, which a
                            Strict stream may have.
                          items:
                            type: string
                          nullable: true
                          type: array
                        enabled:
                          description: |-
                            Whether there is a chain. Default: true; false for Strict, State and Technical streams that give no
                            `delays`.
                          nullable: true
                          type: boolean
                        keepSettings:
                          description: |-
                            Leave the settings and the partitions of the chain's existing topics as they are. `weir import` sets this
                            where a chain differs from what weir would make. Remove it to let the chain follow its main topic.
                          type: boolean
                        retrySuffix:
                          description: |-
                            What a retry topic's name ends with. It may use `{delay}` (1m), `{millis}` (60000) and `{index}` (from 0).
                            Default: `.retry-{delay}`. Stock Spring Kafka uses `-retry-{millis}`.
                          nullable: true
                          type: string
                      type: object
                    retryChain:
                      description: |-
                        Stream: the chain named after the topic. Own: a chain named `<topic>.<group>`. None: no chain. Default:
                        Stream for the first consumer that retries, and Own for later ones and for subscriptions, which can't have
                        Stream.
                      enum:
                      - Stream
                      - Own
                      - None
                      - null
                      nullable: true
                      type: string
                    serviceAccount:
                      description: The service's own service account.
                      type: string
                    streamsApplication:
                      description: |-
                        A Kafka Streams application: also grant the topics and transactional ids that start with `<group>-`. Its
                        chain is a dead-letter queue alone.
                      type: boolean
                  required:
                  - serviceAccount
                  type: object
                type: array
              deletionPolicy:
                description: |-
                  What happens to the topics when the grace period after this object's deletion ends: Retain (the default) or
                  Delete. In Production, Delete only deletes topics that nobody uses.
                enum:
                - Retain
                - Delete
                - null
                nullable: true
                type: string
              description:
                description: What the stream carries, for the people who look for it.
                nullable: true
                type: string
              events:
                description: The event types on this topic.
                items:
                  description: One kind of record on the topic.
                  properties:
                    schema:
                      description: >-
                        The payload's JSON Schema. With one, weir checks the envelope, the key,
                        personal fields and breaking edits.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type:
                      description: The type with its version, such as `order.confirmed.v1`.
                      type: string
                  required:
                  - type
                  type: object
                type: array
              key:
                description: >-
                  The payload field whose value is the record's key, such as `orderId`. Event and
                  State streams need one.
                nullable: true
                type: string
              minInSyncReplicas:
                description: |-
                  Copies that must have a record before it is acknowledged. Default: 2; 1 in Development or with fewer than 3
                  replicas.
                format: int32
                minimum: 1.0
                nullable: true
                type: integer
              ordering:
                description: |-
                  PerKey (the default), or Strict, which has no retry tiers since a retry would overtake. State streams are
                  always Strict.
                enum:
                - PerKey
                - Strict
                - null
                nullable: true
                type: string
              partitions:
                description: >-
                  The main topic's partitions. Retry topics and the dead-letter queue get as
                  many. It can only grow.
                format: int32
                minimum: 1.0
                type: integer
              pii:
                description: The payload holds personal data, so every reader must be named.
                type: boolean
              producers:
                description: Who may write to the main topic.
                items:
                  description: A service that writes to the main topic.
                  properties:
                    namespace:
                      description: "The account's namespace. Default: the stream's."
                      nullable: true
                      type: string
                    serviceAccount:
                      description: The service's own service account.
                      type: string
                    transactional:
                      description: Also grant the transactional ids that start with `transactionalIdPrefix`.
                      type: boolean
                    transactionalIdPrefix:
                      description: "What the producer's transactional ids start with. Default: `<namespace>.<serviceAccount>.`."
                      nullable: true
                      type: string
                  required:
                  - serviceAccount
                  type: object
                type: array
              replicas:
                description: "Copies of each partition. Default: 3; in Development 1. weir can't change it on a live topic."
                format: int32
                maximum: 32767.0
                minimum: 1.0
                nullable: true
                type: integer
              retention:
                description: "How long records are kept, such as `7d`, `90m` or `forever`. Default: 7d; for State, forever."
                nullable: true
                type: string
              retry:
                description: The retry topics and the dead-letter queue.
                nullable: true
                properties:
                  attempts:
                    description: "Tries in all, the first included. Default: one more than the delays. Further attempts repeat the last delay."
                    format: int32
                    nullable: true
                    type: integer
                  deadLetterRetention:
                    description: "How long dead letters are kept, from their arrival. Default: the longer of 30d and `retention`."
                    nullable: true
                    type: string
                  deadLetterSuffix:
                    description: "What the dead-letter queue's name ends with. Default: `.dlq`. Stock Spring Kafka uses `-dlt`."
                    nullable: true
                    type: string
                  delays:
                    description: |-
                      The wait before each retry tier, rising. Default: `[1m, 10m]`. `[]` is a dead-letter queue alone, which a
                      Strict stream may have.
                    items:
                      type: string
                    nullable: true
                    type: array
                  enabled:
                    description: |-
                      Whether there is a chain. Default: true; false for Strict, State and Technical streams that give no
                      `delays`.
                    nullable: true
                    type: boolean
                  keepSettings:
                    description: |-
                      Leave the settings and the partitions of the chain's existing topics as they are. `weir import` sets this
                      where a chain differs from what weir would make. Remove it to let the chain follow its main topic.
                    type: boolean
                  retrySuffix:
                    description: |-
                      What a retry topic's name ends with. It may use `{delay}` (1m), `{millis}` (60000) and `{index}` (from 0).
                      Default: `.retry-{delay}`. Stock Spring Kafka uses `-retry-{millis}`.
                    nullable: true
                    type: string
                type: object
              subscribers:
                description: |-
                  Whose EventSubscriptions are let in: a namespace (`analytics`), one account (`analytics/exporter`) or `"*"`.
                  Removing an entry revokes at once. Default: nobody.
                items:
                  type: string
                type: array
              suspend:
                description: >-
                  Report differences, and change nothing in Kafka but to revoke the grants of
                  whoever is removed.
                type: boolean
              topic:
                description: "The main topic's name: lower-case segments between dots, such as `orders.confirmed`. It can't be edited."
                maxLength: 1024
                type: string
              type:
                description: |-
                  Event (the default): something that happened. Command: a request. State: the latest value of each key, which
                  is compacted. Technical: audit or metrics, which needs no key and no retry chain.
                enum:
                - Event
                - Command
                - State
                - Technical
                - null
                nullable: true
                type: string
            required:
            - partitions
            - topic
            type: object
            x-kubernetes-validations:
            - fieldPath: .topic
              message: >-
                can't be edited, since nothing moves in Kafka; declare a new EventStream for
                another topic
              rule: "!has(oldSelf.topic) || has(self.topic) && self.topic == oldSelf.topic"
            - fieldPath: .cluster
              message: >-
                can't be edited, since nothing moves in Kafka; declare a new EventStream for
                another cluster
              rule: "(has(self.cluster) ? self.cluster : 'default') == (has(oldSelf.cluster) ? oldSelf.cluster : 'default')"
          status:
            default:
              observedGeneration: -1
            description: What weir last found and did.
            properties:
              aclCount:
                description: How many ACLs it declares.
                format: int32
                nullable: true
                type: integer
              conditions:
                description: |-
                  Ready: a client can start now. Reconciling: weir waits for something. Stalled: it needs an edit or a
                  confirmation. Compliant and Healthy stand beside Ready and never change it.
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
                description: Who reads, with the names that their settings need.
                items:
                  description: A consumer's names in Kafka.
                  properties:
                    account:
                      description: The account, as namespace/name.
                      type: string
                    attempts:
                      description: Tries in all before a record is a dead letter.
                      format: int32
                      nullable: true
                      type: integer
                    chain:
                      description: The retry topics in order, then the dead-letter queue.
                      items:
                        description: One topic of a consumer's chain.
                        properties:
                          delay:
                            description: The wait before a record on it is tried again; absent for the dead-letter queue.
                            nullable: true
                            type: string
                          group:
                            description: The group that may read it.
                            type: string
                          topic:
                            description: The topic's name.
                            type: string
                        required:
                        - group
                        - topic
                        type: object
                      type: array
                    group:
                      description: The group that reads the main topic.
                      type: string
                    principal:
                      description: The principal that it must log in as.
                      type: string
                    retryChain:
                      description: Which chain it has.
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
              observedGeneration:
                description: The generation that the conditions describe; -1 until weir has seen the object.
                format: int64
                type: integer
              producers:
                description: Who writes, as Kafka knows them.
                items:
                  description: A producer's names in Kafka.
                  properties:
                    account:
                      description: The account, as namespace/name.
                      type: string
                    principal:
                      description: The principal that it must log in as.
                      type: string
                    transactionalIdPrefix:
                      description: What its transactional ids must start with.
                      nullable: true
                      type: string
                  required:
                  - account
                  - principal
                  type: object
                type: array
              retention:
                description: The main topic's retention as it stands in Kafka.
                nullable: true
                type: string
              retentionBytes:
                description: |-
                  The `retention.bytes` that weir has set on the main topic, from `spec.config` or from the policy's
                  `limits.retentionBytes`. Absent if there is no limit.
                format: int64
                nullable: true
                type: integer
              subscriptionCount:
                description: How many EventSubscriptions have access.
                format: int32
                nullable: true
                type: integer
              subscriptions:
                description: The first 500 of them.
                items:
                  description: An EventSubscription that reads the stream.
                  properties:
                    account:
                      description: The account, as namespace/name.
                      type: string
                    deleted:
                      description: The object is gone, and its grace period is running.
                      type: boolean
                    group:
                      description: The group that reads the main topic.
                      type: string
                    subscription:
                      description: The object, as namespace/name.
                      type: string
                  required:
                  - account
                  - group
                  - subscription
                  type: object
                type: array
              topicCount:
                description: How many topics it holds.
                format: int32
                nullable: true
                type: integer
              topics:
                description: The topics that it holds, a stream's main one first.
                items:
                  description: A topic in Kafka.
                  properties:
                    id:
                      description: Kafka's id for it, which changes if the topic is made again.
                      type: string
                    name:
                      description: The topic's name.
                      type: string
                    partitions:
                      description: Its partitions.
                      format: int32
                      type: integer
                    replicas:
                      description: Its replicas.
                      format: int32
                      type: integer
                    retentionBytes:
                      description: The `retention.bytes` that weir has set on it. Absent if there is no limit.
                      format: int64
                      nullable: true
                      type: integer
                    role:
                      description: >-
                        Main, Retry or DeadLetter; Retired for a topic that an edit dropped, which is
                        kept.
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
        title: EventStream
        type: object
    served: true
    storage: true
    subresources:
      status: {}
