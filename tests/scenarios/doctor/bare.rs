//! Before etcd is installed.

use super::*;

#[test]
fn broken_paths_are_told_apart_and_refuse_an_apply() -> Result<()> {
    let world = World::new(3, 3)?;
    let first = world.host(0).address();
    let refused = || {
        let error = world.run("apply --format json").exits(4).json()["error"].clone();
        assert_eq!(
            (&error["code"], &error["changed"]),
            (&json!("peer-unreachable"), &json!(false))
        );
    };
    world.host(1).write("/etc/ufw/ufw.conf", "ENABLED=yes\n")?;
    world.untouched_by(|| -> Result<()> {
        world.run("doctor").exits(0).says("`apply` builds lab there");

        world.host(1).drop_inbound(2380, Some(first))?;
        let finding = cause(&world, "peer-unreachable", "etcd2");
        let matrix = [
            r"from \ to  etcd1  etcd2    etcd3",
            "etcd1      -      dropped  ok",
            "etcd2      ok     -        ok",
            "etcd3      ok     ok       -",
        ];
        assert_eq!(finding["evidence"], json!(matrix));
        mentions(&finding, &format!("ufw prepend allow proto tcp from {first} to any port 2380"));
        refused();

        for (rule, cell, cheap) in [
            ("reject", "refused", true),
            ("reject with tcp reset", "refused", false),
            ("reject with icmpx admin-prohibited", "no route", true),
            ("meta length > 1200 drop", "small only", false),
        ] {
            filter(&world, 1, "input", &format!("tcp dport 2380 {rule}"))?;
            mentions(&cause(&world, "peer-unreachable", "etcd2")["evidence"], cell);
            if cheap {
                refused();
            }
        }
        filter(&world, 1, "output", "tcp dport 2380 drop")?;
        mentions(&cause(&world, "peer-unreachable", "etcd2"), "etcd2 cannot reach etcd1 and etcd3");
        Ok(())
    })?;
    assert_eq!(world.host(0).sh("ss -Hltn 'sport = 2380'")?, "", "a listener was left behind");

    // Without bash, sshd makes the calls.
    world.host(1).sh("usermod -s /bin/sh ops && mv /usr/bin/bash /usr/bin/bash.away")?;
    mentions(&cause(&world, "peer-unreachable", "etcd2")["evidence"], "dropped");
    world.host(1).sh("mv /usr/bin/bash.away /usr/bin/bash")?;

    // Waived, the fault fails the health gate, which names it.
    world.host(1).drop_inbound(2380, None)?;
    let failed = world.run("apply --waive peer-unreachable --health-timeout 2s --format json");
    let error = failed.exits(1).json()["error"].clone();
    assert_eq!(error["code"], "peer-unreachable");
    mentions(&error, "etcd2 is cut off from etcd1 and etcd3 on port 2380");
    world.host(1).clear_rules()?;
    world.apply("");
    assert_eq!(warnings(&world), json!([]));
    Ok(())
}

#[test]
fn faults_of_hosts_and_addresses() -> Result<()> {
    let world = World::new(3, 3)?;
    let (host, address) = (world.host(1), world.host(1).address());
    let with = |second: Value| {
        world.set_members(0..3);
        let changes = second.as_object().unwrap();
        world.edit(|inventory| {
            inventory["members"][1].as_object_mut().unwrap().extend(changes.clone())
        });
    };
    let refused = |code: &str| {
        assert_eq!(world.run("plan --format json").exits(4).json()["error"]["code"], code);
    };

    host.sh("useradd -m plain && cp -r ~ops/.ssh ~plain && chown -R plain ~plain/.ssh")?;
    for (ssh, stage) in [
        (json!({"host": "nowhere.invalid"}), "name"),
        (json!({"port": 23}), "route"),
        (json!({"host_key": world.host(0).host_key()?}), "host key"),
        (json!({"user": "stranger"}), "login"),
        (json!({"user": "plain"}), "sudo"),
    ] {
        with(json!({"ssh": ssh}));
        mentions(&cause(&world, "ssh-unreachable", "etcd2"), &format!("at the {stage} stage"));
    }

    with(json!({"address": "198.18.0.99", "ssh": {"host": address}}));
    cause(&world, "address-missing", "etcd2");
    refused("address-missing");

    with(json!({"address": "two.lab", "ssh": {"host": address}}));
    for (index, meant) in [world.host(2).address(), address, address].iter().enumerate() {
        world.host(index).write("/etc/hosts", format!("{meant} two.lab\n"))?;
    }
    mentions(&cause(&world, "address-missing", "etcd2"), "on etcd1, two.lab does not resolve to");
    world.host(0).write("/etc/hosts", "")?;
    mentions(&cause(&world, "address-missing", "etcd2"), "two.lab does not resolve on etcd1");

    world.host(0).add_address("198.18.0.98".parse()?)?;
    with(json!({"address": "198.18.0.98"}));
    cause(&world, "duplicate-host", "etcd2");

    with(json!({}));
    host.sh("systemd-run --unit=squatter --socket-property=ListenStream=2379 sleep 600")?;
    cause(&world, "port-in-use", "etcd2");
    refused("port-in-use");
    // The other hosts' calls to that port have started the service.
    host.sh("systemctl stop squatter.socket squatter.service")?;

    host.mount_tmpfs("/var/lib/etcd", 20 << 20)?;
    cause(&world, "disk-full", "etcd2");
    refused("disk-full");

    // The hosts share a kernel's clock and have no disks, so their programs are made to lie.
    host.sh("mount -o remount,size=400m /var/lib/etcd")?;
    let slow = "echo '9+0 records out'; echo '20700 bytes copied, 0.9 s, 23 kB/s'";
    wrap(
        &world,
        1,
        "dd",
        &format!(r#"case $* in *dsync*) {slow} ;; *) exec /bin/dd "$@" ;; esac"#),
    )?;
    wrap(&world, 2, "date", r#"exec /bin/date -d '+30 seconds' "$@""#)?;
    assert_eq!(
        warnings(&world),
        json!([["clock-skew", "etcd3"], ["disk-slow", "etcd2"], ["disk-network", "etcd2"]])
    );
    assert_eq!(host.sh("ls -A /var/lib/etcd")?, "");
    let plan = || world.run("plan --format json").exits(0).says("(clock-skew)").stdout;
    assert_eq!(plan(), plan());
    Ok(())
}
