//! Maps hosts to etcd's members one to one, by the ID in each host's log and by exact peer URLs.

use std::collections::BTreeMap;

use provision_inventory::Url;
use provision_spec::Line;

use super::replacement::flaw;
use crate::safety::history::strangers;
use crate::safety::{MemberHost, PlanContext};
use crate::state::{
    EtcdMember, Founding, Host, HostId, HostObservation, Intent, MemberId, MemberRecord,
    MemberState, Report,
};
use crate::step::{Reason, Refusal, majority};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Role {
    Voter {
        id: MemberId,
        listed_as: Option<Url>,
    },
    /// A founder that has never started.
    Founder(Founding),
    /// It has yet to be added, after what it has is set aside for the given reason.
    Outsider {
        stale_data: Option<Reason>,
    },
    /// Added as a learner, and never started.
    Added,
    Learner,
    /// Held, or left for the plan that follows once there is a quorum.
    Untouched,
}

impl Role {
    /// It is a voter before anybody joins.
    pub fn votes(&self) -> bool {
        matches!(self, Self::Voter { .. } | Self::Founder(_))
    }
}

#[derive(Debug)]
pub(super) struct Eviction {
    pub id: MemberId,
    pub label: String,
    pub peer_url: Option<Url>,
    pub host: Option<HostId>,
    pub reason: Reason,
    pub turn: RemovalOrder,
    /// The inventory has dropped a voter, as opposed to us clearing up.
    pub dropped: bool,
}

/// In the order of the plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum RemovalOrder {
    /// etcd takes one learner at a time.
    Learner,
    /// etcd adds nobody while a voter is missing.
    Dead,
    /// It serves the wrong keys, and leaves before a restart can make it the leader.
    Outvoted,
    /// It serves, and its host is needed for the member that replaces it.
    Replaced,
    /// It serves, and leaves once the newcomers are in.
    Last,
}

#[derive(Debug, Default)]
pub(super) struct Membership<'a> {
    pub roles: Vec<(&'a MemberHost<'a>, Role)>,
    pub evictions: Vec<Eviction>,
    /// The voters at the start, as far as can be known.
    pub voters: usize,
    /// Those of them that are held or given up.
    pub away: Vec<HostId>,
    /// Without a quorum to ask, the disks did not tell the whole story.
    pub partial: bool,
}

impl<'a> Membership<'a> {
    pub fn founded(context: &'a PlanContext<'a>, founding: &Founding) -> Self {
        let roles = context.hosts.iter().map(|host| (host, Role::Founder(founding.clone())));
        Self { roles: roles.collect(), voters: founding.founders.len(), ..Self::default() }
    }

    /// With `rejoin`, a learner joins again and does not carry on where it was.
    pub fn observed(context: &'a PlanContext<'a>, rejoin: bool) -> Result<Self, Refusal> {
        let mut holders: BTreeMap<MemberId, &HostId> = BTreeMap::new();
        for (id, host) in context.seen.seen().filter(|(_, host)| context.holds_data(host)) {
            if let Some(other) =
                host.data.present().and_then(|data| holders.insert(data.member_id, id))
            {
                return Err(Refusal::DuplicateData(other.clone(), id.clone()));
            }
        }
        match context.live() {
            Some(live) => Self::from_list(context, live, &holders, rejoin),
            None => Self::from_disks(context),
        }
    }

