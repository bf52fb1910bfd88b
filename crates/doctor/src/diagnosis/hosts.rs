//! Hosts that cannot be seen, are listed twice, or run a release with a known risk.

use std::collections::BTreeSet;

use provision_plan::planners::Operation;
use provision_plan::state::{Code, HostId, HostObservation, Stage, Unreachable, count};
use provision_spec::{Version, end_of_life};

use super::{Found, MemberHost, RuleContext};
use crate::Severity;

pub(super) fn check(context: &RuleContext) -> Vec<Found> {
    let unseen = context.seen.observed_hosts().filter_map(|(id, observed)| match observed {
        HostObservation::Unseen(why) => Some(unseen(context, id, why)),
        HostObservation::Seen(_) => None,
    });
    let unexamined = context.examined.hosts.iter().filter_map(|(id, readings)| {
        let message = format!("the checks on {id} are incomplete: {}", readings.failure.as_ref()?);
        Some(Found::warning(Code::HostUnusable, id, message, "run `doctor` again"))
    });
    let records = context.hosts().filter_map(|MemberHost { id, observed: host, .. }| {
        let message = format!("the record on {id} {}", host.record_fault.as_ref()?);
        Some(
            Found::warning(Code::RecordDamaged, id, message, "run `apply`, which rebuilds it")
                .cured_by(Operation::Apply),
        )
    });
    unseen
        .chain(unexamined)
        .chain(records)
        .chain(duplicates(context))
        .chain(versions(context))
        .collect()
}

fn unseen(context: &RuleContext, id: &HostId, why: &Unreachable) -> Found {
    let stage = match why.stage {
        Stage::Name => "name",
        Stage::Route => "route",
        Stage::HostKey => "host key",
        Stage::Login => "login",
        Stage::Sudo => "sudo",
        Stage::Inspection => {
            let message = format!("{id} cannot be inspected: {}", why.message);
            return Found::error(Code::HostUnusable, id, message, &why.hint);
        }
    };
    let message = format!("SSH fails at the {stage} stage: {}", why.message);
    if !context.seen.hosts.contains_key(id) {
        let fix = format!(
            "it is no longer in the inventory, so `apply` removes etcd from it once it answers; if it \
                 is gone for good, run `apply --give-up {id}`"
        );
        return Found::warning(Code::SshUnreachable, id, message, fix);
    }
    let mut fix = why.hint.clone();
    if why.stage == Stage::Route && context.live().is_some() {
        fix += "\nif the host is gone for good, replace it in the inventory and run `apply`";
    }
    Found::error(Code::SshUnreachable, id, message, fix)
}

fn duplicates(context: &RuleContext) -> Vec<Found> {
    let mut found = Vec::new();
    for (index, member_host) in context.hosts().enumerate() {
        let (id, host) = (member_host.id, member_host.observed);
        let owner = |host: &provision_plan::state::Host| {
            host.data
                .present()
                .filter(|_| host.holds_data_of(context.cluster_id()))
                .map(|data| data.member_id)
        };
        let twin = context.hosts().take(index).find_map(|earlier| {
            let other = earlier.id;
            let (message, fix) = if earlier.observed.machine == host.machine {
                let fix = format!("correct the address or ssh.host of {id} or {other}");
                (format!("{id} and {other} are the same machine"), fix)
            } else if owner(host).is_some() && owner(host) == owner(earlier.observed) {
                let fix = "stop etcd on the copy, move its `member` folder away, and run `apply`";
                (format!("{id} and {other} hold the data of the same member"), fix.to_owned())
            } else {
                return None;
            };
            Some(Found::error(Code::DuplicateHost, id, message, fix).affecting([other.clone()]))
        });
        found.extend(twin);
    }
    found
}

fn versions(context: &RuleContext) -> Vec<Found> {
    let (cluster, wanted) = (context.cluster, context.cluster.etcd.version);
    let is_sound = |version: Version| {
        cluster.defects(version).next().is_none() && end_of_life(version).is_none()
    };
    let installed = context.hosts().filter_map(|host| host.observed.version());
    let versions: BTreeSet<_> = installed.chain([wanted]).collect();
    let found = versions.into_iter().filter(|version| !is_sound(*version)).map(|version| {
        let defects: Vec<_> = cluster.defects(version).collect();
        let message = end_of_life(version).unwrap_or_else(|| {
            format!("etcd {version} has {}", count(defects.len(), "known defect"))
        });
        let fixed = cluster.defects(wanted).filter_map(|defect| defect.fixed_in(wanted)).max();
        let fix = match fixed {
            _ if is_sound(wanted) => format!("run `apply`, which moves to {wanted}"),
            Some(fixed) => format!("set etcd.version to {fixed} or later, and run `apply`"),
            None => "set etcd.version to such a release, and run `apply`".to_owned(),
        };
        let lines = defects
            .iter()
            .flat_map(|defect| [defect.describe(version), format!("  {}", defect.url())]);
        let found = Found::new(Code::VersionRisk, Severity::Warning, None, message, fix)
            .with_evidence(lines);
        if is_sound(wanted) { found.cured_by(Operation::Apply) } else { found }
    });
    found.collect()
}
