//! Gathers what the rules of diagnosis need, from all hosts at once, and reads the journals.

pub mod bundle;
mod calls;
mod metrics;
mod network;
mod system;

use std::collections::BTreeMap;

use futures::future::join_all;
use provision_doctor::diagnosis::{Case, Examination, Verdict};
use provision_doctor::finding::Finding;
use provision_doctor::{diagnosis, scheduled};
use provision_plan::state::ids::HostId;
use provision_plan::state::observed::Host;
use provision_plan::step::plan::Plan;

use super::audit::audit;
use super::scheduled::scheduled_backups;
use super::store;
use crate::session::node::Node;
use crate::session::script::{Facts, Script};
use crate::{Session, clock};

/// Whether to compare the members' keys, for which each reads its whole database.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hashes {
    Compare,
    Skip,
}

#[derive(Debug, Clone)]
pub struct Diagnosis {
    pub findings: Vec<Finding>,
    examined: Examination,
}

/// A member of the inventory on a host that answers.
#[derive(Clone, Copy)]
struct Patient<'a> {
    member: &'a provision_inventory::Member,
    node: &'a Node,
    host: &'a Host,
}

/// One host's answer, between the controller's times of asking and hearing, in milliseconds.
struct Answer {
    facts: Facts,
    asked: i64,
    heard: i64,
}

type Answers = BTreeMap<HostId, Answer>;

/// Runs every check.
pub async fn diagnose(session: &Session, hashes: Hashes) -> Diagnosis {
    let patients: Vec<_> = patients(session).collect();
    let on_hosts = async {
        // First, as it would take our own listeners for somebody else's.
        let audit = audit(session).await;
        let mut examined = Examination::default();
        let ask = |patient: Patient| system::thorough(&session.cluster, patient);
        let answers = ask_all(&patients, &mut examined, ask).await;
        system::interpret(&answers, &mut examined);
        network::survey(session, &patients, &mut examined, calls::Packets::Large).await;
        network::name_firewalls(session, &patients, &mut examined).await;
        (audit, examined)
    };
    let compare = async {
        match hashes {
            Hashes::Compare => metrics::hashes(&patients).await,
            Hashes::Skip => BTreeMap::new(),
        }
    };
    let lists = patients.iter().filter_map(|Patient { node, host, .. }| {
        let data = store::data_of_3_5(host).filter(|_| host.pulse.serving().is_some())?;
        Some(async { (node.id.clone(), store::read_members(node, data).await) })
    });
    let ((audit, mut examined), mut metrics, mut hashes, lists) =
        tokio::join!(on_hosts, metrics::settled(session), compare, join_all(lists));
    for (id, list) in lists {
        let readings = examined.hosts.entry(id).or_default();
        match list {
            Ok(members) => readings.stored_members = Some(members),
            Err(failure) => readings.failure = Some(failure.message),
        }
    }
    let backups = scheduled::findings(&session.cluster, &scheduled_backups(session).await);
    for (id, readings) in &mut examined.hosts {
        (readings.metrics, readings.hash) = (metrics.remove(id), hashes.remove(id));
    }
    tracing::debug!("{examined:?}");
    let case = Case::new(&session.cluster, &session.seen, &examined, clock::now());
    Diagnosis {
        findings: diagnosis::diagnose(
            &case,
            [audit, backups, diagnosis::former::findings(&session.seen)].concat(),
        ),
        examined,
    }
}

/// Runs the cheap checks for what `plan` is about to do. Only a fault takes any waiting.
pub async fn run_preflight(session: &Session, plan: &Plan) -> Verdict {
    let terms = &session.terms;
    let takes_part = |it: &Patient| !it.host.held && !terms.gives_up(&it.node.id);
    let patients: Vec<_> = patients(session).filter(takes_part).collect();
    let audit = audit(session).await;
    let mut examined = Examination::default();
    let ask = |patient: Patient| {
        let mut script = system::quick(&session.cluster, patient);
        network::add_glance(&mut script, session, patient, &patients);
        script
    };
    let answers = ask_all(&patients, &mut examined, ask).await;
    system::interpret(&answers, &mut examined);
    if !network::interpret_glance(session, &patients, &answers, &mut examined).await {
        network::survey(session, &patients, &mut examined, calls::Packets::Small).await;
    }
    network::name_firewalls(session, &patients, &mut examined).await;
    tracing::debug!("{examined:?}");
    let case = Case::new(&session.cluster, &session.seen, &examined, clock::now());
    diagnosis::preflight(&case, audit, plan, terms)
}

/// The pairs of serving members of which the first has no connection to the second.
pub async fn find_idle_links(session: &Session) -> Vec<(HostId, HostId)> {
    diagnosis::idle_links(&session.seen.pulses(), &metrics::settled(session).await)
}

fn patients(session: &Session) -> impl Iterator<Item = Patient<'_>> {
    session.cluster.members.iter().filter_map(|member| {
        let id = HostId::from(&member.name);
        let host = session.seen.hosts.get(&id)?.host()?;
        Some(Patient { member, node: session.nodes.get(&id)?, host })
    })
}

/// One round trip to each host. A host that fails is noted, and the others carry on.
async fn ask_all<'a>(
    patients: &[Patient<'a>],
    examined: &mut Examination,
    script: impl Fn(Patient<'a>) -> Script,
) -> Answers {
    let asking = patients.iter().map(|&patient| {
        let mut script = script(patient);
        async move {
            let asked = milliseconds();
            // What cannot be read is left out of the answer, and is no failure.
            let facts = patient.node.read(script.call("true", &[])).await;
            (
                patient.node.id.clone(),
                facts.map(|facts| Answer { facts, asked, heard: milliseconds() }),
            )
        }
    });
    let mut answers = Answers::new();
    for (id, answer) in join_all(asking).await {
        let readings = examined.hosts.entry(id.clone()).or_default();
        match answer {
            Ok(answer) => drop(answers.insert(id, answer)),
            Err(failure) => readings.failure = Some(failure.message),
        }
    }
    answers
}

fn milliseconds() -> i64 {
    let nanoseconds = time::OffsetDateTime::now_utc().unix_timestamp_nanos();
    i64::try_from(nanoseconds / 1_000_000).unwrap_or(i64::MAX)
}
