//! The backup store, here a folder. `tools::consumers` has a bucket.

mod following;
mod histories;
mod objects;
mod prefixes;
mod usage;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::*;

/// Each key with its value, the revisions of its creation and last change, its version and its lease.
pub type Content = BTreeMap<String, (String, [i64; 4])>;

/// Encrypted to the lab's SSH key.
pub fn use_store(world: &World, store: &str) {
    let key = world.lab.key();
    let public = Run::of(Command::new("ssh-keygen").arg("-yf").arg(key)).exits(0).stdout;
    let backup = json!({"store": store, "recipients": [public.trim()], "identity": {"file": key}});
    world.edit(|inventory| inventory["backup"] = backup);
}

/// As etcdctl sees it, with the cluster's revision.
pub fn content(world: &World) -> (i64, Content) {
    let all = world.etcdctl("get / --prefix -w json").exits(0).json();
    let entries = all["kvs"].as_array().into_iter().flatten().map(|entry| {
        let text = |field: &str| {
            String::from_utf8(BASE64_STANDARD.decode(entry[field].as_str().unwrap_or("")).unwrap())
                .unwrap()
        };
        let numbers = ["create_revision", "mod_revision", "version", "lease"]
            .map(|field| entry[field].as_i64().unwrap_or(0));
        (text("key"), (text("value"), numbers))
    });
    (all["header"]["revision"].as_i64().unwrap(), entries.collect())
}

fn put(world: &World, key: &str, value: &str) {
    world.etcdctl(&format!("put {key} {value}")).exits(0);
}

fn grant(world: &World, seconds: u32) -> String {
    format!(
        "{:x}",
        world.etcdctl(&format!("lease grant {seconds} -w json")).exits(0).json()["ID"]
            .as_u64()
            .unwrap()
    )
}

/// In one transaction.
fn put_all(world: &World, pairs: impl IntoIterator<Item = (String, String)>) -> Result<()> {
    let puts = pairs.into_iter().map(|(key, value)| {
        json!({"request_put": {"key": BASE64_STANDARD.encode(key), "value": BASE64_STANDARD.encode(value)}})
    });
    world.post("kv/txn", &json!({"success": Value::from_iter(puts)}).to_string())
}

pub struct Follower {
    _process: Background,
    log: PathBuf,
}

impl Follower {
    pub fn start(world: &World, name: &str) -> Result<Self> {
        Self::of(&mut world.command("backup --follow --interval 1s"), world.path(name))
    }

    pub fn of(command: &mut Command, log: PathBuf) -> Result<Self> {
        let file = File::create(&log)?;
        Ok(Self {
            _process: Background(command.stdout(file.try_clone()?).stderr(file).spawn()?),
            log,
        })
    }

    pub fn await_line(&self, text: &str) -> Result<()> {
        wait_until(text, DEADLINE, || {
            Ok(fs::read_to_string(&self.log)?.contains(text).then_some(()))
        })
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        println!("{}", fs::read_to_string(&self.log).unwrap_or_default());
    }
}

fn windows(world: &World) -> Vec<Value> {
    world.run("backup --list --format json").exits(0).json()["windows"].as_array().unwrap().clone()
}

/// Waits until the cluster's present state can be restored, and returns its window.
pub fn await_stored(world: &World) -> Result<Value> {
    let (revision, _) = content(world);
    wait_until("the store has everything", DEADLINE, || {
        Ok(windows(world).pop().filter(|window| window["last_revision"] == revision))
    })
}

/// It comes one interval after the follower's start, which may be after its snapshot.
fn await_heartbeat(world: &World) -> Result<PathBuf> {
    wait_until("the follower has said where it is", DEADLINE, || {
        Ok(objects(world, "follower.json").pop())
    })
}

/// The files of the store whose paths have this in them, the oldest first.
fn objects(world: &World, part: &str) -> Vec<PathBuf> {
    let found = Run::of(Command::new("find").arg(world.path("store")).args(["-type", "f"])).stdout;
    let mut found = Vec::from_iter(
        found.lines().filter(|path| path.contains(part) && !path.contains('#')).map(PathBuf::from),
    );
    found.sort();
    found
}
