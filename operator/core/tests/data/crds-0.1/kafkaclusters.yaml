apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: kafkaclusters.weir.dev
spec:
  group: weir.dev
  names:
    categories:
    - weir
    kind: KafkaCluster
    plural: kafkaclusters
    shortNames:
    - kc
    singular: kafkacluster
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.environment
      name: Environment
      type: string
    - jsonPath: .spec.bootstrapServers[0]
      name: Bootstrap
      type: string
    - jsonPath: .spec.policy
      name: Policy
      type: string
    - jsonPath: .status.orphanCount
      name: Orphans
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
        description: A Kafka that weir manages streams on. The platform team writes it.
        properties:
          spec:
            description: How to reach one Kafka, and how weir behaves there.
            properties:
              acls:
                description: |-
                  Managed (the default), or External where something else controls access. Then weir makes topics only, and
                  leaves every ACL in place.
                enum:
                - Managed
                - External
                - null
                nullable: true
                type: string
              bootstrapServers:
                description: The brokers that weir connects to first, each as host:port.
                items:
                  type: string
                minItems: 1
                type: array
              clientBootstrapServers:
                description: |-
                  The brokers that a KafkaAccount's Secret names, each as host:port, on a listener that takes SCRAM. Default:
                  `bootstrapServers`.
                items:
                  type: string
                type: array
              deadLetterReaders:
                description: >-
                  Principals, such as `User:on-call`, that may read every dead-letter queue of a
                  stream that isn't `pii`.
                items:
                  type: string
                type: array
              environment:
                description: Production (the default) or Development, which allows plaintext and one replica.
                enum:
                - Production
                - Development
                - null
                nullable: true
                type: string
              gracePeriod:
                description: "How long a deleted object's grants and topics stay as they are. Default: 24h; in Development 0s."
                nullable: true
                type: string
              ledgerTopic:
                description: |-
                  The compacted topic in which weir records what it owns. Two installations share one Kafka by naming two
                  ledgers. Default: `_weir_ledger`.
                nullable: true
                type: string
              policy:
                description: |-
                  The name of the StreamPolicy that applies here. Default: the built-in standard. While the policy is missing,
                  the webhook warns and new work waits.
                nullable: true
                type: string
              principalTemplate:
                description: |-
                  How a service account becomes a Kafka principal. It must keep any two accounts apart.
                  Default: `User:{namespace}.{name}`.
                nullable: true
                type: string
              principals:
                description: >-
                  Identities that exist already, which take the place of the template for their
                  accounts.
                items:
                  description: A service account whose Kafka identity exists already.
                  properties:
                    namespace:
                      description: The account's namespace.
                      type: string
                    principal:
                      description: The principal exactly as the broker sees it, such as `User:CN=billing,O=Acme`.
                      type: string
                    serviceAccount:
                      description: The account's name.
                      type: string
                  required:
                  - namespace
                  - principal
                  - serviceAccount
                  type: object
                type: array
              sasl:
                description: Log in with a user name and a password.
                nullable: true
                properties:
                  mechanism:
                    description: SCRAM-SHA-512, SCRAM-SHA-256 or PLAIN. PLAIN needs TLS.
                    enum:
                    - SCRAM-SHA-512
                    - SCRAM-SHA-256
                    - PLAIN
                    type: string
                  secretRef:
                    description: The Secret, in the operator's namespace, with `username` and `password`.
                    properties:
                      name:
                        description: The Secret's name.
                        type: string
                    required:
                    - name
                    type: object
                required:
                - mechanism
                - secretRef
                type: object
              sweepInterval:
                description: "How often every topic and ACL is compared with Kafka. Default: 30s."
                nullable: true
                type: string
              tls:
                description: "Connect over TLS. `tls: {}` trusts the system's roots. Production needs it."
                nullable: true
                properties:
                  caSecretRef:
                    description: "The Secret whose `ca.crt` signed the brokers' certificates. Default: the system's roots."
                    nullable: true
                    properties:
                      name:
                        description: The Secret's name.
                        type: string
                    required:
                    - name
                    type: object
                  clientSecretRef:
                    description: For mutual TLS, the Secret with weir's own `tls.crt` and `tls.key`.
                    nullable: true
                    properties:
                      name:
                        description: The Secret's name.
                        type: string
                    required:
                    - name
                    type: object
                type: object
            required:
            - bootstrapServers
            type: object
          status:
            default:
              observedGeneration: -1
            description: What weir last found on this Kafka.
            properties:
              accepted:
                description: >-
                  The last spec that passed the rules, which stays in force while an edit is
                  refused.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              conditions:
                description: |-
                  Ready: weir is connected, has read the ledger and may write. Compliant: nothing about the brokers or the
                  spec needs attention.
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
              environment:
                description: The environment in force.
                enum:
                - Production
                - Development
                - null
                nullable: true
                type: string
              kafkaId:
                description: >-
                  Kafka's cluster id. If another one answers, weir stops writing until that is
                  confirmed.
                nullable: true
                type: string
              ledgerId:
                description: >-
                  The ledger's id. If the ledger is lost or replaced, weir stops writing until
                  that is confirmed.
                nullable: true
                type: string
              observedGeneration:
                description: The generation that the conditions describe; -1 until weir has seen the object.
                format: int64
                type: integer
              orphanCount:
                description: How many deleted objects have left topics, grants or a user behind.
                format: int32
                nullable: true
                type: integer
              orphans:
                description: >-
                  The first 100 of them, those with a deadline first. `weir orphans` lists them
                  all.
                items:
                  description: What weir made for an object that is gone.
                  properties:
                    confirmations:
                      description: The values for `weir.dev/confirm` on this KafkaCluster that act on it now.
                      items:
                        type: string
                      type: array
                    deadline:
                      description: When the grace period ends, if it hasn't.
                      format: date-time
                      nullable: true
                      type: string
                    grants:
                      description: How many grants are left.
                      format: int32
                      type: integer
                    kind:
                      description: The deleted object's kind.
                      type: string
                    name:
                      description: >-
                        A stream's topic, a subscription's `<topic>/<group>`, or an account's
                        `<serviceAccount>@<namespace>`.
                      type: string
                    object:
                      description: The deleted object, as namespace/name.
                      type: string
                    outlook:
                      description: What happens next, or why the topics are kept.
                      type: string
                    topics:
                      description: How many topics are left.
                      format: int32
                      type: integer
                  required:
                  - grants
                  - kind
                  - name
                  - object
                  - outlook
                  - topics
                  type: object
                type: array
            required:
            - observedGeneration
            type: object
        required:
        - spec
        title: KafkaCluster
        type: object
    served: true
    storage: true
    subresources:
      status: {}
