//! What each step does to the model.

use std::sync::Arc;

use provision_inventory::{Cluster, HostPath, Resource};
use provision_plan::planners::leadership;
use provision_plan::safety::{problems, unhealthy_reason};
use provision_plan::state::{
    ADMIN, Authority, CertRole, Certificates, Flags, Generation, Holder, HostId, MemberId,
    OwnedResource, Standing, Statuses, layout, live,
};
use provision_plan::step::{Action, Install, MemberCertificates, Plan, ServerPair, Step};

use crate::machine::Staged;
use crate::{Fault, Keys, Machine, Session, World};

/// A step, with all that running it may use.
pub(crate) struct Task<'a> {
    pub world: &'a mut World,
    pub session: &'a Session<'a>,
    pub plan: &'a Plan,
    pub step: &'a Step,
    midway: &'a mut dyn FnMut(&World) -> Result<(), Fault>,
}

impl World {
    /// Carries out one step. The caller has the gate's leave for the check in its effects.
    ///
    /// `fresh` is the CA that the plan would save. `midway` is shown each state that the step
    /// passes through, and can end the step there.
    pub fn perform(
        &mut self,
        session: &Session,
        plan: &Plan,
        step: &Step,
        run_inputs: &Authority,
        midway: &mut dyn FnMut(&World) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let result = Task { world: self, session, plan, step, midway }.perform(run_inputs);
        self.settle();
        result
    }
}

