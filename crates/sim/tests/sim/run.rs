//! Runs a command in a simulation as the executor would, and checks every state that it passes through.

use std::fmt;

use provision_inventory::Cluster;
use provision_plan::planners::rebuild::{Age, SnapshotFacts};
use provision_plan::planners::{MOST_PLANS, Operation};
use provision_plan::safety::{Gate, next_to_roll};
use provision_plan::state::{Code, Inputs, Intent, RunInputs};
use provision_plan::step::{ConfirmLevel, Plan, Refusal, Step};
use provision_sim::{Fault, Machine, Session, World};

use crate::flaws::Flaw;
use crate::invariants::{Breach, Possessions, Stakes};
use crate::simulation::Simulation;

pub const APPLY: Operation = Operation::Apply;
pub const RECOVER: Operation = Operation::Recover { from: None };
pub const RESTORE: Operation = Operation::Restore(SnapshotFacts {
    sha256: String::new(),
    size: 1,
    revision: 1,
    keys: 1,
    line: None,
    auth_enabled: false,
    cluster: None,
    taken_at: None,
    age: Age::Unknown,
    newest_revision: None,
    certificates: None,
});

/// What gets in the way of a run. Each strikes at a place that the dice choose.
#[derive(Debug, Clone, Copy)]
pub enum Mishap {
    None,
    /// After a step, or at a state within one.
    Kill,
    /// Not by the dice, but after the step with this ID.
    KillAfter(&'static str),
    /// This happens to one of the run's hosts between two steps.
    Strike(&'static str, fn(&mut Machine)),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Ending {
    Done,
    Refused(Refusal),
    Killed,
    Failed(String),
    /// The gate has stopped the run.
    Risky(String, Code),
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Done => f.write_str("done"),
            Self::Refused(refusal) => write!(f, "refused: {refusal}"),
            Self::Killed => f.write_str("killed"),
            Self::Failed(cause) | Self::Risky(cause, _) => write!(f, "failed: {cause}"),
        }
    }
}

