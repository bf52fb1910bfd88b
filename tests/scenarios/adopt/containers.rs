//! Members that Docker runs.

use super::*;

#[test]
fn a_wrapper_of_docker_is_looked_at_and_adopted() -> Result<()> {
    let release = Release::v3_5()?;
    let world = World::foreign(Layout::Docker, 3, &release)?;
    import(&world, &release);
    assert_eq!(world.inventory()["etcd"]["settings"]["election-timeout"], 5000);
    look_without_owning(&world);

    bring_the_ca(&world)?;
    let before = identity(&world);
    Writer::during(&world, || {
        assert!(world.kill_after("apply --adopt", |step| step.ends_with("/take-over")).is_some());
        world.await_rest()?;
        world.run("status --wait 60s").says("healthy");
        world.run("doctor").exits(0).says("apply --adopt").never_says("not ours is running");
        world.edit(|inventory| inventory["protect"] = json!(false));
        for reset in ["reset --yes", "reset --data-only --yes"] {
            tells(&world.run(reset).exits(4), &["an adoption was started"]);
        }
        world.apply("--adopt");
        Ok(())
    })?;
    assert_eq!(identity(&world), before);
    for (index, host) in world.lab.hosts().iter().enumerate() {
        assert!(running(&world, index)?.starts_with("etcd /opt/etcdctl-provision/"));
        assert!(host.exists(format!("{KEPT}/usr/local/bin/etcd"))?);
        assert_eq!(host.sh("systemctl restart docker; docker ps --quiet")?, "");
    }
    world.run("doctor").exits(0);
    Ok(())
}

#[test]
fn a_container_with_a_volume_and_a_network_of_its_own_is_put_back_and_then_adopted() -> Result<()> {
    let release = Release::v3_5()?;
    let world = World::on(System::Containers, 1, 1)?;
    let (host, address) = (world.host(0), world.host(0).address());
    world.write_ssh_config("");
    start_docker(host, &release)?;
    let run = |name: &str, options: &str, port: u16| {
        host.sh(&format!(
            "docker run -d --name {name} {options} -p {}:2379 -p {port}:2380 -e ETCD_NAME={name} \
             -e ETCD_ROOT_PASSWORD=hunter2 lab.invalid/etcd etcd --data-dir=/data/etcd \
             --listen-client-urls=http://0.0.0.0:2379 --listen-peer-urls=http://0.0.0.0:2380 \
             --advertise-client-urls=http://{address}:{0} \
             --initial-advertise-peer-urls=http://{address}:{port}",
            port - 1
        ))
    };
    run("kv", "--restart=always -v kv:/data", 2480)?;
    run("scratch", "", 2580)?;
    run("once", "--rm -v /data", 2680)?;
    // It names the container, and does not run it.
    let exporter =
        "[Service]\nExecStart=/bin/sh -c ': docker run --link kv etcd-exporter; sleep infinity'";
    host.write("/etc/systemd/system/exporter.service", exporter)?;
    host.sh("systemctl start exporter")?;
    let from_host = |flags: &str| world.run(&format!("import --host {address} --name lab {flags}"));
    tells(&from_host("").exits(4), &["several etcds", "kv", "--service"]);
    for name in ["scratch", "once", "kv"] {
        wait_until("it can be imported", DEADLINE, || {
            let imported = from_host(&format!("--service {name}")).never_says("hunter2");
            world.write("cluster.yaml", &imported.stdout);
            Ok((imported.code == Some(0)).then_some(()))
        })?;
        world.set_release(&release);
        world.run("status --wait 60s").exits(0);
        if name == "scratch" {
            tells(&world.run("plan --adopt").exits(4), &["keeps its data inside its container"]);
            world.run("backup").exits(0);
        } else if name == "once" {
            tells(&world.run("plan --adopt").exits(4), &["a stop would remove the container"]);
        }
    }
    let (good, volume) = (world.inventory(), "/var/lib/docker/volumes/kv/_data/etcd");
    assert_eq!(
        (&good["etcd"]["data_dir"], &good["etcd"]["client_port"]),
        (&json!("/var/lib/etcd-data"), &json!(2479))
    );
    world.etcdctl("put kept yes").exits(0);
    world.edit(|inventory| inventory["etcd"]["data_dir"] = json!(volume));
    tells(&world.run("plan --adopt").exits(4), &["a prune of unused volumes"]);

    let adopt = "apply --adopt --allow downtime,cutoff";
    let state =
        || host.sh("docker inspect -f '{{.State.Status}} {{.HostConfig.RestartPolicy.Name}}' kv");
    world.edit(|inventory| *inventory = good.clone());
    world.write("fail.yaml", FAILS);
    world.edit(|inventory| inventory["playbooks"] = json!(["fail.yaml"]));
    tells(&world.run(adopt).exits(1), &["back in its old container"]);
    assert_eq!(state()?, "running always\n");
    assert_eq!(world.get("kept"), "yes");
    assert_eq!(host.sh("ls -A /var/lib/etcd-data")?, "");

    // A run dies with the member stopped, and the next must not take another container for it.
    host.sh("docker rm --force once")?;
    world.write("stall.yaml", STALLS);
    world.edit(|inventory| inventory["playbooks"] = json!(["stall.yaml", "fail.yaml"]));
    kill_when_stalled(&world, adopt)?;
    assert_eq!(state()?, "exited no\n");
    tells(&world.run("reset").exits(4), &["an adoption was started"]);
    tells(&world.run(adopt).exits(1), &["back in its old container"]);
    assert_eq!((state()?.as_str(), world.get("kept").as_str()), ("running always\n", "yes"));

    world.edit(|inventory| *inventory = good);
    tells(&world.run(adopt).exits(0), &[&format!("move the data from {volume}"), "Compose"]);
    world.run("plan --check").exits(0);
    assert_eq!(state()?, "exited no\n");
    host.sh("docker rm kv; docker volume prune --force; systemctl restart kv")?;
    world.await_healthy()?;
    assert_eq!(world.get("kept"), "yes");
    Ok(())
}
