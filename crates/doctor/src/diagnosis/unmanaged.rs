//! A cluster that runs and has not been adopted, whose faults are for its own tools to cure.

use provision_plan::safety::{Health, assess};
use provision_plan::state::{Code, Condition};

use super::certificates::{CLIENT_NOTICE, expiry};
use super::{Found, RuleContext};
use crate::Severity;

pub(super) fn check(context: &RuleContext) -> Vec<Found> {
    if !context.seen.is_foreign() {
        return Vec::new();
    }
    let (health, problems) = assess(context.seen);
    let fix = "repair it with the tool that built the cluster";
    let mut found = Vec::new();
    for problem in problems {
        let (code, fix) = match problem.condition {
            // Each of these has a rule of its own.
            Condition::Unreachable | Condition::Uninspected | Condition::Blocked(_) => continue,
            Condition::Alarm(_) | Condition::Outvoted | Condition::NoMajority(_) => continue,
            Condition::Unexpected(_) => (Code::NameMismatch, "add it to the inventory"),
            Condition::Learner => (Code::LearnerStuck, "promote or remove it with etcdctl"),
            Condition::NeedsPassword(_) => (Code::AuthRequired, "set auth.root_password"),
            _ => (Code::MemberDown, fix),
        };
        let member = problem.member.as_ref();
        let error = Found::new(code, Severity::Error, member, problem.to_string(), fix);
        found.push(error.following(&[Code::PeerUnreachable, Code::CertExpired, Code::DiskFull]));
    }
    if health == Health::Down {
        let message = "the cluster has no quorum, so it takes no writes";
        found.push(Found::new(Code::QuorumLost, Severity::Error, None, message, fix));
    }

    let mut obstacles = Vec::new();
    for (id, old) in
        context.hosts().filter_map(|host| Some((host.id, host.observed.existing_service()?)))
    {
        obstacles.extend(old.obstacle().map(|obstacle| format!("{id} {}", obstacle.cause)));
        found.extend(old.pki.as_ref().and_then(|pki| {
            let (end, file) = pki.expiry()?;
            let fix = "renew it with the tool that built the cluster, or adopt the cluster with its CA's key";
            expiry(context, Some(id), &format!("{file} on {id}"), (end, CLIENT_NOTICE), fix)
        }));
    }
    let message = "something else manages this cluster, so it was only looked at";
    let fix = "none is needed; `plan --adopt` shows what `apply --adopt` would change";
    found.push(
        Found::new(Code::NotManaged, Severity::Note, None, message, fix).with_evidence(obstacles),
    );
    found
}
