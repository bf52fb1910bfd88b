//! Maps hosts to etcd's members one to one, by the ID in each host's log and by exact peer URLs.

use std::collections::BTreeMap;

use provision_inventory::Url;
use provision_spec::Line;

use crate::safety::context::{Site, Survey};
use crate::state::ids::{HostId, MemberId};
use crate::state::observed::{EtcdMember, Host, Report, Sight};
use crate::state::record::{Founding, Intent, Listed, Standing};
use crate::step::disruption::majority;
use crate::step::reason::Reason;
use crate::step::refusal::Refusal;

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
        spoiled: Option<Reason>,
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
    pub turn: Turn,
    /// The inventory has dropped a voter, as opposed to us clearing up.
    pub dropped: bool,
}

/// In the order of the plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Turn {
    /// etcd takes one learner at a time.
    Learner,
    /// etcd adds nobody while a voter is missing.
    Dead,
    /// It serves, and its host is needed for the member that replaces it.
    Doomed,
    /// It serves, and leaves once the newcomers are in.
    Last,
}

#[derive(Debug, Default)]
pub(super) struct Membership<'a> {
    pub roles: Vec<(&'a Site<'a>, Role)>,
    pub evictions: Vec<Eviction>,
    /// The voters at the start, as far as can be known.
    pub voters: usize,
    /// Those of them that are held or given up.
    pub away: Vec<HostId>,
    /// Without a quorum to ask, the disks did not tell the whole story.
    pub partial: bool,
}

impl<'a> Membership<'a> {
    pub fn founded(survey: &'a Survey<'a>, founding: &Founding) -> Self {
        let roles = survey.sites.iter().map(|site| (site, Role::Founder(founding.clone())));
        Self { roles: roles.collect(), voters: founding.founders.len(), ..Self::default() }
    }

    /// With `afresh`, a learner joins again and does not carry on where it was.
    pub fn observed(survey: &'a Survey<'a>, afresh: bool) -> Result<Self, Refusal> {
        let mut holders: BTreeMap<MemberId, &HostId> = BTreeMap::new();
        for (id, host) in survey.seen.seen().filter(|(_, host)| survey.holds_data(host)) {
            if let Some(other) =
                host.data.present().and_then(|data| holders.insert(data.member_id, id))
            {
                return Err(Refusal::DuplicateData(other.clone(), id.clone()));
            }
        }
        match survey.live() {
            Some(live) => Self::from_list(survey, live, &holders, afresh),
            None => Self::from_disks(survey),
        }
    }

