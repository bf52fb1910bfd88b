//! The offline plan is the online plan. Each kind of change that the product learns belongs here.

use super::{fake_sysctls, set_playbook, with_edit};
use crate::support::*;

/// Keeps the inventory and its playbook as `base/`.
fn keep_as_base(world: &World) {
    for name in ["cluster.yaml", "site.yaml"] {
        if let Ok(text) = std::fs::read_to_string(world.path(name)) {
            world.write(&format!("base/{name}"), &text);
        }
    }
}

/// Checks that both plans have steps, and are equal but for the note that one is an assumption.
#[track_caller]
fn assert_agreement(world: &World, flags: &str) {
    let online = world.run("plan --check --format json").exits(3).json();
    let mut offline =
        world.run(&format!("plan --offline {flags} --check --format json")).exits(3).json();
    assert!(offline["assumed"].take().is_string());
    let (online, offline) = (format!("{online:#}"), format!("{offline:#}"));
    let differing = online.lines().zip(offline.lines()).find(|(one, other)| one != other);
    assert!(online == offline, "{differing:?}\nonline: {online}\noffline: {offline}");
}

#[track_caller]
fn agrees_on(world: &World, edit: impl FnOnce(&mut Value)) {
    with_edit(world, edit, || assert_agreement(world, "--base base/cluster.yaml"));
}

const PLAYBOOK: &str = r#"
tasks:
  - {id: motd, file: {path: /etc/site/motd, content: "one\n{{ member.name }}\n"}}
  - {id: short, link: {path: /etc/site/short, target: motd}}
  - {id: backlog, sysctl: {key: net.core.somaxconn, value: 1000}}
  - {id: note, members: [etcd1], command: {run: "true first", undo: "true undone"}}
  - id: weight
    restarts: true
    file: {path: /etc/systemd/system/etcd.service.d/io.conf, content: "[Service]\nIOWeight=900\n"}
"#;

#[test]
fn offline_equals_online_for_each_kind_of_change() -> Result<()> {
    let world = World::new(4, 3)?;
    world.set_release(&Release::v3_5_old()?);
    fake_sysctls(&world)?;
    set_playbook(&world, PLAYBOOK);
    assert_agreement(&world, "");
    world.run("apply").exits(0);
    keep_as_base(&world);

    let reordered = |inventory: &mut Value| inventory["members"].as_array_mut().unwrap().reverse();
    with_edit(&world, reordered, || {
        world.write("site.yaml", &format!("# A comment.\n{PLAYBOOK}"));
        world.run("plan --check").exits(0);
        world.run("plan --check --offline --base base/cluster.yaml").exits(0);
    });

    let (patch, spare) = (Release::v3_5()?, world.host(3).address());
    agrees_on(&world, |inventory| inventory["etcd"]["settings"]["snapshot-count"] = json!(5000));
    agrees_on(&world, |inventory| inventory["members"][1]["settings"]["log-level"] = json!("warn"));
    agrees_on(&world, |inventory| inventory["etcd"]["client_port"] = json!(12379));
    agrees_on(&world, |inventory| inventory["etcd"]["peer_port"] = json!(12380));
    agrees_on(&world, |inventory| inventory["etcd"]["metrics_port"] = json!(2381));
    agrees_on(&world, |inventory| {
        inventory["etcd"] = json!({"version": patch.version, "source": patch.dir})
    });
    agrees_on(&world, |inventory| inventory["etcd"]["data_dir"] = json!("/srv/etcd"));
    agrees_on(&world, |inventory| inventory["etcd"]["wal_dir"] = json!("/srv/wal"));
    agrees_on(&world, |inventory| inventory["tls"]["sans"] = json!(["etcd.example.com"]));
    agrees_on(&world, |inventory| inventory["tls"]["allow_plain_clients"] = json!(true));
    agrees_on(&world, |inventory| {
        inventory["backup"] = json!({"schedule": "daily", "after": "true"})
    });
    agrees_on(&world, |inventory| {
        let roles = json!({"app": [{"prefix": "/app/", "access": "read"}]});
        inventory["auth"] = json!({"roles": roles, "users": {"app": {"roles": ["app"]}}});
    });
    agrees_on(&world, |inventory| inventory["members"][2]["name"] = json!("renamed"));
    agrees_on(&world, |inventory| drop(inventory["members"].as_array_mut().unwrap().pop()));
    agrees_on(&world, |inventory| {
        inventory["members"][2] = json!({"name": "etcd4", "address": spare})
    });
    agrees_on(&world, |inventory| inventory["members"][2]["address"] = json!(spare));
    agrees_on(&world, |inventory| {
        inventory["members"]
            .as_array_mut()
            .unwrap()
            .push(json!({"name": "etcd4", "address": spare}));
    });
    let [a, b, c, _] = spare.octets();
    let second = format!("{a}.{b}.{c}.200");
    world.host(2).sh(&format!("ip address add {second}/32 dev eth0"))?;
    // Offline, only the SSH destination says that the machine stays.
    let pinned = |inventory: &mut Value| {
        inventory["members"][2]["ssh"]["host"] = json!(world.host(2).address())
    };
    agrees_on(&world, |inventory| {
        pinned(inventory);
        inventory["members"][2]["address"] = json!(second);
    });

    world.write("other.yaml", &world.inventory().to_string().replace("\"lab\"", "\"other\""));
    world.run("-f other.yaml certs init").exits(0);
    agrees_on(&world, |inventory| inventory["tls"]["trust"] = json!(["pki/other/ca.pem"]));
    agrees_on(&world, |inventory| {
        inventory["tls"]["ca"] = json!({"cert": "pki/other/ca.pem", "key": "pki/other/ca-key.pem"});
    });

    agrees_on(&world, |inventory| inventory["playbooks"] = json!([]));
    for (old, new) in [
        ("one", "two"),
        ("target: motd", "target: elsewhere"),
        ("1000", "2000"),
        ("first", "second"),
        ("900", "800"),
        ("members: [etcd1]", "members: [etcd2]"),
        ("tasks:", "tasks:\n  - {id: account, user: {name: site}}"),
    ] {
        world.write("site.yaml", &PLAYBOOK.replace(old, new));
        agrees_on(&world, |_| ());
    }
    Ok(())
}

#[test]
fn offline_equals_online_for_tls_and_a_minor_upgrade() -> Result<()> {
    let world = World::new(2, 2)?;
    world.set_release(&Release::v3_4()?);
    world.edit(|inventory| inventory["tls"]["enabled"] = json!(false));
    world.run("apply").exits(0);
    keep_as_base(&world);

    let next = Release::v3_5()?;
    agrees_on(&world, |inventory| inventory["tls"]["enabled"] = json!(true));
    agrees_on(&world, |inventory| {
        inventory["etcd"] = json!({"version": next.version, "source": next.dir})
    });
    Ok(())
}
