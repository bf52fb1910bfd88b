//! Members whose data is there and wrong.

mod agreement;
mod members;
mod recovery;
mod snapshots;

use crate::support::*;

const DATABASE: &str = "/var/lib/etcd/member/snap/db";
const LOG: &str = "/var/lib/etcd/member/wal/0000000000000000-0000000000000000.wal";
/// Quicker than a stop, in which etcd waits for its peers.
const KILL: &str = "systemctl kill -s KILL etcd || true; systemctl stop etcd";

/// A cluster with 60 keys, all of them in every member's database file.
fn filled(members: usize) -> Result<World> {
    let world = World::running(members, members)?;
    put(&world, 0, 0..60)?;
    await_on_disk(&world, 0..members, 59)?;
    Ok(world)
}

/// Writes keys of 200 bytes, a revision each, through one member.
fn put(world: &World, through: usize, keys: std::ops::Range<usize>) -> Result<()> {
    let endpoint = &world.endpoints()[through];
    for key in keys {
        let put = format!("--endpoints={endpoint} put /k/{key:03} {}", "v".repeat(200));
        wait_until("a write goes through", DEADLINE, || {
            Ok((world.etcdctl(&put).code == Some(0)).then_some(()))
        })?;
    }
    Ok(())
}

fn await_on_disk(world: &World, mut hosts: std::ops::Range<usize>, key: usize) -> Result<()> {
    hosts.try_for_each(|host| {
        wait_until("the last write is in the database", DEADLINE, || {
            Ok(world
                .host(host)
                .try_sh(&format!("grep -q /k/{key:03} {DATABASE}"))?
                .status
                .success()
                .then_some(()))
        })
    })
}

/// How many of those keys each member serves.
fn counts(world: &World) -> Vec<u64> {
    let count = |endpoint| {
        let found =
            world.etcdctl(&format!("--endpoints={endpoint} get /k/ --prefix --limit=1 -w json"));
        found.exits(0).json()["count"].as_u64().unwrap_or(0)
    };
    world.endpoints().iter().map(count).collect()
}

/// Zeroes the pages that hold those keys, in place.
fn tear_pages(world: &World, host: usize) -> Result<()> {
    let script = format!(
        "for page in $(grep -abo /k/0 {DATABASE} | while IFS=: read -r at _; do echo $((at / 4096)); done | uniq); do
             dd if=/dev/zero of={DATABASE} bs=4096 seek=$page count=1 conv=notrunc status=none
         done"
    );
    world.host(host).sh(&script).map(drop)
}

/// Changes four bytes in the value of one key's log record.
fn spoil_record(world: &World, host: usize, key: usize) -> Result<()> {
    let script = format!(
        "at=$(grep -abo -m 1 /k/{key:03} {LOG} | head -n 1)
         printf XXXX | dd of={LOG} bs=1 seek=$((${{at%:*}} + 50)) conv=notrunc status=none"
    );
    world.host(host).sh(&script).map(drop)
}

/// On a running cluster without those keys: afterwards it has 60, and this member only 30.
fn lose_writes(world: &World, index: usize) -> Result<()> {
    let (host, other) = (world.host(index), (index + 1) % world.endpoints().len());
    put(world, other, 0..30)?;
    await_on_disk(world, index..index + 1, 29)?;
    host.sh("systemctl stop etcd")?;
    let mut old = host.read(DATABASE)?;
    host.sh("systemctl start etcd")?;
    put(world, other, 30..60)?;
    world.await_healthy()?;
    let status =
        world.etcdctl(&format!("--endpoints={} endpoint status -w json", world.endpoints()[index]));
    let applied = status.exits(0).json()[0]["Status"]["raftAppliedIndex"].as_u64().unwrap();
    host.sh("systemctl stop etcd")?;
    let name = b"consistent_index";
    for at in 0..old.len() - 24 {
        if old[at..].starts_with(name) {
            old[at + 16..at + 24].copy_from_slice(&applied.to_be_bytes());
        }
    }
    host.write(DATABASE, old)?;
    host.sh("systemctl start etcd")?;
    world.await_healthy()
}

/// Starts a member that is bound to fail, and waits until it has done so twice.
fn start_in_vain(world: &World, host: usize) -> Result<()> {
    world.host(host).sh("systemctl start etcd")?;
    wait_until("the member keeps exiting", DEADLINE, || {
        let restarts = world.host(host).sh("systemctl show -p NRestarts --value etcd")?;
        Ok((restarts.trim().parse::<u32>()? >= 2).then_some(()))
    })
}

#[track_caller]
fn assert_first_error(world: &World, expected: Value) -> Value {
    let finding = world.first_error().unwrap();
    assert_eq!(json!([finding["code"], finding["member"], finding["command"]]), expected);
    finding
}
