//! One member's way through a plan: what is staged on its host, and what it runs at each point.

use provision_inventory::{Cluster, Url};
use provision_spec::{DEFAULTS_EDITION, Line};

use super::membership::Role;
use crate::resources::{Item, Work, drift, file};
use crate::safety::{MemberHost, PlanContext};
use crate::state::{Desired, Generation, Process, Storage, TlsState, layout, peer_name, sha256};
use crate::step::{Action, Builder, Change, Diff, FinishMove, Readdress, Reason, Refusal, Switch};

/// A change of trust takes two rounds of restarts, and so may the closing of the peer port. Any
/// other change has only the last.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pass {
    First,
    Last,
}

#[derive(Debug)]
pub(crate) struct Rollout<'a> {
    cluster: &'a Cluster,
    pub host: &'a MemberHost<'a>,
    pub role: Role,
    pub work: Work,
    interim: Option<Desired>,
    pub last: Desired,
    /// The generation that the steps so far leave it on, if they have switched it.
    reached: Option<String>,
    pub running: bool,
}

impl<'a> Rollout<'a> {
    pub fn new(
        context: &PlanContext<'a>,
        host: &'a MemberHost<'a>,
        role: &Role,
        interim: Option<&TlsState>,
        last: &TlsState,
    ) -> Result<Option<Self>, Refusal> {
        if *role == Role::Untouched {
            return Ok(None);
        }
        let cluster = context.cluster;
        let defaults = context.record.map_or(DEFAULTS_EDITION, |record| record.defaults);
        let desired =
            |tls_state| Desired::new(cluster, host.member, host.observed, tls_state, defaults);
        let interim = interim.map(desired).transpose()?;
        let last = desired(last)?;
        let work = Work::new(cluster, host, &last)?;
        let running = host.observed.status.is_running()
            && !matches!(role, Role::Outsider { .. } | Role::Added | Role::Founder(_));
        Ok(Some(Self {
            cluster,
            host,
            role: role.clone(),
            work,
            interim,
            last,
            reached: None,
            running,
        }))
    }

    pub fn desired(&self, pass: Pass) -> &Desired {
        self.interim.as_ref().filter(|_| pass == Pass::First).unwrap_or(&self.last)
    }

    /// Everything that the member does not notice until it is switched.
    pub fn prepare(&mut self, builder: &mut Builder, certificates: Option<(Action, Reason)>) {
        let id = &self.host.id;
        for warning in std::mem::take(&mut self.work.warnings) {
            builder.warn(warning);
        }
        if let Some(current) =
            self.host.observed.current.as_ref().filter(|current| current.flags != self.last.flags)
        {
            builder.plan.diffs.push(Diff {
                member: id.clone(),
                path: layout::current(self.cluster).join("flags").to_string(),
                before: current.flags.to_string(),
                after: self.last.flags.to_string(),
            });
        }
        builder.plan.diffs.append(&mut self.work.diffs);
        emit(builder, self.host, std::mem::take(&mut self.work.before));
        if let Some((action, reason)) = certificates {
            builder.on(id, action, reason);
        }
        let mut generations =
            vec![self.desired(Pass::First).generation.clone(), self.last.generation.clone()];
        generations.dedup();
        if !generations.iter().all(|generation| self.is_staged(generation)) {
            let in_place = self
                .host
                .observed
                .current
                .as_ref()
                .is_some_and(|current| current.generation == self.last.generation.name());
            let reason = match () {
                () if in_place => Reason::EditedByHand,
                () if self.host.observed.current.is_none() => Reason::FirstConfiguration,
                () => Reason::NewConfiguration,
            };
            builder.on(id, Action::Stage(generations), reason);
        }
    }

    fn is_staged(&self, generation: &Generation) -> bool {
        let folder = layout::generation(self.cluster, generation.name());
        let inside =
            self.host.observed.paths.keys().filter(|path| path.parent().as_ref() == Some(&folder));
        let intact = |resource| drift(self.cluster, self.host.observed, "", resource).is_none();
        inside.count() == generation.resources.len() && generation.resources.iter().all(intact)
    }

    pub fn finish(&mut self, builder: &mut Builder) {
        emit(builder, self.host, std::mem::take(&mut self.work.after));
    }

    pub fn needs_switch(&self, pass: Pass) -> bool {
        let generation = &self.desired(pass).generation;
        if let Some(reached) = &self.reached {
            return *reached != generation.digest;
        }
        let host = self.host.observed;
        let read_something_else = matches!(&host.status.process,
            Process::Running { generation: read, .. } if read.as_ref() != Some(&generation.digest));
        read_something_else
            || host.current.as_ref().is_none_or(|current| current.generation != generation.name())
            || !self.work.switch.is_empty()
            || self.relocation().is_some()
    }

    /// Its peers cannot dial it, so it is in touch only with those that it can dial itself.
    pub fn is_stranded(&self) -> bool {
        self.role.votes() && self.host.observed.has_lost_its_address()
    }

    /// Nobody can dial it, as when a run was killed between changing its entry and restarting it.
    pub fn is_unreachable_for_joiners(&self) -> bool {
        let listens_at = self.host.observed.configured_peer_url();
        let is_listed_elsewhere =
            matches!(&self.role, Role::Voter { listed_as, .. } if *listed_as != listens_at);
        self.is_stranded() || is_listed_elsewhere
    }

    /// It is to listen at another URL, and could go on at the one where its peers look for it.
    pub fn leaves_its_url(&self) -> bool {
        !self.is_at_its_url(Pass::First) && !self.host.observed.has_lost_its_address()
    }

