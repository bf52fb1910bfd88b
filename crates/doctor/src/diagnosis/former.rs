//! Hosts that the inventory has dropped.

use provision_plan::planners::Operation;
use provision_plan::state::{Code, HostObservation, Observation};

use crate::{Finding, Severity};

/// The former hosts that answer and have yet to be cleaned.
pub fn findings(seen: &Observation) -> Vec<Finding> {
    let waiting = seen
        .former
        .iter()
        .filter(|(_, former)| matches!(former.observed, Some(HostObservation::Seen(_))));
    let finding = |id| {
        let message =
            format!("{id} is no longer in the inventory, and its host still has etcd and its data");
        Finding::new(
            Code::Leftover,
            Severity::Warning,
            Some(id),
            message,
            "run `apply`, which removes and cleans it",
        )
        .cured_by(Operation::Apply)
    };
    waiting.map(|(id, _)| finding(id)).collect()
}
