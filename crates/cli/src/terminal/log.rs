//! The full log of a run, in the user's state folder.

use std::fs;
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use provision_engine::clock;
use provision_plan::state::timestamp;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

const KEPT: usize = 200;

#[derive(Debug, Default)]
pub struct RunLog(OnceLock<Option<PathBuf>>);

impl RunLog {
    /// A log that cannot be written stops no run.
    pub fn start(&self, cluster: &str) {
        self.0.get_or_init(|| open(cluster));
    }

    pub fn path(&self) -> Option<&Path> {
        self.0.get()?.as_deref()
    }
}

fn open(cluster: &str) -> Option<PathBuf> {
    let variable =
        |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let state =
        variable("XDG_STATE_HOME").or_else(|| Some(variable("HOME")?.join(".local/state")))?;
    let folder = state.join("etcdctl-provision");
    fs::create_dir_all(&folder).ok()?;

    let logs = fs::read_dir(&folder).ok()?.filter_map(|entry| Some(entry.ok()?.path()));
    let mut logs: Vec<_> =
        logs.filter(|path| path.extension().is_some_and(|extension| extension == "log")).collect();
    logs.sort();
    for old in logs.iter().rev().skip(KEPT) {
        let _ = fs::remove_file(old);
    }

    let path = folder.join(format!(
        "{}-{cluster}-{}.log",
        timestamp::compact(clock::now()),
        std::process::id()
    ));
    let file = File::options().create(true).append(true).mode(0o600).open(&path).ok()?;
    // Libraries log what they send, and some of that is secret.
    let ours = Targets::new()
        .with_target("provision", Level::DEBUG)
        .with_target("etcdctl_provision", Level::DEBUG);
    let layer = tracing_subscriber::fmt::layer().with_target(false).with_writer(Mutex::new(file));
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer).with(ours))
        .ok()?;
    tracing::info!(
        "version {}: {:?}",
        env!("CARGO_PKG_VERSION"),
        std::env::args_os().collect::<Vec<_>>()
    );
    Some(path)
}
