//! Runs one replay in steps. Each step reads a batch of DLQ records, and commits their copies and the progress in one
//! transaction.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;
use weir_core::domain::text::escape_text;
use weir_core::domain::{Failure, Manifest, OffsetSpec, Reason};
use weir_core::jobs::replay::{self, DuplicatePolicy, FilterOutput, ReplayProgress, ReplayRoute};
use weir_core::monitoring::dead_letter::KafkaRecord;
use weir_core::status::{ConditionStatus, ConditionUpdate};
use weir_kafka::admin::WriteGuard;
use weir_kafka::{AdminClient, FetchEvent, PartitionReader, ReplayProducer};

use super::{PendingReplay, build_cluster_not_ready_condition, publish_status};
use crate::backoff::RetryBackoff;
use crate::state::{ClusterContext, StateHandle};

/// The limits of one batch, which bound both the transaction size and memory use.
const MAX_BATCH_RECORDS: i64 = 20_000;
const MAX_BATCH_BYTES: usize = 8 << 20;
/// A rate-limited replay is spread over this many transactions per second.
const BATCHES_PER_SECOND: i64 = 5;
const STATUS_UPDATE_INTERVAL: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
const MAX_RETRY_BACKOFF: Duration = Duration::from_secs(60);

/// The Kafka clients that a cluster's replays share. They are created on first use.
#[derive(Default)]
pub struct ReplayConnections(Option<(AdminClient, ReplayProducer)>);

/// The in-memory state of one unfinished replay.
pub struct ReplayJob {
    replay: PendingReplay,
    /// When the next step is due. `None` if the job waits for a change to the object.
    pub next_step_at: Option<Instant>,
    cursor: Option<ReplayCursor>,
    /// The offsets of a dry run that waits for an open transaction. Other replays store their offsets in Kafka.
    waiting_dry_run: Option<ReplayProgress>,
    last_status_update_at: Option<Instant>,
    backoff: RetryBackoff,
}

/// A DLQ reader and its position. Unless it only counts records, `progress` equals the stored progress.
struct ReplayCursor {
    reader: PartitionReader,
    progress: ReplayProgress,
    /// Set once the reader reaches a record that was replayed before. It then only counts such records, and collects
    /// the replays that sent them.
    earlier_replays: Option<BTreeSet<String>>,
}

impl ReplayJob {
    pub fn new(replay: PendingReplay) -> Self {
        Self {
            replay,
            next_step_at: Some(Instant::now()),
            cursor: None,
            waiting_dry_run: None,
            last_status_update_at: None,
            backoff: RetryBackoff::new(RETRY_INTERVAL, MAX_RETRY_BACKOFF),
        }
    }

    pub fn uid(&self) -> &str {
        &self.replay.manifest.uid
    }

    /// Replaces the manifest. The spec is immutable, so only the annotations can have changed.
    pub fn update_manifest(&mut self, manifest: Manifest) {
        if DuplicatePolicy::from_manifest(&manifest) != DuplicatePolicy::from_manifest(&self.replay.manifest) {
            (self.cursor, self.next_step_at) = (None, Some(Instant::now()));
        }
        self.replay.manifest = manifest;
    }

    /// Processes one batch, schedules the next step, and updates the status.
    pub async fn run_step(
        &mut self,
        state: &StateHandle,
        cluster: &ClusterContext,
        connections: &mut ReplayConnections,
    ) {
        let (start, PendingReplay { manifest, spec, .. }) = (Instant::now(), &self.replay);
        // Resolved before each step, so that revoking the authorization also stops a running replay.
        let route = cluster.engine.read(|engine| match engine.is_open() {
            true => replay::resolve_route(spec, manifest, engine.ownership_index(), engine.cluster()),
            false => Err(build_cluster_not_ready_condition(&cluster.name)),
        });
        let can_write = || state.leadership.allows_writes() && cluster.engine.read(|engine| engine.is_open());
        let (condition, progress, delay) = match route {
            Err(condition) => (condition, None, Some(RETRY_INTERVAL)),
            Ok(route) => match self.process_batch(&route, cluster, connections, &can_write).await {
                Ok(step_result) => {
                    self.backoff.reset();
                    step_result
                }
                Err(failure) => {
                    tracing::warn!(object = %self.replay.manifest.id, "{}", escape_text(&failure.message));
                    (ConditionUpdate::from_failure(&failure), None, Some(self.backoff.next_delay()))
                }
            },
        };
        let is_running = condition.reason == Reason::Replaying;
        if !is_running {
            self.cursor = None;
        }
        self.next_step_at = delay.map(|delay| if is_running { start } else { Instant::now() } + delay);
        if !is_running
            || self.last_status_update_at.is_none_or(|updated_at| updated_at.elapsed() >= STATUS_UPDATE_INTERVAL)
        {
            self.last_status_update_at = Some(Instant::now());
            publish_status(state, &self.replay.manifest, &condition, progress.as_ref(), &mut self.replay.status);
        }
    }