impl Simulation {
    fn open<'a>(&mut self, command: &Operation, cluster: &'a Cluster) -> Session<'a> {
        let is_adopting = |machine: &Machine| {
            let record = machine.disk.installation.record.as_ref();
            machine.has_existing_service()
                || record.is_some_and(|record| matches!(record.intent, Some(Intent::Adopt { .. })))
        };
        self.overrides.adopt = *command == APPLY && self.world.machines.iter().any(is_adopting);
        let mut session = self.world.open_to_adopt(cluster, self.overrides.adopt);
        if matches!(command, Operation::Recover { .. }) {
            self.world.read_files(&mut session);
        }
        self.flaw.inspect(|flaw| flaw.misread(&mut session.seen));
        session
    }

    pub fn plan(&mut self, command: &Operation) -> Result<Plan, Refusal> {
        let cluster = &self.cluster.clone();
        let (run_inputs, seen) = (&self.run_inputs(), &self.open(command, cluster).seen);
        command.plan(Inputs { cluster, seen, overrides: &self.overrides, run_inputs })
    }

    /// Plans and runs, and again where the operation calls for that.
    pub fn run(&mut self, command: &Operation, mishap: Mishap) -> Result<Ending, Breach> {
        let (cluster, given_up) = (self.cluster.clone(), self.overrides.give_up.clone());
        self.tell(|| format!("run {command:?}, giving up {given_up:?}"));
        let mut ending = Ending::Done;
        for round in 1..=MOST_PLANS {
            let mishap = if round == 1 { mishap } else { Mishap::None };
            let (run_inputs, session) = (self.run_inputs(), self.open(command, &cluster));
            let (seen, overrides) = (&session.seen, &self.overrides);
            let planned = command.plan(Inputs {
                cluster: &cluster,
                seen,
                overrides,
                run_inputs: &run_inputs,
            });
            let plan = match planned {
                Ok(Plan { blocked: Some(refusal), .. }) | Err(refusal) => {
                    ending = Ending::Refused(refusal);
                    break;
                }
                Ok(plan) => plan,
            };
            if let Some(fault) = plan.fault_as_last().filter(|_| round == MOST_PLANS) {
                ending = Ending::Failed(fault.into());
                break;
            }
            // It is the operator's wish that the cluster go, or give way to another.
            if command.confirm_level() == ConfirmLevel::ClusterName {
                let continued = plan.cluster_id.filter(|_| !matches!(command, Operation::Reset(_)));
                self.abandoned
                    .extend(self.world.clusters.keys().filter(|id| Some(**id) != continued));
                self.world.database = (*command == RESTORE).then_some(1);
            }
            if !given_up.is_empty()
                && plan.cluster_id.is_some_and(|id| !self.world.clusters.contains_key(&id))
            {
                // Giving up every host that a cluster is left on gives up the cluster.
                let stakes = Stakes::of(&self.world, &self.abandoned, true);
                self.abandoned
                    .extend(self.world.clusters.keys().filter(|id| !stakes.can_be_found(id)));
            }
            ending = self.execute(&session, &plan, &run_inputs, mishap)?;
            let ended = match ending {
                Ending::Done => Ok(()),
                Ending::Risky(_, code) => Err(code),
                _ => break,
            };
            if !command.plans_again(&plan, ended) {
                break;
            }
        }
        if ending == Ending::Done && matches!(command, Operation::Reset(reset) if !reset.data_only)
        {
            self.world.remembered = None;
        }
        if ending == Ending::Done && matches!(command, Operation::Maintain(_)) {
            self.world
                .machines
                .iter_mut()
                .for_each(|host| host.disk.installation.maintenance.mark = None);
        }
        self.tell(|| format!("  => {ending}"));
        Ok(ending)
    }

    fn execute(
        &mut self,
        session: &Session,
        plan: &Plan,
        run_inputs: &RunInputs,
        mishap: Mishap,
    ) -> Result<Ending, Breach> {
        self.world.begin_run();
        self.world.keys.revoked.merge(&plan.revokes);
        let mut gate = Gate::of(plan);
        let mut waiting: Vec<&Step> = plan.steps.iter().collect();
        let with_remedy = self.dice.below(waiting.len().max(1));
        while !waiting.is_empty() {
            let has_remedy = plan.steps.len() - waiting.len() == with_remedy;
            if let (Mishap::Strike(what, strike), true) = (mishap, has_remedy) {
                let hosts: Vec<_> = session.nodes.iter().collect();
                let (id, node) = *self.dice.pick(&hosts);
                self.tell(|| format!("  {id} {what}"));
                strike(&mut self.world.machines[*node]);
                self.world.settle();
            }
            if session.nodes.values().any(|node| !self.world.machines[*node].answers()) {
                return Ok(Ending::Failed(Fault::Lost.to_string()));
            }
            let step = self.next_step(session, plan, &mut waiting);
            self.tell(|| format!("  {}: {}", step.id, step.reason));
            let want = step.action.effects().check.and_then(|check| check.of(step.member.as_ref()));
            if let Some(want) = want.filter(|_| self.flaw != Some(Flaw::NoGate)) {
                let mut now = plan.statuses_for(&want, self.world.statuses(session, None).unwrap());
                self.flaw.inspect(|flaw| {
                    now.values_mut().for_each(|status| flaw.misread_status(status))
                });
                if let Err(risk) = gate.check(&now, want) {
                    return Ok(Ending::Risky(format!("{}: {risk}", step.id), risk.code()));
                }
            }
            self.steps += 1;
            let kill_at = match mishap {
                Mishap::Kill if has_remedy => Some(self.dice.below(4)),
                Mishap::KillAfter(id) if step.id.0 == id => Some(usize::MAX),
                _ => None,
            };
            match self.perform(session, plan, step, run_inputs, kill_at)? {
                Ok(()) if kill_at.is_none() => {}
                Ok(()) | Err(Fault::Killed) => return Ok(Ending::Killed),
                Err(Fault::Amnesia) => return Err(Breach::Amnesia),
                Err(fault) => return Ok(Ending::Failed(format!("{}: {fault}", step.id))),
            }
        }
        Ok(Ending::Done)
    }

    /// Any step whose needs are met. Restarts wait until nothing else can run, and take turns.
    fn next_step<'p>(
        &mut self,
        session: &Session,
        plan: &Plan,
        waiting: &mut Vec<&'p Step>,
    ) -> &'p Step {
        let is_ready = |step: &&Step| waiting.iter().all(|other| !step.needs.contains(&other.id));
        let (turns, others): (Vec<&Step>, Vec<_>) = waiting
            .iter()
            .copied()
            .filter(is_ready)
            .partition(|step| step.action.effects().rolling);
        let step = if others.is_empty() {
            let mut hosts: Vec<_> = turns.iter().flat_map(|step| &step.member).collect();
            let first = self.dice.below(hosts.len());
            hosts.rotate_left(first);
            let next =
                next_to_roll(&hosts, &self.world.statuses(session, plan.cluster_id).unwrap());
            turns.iter().find(|step| step.member.as_ref() == next).unwrap()
        } else {
            self.dice.pick(&others)
        };
        waiting.retain(|other| other.id != step.id);
        step
    }

    /// `kill_at` counts the states within the step.
    fn perform(
        &mut self,
        session: &Session,
        plan: &Plan,
        step: &Step,
        run_inputs: &RunInputs,
        kill_at: Option<usize>,
    ) -> Result<Result<(), Fault>, Breach> {
        let had = Possessions::of(&self.world, session.cluster);
        let node = step.member.as_ref().and_then(|id| session.nodes.get(id)).copied();
        if let Some((flaw, node)) = self.flaw.zip(node) {
            flaw.add_to(&step.action, &mut self.world.machines[node]);
        }
        let stakes =
            |world: &World| Stakes::of(world, &self.abandoned, false).seen_from(session, world);
        let (before, mut verdict, mut states) = (stakes(&self.world), Ok(()), 0..);
        let result = self.world.perform(session, plan, step, &run_inputs.ca, &mut |world| {
            verdict = verdict.clone().and(before.kept_in(&stakes(world), plan));
            if states.next() == kill_at { Err(Fault::Killed) } else { Ok(()) }
        });
        verdict.and(before.kept_in(&stakes(&self.world), plan))?;
        had.kept_in(&self.world, plan, step, node).map(|()| result)
    }
}
