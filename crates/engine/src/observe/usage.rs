//! Reads what fills a running cluster's database.

use provision_doctor::usage::Usage;
use provision_inventory::Keys;
use provision_plan::state::HostId;

use crate::session::snapshots::reader;
use crate::{Failure, Session};

/// With the member that was asked.
pub async fn read(session: &Session, prefix: &[u8]) -> Result<(HostId, Usage), Failure> {
    let ((id, client), keys, mut usage) =
        (reader(session)?, Keys::under(prefix), Usage::under(prefix));
    client
        .scan(&keys.start, &keys.end, 0, |entry| usage.add(&entry.key, entry.value.len()))
        .await?;
    Ok((id.clone(), usage))
}
