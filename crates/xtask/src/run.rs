//! Running cargo as the user, and other things as root.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// What sudo would drop although the lab or a test needs it: ours by prefix, cargo's by name.
const KEPT_PREFIXES: [&str; 4] = ["PROVISION_", "INSTA_", "PROPTEST_", "RUST_"];
const KEPT_NAMES: &str = "CI,CARGO,CARGO_MANIFEST_DIR,INSTA_WORKSPACE_ROOT,RUST_TEST_THREADS,\
                          PROVISION_FULL_TIER,PROVISION_RELEASED_BINARY,PROVISION_CONSUMERS,\
                          UPDATE_MANUAL,http_proxy,https_proxy,no_proxy";

pub fn workspace() -> &'static Path {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    package.ancestors().nth(2).unwrap_or(package)
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

pub fn cargo() -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(workspace());
    // `cargo run` described this package to us. A build script that watches such a variable
    // would run again whenever builds through xtask and direct ones take turns.
    for name in variables()
        .filter(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        command.env_remove(name);
    }
    command
}

/// The words that make a command run as root.
pub fn sudo() -> [String; 2] {
    let kept: Vec<_> = variables()
        .filter(|name| KEPT_PREFIXES.iter().any(|prefix| name.starts_with(prefix)))
        .chain([KEPT_NAMES.to_owned()])
        .collect();
    ["sudo".to_owned(), format!("--preserve-env={}", kept.join(","))]
}

pub fn as_root(program: &Path) -> Command {
    let [sudo, option] = sudo();
    let mut command = Command::new(sudo);
    command.arg(option).arg(program);
    command
}

/// Runs a command on our terminal.
pub fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = command.status().with_context(|| format!("cannot run {program}"))?;
    ensure!(status.success(), "{program} ended with {status}");
    Ok(())
}

fn variables() -> impl Iterator<Item = String> {
    std::env::vars_os().filter_map(|(name, _)| name.into_string().ok())
}