    fn from_list(
        context: &'a PlanContext<'a>,
        live: &Report,
        holders: &BTreeMap<MemberId, &HostId>,
        rejoin: bool,
    ) -> Result<Self, Refusal> {
        let mut rest: Vec<&EtcdMember> = live.members.iter().collect();
        let mut membership = Self { voters: live.voters().count(), ..Self::default() };
        // An entry whose data is on some host belongs to that host, whatever its URL.
        let by_url = |entry: &EtcdMember, url: Option<&Url>| {
            !holders.contains_key(&entry.id)
                && url.is_some()
                && entry.peer_url.as_ref().map(endpoint) == url.map(endpoint)
        };
        let belongs = |entry: &EtcdMember, id: &HostId, listed: Option<&MemberRecord>| {
            holders.get(&entry.id) == Some(&id)
                || by_url(entry, listed.map(|listed| &listed.peer_url))
        };

        for (id, listed) in &context.given_up {
            let entry = rest.iter().position(|entry| belongs(entry, id, *listed));
            membership.leave_alone(id, entry.map(|index| rest.remove(index)));
        }
        for member_host in &context.hosts {
            let wanted = context.cluster.peer_url(member_host.member);
            let own =
                rest.iter().position(|entry| holders.get(&entry.id) == Some(&&member_host.id));
            let entry = own.or_else(|| {
                rest.iter().position(|entry| belongs(entry, &member_host.id, member_host.listed))
            });
            let entry = entry.map(|index| rest.remove(index));
            let fits = |entry: &EtcdMember| entry.peer_url.as_ref() == Some(&wanted);
            let pristine = !member_host.observed.has_run() && member_host.observed.record.is_some();
            let rejoin = rejoin || would_replay_on_3_7(context, member_host.observed);
            let flaw = flaw(context, member_host);
            let keeps_its_data = own.is_some() && flaw.is_none();
            let role = match (entry, pending_founder(context, member_host)) {
                (entry, _) if member_host.observed.held => {
                    membership.leave_alone(&member_host.id, entry);
                    Role::Untouched
                }
                (Some(entry), _) if keeps_its_data && !entry.learner => {
                    Role::Voter { id: entry.id, listed_as: entry.peer_url.clone() }
                }
                (Some(entry), _) if keeps_its_data && fits(entry) && !rejoin => Role::Learner,
                (Some(entry), _) if entry.learner && !entry.started && pristine && fits(entry) => {
                    Role::Added
                }
                (Some(entry), Some(founding))
                    if !entry.started
                        && entry.id == MemberId::of_founder(&wanted, &founding.token)
                        && is_whole(live, founding) =>
                {
                    Role::Founder(founding.clone())
                }
                (entry, _) => {
                    let turn = match (context.serves(&member_host.id), &flaw) {
                        (true, Some(_)) => RemovalOrder::Outvoted,
                        (true, None) => RemovalOrder::Replaced,
                        (false, _) => RemovalOrder::Dead,
                    };
                    let stale_data =
                        flaw.or_else(|| stale_data(context, member_host.observed, entry));
                    let why = stale_data.clone().unwrap_or(Reason::NoData);
                    let eviction =
                        |entry| Eviction::new(entry, Some(&member_host.id), why, turn, false);
                    membership.evictions.extend(entry.map(eviction));
                    Role::Outsider { stale_data }
                }
            };
            membership.roles.push((member_host, role));
        }
        for entry in rest {
            let former = context
                .seen
                .former
                .iter()
                .find(|(id, former)| belongs(entry, id, Some(&former.listed)));
            let host = former.map(|(id, _)| id);
            let turn = match host.filter(|id| context.serves(id)) {
                Some(id) if context.seen.agreement.is_outvoted(id) => RemovalOrder::Outvoted,
                Some(_) => RemovalOrder::Last,
                None => RemovalOrder::Dead,
            };
            let why = if entry.learner { Reason::StaleLearner } else { Reason::NotInInventory };
            membership.evictions.push(Eviction::new(entry, host, why, turn, !entry.learner));
        }
        // etcd's own order is that of its IDs, which are random.
        membership.evictions.sort_by_key(|eviction| (eviction.turn, eviction.label.clone()));
        membership.require_free_urls(context, live)?;
        Ok(membership)
    }

    /// A learner whose host is held or given up would keep everybody else from joining.
    fn leave_alone(&mut self, id: &HostId, entry: Option<&EtcdMember>) {
        match entry {
            Some(entry) if entry.learner => {
                let why = Reason::StuckLearner;
                self.evictions.push(Eviction::new(entry, None, why, RemovalOrder::Learner, false));
            }
            Some(_) => self.away.push(id.clone()),
            None => {}
        }
    }

