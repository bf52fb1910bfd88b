//! Disks, and the databases on them.

use std::time::Duration;

use provision_inventory::HostPath;
use provision_plan::planners::Operation;
use provision_plan::planners::upkeep::fits_when_defragmented;
use provision_plan::state::{
    Alarm, Code, DamageKind, OwnedResource, Volume, count, layout, recorded,
};

use super::words::{list, size};
use super::{Found, MemberHost, RuleContext};
use crate::Severity;

/// etcd allocates each segment of its log whole, and keeps the next one ready.
const SEGMENT: u64 = 64_000_000;
const SLOW_FSYNC: Duration = Duration::from_millis(10);
const SLOW_COMMIT: Duration = Duration::from_millis(25);
const WORTH_DEFRAGMENTING: u64 = 100 << 20;
/// As `stat -f` names them.
const REMOTE: [&str; 9] =
    ["nfs", "cifs", "smb", "smb2", "ceph", "v9fs", "lustre", "afs", "fuseblk"];

/// The mount point that a host's data belongs on and that is not mounted.
pub(super) fn unmounted<'a>(host: MemberHost<'a>) -> Option<(&'a HostPath, &'a String)> {
    let lost = host.observed.had_wal && host.observed.data.is_absent();
    host.observed.volumes.iter().find_map(|(dir, volume)| {
        let was_on = recorded(host.observed).iter().find_map(|owned| match &owned.resource {
            OwnedResource::Data { path, mount, .. } if path == dir => Some(mount),
            _ => None,
        });
        let gone = was_on.filter(|mount| lost && mount.len() > volume.mount.len());
        Some((dir, volume.unmounted.as_ref().or(gone)?))
    })
}

pub(super) fn check_volumes(context: &RuleContext) -> Vec<Found> {
    let mut found = Vec::new();
    for host in context.hosts() {
        let id = host.id;
        if let Some((dir, mount)) = unmounted(host) {
            let message = format!("{mount} is not mounted on {id}, and {dir} belongs on it");
            let fix = "mount it and run `apply`; if the volume is gone for good, run \
                       `apply --waive data-unmounted`";
            found.push(Found::error(Code::DataUnmounted, id, message, fix));
            continue;
        }
        let mut volumes: Vec<_> = host.observed.volumes.iter().collect();
        volumes.dedup_by_key(|(_, volume)| &volume.mount);
        found.extend(volumes.into_iter().filter_map(|(dir, volume)| space(host, dir, volume)));

        for (dir, kind) in
            context.readings(id).into_iter().flat_map(|readings| &readings.file_systems)
        {
            let risk = match kind.as_str() {
                "tmpfs" | "ramfs" => "which is lost at each reboot",
                kind if REMOTE.contains(&kind) => {
                    "where an fsync can stall or fail to reach the disk"
                }
                _ => continue,
            };
            let message = format!("{dir} on {id} is on {kind}, {risk}");
            let fix = "set data_dir to a place on a local disk, and run `apply`, which moves it";
            found.push(Found::warning(Code::DiskNetwork, id, message, fix));
        }
    }
    found
}

fn space(member_host: MemberHost, dir: &HostPath, volume: &Volume) -> Option<Found> {
    let (id, host) = (member_host.id, member_host.observed);
    let holds_log = match host.data.present() {
        Some(data) => data.storage.wal.starts_with(dir),
        None => layout::data_dirs(member_host.member).last() == Some(dir),
    };
    let least = match (holds_log, host.data.present()) {
        (true, None) => 2 * SEGMENT,
        (true, Some(_)) => SEGMENT,
        (false, _) => 1 << 20,
    };
    // Defragmenting, and catching up from a snapshot, each write a second copy of the database.
    let enough = least + host.status.report().map_or(0, |report| report.db_size);
    // A quota, or a lack of inodes, shows only in what etcd says.
    let was_refused = host.damage_kind() == Some(DamageKind::Full);
    let (severity, state, wanted) = match volume.free_bytes {
        free if free < least || was_refused => (Severity::Error, "is full", least),
        free if free < enough => (Severity::Warning, "is nearly full", enough),
        _ => return None,
    };
    let message = format!("the disk of {dir} on {id} {state}");
    let fix = format!("free space on {}, enlarge it, or set another data_dir", volume.mount);
    let last_words =
        host.inspection.damage.iter().filter(|_| was_refused).map(|damage| damage.evidence.clone());
    let evidence = format!("{} free; etcd needs {}", size(volume.free_bytes), size(wanted));
    Some(
        Found::new(Code::DiskFull, severity, Some(id), message, fix)
            .with_evidence([evidence].into_iter().chain(last_words)),
    )
}

