//! etcd's users and roles.

use crate::support::*;

#[test]
fn a_declared_user_writes_under_its_prefix_and_nowhere_else() -> Result<()> {
    let world = World::new(2, 1)?;
    world.write("secrets/root", "root-swordfish\n");
    world.write("secrets/app", "first-swordfish\n");
    let auth = json!({
        "root_password": {"file": "secrets/root"},
        "roles": {"app": [{"prefix": "/app/", "access": "readwrite"}, {"key": "/shared", "access": "read"}]},
        "users": {"app": {"roles": ["app"], "password": {"file": "secrets/app"}}},
    });
    world.edit(|inventory| inventory["auth"] = auth);
    world.apply("").says("keys under /app/").never_says("swordfish");
    world.run("certs issue app").exits(0);
    world.run("certs issue anonymous --empty-cn").exits(0);
    let client = |pair: &str, arguments: &str| {
        world.bare_etcdctl(&format!("--cacert=pki/lab/ca.pem --cert=pki/lab/{pair}.pem --key=pki/lab/{pair}-key.pem {arguments}"))
    };
    for (pair, login) in [("app", ""), ("anonymous", "--user=app:first-swordfish")] {
        client(pair, &format!("{login} put /app/key value")).exits(0);
        client(pair, &format!("{login} put /other value")).exits(1).says("permission denied");
    }
    for login in ["--user app:first-swordfish", "--user=app --password=first-swordfish"] {
        assert_eq!(world.run(&format!("etcdctl -- {login} get /app/key")).exits(0).stderr, "");
        world.run(&format!("etcdctl -- {login} put /other v")).exits(1).says("permission denied");
    }
    client("anonymous", "get /app/key").exits(1);
    client("anonymous", "--user=root:root-swordfish user add stranger:secret").exits(0);
    let as_server = "etcdctl --cacert=$c/current/ca.pem --cert=$c/tls/server.pem --key=$c/tls/server-key.pem --endpoints=https://127.0.0.1:2379";
    let refused = world
        .host(0)
        .try_sh(&format!("c=/etc/etcdctl-provision/etcd; {as_server} get /app/key"))?;
    assert!(String::from_utf8(refused.stderr)?.contains("permission denied"));

    world.write("secrets/app", "second-swordfish\n");
    world.edit(|inventory| drop(inventory["auth"]["roles"]["app"].as_array_mut().unwrap().pop()));
    world.run("apply").exits(4).says("change the password of app").says("take the key /shared");
    world.set_members(0..2);
    world.apply("--yes");
    world.assert_healthy();
    client("anonymous", "--user=app:second-swordfish get /app/key").exits(0);
    client("anonymous", "--user=app:first-swordfish get /app/key").says("authentication failed");
    client("app", "get /shared").exits(1);

    std::fs::remove_dir_all(world.path("secrets"))?;
    world
        .run("plan --check")
        .exits(0)
        .says("the password of app is unchecked, as the file ")
        .says("secrets/app cannot be read");
    world.untouched_by(|| {
        world
            .run("restart etcd1 --allow downtime")
            .exits(4)
            .says("(app, root, stranger)")
            .says("Patroni before")
    });
    for command in
        ["status", "backup", "defrag --allow downtime", "restart etcd1 --allow downtime,cutoff"]
    {
        world.run(command).exits(0);
    }

    let ca_key = std::fs::read_to_string(world.path("pki/lab/ca-key.pem"))?;
    let search = format!("grep -rlF -e swordfish -e '{}'", ca_key.lines().nth(1).unwrap());
    let on_host = world.host(0).try_sh(&format!(
        "{search} /etc /run/log /var/log /root /home /tmp /proc/[0-9]*/cmdline | grep -v ^/proc/"
    ))?;
    assert_eq!(String::from_utf8(on_host.stdout)?, "");
    Run::of(world.lab.command("sh").args(["-c", &format!("{search} ~/.local")])).exits(1);

    world.edit(|inventory| inventory["auth"] = json!({}));
    world.apply("--yes");
    assert_eq!(world.etcdctl("user list").exits(0).stdout, "root\nstranger\n");
    world.edit(|inventory| drop(inventory.as_object_mut().unwrap().remove("auth")));
    world
        .run("apply")
        .exits(4)
        .says("ANYBODY WITH A CERTIFICATE BECOMES ROOT")
        .never_says("CUT OFF");
    world.apply("--yes");
    client("anonymous", "get /app/key").exits(0);
    Ok(())
}