    /// Returns the condition to report, the progress to show, and the delay from this step's start to the next step.
    async fn process_batch(
        &mut self,
        route: &ReplayRoute,
        cluster: &ClusterContext,
        connections: &mut ReplayConnections,
        can_write: WriteGuard<'_>,
    ) -> Result<(ConditionUpdate, Option<ReplayProgress>, Option<Duration>), Failure> {
        let (PendingReplay { manifest, spec, .. }, connection) = (&self.replay, &cluster.target.connection);
        let (client, log) = match &mut connections.0 {
            Some(open) => open,
            closed => {
                let client = AdminClient::new(connection)?;
                let log = ReplayProducer::open(connection, &client, &cluster.target.ledger_topic, can_write).await?;
                closed.insert((client, log))
            }
        };
        let (key, source) = (ReplayProgress::build_log_key(&manifest.id, spec), &route.source);
        let add_read_context = |failure: Failure| failure.with_context(format!("read {}", source.name));
        let stored = log.progress.get(&key).cloned();
        let initial_progress = stored.clone().or(self.waiting_dry_run.take());
        let is_current = |cursor: &ReplayCursor| {
            spec.dry_run || cursor.earlier_replays.is_some() || Some(&cursor.progress) == stored.as_ref()
        };
        let mut cursor = match (self.cursor.take().filter(is_current), initial_progress) {
            (_, Some(progress)) if progress.is_done() => {
                return Ok((replay::describe_progress(&progress), Some(progress), None));
            }
            (_, Some(progress)) if progress.source_id != source.id => {
                let message = format!(
                    "the source DLQ {} was recreated or replaced after this replay started; create a new \
                     DeadLetterReplay",
                    progress.source
                );
                return Ok((
                    ConditionUpdate::new(ConditionStatus::Stalled, Reason::TopicLost, message),
                    Some(progress),
                    None,
                ));
            }
            (Some(cursor), _) => cursor,
            (None, initial_progress) => {
                let progress = match initial_progress {
                    Some(progress) => progress,
                    None => {
                        let bounds = list_source_ranges(client, route).await.map_err(add_read_context)?;
                        ReplayProgress::new(&manifest.id, spec, route, &bounds)
                    }
                };
                let last_stable =
                    client.list_offsets(OffsetSpec::LastStable, &source.name, source.partition_count).await;
                if let Some((partition, offset)) =
                    progress.find_open_transaction(&last_stable.map_err(add_read_context)?)
                {
                    // The end offsets stay fixed during the wait. Otherwise overlapping transactions could delay the
                    // replay forever.
                    if spec.dry_run {
                        self.waiting_dry_run = Some(progress.clone());
                    } else if stored.is_none() {
                        commit_batch(log, &progress, &[], can_write).await.inspect_err(|_| connections.0 = None)?;
                    }
                    let condition = replay::describe_open_transaction(&progress, partition, offset);
                    return Ok((condition, Some(progress), Some(RETRY_INTERVAL)));
                }
                ReplayCursor::open(progress, cluster).await.map_err(add_read_context)?
            }
        };

        let is_count_only = spec.dry_run || cursor.earlier_replays.is_some();
        let (rate, repeats) = (
            replay::resolve_records_per_second(&cursor.progress),
            if is_count_only { DuplicatePolicy::Send } else { DuplicatePolicy::from_manifest(manifest) },
        );
        let max_records =
            if is_count_only { MAX_BATCH_RECORDS } else { (rate / BATCHES_PER_SECOND).clamp(1, MAX_BATCH_RECORDS) };
        cursor.progress.target.clone_from(&route.target.name);
        let batch =
            cursor.read_batch(max_records as usize, log, &key, repeats, route).await.map_err(add_read_context)?;
        if !is_count_only {
            commit_batch(log, &cursor.progress, &batch.records, can_write)
                .await
                .inspect_err(|_| connections.0 = None)?;
        }

        let delay = Duration::from_secs_f64(if is_count_only { 0.0 } else { batch.records.len() as f64 / rate as f64 });
        let (progress, is_done) = (cursor.progress.clone(), cursor.progress.is_done());
        match (&mut cursor.earlier_replays, stored) {
            (Some(earlier_replays), Some(stored)) => {
                earlier_replays.extend(batch.earlier_replays);
                let repeated_count = progress.duplicate_count - stored.duplicate_count;
                let condition = if is_done {
                    replay::describe_held_duplicates(&manifest.id, repeated_count, earlier_replays)
                } else {
                    replay::describe_progress(&stored)
                };
                self.cursor = Some(cursor);
                return Ok((condition, Some(stored), (!is_done).then_some(delay)));
            }
            _ if batch.stopped_at_duplicate => {
                cursor = ReplayCursor {
                    earlier_replays: Some(BTreeSet::new()),
                    ..ReplayCursor::open(progress.clone(), cluster).await.map_err(add_read_context)?
                };
            }
            _ => {}
        }
        self.cursor = Some(cursor);
        Ok((replay::describe_progress(&progress), Some(progress), (!is_done).then_some(delay)))
    }
}

