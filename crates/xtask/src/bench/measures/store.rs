//! The backup store, which here is a folder.

use std::fs;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use provision_lab::{install_packages, wait_until};
use serde_json::json;

use crate::bench::Bench;
use crate::bench::bed::{Bed, PKI, endpoint, time};
use crate::bench::figures::{Samples, Target, heading, row};
use crate::bench::writers::Writer;

const PATIENCE: Duration = Duration::from_secs(120);
const PER_SECOND: u32 = 500;
const CLIENTS: u32 = 4;

struct Follower(Child);

impl Follower {
    fn show_peak(self, name: &str) -> Result<()> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id()))?;
        let peak = status.lines().find_map(|line| {
            line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse::<f64>().ok()
        });
        row(name, &Samples::from_iter(peak.map(|peak| peak * 1024.0 / 1e6)), Target::Under(150.0));
        Ok(())
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        // It fails only if it has ended already.
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn with_store<'a>(bench: &'a Bench, hosts: usize) -> Result<Bed<'a>> {
    let bed = Bed::bare(bench, hosts)?;
    let public = time(Command::new("ssh-keygen").arg("-yf").arg(bed.lab.key()), 0)?.stdout;
    let mut inventory = bed.inventory("bench", bed.lab.hosts());
    inventory["backup"] = json!({"store": "store", "recipients": [public.trim()], "identity": {"file": bed.lab.key()}});
    // Or etcd would hold the whole log in memory as well.
    inventory["etcd"]["settings"] = json!({"snapshot-count": 1000});
    bed.write("cluster.yaml", inventory.to_string())?;
    bed.write("recipient", public)?;
    bed.run("apply", 0)?;
    Ok(bed)
}

fn follow(bed: &Bed) -> Result<Follower> {
    let follower = Follower(
        bed.product("backup --follow").stdout(Stdio::null()).stderr(Stdio::null()).spawn()?,
    );
    wait_until("the first snapshot", PATIENCE, || Ok(stored_revision(bed).ok()))?;
    Ok(follower)
}

fn stored_revision(bed: &Bed) -> Result<u64> {
    let listed = bed.run("backup --list --format json", 0)?.json()?;
    listed["windows"][0]["last_revision"].as_u64().context("the store has no window")
}

/// Writes at the steady rate, and returns the time that each write took, the shortest first.
fn load(bed: &Bed, seconds: u32) -> Result<Vec<Duration>> {
    let (value, began) = (&"AAAA".repeat(85), Instant::now());
    let client = |number: u32| {
        let writer = Writer::new(bed, bed.lab.host(number as usize % 3), PATIENCE)?;
        let turns = (number..seconds * PER_SECOND).step_by(CLIENTS as usize);
        bed.lab.in_hub(|| {
            let write = |turn| {
                thread::sleep(
                    (Duration::from_secs(1) * turn / PER_SECOND).saturating_sub(began.elapsed()),
                );
                let sent = Instant::now();
                writer.put(value).map(|()| sent.elapsed())
            };
            turns.map(write).collect::<Result<Vec<_>>>()
        })?
    };
    let mut times = Vec::new();
    thread::scope(|scope| {
        for thread in Vec::from_iter((0..CLIENTS).map(|number| scope.spawn(move || client(number))))
        {
            times.extend(thread.join().map_err(|_| anyhow!("a writer has panicked"))??);
        }
        anyhow::Ok(())
    })?;
    times.sort();
    Ok(times)
}

