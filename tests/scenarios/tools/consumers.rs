//! The real programs that our exports are for. `cargo xtask consumers` fetches them and runs these.

use std::fs::{self, File};
use std::os::unix::fs::chown;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::{exported, shell};
use crate::support::*;

const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";
const NOBODY: u32 = 65534;

fn fetched(path: &str) -> PathBuf {
    let dir = std::env::var_os("PROVISION_CONSUMERS").expect("run `cargo xtask consumers`");
    PathBuf::from(dir).join(path)
}

fn program(world: &World, path: &str, arguments: &str) -> Command {
    let mut command = world.lab.command(fetched(path));
    command.args(arguments.split_whitespace());
    command
}

/// A server whose log is shown if the test fails.
struct Server {
    _process: Background,
    log: PathBuf,
}

impl Server {
    fn start(command: &mut Command, log: PathBuf) -> Result<Self> {
        let file = File::create(&log)?;
        let child = command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).spawn()?;
        Ok(Self { _process: Background(child), log })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        let last: Vec<_> = log.lines().rev().take(40).collect();
        last.iter().rev().for_each(|line| println!("{line}"));
    }
}

fn await_output(what: &str, wanted: &str, run: impl Fn() -> Run) -> Result<()> {
    wait_until(what, DEADLINE, || Ok(run().stdout.contains(wanted).then_some(())))
}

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

fn start_patroni(world: &World, home: &std::path::Path) -> Result<Server> {
    let dir = home.display();
    for file in ["ca.pem", "patroni.pem", "patroni-key.pem"] {
        fs::copy(world.path("pki/lab").join(file), home.join(file))?;
        chown(home.join(file), Some(NOBODY), None)?;
    }
    chown(home, Some(NOBODY), None)?;
    let block = world.run(&format!("export patroni --client patroni --cert-dir {dir}")).exits(0);
    let postgresql = fs::read_dir(fetched("debian/usr/lib/postgresql"))?.next().unwrap()?.path();
    let address = world.lab.hub_address();
    let config = format!(
        "{}scope: shop\nname: pg1\nbootstrap: {{dcs: {{}}}}\n\
         restapi: {{listen: '{address}:8008', connect_address: '{address}:8008'}}\n\
         postgresql:\n  listen: 127.0.0.1:5432\n  connect_address: {address}:5432\n  \
         data_dir: {dir}/data\n  bin_dir: {}/bin\n  pgpass: {dir}/pgpass\n  \
         parameters: {{unix_socket_directories: {dir}}}\n  \
         authentication: {{superuser: {{username: postgres}}, replication: {{username: copy}}}}\n",
        block.never_says("sesame").stdout,
        postgresql.display(),
    );
    fs::write(home.join("patroni.yaml"), config)?;

    // PostgreSQL refuses to run as root. Ending the PID namespace ends it along with Patroni.
    let mut command = world.lab.command("unshare");
    command.args([
        "--pid",
        "--fork",
        "--kill-child",
        "--mount-proc",
        "sh",
        "-c",
        "\"$@\"; :",
        "sh",
    ]);
    command.arg("setpriv").args([format!("--reuid={NOBODY}"), format!("--regid={NOBODY}")]);
    command.args(["--clear-groups", "/usr/bin/python3"]).arg(fetched("debian/usr/bin/patroni"));
    command.arg("patroni.yaml").current_dir(home).env("HOME", home);
    let libraries = format!("debian/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    command.env("LD_LIBRARY_PATH", fetched(&libraries));
    command.env("PYTHONPATH", fetched("debian/usr/lib/python3/dist-packages"));
    command.envs([("PATRONI_ETCD3_PASSWORD", "sesame"), ("PATRONI_ETCD3_PROTOCOL", "https")]);
    Server::start(&mut command, world.path("patroni.log"))
}

#[test]
#[ignore = "needs `cargo xtask consumers`"]
fn with_auth_on_patroni_leads_and_prometheus_scrapes() -> Result<()> {
    let world = World::new(3, 3)?;
    world.write("password", "sesame");
    world.edit(|inventory| {
        inventory["auth"] = json!({
            "roles": {"patroni": [{"prefix": "/service/", "access": "readwrite"}]},
            "users": {"patroni": {"roles": ["patroni"], "password": {"file": "password"}}},
        });
    });
    world.apply("--yes");
    world.etcdctl("auth status").exits(0).says("Authentication Status: true");
    world.run("certs issue patroni --empty-cn").exits(0);
    world.run("certs issue prometheus").exits(0);

    let home = tempfile::tempdir()?;
    let _patroni = start_patroni(&world, home.path())?;
    await_output("Patroni has taken its leader key", "pg1", || {
        world.etcdctl("get /service/shop/leader")
    })?;

    world.run("etcdctl -- get /service/shop/leader").exits(0).says("pg1");

    let job = world.run("export prometheus --client prometheus").exits(0).stdout;
    world.write("prometheus.yaml", &format!("{job}global: {{scrape_interval: 1s}}\n"));
    let promtool = |arguments| Run::of(&mut program(&world, "debian/usr/bin/promtool", arguments));
    promtool("check config prometheus.yaml").exits(0);
    let flags = "--config.file=prometheus.yaml --storage.tsdb.path=series \
                 --web.listen-address=127.0.0.1:9090";
    let mut prometheus = program(&world, "debian/usr/bin/prometheus", flags);
    let _prometheus = Server::start(&mut prometheus, world.path("prometheus.log"))?;
    await_output("Prometheus has scraped three members", "=> 3 ", || {
        promtool(
            r#"query instant http://127.0.0.1:9090 sum(etcd_server_has_leader{job="etcd-lab"})"#,
        )
    })
}
