apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: deadletterreplays.weir.dev
spec:
  group: weir.dev
  names:
    categories:
    - weir
    kind: DeadLetterReplay
    plural: deadletterreplays
    shortNames:
    - replay
    - replays
    singular: deadletterreplay
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.topic
      name: Topic
      type: string
    - jsonPath: .spec.group
      name: Group
      type: string
    - jsonPath: .status.progress
      name: Progress
      type: string
    - jsonPath: .status.records
      name: Records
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
        description: >-
          Republishes a consumer group's dead letters once, without deleting them. Create
          it in the namespace of the group or of the stream. It becomes Ready when the
          replay is complete.
        properties:
          spec:
            description: One replay of a consumer group's dead letters. Immutable.
            properties:
              cluster:
                description: "The name of the KafkaCluster. Default: `default`."
                maxLength: 253
                nullable: true
                type: string
              dryRun:
                description: Produce no records, and count the matching records by exception class.
                type: boolean
              errorContains:
                description: >-
                  Replay only dead letters whose exception class, cause, message or stack trace
                  contains this string.
                maxLength: 1024
                nullable: true
                type: string
              from:
                description: |-
                  Replay only dead letters with a timestamp at or after this time, such as `2027-01-02T03:00:00Z`. The
                  timestamp is the time of the append to the dead-letter queue, unless the queue was adopted with
                  `keepSettings`.
                maxLength: 64
                nullable: true
                type: string
              group:
                description: |-
                  The consumer group whose dead letters are replayed. Optional if only one group in the namespace has a retry
                  chain.
                maxLength: 1024
                nullable: true
                type: string
              maxRecords:
                description: "The maximum number of records to replay. Default: no limit."
                format: int64
                minimum: 1.0
                nullable: true
                type: integer
              queue:
                description: |-
                  A retired dead-letter queue or retry topic of the group's account, to read instead of the group's current
                  dead-letter queue. Of a retry topic, only the records that its group has not committed are read.
                maxLength: 1024
                nullable: true
                type: string
              recordsPerSecond:
                description: "The maximum number of records produced per second. Default: 500."
                format: int64
                minimum: 1.0
                nullable: true
                type: integer
              target:
                description: |-
                  The destination topic. Retry (the default) is the group's first retry topic, so no other group receives the
                  records again. Main is the stream's main topic, which every group consumes; it is allowed only in the
                  stream's namespace.
                enum:
                - Retry
                - Main
                - null
                nullable: true
                type: string
              topic:
                description: The stream's main topic.
                maxLength: 1024
                type: string
              until:
                description: |-
                  Replay only dead letters with a timestamp before this time. Records appended after the replay starts are
                  always excluded.
                maxLength: 64
                nullable: true
                type: string
            required:
            - topic
            type: object
            x-kubernetes-validations:
            - message: >-
                the spec of a DeadLetterReplay is immutable; create a new DeadLetterReplay with
                a different name
              rule: self == oldSelf
          status:
            default:
              observedGeneration: -1
            description: The progress of the replay.
            properties:
              conditions:
                description: |-
                  Ready: the replay is complete. Reconciling: it is running or waiting. Stalled: it is rejected or requires a
                  confirmation.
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
              errors:
                description: The 20 most frequent exception classes among `records`.
                items:
                  description: The number of records with one exception class.
                  properties:
                    class:
                      description: >-
                        The class of the exception's cause, or of the exception itself if it has no
                        cause.
                      type: string
                    records:
                      description: The number of records with this class.
                      format: int64
                      type: integer
                  required:
                  - class
                  - records
                  type: object
                type: array
              observedGeneration:
                description: >-
                  The generation that the conditions describe; -1 until weir has reconciled the
                  object.
                format: int64
                type: integer
              progress:
                description: The percentage of the dead-letter queue that has been read, such as `40%`.
                nullable: true
                type: string
              records:
                description: The number of records produced; in a dry run, the number that would be produced.
                format: int64
                nullable: true
                type: integer
              replayedBefore:
                description: The number of matching records that an earlier replay has already produced.
                format: int64
                nullable: true
                type: integer
              skippedOtherTopic:
                description: |-
                  The number of records between `from` and `until` that were skipped because their headers name a different
                  original topic.
                format: int64
                nullable: true
                type: integer
              source:
                description: The dead-letter queue that is read.
                nullable: true
                type: string
              target:
                description: The topic to which the records are produced.
                nullable: true
                type: string
            required:
            - observedGeneration
            type: object
        required:
        - spec
        title: DeadLetterReplay
        type: object
    served: true
    storage: true
    subresources:
      status: {}