impl Task<'_> {
    fn perform(&mut self, run_inputs: &Authority) -> Result<(), Fault> {
        let cluster = self.session.cluster;
        let step = self.step;
        match &step.action {
            Action::CreateCa => self.create_ca(run_inputs)?,
            Action::PublishTrust { pem } => {
                self.world.keys.learn([]);
                self.world.keys.published = self.world.keys.read(pem);
            }
            Action::IssueClient(wanted) => {
                let (holder, now) = (Holder::Client(wanted.clone()), self.world.now);
                let issued = self.world.keys.issue(cluster, wanted.subject.clone(), holder, now)?;
                if wanted.name == ADMIN {
                    self.world.keys.admin = Some(issued);
                }
            }
            Action::Certificates(wanted) => self.renew(wanted)?,
            Action::Ledger(copy) => {
                let (mut ledger, keys) = (copy.ledger.clone(), &self.world.keys);
                keys.issued.iter().for_each(|(leaf, holder)| ledger.add(leaf, holder.clone()));
                let installation = &mut self.machine()?.disk.installation;
                (installation.revoked, installation.ledger) =
                    (Some(ledger.serials(Standing::Revoked)), ledger.clone());
                self.world.keys.revoked.merge(&ledger.at_least(Standing::Revoked));
            }
            Action::RequestClient(_) | Action::Request { .. } | Action::Import(_) => {
                return Err(Fault::failed("the model has no CA that answers by ticket"));
            }
            Action::Record(record) => {
                let disk = &mut self.machine()?.disk;
                disk.files.make_parents(&cluster.config_dir().join("record.json"));
                disk.installation.record = Some((**record).clone());
                disk.installation.record_is_damaged = false;
                self.world.remembered = Some(record.as_ref().into());
                self.world.keys.learn(&record.authorities);
            }
            Action::Configure(changes) => {
                let disk = &mut self.machine()?.disk;
                changes.iter().for_each(|change| disk.apply(cluster, change));
            }
            Action::Install(install) => {
                let Install { path, attrs, source, original, .. } = install.clone();
                let binary = Resource::Binary { path, attrs, source };
                self.machine()?.disk.files.put(cluster, "", &binary, original);
            }
            Action::Stage(generations) => self.stage(generations)?,
            Action::Wipe(dirs) => {
                let disk = &mut self.machine()?.disk;
                dirs.iter().for_each(|dir| disk.wipe(dir));
                (disk.installation.had_wal, disk.installation.held) = (false, false);
            }
            Action::Uninstall(resources) => {
                self.halt()?;
                let disk = &mut self.machine()?.disk;
                resources.iter().filter_map(OwnedResource::data_dir).for_each(|dir| disk.wipe(dir));
                resources.iter().for_each(|resource| disk.undo(cluster, resource));
                // An old unit that was never adopted has our unit's name, and goes with it.
                disk.existing_service = None;
            }
            Action::Purge(_) => return Err(Fault::failed("the model holds nothing of others'")),

            Action::Start { switch, first } => self.start(switch.as_ref(), first.as_ref())?,
            Action::Restart { switch, readdress } => {
                self.restart(switch.as_ref(), readdress.as_ref())?;
            }
            Action::Hold => {
                let installation = &mut self.machine()?.disk.installation;
                (installation.held, installation.maintenance.holds) = (true, false);
                self.machine()?.stop();
            }
            Action::Release => self.machine()?.disk.installation.held = false,
            Action::Maintain(visit) => self.maintain(visit)?,
            Action::MoveLeader => {
                if let Some(transfer) = leadership::due(cluster, &self.statuses()?) {
                    self.api()?.etcd.leader = Some(transfer.heir);
                }
            }
            // To the quorum, a member that is at it is down.
            Action::Defragment => {
                let connected = std::mem::take(&mut self.machine()?.connected);
                let passed = self.pass();
                self.machine()?.connected = connected;
                self.world.settle();
                passed.and_then(|()| self.await_own())?;
            }
            Action::Halt(_) => self.halt()?,
            Action::FinishMove(finish) => self.machine()?.disk.finish_move(finish),
            Action::CopyCertificates(_) => {
                return Err(Fault::failed("the model has no certificates of others'"));
            }
            Action::Adopt(adopt) => self.adopt(adopt)?,
            Action::Withdraw(resources) => {
                let disk = &mut self.machine()?.disk;
                resources.iter().for_each(|resource| disk.undo(cluster, resource));
            }
            Action::SetAside(places) => {
                let machine = self.machine()?;
                machine.stop();
                places.iter().for_each(|place| machine.disk.put_aside(place));
                machine.disk.installation.had_wal = false;
            }
            Action::Await(members) => self.await_serving(members)?,
            Action::Verify { members, excused } => {
                if let Some(problem) = problems(members, *excused, &self.statuses()?).first() {
                    return Err(Fault::Failed(problem.to_string()));
                }
                self.world
                    .compare(self.session, &self.statuses()?)
                    .fault()
                    .map_or(Ok(()), |fault| Err(Fault::Failed(fault)))?;
            }

            Action::Readdress(readdress) => self.api()?.update(readdress.id, &readdress.to)?,
            Action::Evict { id, .. } => self.evict(*id)?,
            Action::AddLearner { peer_url } => self.api()?.add_learner(peer_url)?,
            Action::Promote { peer_url } => {
                let own = self.statuses()?.remove(self.host()?);
                let answers = own.is_some_and(|status| status.report().is_some());
                Fault::unless(answers, "the learner does not answer")?;
                if let Some(promoted) = self.api()?.promote(peer_url)? {
                    self.world.miss_promotion(promoted);
                }
                self.pass()?;
                self.await_own()?;
            }
            Action::Disarm(alarms) => self.api()?.etcd.alarms.retain(|set| !alarms.contains(set)),
            Action::Access(changes) => {
                let access = &mut self.api()?.etcd.access;
                changes.iter().try_for_each(|change| crate::access::apply(access, change))?;
            }

            Action::Compact
            | Action::RestoreKeys(_)
            | Action::KillLeader
            | Action::Rehearse { .. } => {
                return Err(Fault::failed("the model has no history, file sizes or time"));
            }
            Action::Salvage(survivors) => self.salvage(survivors)?,
            Action::ConfirmLog { storage, last } => self.confirm_log(storage, *last)?,
            Action::PutBack(back) => self.put_back(back)?,
            Action::Unpack(unpack) => self.unpack(unpack)?,
            Action::Swap(swap) => self.swap(swap)?,
            Action::BeginDowngrade(line) => self.api()?.begin_downgrade(*line)?,
            Action::CancelDowngrade => self.api()?.cancel_downgrade(),

            Action::Snapshot { .. } => self.await_own()?,
            Action::LastSnapshot { database } => {
                let mut logs = self.machine()?.disk.logs.values();
                let found = logs.any(|log| database.starts_with(&log.storage.snap()));
                Fault::unless(found, "there is no database to copy")?;
            }
        }
        Ok(())
    }

    fn host(&self) -> Result<&HostId, Fault> {
        self.step.member.as_ref().ok_or_else(|| Fault::failed("the step names no host"))
    }

    pub fn node(&self) -> Result<usize, Fault> {
        let node = self.session.nodes.get(self.host()?).copied();
        node.ok_or_else(|| Fault::failed("the step's host was never reached"))
    }

    pub fn machine(&mut self) -> Result<&mut Machine, Fault> {
        let node = self.node()?;
        self.world.machines.get_mut(node).filter(|machine| machine.answers()).ok_or(Fault::Lost)
    }

    pub fn statuses(&self) -> Result<Statuses, Fault> {
        self.world.statuses(self.session, self.plan.cluster_id)
    }

    pub fn api(&mut self) -> Result<super::requests::Api<'_>, Fault> {
        self.world.api(self.session, self.plan.cluster_id)
    }

    /// A state in the middle of the step.
    pub fn pass(&mut self) -> Result<(), Fault> {
        self.world.settle();
        (self.midway)(self.world)
    }

    pub fn await_own(&self) -> Result<(), Fault> {
        self.await_serving(std::slice::from_ref(self.host()?))
    }

    fn await_serving(&self, members: &[HostId]) -> Result<(), Fault> {
        let now = self.statuses()?;
        match members.iter().find_map(|id| Some((id, unhealthy_reason(now.get(id))?))) {
            Some((id, why)) => Err(Fault::Failed(format!("{id} {why}"))),
            None => Fault::unless(live(now.values()).is_some(), "there is no quorum"),
        }
    }

    fn evict(&mut self, id: MemberId) -> Result<(), Fault> {
        self.api()?.remove(id)?;
        self.pass()?;
        if self.node().is_ok() {
            self.machine()?.stop();
        }
        Ok(())
    }

    fn halt(&mut self) -> Result<(), Fault> {
        let name = layout::unit_name(self.session.cluster);
        let machine = self.machine()?;
        machine.stop();
        if let Some(unit) = machine.disk.files.units.get_mut(&name) {
            unit.enabled = false;
        }
        Ok(())
    }

    fn create_ca(&mut self, run_inputs: &Authority) -> Result<(), Fault> {
        let replaces =
            self.session.seen.record().is_some_and(|record| !record.authorities.is_empty());
        let keys = &mut self.world.keys;
        let vacant = keys.held.is_none() && keys.published.is_empty();
        Fault::unless(replaces || vacant, "there is a CA in the folder already")?;
        keys.held = Some(run_inputs.clone());
        keys.published.insert(0, run_inputs.clone());
        Ok(())
    }

    fn renew(&mut self, wanted: &MemberCertificates) -> Result<(), Fault> {
        let old = self.machine()?.disk.installation.credentials.clone();
        let (cluster, World { keys, now, .. }) = (self.session.cluster, &mut *self.world);
        let mut issue =
            |role| keys.issue(cluster, wanted.subject(role), wanted.holder(role), *now).map(Ok);
        let server = match old.filter(|_| wanted.server == ServerPair::Kept) {
            Some(old) => old.server,
            None => issue(CertRole::Server)?,
        };
        let names = wanted.names.iter().map(ToString::to_string).collect();
        let all = Certificates {
            names,
            server,
            peer: issue(CertRole::Peer)?,
            root: issue(CertRole::Root)?,
        };
        self.machine()?.disk.installation.credentials = Some(all);
        Ok(())
    }

    fn stage(&mut self, generations: &[Generation]) -> Result<(), Fault> {
        let cluster = self.session.cluster;
        self.world.keys.learn([]);
        let staged =
            generations.iter().map(|generation| read(cluster, &self.world.keys, generation));
        let staged = staged.collect::<Option<Vec<_>>>();
        let staged = staged.ok_or_else(|| Fault::failed("a generation is incomplete"))?;

        let disk = &mut self.machine()?.disk;
        let installation = &mut disk.installation;
        installation.generations.retain(|name, _| {
            let live = installation.current.as_ref() == Some(name);
            if !live {
                disk.files.remove_tree(&layout::generation(cluster, name));
            }
            live
        });
        for (generation, staged) in generations.iter().zip(staged) {
            installation.generations.insert(generation.name().to_owned(), Arc::new(staged));
            generation
                .resources
                .iter()
                .for_each(|resource| disk.files.put(cluster, "", resource, false));
        }
        Ok(())
    }
}

fn read(cluster: &Cluster, keys: &Keys, generation: &Generation) -> Option<Staged> {
    let text = |name| generation.text(name);
    let flags = Flags::parse(text("flags")?.lines());
    let (bin, unit) = (text("bin")?, layout::unit_name(cluster));
    Some(Staged {
        digest: generation.digest.clone(),
        version: bin.rsplit('/').next()?.parse().ok()?,
        trust: keys.read(text("ca.pem").unwrap_or_default()),
        storage: flags.storage()?,
        peer_url: flags.peer_url()?,
        needs: [bin.parse::<HostPath>().ok()?.join("etcd"), layout::unit_file(cluster, &unit)],
        flags,
        unit,
    })
}
