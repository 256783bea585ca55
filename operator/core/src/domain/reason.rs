//! Every condition reason, with its meaning and the recommended action. The runbook is generated from this file.

use strum::{EnumString, IntoStaticStr};

macro_rules! reasons {
    ($($name:ident: $conditions:literal, $meaning:literal, $action:literal;)*) => {
        /// The reason of a condition. The variant names are part of the API.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumString, IntoStaticStr)]
        #[strum(const_into_str)]
        pub enum Reason {
            $($name),*
        }

        /// The runbook's entry for one reason.
        pub struct RunbookEntry {
            pub reason: &'static str,
            pub conditions: &'static str,
            pub meaning: &'static str,
            pub action: &'static str,
        }

        pub const RUNBOOK: &[RunbookEntry] =
            &[$(RunbookEntry {
                reason: Reason::$name.name(),
                conditions: $conditions,
                meaning: $meaning,
                action: $action,
            }),*];
    };
}

impl Reason {
    pub const fn name(self) -> &'static str {
        self.into_str()
    }
}

reasons! {
    Reconciled: "Ready=True",
        "The object's topics and ACLs, or its SCRAM user, exist on the brokers. On a KafkaCluster: weir is connected \
         and may write. On a StreamPolicy: the policy is in effect.",
        "No action is needed.";
    StandardViolated: "Stalled, or Compliant=False",
        "On Stalled: the spec violates a rule, and the last accepted spec stays in effect. On Compliant: the spec is \
         accepted, because the violation predates the rule or the rule only warns.",
        "Edit the field that the message names. `weir explain <rule>` prints the rationale and an example.";
    Conflict: "Reconciling or Stalled",
        "A topic, consumer group, prefix, SCRAM user or Secret has another owner, and weir doesn't modify it. \
         Reconciling means that weir manages the other owner, which may release it.",
        "Choose another name, or follow the message: set `adopt: true` for a topic that was created outside weir, or \
         ask the platform team to confirm `release:<topic>` for a topic that a deleted stream left behind.";
    ChangeHeld: "Stalled",
        "Part of the edit would delete records, change the key-to-partition mapping or revoke a client's access. The \
         rest of the edit is applied. On a DeadLetterReplay: it has reached records that an earlier replay sent, or \
         it would overwrite newer values on a compacted topic.",
        "Revert the edit, wait until the records have expired or been consumed, or add the annotation at the end of \
         the message.";
    RenamingGroup: "Reconciling",
        "A consumer has `previousGroup`, and weir can't copy that group's offsets yet. The previous group keeps \
         its ACLs, and the new one has none.",
        "Stop the consumers of the group that the message names. Start the new ones when the object is Ready.";
    Suspended: "Ready=True or Stalled",
        "`suspend` is true. The stream is Ready if Kafka matches the spec; otherwise the message lists the pending \
         changes.",
        "Remove `suspend` to apply the pending changes.";
    ClusterNotReady: "Reconciling",
        "The object's KafkaCluster is missing, rejected, or waiting for a confirmation.",
        "Check the object's `cluster` field, then run `kubectl describe kafkacluster`.";
    StreamNotReady: "Reconciling",
        "The subscription is authorized, but its EventStream is deleted or the stream's topic is not created yet.",
        "Wait, or ask the stream's owner to check its status.";
    PolicyMissing: "Reconciling",
        "The KafkaCluster names a StreamPolicy that doesn't exist or has never been valid. Existing streams are \
         maintained as they are; new streams and edits wait.",
        "Apply or fix the StreamPolicy, or correct the KafkaCluster's `policy` field.";
    SecretMissing: "Reconciling",
        "A Secret that the KafkaCluster names, or a key of that Secret, doesn't exist in the operator's namespace.",
        "Create it in that namespace. weir detects it immediately.";
    KafkaUnavailable: "Reconciling",
        "weir can't connect or authenticate to Kafka. Streams that were Ready stay Ready. The KafkaCluster and the \
         objects with pending changes show the client's last error.",
        "Check `bootstrapServers`, the CA certificate and the password. weir keeps retrying, and reloads a changed \
         Secret automatically.";
    KafkaRefused: "Reconciling or Stalled",
        "The broker rejected a change, or accepted it but doesn't return the new state. The message includes the \
         broker's error. On Reconciling the error is retriable, such as fewer live brokers than the replication \
         factor.",
        "On Stalled, correct the field or config that the message names. weir retries with exponential backoff, up to \
         5 minutes.";
    NotPermitted: "Reconciling",
        "On an EventSubscription: no stream with that topic lists it in `subscribers`. On a DeadLetterReplay: its \
         namespace has no such DLQ, may not write to the target, or is waiting for the confirmation of a retry \
         chain's transfer. On a KafkaAccount: weir may not access Secrets in its namespace. Otherwise weir's own \
         principal lacks the Kafka permission that the message names. weir never treats a resource that it can't read \
         as absent.",
        "Ask the stream's owner to add the account to `subscribers`; or follow the replay's message; or install the \
         chart with `accounts.enabled=true`; or grant the permission. The manual's page on clusters lists every \
         permission that weir needs.";
    LedgerTaken: "Stalled",
        "Another KafkaCluster, in this or another Kubernetes cluster, owns the ledger. This KafkaCluster is \
         read-only.",
        "For a second installation, set a different `ledgerTopic`. To migrate, apply all streams here and then add \
         the confirmation; the previous owner becomes read-only.";
    LedgerLost: "Stalled",
        "The ledger topic was deleted or recreated, or `ledgerTopic` was edited. The KafkaCluster is read-only.",
        "Restore the topic, or add the confirmation. Each stream then reclaims the topics that its status lists, and \
         weir no longer manages the orphans of deleted streams.";
    LedgerUnreadable: "Reconciling, or Compliant=False",
        "A ledger entry can't be decoded, because a newer release or another producer wrote it; or the ledger topic \
         isn't compacted or doesn't have exactly one partition. weir doesn't modify that entry's resources, and \
         deletes no consumer group's ACL until this is resolved.",
        "Upgrade to the newer release again. Use a dedicated `ledgerTopic` that no other client writes to.";
    KafkaReplaced: "Stalled",
        "The brokers at `bootstrapServers` report a different Kafka cluster id. The KafkaCluster is read-only.",
        "Correct `bootstrapServers`. If the Kafka cluster was replaced, add the confirmation: weir recreates the \
         missing topics, empty.";
    MeetsStandard: "Compliant=True",
        "The object has no warnings. The message lists the waivers in use and the skipped checks.",
        "No action is needed.";
    GrantDefeated: "Compliant=False",
        "A DENY ACL that weir doesn't manage overrides one of its ALLOW ACLs, so Kafka denies a declared client.",
        "Find out who created the DENY ACL and why. weir never deletes it.";
    DriftHeld: "Compliant=False",
        "A topic config was changed outside weir, and reverting it would delete records. Or the policy's \
         `limits.retentionBytes` was lowered, and the topic has records. Or an edit of a subscription's stream \
         would shorten the retention of its retry chain.",
        "Set the live value in the manifest, or add the annotation at the end of the message.";
    Retiring: "Compliant=False",
        "An account still has the ACLs for names that the spec no longer declares, because they are in use after \
         the grace period. Or the names in a subscription's retry chain have changed, such as by an edit of its \
         stream's `retry`.",
        "Deploy the consumer with the names in `status.consumers`. To revoke the old names now, add the \
         confirmation from `status.retiring`.";
    ForeignAcl: "Compliant=False",
        "An unmanaged ACL on one of the stream's topics adds to the declared access. Or the stream is `pii`, and \
         an undeclared principal can read it through any ACL, including a prefixed or wildcard one.",
        "Declare the client, so that weir manages the ACL, or delete the ACL. weir never deletes an unmanaged ACL.";
        QuotaDiffers: "Compliant=False",
        "A KafkaAccount declares a quota that its user already has with another value, which was set outside weir. \
         The existing value stays.",
        "Ask the platform team why it was set. To replace it, delete it in Kafka or set `adopt: true`.";
TopicDiffers: "Compliant=False",
        "A live topic has a different replication factor or more partitions than declared; new retry topics and DLQs \
         follow the live topic. Or a config that weir doesn't set, such as an inherited `retention.bytes` on an \
         adopted topic, can delete records before their declared retention ends. Or the broker rejects or ignores a \
         config that weir sets by default, and the message names the risk.",
        "Set the live value in the manifest, or change the replication factor with `kafka-reassign-partitions.sh`. \
         For a config, follow the message. For one that the broker rejects, declare a value that it accepts, or change \
         the broker's policy and then edit the spec.";
    BrokerSettings: "Compliant=False",
        "The brokers create topics automatically, so an application that starts before its stream causes a Conflict. \
         Or they have no authorizer, so weir can't create ACLs. Or a KafkaAccount's Secret may name a listener \
         without SASL.",
        "Set `auto.create.topics.enable=false`. Set `authorizer.class.name` on the brokers, or `acls: External` on \
         the KafkaCluster. Set `clientBootstrapServers`.";
    Replaying: "Reconciling",
        "A DeadLetterReplay is running, or is waiting for another producer's open transaction on its DLQ. Its status \
         shows its progress.",
        "Wait, or delete it to stop it. A replay with the same name and spec resumes from the stored offsets.";
    Replayed: "Ready=True",
        "A DeadLetterReplay, or its dry run, has finished.",
        "No action is needed. You can keep or delete the object; if it is recreated, it sends no more records.";
    AllClear: "Healthy=True",
        "No topic is lost, and no consumer group is known to exceed a threshold.",
        "No action is needed.";
    ConsumerLagging: "Healthy=False",
        "A consumer group's lag exceeds its `alerts.maxLag`, it has unread records that are older than 80% of \
         the retention, or records on a retry topic are overdue.",
        "Find out why the consumer is stopped or slow. A longer `retention` delays the deletion of its records.";
    RecordsLost: "Healthy=False",
        "In the last 24 hours, Kafka deleted records that a declared consumer group had not read.",
        "Restore the records from their source if you can, and find out why the consumer was stopped or slow.";
    DeadLetters: "Healthy=False",
        "A consumer group wrote more dead letters in the last hour than its `alerts.maxDeadLettersPerHour`.",
        "Run `weir dlq show` to see their errors. Fix the cause, then create a DeadLetterReplay.";
    TopicLost: "Healthy=False",
        "A topic was deleted outside weir. weir recreates it, but its records are lost.",
        "Notify its consumers, restore the records if you can, then add the annotation at the end of the message.";
}

/// The reason of a Kubernetes Event. The variant names are part of the API.
#[derive(Clone, Copy, Debug, PartialEq, IntoStaticStr)]
pub enum EventReason {
    /// A condition has become False. The Event has the name of that condition's reason.
    #[strum(transparent)]
    Condition(Reason),
    Updated,
    DriftRepaired,
    PasswordChanged,
    GraceStarted,
    GraceEnded,
    OrderVoid,
    ConfirmationIgnored,
}

impl EventReason {
    pub fn name(self) -> &'static str {
        self.into()
    }
}
