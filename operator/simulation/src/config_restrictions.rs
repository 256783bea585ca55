//! The topic configs that a managed Kafka service rejects or ignores.

use weir_core::domain::topic_config::{
    MAX_MESSAGE_BYTES, MIN_INSYNC_REPLICAS, RETENTION_BYTES, TIMESTAMP_TYPE, UNCLEAN_LEADER_ELECTION,
};

/// What the broker does with a request that sets a config.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ConfigHandling {
    /// A policy rejects the whole request.
    Rejected,
    /// The request succeeds, and the topic keeps its value.
    Ignored,
    /// The request succeeds, and DescribeConfigs never returns the key.
    Unimplemented,
}

/// How the broker handles `key`, if it is set to `value`, or to any value for `None`.
#[derive(Clone, Copy, Debug)]
pub struct ConfigRestriction {
    pub key: &'static str,
    pub value: Option<&'static str>,
    pub handling: ConfigHandling,
}

/// The restrictions of one broker. Apache Kafka without a policy has none.
#[derive(Clone, Debug, Default)]
pub struct ConfigRestrictions(pub Vec<ConfigRestriction>);

impl ConfigRestrictions {
    /// Every fifth seed restricts a random subset of the values that no simulated manifest declares.
    pub(crate) fn from_seed(seed: u64, rng: &mut impl rand::Rng) -> Self {
        use ConfigHandling::{Ignored, Rejected, Unimplemented};
        const ANY_HANDLING: &[Option<ConfigHandling>] = &[None, Some(Rejected), Some(Ignored), Some(Unimplemented)];
        let choices = [
            (MIN_INSYNC_REPLICAS, None, ANY_HANDLING),
            (UNCLEAN_LEADER_ELECTION, None, ANY_HANDLING),
            (TIMESTAMP_TYPE, None, ANY_HANDLING),
            (MAX_MESSAGE_BYTES, None, ANY_HANDLING),
            (RETENTION_BYTES, Some("-1"), &[None, Some(Rejected), Some(Ignored)]),
        ];
        let restrictions = choices.into_iter().filter(|_| seed % 5 == 4).filter_map(|(key, value, handlings)| {
            Some(ConfigRestriction { key, value, handling: crate::specs::choose_one(rng, handlings)? })
        });
        Self(restrictions.collect())
    }

    pub fn find_handling(&self, key: &str, value: &str) -> Option<ConfigHandling> {
        let is_match = |restriction: &&ConfigRestriction| {
            restriction.key == key && restriction.value.is_none_or(|restricted_value| restricted_value == value)
        };
        self.0.iter().find(is_match).map(|restriction| restriction.handling)
    }
}
