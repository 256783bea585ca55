//! The known brokers of a cluster, and the order in which a request for any broker tries them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rand::seq::SliceRandom;

use super::settings::BrokerAddress;

/// The brokers from the last metadata response, and the bootstrap addresses.
pub(super) struct BrokerList {
    addresses_by_id: BTreeMap<i32, BrokerAddress>,
    updated_at: Option<Instant>,
    bootstrap_addresses: Vec<BrokerAddress>,
    /// Requests stay on the first address until it fails, so that consecutive reads never go back in the metadata log.
    /// The bootstrap addresses remain as a fallback, in case every known broker is replaced.
    candidates: Vec<BrokerAddress>,
}

impl BrokerList {
    pub fn new(bootstrap_addresses: Vec<BrokerAddress>) -> Self {
        let mut candidates = bootstrap_addresses.clone();
        candidates.shuffle(&mut rand::rng());
        Self { addresses_by_id: BTreeMap::new(), updated_at: None, bootstrap_addresses, candidates }
    }

    /// Replaces the brokers. Returns whether they have changed.
    pub fn update(&mut self, addresses_by_id: BTreeMap<i32, BrokerAddress>) -> bool {
        self.updated_at = Some(Instant::now());
        if addresses_by_id == self.addresses_by_id {
            return false;
        }
        let is_advertised = |address: &&BrokerAddress| addresses_by_id.values().any(|other| other == *address);
        let known_brokers = self.candidates.iter().filter(is_advertised);
        let mut advertised = Vec::from_iter(addresses_by_id.values());
        advertised.shuffle(&mut rand::rng());
        let mut candidates = Vec::new();
        for address in known_brokers.chain(advertised).chain(&self.bootstrap_addresses) {
            if !candidates.contains(address) {
                candidates.push(address.clone());
            }
        }
        (self.candidates, self.addresses_by_id) = (candidates, addresses_by_id);
        true
    }

    pub fn find_address(&self, broker_id: i32) -> Option<&BrokerAddress> {
        self.addresses_by_id.get(&broker_id)
    }

    /// The ids of the live brokers, unless they are older than `max_age`.
    pub fn get_recent_ids(&self, max_age: Duration) -> Option<Vec<i32>> {
        (self.updated_at?.elapsed() < max_age).then(|| self.addresses_by_id.keys().copied().collect())
    }

    pub fn candidates(&self) -> &[BrokerAddress] {
        &self.candidates
    }

    /// Moves `address` to the front of the candidates.
    pub fn promote(&mut self, address: &BrokerAddress) {
        self.candidates.sort_by_key(|candidate| candidate != address);
    }

    /// Moves `address` to the back of the candidates.
    pub fn demote(&mut self, address: &BrokerAddress) {
        self.candidates.sort_by_key(|candidate| candidate == address);
    }
}
