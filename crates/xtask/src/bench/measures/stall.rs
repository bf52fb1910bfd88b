//! What clients notice of a rolling restart.

use anyhow::{Result, ensure};

use crate::bench::Bench;
use crate::bench::bed::Bed;
use crate::bench::figures::{Samples, Target, heading, row};
use crate::bench::writers::longest_stall;

/// etcd's default, in seconds.
const ELECTION_TIMEOUT: f64 = 1.0;

pub fn measure(bench: &Bench) -> Result<()> {
    let bed = Bed::running(bench, 3)?;
    let processes = || -> Result<Vec<_>> {
        bed.lab.hosts().iter().map(|host| host.sh("systemctl show -p MainPID etcd")).collect()
    };
    let (mut stalls, mut times) = (Samples::default(), Samples::default());
    for _ in bench.rounds(9) {
        let before = processes()?;
        let restart = || bed.run("restart", 0).map(|run| times.push(run.seconds));
        stalls.push(longest_stall(&bed, restart)?.as_secs_f64());
        let all_new = processes()?.iter().zip(&before).all(|(now, before)| now != before);
        ensure!(all_new, "a member was not restarted");
    }
    heading("Rolling restart under a writer on each of 3 members", "seconds");
    row("restart", &times, Target::None);
    row("longest stall", &stalls, Target::Under(0.15 * ELECTION_TIMEOUT));
    Ok(())
}
