//! Asks ahead of time what the gate will say, so that a run is refused before it changes anything.

use super::{AbsentVoter, spare};
use crate::state::HostId;
use crate::step::{Builder, Consent, Refusal};

pub(crate) fn precheck_downtime(builder: &mut Builder, voters: usize) {
    let why = format!("a cluster of {voters} has no quorum while a member is down");
    builder.consent(Consent::Downtime, why);
}

/// What the gate will say to stopping a voter that serves, with `absent` others down.
pub(crate) fn precheck_stop(
    builder: &mut Builder,
    verb: &str,
    id: &HostId,
    voters: usize,
    absent: &[AbsentVoter],
) -> Result<(), Refusal> {
    let up = voters.saturating_sub(absent.len() + 1);
    if voters <= 2 && absent.is_empty() {
        precheck_downtime(builder, voters);
    } else {
        spare(up, voters, absent, true)
            .map_err(|risk| Refusal::Quorum { what: format!("{verb} {id}"), risk })?;
    }
    builder.passes_through(up, voters);
    Ok(())
}
