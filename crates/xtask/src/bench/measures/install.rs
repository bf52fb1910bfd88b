//! From bare hosts to a cluster that serves.

use anyhow::Result;

use crate::bench::bed::{Bed, Distance, PKI, Timed};
use crate::bench::figures::{Samples, Target, growth, heading, row};
use crate::bench::timeline::Timeline;
use crate::bench::{Bench, yardsticks};

type Yardstick = fn(&Bed) -> Result<Timed>;

/// The rounds of a yardstick and the product at one size and distance.
#[derive(Default)]
struct Race {
    theirs: Samples,
    ours: Samples,
    their_work: Samples,
    our_work: Samples,
    megabytes: Samples,
    timelines: Vec<Timeline>,
}

impl Race {
    fn round(
        &mut self,
        bench: &Bench,
        hosts: usize,
        distance: Distance,
        rival: Yardstick,
    ) -> Result<()> {
        let bed = Bed::bare(bench, hosts)?;
        bed.place(distance)?;
        let theirs = rival(&bed)?;
        self.theirs.push(theirs.seconds);
        self.their_work.push(theirs.busy);
        drop(bed);

        let bed = Bed::bare(bench, hosts)?;
        bed.place(distance)?;
        let apply = bed.run("apply --format json", 0)?;
        bed.require_health(PKI, bed.lab.hosts())?;
        self.ours.push(apply.seconds);
        self.our_work.push(apply.busy);
        self.megabytes.push(apply.sent as f64 / 1e6);
        self.timelines.push(Timeline::of(&bed, &apply)?);
        Ok(())
    }
}

/// The quicker script on that link, its name, and how many times as long as it we may take.
fn script_for(uplink: Option<u32>) -> (Yardstick, &'static str, f64) {
    match uplink {
        None => (yardsticks::script, "tar | ssh", 1.25),
        Some(_) => (yardsticks::script_with_gzip, "tar.gz | ssh", 0.9),
    }
}

pub fn against_the_script(bench: &Bench) -> Result<()> {
    for uplink in bench.uplinks() {
        let (script, name, most) = script_for(uplink);
        for delay in bench.delays() {
            let (distance, mut race) = (Distance { delay, uplink }, Race::default());
            // An election takes a random time, so a median needs many rounds.
            for _ in bench.rounds(if delay.is_zero() && uplink.is_none() { 15 } else { 7 }) {
                race.round(bench, 3, distance, script)?;
            }
            heading(&format!("First apply, 3 members, {distance}"), "seconds");
            row(name, &race.theirs, Target::None);
            row("apply", &race.ours, Target::Times(most, &race.theirs));
            row("(processor time, script)", &race.their_work, Target::None);
            row("(processor time, apply)", &race.our_work, Target::Beside(&race.their_work));
            row("(MB sent by apply)", &race.megabytes, Target::None);
            if bench.flags.timeline {
                Timeline::show_median(race.timelines);
            }
        }
    }
    Ok(())
}

pub fn against_the_playbook(bench: &Bench) -> Result<()> {
    for delay in bench.delays() {
        let (distance, mut race) = (Distance { delay, uplink: None }, Race::default());
        for _ in bench.rounds(3) {
            race.round(bench, 3, distance, yardsticks::playbook)?;
        }
        heading(&format!("First apply, 3 members, {distance}"), "seconds");
        row("apply", &race.ours, Target::None);
        row("ansible-playbook", &race.theirs, Target::Beside(&race.ours));
    }
    Ok(())
}

pub fn by_size(bench: &Bench) -> Result<()> {
    bench.uplinks().try_for_each(|uplink| sizes(bench, Distance { uplink, ..Distance::default() }))
}

fn sizes(bench: &Bench, distance: Distance) -> Result<()> {
    let (script, name, _) = script_for(distance.uplink);
    let mut races: Vec<_> =
        bench.flags.members.iter().map(|&size| (size, Race::default())).collect();
    for _ in bench.rounds(7) {
        for (members, race) in &mut races {
            race.round(bench, *members, distance, script)?;
        }
    }
    heading(&format!("First apply by size, {distance}"), "seconds");
    for (members, race) in &races {
        row(&format!("{name}, {members} members"), &race.theirs, Target::None);
        row(&format!("apply, {members} members"), &race.ours, Target::Beside(&race.theirs));
        row("(MB sent by apply)", &race.megabytes, Target::None);
    }
    let Some(((fewest, base), larger)) = races.split_first() else { return Ok(()) };
    for (members, race) in larger {
        growth(
            &format!("growth from {fewest} to {members}, against the script's"),
            race.ours.median() / base.ours.median(),
            race.theirs.median() / base.theirs.median(),
        );
        if distance.uplink.is_some() {
            growth("and of the bytes sent", race.megabytes.median() / base.megabytes.median(), 1.5);
        }
    }
    Ok(())
}
