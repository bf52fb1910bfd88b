//! From bare hosts to a cluster that serves.

use std::time::Duration;

use anyhow::Result;

use crate::bench::bed::{Bed, PKI, Timed};
use crate::bench::figures::{Samples, Target, growth, heading, row};
use crate::bench::timeline::Timeline;
use crate::bench::{Bench, yardsticks};

type Yardstick = fn(&Bed) -> Result<Timed>;

/// The rounds of a yardstick and the product at one size and distance.
#[derive(Default)]
struct Race {
    distance: String,
    theirs: Samples,
    ours: Samples,
    their_work: Samples,
    our_work: Samples,
    timelines: Vec<Timeline>,
}

impl Race {
    fn round(
        &mut self,
        bench: &Bench,
        hosts: usize,
        delay: Duration,
        rival: Yardstick,
    ) -> Result<()> {
        let bed = Bed::bare(bench, hosts)?;
        self.distance = bed.delay(delay)?;
        let theirs = rival(&bed)?;
        self.theirs.push(theirs.seconds);
        self.their_work.push(theirs.busy);
        drop(bed);

        let bed = Bed::bare(bench, hosts)?;
        bed.delay(delay)?;
        let apply = bed.run("apply --format json", 0)?;
        bed.require_health(PKI, bed.lab.hosts())?;
        self.ours.push(apply.seconds);
        self.our_work.push(apply.busy);
        self.timelines.push(Timeline::of(&bed, &apply)?);
        Ok(())
    }
}

pub fn against_the_script(bench: &Bench) -> Result<()> {
    for delay in bench.delays() {
        let mut race = Race::default();
        // An election takes a random time, so a median needs many rounds.
        for _ in bench.rounds(if delay.is_zero() { 15 } else { 7 }) {
            race.round(bench, 3, delay, yardsticks::script)?;
        }
        heading(&format!("First apply, 3 members, {}", race.distance), "seconds");
        row("tar | ssh", &race.theirs, Target::None);
        row("apply", &race.ours, Target::Times(1.25, &race.theirs));
        row("(processor time, tar | ssh)", &race.their_work, Target::None);
        row("(processor time, apply)", &race.our_work, Target::Beside(&race.their_work));
        if bench.flags.timeline {
            Timeline::show_median(race.timelines);
        }
    }
    Ok(())
}

pub fn against_the_playbook(bench: &Bench) -> Result<()> {
    for delay in bench.delays() {
        let mut race = Race::default();
        for _ in bench.rounds(3) {
            race.round(bench, 3, delay, yardsticks::playbook)?;
        }
        heading(&format!("First apply, 3 members, {}", race.distance), "seconds");
        row("apply", &race.ours, Target::None);
        row("ansible-playbook", &race.theirs, Target::Beside(&race.ours));
    }
    Ok(())
}

pub fn by_size(bench: &Bench) -> Result<()> {
    let mut races: Vec<_> =
        bench.flags.members.iter().map(|&size| (size, Race::default())).collect();
    for _ in bench.rounds(7) {
        for (members, race) in &mut races {
            race.round(bench, *members, Duration::ZERO, yardsticks::script)?;
        }
    }
    heading("First apply by size, no delay", "seconds");
    for (members, race) in &races {
        row(&format!("tar | ssh, {members} members"), &race.theirs, Target::None);
        row(&format!("apply, {members} members"), &race.ours, Target::Beside(&race.theirs));
    }
    let Some(((fewest, base), larger)) = races.split_first() else { return Ok(()) };
    for (members, race) in larger {
        growth(
            &format!("growth from {fewest} to {members}, against the script's"),
            race.ours.median() / base.ours.median(),
            race.theirs.median() / base.theirs.median(),
        );
    }
    Ok(())
}
