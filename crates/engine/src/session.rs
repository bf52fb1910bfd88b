//! The connections of one command, and what was seen through them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use futures::future::join_all;
use provision_inventory::{Address, Cluster};
use provision_pki::Authority;
use provision_plan::resources::record_repair;
use provision_plan::safety::context::{Fresh, Inputs, Terms};
use provision_plan::safety::health::{ailment, in_doubt};
use provision_plan::safety::quorum::majority;
use provision_plan::state::former::{self, Memo};
use provision_plan::state::ids::HostId;
use provision_plan::state::observed::{
    Api, Host, Observation, Pulse, Pulses, Sight, Stage, Unreachable, live,
};
use provision_plan::state::record::Listed;
use provision_plan::step::refusal::Refusal;
use provision_ssh::{ConnectError, Dialer, Prompter, Target};

use crate::events::{Event, Events};
use crate::failure::Failure;
use crate::keys::Keys;
use crate::lock::Lock;
use crate::node::Node;
use crate::{Measurement, SnapshotFile, clock, memo, observe, target};

#[derive(Clone)]
pub struct Access {
    /// Without it the session only reads, and leaves even known_hosts as it is.
    pub lock: Option<Lock>,
    pub prompter: Option<Arc<dyn Prompter>>,
    /// A host of the cluster, for when the inventory names none of them any more.
    pub from: Option<Address>,
    /// Look at an etcd that something else installed, where the hosts have none of ours.
    pub adopt: bool,
    pub events: Events,
}

pub struct Session {
    pub(crate) cluster: Cluster,
    pub(crate) access: Access,
    pub(crate) nodes: BTreeMap<HostId, Node>,
    pub(crate) seen: Observation,
    pub(crate) keys: Keys,
    pub(crate) fresh: Fresh,
    /// The CA that `fresh` describes.
    pub(crate) fresh_ca: Authority,
    /// The database that a restore or a recovery unpacks.
    pub(crate) snapshot: OnceLock<SnapshotFile>,
    pub(crate) measurements: Mutex<Vec<Measurement>>,
    dialer: Dialer,
    /// Made ahead of the first visit, which takes them.
    logins: Logins,
}

type Logins = BTreeMap<HostId, Result<provision_ssh::Host, ConnectError>>;