pub(super) fn check_speed(context: &RuleContext) -> Vec<Found> {
    let findings = context.examined.hosts.iter().filter_map(|(id, readings)| {
        let metrics = readings.metrics.clone().unwrap_or_default();
        let figures = [
            ("a synchronous write takes", readings.sync_write, SLOW_FSYNC),
            ("1 in 100 syncs of the log takes over", metrics.wal_fsync, SLOW_FSYNC),
            ("1 in 100 commits takes over", metrics.backend_commit, SLOW_COMMIT),
        ];
        let slow = figures.into_iter().filter_map(|(what, figure, limit)| {
            let figure = figure.filter(|figure| *figure > limit)?.as_millis();
            Some(format!("{what} {figure} ms; etcd advises {} ms", limit.as_millis()))
        });
        let slow: Vec<_> = slow.collect();
        let message =
            format!("the disk of {id} is slow to sync, which delays writes and heartbeats");
        let fix = "put data_dir or wal_dir on an SSD that nothing else keeps busy";
        (!slow.is_empty())
            .then(|| Found::warning(Code::DiskSlow, id, message, fix).with_evidence(slow))
    });
    findings.collect()
}

pub(super) fn check_databases(context: &RuleContext) -> Vec<Found> {
    quota(context).into_iter().chain(fragmentation(context)).collect()
}

/// Each member's size, the part of it that is in use, and its quota.
fn sizes<'a>(
    context: &RuleContext<'a>,
) -> impl Iterator<Item = (MemberHost<'a>, u64, u64, u64)> + use<'a> {
    context.hosts().filter_map(|host| {
        let report = host.observed.status.report()?;
        Some((host, report.db_size, report.db_size_in_use, host.observed.quota()?))
    })
}

pub(super) fn has_alarm(context: &RuleContext, alarm: Alarm) -> bool {
    context.reports().any(|(_, report)| report.alarms.contains(&alarm))
}

fn is_near(total: u64, quota: u64) -> bool {
    total > quota / 5 * 4
}

/// Whether the rules would like to know what fills the database.
pub fn needs_usage(context: &RuleContext) -> bool {
    has_alarm(context, Alarm::NoSpace)
        || sizes(context).any(|(_, total, _, quota)| is_near(total, quota))
}

fn quota(context: &RuleContext) -> Option<Found> {
    let (host, total, used, quota) = sizes(context)
        .min_by_key(|(_, total, _, quota)| i128::from(*quota) - i128::from(*total))?;
    let (severity, message) = match () {
        () if has_alarm(context, Alarm::NoSpace) => {
            (Severity::Error, "the NOSPACE alarm is set, so the cluster refuses writes")
        }
        () if is_near(total, quota) => {
            (Severity::Warning, "the database is near its quota, at which writes stop")
        }
        () => return None,
    };
    let usage = context.examined.usage.as_ref();
    let crowded = usage.filter(|usage| usage.live_bytes() > quota / 3 * 2);
    let (advice, cure) = match crowded {
        _ if fits_when_defragmented(used, quota) => {
            ("most of it is free pages, so run `defrag`", Some(false))
        }
        Some(_) => (
            "the keys themselves fill it, so delete some (`usage` says more) and run `defrag --compact`",
            None,
        ),
        None if usage.is_some() => ("much of it is history, so run `defrag --compact`", Some(true)),
        None => ("delete keys and run `defrag --compact`", Some(true)),
    };
    let larger = quota.max(total).saturating_mul(2).next_multiple_of(1 << 20);
    let fix = format!(
        "{advice}; or add to etcd.settings, and run `apply`:\n  quota-backend-bytes: {larger}"
    );
    let figures = sizes(context).map(|(host, total, used, quota)| {
        format!("{}: {} of {}, with {} in use", host.id, size(total), size(quota), size(used))
    });
    let live = usage
        .map(|usage| format!("the keys take {} without their history", size(usage.live_bytes())));
    let groups = crowded.into_iter().flat_map(|usage| usage.groups()).take(3);
    let groups = groups.map(|group| {
        format!("{}: {} in {}", group.label(), size(group.bytes), count(group.keys, "key"))
    });
    let found = Found::new(Code::NoSpace, severity, Some(host.id), message, fix)
        .with_evidence(figures.chain(live).chain(groups));
    Some(match cure {
        Some(compact) => found.cured_by(Operation::Defrag { compact }),
        None => found,
    })
}

fn fragmentation(context: &RuleContext) -> Option<Found> {
    let wasteful = sizes(context).filter(|&(_, total, used, quota)| {
        used < total / 2 && total - used > WORTH_DEFRAGMENTING.min(quota / 4)
    });
    let wasteful: Vec<_> = wasteful.collect();
    let member = match wasteful.as_slice() {
        [] => return None,
        [(host, ..)] => Some(host.id),
        _ => None,
    };
    let ids = list(wasteful.iter().map(|(host, ..)| host.id));
    let message = format!("on {ids}, most of the database is free space that counts to the quota");
    let figures = wasteful.iter().map(|(host, total, used, _)| {
        format!("{}: {} in use of {}", host.id, size(*used), size(*total))
    });
    let found = Found::new(Code::Fragmented, Severity::Warning, member, message, "run `defrag`");
    Some(found.with_evidence(figures).cured_by(Operation::Defrag { compact: false }))
}
