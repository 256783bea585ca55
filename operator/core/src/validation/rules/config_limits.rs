//! The checks of WEIR-CONFIG that Kafka 4.4 applies to a topic's configs: their ranges, and the constraints between
//! them. They are waivable, because other releases and distributions differ.

use crate::desired::ResolvedStream;
use crate::domain::Finding;
use crate::domain::topic_config::{
    CleanupPolicy, REMOTE_STORAGE, RETENTION_BYTES, RETENTION_MS, find_definition, is_replication_throttle, parse_list,
};
use crate::validation::RuleContext;

const MIN_COMPACTION_LAG: &str = "min.compaction.lag.ms";
const MAX_COMPACTION_LAG: &str = "max.compaction.lag.ms";

/// The value of a local retention config that stands for the topic's total retention.
const SAME_AS_TOTAL: i64 = -2;

pub(super) fn check_config_limits(stream: &ResolvedStream<'_>, _: &RuleContext<'_>, findings: &mut Vec<Finding>) {
    if stream.spec.config.is_empty() {
        return;
    }
    let mut reject = |key: &str, problem: String, fix: String| {
        let value = stream.config.get(key).map_or("", String::as_str);
        let finding = Finding::new(format!("spec.config.{key}"), format!("Kafka rejects {key}={value}{problem}"), fix);
        findings.push(finding.with_subject(format!("limit {key} {value}")));
    };
    let get_number = |key: &str| stream.config.get(key)?.parse::<i64>().ok();
    for (key, value) in stream.config.iter().filter(|(key, _)| stream.spec.config.contains_key(*key)) {
        match (find_definition(key).map(|definition| &definition.range), get_number(key)) {
            (_, Some(0)) if key == "compression.gzip.level" => {
                reject(key, String::new(), "use 1 to 9, or -1".to_owned())
            }
            (Some(range), Some(number)) if number < *range.start() => {
                reject(key, String::new(), format!("use at least {}", range.start()))
            }
            (Some(range), Some(number)) if number > *range.end() => {
                reject(key, String::new(), format!("use at most {}", range.end()))
            }
            _ if is_replication_throttle(key) && !is_replica_list(value) => {
                reject(key, String::new(), "use `*`, or a list of `<partition>:<broker>`".to_owned());
            }
            _ => {}
        }
    }
    if let Some((_, max_lag)) =
        get_number(MIN_COMPACTION_LAG).zip(get_number(MAX_COMPACTION_LAG)).filter(|(min, max)| min > max)
    {
        reject(MIN_COMPACTION_LAG, format!(" with {MAX_COMPACTION_LAG}={max_lag}"), format!("use at most {max_lag}"));
    }

    let is_enabled = |key: &str| stream.config.get(key).is_some_and(|value| value == "true");
    if !is_enabled(REMOTE_STORAGE) {
        return;
    }
    if CleanupPolicy::from_config(&stream.config).is_some_and(|policy| policy.compacts) {
        reject(REMOTE_STORAGE, " on a compacted topic".to_owned(), "remove it, or use another `type`".to_owned());
    }
    for (total_key, local_key, lag_key) in [
        (RETENTION_MS, "local.retention.ms", "remote.copy.lag.ms"),
        (RETENTION_BYTES, "local.retention.bytes", "remote.copy.lag.bytes"),
    ] {
        // An undeclared value may come from the broker or the policy.
        let (total, local) = (get_number(total_key), get_number(local_key));
        if let Some((total, local)) = total.zip(local).filter(|(_, local)| *local != SAME_AS_TOTAL) {
            let problem = format!(" with {total_key}={total}");
            if is_enabled("remote.log.copy.disable") && local != total {
                reject(local_key, problem + " and remote.log.copy.disable=true", format!("use {total}"));
            } else if total >= 0 && (local < 0 || local > total) {
                reject(local_key, problem, format!("use 0 to {total}"));
            }
        }
        let limit = local.filter(|local| *local != SAME_AS_TOTAL).or(total).filter(|limit| *limit >= 0);
        if let Some(limit) = limit.filter(|limit| get_number(lag_key) > Some(*limit)) {
            reject(lag_key, format!(" with a local retention of {limit}"), format!("use at most {limit}"));
        }
    }
}

fn is_replica_list(value: &str) -> bool {
    let is_replica = |entry: &&str| {
        entry
            .split_once(':')
            .is_some_and(|(partition, broker)| [partition, broker].iter().all(|id| id.parse::<u32>().is_ok()))
    };
    value == "*" || parse_list(value).iter().all(is_replica)
}
