//! Finds out with `validateOnly` requests which topic configs a broker's policy rejects.

use weir_core::domain::{Change, Failure, FallbackSearch};

use super::apply::SendMode;
use crate::admin::{AdminClient, WriteGuard};

impl AdminClient {
    /// Returns `results`, in which each rejection that is due to defaulted configs names their keys. `changes` must all
    /// be the same variant. Sends no request unless a topic or a config change was rejected.
    pub(super) async fn identify_rejected_configs(
        &self,
        changes: &[&Change],
        results: Vec<Result<(), Failure>>,
        may_write: WriteGuard<'_>,
    ) -> Vec<Result<(), Failure>> {
        let mut results: Vec<Result<(), FallbackSearch<'_>>> = (changes.iter().zip(results))
            .map(|(change, result)| result.map_err(|failure| FallbackSearch::new(change, failure)))
            .collect();
        loop {
            let (mut searches, mut candidates) = (Vec::new(), Vec::new());
            for search in results.iter_mut().filter_map(|result| result.as_mut().err()) {
                if let Some(candidate) = search.next_candidate() {
                    candidates.push(candidate);
                    searches.push(search);
                }
            }
            if candidates.is_empty() {
                break;
            }
            let validations = self.send_request(&Vec::from_iter(&candidates), SendMode::ValidateOnly, may_write).await;
            for (search, result) in searches.into_iter().zip(validations) {
                search.record_result(result);
            }
        }
        results.into_iter().map(|result| result.map_err(FallbackSearch::into_failure)).collect()
    }
}
