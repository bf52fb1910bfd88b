//! A restore at any covered revision equals what the cluster held then.

use provision_etcd::database::Reader;
use provision_store::{Store, Target};

use super::*;

/// Waits until a follower has stored all, and returns that revision. A snapshot alone is not enough.
fn await_followed(world: &World) -> Result<i64> {
    let _follower = Follower::start(world, "waited-for.log")?;
    let revision = await_stored(world)?["last_revision"].as_i64().unwrap();
    let heartbeat = await_heartbeat(world)?;
    wait_until("the follower has got there", DEADLINE, || {
        let told: Value = serde_json::from_slice(&fs::read(&heartbeat)?)?;
        Ok((told["revision"] == revision).then_some(revision))
    })
}

/// Puts, deletions, transactions, leases, compactions, snapshots and kills, as the seed has them.
/// Also returns the revisions that the store has to have, however soon a follower was killed.
fn live(world: &World, mut seed: u64) -> Result<(BTreeMap<i64, Content>, Vec<i64>)> {
    let mut below = move |bound: u64| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (seed >> 33) % bound
    };
    let (mut past, mut leases) = (BTreeMap::from([content(world)]), Vec::new());
    let mut followers = [Some(Follower::start(world, "0.log")?), None];
    let (mut owed, mut uncompacted_since) = (Vec::new(), Some(await_followed(world)?));
    for turn in 1..=72 {
        let key = format!("/{}/{}", below(3), below(4));
        match below(16) {
            0..=3 => put(world, &key, &"v".repeat(1 + below(3) as usize * 5000)),
            4 => drop(world.etcdctl(&format!("del {key}")).exits(0)),
            5 => drop(world.etcdctl(&format!("del --prefix {}", &key[..3])).exits(0)),
            6 | 7 => put_all(
                world,
                (0..1 + below(120)).map(|number| (format!("{key}/{number}"), turn.to_string())),
            )?,
            8 | 9 => {
                leases.push(grant(world, 3600));
                put(
                    world,
                    &key,
                    &format!("leased --lease {}", leases[below(leases.len() as u64) as usize]),
                );
            }
            10 => leases
                .pop()
                .into_iter()
                .for_each(|lease| drop(world.etcdctl(&format!("lease revoke {lease}")).exits(0))),
            11 => {
                world.etcdctl(&format!("compact {}", content(world).0));
                uncompacted_since = None;
            }
            12 => drop(world.run("backup").exits(0)),
            _ => {
                let follower = &mut followers[below(2) as usize];
                *follower = follower.take().map_or_else(
                    || Follower::start(world, &format!("{turn}.log")).map(Some),
                    |_| Ok(None),
                )?;
            }
        }
        past.extend([content(world)]);
        if turn % 9 == 0 {
            let reached = await_followed(world)?;
            owed.extend(uncompacted_since.replace(reached).unwrap_or(reached) + 1..=reached);
        }
    }
    Ok((past, owed))
}

fn every_covered_revision_is_what_it_was(seed: u64, release: &Release) -> Result<()> {
    let world = World::new(1, 1)?;
    world.set_release(release);
    use_store(&world, "store");
    world.run("apply").exits(0);
    // Enough for a tree with two levels of branches, and outside what is compared.
    for batch in 0..5 {
        put_all(
            &world,
            (0..100).map(|number| (format!("bulk/{batch}/{number}"), "b".repeat(3000))),
        )?;
    }
    let (past, owed) = live(&world, seed)?;

    let cluster = provision_inventory::load(
        &world.path("cluster.yaml"),
        provision_inventory::Access::Anywhere,
    )?;
    let (store, runtime) =
        (Store::open(&cluster.store.unwrap(), &cluster.name)?, tokio::runtime::Runtime::new()?);
    let windows = runtime.block_on(store.catalog())?.windows();
    let covered = Vec::from_iter(
        windows.iter().flat_map(|window| window.first.revision..=window.last.revision),
    );
    assert!(owed.len() >= 10, "seed {seed} compacts too often");
    assert!(owed.iter().all(|revision| covered.contains(revision)), "{owed:?} {windows:?}");
    for &revision in &covered {
        let fetched = runtime
            .block_on(store.fetch(Target::Revision(revision), &tempfile::NamedTempFile::new))?;
        let (reader, mut found) = (Reader::open(fetched.file.path())?, Content::new());
        let lifetimes = reader.lifetimes()?;
        reader.each_key(|entry| {
            assert!(entry.lease == 0 || lifetimes.contains_key(&entry.lease));
            let numbers = [entry.create_revision, entry.mod_revision, entry.version, entry.lease];
            found.insert(
                String::from_utf8(entry.key).unwrap(),
                (String::from_utf8(entry.value).unwrap(), numbers),
            );
            Ok(())
        })?;
        assert_eq!(found.split_off("bulk/").len(), 500);
        assert!(
            (fetched.database.revision, &found) == (revision, &past[&revision]),
            "seed {seed}, revision {revision}"
        );
    }

    // etcd itself reads the largest of them, and goes on writing to it.
    let snapshots =
        Vec::from_iter(objects(&world, ".db.json").iter().map(|path| path.display().to_string()));
    let is_replayed =
        |revision: &&i64| !snapshots.iter().any(|path| path.contains(&format!("-r{revision}.")));
    let largest =
        covered.iter().filter(is_replayed).max_by_key(|revision| past[revision].len()).unwrap();
    world.as_planned(&format!("restore --revision {largest} --yes"));
    assert!(content(&world).1 == past[largest], "seed {seed}, revision {largest}");
    world.etcdctl("del / --from-key").exits(0).says(&(500 + past[largest].len()).to_string());
    world.run("defrag --compact --allow delete,downtime").exits(0);
    world.run("backup").exits(0).says("with 0 keys");
    Ok(())
}

#[test]
fn on_3_5() -> Result<()> {
    every_covered_revision_is_what_it_was(1, &Release::v3_5()?)
}

#[test]
fn on_3_4() -> Result<()> {
    every_covered_revision_is_what_it_was(2, &Release::v3_4()?)
}

#[test]
#[ignore = "needs etcd 3.6 and 3.7, and is in `cargo xtask test --full`"]
fn on_the_later_minors() -> Result<()> {
    every_covered_revision_is_what_it_was(3, &Release::v3_6()?)?;
    every_covered_revision_is_what_it_was(4, &Release::v3_7()?)
}
