//! Judges the snapshots that members take on a schedule.

use provision_inventory::Cluster;
use provision_plan::planners::Operation;
use provision_plan::state::{Code, HostId};

use crate::{Finding, Severity};

/// A large snapshot takes a while, and a host may be in the middle of a reboot.
const GRACE_SECONDS: i64 = 3600;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Scheduled {
    pub member: HostId,
    /// By the host's clock, as are the other times.
    pub now: i64,
    /// `None` where the timer has not been set up.
    pub timer_active: Option<bool>,
    /// When the schedule called for the one after the newest.
    pub next_due: Option<i64>,
    pub outcome: Outcome,
    pub snapshots: Vec<Snapshot>,
}

/// Of the last attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Fine,
    SnapshotFailed,
    ShippingFailed,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Snapshot {
    pub path: String,
    pub size: u64,
    pub time: i64,
}

/// The age in seconds of the newest snapshot on any member.
pub fn newest_age(all: &[Scheduled]) -> Option<i64> {
    all.iter()
        .flat_map(|host| host.snapshots.iter().map(|snapshot| (host.now - snapshot.time).max(0)))
        .min()
}

pub fn findings(cluster: &Cluster, all: &[Scheduled]) -> Vec<Finding> {
    let unit = format!("{}-backup", cluster.etcd.service);
    let retry =
        format!("read `journalctl -u {unit}` on the host; `systemctl start {unit}` tries again");
    let judge = |host: &Scheduled| {
        let late = host.next_due.map(|due| host.now - due).filter(|late| *late > GRACE_SECONDS);
        let (code, message, fix) = match (host.outcome, late) {
            _ if host.timer_active == Some(false) => {
                (Code::BackupOverdue, "the backup timer is not running".into(), "run `apply`")
            }
            (Outcome::SnapshotFailed, _) => {
                (Code::BackupFailed, "the last scheduled snapshot failed".into(), &*retry)
            }
            (_, Some(late)) => (
                Code::BackupOverdue,
                format!("a snapshot has been due for {} h", late / 3600),
                &*retry,
            ),
            (Outcome::ShippingFailed, _) => (
                Code::BackupFailed,
                "the last snapshot is on the host, and `backup.after` failed".into(),
                &*retry,
            ),
            (Outcome::Fine, None) => return None,
        };
        let finding = Finding::new(code, Severity::Error, Some(&host.member), message, fix);
        Some(if host.timer_active == Some(false) {
            finding.cured_by(Operation::Apply)
        } else {
            finding
        })
    };
    all.iter().filter_map(judge).collect()
}
