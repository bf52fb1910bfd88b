//! The etcd that kubeadm has set up and the kubelet runs, under API servers that are written to.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::*;
use crate::adopt::{
    FAILS, STALLS, bring_the_ca, identity, import, kill_when_stalled, look_without_owning, tells,
};

const MANIFESTS: &str = "/etc/kubernetes/manifests";

/// Through the API server on one host.
pub fn kubectl(world: &World, host: usize, arguments: &str) -> Run {
    let arguments = format!("--kubeconfig=admin{host}.conf --request-timeout=30s {arguments}");
    Run::of(&mut program(world, "kubernetes/bin/kubectl", &arguments))
}

fn await_api_server(world: &World, host: usize) -> Result<()> {
    await_output("the API server is ready", "ok", || kubectl(world, host, "get --raw /readyz"))
}

pub fn control_plane(hosts: usize, members: usize, release: &Release) -> Result<World> {
    let world = World::foreign_among(hosts, Layout::Kubeadm, members, release)?;
    for index in 0..members {
        let login = world.host(index).read("/etc/kubernetes/super-admin.conf")?;
        world.write(&format!("admin{index}.conf"), &String::from_utf8(login)?);
        await_api_server(&world, index)?;
    }
    world.host(0).sh("kubeadm init phase upload-config kubeadm --config /root/kubeadm.yaml")?;
    Ok(world)
}

/// Creates objects through each API server while `work` runs. Every request has to succeed, unless
/// it was with a member at the moment of its removal, which etcd answers with an error.
fn while_written_to(world: &World, round: &str, work: impl FnOnce() -> Run) -> Run {
    let done = &AtomicBool::new(false);
    let (run, answers) = std::thread::scope(|scope| {
        let clients = [0, 1, 2].map(|host| {
            scope.spawn(move || {
                let turns = (0..).take_while(|_| !done.load(SeqCst));
                let create = |turn| format!("create configmap {round}-{host}-{turn}");
                turns.map(|turn| kubectl(world, host, &create(turn))).collect::<Vec<_>>()
            })
        });
        let run = work();
        done.store(true, SeqCst);
        (run, clients.map(|client| client.join().unwrap()))
    });
    let (cut_short, answers): (Vec<_>, Vec<_>) =
        answers.into_iter().flatten().partition(|answer| answer.stderr.contains("stopped"));
    let written = answers.len();
    answers.into_iter().for_each(|answer| drop(answer.exits(0)));
    let stored =
        world.etcdctl(&format!("get --prefix --keys-only /registry/configmaps/default/{round}-"));
    assert!(written > 3);
    assert!(cut_short.len() <= 9 && (cut_short.is_empty() || round == "moving"));
    let stored = stored.exits(0).stdout.split_whitespace().count();
    assert!((written..=written + cut_short.len()).contains(&stored));
    run
}

/// Makes the edit that `run` has printed first, on one host after the other.
pub fn edit_api_servers(world: &World, run: &Run) -> Result<()> {
    let mut words = run.stdout.split_whitespace().chain(run.stderr.split_whitespace());
    let flag = words.find(|word| word.starts_with("--etcd-servers=")).unwrap();
    for index in 0..3 {
        // sed would put its temporary file where the kubelet reads it.
        world.host(index).sh(&format!(
            "sed 's|--etcd-servers=.*|{flag}|' {MANIFESTS}/kube-apiserver.yaml >/root/edited
             cat /root/edited >{MANIFESTS}/kube-apiserver.yaml"
        ))?;
        wait_until("the kubelet has started it anew", 2 * DEADLINE, || {
            let running = world.host(index).sh("pgrep -ax kube-apiserver || true")?;
            Ok(running.contains(&format!("{flag} ")).then_some(()))
        })?;
        await_api_server(world, index)?;
    }
    Ok(())
}