impl Session {
    /// Connects to the inventory's hosts and to those that their records still list, and observes.
    pub async fn open(cluster: &Cluster, access: Access) -> Result<Self, Failure> {
        let options = provision_ssh::Options {
            prompter: access.prompter.clone(),
            remember_new_keys: access.lock.is_some(),
            ..provision_ssh::Options::default()
        };
        let (dialer, name) = (Dialer::new(options), cluster.name.to_string());
        // A process's first random number takes as long as a login, so the two go side by side.
        let drawing = tokio::task::spawn_blocking(move || draw(&name));
        let (keys, targets) = (Keys::load(cluster)?, targets(cluster)?);
        let logins = connect(&dialer, &access.events, &targets).await;
        let drawn = drawing.await.unwrap_or_else(|it| std::panic::resume_unwind(it.into_panic()));
        let (fresh, fresh_ca) = drawn?;
        let mut session = Self {
            cluster: cluster.clone(),
            nodes: BTreeMap::new(),
            seen: Observation::new(keys.facts.clone()),
            keys,
            fresh,
            fresh_ca,
            snapshot: OnceLock::new(),
            measurements: Mutex::default(),
            dialer,
            logins,
            access,
        };
        match session.observe().await {
            Ok(()) => Ok(session),
            Err(failure) => {
                session.close().await;
                Err(failure)
            }
        }
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn seen(&self) -> &Observation {
        &self.seen
    }

    pub fn inputs<'a>(&'a self, terms: &'a Terms) -> Inputs<'a> {
        Inputs { cluster: &self.cluster, seen: &self.seen, terms, fresh: &self.fresh }
    }

    /// Looks at everything again, over the connections that are still there.
    pub async fn observe(&mut self) -> Result<(), Failure> {
        self.keys = Keys::load(&self.cluster)?;
        self.fresh.now = clock::now();
        self.nodes.retain(|_, node| node.ssh.is_alive());
        let hosts = self.visit(targets(&self.cluster)?).await?;
        self.seen = Observation { hosts, ..Observation::new(self.keys.facts.clone()) };

        let memo = self.lead().await?;
        // A former host's record may be newer, and know of further ones.
        loop {
            let mut visits = former::to_visit(&self.cluster, &self.seen, memo.as_ref());
            if visits.is_empty() && !record_repair::repair(&self.cluster, &mut self.seen)? {
                return self.meet_incumbents().await;
            }
            let reach = |listed: &Listed| {
                target::target(&listed.route.over(&self.cluster.ssh), listed.address())
            };
            let targets = visits.iter().map(|(id, listed)| Ok((id.clone(), reach(listed)?)));
            let targets = targets.collect::<Result<_, Failure>>()?;
            for (id, sight) in self.visit(targets).await? {
                let Some(listed) = visits.remove(&id) else { continue };
                if !former::admit(&self.cluster, &mut self.seen, id.clone(), listed, sight) {
                    self.hang_up(&id).await;
                }
            }
        }
    }

    /// Where to look for a cluster of which the inventory's hosts know nothing.
    async fn lead(&mut self) -> Result<Option<Memo>, Failure> {
        let Some(address) = self.access.from.clone().filter(|_| self.seen.record().is_none())
        else {
            return memo::recall(&self.cluster, &self.seen);
        };
        let id = HostId(address.to_string());
        let target = target::target(&self.cluster.ssh, &address)?;
        let sight = self.visit([(id.clone(), target)].into()).await?.remove(&id);
        self.hang_up(&id).await;
        if let Some(Sight::Unseen(why)) = sight {
            return Err(Refusal::CannotSee { hosts: vec![(id, why)], can_give_up: false }.into());
        }
        let record = sight.as_ref().and_then(Sight::host).and_then(|host| host.record.as_ref());
        let record =
            record.filter(|record| record.cluster == self.cluster.name).ok_or_else(|| {
                let message =
                    format!("{address} is no member of the cluster {}", self.cluster.name);
                Failure::bad_input(
                    message,
                    "give --former the address of one of its present members",
                )
            })?;
        Ok(Some(record.into()))
    }

    async fn visit(
        &mut self,
        targets: BTreeMap<HostId, Target>,
    ) -> Result<BTreeMap<HostId, Sight>, Failure> {
        let mut sights = BTreeMap::new();
        let mut logins = std::mem::take(&mut self.logins);
        let is_new = |id: &HostId| !self.nodes.contains_key(id) && !logins.contains_key(id);
        let new: Vec<_> = targets.iter().filter(|(id, _)| is_new(id)).collect();
        logins.extend(connect(&self.dialer, &self.access.events, new).await);
        for (id, connection) in logins {
            match connection {
                Ok(ssh) => {
                    ssh.notes().iter().for_each(|note| (self.access.events)(Event::Note(note)));
                    self.nodes.insert(id.clone(), Node::new(id.clone(), ssh));
                }
                Err(error) => {
                    drop(sights.insert(id.clone(), Sight::Unseen(target::unreachable(error))))
                }
            }
        }
        tracing::debug!("connected to {} hosts", self.nodes.len());

        let cluster = &self.cluster;
        let nodes = targets.keys().filter_map(|id| self.nodes.get(id));
        let asked =
            nodes.map(|node| Ok((node, observe::script(cluster, cluster.member(&node.id.0))?)));
        let asked = asked.collect::<Result<Vec<_>, Failure>>()?;
        let answers = match &self.access.lock {
            Some(lock) => lock.take_and_ask(cluster, &asked, &self.access.events).await?,
            None => join_all(asked.iter().map(|(node, script)| node.read_partly(script))).await,
        };
        tracing::debug!("the hosts have answered");
        let looks = asked.iter().zip(answers).map(|((node, _), answer)| async move {
            let unseen = |failure: Failure| {
                let stage = if node.ssh.is_alive() { Stage::Inspection } else { Stage::Route };
                Unreachable::new(stage, failure.message, failure.hint)
            };
            let facts = answer.map_err(unseen)?;
            let pulse = node.pulse_from(&facts).await.map_err(unseen)?;
            observe::interpret(cluster, cluster.member(&node.id.0), &facts, pulse)
        });
        for ((node, _), look) in asked.iter().zip(join_all(looks).await) {
            sights.insert(
                node.id.clone(),
                look.map_or_else(Sight::Unseen, |host| Sight::Seen(Box::new(host))),
            );
        }
        tracing::debug!("the members have answered");
        for (id, sight) in &sights {
            match sight {
                Sight::Seen(host) => tracing::debug!("{id}: {:?}, {:?}", host.pulse, host.data),
                Sight::Unseen(why) => {
                    tracing::debug!("{id}: {}", why.message);
                    if why.pulse.is_none() {
                        self.hang_up(id).await;
                    }
                }
            }
        }
        Ok(sights)
    }

    /// Gives members that were started a moment ago, or are in an election, the time to serve, so
    /// that a plan is not made for a state that is about to pass. Then reads what only planners
    /// need.
    pub async fn settle(&mut self) {
        let deadline = Instant::now() + Duration::from_secs(4);
        let unsettled = |seen: &Observation| {
            let mut hosts = seen.seen().filter(|(_, host)| host.data.may_exist());
            hosts.any(|(_, host)| match &host.pulse.api {
                Api::Off | Api::Blocked(_) | Api::Barred(_) => false,
                Api::NotReady(_) | Api::Silent(_) => true,
                Api::Answered(report) => !report.learner && host.pulse.serving().is_none(),
            })
        };
        let could_have_quorum = |seen: &Observation| {
            let running = seen.seen().filter(|(_, host)| host.pulse.is_running()).count();
            // A member that has just lost its quorum names a leader for a moment longer.
            let is_led = |(_, host): (_, &Host)| {
                host.pulse.report().is_some_and(|report| report.leader.is_some())
            };
            running * 2 > seen.seen().filter(|(_, host)| host.data.may_exist()).count()
                || seen.seen().any(is_led)
        };
        while unsettled(&self.seen) && could_have_quorum(&self.seen) && Instant::now() < deadline {
            tokio::time::sleep(crate::execute::POLL).await;
            let mut pulses = self.live_pulses().await;
            let former =
                self.seen.former.iter_mut().filter_map(|(id, it)| Some((id, it.sight.as_mut()?)));
            for (id, sight) in self.seen.hosts.iter_mut().chain(former) {
                if let (Sight::Seen(host), Some(pulse)) = (sight, pulses.remove(id)) {
                    host.pulse = pulse;
                }
            }
        }
        (self.seen.access, self.seen.auth_enabled, self.seen.stores) =
            tokio::join!(self.read_access(), self.read_auth_enabled(), self.read_stores());
    }

    /// How the inventory's members are right now, in a sentence.
    pub async fn standing(&self) -> String {
        let pulses = self.live_pulses().await;
        let ailing = self
            .seen
            .hosts
            .keys()
            .filter_map(|id| Some(format!("{id} {}", ailment(pulses.get(id))?)));
        let ailing: Vec<_> = ailing.collect();
        let (all, serving) = (self.seen.hosts.len(), self.seen.hosts.len() - ailing.len());
        let members: Vec<_> = self.seen.hosts.keys().cloned().collect();
        let quorum = match live(pulses.values()) {
            Some(_) => "the cluster has a quorum",
            None if in_doubt(&members, &pulses) < majority(all) => "the cluster has no quorum",
            None => "there is no telling whether the cluster has a quorum",
        };
        [format!("{quorum}; {serving} of {all} members serve")]
            .into_iter()
            .chain(ailing)
            .collect::<Vec<_>>()
            .join("; ")
    }

    async fn live_pulses(&self) -> Pulses {
        self.pulses().await.into_iter().filter_map(|(id, it)| Some((id, it.ok()?))).collect()
    }

    pub(crate) async fn pulses(&self) -> Vec<(HostId, Result<Pulse, Failure>)> {
        let pulses = self
            .nodes
            .values()
            .map(|node| async { (node.id.clone(), node.pulse(&self.cluster).await) });
        join_all(pulses).await
    }

    pub(crate) fn member_node(&self, name: &str) -> Result<&Node, Failure> {
        let id = HostId(name.to_owned());
        self.nodes.get(&id).ok_or_else(|| match self.seen.hosts.get(&id) {
            Some(Sight::Unseen(why)) => {
                Refusal::CannotSee { hosts: vec![(id, why.clone())], can_give_up: false }.into()
            }
            _ => {
                let known: Vec<_> = self.seen.hosts.keys().map(|id| id.0.as_str()).collect();
                Refusal::UnknownMember { name: name.to_owned(), known: known.join(", ") }.into()
            }
        })
    }

    async fn hang_up(&mut self, id: &HostId) {
        if let Some(node) = self.nodes.remove(id) {
            node.ssh.close().await;
        }
    }

    /// Releases the lock.
    pub async fn close(self) {
        join_all(self.nodes.values().map(|node| node.ssh.close())).await;
    }
}

fn targets(cluster: &Cluster) -> Result<BTreeMap<HostId, Target>, Failure> {
    let members = cluster.members.iter();
    members.map(|it| Ok((HostId::from(&it.name), target::target(&it.ssh, &it.address)?))).collect()
}

async fn connect<'a>(
    dialer: &Dialer,
    events: &Events,
    targets: impl IntoIterator<Item = (&'a HostId, &'a Target)>,
) -> Logins {
    let logins = targets.into_iter().map(|(id, target)| async move {
        let mut attempt = std::pin::pin!(dialer.connect(target));
        if let Ok(outcome) = tokio::time::timeout(Duration::from_secs(3), &mut attempt).await {
            return (id.clone(), outcome);
        }
        events(Event::Dialling(id));
        (id.clone(), attempt.await)
    });
    join_all(logins).await.into_iter().collect()
}

/// What a planner cannot make up for itself, and the CA that is described in it.
fn draw(cluster: &str) -> Result<(Fresh, Authority), Failure> {
    let now = clock::now();
    let fresh_ca = Authority::generate(cluster, now)?;
    let ca = observe::authorities(fresh_ca.cert_pem()).into_iter().next();
    let ca =
        ca.ok_or_else(|| Failure::failed("pki", "a new CA cannot be read back", "report this"))?;
    let ephemeral = std::env::var_os("CI")
        .is_some_and(|value| !["", "false", "0"].iter().any(|no| value == *no));
    Ok((Fresh { now, token: clock::random_token()?, ca, ephemeral }, fresh_ca))
}
