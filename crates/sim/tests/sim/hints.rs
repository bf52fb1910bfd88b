//! Whoever runs the command of `doctor`'s first error, three times at most, gets a healthy cluster
//! or a finding that only a person can end.

use std::collections::BTreeMap;

use provision_doctor::Finding;
use provision_doctor::diagnosis::{Examination, RuleContext, diagnose, prescribe};
use provision_plan::planners::Operation;
use provision_plan::planners::reset::Reset;
use provision_plan::safety::{Health, assess};
use provision_plan::state::{Code, DamageKind};
use provision_sim::Machine;

use crate::operations::ACCIDENTS;
use crate::run::{APPLY, Ending, Mishap, RECOVER, RESTORE};
use crate::simulation::{self, DAY, Simulation};

type Trouble = fn(&mut Simulation);

fn on_someone(sim: &mut Simulation, happening: impl FnOnce(&mut Machine)) {
    let name = sim.dice.pick(&sim.cluster.members).name.to_string();
    sim.on(&name, happening);
}

fn killed(sim: &mut Simulation, command: &Operation) {
    sim.run(command, Mishap::Kill).unwrap();
}

fn age(sim: &mut Simulation, days: i64) {
    sim.world.now += days * DAY;
    sim.world.settle();
}

const TROUBLES: &[(&str, Trouble)] = &[
    ("an accident", |sim| {
        let (what, happening) = *sim.dice.pick(ACCIDENTS);
        // The model has no test calls, by which `doctor` would name these two.
        if !what.contains("cut off") && !what.contains("our calls") {
            on_someone(sim, happening);
        }
    }),
    ("a wiped member", |sim| on_someone(sim, simulation::wipe)),
    ("a torn database", |sim| {
        on_someone(sim, |host| simulation::damage(host, DamageKind::Database))
    }),
    ("a damaged log", |sim| on_someone(sim, |host| simulation::damage(host, DamageKind::Log))),
    ("a wrong owner", |sim| {
        on_someone(sim, |host| {
            if host.disk.logs.values().all(|log| log.damage.is_none()) {
                simulation::damage(host, DamageKind::Permissions);
            }
        })
    }),
    ("lost writes", |sim| on_someone(sim, simulation::lose_writes)),
    ("a stranger", simulation::add_a_stranger),
    ("a stop of everything", |sim| {
        sim.world.machines.iter_mut().for_each(Machine::stop);
        sim.world.settle();
    }),
    ("a hold", |sim| {
        let name = sim.dice.pick(&sim.cluster.members).name.to_string();
        sim.run(&Operation::Stop(name), Mishap::None).unwrap();
    }),
    ("expired certificates", |sim| age(sim, 800)),
    ("an expired CA", |sim| {
        // Otherwise the CA that a killed rotation has only just made would expire too.
        if sim.world.keys.published.len() == 1 {
            age(sim, 8000);
        }
    }),
    ("new addresses for all", |sim| {
        for member in sim.cluster.members.clone() {
            let address = format!("2001:db8::{}", sim.unique());
            sim.move_to(member.name.as_str(), &address, false);
        }
    }),
    ("a killed apply", |sim| killed(sim, &APPLY)),
    ("a killed recovery", |sim| killed(sim, &RECOVER)),
    ("a killed rotation", |sim| killed(sim, &Operation::RotateCa { finish: false })),
    ("a killed way back from a restore", |sim| {
        killed(sim, &RESTORE);
        killed(sim, &Operation::Abandon);
    }),
];

impl Simulation {
    fn first_error(&mut self) -> Option<Finding> {
        let (cluster, run_inputs) = (self.cluster.clone(), self.run_inputs());
        let mut session = self.world.open(&cluster);
        self.world.read_files(&mut session);
        let examined = Examination::default();
        let context = RuleContext::new(&cluster, &session.seen, &examined, self.world.now);
        let mut findings = diagnose(&context, Vec::new());
        prescribe(&context, &mut findings, &[], &run_inputs);
        findings.into_iter().find(|finding| finding.is_error() || finding.code == Code::MemberDown)
    }