/// The first offset to replay and the end offset of each partition of the route's source.
async fn list_source_ranges(client: &AdminClient, route: &ReplayRoute) -> Result<Vec<(i64, i64)>, Failure> {
    let (name, partition_count) = (&route.source.name, route.source.partition_count);
    let bounds = client.list_offset_ranges(name, partition_count).await?;
    let Some(group) = route.source_group.clone() else { return Ok(bounds) };
    let committed_offsets = client.list_offsets(OffsetSpec::Committed(group), name, partition_count).await?;
    Ok(bounds.into_iter().zip(committed_offsets).map(|((start, end), committed)| (start.max(committed), end)).collect())
}

/// Commits `records` and `progress` in one transaction, unless this replica has lost leadership.
async fn commit_batch(
    log: &mut ReplayProducer,
    progress: &ReplayProgress,
    records: &[KafkaRecord],
    can_write: WriteGuard<'_>,
) -> Result<(), Failure> {
    let result = if can_write() { log.commit_batch(progress, records).await } else { Err(Failure::not_leader()) };
    result.map_err(|failure| failure.with_context(format!("write to {}", progress.target)))
}

impl ReplayCursor {
    async fn open(progress: ReplayProgress, cluster: &ClusterContext) -> Result<Self, Failure> {
        let mut reader = PartitionReader::new(&cluster.target.connection, &progress.source).await?;
        let remaining_ranges = progress.ranges.iter().zip(0..).filter(|(range, _)| range.next < range.end);
        reader.assign_partitions(remaining_ranges.map(|(range, partition)| (partition, range.next)))?;
        Ok(Self { reader, progress, earlier_replays: None })
    }

    /// Reads until `max_records` records are ready to send, a batch limit is reached, or the replay stops or ends.
    async fn read_batch(
        &mut self,
        max_records: usize,
        log: &ReplayProducer,
        key: &str,
        repeats: DuplicatePolicy,
        route: &ReplayRoute,
    ) -> Result<FilterOutput, Failure> {
        let other_replays: Vec<&ReplayProgress> =
            log.progress.iter().filter(|(other_key, _)| *other_key != key).map(|(_, progress)| progress).collect();
        let (mut filter, mut read_count, mut byte_count) =
            (replay::ReplayFilter::new(&self.progress, &other_replays, repeats, route), 0, 0);
        while filter.output.records.len() < max_records
            && read_count < MAX_BATCH_RECORDS
            && byte_count < MAX_BATCH_BYTES
            && !filter.output.stopped_at_duplicate
            && !self.progress.is_done()
        {
            let partition = match self.reader.next_event().await? {
                Some(FetchEvent::Record(record)) => {
                    (read_count, byte_count) = (read_count + 1, byte_count + record.estimate_size_bytes());
                    let partition = record.partition;
                    filter.process_record(&mut self.progress, record);
                    partition
                }
                Some(FetchEvent::EndOfPartition(partition)) => {
                    self.progress.finish_partition(partition);
                    partition
                }
                None => return Err(Failure::unavailable("the topic ended before the replay's end offsets")),
            };
            if self.progress.is_partition_done(partition) {
                self.reader.finish_partition(partition);
            }
        }
        Ok(filter.output)
    }
}