    fn from_list(
        survey: &'a Survey<'a>,
        live: &Report,
        holders: &BTreeMap<MemberId, &HostId>,
        afresh: bool,
    ) -> Result<Self, Refusal> {
        let mut rest: Vec<&EtcdMember> = live.members.iter().collect();
        let mut membership = Self { voters: live.voters().count(), ..Self::default() };
        // An entry whose data is on some host belongs to that host, whatever its URL.
        let by_url = |entry: &EtcdMember, url: Option<&Url>| {
            !holders.contains_key(&entry.id)
                && url.is_some()
                && entry.peer_url.as_ref().map(endpoint) == url.map(endpoint)
        };
        let belongs = |entry: &EtcdMember, id: &HostId, listed: Option<&Listed>| {
            holders.get(&entry.id) == Some(&id) || by_url(entry, listed.map(|it| &it.peer_url))
        };

        for (id, listed) in &survey.given_up {
            let entry = rest.iter().position(|entry| belongs(entry, id, *listed));
            membership.leave_alone(id, entry.map(|index| rest.remove(index)));
        }
        for site in &survey.sites {
            let wanted = survey.cluster.peer_url(site.member);
            let own = rest.iter().position(|entry| holders.get(&entry.id) == Some(&&site.id));
            let entry =
                own.or_else(|| rest.iter().position(|it| belongs(it, &site.id, site.listed)));
            let entry = entry.map(|index| rest.remove(index));
            let fits = |entry: &EtcdMember| entry.peer_url.as_ref() == Some(&wanted);
            let pristine = !site.host.has_run() && site.host.record.is_some();
            let afresh = afresh || would_replay_on_3_7(survey, site.host);
            let role = match (entry, pending_founder(survey, site)) {
                (entry, _) if site.host.held => {
                    membership.leave_alone(&site.id, entry);
                    Role::Untouched
                }
                (Some(entry), _) if own.is_some() && !entry.learner => {
                    Role::Voter { id: entry.id, listed_as: entry.peer_url.clone() }
                }
                (Some(entry), _) if own.is_some() && fits(entry) && !afresh => Role::Learner,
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
                    let spoiled = spoiled(survey, site.host, entry);
                    let why = spoiled.clone().unwrap_or(Reason::NoData);
                    let turn = if survey.serves(&site.id) { Turn::Doomed } else { Turn::Dead };
                    let eviction = |entry| Eviction::new(entry, Some(&site.id), why, turn, false);
                    membership.evictions.extend(entry.map(eviction));
                    Role::Outsider { spoiled }
                }
            };
            membership.roles.push((site, role));
        }
        for entry in rest {
            let former =
                survey.seen.former.iter().find(|(id, it)| belongs(entry, id, Some(&it.listed)));
            let host = former.map(|(id, _)| id);
            let turn =
                if host.is_some_and(|id| survey.serves(id)) { Turn::Last } else { Turn::Dead };
            let why = if entry.learner { Reason::StaleLearner } else { Reason::NotInInventory };
            membership.evictions.push(Eviction::new(entry, host, why, turn, !entry.learner));
        }
        // etcd's own order is that of its IDs, which are random.
        membership.evictions.sort_by_key(|eviction| (eviction.turn, eviction.label.clone()));
        membership.require_free_urls(survey, live)?;
        Ok(membership)
    }

    /// A learner whose host is held or given up would keep everybody else from joining.
    fn leave_alone(&mut self, id: &HostId, entry: Option<&EtcdMember>) {
        match entry {
            Some(entry) if entry.learner => {
                let why = Reason::StuckLearner;
                self.evictions.push(Eviction::new(entry, None, why, Turn::Learner, false));
            }
            Some(_) => self.away.push(id.clone()),
            None => {}
        }
    }

    /// Only members that are removed before anyone moves or joins can pass on their URL.
    fn require_free_urls(&self, survey: &Survey, live: &Report) -> Result<(), Refusal> {
        for (site, role) in &self.roles {
            let url = survey.cluster.peer_url(site.member);
            let own = match role {
                Role::Voter { id, .. } => Some(*id),
                Role::Outsider { .. } => None,
                _ => continue,
            };
            let freed = |id| self.evictions.iter().any(|it| it.id == id && it.turn != Turn::Last);
            let mut others = live.members.iter().filter(|it| Some(it.id) != own && !freed(it.id));
            if others.any(|entry| entry.peer_url.as_ref().map(endpoint) == Some(endpoint(&url))) {
                return Err(Refusal::UrlTaken { host: site.id.clone(), url });
            }
        }
        Ok(())
    }

    fn from_disks(survey: &'a Survey<'a>) -> Result<Self, Refusal> {
        let listed = survey.record.map_or(&[][..], |record| &record.members);
        let voters = listed.iter().filter(|it| it.standing == Standing::Voter).count();
        let mut membership = Self { voters, ..Self::default() };
        membership.partial = !survey.seen.former.is_empty() || voters != listed.len();

        for site in &survey.sites {
            let listed_as = site.host.current.as_ref().and_then(|it| it.flags.peer_url());
            let moved = listed_as.as_ref() != Some(&survey.cluster.peer_url(site.member));
            let role = match (site.host.data.present(), pending_founder(survey, site)) {
                _ if site.host.held => Role::Untouched,
                (Some(data), _) if survey.holds_data(site.host) => {
                    membership.partial |= moved || site.listed.is_none();
                    Role::Voter { id: data.member_id, listed_as }
                }
                (_, Some(founding)) => Role::Founder(founding.clone()),
                _ => {
                    membership.partial = true;
                    Role::Untouched
                }
            };
            membership.roles.push((site, role));
        }

        let held = survey.sites.iter().filter(|site| site.host.held && site.listed.is_some());
        let given_up = survey.given_up.iter().filter(|(_, listed)| listed.is_some());
        membership.away.extend(held.map(|site| &site.id).chain(given_up.map(|it| it.0)).cloned());

        let former = || survey.former_holders().filter(|(.., host)| !host.held);
        let left = membership.roles.iter().filter(|(_, role)| *role != Role::Untouched).count()
            + former().count();
        if survey
            .seen
            .sights()
            .all(|(_, it)| it.host().is_some_and(|host| !survey.holds_data(host)))
        {
            for site in &survey.sites {
                if let Some(data) = site.host.data.present() {
                    survey.require_recorded_cluster(&site.id, data.cluster_id)?;
                }
            }
            return Err(Refusal::AllDataLost);
        }
        let unseen =
            survey.seen.former.iter().filter_map(|(id, it)| Some((id, it.sight.as_ref()?)));
        let unseen =
            unseen.filter(|(id, it)| matches!(it, Sight::Unseen(_)) && !survey.terms.gives_up(id));
        if left < majority(voters) {
            survey.require_sight(unseen, false)?;
            return Err(Refusal::QuorumLost { left, voters: voters.max(1) });
        }
        // One that still runs may get through by dialling out, unless it has had that chance.
        let all_run =
            survey.seen.seen().all(|(_, it)| it.pulse.is_running() || !survey.holds_data(it));
        let unfit = former()
            .filter(|it| it.2.has_lost_its_address() && (all_run || !it.2.pulse.is_running()));
        let unfit: Vec<_> = unfit.map(|(id, ..)| id).collect();
        if let Some(id) = unfit.first().filter(|_| left - unfit.len() < majority(voters)) {
            return Err(Refusal::NotNow {
                what: "bringing back the quorum".into(),
                obstacle: format!("{id}, whose vote it takes, is no longer at its old address"),
                hint: "list it in the inventory with its new address, apply, and drop it after that",
            });
        }
        // Only a quorum can change a URL, and it takes one member that the others can dial.
        let mut present = membership.roles.iter().filter(|(_, role)| *role != Role::Untouched);
        if voters > 1
            && former().next().is_none()
            && present.all(|it| it.0.host.has_lost_its_address())
        {
            return Err(Refusal::Unsupported {
                message: "no member is left at the address where the others look for it".into(),
                hint: "give one host its old address back beside the new one, or run `recover`",
            });
        }
        Ok(membership)
    }
}

