//! `export`, `etcdctl` and `download`.

mod chart;
pub mod consumers;
mod etcdctl;

use std::process::Command;

use crate::support::*;

/// Runs a script in which `$0` is the product.
fn shell(world: &World, script: &str) -> Run {
    Run::of(world.lab.command("sh").args(["-c", script]).arg(product()))
}

/// The documents of an export.
fn exported(world: &World, arguments: &str) -> Value {
    world.run(&format!("export {arguments} --format json")).exits(0).json()["documents"].take()
}

#[test]
fn a_downloaded_folder_builds_a_cluster_without_the_mirror() -> Result<()> {
    let (world, release) = (World::new(1, 1)?, Release::v3_5()?);
    let mirror = Mirror::of(&world, &release)?;
    let download = |flags: &str| {
        let mut command = world.command(&format!("download --arch {} {flags}", Mirror::ARCH));
        Run::of(command.env("ETCDCTL_PROVISION_MIRROR", &mirror.url))
    };
    let pin = |sum: &Value| {
        world.edit(|inventory| inventory["etcd"]["sha256"] = json!({Mirror::ARCH: sum}))
    };
    world.edit(|inventory| inventory["etcd"]["source"] = json!("vendor"));

    pin(&json!("ab".repeat(32)));
    download("vendor").exits(2).says("but the pin says");
    assert_eq!(std::fs::read_dir(world.path("vendor"))?.count(), 0);

    let flags = format!("-f nowhere.yaml --version {} vendor --format json", release.version);
    let gathered = download(&flags).exits(0).json()["releases"][0].take();
    pin(&gathered["sha256"]);
    std::fs::write(world.path("vendor").join(gathered["file"].as_str().unwrap()), "cut short")?;
    download("vendor").exits(0).says("downloaded");
    Run::of(Command::new("sha256sum").args(["-c", "SHA256SUMS"]).current_dir(world.path("vendor")))
        .exits(0);

    let requests = mirror.requests();
    download("vendor").exits(0).says("already there");
    std::fs::remove_dir_all(world.lab.home().join(".cache"))?;
    Run::of(world.command("apply").env("ETCDCTL_PROVISION_MIRROR", &mirror.url)).exits(0);
    assert_eq!(mirror.requests(), requests);

    let etcdctl = release.dir.join("etcdctl");
    let script = format!(r#"eval "$("$0" export env)" && '{}' put a b"#, etcdctl.display());
    shell(&world, &script).exits(0).says("OK");
    Ok(())
}