/// Puts the block that `doctor` prints in the place of the key `etcd`.
pub fn edit_kubeadm_config(world: &World) -> Result<()> {
    let findings = world.run("doctor --format json").json()["findings"].clone();
    let mut fixes = findings.as_array().unwrap().iter().filter_map(|found| found["fix"].as_str());
    let block = fixes.find_map(|fix| fix.split_once("ClusterConfiguration:\n")).unwrap().1;
    let mut map = kubectl(world, 0, "-n kube-system get configmap kubeadm-config -o json").json();
    let mut config: Value =
        serde_saphyr::from_str(map["data"]["ClusterConfiguration"].as_str().unwrap())?;
    config["etcd"] = serde_saphyr::from_str::<Value>(block)?["etcd"].take();
    map["data"]["ClusterConfiguration"] = json!(config.to_string());
    world.write("map.json", &map.to_string());
    kubectl(world, 0, "replace -f map.json").exits(0);
    world.host(0).write("/root/edited.yaml", config.to_string())?;
    world.host(0).sh("head -n 5 /root/kubeadm.yaml | cat - /root/edited.yaml >/root/both.yaml
                      kubeadm config validate --config /root/both.yaml")?;
    Ok(())
}

#[test]
#[ignore = "needs `cargo xtask consumers`"]
fn kubeadms_etcd_is_adopted_survives_its_reset_and_moves_out() -> Result<()> {
    let release = Release::v3_5()?;
    let world = control_plane(6, 3, &release)?;
    tells(
        &import(&world, &release),
        &["/etc/kubernetes/pki/etcd/ca.key", "`kubeadm reset` empties"],
    );
    look_without_owning(&world);
    bring_the_ca(&world)?;
    let (good, before) = (world.inventory(), identity(&world));
    world.edit(|inventory| inventory["etcd"]["data_dir"] = json!("/var/lib/etcd"));
    tells(&world.run("apply --adopt").exits(4), &["`kubeadm reset` empties /var/lib/etcd"]);
    world.edit(|inventory| *inventory = good);

    let others = || {
        let script = "find /etc/kubernetes -type f ! -name 'etcd.yaml*' -exec sha256sum {} +";
        Vec::from_iter((0..3).map(|index| world.host(index).sh(script).unwrap()))
    };
    let untouched = others();
    let adopted = while_written_to(&world, "adopting", || world.run("apply --adopt")).exits(0);
    tells(
        &adopted,
        &["edit configmap kubeadm-config", "renews /etc/kubernetes/pki/apiserver-etcd"],
    );
    assert_eq!((identity(&world), others()), (before, untouched));
    for index in 0..3 {
        assert_eq!(
            world.host(index).sh(&format!("ls {MANIFESTS} /var/lib/etcd | xargs"))?,
            format!("{MANIFESTS}: kube-apiserver.yaml /var/lib/etcd:\n")
        );
    }
    world.run("plan --check").exits(0);
    tells(&world.run("doctor").exits(0), &["knows 1 of the 3 members", "still says that kubeadm"]);
    world.set_members([0, 1, 3]);
    tells(&world.run("apply --allow delete").exits(4), &["cutoff", "the API server on cp3"]);
    world.set_members(0..3);

    edit_api_servers(&world, &adopted)?;
    edit_kubeadm_config(&world)?;
    world.run("doctor").exits(0).never_says("kubernetes-config").never_says("/etc/kubernetes/pki");

    world.host(2).sh("touch /var/lib/etcd/bait; kubeadm reset phase remove-etcd-member")?;
    assert!(!world.host(2).exists("/var/lib/etcd/bait")?);
    world.run("restart cp3").exits(0);
    world.run("status --thorough").exits(0);

    world.set_members(3..6);
    edit_api_servers(&world, &world.run("plan").exits(0))?;
    let apply = "apply --allow delete,cutoff";
    while_written_to(&world, "moving", || world.run(apply))
        .exits(0)
        .never_says("no member that stays");
    tells(&world.run("doctor").exits(0), &["kubeadm-config does not name every member"]);
    kubectl(&world, 2, "get configmap adopting-0-0").exits(0);
    Ok(())
}

#[test]
#[ignore = "needs `cargo xtask consumers`"]
fn a_member_that_fails_under_our_unit_goes_back_to_the_kubelet() -> Result<()> {
    let release = Release::v3_5()?;
    let world = control_plane(1, 1, &release)?;
    let (host, adopt) = (world.host(0), "apply --adopt --allow downtime");
    kubectl(&world, 0, "create configmap kept").exits(0);
    import(&world, &release);
    let good = world.inventory();
    let is_back = || {
        await_api_server(&world, 0)?;
        kubectl(&world, 0, "get configmap kept").exits(0);
        assert_eq!(host.sh("ls /var/lib/etcd/member; ls /var/lib/etcd-data")?, "snap\nwal\n");
        host.sh(&format!("test -f {MANIFESTS}/etcd.yaml && pgrep -u root -x etcd")).map(drop)
    };
    world.write("fail.yaml", FAILS);
    world.edit(|inventory| inventory["playbooks"] = json!(["fail.yaml"]));
    tells(&world.run(adopt).exits(1), &["back in its old container"]);
    is_back()?;

    // The run dies with the pod gone and the data copied, and the next has no process to look at.
    world.write("stall.yaml", STALLS);
    world.edit(|inventory| inventory["playbooks"] = json!(["stall.yaml", "fail.yaml"]));
    kill_when_stalled(&world, adopt)?;
    host.sh(&format!("test ! -e {MANIFESTS}/etcd.yaml && ! pgrep -x etcd"))?;
    tells(&world.run(adopt).exits(1), &["back in its old container"]);
    await_api_server(&world, 0)?;

    world.edit(|inventory| *inventory = good);
    world.run(adopt).exits(0);
    world.run("plan --check").exits(0);
    // Its certificates are copies, so it starts without the folder that a reset of the node empties.
    host.sh("mv /etc/kubernetes/pki/etcd /root; systemctl restart etcd; mv /root/etcd /etc/kubernetes/pki")?;
    await_api_server(&world, 0)?;
    kubectl(&world, 0, "get configmap kept").exits(0);
    Ok(())
}
