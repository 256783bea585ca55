//! `DeadLetterReplay`: a one-time replay of a bounded range of a dead-letter queue.

use kube::CustomResource;

use crate::{Condition, api_enums, api_types};

api_types! {
    /// One replay of a consumer group's dead letters. Immutable.
    #[derive(CustomResource)]
    #[kube(group = "weir.dev", version = "v1alpha1", kind = "DeadLetterReplay", namespaced, status = "ReplayStatus")]
    #[kube(shortname = "replay", shortname = "replays", category = "weir", derive = "PartialEq")]
    #[kube(doc = "Republishes a consumer group's dead letters once, without deleting them. Create it in the namespace \
                  of the group or of the stream. It becomes Ready when the replay is complete.")]
    pub struct DeadLetterReplaySpec {
        /// The stream's main topic.
        #[schemars(length(max = 1024))]
        pub topic: String,
        /// The consumer group whose dead letters are replayed. Optional if only one group in the namespace has a retry
        /// chain.
        #[schemars(length(max = 1024))]
        pub group: Option<String>,
        /// A retired dead-letter queue or retry topic of the group's account, to read instead of the group's current
        /// dead-letter queue. Of a retry topic, only the records that its group has not committed are read.
        #[schemars(length(max = 1024))]
        pub queue: Option<String>,
        /// The name of the KafkaCluster. Default: `default`.
        #[schemars(length(max = 253))]
        pub cluster: Option<String>,
        /// Replay only dead letters with a timestamp at or after this time, such as `2027-01-02T03:00:00Z`. The
        /// timestamp is the time of the append to the dead-letter queue, unless the queue was adopted with
        /// `keepSettings`.
        #[schemars(length(max = 64))]
        pub from: Option<String>,
        /// Replay only dead letters with a timestamp before this time. Records appended after the replay starts are
        /// always excluded.
        #[schemars(length(max = 64))]
        pub until: Option<String>,
        /// Replay only dead letters whose exception class, cause, message or stack trace contains this string.
        #[schemars(length(max = 1024))]
        pub error_contains: Option<String>,
        /// The maximum number of records to replay. Default: no limit.
        #[schemars(range(min = 1))]
        pub max_records: Option<i64>,
        /// The maximum number of records produced per second. Default: 500.
        #[schemars(range(min = 1))]
        pub records_per_second: Option<i64>,
        /// Produce no records, and count the matching records by exception class.
        pub dry_run: bool,
        /// The destination topic. Retry (the default) is the group's first retry topic, so no other group receives the
        /// records again. Main is the stream's main topic, which every group consumes; it is allowed only in the
        /// stream's namespace.
        pub target: Option<ReplayTarget>,
    }

    /// The progress of the replay.
    pub struct ReplayStatus {
        /// The generation that the conditions describe; -1 until weir has reconciled the object.
        pub observed_generation: i64,
        /// Ready: the replay is complete. Reconciling: it is running or waiting. Stalled: it is rejected or requires a
        /// confirmation.
        pub conditions: Vec<Condition>,
        /// The dead-letter queue that is read.
        pub source: Option<String>,
        /// The topic to which the records are produced.
        pub target: Option<String>,
        /// The percentage of the dead-letter queue that has been read, such as `40%`.
        pub progress: Option<String>,
        /// The number of records produced; in a dry run, the number that would be produced.
        pub records: Option<i64>,
        /// The number of matching records that an earlier replay has already produced.
        pub replayed_before: Option<i64>,
        /// The number of records between `from` and `until` that were skipped because their headers name a different
        /// original topic.
        pub skipped_other_topic: Option<i64>,
        /// The 20 most frequent exception classes among `records`.
        pub errors: Vec<ErrorCount>,
    }

    /// The number of records with one exception class.
    pub struct ErrorCount {
        /// The class of the exception's cause, or of the exception itself if it has no cause.
        pub class: String,
        /// The number of records with this class.
        pub records: i64,
    }
}

api_enums! {
    #[derive(Default)]
    pub enum ReplayTarget {
        #[default]
        Retry,
        Main,
    }
}