pub fn following(bench: &Bench) -> Result<()> {
    let [mut alone, mut followed, mut lost, mut written, mut replayed] = <[Samples; 5]>::default();
    let p99 = |times: Vec<Duration>| times[times.len() * 99 / 100].as_secs_f64() * 1000.0;
    for round in bench.rounds(3) {
        let bed = with_store(bench, 3)?;
        alone.push(p99(load(&bed, 20)?));
        let _follower = follow(&bed)?;
        followed.push(p99(load(&bed, 20)?));

        let writer = Writer::new(&bed, bed.lab.host(0), PATIENCE)?;
        let (value, began) = ("AAAA".repeat(85), Instant::now());
        bed.lab
            .in_hub(|| (0..10_000).try_for_each(|key| writer.put_many(key..key + 1, &value)))??;
        written.push(began.elapsed().as_secs_f64());

        // The hosts die at another point of the follower's interval in each round.
        let last = 1 + 40 * PER_SECOND as usize + 10_000 + load(&bed, 11 + 3 * round as u32)?.len();
        bed.lab.hosts().iter().try_for_each(|host| host.power_off())?;
        let died = Instant::now();
        wait_until("the follower has had its time", PATIENCE, || {
            Ok((died.elapsed() > Duration::from_secs(20)).then_some(()))
        })?;
        let verified = bed.run("backup --verify latest --format json", 0)?;
        let stored = verified.json()?["revision"].as_f64().context("no revision")?;
        lost.push((last as f64 - stored) / f64::from(PER_SECOND));
        replayed.push(verified.seconds);
    }
    heading(&format!("Following {PER_SECOND} writes a second"), "ms, 99th percentile");
    row("a write, without", &alone, Target::None);
    row("a write, while following", &followed, Target::Times(1.1, &alone));
    heading("When every host loses its power", "seconds of writes");
    row("lost", &lost, Target::Under(15.0));
    heading("Replay", "seconds");
    row("one client writes 10,000 keys", &written, Target::None);
    row("those and 15,000 more replayed", &replayed, Target::Times(0.05, &written));
    Ok(())
}

pub fn by_size(bench: &Bench) -> Result<()> {
    install_packages(&["age", "zstd"])?;
    for quads in [10, 270] {
        let bed = with_store(bench, 1)?;
        let writer = Writer::new(&bed, bed.lab.host(0), PATIENCE)?;
        let fill = |keys| bed.lab.in_hub(|| writer.fill(keys, quads))?;
        fill(0..1_000_000)?;
        let script = format!(
            "{}/etcdctl --endpoints={} --cacert={PKI}/ca.pem --cert={PKI}/admin.pem --key={PKI}/admin-key.pem snapshot save stock.db && \
             zstd -c stock.db | age -R recipient >stock.age && sync stock.age && rm stock.db stock.age",
            bench.release.dir.display(),
            endpoint(bed.lab.host(0))
        );
        let (mut stock, mut ours) = (Samples::default(), Samples::default());
        for _ in bench.rounds(3) {
            stock.push(time(bed.lab.command("sh").args(["-c", &script]), 0)?.seconds);
            ours.push(bed.run("backup", 0)?.seconds);
            fs::remove_dir_all(bed.lab.dir().join("store"))?;
        }
        let size =
            bed.run("usage --format json", 0)?.json()?["size"].as_u64().unwrap_or(0) / 1_000_000;
        heading(&format!("A million keys in {size} MB"), "seconds");
        row("etcdctl, zstd and age", &stock, Target::None);
        row(
            "backup",
            &ours,
            if size > 500 { Target::Times(1.25, &stock) } else { Target::Beside(&stock) },
        );

        let follower = follow(&bed)?;
        fill(0..100_000)?;
        wait_until("the changes are stored", PATIENCE, || {
            Ok((stored_revision(&bed)? > 8800).then_some(()))
        })?;
        heading("Its peak memory", "MB");
        follower.show_peak("backup --follow")?;
        let all_keys = "restore latest --prefix key/ --dry-run";
        let weigh = |command: &str| {
            let cost = bed.weigh(command)?;
            let name = format!("{command:.20}, {:.0} s", cost.seconds);
            row(&name, &Samples::from_iter([cost.megabytes]), Target::Under(150.0));
            anyhow::Ok(())
        };
        ["backup --verify latest", "usage", "usage latest", all_keys]
            .into_iter()
            .try_for_each(weigh)?;

        heading("The same when one revision deletes every key", "MB");
        let (before, follower) = (stored_revision(&bed)?, follow(&bed)?);
        bed.lab.in_hub(|| writer.delete_many())??;
        wait_until("the deletion is stored", PATIENCE, || {
            Ok((stored_revision(&bed)? > before).then_some(()))
        })?;
        follower.show_peak("backup --follow")?;
        let go_back = format!("restore --yes --revision {before}");
        ["backup --verify latest", &go_back, "backup"].into_iter().try_for_each(weigh)?;
    }
    Ok(())
}
