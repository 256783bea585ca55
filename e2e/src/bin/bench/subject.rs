//! The implementation that turns objects into topics and ACLs, running alone in a benchmark environment.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use weir_core::domain::{DesiredTopic, ResourcePattern};
use weir_e2e::process::Process;
use weir_e2e::runtime::block_on;

use crate::environment::{BenchmarkEnvironment, measure_duration};
use crate::floor::Floor;
use crate::report::{compute_median, to_millis};
use crate::strimzi;
use crate::workload::{BenchmarkObject, build_streams};

/// The number of single changes that a median is computed from.
pub const SINGLE_CHANGE_COUNT: usize = 30;

/// What creates the topics and ACLs: direct calls (the floor), weir, or Strimzi's operators.
#[derive(Clone, Copy, PartialEq)]
pub enum Implementation {
    Floor,
    Weir,
    Strimzi { is_tuned: bool },
}

/// One implementation under measurement, with its environment.
pub struct BenchmarkSubject {
    strimzi_processes: Vec<Process>,
    pub floor: Floor,
    pub environment: BenchmarkEnvironment,
    implementation: Implementation,
}

impl BenchmarkSubject {
    pub fn start(mut environment: BenchmarkEnvironment, implementation: Implementation) -> Result<Self> {
        if implementation != Implementation::Weir {
            environment.stop_weir()?;
        }
        let mut strimzi_processes = Vec::new();
        if let Implementation::Strimzi { is_tuned } = implementation {
            strimzi_processes =
                strimzi::install(&mut environment).and_then(|()| strimzi::start(&environment, is_tuned))?;
        }
        let subject = Self { strimzi_processes, floor: Floor::new(&environment)?, environment, implementation };
        subject.create(&build_streams("first", 10)).map(|_| subject)
    }

    /// The process ids of the operator. The floor has none.
    pub fn pids(&self) -> Vec<u32> {
        self.environment.pid().into_iter().chain(self.strimzi_processes.iter().map(Process::id)).collect()
    }

    /// The time from the first apply until all are Ready and served.
    pub fn create(&self, items: &[BenchmarkObject]) -> Result<Duration> {
        let time = block_on(measure_duration(async {
            match self.implementation {
                Implementation::Floor => {
                    self.environment.wait_until_ready(&self.floor.create(&self.environment, items).await?).await
                }
                Implementation::Weir => self.environment.apply_and_wait(items).await,
                Implementation::Strimzi { .. } => {
                    let desired_states =
                        items.iter().map(|item| self.floor.build_desired_state(item)).collect::<Result<Vec<_>>>()?;
                    self.environment
                        .wait_until_ready(
                            &self.environment.apply(desired_states.iter().flat_map(strimzi::build_manifests)).await?,
                        )
                        .await?;
                    // Strimzi reports Ready without waiting for the broker, and may create the objects in another
                    // order.
                    for item in items.iter().rev().take(20) {
                        self.floor.wait_for_propagation(item).await?;
                    }
                    Ok(())
                }
            }
        }))?;
        if self.implementation == Implementation::Weir {
            self.verify_ready(items)?;
        }
        Ok(time)
    }

    pub fn edit_retention(&self, item: &BenchmarkObject) -> Result<Duration> {
        block_on(measure_duration(async {
            let applied = match self.implementation {
                Implementation::Floor => self.floor.edit_retention(&self.environment, item).await?,
                Implementation::Weir => self.environment.apply([item.to_manifest()]).await?,
                // The main topic and its two retry topics.
                Implementation::Strimzi { .. } => {
                    self.environment
                        .apply(strimzi::build_manifests(&self.floor.build_desired_state(item)?).into_iter().take(3))
                        .await?
                }
            };
            self.environment.wait_until_ready(&applied).await
        }))
    }

    /// The median milliseconds to create one of `items`.
    pub fn time_single_creates(&self, items: &[BenchmarkObject]) -> Result<f64> {
        compute_median(items.chunks(1).map(|one| self.create(one).map(to_millis)))
    }

    /// The median milliseconds to increase the retention of one of `items`.
    pub fn time_single_edits(&self, items: &[BenchmarkObject], first_days: usize) -> Result<f64> {
        let edits = items.iter().cycle().take(SINGLE_CHANGE_COUNT).zip(first_days..);
        compute_median(edits.map(|(item, days)| self.edit_retention(&item.with_retention_days(days)).map(to_millis)))
    }

    /// The time from a start of the operator until a new stream is served; `None` for the floor.
    pub fn restart(&mut self) -> Result<Option<Duration>> {
        match self.implementation {
            Implementation::Floor => return Ok(None),
            Implementation::Weir => self.environment.stop_weir()?,
            Implementation::Strimzi { .. } => self.strimzi_processes.clear(),
        }
        let start = Instant::now();
        match self.implementation {
            Implementation::Strimzi { is_tuned } => {
                self.strimzi_processes = strimzi::start(&self.environment, is_tuned)?
            }
            _ => self.environment.start_weir(&[])?,
        }
        Ok(Some(start.elapsed() + self.create(&build_streams("zz", 1))?))
    }

    /// Verifies Ready: the last topic of each item has a leader, and its ACLs exist.
    fn verify_ready(&self, items: &[BenchmarkObject]) -> Result<()> {
        let desired_states =
            items.iter().map(|item| self.floor.build_desired_state(item)).collect::<Result<Vec<_>>>()?;
        let last: Vec<&DesiredTopic> = desired_states.iter().filter_map(|desired| desired.topics.last()).collect();
        let (client, names) = (
            &self.environment.stack.admin.client,
            Vec::from_iter(last.iter().map(|topic_spec| topic_spec.name.as_str())),
        );
        let observed = block_on(client.describe_topics(&names, &Default::default()))?;
        ensure!(
            observed.values().all(|result| matches!(result, Ok(Some(topic)) if topic.has_leaders)),
            "a topic of a Ready object has no leader"
        );
        for name in names.last().into_iter() {
            let acls = block_on(client.list_acls(&weir_kafka::AclFilter::for_resource(&ResourcePattern::topic(name))))?;
            ensure!(acls.len() == 2, "a Ready object lacks its ACLs");
        }
        Ok(())
    }
}
