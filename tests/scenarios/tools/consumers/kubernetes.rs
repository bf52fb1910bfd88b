//! kubeadm and kube-apiserver.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::*;

const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";

fn kubectl(world: &World, arguments: &str) -> Command {
    let login = "--server=https://127.0.0.1:6443 --certificate-authority=apiserver.crt --token=lab";
    program(world, "kubernetes/bin/kubectl", &format!("{login} {arguments}"))
}

fn start_apiserver(world: &World) -> Result<Server> {
    let external = exported(world, "kubeadm --client apiserver")[0]["etcd"]["external"].take();
    let servers =
        external["endpoints"].as_array().unwrap().iter().map(|endpoint| endpoint.as_str().unwrap());
    let servers = servers.collect::<Vec<_>>().join(",");
    let [ca, cert, key] =
        ["caFile", "certFile", "keyFile"].map(|key| external[key].as_str().unwrap());
    world.write("tokens.csv", "lab,admin,1,system:masters\n");
    shell(world, "openssl genrsa -out accounts.pem 2048").exits(0);
    let flags = format!(
        "--etcd-servers={servers} --etcd-cafile={ca} --etcd-certfile={cert} --etcd-keyfile={key} \
         --cert-dir=. --token-auth-file=tokens.csv --bind-address=127.0.0.1 \
         --advertise-address={} --service-cluster-ip-range=198.19.0.0/24 \
         --service-account-issuer=lab --service-account-key-file=accounts.pem \
         --service-account-signing-key-file=accounts.pem",
        world.lab.hub_address()
    );
    let mut command = program(world, "kubernetes/bin/kube-apiserver", &flags);
    let server = Server::start(&mut command, world.path("apiserver.log"))?;
    await_output("kube-apiserver is ready", "ok", || {
        Run::of(&mut kubectl(world, "get --raw /readyz"))
    })?;
    Ok(server)
}

fn kubeadm_validates(world: &World, api: &str) {
    let kubeadm = |arguments| Run::of(&mut program(world, "kubernetes/bin/kubeadm", arguments));
    let block = world.run(&format!("export kubeadm --client apiserver --api-version {api}"));
    // Without these two kubeadm would look for a default route, and ask the internet for a version.
    let config = format!(
        "{}kubernetesVersion: {}---\napiVersion: kubeadm.k8s.io/{api}\nkind: InitConfiguration\n\
         localAPIEndpoint: {{advertiseAddress: {}}}\n",
        block.exits(0).stdout,
        kubeadm("version -o short").exits(0).stdout,
        world.lab.hub_address()
    );
    world.write("kubeadm.yaml", &config);
    kubeadm("config validate --config kubeadm.yaml").exits(0);
    world.write("kubeadm.yaml", &config.replace("https://", "http://"));
    assert_ne!(kubeadm("config validate --config kubeadm.yaml").code, Some(0));
}

#[test]
#[ignore = "needs `cargo xtask consumers`"]
fn kubernetes_runs_on_the_export_through_an_upgrade_and_a_restore() -> Result<()> {
    let world = World::new(3, 3)?;
    world.set_release(&Release::v3_5_old()?);
    world.apply("");
    world.run("certs issue apiserver").exits(0);
    kubeadm_validates(&world, "v1beta3");
    kubeadm_validates(&world, "v1beta4");

    let _apiserver = start_apiserver(&world)?;
    let run = |arguments: &str| Run::of(&mut kubectl(&world, arguments));
    run("create configmap kept").exits(0);
    world.etcdctl("get /registry/configmaps/default/kept --keys-only").exits(0).says("/kept");
    for export in ["secret --client apiserver", "helm --only secrets --root-password-env USER"] {
        world.write("secret.yaml", &world.run(&format!("export {export}")).exits(0).stdout);
        run("apply -f secret.yaml").exits(0).says("created");
    }

    world.set_release(&Release::v3_5()?);
    let upgraded = AtomicBool::new(false);
    let (upgrade, answers) = std::thread::scope(|scope| {
        let client = scope.spawn(|| {
            let turns = (0..).take_while(|_| !upgraded.load(SeqCst));
            turns.map(|turn| run(&format!("create configmap c{turn}"))).collect::<Vec<_>>()
        });
        let upgrade = world.run("apply");
        upgraded.store(true, SeqCst);
        (upgrade, client.join().unwrap())
    });
    upgrade.exits(0);
    world.assert_healthy();
    assert!(answers.len() > 1);
    answers.into_iter().for_each(|answer| drop(answer.exits(0)));

    run("create namespace shop").exits(0);
    run("create configmap prices -n shop --from-literal=tea=3").exits(0);
    world.run("backup --out shop.db").exits(0);
    run("delete configmap --all -n shop").exits(0);
    world.as_planned("restore shop.db --prefix /registry/configmaps/shop/");
    await_output("the ConfigMap is back", "tea", || run("get configmap -n shop -o yaml"))?;
    run("label configmap prices -n shop restored=yes").exits(0);
    world.run("usage").exits(0).says("/registry/namespaces/");

    world.run("backup --out before.db").exits(0);
    run("delete configmap kept").exits(0);
    run("create configmap later").exits(0);
    // Version 0 is answered from the API server's cache, which only a watch on etcd keeps fresh.
    let watch = format!("get --raw {CONFIG_MAPS}?watch=1&resourceVersion=0");
    let events = world.path("events");
    let mut old_watch = Background(kubectl(&world, &watch).stdout(File::create(&events)?).spawn()?);
    wait_until("the watcher has seen the later object", DEADLINE, || {
        Ok(fs::read_to_string(&events)?.contains(r#""later""#).then_some(()))
    })?;

    world.run("restore before.db --yes").exits(0);
    wait_until("the watcher is told to list again", 2 * DEADLINE, || {
        Ok(old_watch.0.try_wait()?)
    })?;
    let new_watch = || run(&format!("{watch}&timeoutSeconds=1"));
    await_output("watchers see the restored object", r#""kept""#, new_watch)?;
    run("create configmap fresh").exits(0);
    new_watch().says(r#""fresh""#).never_says(r#""later""#);
    Ok(())
}
