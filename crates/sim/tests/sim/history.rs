//! Seeded random histories of edits, accidents and commands.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use provision_plan::planners::Operation;
use provision_plan::planners::reset::Reset;
use provision_plan::state::{Code, HostObservation, Intent, Origin, Rebuild};
use provision_plan::step::{Action, Due, Reason, Refusal, Step};
use provision_sim::{Machine, World};

use crate::dice::Dice;
use crate::flaws::Flaw;
use crate::invariants::{Breach, quorum_is_within_reach};
use crate::operations;
use crate::operations::{ACCIDENTS, CHANGES, COMMANDS, IN_MID_RUN, VERSIONS};
use crate::run::{APPLY, Ending, Mishap, RECOVER, RESTORE};
use crate::simulation::Simulation;

/// Failures beyond these would only bury the first.
const REPORTED: usize = 3;

impl Simulation {
    fn choose<T: Copy>(&mut self, weighted: &[(usize, T)]) -> T {
        let mut lots =
            weighted.iter().flat_map(|(weight, choice)| std::iter::repeat_n(*choice, *weight));
        lots.nth(self.dice.below(weighted.iter().map(|(weight, _)| weight).sum())).unwrap()
    }

    /// Returns how the last `apply` ended, on hosts that had all been brought back.
    fn live_through_a_history(&mut self) -> Result<Ending, Breach> {
        self.cluster.tls.enabled = !self.dice.one_in(3);
        let version = *self.dice.pick(&VERSIONS);
        self.version(version);
        let (members, tls) = (self.cluster.members.len(), self.cluster.tls.enabled);
        self.tell(|| format!("{members} members, version {version}, TLS {tls}"));
        if self.dice.one_in(6) {
            let mishap = self.mishap();
            self.attempt(&APPLY, mishap)?;
        } else {
            self.skip_the_first_apply(version)?;
            if !tls && self.dice.one_in(3) {
                self.world.machines.iter_mut().for_each(Machine::disown);
                self.world.remembered = None;
                self.tell(|| "something else has built it".into());
                let mishap = self.mishap();
                self.attempt(&APPLY, mishap)?;
            }
        }
        if self.dice.one_in(2) {
            self.overrides.waive.insert(Code::AlreadyRestored);
        }

        let mut earlier = Vec::new();
        for _ in 0..1 + self.dice.below(3) {
            for _ in 0..self.dice.below(2) + self.dice.below(2) + self.dice.below(2) {
                earlier.push(self.cluster.clone());
                let what = self.choose(CHANGES)(self, &earlier);
                self.tell(|| what);
            }
            self.overrides.give_up.clear();
            if !self.world.machines.iter().all(Machine::answers) && self.dice.one_in(2) {
                let seen = self.world.observe(&self.cluster);
                let unseen = seen
                    .observed_hosts()
                    .filter(|(_, observed)| matches!(observed, HostObservation::Unseen(_)));
                self.overrides.give_up = unseen.map(|(id, _)| id.0.clone()).collect();
            }
            let (command, mishap) = (self.choose(COMMANDS)(self), self.mishap());
            self.attempt(&command, mishap)?;
        }

        let what = operations::repair(self, &earlier);
        self.tell(|| what);
        self.overrides.give_up.clear();
        for command in self.loose_ends() {
            self.attempt(&command, Mishap::None)?;
        }
        self.attempt(&APPLY, Mishap::None)
    }

