//! What we made goes, and nothing else.

use std::collections::BTreeMap;
use std::path::PathBuf;

use provision_lab::FileState;

use super::{findings, holds, saved};
use crate::support::*;

/// Each host's files, among which are its accounts, and the units that systemd knows or runs.
fn state(world: &World) -> Vec<(BTreeMap<PathBuf, FileState>, String)> {
    let units = "systemctl list-units --all --plain --no-legend -t service,timer '*etcd*'; pgrep -x etcd || true";
    let units = world.lab.hosts().iter().map(|host| host.sh(units).unwrap());
    world.files().into_iter().zip(units).collect()
}

#[test]
fn hosts_end_as_they_began() -> Result<()> {
    let world = World::new(3, 3)?;
    world.host(0).mount_tmpfs("/var/lib/etcd", 400 << 20)?;
    world.host(0).sh("mkdir /var/lib/etcd/lost+found && echo kept >/var/lib/etcd/lost+found/1")?;
    world.host(1).sh("useradd --system etcd && install -d -o ops -m 751 /var/lib/etcd")?;
    world.host(1).write("/srv/outside/file", "kept")?;
    let before = state(&world);

    world.apply("");
    world.etcdctl("put greeting first-life").exits(0);
    world.edit(|inventory| inventory["protect"] = json!(true));
    world.untouched_by(|| {
        world.run("reset --yes").exits(4).says("protect");
        world.run("reset --purge --yes").exits(4).says("protect");
        world.edit(|inventory| inventory["protect"] = json!(false));
        world.run("reset").exits(4).says("consent");
        assert_eq!(findings(&world.run("reset --dry-run --format json").exits(0)), "");
    });

    world.as_planned("reset --data-only --yes");
    assert!(holds(&saved(&world, "before-reset")[0], "first-life"));
    assert!(world.host(2).exists("/etc/systemd/system/etcd.service")?);
    world.apply("");
    assert_eq!(world.get("greeting"), "");

    // The inventory forgets a member and a path; the record does not.
    world.host(1).sh("ln -s /srv/outside /var/lib/etcd/member/link")?;
    world.set_members(0..2);
    world.edit(|inventory| inventory["etcd"]["data_dir"] = json!("/srv/elsewhere"));
    assert_eq!(findings(&world.as_planned("reset --yes --no-backup")), "");
    assert_eq!(saved(&world, "").len(), 1);
    assert_eq!(state(&world), before);
    assert_eq!(
        world.host(0).sh("cd /var/lib/etcd && mountpoint -q . && find . -mindepth 1")?,
        "./lost+found\n./lost+found/1\n"
    );
    assert!(world.path("pki/lab/ca-key.pem").exists());
    world.untouched_by(|| assert_eq!(world.run("reset --format json").exits(0).steps(), [""; 0]));
    Ok(())
}

#[test]
fn a_killed_reset_finishes_and_a_killed_apply_is_undone() -> Result<()> {
    let world = World::new(2, 2)?;
    let before = state(&world);
    world.apply("");
    world.etcdctl("put greeting first-life").exits(0);
    let killed = world.kill_after_each_step("reset --yes", || {});
    assert!(killed.iter().any(|step| step.ends_with("halt")), "{killed:?}");
    assert!(holds(&saved(&world, "before-reset")[0], "first-life"));
    assert_eq!(state(&world), before);

    world.set_members(0..1);
    let killed = world.kill_after_each_step("apply", || {
        world.run("reset --yes --no-backup").exits(0);
        assert_eq!(state(&world), before);
    });
    assert!(killed.iter().any(|step| step.ends_with("start")), "{killed:?}");
    assert_eq!(world.get("greeting"), "");
    Ok(())
}

#[test]
fn a_host_that_is_out_of_reach_has_to_be_given_up() -> Result<()> {
    let world = World::new(2, 2)?;
    let before = state(&world);
    world.apply("");
    world.etcdctl("put greeting first-life").exits(0);
    world.await_healthy()?;
    // With no member running, only the database file is left to save.
    world.host(0).sh("systemctl stop etcd")?;
    world.host(1).sh("systemctl stop ssh")?;

    world.untouched_by(|| world.run("reset --yes").exits(4).says("--give-up etcd2"));
    world.run("reset --yes --give-up etcd2").exits(0).says("Audit of 1 host");
    assert!(holds(&saved(&world, "bare")[0], "first-life"));
    assert_eq!(state(&world)[0], before[0]);

    world.host(1).sh("systemctl start ssh")?;
    world.run("reset --yes --no-backup").exits(0);
    assert_eq!(state(&world), before);
    Ok(())
}

#[test]
fn a_directory_that_holds_something_else_is_refused() -> Result<()> {
    let world = World::new(1, 1)?;
    world.host(0).write("/srv/shared/report.txt", "kept")?;
    world.untouched_by(|| {
        for (dir, code) in [("/", 2), ("/var", 2), ("/home/ops", 2), ("/srv/shared", 4)] {
            world.edit(|inventory| inventory["etcd"]["data_dir"] = json!(dir));
            for command in ["apply --yes", "reset --yes", "reset --purge --yes"] {
                world.run(command).exits(code).says(dir);
            }
        }
    });
    Ok(())
}