    /// Whether the steps so far leave it listening where it does in `pass`.
    pub fn is_at_its_url(&self, pass: Pass) -> bool {
        let current =
            self.host.observed.current.as_ref().and_then(|current| current.flags.peer_url());
        self.reached.is_some() || current == self.desired(pass).flags.peer_url()
    }

    /// What takes the member to `pass`, and why; from here on it counts as being there.
    pub fn switch(&mut self, pass: Pass, upgrade: Option<Line>) -> Option<(Switch, Reason)> {
        if !self.needs_switch(pass) {
            return None;
        }
        let reason = self.reason(pass);
        let first = self.reached.is_none();
        let generation = self.desired(pass).generation.clone();
        let switch = Switch {
            generation: generation.name().to_owned(),
            relocate: self.relocation().filter(|_| first),
            changes: std::mem::take(&mut self.work.switch),
            upgrade: upgrade.filter(|_| first),
        };
        self.reached = Some(generation.digest);
        Some((switch, reason))
    }

    /// The change to etcd's member list that `pass` calls for; from here on it counts as made.
    pub fn readdress(&mut self, pass: Pass) -> Option<Readdress> {
        let to: Url = self.desired(pass).flags.peer_url()?;
        let Role::Voter { id, listed_as } = &mut self.role else { return None };
        let from = listed_as.replace(to.clone());
        (from.as_ref() != Some(&to)).then_some(Readdress { id: *id, from, to })
    }

    fn relocation(&self) -> Option<(Storage, Storage)> {
        let keeps_data = matches!(self.role, Role::Voter { .. } | Role::Learner);
        let (from, to) =
            (&self.host.observed.data.present()?.storage, Storage::of(self.host.member));
        (keeps_data && *from != to).then(|| (from.clone(), to))
    }

    /// What a move, of this run or of one that was cut short, leaves to do.
    pub fn finish_move(&self) -> Option<FinishMove> {
        let storage = Storage::of(self.host.member);
        let left = self.relocation().into_iter().flat_map(|(from, _)| from.dirs());
        let volumes = self.host.observed.volumes.iter();
        let littered = volumes
            .filter(|(_, volume)| volume.entries.iter().any(|name| layout::is_old_copy(name)));
        let mut old_copies = self.work.vacated.clone();
        old_copies.extend(left.chain(littered.map(|(dir, _)| dir.clone())));
        let owned =
            || self.work.owned_meanwhile.iter().filter_map(|owned| owned.resource.data_dir());
        old_copies.retain(|dir| owned().any(|ours| ours == dir));
        let vacated =
            old_copies.iter().filter(|dir| !storage.dirs().contains(dir)).cloned().collect();
        (!old_copies.is_empty()).then_some(FinishMove { old_copies, vacated, storage })
    }

    fn reason(&self, pass: Pass) -> Reason {
        let (host, desired) = (self.host.observed, self.desired(pass));
        let earlier = self.reached.as_ref().map(|_| self.desired(Pass::First));
        let Some(current) = &host.current else {
            // Only for that is a member restarted right after its adoption.
            return if earlier.is_some() {
                Reason::PeerPortCloses
            } else {
                Reason::NoConfiguration
            };
        };
        let mut reasons = Vec::new();

        let to = self.cluster.etcd.version;
        let from = host.version().filter(|from| *from != to && earlier.is_none());
        reasons.extend(from.map(|from| Reason::VersionChanges { from, to }));
        let mut flags =
            earlier.map_or(&current.flags, |earlier| &earlier.flags).changes(&desired.flags);
        let list = layout::revocation_list(self.cluster).to_string();
        for (ours, reason) in
            [(peer_name(self.cluster), Reason::PeerPortCloses), (list, Reason::ReadsRevocations)]
        {
            if flags.extract_if(.., |name| desired.flags.get(name) == Some(&ours)).count() > 0 {
                reasons.push(reason);
            }
        }
        if !flags.is_empty() {
            reasons.push(Reason::FlagsChange(flags.into_iter().map(Into::into).collect()));
        }
        let trusted: String = current.trust.iter().map(|ca| ca.pem.as_str()).collect();
        let had_trust =
            earlier.map_or(Some(trusted.as_str()), |earlier| earlier.generation.text("ca.pem"));
        let noted =
            layout::generation(self.cluster, &current.generation).join(layout::DISCONNECTED);
        let is_noted =
            |serials| file(host.paths.get(&noted), |sum, _| sum == sha256(serials)).is_none();
        if earlier.is_none() && !desired.generation.text(layout::DISCONNECTED).is_none_or(is_noted)
        {
            reasons.push(Reason::Disconnects);
        }
        if !current.trust.is_empty() && had_trust != desired.generation.text("ca.pem") {
            reasons.push(Reason::TrustChanges);
        }
        let tasks = self.work.switch.iter().map(|change| match change {
            Change::Put { task, .. } => task.clone(),
            Change::Undo(_) => "a dropped task".into(),
        });
        let tasks: Vec<_> = tasks.collect();
        if !tasks.is_empty() {
            reasons.push(Reason::TasksChange(tasks));
        }
        if reasons.is_empty() { Reason::OtherConfiguration } else { Reason::Several(reasons) }
    }
}

fn emit(builder: &mut Builder, host: &MemberHost, items: Vec<Item>) {
    for Item { name, action, reason } in items {
        builder.named(&host.id, &name, action, reason);
    }
}
