//! `usage`.

use provision_doctor::usage::Usage;
use provision_inventory::Cluster;
use provision_plan::state::Host;

use super::operator::{Operator, look};
use crate::Failure;
use crate::controller::snapshot_file::SnapshotFile;
use crate::observe::usage;

pub struct Measured {
    /// The member that was read, unless this is of a snapshot.
    pub member: Option<String>,
    pub usage: Usage,
    pub size: u64,
    pub in_use: u64,
    pub quota: Option<u64>,
}

pub async fn live(
    operator: &impl Operator,
    cluster: &Cluster,
    prefix: &[u8],
) -> Result<Measured, Failure> {
    let session = look(operator, cluster).await?;
    let measured = usage::read(&session, prefix).await.map(|(id, usage)| {
        let host = session.seen.host(&id);
        let report = host.and_then(|host| host.status.report());
        let (size, in_use) =
            report.map_or((0, 0), |report| (report.db_size, report.db_size_in_use));
        let quota = host.and_then(Host::quota);
        Measured { member: Some(id.0), usage, size, in_use, quota }
    });
    session.close().await;
    measured
}

pub fn of_snapshot(file: &SnapshotFile, prefix: &[u8]) -> Result<Measured, Failure> {
    let (mut usage, database) = (Usage::under(prefix), file.database());
    file.each_key(|entry| {
        usage.add(&entry.key, entry.value.len());
        Ok(())
    })?;
    Ok(Measured {
        member: None,
        usage,
        size: database.file.size,
        in_use: database.in_use,
        quota: None,
    })
}
