//! Disks, and the databases on them.

use std::collections::BTreeMap;
use std::time::Duration;

use provision_inventory::HostPath;
use provision_plan::state::code::Code;
use provision_plan::state::layout;
use provision_plan::state::observed::{Alarm, Volume, recorded};
use provision_plan::state::record::Thing;

use super::members::rejoin;
use super::words::{distinct, list, size};
use super::{Case, Found, Site};
use crate::finding::Severity;

/// etcd allocates each segment of its log whole, and keeps the next one ready.
const SEGMENT: u64 = 64_000_000;
const SLOW_FSYNC: Duration = Duration::from_millis(10);
const SLOW_COMMIT: Duration = Duration::from_millis(25);
const WORTH_DEFRAGMENTING: u64 = 100 << 20;
/// As `stat -f` names them.
const REMOTE: [&str; 9] =
    ["nfs", "cifs", "smb", "smb2", "ceph", "v9fs", "lustre", "afs", "fuseblk"];

/// The mount point that a host's data belongs on and that is not mounted.
pub(super) fn unmounted<'a>(site: Site<'a>) -> Option<(&'a HostPath, &'a String)> {
    let lost = site.host.had_wal && site.host.data.is_absent();
    site.host.volumes.iter().find_map(|(dir, volume)| {
        let was_on = recorded(site.host).iter().find_map(|owned| match &owned.thing {
            Thing::Data { path, mount, .. } if path == dir => Some(mount),
            _ => None,
        });
        let gone = was_on.filter(|mount| lost && mount.len() > volume.mount.len());
        Some((dir, volume.unmounted.as_ref().or(gone)?))
    })
}

pub(super) fn check_volumes(case: &Case) -> Vec<Found> {
    let mut found = Vec::new();
    for site in case.sites() {
        let id = site.id;
        if let Some((dir, mount)) = unmounted(site) {
            let message = format!("{mount} is not mounted on {id}, and {dir} belongs on it");
            let fix = "mount it and run `apply`; if the volume is gone for good, run \
                       `apply --waive data-unmounted`";
            found.push(Found::error(Code::DataUnmounted, id, message, fix));
            continue;
        }
        let mut volumes: Vec<_> = site.host.volumes.iter().collect();
        volumes.dedup_by_key(|(_, volume)| &volume.mount);
        found.extend(volumes.into_iter().filter_map(|(dir, volume)| space(site, dir, volume)));

        for (dir, kind) in case.readings(id).into_iter().flat_map(|it| &it.file_systems) {
            let risk = match kind.as_str() {
                "tmpfs" | "ramfs" => "which is lost at each reboot",
                kind if REMOTE.contains(&kind) => "where a sync can stall, or not last",
                _ => continue,
            };
            let message = format!("{dir} on {id} is on {kind}, {risk}");
            let fix = "set data_dir to a place on a local disk, and run `apply`, which moves it";
            found.push(Found::warning(Code::DiskNetwork, id, message, fix));
        }
    }
    found
}

fn space(site: Site, dir: &HostPath, volume: &Volume) -> Option<Found> {
    let (id, host) = (site.id, site.host);
    let holds_log = match host.data.present() {
        Some(data) => data.storage.wal.starts_with(dir),
        None => layout::data_dirs(site.member).last() == Some(dir),
    };
    let least = match (holds_log, host.data.present()) {
        (true, None) => 2 * SEGMENT,
        (true, Some(_)) => SEGMENT,
        (false, _) => 1 << 20,
    };
    // Defragmenting, and catching up from a snapshot, each write a second copy of the database.
    let enough = least + host.pulse.report().map_or(0, |report| report.db_size);
    let (severity, state, wanted) = match volume.free_bytes {
        free if free < least => (Severity::Error, "is full", least),
        free if free < enough => (Severity::Warning, "is nearly full", enough),
        _ => return None,
    };
    let message = format!("the disk of {dir} on {id} {state}");
    let fix = format!("free space on {}, enlarge it, or set another data_dir", volume.mount);
    let evidence = format!("{} free; etcd needs {}", size(volume.free_bytes), size(wanted));
    Some(Found::new(Code::DiskFull, severity, Some(id), message, fix).with_evidence([evidence]))
}

