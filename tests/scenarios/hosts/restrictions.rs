//! Folders that take no programs, and programs that only root may run.

use super::*;

#[test]
fn binaries_go_where_they_can_run_and_links_where_they_can_be_written() -> Result<()> {
    let world = World::new(1, 1)?;
    let host = world.host(0);
    let fresh = world.files();
    host.sh("mount --bind -o ro /usr/local /usr/local; mount --bind -o noexec /opt /opt")?;
    let refused = |why| {
        world.untouched_by(|| tells(&world.run("apply").exits(4), &[why, "etcd.install_dir"]))
    };
    refused("noexec");
    host.sh("mount -o remount,bind,ro,exec /opt")?;
    refused("read-only");

    let install_in =
        |dir: &str| world.edit(|inventory| inventory["etcd"]["install_dir"] = json!(dir));
    install_in("/var/lib/etcd/bin");
    world.run("validate").exits(2).says("overlaps with /var/lib/etcd");
    install_in("/srv");
    host.write("/srv/etcdctl-provision/etcd/notes", "theirs")?;
    tells(&world.run("apply").exits(4), &["is to be ours alone, and holds notes"]);
    host.remove("/srv/etcdctl-provision")?;
    host.write("/srv/theirs", "stays")?;
    tells(&world.apply(""), &["/usr/local/bin on etcd1 is read-only"]);
    world.run("apply").exits(0).never_says("read-only");
    world.run("etcdctl -- put kept yes").exits(0);

    host.sh("ln -s /srv /alias")?;
    install_in("/alias");
    world.apply("--allow downtime");
    world.run("restart --allow downtime").exits(0);

    install_in("/var/lib/programs");
    world.apply("--allow downtime");
    let program = host.sh(&format!("readlink /proc/{}/exe", world.pids([0])[0]))?;
    assert!(program.starts_with("/var/lib/programs/etcdctl-provision/etcd/"), "{program}");
    assert_eq!(host.sh("ls /srv")?, "theirs\n");
    assert!(findings(&world, "leftover").is_empty());
    world.run("reset --yes --no-backup").exits(0);
    host.sh("rm /srv/theirs /alias")?;
    assert_eq!(world.files(), fresh);
    Ok(())
}

#[test]
fn nothing_stops_for_a_binary_that_the_member_could_not_run() -> Result<()> {
    let (world, new) = (World::new(3, 3)?, Release::v3_5()?);
    world.set_release(&Release::v3_5_old()?);
    world.apply("");
    let (host, pids) = (world.host(2), world.pids(0..3));
    let refused = |command: &str| {
        tells(
            &world.run(command).exits(1),
            &["on etcd3", "the user etcd cannot run", "Permission denied"],
        );
        assert_eq!(world.pids(0..3), pids);
    };
    let folder = format!("/opt/etcdctl-provision/etcd/{}", new.version);
    let forbid = |path: &str| {
        host.write(
            "/etc/systemd/system/etcd.service.d/policy.conf",
            format!("[Service]\nNoExecPaths=\\\n  -{path}\n"),
        )?;
        host.sh("systemctl daemon-reload")
    };
    forbid("/opt")?;
    refused("restart etcd3");

    world.set_release(&new);
    forbid(&folder)?;
    refused("apply --yes");
    forbid("/srv")?;
    host.sh(&format!("chmod 700 {folder}"))?;
    refused("apply --yes");
    host.sh(&format!("chmod 755 {folder}"))?;
    world.apply("--yes");
    assert_eq!(
        host.sh("ls /run/systemd/system; systemctl list-units --all --no-legend '*trial*'")?,
        ""
    );
    Ok(())
}