impl Eviction {
    fn new(
        entry: &EtcdMember,
        host: Option<&HostId>,
        why: Reason,
        turn: Turn,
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
            turn: if entry.learner { Turn::Learner } else { turn },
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
fn pending_founder<'a>(survey: &Survey<'a>, site: &Site) -> Option<&'a Founding> {
    let Some(Intent::Bootstrap(founding)) = survey.intent() else { return None };
    let told = site.host.record.as_ref().is_some_and(|own| own.intent.as_ref() == survey.intent());
    let named =
        founding.founders.get(&site.member.name) == Some(&survey.cluster.peer_url(site.member));
    // One that was reinstalled has been given the record again, to join as a new member.
    let rejoins = site.listed.is_some_and(|listed| listed.standing == Standing::Joining);
    (told && named && !rejoins && !site.host.has_run()).then_some(founding)
}

/// A stopped learner starts on the new version, and 3.7 panics on any entry of 3.5 in its log.
fn would_replay_on_3_7(survey: &Survey, host: &Host) -> bool {
    survey.cluster.etcd.version.minor_line() == Line::V3_7
        && host.version().is_some_and(|it| it.minor_line() != Line::V3_7)
        && !host.pulse.is_running()
}

/// Why a host cannot join as it is.
fn spoiled(survey: &Survey, host: &Host, entry: Option<&EtcdMember>) -> Option<Reason> {
    Some(match (host.data.present(), entry) {
        (Some(_), _) if !survey.holds_data(host) => Reason::DataBeforeRestore,
        (Some(_), Some(entry)) if entry.learner => Reason::StaleLearner,
        (Some(_), _) => Reason::WasRemoved,
        (None, _) if host.had_wal || host.pulse.is_running() => Reason::LostData,
        (None, _) => return None,
    })
}
