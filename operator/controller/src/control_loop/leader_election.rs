//! Leader election with a Kubernetes Lease. Only the Lease holder writes, and only until a deadline on its own
//! monotonic clock, so a paused or partitioned leader stops writing before another replica can start.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{self, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use tokio::time::{sleep, timeout};

use crate::kubernetes::{format_api_error, get_status_code};
use crate::state::Leadership;

const LEASE_NAME: &str = "weir";
/// A standby acquires the Lease after it has observed no change to it for this long.
const LEASE_DURATION: Duration = Duration::from_secs(15);
/// The leader stops writing this long after it sent its last successful renewal.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RENEW_INTERVAL: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(400);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);

/// Acquires, renews and releases the Lease, and updates the [`Leadership`] accordingly.
pub struct LeaderElector {
    api: Api<v1::Lease>,
    identity: String,
    leadership: Leadership,
    /// The Lease as last read or written, and the time at which its spec was first observed.
    observed_lease: Option<(v1::Lease, Instant)>,
}

impl LeaderElector {
    pub fn new(client: &Client, namespace: &str, leadership: Leadership) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| LEASE_NAME.to_owned());
        Self {
            api: Api::namespaced(client.clone(), namespace),
            identity: format!("{host}_{}_{:08x}", std::process::id(), rand::random::<u32>()),
            leadership,
            observed_lease: None,
        }
    }

    /// Acquires the Lease when it is available, and renews it. Never returns.
    pub async fn run_election(&mut self) {
        let mut last_error = String::new();
        loop {
            let sent_at = Instant::now();
            let result = timeout(REQUEST_TIMEOUT, self.acquire_or_renew()).await;
            if !self.leadership.allows_writes() {
                self.step_down();
            }
            let error = match result {
                Ok(Ok(true)) => {
                    self.extend_leadership(sent_at + RENEW_DEADLINE);
                    last_error.clear();
                    sleep(RENEW_INTERVAL).await;
                    continue;
                }
                Ok(Ok(false)) => {
                    self.step_down();
                    None
                }
                // Another replica updated the Lease first. The next poll reads the new holder.
                Ok(Err(error)) if get_status_code(&error) == Some(409) => None,
                Ok(Err(error)) => Some(format_api_error(&error)),
                Err(_) => Some("the request to the API server timed out".to_owned()),
            };
            if let Some(error) = error.filter(|error| *error != last_error) {
                tracing::warn!("can't acquire or renew the Lease: {error}");
                last_error = error;
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    /// Closes the write fence and clears the holder, so that a standby does not have to wait for the Lease to expire.
    pub async fn release_lease(&mut self) {
        self.step_down();
        let clear_holder = async {
            // Read the Lease again, because a cancelled renewal may have changed its `resourceVersion`.
            let Some(mut lease) =
                self.api.get_opt(LEASE_NAME).await?.filter(|lease| get_holder_identity(lease) == Some(&self.identity))
            else {
                return Ok(());
            };
            lease.spec.get_or_insert_default().holder_identity = None;
            self.api.replace(LEASE_NAME, &PostParams::default(), &lease).await.map(drop)
        };
        if !matches!(timeout(REQUEST_TIMEOUT, clear_holder).await, Ok(Ok(()))) {
            tracing::warn!("can't release the Lease; a standby will acquire it when it expires");
        }
    }

    /// Returns whether this replica holds the Lease. Each write carries the observed `resourceVersion`, so only one of
    /// two competing replicas succeeds.
    async fn acquire_or_renew(&mut self) -> kube::Result<bool> {
        let is_recently_renewed = self.observed_lease.as_ref().is_some_and(|(lease, renewed_at)| {
            get_holder_identity(lease) == Some(&self.identity) && renewed_at.elapsed() < RENEW_INTERVAL + POLL_INTERVAL
        });
        if !is_recently_renewed {
            let current = self.api.get_opt(LEASE_NAME).await?;
            // The Lease was deleted, but its holder has not noticed yet and may still be writing.
            if current.is_none() && self.is_held_by_another() {
                return Ok(false);
            }
            let unchanged = self
                .observed_lease
                .take()
                .filter(|(previous, _)| Some(&previous.spec) == current.as_ref().map(|lease| &lease.spec));
            self.observed_lease =
                current.map(|lease| (lease, unchanged.map_or_else(Instant::now, |(_, observed_at)| observed_at)));
        }
        if self.is_held_by_another() {
            return Ok(false);
        }
        let params = PostParams::default();
        let written = match self.observed_lease.as_ref().map(|(lease, _)| lease.clone()) {
            Some(lease) => self.api.replace(LEASE_NAME, &params, &self.build_held_lease(lease)).await?,
            None => {
                let metadata = ObjectMeta { name: Some(LEASE_NAME.to_owned()), ..ObjectMeta::default() };
                self.api.create(&params, &self.build_held_lease(v1::Lease { metadata, spec: None })).await?
            }
        };
        self.observed_lease = Some((written, Instant::now()));
        Ok(true)
    }

    fn is_held_by_another(&self) -> bool {
        self.observed_lease.as_ref().is_some_and(|(lease, observed_at)| {
            get_holder_identity(lease).is_some_and(|identity| *identity != self.identity)
                && observed_at.elapsed() < LEASE_DURATION
        })
    }

    /// Returns `lease` with this replica as its holder and the current time as `renewTime`.
    fn build_held_lease(&self, lease: v1::Lease) -> v1::Lease {
        let (now, is_new_holder) =
            (Some(MicroTime(Timestamp::now())), get_holder_identity(&lease) != Some(&self.identity));
        let previous_spec = lease.spec.unwrap_or_default();
        let spec = LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(LEASE_DURATION.as_secs() as i32),
            acquire_time: if is_new_holder { now.clone() } else { previous_spec.acquire_time.clone() },
            lease_transitions: Some(
                previous_spec.lease_transitions.map_or(0, |count| count.saturating_add(is_new_holder.into())),
            ),
            renew_time: now,
            ..previous_spec
        };
        v1::Lease { spec: Some(spec), ..lease }
    }

    /// Allows writes until `deadline`, and starts a new term if this replica was a standby.
    fn extend_leadership(&self, deadline: Instant) {
        if self.leadership.extend_term(deadline) {
            tracing::info!(identity = self.identity, "this replica leads");
        }
    }

    fn step_down(&self) {
        if self.leadership.end_term() {
            tracing::info!("this replica no longer leads");
        }
    }
}

fn get_holder_identity(lease: &v1::Lease) -> Option<&String> {
    lease.spec.as_ref()?.holder_identity.as_ref().filter(|identity| !identity.is_empty())
}