    /// Only members that are removed before anyone moves or joins can pass on their URL.
    fn require_free_urls(&self, context: &PlanContext, live: &Report) -> Result<(), Refusal> {
        for (member_host, role) in &self.roles {
            let url = context.cluster.peer_url(member_host.member);
            let own = match role {
                Role::Voter { id, .. } => Some(*id),
                Role::Outsider { .. } => None,
                _ => continue,
            };
            let freed = |id| {
                self.evictions
                    .iter()
                    .any(|eviction| eviction.id == id && eviction.turn != RemovalOrder::Last)
            };
            let mut others =
                live.members.iter().filter(|other| Some(other.id) != own && !freed(other.id));
            if others.any(|entry| entry.peer_url.as_ref().map(endpoint) == Some(endpoint(&url))) {
                return Err(Refusal::UrlTaken { host: member_host.id.clone(), url });
            }
        }
        Ok(())
    }

    fn from_disks(context: &'a PlanContext<'a>) -> Result<Self, Refusal> {
        let listed = context.record.map_or(&[][..], |record| &record.members);
        let voters = listed.iter().filter(|member| member.state == MemberState::Voter).count();
        let mut membership = Self { voters, ..Self::default() };
        membership.partial = !context.seen.former.is_empty() || voters != listed.len();

        for member_host in &context.hosts {
            let listed_as =
                member_host.observed.current.as_ref().and_then(|current| current.flags.peer_url());
            let moved = listed_as.as_ref() != Some(&context.cluster.peer_url(member_host.member));
            let role = match (
                member_host.observed.data.present(),
                pending_founder(context, member_host),
            ) {
                _ if member_host.observed.held => Role::Untouched,
                (Some(data), _)
                    if context.holds_data(member_host.observed)
                        && member_host.observed.spoiled().is_none() =>
                {
                    membership.partial |= moved || member_host.listed.is_none();
                    Role::Voter { id: data.member_id, listed_as }
                }
                (_, Some(founding)) => Role::Founder(founding.clone()),
                _ => {
                    membership.partial = true;
                    Role::Untouched
                }
            };
            membership.roles.push((member_host, role));
        }

        let held = context
            .hosts
            .iter()
            .filter(|member_host| member_host.observed.held && member_host.listed.is_some());
        let given_up = context.given_up.iter().filter(|(_, listed)| listed.is_some());
        membership.away.extend(
            held.map(|member_host| &member_host.id).chain(given_up.map(|former| former.0)).cloned(),
        );

        let former =
            || context.former_holders().filter(|(.., host)| !host.held && host.spoiled().is_none());
        let left = membership.roles.iter().filter(|(_, role)| *role != Role::Untouched).count()
            + former().count();
        if context.seen.observed_hosts().all(|(_, observed)| {
            observed.host().is_some_and(|host| {
                !context.holds_data(host)
                    && host.spoiled().is_none()
                    && !host.has_database_without_log()
            })
        }) {
            for member_host in &context.hosts {
                if let Some(data) = member_host.observed.data.present() {
                    context.require_recorded_cluster(&member_host.id, data.cluster_id)?;
                }
            }
            return Err(Refusal::AllDataLost);
        }
        let unseen = context
            .seen
            .former
            .iter()
            .filter_map(|(id, former)| Some((id, former.observed.as_ref()?)));
        let unseen = unseen.filter(|(id, observed)| {
            matches!(observed, HostObservation::Unseen(_)) && !context.overrides.gives_up(id)
        });
        if left < majority(voters) {
            context.require_all_seen(unseen, false)?;
            return Err(Refusal::QuorumLost { left, voters: voters.max(1) });
        }
        let holding = || {
            context.hosts.iter().filter(|host| {
                context.holds_data(host.observed)
                    && host.listed.is_some_and(|listed| listed.state == MemberState::Voter)
            })
        };
        let alone = holding()
            .find(|host| host.observed.inspection.is_alone && !host.observed.status.is_running());
        if let Some(alone) = alone.filter(|_| holding().count() > 1) {
            return Err(Refusal::ForcedAlone(alone.id.clone()));
        }
        let strangers = strangers(context.seen);
        if let Some(first) = strangers.first().filter(|_| left < majority(voters + strangers.len()))
        {
            return Err(Refusal::Stranger(first.label()));
        }
        // One that still runs may get through by dialling out, unless it has had that chance.
        let all_run = context
            .seen
            .seen()
            .all(|(_, host)| host.status.is_running() || !context.holds_data(host));
        let unfit = former().filter(|former| {
            former.2.has_lost_its_address() && (all_run || !former.2.status.is_running())
        });
        let unfit: Vec<_> = unfit.map(|(id, ..)| id).collect();
        if let Some(id) = unfit.first().filter(|_| left - unfit.len() < majority(voters)) {
            return Err(Refusal::NotNow {
                what: "bringing back the quorum".into(),
                obstacle: format!("{id}, whose vote is needed, is no longer at its old address"),
                hint: "list it in the inventory with its new address, apply, and drop it after that",
            });
        }
        // Only a quorum can change a URL, and it takes one member that the others can dial.
        let mut present = membership.roles.iter().filter(|(_, role)| *role != Role::Untouched);
        if voters > 1
            && former().next().is_none()
            && present.all(|placed| placed.0.observed.has_lost_its_address())
        {
            return Err(Refusal::AllAddressesChanged);
        }
        Ok(membership)
    }
}

