//! The steps that only an adoption has.

use provision_inventory::{Attrs, HostPath, Resource};

use super::Run;
use super::adoption_losses::Comparison;
use super::rollout::{Pass, Rollout};
use super::votes::Votes;
use crate::resources::converge::Item;
use crate::safety::context::Survey;
use crate::safety::precheck::foresee_stop;
use crate::state::existing::{Estate, Incumbent, Predecessor};
use crate::state::layout;
use crate::step::action::{Action, Change, Inheritance, TakeOver};
use crate::step::reason::Reason;
use crate::step::refusal::Refusal;

fn predecessor<'a>(rollout: &Rollout<'a>) -> Option<&'a Predecessor> {
    rollout.site.host.incumbent.as_ref().and_then(Incumbent::predecessor)
}

impl Run<'_> {
    pub(super) fn open_adoption(&mut self) -> Result<(), Refusal> {
        let Some(pending) = self.adopting else { return Ok(()) };
        let survey = self.survey;
        let untouched = pending.len() == survey.sites.len();
        if let Some(id) = pending.keys().find(|id| untouched && survey.serves(id)) {
            let action = Action::Snapshot { occasion: "before-adoption", keep: None };
            self.builder.alone(Some(id), action, Reason::BeforeAdoption);
        }

        for rollout in &mut self.rollouts {
            let Some(estate) = pending.get(&rollout.site.id) else { continue };
            spare_the_predecessor(survey, rollout, estate);
            if let Some(old) = predecessor(rollout) {
                let (site, new, trust) = (rollout.site, &rollout.last.flags, self.trust.as_ref());
                let comparison = Comparison { cluster: survey.cluster, site, old, new, trust };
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
        match (step, predecessor(rollout).and_then(|old| old.pki.as_ref())) {
            ((Action::Certificates(wanted), _), Some(pki)) if cannot_sign => {
                let (server, peer) = (pki.server.files.clone(), pki.peer.files.clone());
                let inheritance = Inheritance { wanted, server, peer };
                (Action::Inherit(Box::new(inheritance)), Reason::CertificatesCopied)
            }
            (step, _) => step,
        }
    }

    /// Only a take-over may restart a member that its old unit runs.
    pub(super) fn awaits_take_over(&self, rollout: &Rollout) -> bool {
        self.adopting.is_some_and(|pending| pending.contains_key(&rollout.site.id))
    }

    pub(super) fn costs_no_vote(&self, rollout: &Rollout) -> bool {
        !rollout.running || (self.survey.live().is_some() && self.restarts_early(rollout))
    }

    pub(super) fn take_over(
        &mut self,
        votes: &Votes,
        among: fn(&Self, &Rollout) -> bool,
    ) -> Result<(), Refusal> {
        let Some(pending) = self.adopting else { return Ok(()) };
        let chosen: Vec<_> = self.rollouts.iter().map(|it| among(self, it)).collect();
        for (rollout, _) in self.rollouts.iter_mut().zip(chosen).filter(|(_, chosen)| *chosen) {
            let id = &rollout.site.id;
            let Some(estate) = pending.get(id) else { continue };
            let Some((switch, _)) = rollout.switch(Pass::Last, None) else { continue };
            if rollout.running {
                foresee_stop(&mut self.builder, "take over", id, votes.voters, &votes.absent)?;
            }
            let wanted = self.survey.cluster.etcd.version;
            let reason = match estate.version.filter(|runs| *runs != wanted) {
                Some(runs) => Reason::AdoptedOnOtherVersion { from: runs, to: wanted },
                None => Reason::Adopted,
            };
            let take_over = TakeOver { estate: estate.clone(), switch };
            self.builder.on(id, Action::TakeOver(Box::new(take_over)), reason);
            rollout.running = true;
            rollout.finish(&mut self.builder);
        }
        self.builder.barrier();
        Ok(())
    }
}

/// While the old unit runs, its data directory has to stay its own and its files in their place.
/// So the first is changed with the member stopped, and what replaces the others comes after.
fn spare_the_predecessor(survey: &Survey, rollout: &mut Rollout, estate: &Estate) {
    let (member, work) = (rollout.site.member, &mut rollout.work);
    let is_data = |path: &HostPath| layout::data_dirs(member).any(|dir| dir == path);
    let place = |change: &Change| match change {
        Change::Put { resource, .. } => Some(layout::place(survey.cluster, resource)?.0),
        Change::Undo(_) => None,
    };

    let closed = estate.folders.iter().filter(|(path, _)| !is_data(path));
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
            Action::Install(install) if estate.files.contains(&install.path) => {
                later.push(item);
                continue;
            }
            Action::Configure(changes) => {
                stopped
                    .extend(changes.extract_if(.., |it| place(it).is_some_and(|it| is_data(&it))));
                // Our links and our timer lead to a generation, which is not there yet.
                let waits = |change: &mut Change| {
                    place(change).is_some_and(|path| is_builtin || estate.files.contains(&path))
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