    /// The command, as the operation that it stands for.
    fn operation(&self, command: &[String]) -> Operation {
        let names = || self.cluster.members.iter().map(|member| member.name.to_string());
        let fixed = [
            APPLY,
            RECOVER,
            Operation::Abandon,
            Operation::Renew,
            Operation::Reset(Reset::default()),
        ];
        let rotations = [false, true].map(|finish| Operation::RotateCa { finish });
        let named = names().map(Operation::Start).chain(names().map(Some).map(Operation::Restart));
        let mut all = fixed.into_iter().chain(rotations).chain(named);
        all.find(|operation| operation.arguments() == command)
            .unwrap_or_else(|| panic!("{command:?}"))
    }

    /// Returns how it ended.
    fn follow_the_hints(&mut self) -> Result<&'static str, String> {
        for round in 0.. {
            let Some(finding) = self.first_error() else { break };
            self.tell(|| {
                format!("doctor: {}: {}; fix: {}", finding.code, finding.message, finding.fix)
            });
            let Some(command) = &finding.command else {
                return if self.takes_a_person(&finding) {
                    Ok("a person")
                } else {
                    Err("a dead end".into())
                };
            };
            if round == 3 {
                return Err("a circle".into());
            }
            match self.run(&self.operation(command), Mishap::None) {
                Ok(Ending::Refused(refusal)) if !self.has_run_a_first_plan() => {
                    return Err(format!("refused: {refusal}"));
                }
                Ok(_) => {}
                Err(breach) => return Err(format!("{breach:?}")),
            }
        }
        let seen = self.world.observe(&self.cluster);

        match assess(&seen) {
            (Health::Healthy, _) => Ok("healthy"),
            (Health::Absent, _) => Ok("no trace of it"),
            (_, problems) => Err(format!("no error, and {problems:?}")),
        }
    }

    /// A second plan may be refused for what the first has brought to light.
    fn has_run_a_first_plan(&self) -> bool {
        self.story.as_ref().unwrap().iter().rev().nth(1).is_some_and(|line| line.starts_with("  "))
    }

    /// Judged by the model: a host is out of reach, or there is a choice or a file to be supplied.
    fn takes_a_person(&self, finding: &Finding) -> bool {
        let machines = || self.world.machines.iter();
        let is_out_of_reach = machines().any(|host| !host.answers() || host.failing_read.is_some());
        let logs = || machines().flat_map(|host| host.disk.logs.values());
        let is_spoiled =
            logs().any(|log| log.damage == Some(DamageKind::Database) || log.lost_writes > 0);
        let has_no_data = logs().all(|log| log.damage == Some(DamageKind::Database));
        is_out_of_reach
            || (is_spoiled && finding.fix.contains("--from"))
            || (has_no_data && finding.fix.contains("`restore FILE`"))
            || finding.fix.contains("`restore FILE` to finish")
            || finding.code == Code::Diverged
            || finding.fix.contains("no route to host")
            || finding.fix.contains("not known whether a quorum depends")
    }
}

#[test]
fn every_hint_leads_out() {
    let (mut endings, mut failures) = (BTreeMap::<_, u32>::new(), Vec::new());
    let built = [1, 2, 3, 3, 3, 5].map(Simulation::built);
    for seed in 0..3000 {
        let dice = crate::dice::Dice::new(seed);
        let mut sim =
            Simulation { dice, story: Some(Vec::new()), ..built[seed as usize % 6].clone() };
        for _ in 0..=sim.dice.below(2) {
            let (what, trouble) = *sim.dice.pick(TROUBLES);
            sim.tell(|| what.into());
            trouble(&mut sim);
        }
        match sim.follow_the_hints() {
            Ok(ending) => *endings.entry(ending).or_default() += 1,
            Err(fault) => {
                let story = sim
                    .story
                    .unwrap()
                    .into_iter()
                    .filter(|line| !line.starts_with("  ") || line.contains("=>"));
                failures.push(format!(
                    "seed {seed}, {} members: {fault}\n{}\n",
                    sim.cluster.members.len(),
                    Vec::from_iter(story).join("\n")
                ));
            }
        }
    }
    println!("{endings:?}");
    assert!(failures.is_empty(), "{} fail:\n{}", failures.len(), failures.join("\n"));
    assert!(endings["healthy"] > 2200, "{endings:?}");
}