impl Eviction {
    fn new(
        entry: &EtcdMember,
        host: Option<&HostId>,
        why: Reason,
        turn: RemovalOrder,
        dropped: bool,
    ) -> Self {
        let label = host.map_or_else(|| entry.label(), ToString::to_string);
        Self {
            id: entry.id,
            reason: match host {
                Some(_) => why,
                None => Reason::Hostless { member: label.clone(), why: Box::new(why) },
            },
            label,
            peer_url: entry.peer_url.clone(),
            host: host.cloned(),
            turn: if entry.learner { RemovalOrder::Learner } else { turn },
            dropped,
        }
    }
}

/// One listener, whichever scheme it speaks.
fn endpoint(url: &Url) -> Url {
    Url { tls: false, ..url.clone() }
}

/// A founder replays the founding from its arguments, which is sound only while that still
/// describes the cluster.
fn is_whole(live: &Report, founding: &Founding) -> bool {
    let founders = founding.founders.values().map(|url| MemberId::of_founder(url, &founding.token));
    let mut founders: Vec<_> = founders.collect();
    let mut members: Vec<_> = live.members.iter().map(|entry| entry.id).collect();
    founders.sort();
    members.sort();
    founders == members
}

/// The record went to every founder before any started, so one without it has been reinstalled.
fn pending_founder<'a>(context: &PlanContext<'a>, host: &MemberHost) -> Option<&'a Founding> {
    let Some(Intent::Bootstrap(founding)) = context.intent() else { return None };
    let told =
        host.observed.record.as_ref().is_some_and(|own| own.intent.as_ref() == context.intent());
    let named =
        founding.founders.get(&host.member.name) == Some(&context.cluster.peer_url(host.member));
    // One that was reinstalled has been given the record again, to join as a new member.
    let rejoins = host.listed.is_some_and(|listed| listed.state == MemberState::Joining);
    (told && named && !rejoins && !host.observed.has_run()).then_some(founding)
}

/// A stopped learner starts on the new version, and 3.7 panics on any entry of 3.5 in its log.
fn would_replay_on_3_7(context: &PlanContext, host: &Host) -> bool {
    context.cluster.etcd.version.minor_line() == Line::V3_7
        && host.version().is_some_and(|version| version.minor_line() != Line::V3_7)
        && !host.status.is_running()
}

/// Why a host cannot join as it is.
fn stale_data(context: &PlanContext, host: &Host, entry: Option<&EtcdMember>) -> Option<Reason> {
    Some(match (host.data.present(), entry) {
        (Some(_), _) if !context.holds_data(host) => Reason::DataBeforeRestore,
        (Some(_), Some(entry)) if entry.learner => Reason::StaleLearner,
        (Some(_), _) => Reason::WasRemoved,
        (None, _) if host.had_wal || host.status.is_running() => Reason::LostData,
        (None, _) => return None,
    })
}
