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
        description: A Kafka cluster on which weir manages streams. Created by the platform team.
        properties:
          spec:
            description: The connection to one Kafka cluster, and weir's configuration for it.
            properties:
              acls:
                description: |-
                  Managed (the default), or External if another system manages authorization. With External, weir manages only
                  topics, and neither creates nor deletes ACLs.
                enum:
                - Managed
                - External
                - null
                nullable: true
                type: string
              bootstrapServers:
                description: The bootstrap brokers, each as host:port.
                items:
                  type: string
                minItems: 1
                type: array
              clientBootstrapServers:
                description: |-
                  The bootstrap brokers in the Secret of each KafkaAccount, each as host:port, on a listener that accepts
                  SCRAM. Default: `bootstrapServers`.
                items:
                  type: string
                type: array
              deadLetterReaders:
                description: |-
                  Principals, such as `User:on-call`, that may read the dead-letter queues of every stream without `pii:
                  true`.
                items:
                  type: string
                type: array
              environment:
                description: >-
                  Production (the default) or Development. Development allows plaintext
                  connections and replication factor 1.
                enum:
                - Production
                - Development
                - null
                nullable: true
                type: string
              gracePeriod:
                description: "How long the ACLs and topics of a deleted object remain unchanged. Default: 24h; in Development 0s."
                nullable: true
                type: string
              ledgerTopic:
                description: |-
                  The compacted topic in which weir records the resources that it owns. Two installations that share a Kafka
                  cluster need different ledger topics. Default: `_weir_ledger`.
                nullable: true
                type: string
              policy:
                description: |-
                  The name of the StreamPolicy that applies to this cluster. Default: the built-in standard. While the policy
                  is missing, the webhook returns warnings and new changes are not applied.
                nullable: true
                type: string
              principalTemplate:
                description: |-
                  The template that maps a service account to a Kafka principal. It must map different service accounts to
                  different principals. Default: `User:{namespace}.{name}`.
                nullable: true
                type: string
              principals:
                description: >-
                  Existing principals, which override `principalTemplate` for their service
                  accounts.
                items:
                  description: A mapping from a service account to an existing Kafka principal.
                  properties:
                    namespace:
                      description: The namespace of the service account.
                      type: string
                    principal:
                      description: >-
                        The principal exactly as the broker derives it, such as
                        `User:CN=billing,O=Acme`.
                      type: string
                    serviceAccount:
                      description: The name of the service account.
                      type: string
                  required:
                  - namespace
                  - principal
                  - serviceAccount
                  type: object
                type: array
              sasl:
                description: "Authenticate with SASL: a user name and password, an OAuth token, or AWS IAM."
                nullable: true
                properties:
                  aws:
                    description: |-
                      For AWS_MSK_IAM, the cluster's region. The credentials come from the operator's pod: IRSA, EKS Pod Identity
                      or environment variables.
                    nullable: true
                    properties:
                      region:
                        description: The AWS region of the MSK cluster, such as `eu-west-1`.
                        type: string
                    required:
                    - region
                    type: object
                  mechanism:
                    description: "The SASL mechanism: SCRAM-SHA-512, SCRAM-SHA-256, PLAIN, OAUTHBEARER or AWS_MSK_IAM. PLAIN requires TLS."
                    enum:
                    - SCRAM-SHA-512
                    - SCRAM-SHA-256
                    - PLAIN
                    - OAUTHBEARER
                    - AWS_MSK_IAM
                    type: string
                  oauth:
                    description: "For OAUTHBEARER, the origin of the token: `tokenEndpoint` and `secretRef`, or `serviceAccountToken`."
                    nullable: true
                    properties:
                      caSecretRef:
                        description: |-
                          With `tokenEndpoint`, the Secret whose `ca.crt` is the CA of the issuer's certificate. Default: the system's
                          root certificates and `tls.caSecretRef`.
                        nullable: true
                        properties:
                          name:
                            description: The name of the Secret.
                            type: string
                        required:
                        - name
                        type: object
                      scope:
                        description: With `tokenEndpoint`, the scopes to request, separated by spaces.
                        nullable: true
                        type: string
                      secretRef:
                        description: With `tokenEndpoint`, the Secret with the keys `clientId` and `clientSecret`.
                        nullable: true
                        properties:
                          name:
                            description: The name of the Secret.
                            type: string
                        required:
                        - name
                        type: object
                      serviceAccountToken:
                        description: |-
                          `serviceAccountToken: {}` uses the token that the chart projects into the operator's pod for Kafka's
                          audience.
                        nullable: true
                        type: object
                      tokenEndpoint:
                        description: >-
                          The URL of the issuer's token endpoint, for the client credentials grant. It
                          must be https:// in Production.
                        nullable: true
                        type: string
                    type: object
                  secretRef:
                    description: >-
                      For SCRAM and PLAIN, the Secret in the operator's namespace with the keys
                      `username` and `password`.
                    nullable: true
                    properties:
                      name:
                        description: The name of the Secret.
                        type: string
                    required:
                    - name
                    type: object
                required:
                - mechanism
                type: object
              sweepInterval:
                description: "The interval between sweeps. A sweep compares every managed topic and ACL with Kafka. Default: 30s."
                nullable: true
                type: string
              tls:
                description: "Connect over TLS. `tls: {}` trusts the system's root certificates. Required in Production."
                nullable: true
                properties:
                  caSecretRef:
                    description: "The Secret whose `ca.crt` is the CA of the brokers' certificates. Default: the system's root certificates."
                    nullable: true
                    properties:
                      name:
                        description: The name of the Secret.
                        type: string
                    required:
                    - name
                    type: object
                  clientSecretRef:
                    description: >-
                      For mutual TLS, the Secret with weir's client certificate and key in `tls.crt`
                      and `tls.key`.
                    nullable: true
                    properties:
                      name:
                        description: The name of the Secret.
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
            description: The most recently observed state of the Kafka cluster.
            properties:
              accepted:
                description: >-
                  The last spec that passed validation, which remains in effect while an edit is
                  rejected.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              conditions:
                description: |-
                  Ready: weir is connected, has read the ledger and is allowed to write. Compliant: there are no warnings
                  about the broker configuration or the spec.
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
                description: The effective environment.
                enum:
                - Production
                - Development
                - null
                nullable: true
                type: string
              kafkaId:
                description: |-
                  The Kafka cluster ID. If the brokers report a different ID, weir stops writing until the change is
                  confirmed.
                nullable: true
                type: string
              ledgerId:
                description: >-
                  The ledger ID. If the ledger is lost or replaced, weir stops writing until the
                  change is confirmed.
                nullable: true
                type: string
              observedGeneration:
                description: >-
                  The generation that the conditions describe; -1 until weir has reconciled the
                  object.
                format: int64
                type: integer
              orphanCount:
                description: "The number of orphans: deleted objects whose topics, ACLs or SCRAM user still exist."
                format: int32
                nullable: true
                type: integer
              orphans:
                description: >-
                  The first 100 orphans, starting with those that have a deadline. `weir orphans`
                  lists all of them.
                items:
                  description: The Kafka resources that remain from a deleted object.
                  properties:
                    confirmations:
                      description: >-
                        The tokens for the `weir.dev/confirm` annotation on this KafkaCluster that
                        currently apply to the orphan.
                      items:
                        type: string
                      type: array
                    deadline:
                      description: The end of the grace period; absent once it has ended.
                      format: date-time
                      nullable: true
                      type: string
                    grants:
                      description: The number of remaining ACLs that grant access.
                      format: int32
                      type: integer
                    kind:
                      description: The kind of the deleted object.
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
                      description: weir's next action, or the reason why the topics are retained.
                      type: string
                    topics:
                      description: The number of remaining topics.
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
