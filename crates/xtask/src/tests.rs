//! The two tiers of tests that need root.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::prepare;
use crate::run::{cargo, is_root, run, sudo, workspace};

/// Labs boot side by side, and more of them than this starve etcd on a small machine.
const THREADS: &str = "4";
/// The commit of the last release.
const RELEASED: &str = "c6017a5";
const LATER_MINORS: [&str; 2] = ["PROVISION_LAB_ETCD_3_6", "PROVISION_LAB_ETCD_3_7"];

/// Builds all that the tests need, and returns the `cargo test` that runs them as root.
pub fn quick(xtask: &Path) -> Result<Command> {
    // The scenarios run the product's binary. Building it along with the tests gives its
    // dependencies the same features, so that they compile once.
    run(cargo().args(["build", "--workspace", "--bins", "--tests"]))?;
    prepare(xtask)?;

    let mut tests = cargo();
    tests.args(["test", "--workspace", "--no-fail-fast"]);
    if !is_root() {
        // A JSON array of strings is a TOML one too.
        let runner = serde_json::to_string(&sudo())?;
        tests.arg("--config").arg(format!("target.'cfg(unix)'.runner={runner}"));
        // Otherwise insta would run cargo as root to find this out.
        tests.env("INSTA_WORKSPACE_ROOT", workspace());
    }
    if std::env::var_os("RUST_TEST_THREADS").is_none() {
        tests.env("RUST_TEST_THREADS", THREADS);
    }
    Ok(tests)
}

/// The same with the slow tests, ready for more arguments to the test binaries.
pub fn full(xtask: &Path) -> Result<Command> {
    let released = build_released(xtask)?;
    let mut tests = quick(xtask)?;
    tests.env("PROVISION_FULL_TIER", "1").env("PROVISION_RELEASED_BINARY", released);
    tests.args(["--", "--include-ignored", "--skip", "::consumers::"]);
    if LATER_MINORS.iter().all(|variable| std::env::var_os(variable).is_none()) {
        eprintln!("etcd 3.6 and 3.7 are left out: set {}", LATER_MINORS.join(" and "));
        tests.args(["--skip", "later_minors"]);
    }
    Ok(tests)
}

/// In a folder of its own, because cargo would take its crates for today's of the same names.
fn build_released(xtask: &Path) -> Result<PathBuf> {
    let target = xtask.ancestors().nth(2).context("cannot find the target folder")?;
    let source = target.join(RELEASED);
    let archive = source.with_extension("tar");
    std::fs::create_dir_all(&source)?;
    let mut git = Command::new("git");
    run(git.current_dir(workspace()).args(["archive", RELEASED, "--output"]).arg(&archive))
        .with_context(|| {
            format!("cannot read commit {RELEASED}; `git fetch --unshallow` gets it")
        })?;
    run(Command::new("tar").arg("-xf").arg(&archive).current_dir(&source))?;
    run(cargo().current_dir(&source).args(["build", "--locked", "--target-dir", "target"]))?;
    Ok(source.join("target/debug/etcdctl-provision"))
}