    /// An undisturbed first `apply` always ends alike, so each kind of cluster is built only once.
    fn skip_the_first_apply(&mut self, version: &'static str) -> Result<(), Breach> {
        type Kind = (usize, &'static str, bool, bool);
        static BUILT: Mutex<BTreeMap<Kind, (World, u32)>> = Mutex::new(BTreeMap::new());
        let is_old = self.cluster.tls.enabled && self.dice.one_in(3);
        let kind = (self.cluster.members.len(), version, self.cluster.tls.enabled, is_old);
        (self.world, self.serial) = match BUILT.lock().unwrap().entry(kind) {
            Entry::Occupied(built) => built.get().clone(),
            Entry::Vacant(place) => {
                let mut sim = Self { dice: Dice::new(0), ..self.clone() };
                if is_old {
                    sim.build_unrestricted();
                } else {
                    sim.attempt(&APPLY, Mishap::None)?;
                }
                place.insert((sim.world, sim.serial)).clone()
            }
        };
        self.tell(|| {
            format!("the cluster is built{}", if is_old { ", with its peer port open" } else { "" })
        });
        Ok(())
    }

    /// What `status` would tell the operator to run.
    fn loose_ends(&self) -> Vec<Operation> {
        let seen = self.world.observe(&self.cluster);
        let held =
            seen.hosts.iter().filter(|(_, observed)| observed.host().is_some_and(|host| host.held));
        let unfinished =
            seen.record().and_then(|record| record.intent.clone()).map(|intent| match intent {
                Intent::Adopt { .. } | Intent::Bootstrap(_) => APPLY,
                Intent::Rebuild(Rebuild { origin: Origin::Snapshot { .. }, .. }) => RESTORE,
                Intent::Rebuild(_) => RECOVER,
                Intent::Reset { data_only } => {
                    Operation::Reset(Reset { data_only, ..Reset::default() })
                }
                Intent::RotateCa { finish: false } => Operation::RotateCa { finish: false },
                Intent::RotateCa { finish: true } => Operation::RotateCa { finish: true },
            });
        held.map(|(id, _)| Operation::Start(id.0.clone())).chain(unfinished).collect()
    }

    fn mishap(&mut self) -> Mishap {
        let (what, strike) = *self.dice.pick(&ACCIDENTS[IN_MID_RUN]);
        self.choose(&[(2, Mishap::None), (3, Mishap::Kill), (1, Mishap::Strike(what, strike))])
    }

    /// Runs a command, after a kill perhaps once more, and checks what its ending promises.
    fn attempt(&mut self, command: &Operation, mishap: Mishap) -> Result<Ending, Breach> {
        let steps = self.steps;
        // `restart` does not resume: it begins anew, with members that the first run has started.
        let resumes = matches!(mishap, Mishap::Kill) && !matches!(command, Operation::Restart(_));
        let before = resumes.then(|| self.clone());
        let mut ending = self.run(command, mishap)?;
        if let Some(mut before) = before.filter(|_| ending == Ending::Killed && self.dice.one_in(2))
        {
            ending = self.run(command, Mishap::None)?;
            // A recovery that was killed after its last step has nothing left but to refuse.
            let whole = *command == RECOVER
                && matches!(ending, Ending::Refused(Refusal::NotNow { .. }))
                && self.loose_ends().is_empty();
            // The log that cannot be read may be one that the first run has made.
            let is_unread = matches!(ending, Ending::Refused(Refusal::LogUnread { .. }));
            if ending != Ending::Done
                && !whole
                && !is_unread
                && before.run(command, Mishap::None)? == Ending::Done
            {
                return Err(Breach::NotResumed(ending.to_string()));
            }
        }
        let has_a_chance = || quorum_is_within_reach(self);
        match &ending {
            _ if matches!(mishap, Mishap::Strike(..)) => {}
            Ending::Done if self.steps > steps => self.require_nothing_left(command)?,
            Ending::Refused(Refusal::QuorumLost { .. } | Refusal::AllDataLost)
                if has_a_chance() =>
            {
                return Err(Breach::FalseDespair);
            }
            // The record cannot say whether a member that was joining or leaving has a vote.
            Ending::Failed(cause) if cause.starts_with("await") && !has_a_chance() => {}
            Ending::Failed(cause) | Ending::Risky(cause, _)
                if matches!(
                    command,
                    Operation::Apply
                        | Operation::Renew
                        | Operation::RotateCa { .. }
                        | Operation::Revoke(_)
                        | Operation::Restore(_)
                        | Operation::Recover { .. }
                ) && self.hides_nothing() =>
            {
                return Err(Breach::Failed(cause.clone()));
            }
            _ => {}
        }
        Ok(ending)
    }

    /// No fault is about that a planner cannot see.
    fn hides_nothing(&self) -> bool {
        let is_open = |machine: &Machine| machine.reachable && machine.connected && !machine.silent;
        // One that was dropped after it had changed its address may lead, with nothing to show that.
        let reached = self.world.open(&self.cluster).nodes;
        let votes_unseen = |(node, machine): (usize, &Machine)| {
            machine.member_with_leader().is_some() && !reached.values().any(|known| *known == node)
        };
        self.world.machines.iter().all(|machine| !machine.powered || is_open(machine))
            && !self.world.machines.iter().enumerate().any(votes_unseen)
    }

    pub fn require_nothing_left(&mut self, after: &Operation) -> Result<(), Breach> {
        let sequel = match after {
            Operation::Apply
            | Operation::Renew
            | Operation::RotateCa { .. }
            | Operation::Revoke(_) => Some(&APPLY),
            Operation::Stop(_) | Operation::Reset(_) => Some(after),
            _ => None,
        };
        // A renewal, and a revocation without restarts, leave an open peer port to the next `apply`.
        self.overrides.keep_peer_port_open =
            matches!(after, Operation::Renew | Operation::Revoke(_));
        let mut next = sequel.map(|sequel| self.plan(sequel));
        // A revocation also leaves what merely expires soon.
        if let (Operation::Revoke(_), Some(Ok(plan))) = (after, &mut next) {
            let is_early = |step: &Step| {
                matches!(step.reason, Reason::CertificateDue { why: Due::Expiring, .. })
            };
            if plan.steps.iter().any(is_early) {
                let follows = |step: &Step| {
                    step.action.name() == "ledger" || step.reason == Reason::MustBeHealthy
                };
                plan.steps.retain(|step| {
                    !is_early(step) && !follows(step) && step.action != Action::MoveLeader
                });
            }
        }
        self.overrides.keep_peer_port_open = false;
        let left = match next {
            None => return Ok(()),
            // A read that fails may not have mattered to the run, and matter to the next.
            Some(Err(refusal)) if refusal.code() == Code::HostUnusable => return Ok(()),
            Some(Ok(plan)) if plan.steps.is_empty() => return Ok(()),
            Some(Ok(plan)) => {
                let steps = plan.steps.iter().map(|step| format!("{}: {}", step.id, step.reason));
                steps.collect::<Vec<_>>().join("; ")
            }
            Some(Err(refusal)) => refusal.to_string(),
        };
        Err(Breach::NotConverged(left))
    }
}

fn opening(seed: u64) -> Simulation {
    Simulation::empty([1, 2, 3, 3, 3, 3, 4, 5][seed as usize % 8], seed)
}

fn retell(seed: u64) -> String {
    let mut sim = Simulation { story: Some(Vec::new()), ..opening(seed) };
    let verdict = sim.live_through_a_history();
    format!("seed {seed}:\n{}\n{verdict:?}\n", sim.story.unwrap().join("\n"))
}

fn seeds() -> Range<u64> {
    let number =
        |name, default| std::env::var(name).map_or(default, |value| value.parse().expect(name));
    let first = number("SIMULATION_SEED", 0);
    first..first + number("SIMULATION_HISTORIES", 10_000)
}

#[test]
fn every_history_keeps_the_promises() {
    let seeds = seeds();
    let next = AtomicU64::new(seeds.start);
    let (endings, failed) = (Mutex::new(BTreeMap::new()), Mutex::new(Vec::new()));
    let work = || {
        let taken = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for seed in taken.take_while(|seed| seeds.contains(seed)) {
            let ending = match opening(seed).live_through_a_history() {
                Ok(Ending::Refused(refusal)) => refusal.code().name(),
                Ok(Ending::Done) => "converged",
                Ok(_) => "waited in vain",
                Err(breach) => {
                    println!("seed {seed}: {breach:?}");
                    failed.lock().unwrap().push(seed);
                    "breach"
                }
            };
            *endings.lock().unwrap().entry(ending).or_insert(0u64) += 1;
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });

    let (endings, mut failed) = (endings.into_inner().unwrap(), failed.into_inner().unwrap());
    println!("{endings:?}");
    failed.sort_unstable();
    let stories: String = failed.iter().take(REPORTED).map(|seed| retell(*seed)).collect();
    assert!(failed.is_empty(), "{stories}");
    // A planner that refused everything would keep every other promise. The rest are histories that
    // end in a refusal which only a person can resolve, such as the loss of every copy of the data.
    let (all, converged) = (seeds.end - seeds.start, endings.get("converged").unwrap_or(&0));
    assert!(all < 100 || converged * 100 > all * 88, "{endings:?}");
}

/// Some history has to end in `breach` with the flaw, and well without it.
#[track_caller]
fn assert_caught(flaw: Flaw, breach: Breach) {
    let flawed =
        |seed: u64| Simulation { flaw: Some(flaw), ..opening(seed) }.live_through_a_history();
    let seed = (0..100_000).find(|seed| flawed(*seed).as_ref() == Err(&breach));
    let seed = seed.unwrap_or_else(|| panic!("the simulation is blind to {flaw:?}"));
    println!("seed {seed} catches {flaw:?}");
    assert!(opening(seed).live_through_a_history().is_ok(), "{}", retell(seed));
}

#[test]
fn without_the_quorum_check_a_quorum_is_lost() {
    assert_caught(Flaw::NoGate, Breach::QuorumLost);
}

#[test]
fn a_blind_restart_is_caught() {
    assert_caught(Flaw::SilenceIsNoQuorum, Breach::QuorumLost);
}

#[test]
fn an_evicted_voter_is_caught() {
    assert_caught(Flaw::UnreadLogIsOfClusterZero, Breach::HealthyVoterEvicted);
}

#[test]
fn a_deleted_log_is_caught() {
    assert_caught(Flaw::MoveDeletesWhatWasSetAside, Breach::DeletedUnannounced);
}
