//! What the scenarios share.

mod background;
mod cures;
mod etcdctl;
mod kills;
mod layouts;
mod mirror;
mod run;
mod world;
mod writer;

pub use anyhow::Result;
pub use background::Background;
pub use layouts::{Layout, start_docker};
pub use mirror::Mirror;
pub use provision_lab::{Release, System, wait_until};
pub use run::{Run, VERBOSE, product};
pub use serde_json::{Value, json};
pub use world::World;
pub use writer::Writer;

/// For anything that is bound to happen. It is generous, as only a failing test waits this long.
pub const DEADLINE: std::time::Duration = std::time::Duration::from_secs(60);

/// A program that `cargo xtask consumers` has fetched.
pub fn fetched(path: &str) -> std::path::PathBuf {
    let dir = std::env::var_os("PROVISION_CONSUMERS").expect("run `cargo xtask consumers`");
    std::path::PathBuf::from(dir).join(path)
}

/// In seconds since 1970.
pub fn now() -> i64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_secs().try_into().unwrap()
}

/// Whether this is `cargo xtask test --full`, which repeats for every step and every run what the
/// quick tier does for one of each kind.
fn is_full_tier() -> bool {
    std::env::var_os("PROVISION_FULL_TIER").is_some()
}
