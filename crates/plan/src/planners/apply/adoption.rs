//! The steps that only an adoption has.

use provision_inventory::{Attrs, HostPath, Resource};

use super::Planner;
use super::adoption_losses::Comparison;
use super::rollout::{Pass, Rollout};
use super::votes::Votes;
use crate::resources::Item;
use crate::safety::{PlanContext, precheck_stop};
use crate::state::{ExistingFiles, ExistingService, Storage, layout};
use crate::step::{Action, Adopt, Change, ExistingCertificates, Reason, Refusal};

pub(super) fn existing_service<'a>(rollout: &Rollout<'a>) -> Option<&'a ExistingService> {
    rollout.host.observed.existing_service()
}

impl Planner<'_> {
    pub(super) fn open_adoption(&mut self) -> Result<(), Refusal> {
        let Some(pending) = self.adopting else { return Ok(()) };
        let context = self.context;
        let untouched = pending.len() == context.hosts.len();
        if let Some(id) = pending.keys().find(|id| untouched && context.can_give_a_snapshot(id)) {
            let action = Action::Snapshot { occasion: "before-adoption", keep: None };
            self.builder.alone(Some(id), action, Reason::BeforeAdoption);
        }

        for rollout in &mut self.rollouts {
            let Some(existing_files) = pending.get(&rollout.host.id) else { continue };
            spare_the_existing_service(context, rollout, existing_files);
            if let Some(old) = existing_service(rollout) {
                let (host, new, trust) = (rollout.host, &rollout.last.flags, self.trust.as_ref());
                let comparison = Comparison { cluster: context.cluster, host, old, new, trust };
                comparison.tell(&mut self.builder)?;
            }
        }
        Ok(())
    }

    /// Without the CA's key, the step that would issue certificates copies the old ones.
    pub(super) fn or_inherited(
        &self,
        rollout: &Rollout,
        step: (Action, Reason),
    ) -> (Action, Reason) {
        let cannot_sign = self.trust.as_ref().is_some_and(|trust| trust.key_missing.is_some());
        match (step, existing_service(rollout).and_then(|old| old.pki.as_ref())) {
            ((Action::Certificates(wanted), _), Some(pki)) if cannot_sign => {
                let (server, peer) = (pki.server.files.clone(), pki.peer.files.clone());
                let inheritance = ExistingCertificates { wanted, server, peer };
                (Action::CopyCertificates(Box::new(inheritance)), Reason::CertificatesCopied)
            }
            (step, _) => step,
        }
    }

    /// Only an adoption may restart a member that its old unit runs.
    pub(super) fn awaits_adoption(&self, rollout: &Rollout) -> bool {
        self.adopting.is_some_and(|pending| pending.contains_key(&rollout.host.id))
    }

    pub(super) fn costs_no_vote(&self, rollout: &Rollout) -> bool {
        !rollout.running || (self.context.live().is_some() && self.restarts_early(rollout))
    }

    pub(super) fn adopt(
        &mut self,
        votes: &Votes,
        among: fn(&Self, &Rollout) -> bool,
    ) -> Result<(), Refusal> {
        let Some(pending) = self.adopting else { return Ok(()) };
        let chosen: Vec<_> = self.rollouts.iter().map(|rollout| among(self, rollout)).collect();
        for (rollout, _) in self.rollouts.iter_mut().zip(chosen).filter(|(_, chosen)| *chosen) {
            let id = &rollout.host.id;
            let Some(existing_files) = pending.get(id) else { continue };
            let Some((switch, _)) = rollout.switch(Pass::First, None) else { continue };
            if rollout.running {
                precheck_stop(&mut self.builder, "adopt", id, votes.voters, &votes.absent)?;
            }
            let wanted = self.context.cluster.etcd.version;
            let reason = match existing_files.version.filter(|runs| *runs != wanted) {
                Some(runs) => Reason::AdoptedOnOtherVersion { from: runs, to: wanted },
                None => Reason::Adopted,
            };
            let to = Storage::of(rollout.host.member);
            let moves = existing_files.moves_from.clone().map(|from| (from, to));
            let adopt = Adopt { existing_files: existing_files.clone(), moves, switch };
            self.builder.on(id, Action::Adopt(Box::new(adopt)), reason);
            rollout.running = true;
            rollout.finish(&mut self.builder);
        }
        self.builder.barrier();
        Ok(())
    }
}

/// While the old unit runs, its data directory has to stay its own and its files in their place.
/// So the first is changed with the member stopped, and what replaces the others comes after.
fn spare_the_existing_service(
    context: &PlanContext,
    rollout: &mut Rollout,
    existing_files: &ExistingFiles,
) {
    let (member, work) = (rollout.host.member, &mut rollout.work);
    let is_data = |path: &HostPath| layout::data_dirs(member).any(|dir| dir == path);
    let place = |change: &Change| match change {
        Change::Put { resource, .. } => Some(layout::place(context.cluster, resource)?.0),
        Change::Undo(_) => None,
    };

    let left: Vec<_> = existing_files.moves_from.iter().flat_map(Storage::dirs).collect();
    let closed =
        existing_files.folders.iter().filter(|(path, _)| !is_data(path) && !left.contains(path));
    let opened = closed.map(|(path, has)| {
        let (owner, group) = (has.owner.clone(), has.group.clone());
        let mode = has.mode | if group == "etcd" { 0o010 } else { 0o001 };
        let resource =
            Resource::Directory { path: path.clone(), attrs: Attrs { owner, group, mode } };
        Change::Put { task: "data-dir".into(), resource, original: false }
    });
    let (mut stopped, mut later): (Vec<_>, _) = (opened.collect(), Vec::new());

    for mut item in std::mem::take(&mut work.before) {
        let is_builtin = item.name == "configure";
        match &mut item.action {
            Action::Install(install) if existing_files.files.contains(&install.path) => {
                later.push(item);
                continue;
            }
            Action::Configure(changes) => {
                stopped.extend(
                    changes
                        .extract_if(.., |change| place(change).is_some_and(|path| is_data(&path))),
                );
                // Our links and our timer lead to a generation, which is not there yet.
                let waits = |change: &mut Change| {
                    place(change)
                        .is_some_and(|path| is_builtin || existing_files.files.contains(&path))
                };
                let waiting: Vec<_> = changes.extract_if(.., waits).collect();
                let is_spent = changes.is_empty();
                if !waiting.is_empty() {
                    let (name, reason) = (item.name.clone(), Reason::AfterAdoption);
                    later.push(Item { name, action: Action::Configure(waiting), reason });
                }
                if is_spent {
                    continue;
                }
            }
            _ => {}
        }
        work.before.push(item);
    }
    work.switch.splice(..0, stopped);
    work.after.splice(..0, later);
}
