//! The requests that the client can send, each with its supported versions and its channel.

use std::ops::RangeInclusive;
use std::time::Duration;

use kafka_protocol::messages::*;
use kafka_protocol::protocol::Request;

/// A class of requests that has its own connection to each broker. A broker processes the requests of one connection
/// one at a time, so a slow request delays only its own channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Channel {
    Read,
    /// DescribeAcls, for which the broker scans all its ACLs.
    AclScan,
    /// Every second DescribeAcls request, so that the broker scans on two threads.
    SecondAclScan,
    /// Reads with a short timeout, which must not wait behind a slow one.
    Probe,
    Write,
    /// The writes that count against `controller_mutation_rate`. The broker stops reading a connection that exceeds it.
    Mutation,
}

/// A request type of the Admin API.
pub(super) trait AdminRequest: Request<Response: Send> + Sync {
    const NAME: &str;
    /// The versions whose fields the calls in `api` set and read correctly.
    const USABLE_VERSIONS: RangeInclusive<i16>;
    const CHANNEL: Channel;

    /// How long the broker doesn't read this connection after `response`, because a quota is exceeded.
    fn get_throttle_time(response: &Self::Response) -> Duration;
}

macro_rules! declare_requests {
    ($($request:ident: $versions:expr, $channel:ident;)*) => {$(
        impl AdminRequest for $request {
            const NAME: &str = stringify!($request).split_at(stringify!($request).len() - "Request".len()).0;
            const USABLE_VERSIONS: RangeInclusive<i16> = $versions;
            const CHANNEL: Channel = Channel::$channel;

            fn get_throttle_time(response: &Self::Response) -> Duration {
                Duration::from_millis(response.throttle_time_ms.try_into().unwrap_or(0))
            }
        }
    )*};
}

declare_requests! {
    // Version 10 is the last one with the cluster's authorized operations, and the first one with topic ids.
    MetadataRequest: 8..=10, Read;
    DescribeConfigsRequest: 1..=4, Read;
    ListOffsetsRequest: 2..=9, Read;
    // Version 13 replaces topic names with topic ids.
    FetchRequest: 11..=12, Read;
    FindCoordinatorRequest: 4..=6, Read;
    // Version 10 replaces topic names with topic ids.
    OffsetFetchRequest: 8..=9, Read;
    DescribeGroupsRequest: 3..=6, Read;
    ConsumerGroupDescribeRequest: 0..=1, Read;
    ShareGroupDescribeRequest: 1..=1, Read;
    StreamsGroupDescribeRequest: 0..=0, Read;
    DescribeUserScramCredentialsRequest: 0..=0, Read;
    ListGroupsRequest: 4..=5, Read;
    DescribeShareGroupOffsetsRequest: 0..=1, Read;
    DescribeClientQuotasRequest: 0..=1, Read;
    DescribeLogDirsRequest: 1..=5, Read;
    ListPartitionReassignmentsRequest: 0..=0, Read;
    DescribeAclsRequest: 1..=3, AclScan;
    CreateAclsRequest: 1..=3, Write;
    DeleteAclsRequest: 1..=3, Write;
    IncrementalAlterConfigsRequest: 0..=1, Write;
    AlterUserScramCredentialsRequest: 0..=0, Write;
    AlterClientQuotasRequest: 0..=1, Write;
    AlterPartitionReassignmentsRequest: 0..=1, Write;
    // Version 10 replaces topic names with topic ids.
    OffsetCommitRequest: 5..=9, Write;
    CreateTopicsRequest: 4..=7, Mutation;
    CreatePartitionsRequest: 1..=3, Mutation;
    // Version 6 replaces the list of names with another field.
    DeleteTopicsRequest: 3..=5, Mutation;
}
