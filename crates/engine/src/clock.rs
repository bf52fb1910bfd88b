//! The controller's time and randomness, which planners are handed as values.

use std::time::Duration;

use provision_plan::state::Code;
use time::OffsetDateTime;

use crate::Failure;

/// The pause between two looks at something that is awaited.
pub(crate) const POLL: Duration = Duration::from_millis(50);

pub fn now() -> i64 {
    OffsetDateTime::now_utc().unix_timestamp()
}

pub fn milliseconds() -> i64 {
    i64::try_from(OffsetDateTime::now_utc().unix_timestamp_nanos() / 1_000_000).unwrap_or(i64::MAX)
}

pub(crate) fn random_token() -> Result<String, Failure> {
    let mut bytes = [0; 16];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| {
        Failure::failed(Code::NoRandomness, "this machine gives no random numbers", "try another")
    })?;
    Ok(hex::encode(bytes))
}
