//! Gathers what the rules of diagnosis need, from all hosts at once, and reads the journals.

pub mod bundle;
mod calls;
mod metrics;
mod network;
mod system;

use std::collections::BTreeMap;

use futures::future::join_all;
use itertools::Itertools;
use provision_doctor::diagnosis::{Examination, RuleContext, Verdict};
use provision_doctor::{Finding, diagnosis};
use provision_plan::state::{Flags, Host, HostId, live, mention_the_store};
use provision_plan::step::Plan;

use super::audit::audit;
use super::backups::backups;
use super::cluster::settle;
use super::data::read_files;
use super::{kubernetes, store, usage};
use crate::session::{Facts, Node, Script};
use crate::{Session, clock};

#[derive(Debug, Clone)]
pub struct Diagnosis {
    pub findings: Vec<Finding>,
    examined: Examination,
}

/// A member of the inventory on a host that answers.
#[derive(Clone, Copy)]
struct ExaminedHost<'a> {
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
pub async fn diagnose(session: &mut Session) -> Diagnosis {
    settle(session).await;
    // A cure is named only if its planner has accepted it, and that of `recover` reads the files.
    if live(session.seen.statuses().values()).is_none() {
        read_files(session, |host| host.record.is_some()).await;
    }
    let session = &*session;
    let examined_hosts: Vec<_> = examined_hosts(session).collect();
    let on_hosts = async {
        // First, as it would take our own listeners for somebody else's.
        let audit = audit(session).await;
        let mut examined = Examination::default();
        let ask = |examined_host: ExaminedHost| system::thorough(session, examined_host);
        let answers = ask_all(&examined_hosts, &mut examined, ask).await;
        system::interpret(&answers, &mut examined);
        let calls = (&*network::ports(session, true), calls::Packets::Large);
        network::test_links(session, &examined_hosts, &mut examined, calls).await;
        network::name_firewalls(session, &examined_hosts, &mut examined).await;
        (audit, examined)
    };
    let lists = examined_hosts.iter().filter_map(|ExaminedHost { node, host, .. }| {
        let data = store::data_of_3_5(host).filter(|_| host.status.serving().is_some())?;
        Some(async { (node.id.clone(), store::read_members(node, data).await) })
    });
    let ((audit, mut examined), mut metrics, lists) =
        tokio::join!(on_hosts, metrics::settled(session), join_all(lists));
    for (id, list) in lists {
        let readings = examined.hosts.entry(id).or_default();
        match list {
            Ok(members) => readings.stored_members = Some(members),
            Err(failure) => readings.failure = Some(failure.message),
        }
    }
    let backups = backups(session).await.findings(&session.cluster);
    examined.kubeadm = kubernetes::read_kubeadm_config(session).await;
    if diagnosis::needs_usage(&RuleContext::new(
        &session.cluster,
        &session.seen,
        &examined,
        clock::now(),
    )) {
        examined.usage = usage::read(session, b"").await.ok().map(|(_, usage)| usage);
    }
    for (id, readings) in &mut examined.hosts {
        readings.metrics = metrics.remove(id);
    }
    tracing::debug!("{examined:?}");
    let context = RuleContext::new(&session.cluster, &session.seen, &examined, clock::now());
    let others = [audit.clone(), backups, diagnosis::former::findings(&session.seen)].concat();
    let mut findings = diagnosis::diagnose(&context, others);
    diagnosis::prescribe(&context, &mut findings, &audit, &session.run_inputs);
    findings.iter_mut().for_each(|finding| mention_the_store(&session.cluster, &mut finding.fix));
    Diagnosis { findings, examined }
}

/// Runs the cheap checks for what `plan` is about to do. Only a fault takes any waiting.
pub async fn run_preflight(session: &Session, plan: &Plan) -> Verdict {
    let overrides = &session.overrides;
    let takes_part =
        |examined: &ExaminedHost| !examined.host.held && !overrides.gives_up(&examined.node.id);
    let examined_hosts: Vec<_> = examined_hosts(session).filter(takes_part).collect();
    let audit = audit(session).await;
    let mut examined = Examination::default();
    // A port that is shut on purpose would cost every run its wait, so only a newcomer's plan tries all.
    let ports = &*network::ports(session, plan.effects().any(|effects| effects.arrives));
    let ask = |examined_host: ExaminedHost| {
        let mut script = system::quick(&session.cluster, examined_host);
        network::add_quick_dials(&mut script, ports, examined_host, &examined_hosts);
        script
    };
    let answers = ask_all(&examined_hosts, &mut examined, ask).await;
    system::interpret(&answers, &mut examined);
    if !network::interpret_quick_dials(session, &examined_hosts, (ports, &answers), &mut examined)
        .await
    {
        network::test_links(
            session,
            &examined_hosts,
            &mut examined,
            (ports, calls::Packets::Small),
        )
        .await;
    }
    network::name_firewalls(session, &examined_hosts, &mut examined).await;
    tracing::debug!("{examined:?}");
    let context = RuleContext::new(&session.cluster, &session.seen, &examined, clock::now());
    diagnosis::preflight(&context, audit, plan, overrides)
}

/// The pairs of serving members of which the first has no connection to the second, or could
/// make no new one. etcd counts a peer as active for as long as either of the two has a call open.
pub async fn find_idle_links(session: &Session) -> Vec<(HostId, HostId)> {
    let is_in_place = |it: &ExaminedHost| {
        let wanted = session.cluster.peer_url(it.member);
        let url = it.host.flags().and_then(Flags::peer_url);
        it.host.status.serving().is_some()
            && url.is_some_and(|url| (url.host, url.port) == (wanted.host, wanted.port))
    };
    let serving: Vec<_> = examined_hosts(session).filter(is_in_place).collect();
    let mut examined = Examination::default();
    let calls = async {
        if !network::all_get_through(session, &serving).await {
            let calls = (&*network::ports(session, false), calls::Packets::Small);
            network::test_links(session, &serving, &mut examined, calls).await;
        }
    };
    let (metrics, ()) = tokio::join!(metrics::settled(session), calls);
    let broken = examined.links.into_iter().filter(|link| link.reach.is_broken());
    let idle = diagnosis::idle_links(&session.seen.statuses(), &metrics).into_iter();
    idle.chain(broken.map(|link| (link.from, link.to))).sorted().dedup().collect()
}

fn examined_hosts(session: &Session) -> impl Iterator<Item = ExaminedHost<'_>> {
    session.cluster.members.iter().filter_map(|member| {
        let id = HostId::from(&member.name);
        let host = session.seen.hosts.get(&id)?.host()?;
        Some(ExaminedHost { member, node: session.nodes.get(&id)?, host })
    })
}

/// One round trip to each host. A host that fails is noted, and the others carry on.
async fn ask_all<'a>(
    examined_hosts: &[ExaminedHost<'a>],
    examined: &mut Examination,
    script: impl Fn(ExaminedHost<'a>) -> Script,
) -> Answers {
    let asking = examined_hosts.iter().map(|&examined_host| {
        let mut script = script(examined_host);
        async move {
            let asked = clock::milliseconds();
            // What cannot be read is left out of the answer, and is no failure.
            let facts = examined_host.node.read(script.call("true", &[])).await;
            (
                examined_host.node.id.clone(),
                facts.map(|facts| Answer { facts, asked, heard: clock::milliseconds() }),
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