pub(super) fn check_speed(case: &Case) -> Vec<Found> {
    let findings = case.examined.hosts.iter().filter_map(|(id, readings)| {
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

pub(super) fn check_databases(case: &Case) -> Vec<Found> {
    quota(case).into_iter().chain(fragmentation(case)).chain(corruption(case)).collect()
}

/// Each member's size, the part of it that is in use, and its quota.
fn sizes<'a>(case: &Case<'a>) -> impl Iterator<Item = (Site<'a>, u64, u64, u64)> + use<'a> {
    case.sites().filter_map(|site| {
        let (report, current) = (site.host.pulse.report()?, site.host.current.as_ref()?);
        Some((site, report.db_size, report.db_size_in_use, current.flags.quota()))
    })
}

fn has_alarm(case: &Case, alarm: Alarm) -> bool {
    case.reports().any(|(_, report)| report.alarms.contains(&alarm))
}

fn quota(case: &Case) -> Option<Found> {
    let (site, total, _, quota) =
        sizes(case).min_by_key(|(_, total, _, quota)| i128::from(*quota) - i128::from(*total))?;
    let (severity, message) = match () {
        () if has_alarm(case, Alarm::NoSpace) => {
            (Severity::Error, "the NOSPACE alarm is set, so the cluster refuses writes")
        }
        () if total > quota / 5 * 4 => {
            (Severity::Warning, "the database is near its quota, at which writes stop")
        }
        () => return None,
    };
    let fix = format!(
        "delete keys and run `defrag --compact`; or add to etcd.settings, and run `apply`:\n  \
         quota-backend-bytes: {}",
        quota.max(total).saturating_mul(2).next_multiple_of(1 << 20)
    );
    let figures = sizes(case).map(|(site, total, used, quota)| {
        format!("{}: {} of {}, with {} in use", site.id, size(total), size(quota), size(used))
    });
    Some(Found::new(Code::NoSpace, severity, Some(site.id), message, fix).with_evidence(figures))
}

fn fragmentation(case: &Case) -> Option<Found> {
    let wasteful = sizes(case).filter(|&(_, total, used, quota)| {
        used < total / 2 && total - used > WORTH_DEFRAGMENTING.min(quota / 4)
    });
    let wasteful: Vec<_> = wasteful.collect();
    let member = match wasteful.as_slice() {
        [] => return None,
        [(site, ..)] => Some(site.id),
        _ => None,
    };
    let ids = list(wasteful.iter().map(|(site, ..)| site.id));
    let message = format!("on {ids}, most of the database is free space that counts to the quota");
    let figures = wasteful.iter().map(|(site, total, used, _)| {
        format!("{}: {} in use of {}", site.id, size(*used), size(*total))
    });
    let found = Found::new(Code::Fragmented, Severity::Warning, member, message, "run `defrag`");
    Some(found.with_evidence(figures))
}

fn corruption(case: &Case) -> Vec<Found> {
    let mut comparable: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (id, readings) in &case.examined.hosts {
        if let Some(it) = readings.hash {
            comparable.entry((it.revision, it.compact_revision)).or_default().push((id, it.hash));
        }
    }
    let restore = "run `restore FILE` with a snapshot from before the damage";
    let mut found = Vec::new();
    for ((revision, _), hashes) in comparable {
        let figures = || {
            hashes.iter().map(move |(id, hash)| format!("{id}: {hash:08x} at revision {revision}"))
        };
        let votes = |own: u32| hashes.iter().filter(|(_, hash)| *hash == own).count();
        let all = distinct(hashes.iter().map(|(_, hash)| *hash));
        let Some(&right) = all.iter().find(|hash| votes(**hash) * 2 > hashes.len()) else {
            let message = "the members hold different keys, and no majority agrees";
            let unclear = Found::new(Code::Corrupt, Severity::Error, None, message, restore);
            found.push(unclear.with_evidence(figures()));
            continue;
        };
        let odd = hashes.iter().filter(|(_, hash)| *hash != right);
        found.extend(odd.filter_map(|(id, _)| case.site(id)).map(|site| {
            let message = format!("the keys on {} differ from the majority's", site.id);
            Found::error(Code::Corrupt, site.id, message, rejoin(case, site))
                .with_evidence(figures())
        }));
    }
    if has_alarm(case, Alarm::Corrupt) {
        let message = "the CORRUPT alarm is set, so the cluster refuses reads and writes";
        let fix = format!(
            "replace the member that `etcdctl alarm list` names, then run `etcdctl alarm disarm`; \
             if in doubt, {restore}"
        );
        found.push(Found::new(Code::Corrupt, Severity::Error, None, message, fix));
    }
    found
}
