//! Runs of the product that end in a SIGKILL.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::time::Duration;

use super::run::finished_step;
use super::{Run, World, is_full_tier};

struct Kill {
    /// The step whose report set off the kill.
    aimed_at: String,
    /// The steps that were reported between that one and the end of the process.
    too_quick: Vec<String>,
}

/// What the quick tier kills after only once: a step of one name on whichever member, and all the
/// tasks of the playbooks.
fn kind_of(step: &str) -> &str {
    match step.split_once('/') {
        _ if is_full_tier() => step,
        Some((_, name)) if name.starts_with("install-") => "install",
        Some((_, name)) => name,
        None => step,
    }
}

impl World {
    /// Runs a command again and again, with a SIGKILL after each step whose kind has not yet had
    /// one, until a run gets to its end. `between` is called after each kill.
    ///
    /// Returns the steps that a kill followed. One that is done while the kill is on its way is
    /// among them, since it may never be planned again.
    #[track_caller]
    pub fn kill_after_each_step(&self, arguments: &str, between: impl FnMut()) -> BTreeSet<String> {
        self.kill_after_each_of(arguments, |_| true, between)
    }

    /// The same for the steps that are `chosen`.
    #[track_caller]
    pub fn kill_after_each_of(
        &self,
        arguments: &str,
        chosen: impl Fn(&str) -> bool,
        mut between: impl FnMut(),
    ) -> BTreeSet<String> {
        let (mut kinds, mut killed_after) = (BTreeSet::new(), BTreeSet::new());
        while let Some(kill) =
            self.kill(arguments, |step| chosen(step) && !kinds.contains(kind_of(step)))
        {
            kinds.insert(kind_of(&kill.aimed_at).to_owned());
            killed_after.insert(kill.aimed_at);
            killed_after.extend(kill.too_quick);
            between();
        }
        killed_after
    }

    /// Kills a command after the first step that is `chosen`, and returns that step. A command
    /// that has no such step has to succeed.
    ///
    /// The kill may come so late that a host goes on with the next step. A changing command waits
    /// for that by itself; anything else needs [`World::await_rest`] first.
    #[track_caller]
    pub fn kill_after(&self, arguments: &str, chosen: impl Fn(&str) -> bool) -> Option<String> {
        Some(self.kill(arguments, chosen)?.aimed_at)
    }

    #[track_caller]
    fn kill(&self, arguments: &str, chosen: impl Fn(&str) -> bool) -> Option<Kill> {
        let mut child = self.spawn(arguments);
        let mut said = String::new();
        let lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
        let mut steps = lines.filter_map(|line| {
            said += &format!("{line}\n");
            finished_step(&line)
        });
        let kill = steps.find(|step| chosen(step)).map(|aimed_at| {
            child.kill().unwrap();
            Kill { aimed_at, too_quick: steps.collect() }
        });
        println!("$ {arguments}\n{said}");
        let code = child.wait().unwrap().code();
        assert!(kill.is_some() || code == Some(0), "{arguments} -> {code:?}\n{said}");
        kill
    }

    /// Runs a command again and again, with a SIGKILL at a seeded instant up to `within` after its
    /// start, at most `kills` times; then once more, to its end. At least one kill has to land.
    #[track_caller]
    pub fn kill_at_random(&self, arguments: &str, mut seed: u64, kills: usize, within: Duration) {
        for landed in 0..kills {
            seed = seed
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1_442_695_040_888_963_407);
            let mut child = self.spawn(arguments);
            std::thread::sleep(within * (seed >> 54) as u32 / 1024);
            child.kill().unwrap();
            let run = Run::from_output(arguments.into(), &child.wait_with_output().unwrap());
            if run.code.is_some() {
                run.exits(0);
                assert!(landed > 0, "{arguments} ended before the first kill");
                return;
            }
        }
        self.run(arguments).exits(0);
    }
}
